"""D2Skill (arXiv 2603.28716): GRPO over a group, half of which plays with skills.

An episode with skills also earns its win less the success rate of the half without them.
"""

from pydantic import Field

from skillrise.common.config_base import NonNegative
from skillrise.methods.base import TrainingStep
from skillrise.methods.shared.advantages import centred
from skillrise.methods.shared.library import by_task, success
from skillrise.methods.shared.pairing import halves
from skillrise.methods.shared.pools import PoolsConfig, WithPools
from skillrise.types import Group, Sample


class D2SkillConfig(PoolsConfig):
    hindsight_weight: NonNegative = Field(
        default=1.0,
        description="The weight of a bonus for the trials with skills: an episode's win (1 or 0), "
        "less the success rate of the trials without skills.",
    )


class D2Skill(WithPools):
    """Keep skills for tasks and for turns, rated by their gain over the trials without skills."""

    Config = D2SkillConfig
    config: D2SkillConfig

    @property
    def writes(self) -> bool:
        return False

    def credit(self, group: Group) -> list[Sample]:
        samples = []
        for plays in by_task(group):
            base = success(halves(plays)[1])
            gains = [0 if e.skills is None or base is None else e.won - base for e in plays]
            returns = [
                self.reward(episode) + self.config.hindsight_weight * gain
                for episode, gain in zip(plays, gains, strict=True)
            ]
            for n, advantage in enumerate(centred(returns, divide_by_std=True)):
                samples += self.solving(plays[n], advantage, returns[n])
        return samples

    async def revise_library(self, step: TrainingStep) -> None:
        await self.revise_pools(step, step.writer)


METHOD = D2Skill
