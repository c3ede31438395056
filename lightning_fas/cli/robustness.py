"""robustness: a model's errors on spoiled copies of a dataset."""

import json

from data_modules.errors import InputError
from data_modules.inputs import Inputs
from data_modules.transforms.views import Views
from lightning_fas.cli import COMMANDS, add_model_arguments
from lightning_fas.evaluation.summary import SIMULATED_NOTICE
from lightning_fas.inference import Detector
from lightning_fas.inference.robustness import (
    DECISIONS,
    even_sample,
    robustness,
    robustness_table,
)
from lightning_fas.modules.leaks import refuse_leaks
from lightning_fas.modules.scoring import ScoringModule
from lightning_fas.training.config import data_settings, new_parser, parse
from lightning_fas.training.testing import Tester


def main(args: list[str]) -> None:
    purpose = f"{COMMANDS['robustness']}. Data options default to the model's own."
    parser = new_parser("robustness", purpose, trainer=False)
    add_model_arguments(parser, "a run's model.ckpt, or an exported FILE.onnx")
    parser.add_argument("--most", type=int, default=50, help="Videos of each class to use.")
    parser.add_argument("--device", type=str, help="As for predict.")
    parser.add_argument("--json", action="store_true", help="Print the count of each decision.")
    options = parse(parser, args)[0]
    if options["most"] < 1:
        raise InputError("--most must be at least 1.")
    detector = Detector.load(options["ckpt_path"], options["device"], options["trust"])
    model, threshold = detector.model, detector.model.threshold
    if not isinstance(model, ScoringModule):  # An ONNX file has no record of its training.
        model = ScoringModule(Inputs(detector.crops, Views()))
    data = Tester(model, data_settings(parser, args, model), {}).target_data()
    records = even_sample(data.splits.test, options["most"])
    videos = list(data.preparation.identify(records).values())
    refuse_leaks(model.training_record.seen, data, videos)
    counts = robustness(detector, records)
    simulated = detector.simulated or any(dataset.simulated for dataset in data.datasets)
    if options["json"]:
        rows = {
            name: {label: {d: own[d] for d in DECISIONS} for label, own in by_class.items()}
            for name, by_class in counts.items()
        }
        facts = {"threshold": threshold, "simulated": simulated, "decisions": rows}
        print(json.dumps(facts, indent=2, ensure_ascii=False))
    else:
        note = f"Only the decision live is accepted. The threshold is {threshold:.4f}."
        print(robustness_table(counts, [note, *[SIMULATED_NOTICE] * simulated]).markdown(), end="")
