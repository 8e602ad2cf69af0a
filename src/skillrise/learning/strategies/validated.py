"""The simplest strategy: attempt a batch, revise, and keep what validation supports."""

from collections.abc import AsyncIterator
from functools import partial

from skillrise.learning.context import Round, mean_cost
from skillrise.learning.evidence import mean_score
from skillrise.learning.forecast import Work
from skillrise.learning.strategies.base import Strategy, batch_of
from skillrise.learning.targets import SkillTarget
from skillrise.runtime.config import LearnConfig
from skillrise.runtime.spending import Cost

ALL_WON = "skipped, as every validation task is already won"


class Validated(Strategy):
    """Revise after each batch of attempts; keep what validation supports."""

    takes_trained_curator = True

    @classmethod
    def work(cls, config: LearnConfig, rounds: int, target: SkillTarget) -> Work:
        each = min(config.batch, len(target.train)) + len(target.validation) * config.attempts
        return Work(rounds * each, rounds)

    async def rounds(self) -> AsyncIterator[Round]:
        for number in range(1, self.config.rounds + 1):
            key = ("round", self.skill.name, number)
            yield await self.context.journal.once(Round, key, partial(self._round, number))

    async def _round(self, number: int) -> Round:
        context, train = self.context, self.target.train
        await context.reserve_for_verdict()
        if mean_score(current := await context.validate(self.target, self.skill)) == 1:
            return Round(number, False, ALL_WON)
        size = min(self.config.batch, len(train))
        attempts = mean_cost(current) * (size + sum(map(len, current)))
        context.ledger.require(attempts + Cost(calls=1) + context.ledger.kept)
        batch = batch_of(train, size, number)
        # `self.attempts` would tolerate a batch in which every attempt crashed, but that leaves the
        # curator nothing to read.
        played = await context.play(batch, self.skill, (*self.key, number), 1)
        ended = [attempt for (attempt,) in played if not attempt.error]
        revised = await context.curator.revise_from(self.skill, ended, (*self.key, number))
        return await context.keep_if_validated(self.target, number, revised)


STRATEGY = Validated
