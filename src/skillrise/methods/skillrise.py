"""SkillRise (arXiv 2607.26784): solve, rewrite the document, and credit each separately."""

from collections.abc import Sequence

from pydantic import Field

from skillrise.agents.agent import Agent
from skillrise.common.config_base import NonNegative, Share
from skillrise.common.seeds import rng_for
from skillrise.methods.base import Method, MethodConfig
from skillrise.methods.shared.advantages import (
    DivideByStd,
    by_position,
    centred,
    later_returns,
    whole_returns,
)
from skillrise.methods.shared.plays import Play, in_turn, retrying
from skillrise.types import Group, Key, Sample, Task, Trial


class CreditConfig(MethodConfig):
    gamma: Share = Field(
        default=0.6,
        description="The discount on later tasks in a rewrite's return. The task that is n places "
        "after the rewrite counts `gamma` to the power of n.",
    )
    curate_weight: NonNegative = Field(
        default=1.0,
        description="Multiplies the advantage of the curator's calls. With 0 they get no credit, "
        "but the penalty for a malformed call stays.",
    )
    divide_by_std: DivideByStd = False
    shared_return: bool = Field(
        default=False,
        description="Give the solver and the curator the same return: the task's own reward plus "
        "the discounted later ones. This is one of the paper's ablations.",
    )


class SkillRiseConfig(CreditConfig):
    curate: bool = Field(
        default=True,
        description="With false, no document is written, and every task is played with an empty "
        "one. This is one of the paper's ablations.",
    )
    retry_share: Share = Field(
        default=0.0,
        description="The share of the training groups that attempt one task until it is won, up "
        "to `train.tasks` times, as in repeat mode. The paper has none.",
    )


class SkillRiseCredit(Method):
    """The solver earns its own task's reward, and a rewrite earns those of the later tasks."""

    config: CreditConfig

    def credit(self, group: Group) -> list[Sample]:
        config = self.config
        rewards = [[self.reward(episode) for episode in trial.episodes] for trial in group]
        solver_returns = [self.solver_returns(each) for each in rewards]
        curator_returns = [self.curator_returns(each) for each in rewards]
        solve = by_position(solver_returns, self.advantages)
        curate = by_position(curator_returns, self.advantages)
        samples = []
        for n, trial in enumerate(group):
            for k, episode in enumerate(trial.episodes):
                samples += self.solving(episode, solve[n][k], solver_returns[n][k])
            for k, curation in enumerate(trial.curations):
                advantage = config.curate_weight * curate[n][k]
                samples.append(self.curating(curation, advantage, curator_returns[n][k]))
        return samples

    def solver_returns(self, rewards: Sequence[float]) -> Sequence[float]:
        """The solver's return in each task, from the rewards of one trial."""
        return whole_returns(rewards, self.config.gamma) if self.config.shared_return else rewards

    def curator_returns(self, rewards: Sequence[float]) -> Sequence[float]:
        """The return of the rewrite after each task but the last."""
        returns = whole_returns if self.config.shared_return else later_returns
        return returns(rewards, self.config.gamma)

    def advantages(self, returns: Sequence[float]) -> list[float]:
        """From the returns that the trials of a group have at one position, in one role."""
        return centred(returns, self.config.divide_by_std)


class SkillRise(SkillRiseCredit):
    """Carry a self-written document through a sequence; credit it with the later rewards."""

    Config = SkillRiseConfig
    config: SkillRiseConfig

    @property
    def writes(self) -> bool:
        return self.config.curate

    async def play(
        self, agent: Agent, tasks: Sequence[Task], key: Key, until_won: bool = False
    ) -> Trial:
        carry = agent.curate if self.config.curate else None
        return await in_turn(agent, tasks, key, until_won, carry)

    async def play_group(
        self, agent: Agent, tasks: Sequence[Task], trials: int, key: Key
    ) -> list[Trial]:
        return await self._group(self.play, agent, tasks, trials, key)

    async def _group(
        self, play: Play, agent: Agent, tasks: Sequence[Task], trials: int, key: Key
    ) -> list[Trial]:
        if rng_for(*key, "retry").random() < self.config.retry_share:
            return await retrying(play, agent, tasks, trials, key)
        return await agent.together(play(agent, tasks, (*key, n), False) for n in range(trials))


METHOD = SkillRise
