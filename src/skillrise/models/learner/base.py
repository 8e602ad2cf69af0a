"""What the training loop needs of whoever holds the weights: this process, or many ranks."""

from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from skillrise.common.cluster import Place
from skillrise.errors import SkillriseError
from skillrise.models.learner.config import LearnerConfig
from skillrise.types import Call, Sample, Scored


class PartLost(SkillriseError):
    """A rank or the run's last own server is gone. The run can go on from its last checkpoint."""


class Trainable(Protocol):
    """A learner. Each change of the weights must increase its policy's `version`."""

    places: Sequence[Place]
    """Where its ranks are, if it has any."""

    def update(
        self, groups: Sequence[Sequence[Sample]], rate_scale: float = 1.0
    ) -> dict[str, float]:
        """One epoch over a step's samples. Returns its metrics."""

    def score(self, calls: Sequence[Call]) -> list[Scored]:
        """Scores the calls with the current weights, without gradient."""

    def imitate(self, samples: Sequence[Sample], rate_scale: float) -> float:
        """One supervised step. Returns its loss."""

    def restart(self, config: LearnerConfig) -> None:
        """Go on with these settings and a fresh optimiser."""

    def output_is_finite(self) -> bool: ...

    def save_weights(self, folder: Path) -> None:
        """Saves an adapter or a whole model, in the format that transformers loads."""

    def save_for_servers(self, folder: Path) -> None:
        """The same in the compute dtype. It also frees the GPU's spare memory for a server."""

    def save_optimizer(self, folder: Path) -> None: ...

    def load_optimizer(self, folder: Path) -> None: ...
