"""SkillRL (arXiv 2602.08234): GRPO with a bank of skills, which grows where a family fails."""

from collections.abc import Sequence

from pydantic import Field

from skillrise.common.config_base import Count, Share
from skillrise.methods.base import TrainingStep
from skillrise.methods.baselines.grpo import Grpo, GrpoConfig
from skillrise.methods.shared.answers import distil
from skillrise.methods.shared.library import LibraryConfig, WithLibrary, about, by_family
from skillrise.skills.library.entries import Entry
from skillrise.types import Task

_FAILURES_READ, _SKILLS_ADDED = 5, 3


class SkillRlConfig(LibraryConfig, GrpoConfig):
    shown: Count = Field(
        default=6,
        description="The solver is shown up to this many skills of its task's family, and as many "
        "general ones.",
    )
    grow_every: Count = Field(
        default=5,
        description="Once in this many steps, new skills are written from the failures of weak "
        "families.",
    )
    grow_below: Share = Field(
        default=0.4,
        description="A family is weak if its training success since the last check is below this.",
    )


class SkillRl(WithLibrary, Grpo):
    """grpo with general and family skills; a writer adds some from a weak family's failures."""

    Config = SkillRlConfig
    config: SkillRlConfig

    def choose(self, task: Task, goal: str) -> Sequence[Entry]:
        own = self.nearest(task, about(task, goal), self.config.shown, task.family)
        return [*(hit.entry for hit in own), *self.general(task, goal, self.config.shown)]

    async def revise_library(self, step: TrainingStep) -> None:
        """Adds skills from training failures. The published code reads validation failures."""
        await self.stock(step)
        played = by_family(step.episodes)
        wins: dict[str, list[bool]] = self.library.recall("wins", {})
        for family, own in played.items():
            wins.setdefault(family, []).extend(episode.won for episode in own)
        grows = step.number % self.config.grow_every == 0
        self.library.keep("wins", {f: w for f, w in wins.items() if not (grows and f in played)})
        rates = {family: sum(wins[family]) / len(wins[family]) for family in played if grows}
        weak = sorted((rate, f) for f, rate in rates.items() if rate < self.config.grow_below)
        batches = [[e for e in played[f] if not e.won][:_FAILURES_READ] for _, f in weak]
        batches = (list(filter(None, batches)) * _SKILLS_ADDED)[:_SKILLS_ADDED]
        jobs = (distil(step.writer, batch, (*step.key, n)) for n, batch in enumerate(batches))
        for batch, written in zip(batches, await step.agent.together(jobs), strict=True):
            self.shelve(step, written.document, batch)


METHOD = SkillRl
