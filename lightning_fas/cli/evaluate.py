import math
from pathlib import Path

from data_modules.errors import InputError
from lightning_fas.cli import command_parser
from lightning_fas.evaluation.intervals import intervals
from lightning_fas.evaluation.metrics import summarise
from lightning_fas.evaluation.score_files import read_scores, refuse_shared_videos
from lightning_fas.evaluation.summary import describe, to_json, warn_of_doubts
from lightning_fas.evaluation.tables import break_down, breakdown_table


def main(args: list[str]) -> None:
    parser = command_parser("evaluate")
    parser.add_argument("dev", type=Path, help="scores that set the threshold")
    parser.add_argument("test", type=Path, help="scores that it is applied to")
    parser.add_argument("--json", action="store_true", help="print JSON, with rates as fractions")
    parser.add_argument("--by", action="append", default=[], help="a column to break rates down by")
    parser.add_argument("--threshold", type=float, help="by default, that of the dev EER")
    options = parser.parse_args(args)
    if options.threshold is not None and not math.isfinite(options.threshold):
        raise InputError("--threshold must be a finite number.")
    dev, test = read_scores(options.dev), read_scores(options.test)
    if not dev.scores.has_both_classes:
        raise InputError(f"{options.dev} needs both live and attack scores to set a threshold.")
    refuse_shared_videos(dev, test)
    warn_of_doubts(dev.scores, test.scores)
    threshold = dev.scores.eer_threshold if options.threshold is None else options.threshold
    figures = summarise(dev.scores, test.scores, threshold)
    figures["simulated"] = dev.simulated or test.simulated
    figures["intervals"] = intervals([(test, figures["threshold"])])
    by = {column: break_down(test, column, figures["threshold"]) for column in options.by}
    if options.json:
        print(to_json(figures | ({"by": by} if by else {})), end="")
    else:
        tables = (
            breakdown_table(column, groups).markdown().rstrip() for column, groups in by.items()
        )
        print(describe(figures), *tables, sep="\n\n")
