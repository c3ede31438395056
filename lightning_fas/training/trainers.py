"""A fresh Trainer for each stage and each scoring pass."""

import logging
import os
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import deepcopy
from functools import cache
from typing import Any

import torch
from lightning_fabric.utilities.exceptions import MisconfigurationException
from pytorch_lightning import Callback, Trainer
from pytorch_lightning.callbacks import Checkpoint, ModelCheckpoint
from pytorch_lightning.cli import LightningArgumentParser
from pytorch_lightning.loggers import Logger
from pytorch_lightning.plugins.environments import ClusterEnvironment, LightningEnvironment
from pytorch_lightning.utilities.warnings import PossibleUserWarning
from torch import distributed

from data_modules.cache.preparation import MAIN_GUARD, is_dead_worker, is_out_of_memory
from data_modules.devices import default_device, device_name, gpu_problem
from data_modules.errors import InputError
from data_modules.numerics import has_bfloat16
from data_modules.progress import progress_bar
from lightning_fas.modules.scoring import DEV_LOSS
from lightning_fas.runs.identity import HARDWARE
from lightning_fas.training.config import add_trainer_arguments

PRECISIONS = ("32", "32-true", "16", "16-mixed", "bf16", "bf16-mixed")


def is_main_process() -> bool:
    """True until ranks connect, and then on the first alone, whatever started them."""
    return not (
        distributed.is_available() and distributed.is_initialized() and distributed.get_rank()
    )


def resolve_accelerator(accelerator: object) -> object:
    """Lightning's own `auto` would take Apple's MPS, or a card that torch cannot use."""
    return default_device().type if accelerator == "auto" else accelerator


def uses_cuda(accelerator: object) -> bool:
    return resolve_accelerator(accelerator) != "cpu" and torch.cuda.is_available()


def fastest_precision(accelerator: object) -> str:
    """Mixed precision where the hardware has it."""
    if has_bfloat16(torch.device("cuda" if uses_cuda(accelerator) else "cpu")):
        return "bf16-mixed"
    return "16-mixed" if uses_cuda(accelerator) else "32-true"


@cache
def _parser() -> LightningArgumentParser:
    parser = LightningArgumentParser(exit_on_error=False)
    add_trainer_arguments(parser)
    return parser


def new_trainer(
    settings: Mapping[str, Any], title: str, objects: Sequence[Callback | Logger] = ()
) -> Trainer:
    """Strategies and callbacks hold state, so each Trainer builds its own from `settings`."""
    parsed = _parser().parse_object({"trainer": deepcopy(dict(settings))})
    options = dict(vars(_parser().instantiate(parsed).trainer))
    options["accelerator"] = resolve_accelerator(options["accelerator"])
    wants_gpu = options["accelerator"] in ("gpu", "cuda")
    if wants_gpu and not torch.cuda.is_available() and (problem := gpu_problem()):
        raise InputError(problem)
    options["precision"] = options["precision"] or fastest_precision(options["accelerator"])
    if str(options["precision"]) not in PRECISIONS:
        raise InputError("trainer.precision must be 32-true, bf16-mixed or 16-mixed.")
    bar = [] if options["enable_progress_bar"] is False else [Progress(title)]
    callbacks = [*(o for o in objects if isinstance(o, Callback)), *_listed(options["callbacks"])]
    loggers = [*(o for o in objects if isinstance(o, Logger)), *_listed(options["logger"])]
    if options["enable_checkpointing"] and not any(type(c) is ModelCheckpoint for c in callbacks):
        callbacks.append(ModelCheckpoint())
    options["enable_checkpointing"] = any(isinstance(each, Checkpoint) for each in callbacks)
    options |= {"callbacks": [*callbacks, *bar], "logger": loggers or False}
    options["enable_progress_bar"] = False
    options["sync_batchnorm"] &= uses_cuda(options["accelerator"])
    options["plugins"] = _plugins(_listed(options["plugins"]))
    try:
        with quiet_lightning():
            trainer = Trainer(**options)
    except (MisconfigurationException, ValueError, RuntimeError) as error:
        raise InputError(f"Check the --trainer options: {error}") from error
    if wants_gpu and (problem := next(filter(None, map(gpu_problem, trainer.device_ids)), None)):
        raise InputError(problem)
    if getattr(trainer.strategy, "_start_method", "popen") != "popen":
        raise InputError("Set --trainer.strategy ddp, and run from a script and not a notebook.")
    # Lightning's handlers lose a SIGTERM in a last batch, start a collective in the middle of
    # another, and on SLURM save a checkpoint of their own that would replace our resume point.
    trainer._signal_connector.register_signal_handlers = lambda: None  # type: ignore[method-assign]
    return trainer


