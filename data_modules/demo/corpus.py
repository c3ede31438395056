"""Writing the corpus into a folder: only what is missing, and never over anything else."""

from pathlib import Path

from data_modules.demo.plan import DATASETS, plan_takes, subject_lists
from data_modules.errors import InputError
from data_modules.storage.files import write_text

MARKER = "SIMULATED.txt"
VERSION = 2  # Raise this whenever a seed would give other files or other pixels.


def write_corpus(folder: Path, seed: int = 0, *, frames: int | None = None) -> None:
    """Write `oulu_npu`, `casia_fasd`, `replay_attack` and `msu_mfsd` under `folder`.

    Finished clips are kept, so that a second call continues the first.

    Args:
        folder: Where the four dataset folders go.
        seed: The same seed gives the same bytes.
        frames: The length of every clip. By default each has 80 to 100 frames.
    """
    if frames is not None and frames < 1:
        raise InputError(f"A clip cannot have {frames} frames. Ask for one or more.")
    try:
        _claim(folder, _notice(seed, frames))
        missing = [
            take for take in plan_takes() if not (folder / take.dataset / take.path).exists()
        ]
        if missing:
            # Imported late, so that a finished corpus costs no image libraries.
            from data_modules.demo.recording import record_all

            record_all(missing, folder, seed, frames)
    except OSError as error:
        raise InputError(
            f"Cannot write the demo corpus to {folder}: {error.strerror or error}. "
            "Choose a folder that you can write to."
        ) from error


def _notice(seed: int, frames: int | None) -> str:
    length = "" if frames is None else f", {frames} frames a clip"
    return (
        "These clips are simulated from two public-domain portraits by `lightning_fas demo-data`.\n"
        "Only their names come from the real dataset: results on them say nothing about it.\n"
        f"Generator version {VERSION}, seed {seed}{length}.\n"
    )


def _claim(folder: Path, notice: str) -> None:
    """Mark the four folders as ours before any clip is written, once all four prove to be free."""
    for dataset in DATASETS:
        _check_free(folder / dataset, notice)
    texts = {f"{dataset}/{MARKER}": notice for dataset in DATASETS} | subject_lists()
    for path, text in texts.items():
        if not (folder / path).exists():
            write_text(folder / path, text)


def _check_free(dataset: Path, notice: str) -> None:
    marker = dataset / MARKER
    if marker.exists():
        if marker.read_text(encoding="utf-8", errors="replace") != notice:
            raise InputError(
                f"{dataset} was simulated with another seed, clip length or generator version "
                f"(see its {MARKER}). Delete the simulated datasets there or choose another folder."
            )
    elif dataset.exists() and any(not entry.name.startswith(".") for entry in dataset.iterdir()):
        raise InputError(
            f"{dataset} is not empty and has no {MARKER}, so it may be a real dataset. "
            "Choose another folder for the demo corpus."
        )
