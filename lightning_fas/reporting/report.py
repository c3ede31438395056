"""report.html and its figures, from the files in a run's or a grid's folder."""

import logging
import re
import shutil
from collections.abc import Collection, Sequence
from pathlib import Path

from matplotlib.figure import Figure

from data_modules.errors import InputError
from data_modules.storage.digests import digest_of
from data_modules.storage.files import atomic, write_text
from lightning_fas.evaluation.summary import SIMULATED_NOTICE
from lightning_fas.protocols.rows import cell_rows
from lightning_fas.reporting.figures.comparison import overview
from lightning_fas.reporting.figures.style import GREY, styled
from lightning_fas.reporting.page import Chart, Page
from lightning_fas.reporting.pages import grid_page, run_page
from lightning_fas.runs.folder import FIGURES, REPORT, RunFolder
from lightning_fas.runs.saved import RUNS, SavedGrid, SavedRun, read_folder

log = logging.getLogger(__name__)

FACES_NOTICE = (
    "This report holds faces: biometric data under the datasets' licences. Share it only with "
    "people whom those licences cover."
)


def write_report(
    folder: Path, faces: bool = False, pdf: bool = False, trust: Collection[str] = ()
) -> Path:
    """Write report.html into a run's or a grid's folder, and return its path.

    Args:
        faces: Add the face panels, which need the model and the data.
        pdf: Also save each figure in `report-figures/`.
        trust: Modules of yours that the model may import, for `faces`.
    """
    saved = read_folder(Path(folder))
    with styled():
        page = _page(saved, faces, trust)
        write_text(saved.folder / REPORT, page.html(_fingerprint(saved)))
        if pdf:
            _save_pdfs(page.charts, saved)
    return saved.folder / REPORT


def ensure_report(folder: Path) -> Path | None:
    """After a run: write the report unless it is up to date. A fault is only a warning."""
    report = folder / REPORT
    try:
        fingerprint = _fingerprint(read_folder(folder)).encode()
        if not report.exists() or fingerprint not in report.read_bytes():
            report.unlink(missing_ok=True)  # One of other results must not outlive a failure.
            write_report(folder)
    except Exception as error:
        log.warning(
            f"The results are complete, but {REPORT} could not be drawn: {error!r}. To try again: "
            f"python -m lightning_fas report {folder}"
        )
        return None
    return report


def run_figures(folder: Path) -> dict[str, Figure]:
    """The figures of a run's or a grid's report, by name: roc, det, scores, errors, tsne, …"""
    with styled():
        return {chart.name: chart.figure for chart in _page(read_folder(Path(folder))).charts}


def save_picture(folder: Path, path: Path) -> None:
    """Save a grid's overview as a PNG that is small enough for a README."""
    if path.suffix.lower() != ".png":
        raise InputError(f"The picture is a PNG, so {path} must end in .png.")
    if not isinstance(grid := read_folder(folder), SavedGrid):
        raise InputError(f"The picture compares a grid's cells, and {folder} holds a single run.")
    with styled(), atomic(path) as temporary:
        _save(overview(grid, cell_rows(grid)), temporary, grid)


def _page(saved: SavedRun | SavedGrid, faces: bool = False, trust: Collection[str] = ()) -> Page:
    if isinstance(saved, SavedGrid):
        page = grid_page(saved, faces, trust)
    else:
        page = run_page(saved, faces, trust)
    notices = {SIMULATED_NOTICE: _is_simulated(saved), FACES_NOTICE: faces}
    page.notices[:0] = [notice for notice, applies in notices.items() if applies]
    return page


def _runs(saved: SavedRun | SavedGrid) -> list[SavedRun]:
    return saved.runs if isinstance(saved, SavedGrid) else [saved]


def _is_simulated(saved: SavedRun | SavedGrid) -> bool:
    return any(run.result["simulated"] for run in _runs(saved))


def _fingerprint(saved: SavedRun | SavedGrid) -> str:
    """Changes with the results, and not when a folder is moved or a file is written again."""
    listing = RunFolder(saved.folder).read(RUNS)
    return digest_of(listing, [run.result for run in _runs(saved)])


def _save_pdfs(charts: Sequence[Chart], saved: SavedRun | SavedGrid) -> None:
    folder = saved.folder / FIGURES
    shutil.rmtree(folder, ignore_errors=True)  # No figure of an earlier report stays behind.
    for chart in charts:
        stem = re.sub(r"[^\w.=-]+", "-", chart.name).strip("-.").lower()[:150]
        while (folder / f"{stem}.pdf").exists():  # Two names may differ in punctuation alone.
            stem += "_"
        with atomic(folder / f"{stem}.pdf") as temporary:
            _save(chart.figure, temporary, saved)


def _save(figure: Figure, path: Path, saved: SavedRun | SavedGrid) -> None:
    """A figure that leaves the report takes the warning about simulated data with it."""
    if _is_simulated(saved):
        figure.text(1, 0, "Simulated data", ha="right", va="top", color=GREY, style="italic")
    figure.savefig(path, dpi=150, bbox_inches="tight", pad_inches=0.04)
