"""Skill-SD (arXiv 2604.10674): the policy plays without skills, and learns from itself with one."""

import math
from collections.abc import Sequence
from dataclasses import replace

from pydantic import Field

from skillrise.agents.agent import Agent
from skillrise.common.config_base import Count
from skillrise.methods.base import Scorer, TrainingStep
from skillrise.methods.baselines.grpo import Grpo, GrpoConfig
from skillrise.methods.shared.answers import distil
from skillrise.methods.shared.library import (
    LibraryConfig,
    WithLibrary,
    best_few,
    by_family,
    by_task,
)
from skillrise.methods.shared.teacher import teacher_scores
from skillrise.skills.library.entries import GENERAL, Entry
from skillrise.types import Episode, Group, Key, Sample, Task, Trial


class SkillSdConfig(LibraryConfig, GrpoConfig):
    write_every: Count = Field(
        default=5,
        description="Each family that was played gets a new skill once in this many steps. An "
        "untried skill is always chosen first, so a low value leaves no time to reuse the good "
        "ones.",
    )


def most_promising(entries: Sequence[Entry]) -> Entry | None:
    """An untried skill, or else the highest mean reward + sqrt(2 ln N / n)."""
    total = sum(entry.uses for entry in entries)

    def bound(entry: Entry) -> float:
        return (
            entry.utility + math.sqrt(2 * math.log(total) / entry.uses) if entry.uses else math.inf
        )

    return max(entries, key=bound, default=None)


class SkillSd(WithLibrary, Grpo):
    """grpo without skills, pulled towards its own predictions when it is shown one."""

    Config = SkillSdConfig
    config: SkillSdConfig
    extra_terms = ("distillation",)

    def choose(self, task: Task, goal: str) -> Sequence[Entry]:
        return []

    async def play_group(
        self, agent: Agent, tasks: Sequence[Task], trials: int, key: Key
    ) -> list[Trial]:
        def taught(episode: Episode) -> Episode:
            skill = chosen[episode.task.family]
            return (
                replace(episode, privileged=skill.body, skills=(skill.name,)) if skill else episode
            )

        chosen = {t.family: most_promising(self._usable(t.family, *tasks)) for t in tasks}
        group = await super().play_group(agent, tasks, trials, key)
        return [Trial(tuple(map(taught, trial.episodes))) for trial in group]

    def credit_step(self, groups: Sequence[Group], score: Scorer) -> list[list[Sample]]:
        credited = super().credit_step(groups, score)
        for group, samples in zip(groups, credited, strict=True):
            taught = [e for trial in group for e in trial.episodes if e.privileged]
            turns = (turn for episode in taught for turn in episode.turns)
            for turn, teacher in zip(turns, teacher_scores(taught, score), strict=True):
                samples.append(Sample(turn.call, teacher.logprobs, "distillation"))
        return credited

    async def revise_library(self, step: TrainingStep) -> None:
        """Rates each skill once for each group that used it, and now and then writes new ones.

        An untried skill is always chosen first, so writing at every step would never reuse one.
        """
        for group in filter(None, step.groups):
            episodes = [episode for plays in by_task(group) for episode in plays]
            for name in dict.fromkeys(name for each in episodes for name in each.skills or ()):
                rewards = [self.reward(each) for each in episodes if each.skills == (name,)]
                mean = sum(rewards) / len(rewards) / self.config.win_reward
                self.library.rate(name, mean, 1 / (self.library.get(name).uses + 1), uses=1)
        due = step.number % self.config.write_every == 0
        played = by_family(step.episodes).items()
        batches = [best_few(own) for family, own in played if due or not self._usable(family)]
        jobs = (distil(step.writer, batch, (*step.key, n)) for n, batch in enumerate(batches))
        for batch, written in zip(batches, await step.agent.together(jobs), strict=True):
            self.shelve(step, written.document, batch)

    def _usable(self, family: str, *tasks: Task) -> list[Entry]:
        entries = (each for f in (family, GENERAL) for each in self.library.entries(family=f))
        return [entry for entry in entries if self.fitting([entry], *tasks)]


METHOD = SkillSd
