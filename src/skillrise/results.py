"""An evaluation's result, and how trials become one. Pure."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from skillrise.breakdown import Reliability, Tried, reliability
from skillrise.errors import InputError, suggest
from skillrise.intervals import Estimate, paired_gain, rate
from skillrise.metrics import loss_reasons
from skillrise.types import Episode, Trial

EVALUATION_FORMAT = 1

COVERAGE, FIRST_TASK = "coverage, exploring", "first task, explored"  # no kind has a comma

Mode = Literal["cross", "repeat"]
BySequence = tuple[tuple[float, ...], ...]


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
    parts: dict[str, BySequence] = field(default_factory=dict)
    """The wins of each kind of task; after exploring, the coverage and the first task's win."""
    turns: float = 0.0
    """For a sequence, with those spent on exploring."""
    exploring_turns: float = 0.0

    def part(self, name: str) -> Estimate | None:
        clusters = list(filter(None, self.parts.get(name, ())))
        return rate(clusters) if clusters else None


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
    reliability: tuple[Reliability, ...] = ()
    """Of the evaluated checkpoint, where `eval.trials` is above 1."""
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


def reliability_of(
    plays: Sequence[Sequence[Trial]], mode: Mode, length: int
) -> tuple[Reliability, ...]:
    """From independent trials of each sequence. One crash leaves its sequence out."""

    def tried(trials: Sequence[Trial]) -> list[Tried]:
        wins = zip(*(headline_outcomes(trial, mode, length) for trial in trials), strict=True)
        return [(e.kind, won) for e, won in zip(_counted(trials[0], mode), wins, strict=True)]

    return reliability([tried(each) for each in plays if not any(t.crashed for t in each)])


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
    steps = [step for trial in whole for step in trial.steps()]
    faults = [turn.action is None for episode, _ in steps for turn in episode.turns]
    turns, exploring = len(faults), sum(len(e.turns) for e, _ in steps if e.task.exploring)
    faults += [curation.fault is not None for _, curation in steps if curation]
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
        parts=_parts(trials, mode),
        turns=turns / max(len(whole), 1),
        exploring_turns=exploring / max(len(whole), 1),
    )


def _counted(trial: Trial, mode: Mode) -> Sequence[Episode]:
    """The episodes behind the headline."""
    return (trial.episodes[1:] if mode == "cross" else ()) or trial.episodes[-1:]


def _parts(trials: Sequence[Trial], mode: Mode) -> dict[str, BySequence]:
    def shares(trial: Trial) -> list[tuple[str, float]]:
        kinds = [(episode.kind, float(episode.won)) for episode in _counted(trial, mode)]
        first = [(FIRST_TASK, float(trial.episodes[0].won))] if trial.summary else []
        return kinds + first + [(COVERAGE, episode.score) for episode in trial.explorations]

    table = [[] if trial.crashed else shares(trial) for trial in trials]
    return {
        wanted: tuple(tuple(share for name, share in row if name == wanted) for row in table)
        for wanted in sorted({name for row in table for name, _ in row if name})
    }
