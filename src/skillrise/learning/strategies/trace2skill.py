"""Trace2Skill (arXiv 2603.25158): one pass, a patch from each attempt, merged level by level."""

from collections.abc import AsyncIterator

from skillrise.learning.context import Round, judged
from skillrise.learning.forecast import Work
from skillrise.learning.strategies.base import Strategy, shown
from skillrise.learning.targets import SkillTarget
from skillrise.runtime.config import LearnConfig

_MERGED_AT_ONCE = 5
_AFTER_SUCCESS = (
    "This attempt succeeded. In a sentence or two, what should be done again next time?"
)
_AFTER_FAILURE = (
    "This attempt failed. In a sentence or two, which rule or fact would have prevented that?"
)
_MERGE = (
    "Merge these pieces of advice into one short list. Put first what several say, and drop "
    "what holds for one task only."
)


class Trace2Skill(Strategy):
    """Analyse every attempt apart, merge the lessons five at a time, and apply them once."""

    @classmethod
    def work(cls, config: LearnConfig, rounds: int, target: SkillTarget) -> Work:
        return Work(len(target.train), 1 + len(target.train) // 4, len(target.train))

    async def rounds(self) -> AsyncIterator[Round]:
        curator, skill = self.context.curator, self.skill
        await self.context.reserve_for_verdict()
        played = [each for each in await self.attempts(self.target.train, skill) if not each.error]
        asked = [(_AFTER_SUCCESS if each.won else _AFTER_FAILURE, shown(each)) for each in played]
        patches, level = await curator.ask_each(asked, skill, (*self.key, "patch")), 0
        while len(patches := list(filter(None, patches))) > 1:
            starts, level = range(0, len(patches), _MERGED_AT_ONCE), level + 1
            heaps = ["\n".join(f"- {p}" for p in patches[n : n + _MERGED_AT_ONCE]) for n in starts]
            merging = [(_MERGE, heap) for heap in heaps]
            merged = await curator.ask_each(merging, skill, (*self.key, "merge", level))
            # If a merge fails, its lessons go on unmerged, so that they are not lost.
            patches = [new or heap for new, heap in zip(merged, heaps, strict=True)]
        revised = await curator.patch(skill, patches[0], self.key) if patches else "no lesson"
        yield judged(1, revised, True, f"applied the lessons of {len(played)} attempts, untested")


STRATEGY = Trace2Skill
