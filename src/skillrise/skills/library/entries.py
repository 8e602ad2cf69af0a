"""The records that a library returns: entries, versions, search hits and files."""

import math
import statistics
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from skillrise.common.stats import Estimate

GENERAL = ""
"""The family of a skill that is for every task."""
TOLD = "told"
"""The note of a skill that marks the tasks whose answers its writer may have read."""
MAIN, FILE, FOLDER, LINK = "skill", "file", "folder", "link"
"""The kinds of a `File`. The first is the SKILL.md itself."""


@dataclass(frozen=True)
class Origin:
    run: str = ""
    task: str = ""
    step: int = 0
    source: str = ""
    """The folder that it was imported from."""
    parents: tuple[str, ...] = ()
    """The versions that this one was made from, each as NAME@VERSION."""


@dataclass(frozen=True)
class Version:
    number: int
    change: str
    description: str
    body: str
    origin: Origin
    gains: tuple[float, float, float] = (0, 0, 0)
    """The count, sum and sum of squares of the paired gains that were measured with this text."""

    @property
    def gain(self) -> Estimate | None:
        """The mean gain, with the same 95% interval as `common.stats.paired_gain` gives."""
        count, total, squares = self.gains
        if not count:
            return None
        centre, mean = total / (count + 2), total / count
        variance = (squares + 2 - total * centre) / (count + 1)
        half = statistics.NormalDist().inv_cdf(0.975) * math.sqrt(variance / (count + 2))
        low, high = min(max(centre - half, -1.0), mean), max(min(centre + half, 1.0), mean)
        return Estimate(mean, low, high, int(count))


@dataclass(frozen=True)
class Entry:
    name: str
    family: str
    pool: str
    """A label by which a method keeps groups of skills that it searches separately."""
    retired: bool
    utility: float
    uses: int
    version: Version
    """The current version."""
    notes: Mapping[str, Any] = field(default_factory=dict)
    """Whatever a method records about this skill."""

    @property
    def body(self) -> str:
        return self.version.body


@dataclass(frozen=True)
class Hit:
    entry: Entry
    relevance: float
    """From 0 to 1."""
    score: float


@dataclass(frozen=True)
class File:
    """An item in a skill's folder. The content of a link is its target."""

    path: str
    kind: str
    mode: int = 0
    content: bytes = b""
