"""One row of an evaluation: a model under one condition."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from skillrise.common.stats import Estimate, clustered, rate

BySequence = tuple[tuple[float, ...], ...]
Outcomes = tuple[tuple[bool, ...] | None, ...]
"""The wins of each sequence. None is a crashed trial, or one that a control skipped."""
Wins = Sequence[Sequence[float] | None]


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
    """The evaluated checkpoint's headline minus this row's, paired by sequence."""
    crashed: int
    malformed: float
    """The share of calls that were malformed."""
    score: float = 0.0
    """The mean partial score."""
    loss_reasons: dict[str, int] = field(default_factory=dict)
    """How many episodes were lost for each reason that the environment gave."""
    by_sequence: Outcomes = ()
    """The wins behind the headline."""
    parts: dict[str, BySequence] = field(default_factory=dict)
    """The wins of each kind of task; after exploring, the coverage and the first task's win."""
    turns: float = 0.0
    """The mean number of turns in a sequence, including those spent on exploring."""
    exploring_turns: float = 0.0
    clusters: tuple[str, ...] = ()
    """Each sequence's family, if intervals are computed over families."""
    growth: Estimate | None = None
    """Success on the last two tasks minus that on the second, in a sequence of four or more."""

    def part(self, name: str) -> Estimate | None:
        return clustered_rate(self.parts.get(name, ()), self.clusters)

    def by_family(self, families: Sequence[str]) -> dict[str, Estimate]:
        """The headline in each family. `families` gives the family of each sequence."""
        own: dict[str, list[tuple[bool, ...]]] = {}
        for family, wins in zip(families, self.by_sequence, strict=False):
            if wins:
                own.setdefault(family, []).append(wins)
        return {family: rate(own[family]) for family in sorted(own)}


def clustered_rate(wins: Wins, clusters: Sequence[str]) -> Estimate | None:
    return rate(units) if (units := clustered(wins, clusters)) else None
