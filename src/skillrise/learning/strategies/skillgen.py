"""SkillGen (arXiv 2605.10999): contrast failures with successes, and accept only a net gain."""

import math
from collections.abc import AsyncIterator, Sequence

from skillrise.learning.context import Round, judged
from skillrise.learning.examples import likeness
from skillrise.learning.forecast import Work
from skillrise.learning.solver import Attempt
from skillrise.learning.strategies.base import Strategy, shown
from skillrise.learning.targets import SkillTarget
from skillrise.runtime.config import LearnConfig

_CONTRASTS, _CASES = 20, 6
_CONTRAST = (
    "One attempt failed. In a sentence or two, which rule or fact would have prevented that?"
)


def net_gain(before: Sequence[Attempt], after: Sequence[Attempt]) -> tuple[int, int]:
    """The tasks fixed minus the tasks broken, and the threshold for keeping the skill."""
    gain = sum(new.won - old.won for old, new in zip(before, after, strict=True) if not old.error)
    return gain, max(3, math.ceil(len(before) / 20))


def varied(failures: Sequence[Attempt], count: int) -> list[Attempt]:
    """Up to `count` failures that differ most from each other, so that every kind is read."""
    chosen, rest = list(failures[:1]), list(failures[1:])
    while rest and len(chosen) < count:
        chosen.append(min(rest, key=lambda each: max(_likeness(each, c) for c in chosen)))
        rest.remove(chosen[-1])
    return chosen


class SkillGen(Strategy):
    """Write one skill from contrasts; accept it once it repairs clearly more than it breaks."""

    @classmethod
    def work(cls, config: LearnConfig, rounds: int, target: SkillTarget) -> Work:
        return Work((1 + rounds) * len(target.train), rounds, min(_CONTRASTS, len(target.train)))

    async def rounds(self) -> AsyncIterator[Round]:
        curator, tasks, draft = self.context.curator, self.target.train, self.skill
        await self.context.reserve_for_verdict()
        before = await self.attempts(tasks, draft)
        wins, failures = [a for a in before if a.won], [a for a in before if not (a.won or a.error)]
        asked = [
            (_CONTRAST, shown(*sorted(wins, key=lambda win: -_likeness(win, failure))[:1], failure))
            for failure in varied(failures, _CONTRASTS)
        ]
        if not any(lessons := await curator.ask_each(asked, draft, (*self.key, "contrast"))):
            yield Round(1, False, "no failure gave a lesson")
            return
        revised = await curator.patch(draft, "\n".join(filter(None, lessons)), self.key)
        for number in range(1, self.config.rounds + 1):
            draft = draft if isinstance(revised, str) else revised
            after = await self.attempts(tasks, draft)
            gain, needed = net_gain(before, after)
            yield judged(number, revised, gain >= needed, f"net gain {gain}, of {needed} needed")
            if gain >= needed or number == self.config.rounds:
                return
            # Regressions first, then what is still lost.
            lost = [
                (not old.won, new) for old, new in zip(before, after, strict=True) if not new.won
            ]
            cases = [shown(new) for _, new in sorted(lost, key=lambda each: each[0])[:_CASES]]
            revised = (
                await curator.revise(draft, cases, (*self.key, number)) if cases else "no loss"
            )


def _likeness(first: Attempt, second: Attempt) -> float:
    return likeness(f"{first.goal} {first.feedback}", f"{second.goal} {second.feedback}")


STRATEGY = SkillGen
