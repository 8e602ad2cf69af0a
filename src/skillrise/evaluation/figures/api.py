"""A figure of some runs and comparisons, as the content of a file."""

from collections.abc import Sequence

from skillrise.common.extras import require_extra
from skillrise.common.progress import Progress
from skillrise.evaluation.comparison.results import Comparison
from skillrise.evaluation.figures.panels import figure_panels
from skillrise.evaluation.html.series import Series


def figure_content(
    series: Sequence[Series],
    comparisons: Sequence[Comparison],
    panels: str | Sequence[str] | None,
    suffix: str,
    progress: Progress,
) -> bytes:
    chosen = figure_panels(series, comparisons, panels)
    require_extra("plots", "matplotlib")
    from skillrise.evaluation.figures.drawing import figure_file

    return figure_file(chosen, suffix.lower().lstrip("."), progress.note)
