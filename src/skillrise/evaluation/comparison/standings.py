"""The rows of a comparison: each method's figures, and the difference between two methods."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from skillrise.common.stats import Estimate

Conclusion = Literal["better", "worse", "cannot tell", "too few seeds"]
BySeed = tuple[float, ...]
"""A share for each seed, or none at all if some seed lacks it."""


@dataclass(frozen=True)
class Standing:
    name: str
    seeds: tuple[int, ...]
    success: Estimate | None
    by_seed: BySeed
    episodes: float
    tokens: float
    seconds: float
    """`episodes`, `tokens` and `seconds` are the mean cost of training one seed."""
    parts: dict[str, Estimate] = field(default_factory=dict)
    """Success on each kind of task, and the coverage of exploring."""
    turns: float = 0.0
    """The mean number of turns in a held-out sequence, including those spent on exploring."""
    label: str = ""
    grid: dict[str, bool | int | float | str | None] = field(default_factory=dict)
    """The row's value of each key of the grid that applies to it."""
    positions: tuple[BySeed, ...] = ()
    """Success at each position, or Pass@k for each k."""
    controls: dict[str, BySeed] = field(default_factory=dict)
    """Success under each control."""

    @property
    def shown(self) -> str:
        return self.label or self.name


@dataclass(frozen=True)
class BaseStanding:
    """The model that training began with. It is played once, so it has no seeds."""

    label: str
    played_as: str
    """The row whose method and prompts it was played with."""
    success: Estimate | None
    positions: tuple[BySeed, ...]


@dataclass(frozen=True)
class Difference:
    first: str
    second: str
    seeds: int
    gain: Estimate | None
    conclusion: Conclusion


def deviation(shares: Sequence[float]) -> float | None:
    """The sample standard deviation. One seed has none, which is not the same as 0."""
    return statistics.stdev(shares) if len(shares) > 1 else None
