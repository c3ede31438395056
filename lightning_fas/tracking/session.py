"""One W&B run and Lightning's logger for it. A failure of W&B never stops an experiment."""

import logging
import os
import shlex
import time
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pytorch_lightning import Callback, Trainer
from pytorch_lightning.loggers import WandbLogger

from data_modules.environment import environment_variable
from data_modules.errors import InputError
from data_modules.storage.files import write_text

log = logging.getLogger(__name__)

RUN_ID = "wandb/run-id"
DATA_DIR = "WANDB_DATA_DIR"
STEP = "trainer/global_step"
TIMEOUT = 30
MODES = {"offline": "offline", "dryrun": "offline", "online": "online", "disabled": "disabled"}


@dataclass
class WandbSettings:
    """Logging to Weights & Biases.

    Args:
        mode: By default $WANDB_MODE, or else offline, but online under a sweep's agent.
        project: By default $WANDB_PROJECT, or else lightning_fas.
        entity: By default your own.
        group: By default the name of the grid.
        faces: Also log pictures of the worst mistakes. Most datasets' licences forbid it.
    """

    mode: Literal["offline", "online", "disabled"] | None = None
    project: str | None = None
    entity: str | None = None
    group: str | None = None
    faces: bool = False

    def resolved_mode(self) -> str:
        usual = "online" if os.environ.get("WANDB_SWEEP_ID") else "offline"
        mode = self.mode or os.environ.get("WANDB_MODE") or usual
        if mode not in MODES:
            raise InputError(f"WANDB_MODE is '{mode}'; set it to offline, online or disabled.")
        return MODES[mode]

    def resolved_project(self) -> str:
        return self.project or os.environ.get("WANDB_PROJECT") or "lightning_fas"


def import_wandb() -> Any:
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
    os.environ.setdefault("WANDB_SILENT", "true")
    import wandb

    return wandb


class Session:
    """Passes work to a run until something fails; then it warns once, and does nothing more."""

    def __init__(self, run: Any = None) -> None:
        self.run = run

    def attempt(self, action: Callable[[Any], object]) -> None:
        if self.run is None:
            return
        try:
            action(self.run)
        except Exception as error:
            self.run = None
            log.warning(
                f"W&B failed ({error}). The run goes on, and its local files are whole. If this "
                "recurs, set --wandb.mode offline and upload later."
            )


@contextmanager
def open_session(
    settings: WandbSettings,
    folder: Path,
    name: str,
    job_type: str,
    config: Mapping[str, Any],
    run_id: str | None = None,
) -> Iterator[Session]:
    """A run in `folder`. Its id is kept until it finishes, so that resuming continues it."""
    mode, run = settings.resolved_mode(), None
    if mode != "disabled":
        if run_id or not (folder / RUN_ID).exists():
            write_text(folder / RUN_ID, run_id or uuid.uuid4().hex[:16])
        names = {"name": name, "job_type": job_type, "config": dict(config)}
        try:
            run = _start(settings, mode, folder, names)
        except Exception as error:
            log.warning(
                f"W&B did not start ({error}). The run goes on without it. Check the --wandb "
                "options, or set --wandb.mode disabled."
            )
    exit_code = 1
    try:
        # W&B would keep the charts' tables in the home folder, where a sync may not find them.
        staging = os.environ.get(DATA_DIR) or str(folder.absolute() / "wandb")
        with environment_variable(DATA_DIR, staging):
            yield Session(run)
        exit_code = 0
        (folder / RUN_ID).unlink(missing_ok=True)
    finally:
        Session(run).attempt(lambda run: run.finish(exit_code))


def _start(settings: WandbSettings, mode: str, folder: Path, names: Mapping[str, Any]) -> Any:
    wandb = import_wandb()

    def init(mode: str) -> Any:
        run = wandb.init(
            mode=mode,
            id=(folder / RUN_ID).read_text(),
            resume="allow",  # Offline too, or syncing a later part would replace the first.
            dir=folder,
            project=settings.resolved_project(),
            entity=settings.entity,
            group=settings.group,
            reinit="create_new",
            settings=wandb.Settings(
                console="off",
                disable_git=True,
                save_code=False,
                x_disable_meta=True,
                init_timeout=TIMEOUT,
                finish_timeout=2 * TIMEOUT,
            ),
            **names,
        )
        run.define_metric(STEP, hidden=True)
        run.define_metric("*", step_metric=STEP)
        return run

    if mode == "online":
        try:
            if wandb.login(prompt=False, verify=False):
                return init("online")
            problem = "you are not logged in; run `wandb login`"
        except wandb.Error as error:
            problem = str(error)
        sync = shlex.join(["wandb", "sync", str(folder / "wandb")])
        log.warning(f"W&B is offline for this run: {problem}. Upload it later with `{sync}`.")
    return init("offline")


THROUGHPUT = "train/samples_per_second"


class StageLogger(WandbLogger):
    """Keys become `stage/train/loss`. The session, and not the Trainer, ends the run."""

    LOGGER_JOIN_CHAR = "/"

    def __init__(self, session: Session, prefix: str) -> None:
        super().__init__(experiment=session.run, prefix=prefix)
        self.session = session

    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        log_metrics = super().log_metrics
        self.session.attempt(lambda _: log_metrics(metrics, step))

    def log_hyperparams(self, params: Any) -> None:
        """The run already has the whole configuration."""


class Throughput(Callback):
    """Samples a second over all devices, loading included and validation not."""

    def __init__(self, batch_size: int) -> None:
        self.batch_size = batch_size
        self.start = self.end = 0.0
        self.batches = 0

    def on_train_epoch_start(self, *_: Any) -> None:
        self.start, self.batches = time.perf_counter(), 0

    def on_train_batch_end(self, *_: Any) -> None:
        self.end, self.batches = time.perf_counter(), self.batches + 1

    def on_train_epoch_end(self, trainer: Trainer, *_: Any) -> None:
        # Not through `log`, or the time would enter the result, which is otherwise repeatable.
        rate = self.batches * self.batch_size / max(self.end - self.start, 1e-9)
        for logger in trainer.loggers:
            logger.log_metrics({THROUGHPUT: rate}, trainer.global_step - 1)
