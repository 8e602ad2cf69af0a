"""Skill-R1 (arXiv 2605.09359): an editor revises the skill for one task, generation by generation.

A[g, i] = (r[g, i] - m[g]) + weight x (m[g] - m[g - 1])        m: a generation's mean reward

A generation is one version of the skill, with its plays i. The edit that wrote generation g gets
the mean of that generation's A, which is the second term.
"""

import statistics
from collections.abc import Sequence
from dataclasses import replace

from pydantic import Field

from skillrise.agents.agent import Agent
from skillrise.common.config_base import NonNegative
from skillrise.common.seeds import rng_for
from skillrise.methods.base import FROM_ABSTRACT, Method, MethodConfig
from skillrise.methods.shared.library import best_few, by_task
from skillrise.methods.shared.plays import in_turn
from skillrise.types import Curation, Episode, Group, Key, Sample, Task, Trial


class SkillR1Config(MethodConfig):
    progress_weight: NonNegative = Field(
        default=1.0,
        description="The weight of a generation's gain in mean reward over the generation before, "
        "which is what the editor earns.",
    )
    train_solver: bool = Field(
        default=False,
        description="Also train the solver's calls. Otherwise only the editor's are trained.",
    )


def advantages(rewards: Sequence[Sequence[float]], weight: float) -> list[list[float]]:
    """The advantages A, from rewards[generation][play]."""
    means = list(map(statistics.mean, rewards))
    steps = [now - before for before, now in zip([*means[:1], *means], means, strict=False)]
    return [
        [reward - mean + weight * step for reward in plays]
        for plays, mean, step in zip(rewards, means, steps, strict=True)
    ]


class SkillR1(Method):
    """Train an editor on how much each new version of one task's skill gains over the last."""

    Config = SkillR1Config
    config: SkillR1Config
    caveat = FROM_ABSTRACT

    async def play(
        self, agent: Agent, tasks: Sequence[Task], key: Key, until_won: bool = False
    ) -> Trial:
        return await in_turn(agent, tasks, key, until_won, agent.curate)

    async def play_group(
        self, agent: Agent, tasks: Sequence[Task], trials: int, key: Key
    ) -> list[Trial]:
        """Draws one task, and plays `len(tasks)` generations of it. The first has no skill."""
        task = replace(rng_for(*key, "task").choice(tasks), opener=False, retried=True)
        generations: list[list[Episode]] = []
        edits, skill = list[Curation](), ""
        for g in range(len(tasks)):
            if generations:
                if not (read := [each for plays in generations for each in best_few(plays)]):
                    break  # every play has crashed
                edits.append(await agent.distil(read, (*key, 0, g), skill))
                skill = edits[-1].document
            jobs = (agent.solve(task, skill, (*key, n, g)) for n in range(trials))
            generations.append(await agent.together(jobs))
        return [Trial(plays, tuple(edits)) for plays in zip(*generations, strict=True)]

    def credit(self, group: Group) -> list[Sample]:
        generations = by_task(group)
        rewards = [list(map(self.reward, plays)) for plays in generations]
        found, samples = advantages(rewards, self.config.progress_weight), list[Sample]()
        for edit, own in zip(group[0].curations if group else (), found[1:], strict=True):
            samples.append(self.curating(edit, round(statistics.fmean(own), 12)))
        for plays, own in zip(generations, found, strict=True) if self.config.train_solver else ():
            samples += [
                each
                for e, a in zip(plays, own, strict=True)
                for each in self.solving(e, a, self.reward(e))
            ]
        return samples


METHOD = SkillR1
