"""`show --list`: a line for each trial, and the other held-out trials that the run holds."""

from collections.abc import Iterable, Iterator

from rich.text import Text

from skillrise.commands.show_trial import line, one_line
from skillrise.common.storage.folder import RunFolder
from skillrise.common.storage.records import verdict
from skillrise.common.tables import aligned
from skillrise.errors import counted
from skillrise.evaluation.stored.sources import TrialSource, held_out_sources
from skillrise.evaluation.stored.trials import StoredTrial

_GOAL_CHARS = 60


def list_lines(run: RunFolder, first: TrialSource, trials: Iterable[StoredTrial]) -> Iterator[Text]:
    rows = list(map(_row, trials))
    title = first.title if first.evaluation else f"The split {first.split}"
    yield from (line(f"{title}: {counted(len(rows), 'trial')}"), Text())
    heads, *lines = aligned([["step", "group", "trial", "family", "outcomes", "first goal"], *rows])
    yield from (line(heads, "bold"), *map(line, lines))
    rows_of: dict[str, list[str]] = {}
    for source in held_out_sources(run):
        flag = f"--evaluation {source.evaluation}" if source.evaluation else "--split validation"
        rows_of.setdefault(flag, []).append(
            f'"{source.row}"' if source.row else f"step {source.step}"
        )
    if rows_of:
        yield from (Text(), line("Held-out trials in this run:"))
        yield from (line(f"  {flag}: {', '.join(names)}") for flag, names in rows_of.items())


def _row(each: StoredTrial) -> list[str]:
    goal = one_line(next((episode.goal for episode in each.trial.episodes), ""))
    return [
        *map(str, (each.source.step, each.record.group, each.record.number)),
        one_line(", ".join(each.families)),
        ", ".join(verdict(episode) for episode, _ in each.trial.steps()),
        goal if len(goal) <= _GOAL_CHARS else f"{goal[: _GOAL_CHARS - 1]}…",
    ]
