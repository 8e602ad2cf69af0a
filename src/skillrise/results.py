"""An evaluation's result, and how trials become one. Pure."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from skillrise.errors import InputError, suggest
from skillrise.intervals import Estimate, paired_gain, rate
from skillrise.metrics import loss_reasons
from skillrise.types import Trial

EVALUATION_FORMAT = 1

Mode = Literal["cross", "repeat"]


@dataclass(frozen=True)
class Row:
    """One model under one condition. An estimate is None if every trial crashed."""

    name: str
    evaluated: bool
    """This is the checkpoint that the other rows are compared with."""
    columns: tuple[Estimate | None, ...]
    """Success at each position, or Pass@k for each k."""
    headline: Estimate | None
    """Success on the tasks after the first, or Pass@k at the last k."""
    gain: Estimate | None
    """The evaluated checkpoint's headline less this row's, paired by sequence."""
    crashed: int
    malformed: float
    """The share of calls that were malformed."""
    score: float = 0.0
    """The mean partial score."""
    loss_reasons: dict[str, int] = field(default_factory=dict)
    """Episodes lost in a way that the environment names."""
    by_sequence: tuple[tuple[bool, ...] | None, ...] = ()
    """The wins behind the headline. None is a crashed trial."""


@dataclass(frozen=True)
class Evaluation:
    run: str
    step: int
    mode: Mode
    split: str
    length: int
    sequences: int
    rows: tuple[Row, ...]
    chance: float | None
    ceiling: float | None
    document: str
    """The last document of the first sequence in which the model wrote one."""
    format: int = EVALUATION_FORMAT

    def row(self, name: str) -> Row:
        rows = {row.name: row for row in self.rows}
        if name not in rows:
            raise InputError(f'no row "{name}". {suggest(name, rows)}')
        return rows[name]


def outcomes(trial: Trial, mode: Mode, length: int) -> list[bool]:
    """Won at each position; in repeat mode, won within k attempts."""
    wins = [episode.won for episode in trial.episodes]
    return wins if mode == "cross" else [any(wins[: k + 1]) for k in range(length)]


def headline_outcomes(trial: Trial, mode: Mode, length: int) -> list[bool]:
    wins = outcomes(trial, mode, length)
    return wins[1:] if mode == "cross" and length > 1 else wins[-1:]


def headline_gain(
    first: Sequence[Trial], second: Sequence[Trial], mode: Mode, length: int
) -> Estimate | None:
    pairs = [
        (headline_outcomes(a, mode, length), headline_outcomes(b, mode, length))
        for a, b in zip(first, second, strict=True)
        if not (a.crashed or b.crashed)
    ]
    return paired_gain([a for a, _ in pairs], [b for _, b in pairs]) if pairs else None


def summarise(
    name: str, trials: Sequence[Trial], evaluated: Sequence[Trial], mode: Mode, length: int
) -> Row:
    whole = [trial for trial in trials if not trial.crashed]
    table = [outcomes(trial, mode, length) for trial in whole]
    episodes = [episode for trial in whole for episode in trial.episodes]
    faults = [turn.action is None for episode in episodes for turn in episode.turns]
    faults += [curation.fault is not None for trial in whole for curation in trial.curations]
    return Row(
        name=name,
        evaluated=trials is evaluated,
        columns=tuple(rate([[row[k]] for row in table]) if whole else None for k in range(length)),
        headline=rate([headline_outcomes(t, mode, length) for t in whole]) if whole else None,
        gain=None if trials is evaluated else headline_gain(evaluated, trials, mode, length),
        crashed=len(trials) - len(whole),
        malformed=sum(faults) / max(len(faults), 1),
        score=sum(episode.score for episode in episodes) / max(len(episodes), 1),
        loss_reasons=loss_reasons(episodes),
        by_sequence=tuple(
            None if trial.crashed else tuple(headline_outcomes(trial, mode, length))
            for trial in trials
        ),
    )
