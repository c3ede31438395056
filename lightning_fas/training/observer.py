"""Watching the target during training, in order to compare with published figures."""

from typing import Any

import torch
from pytorch_lightning import Callback, Trainer
from pytorch_lightning.utilities.seed import isolate_rng

from data_modules.catalog.records import TEST
from lightning_fas.evaluation.conventions import OBSERVED, conventional_figures, target_figures
from lightning_fas.evaluation.metrics import Scores
from lightning_fas.modules.gathering import VideoRows, VideoScores
from lightning_fas.modules.leaks import refuse_leaks


class TargetObserver(Callback):
    """Scores the DataModule's target after each validation of `fit`, and changes nothing.

    Its figures go to the loggers as `observed/eer` and so on. They bypass `callback_metrics`, so
    that no checkpoint, early stop or scheduler can monitor them.
    """

    def __init__(self) -> None:
        self.history: list[dict[str, float]] = []
        """Each validation's `step`, `eer`, `auc` and `tpr_at_fpr_5`, the same on every rank."""
        self._loader: Any = None

    @property
    def figures(self) -> dict[str, Any]:
        """`best_epoch`, `last_ten` and `history`; empty until the first validation."""
        return conventional_figures(self.history)

    def state_dict(self) -> dict[str, Any]:
        return {"history": self.history}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.history = list(state_dict["history"])

    def on_train_start(self, trainer: Trainer, module: Any) -> None:
        # A new Trainer, as for a model's next stage, starts a new history.
        self.history = [each for each in self.history if each["step"] <= trainer.global_step]
        data = module.datamodule
        with isolate_rng(include_cuda=torch.cuda.is_initialized()):
            self._loader = data.test_dataloader()
        refuse_leaks(module.training_record.seen, data, data.usable(TEST))

    def on_validation_end(self, trainer: Trainer, module: Any) -> None:
        """Here Lightning still has the model in eval mode, and gradients off."""
        if trainer.state.fn != "fit" or trainer.sanity_checking:
            return
        with isolate_rng(include_cuda=torch.cuda.is_initialized()):
            figures = target_figures(self._score(trainer, module))
        step = trainer.global_step  # A resumed run may validate its last step once more.
        earlier = [each for each in self.history if each["step"] < step]
        self.history = [*earlier, {"step": step, **figures}]
        for logger in trainer.loggers:
            logger.log_metrics({f"{OBSERVED}/{k}": v for k, v in figures.items()}, step - 1)

    def teardown(self, *_: Any, **__: Any) -> None:
        self._loader = None  # Ends its workers.

    def _score(self, trainer: Trainer, module: Any) -> Scores:
        data, gathered = module.datamodule, VideoRows().to(module.device)
        for batch in map(trainer.strategy.batch_to_device, self._loader):
            gathered.update(batch, module.score(batch)[..., :1])
        usable = data.usable(TEST)
        rows = {usable[number]: own for number, own in gathered.compute()}
        return VideoScores.of(data.videos[TEST], rows, [""]).parts[""]
