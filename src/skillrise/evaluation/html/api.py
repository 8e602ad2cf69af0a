"""`report`: one HTML page about some runs or a skill, which needs no other file or network."""

from collections.abc import Sequence
from pathlib import Path

from skillrise.common.progress import Progress
from skillrise.common.storage.atomic import write_file
from skillrise.errors import InputError
from skillrise.evaluation.figures.api import figure_content
from skillrise.evaluation.html.packing import packed_runs
from skillrise.evaluation.html.page import page
from skillrise.evaluation.html.series import gather
from skillrise.evaluation.html.verdict_page import verdict_page
from skillrise.learning.folder import LearnFolder


def report(
    runs: str | Path | Sequence[str | Path],
    out: str | Path | None = None,
    *,
    figure: str | Path | None = None,
    panels: str | Sequence[str] | None = None,
    progress: Progress | None = None,
) -> Path:
    """Write the page, and return its path. A run may still be training.

    A comparison's folder stands for all of its runs. `figure` names a PDF, PNG or SVG file for
    success by position and the learning curves, and `panels` chooses among "positions", "training",
    "validation" and "cost". The folder of `learn` or of `evaluate_skill` gets a page of its own.
    """
    paths, progress = [runs] if isinstance(runs, str | Path) else runs, progress or Progress()
    beside = Path(paths[0] if len(paths) == 1 else "")
    target = _target(beside / "report.html" if out is None else out, "--out", ".html", ".htm")
    if panels is not None and figure is None:
        raise InputError("--panels chooses what a figure shows. Add --figure FILE.pdf.")
    if learned := [each for each in map(LearnFolder.at, paths) if each.exists()]:
        if len(paths) > 1 or figure is not None:
            raise InputError(
                f"{learned[0].path} holds a skill's verdict, which has a page of its own and no "
                "curves. Give it alone, without --figure."
            )
        return _write(target, verdict_page(learned[0]))
    series, comparisons = gather(paths)
    if figure is not None:
        file = _target(figure, "--figure", ".pdf", ".png", ".svg")
        _write(file, figure_content(series, comparisons, panels, file.suffix, progress))

    named = [(f"{s.name}, seed {run.config['seed']}", run) for s in series for run in s.runs]
    return _write(target, page(series, comparisons, packed_runs(named, progress)))


def _target(given: str | Path, flag: str, *suffixes: str) -> Path:
    """Checks the suffix, so that a mistyped path cannot overwrite a config or a run's file."""
    path = Path(given).expanduser()
    if path.suffix.lower() not in suffixes or path.is_dir():
        raise InputError(f"{flag} {given}: give a file whose name ends in {' or '.join(suffixes)}.")
    return path


def _write(path: Path, content: str | bytes) -> Path:
    try:
        write_file(path, content.encode(errors="replace") if isinstance(content, str) else content)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}. Choose another file.") from error
    return path
