"""What the methods without a document share."""

from collections.abc import Sequence
from typing import Any

from skillrise.agents.agent import Agent
from skillrise.methods.base import Method
from skillrise.methods.shared.advantages import Baseline, by_position
from skillrise.methods.shared.plays import in_turn
from skillrise.types import Group, Key, Sample, Task, Trial

UNTRAINED: dict[str, Any] = {"train.steps": 0, "warm_start.steps": 0, "warm_start.data": None}


class Plain(Method):
    """Carries nothing between tasks, but plays whole sequences, as the other methods do."""

    async def play(
        self, agent: Agent, tasks: Sequence[Task], key: Key, until_won: bool = False
    ) -> Trial:
        return await in_turn(agent, tasks, key, until_won)

    @property
    def writes(self) -> bool:
        return False

    def credit(self, group: Group) -> list[Sample]:
        return []

    def against_peers(self, group: Group, baseline: Baseline) -> list[Sample]:
        """Gives every turn its episode's advantage among the plays of the same task."""
        rewards = [[self.reward(episode) for episode in trial.episodes] for trial in group]
        return [
            sample
            for trial, advantages in zip(group, by_position(rewards, baseline), strict=True)
            for episode, advantage in zip(trial.episodes, advantages, strict=True)
            for sample in self.solving(episode, advantage, self.reward(episode))
        ]
