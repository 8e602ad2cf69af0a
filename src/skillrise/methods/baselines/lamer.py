"""LaMer: attempts at one task, with a reflection after each failure, credited across attempts.

G[e] = r[e] + sum over m > e of gamma^(m - e) r[m]    for every turn of attempt e
G[e] - r[e]                                           for the reflection after it
"""

from collections.abc import Sequence

from pydantic import Field

from skillrise.agents.agent import Agent
from skillrise.common.config_base import Share
from skillrise.methods.base import Method, MethodConfig
from skillrise.methods.shared.advantages import by_position, centred, later_returns, whole_returns
from skillrise.methods.shared.plays import in_turn, retrying
from skillrise.types import Group, Key, Sample, Task, Trial


class LamerConfig(MethodConfig):
    gamma: Share = Field(
        default=0.6,
        description="The discount on later attempts, in the return of an attempt and of the "
        "reflection after it.",
    )


class Lamer(Method):
    """Try one task again after a written reflection; credit early attempts with later wins."""

    Config = LamerConfig
    config: LamerConfig

    async def play(
        self, agent: Agent, tasks: Sequence[Task], key: Key, until_won: bool = False
    ) -> Trial:
        return await in_turn(agent, tasks, key, until_won, agent.reflect)

    async def play_group(
        self, agent: Agent, tasks: Sequence[Task], trials: int, key: Key
    ) -> list[Trial]:
        return await retrying(self.play, agent, tasks, trials, key)

    def credit(self, group: Group) -> list[Sample]:
        gamma = self.config.gamma
        rewards = [[self.reward(episode) for episode in trial.episodes] for trial in group]
        whole = [whole_returns(row, gamma) for row in rewards]
        later = [later_returns(row, gamma) for row in rewards]
        solve, reflect = by_position(whole, centred), by_position(later, centred)
        samples = []
        for n, trial in enumerate(group):
            for attempt, episode in enumerate(trial.episodes):
                samples += self.solving(episode, solve[n][attempt], whole[n][attempt])
            samples += map(self.curating, trial.curations, reflect[n], later[n])
        return samples


METHOD = Lamer
