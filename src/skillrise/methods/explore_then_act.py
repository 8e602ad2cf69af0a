"""Explore-then-Act (arXiv 2605.16143): train exploring, and explore before the first task.

A group either explores, and is rewarded with its coverage of the environment's checkpoints, or
plays its tasks as SkillRise does. The two kinds of reward are never compared.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from pydantic import Field

from skillrise.agents.agent import Agent
from skillrise.common.config_base import Count, CountOrOff
from skillrise.envs.base import Environment
from skillrise.errors import InputError
from skillrise.methods.base import FROM_ABSTRACT
from skillrise.methods.shared.advantages import DivideByStd, by_position, centred, later_returns
from skillrise.methods.shared.plays import in_turn
from skillrise.methods.skillrise import SkillRise, SkillRiseConfig
from skillrise.types import Episode, Group, Key, Sample, Task, Trial


class ExploreConfig(SkillRiseConfig):
    divide_by_std: DivideByStd = True
    explore_every: CountOrOff = Field(
        default=6,
        description="One training group in this many explores, and is rewarded for the "
        "checkpoints that it reaches. With 0 none does, which suits a frozen solver.",
    )
    train_turns: Count = Field(
        default=10,
        description="The turns of an exploration in training, whatever `env.max_turns` says.",
    )
    test_turns: CountOrOff = Field(
        default=10,
        description="The turns of exploring before the first task, in validation and evaluation. "
        "With 0 there is none. `skillrise eval` takes another value as a flag.",
    )
    train_summary: bool = Field(
        default=False,
        description="Also train the summary of an exploration. An exploring trial then explores "
        "once, writes its summary and plays the other tasks, and the summary earns their rewards.",
    )


class ExploreThenAct(SkillRise):
    """skillrise, also trained to explore; in use, it explores and writes a summary first."""

    Config = ExploreConfig
    config: ExploreConfig
    caveat = FROM_ABSTRACT

    def check_env(self, env: Environment) -> None:
        if not env.offers("checkpoints"):
            raise InputError(
                f"{env.config.name} declares no checkpoints, so exploring it cannot be measured. "
                "Give the environment a checkpoints method, or choose another method."
            )

    async def play(
        self, agent: Agent, tasks: Sequence[Task], key: Key, until_won: bool = False
    ) -> Trial:
        turns = self.config.test_turns
        explored = await agent.explore(tasks[0], turns, (*key, -1)) if turns else None
        if explored and (explored.turns or explored.error):
            return await self._acting(agent, explored, tasks, key, until_won)
        return await super().play(agent, tasks, key, until_won)

    async def _acting(
        self, agent: Agent, explored: Episode, tasks: Sequence[Task], key: Key, until_won: bool
    ) -> Trial:
        if explored.error:
            return Trial((), explorations=(explored,))
        summary = await agent.curate(explored, (*key, -1))
        # The exploration has opened the sequence, so its first task is like any other.
        tasks = [replace(task, opener=False) for task in tasks]
        carry = agent.curate if self.config.curate else None
        trial = await in_turn(agent, tasks, key, until_won, carry, summary.document)
        return replace(trial, explorations=(explored,), summary=summary)

    async def play_group(
        self, agent: Agent, tasks: Sequence[Task], trials: int, key: Key
    ) -> list[Trial]:
        async def exploring(trial: Key) -> Trial:
            turns = self.config.train_turns
            if self.config.train_summary and tasks[1:]:
                explored = await agent.explore(tasks[0], turns, (*trial, -1))
                return await self._acting(agent, explored, tasks[1:], trial, False)
            jobs = (agent.explore(task, turns, (*trial, k)) for k, task in enumerate(tasks))
            return Trial((), explorations=tuple(await agent.together(jobs)))

        # A step's seeds count up, so this spreads the exploring groups evenly.
        if (every := self.config.explore_every) and tasks[0].seed % every == 0:
            return await agent.together(exploring((*key, n)) for n in range(trials))
        return await self._group(super().play, agent, tasks, trials, key)

    def credit(self, group: Group) -> list[Sample]:
        config, samples = self.config, super().credit([trial for trial in group if trial.episodes])
        baseline = partial(centred, divide_by_std=config.divide_by_std)
        rewards = [[config.win_reward * e.score for e in trial.explorations] for trial in group]
        for trial, advantages in zip(group, by_position(rewards, baseline), strict=True):
            for episode, advantage in zip(trial.explorations, advantages, strict=True):
                samples += self.solving(episode, advantage, config.win_reward * episode.score)
        summed = [(t.summary, [0, *map(self.reward, t.episodes)]) for t in group if t.summary]
        returns = [later_returns(earned, config.gamma)[0] for _, earned in summed]
        for (summary, _), gain, later in zip(summed, baseline(returns), returns, strict=True):
            samples.append(self.curating(summary, config.curate_weight * gain, later))
        return samples


METHOD = ExploreThenAct