def hardware_of(trainer: Trainer) -> str:
    """In words: `the CPU`, `NVIDIA L4` or `2 × NVIDIA L4`."""
    device, count = trainer.strategy.root_device, trainer.world_size
    if device.type == "cpu":
        return "the CPU" if count == 1 else f"{count} CPU processes"
    return f"{count} × " * (count > 1) + device_name(device)


def hardware_facts(stages: Mapping[str, Any], settings: Mapping[str, Any]) -> dict[str, Any]:
    """For result.json. A run that was continued elsewhere names what each stage ended on."""
    trained = {
        key: ", ".join(sorted({stage[key] for stage in stages.values() if key in stage})) or None
        for key in ("device", "precision")
    }
    scorer = scoring_trainer(settings, "")
    return trained | {"scoring_device": device_name(scorer.strategy.root_device)}


class Progress(Callback):
    """One progress bar for a whole stage or scoring pass, on stderr."""

    def __init__(self, title: str) -> None:
        self.title = title
        self.bar: Any = None

    def on_train_start(self, trainer: Trainer, *_: Any) -> None:
        self._open(trainer, int(trainer.estimated_stepping_batches), "step", trainer.global_step)

    def on_validation_start(self, trainer: Trainer, *_: Any) -> None:
        if trainer.state.fn != "fit":
            self._open(trainer, int(sum(trainer.num_val_batches)), "batch", 0)

    def on_test_start(self, trainer: Trainer, *_: Any) -> None:
        self._open(trainer, int(sum(trainer.num_test_batches)), "batch", 0)

    def on_predict_start(self, trainer: Trainer, *_: Any) -> None:
        self._open(trainer, int(sum(trainer.num_predict_batches)), "batch", 0)

    def on_train_batch_end(self, trainer: Trainer, *_: Any) -> None:
        if self.bar is not None:
            self.bar.update(trainer.global_step - self.bar.n)

    def on_validation_end(self, trainer: Trainer, *_: Any) -> None:
        if self.bar is not None and trainer.state.fn == "fit":
            self.bar.set_postfix_str(f"dev loss {trainer.callback_metrics[DEV_LOSS]:.3f}", False)

    def _scored(self, trainer: Trainer, *_: Any, **__: Any) -> None:
        if self.bar is not None and trainer.state.fn != "fit":
            self.bar.update()

    def _open(self, trainer: Trainer, total: int, unit: str, done: int) -> None:
        if trainer.is_global_zero:
            self.bar = progress_bar(self.title, total, unit, done)

    def _close(self, *_: Any, **__: Any) -> None:
        if self.bar is not None:
            self.bar.close()

    on_validation_batch_end = on_test_batch_end = on_predict_batch_end = _scored
    teardown = on_exception = _close


def _plugins(plugins: list[Any]) -> list[Any]:
    one_task = os.environ.get("SLURM_NTASKS") == "1" and not distributed.is_torchelastic_launched()
    if one_task and not any(isinstance(plugin, ClusterEnvironment) for plugin in plugins):
        return [*plugins, LightningEnvironment()]  # It starts its ranks as on any machine.
    return plugins


def _listed(option: Any) -> list[Any]:
    if option is None or isinstance(option, bool):
        return []
    return option if isinstance(option, list) else [option]


def scoring_trainer(settings: Mapping[str, Any], title: str, *callbacks: Callback) -> Trainer:
    """The same hardware in float32, with none of the limits that apply to training."""
    kept = {key: settings[key] for key in (*HARDWARE, "enable_progress_bar") if key in settings}
    return new_trainer({**kept, "precision": "32-true"}, title, callbacks)


@contextmanager
def quiet_lightning() -> Iterator[None]:
    """Hide Lightning's tips, which do not apply here, and explain what a user can put right."""
    loggers = [logging.getLogger(name) for name in ("pytorch_lightning", "lightning_fabric")]
    levels = [logger.level for logger in loggers]
    try:
        with warnings.catch_warnings(action="ignore", category=PossibleUserWarning):
            warnings.filterwarnings("ignore", ".*LeafSpec.*")
            for logger in loggers:
                logger.setLevel(logging.WARNING)
            yield
    except (InputError, OSError) as error:
        if "Original Traceback" in str(error):  # A loader worker's, with its cause at the end.
            raise InputError(str(error).strip().rpartition("\n")[2].partition(": ")[2]) from error
        raise
    except (RuntimeError, MemoryError) as error:
        if is_out_of_memory(error):
            raise InputError("Out of memory. Lower --data.batch_size.") from error
        if is_dead_worker(error) or "shared memory" in str(error):
            raise InputError(
                "A loader worker crashed or ran out of memory, or of shared memory. Lower "
                f"--data.num_workers; the same command then continues. {MAIN_GUARD}"
            ) from error
        raise
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)
