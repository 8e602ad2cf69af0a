"""A strategy turns attempts at training tasks into revisions, and decides which to keep."""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Sequence
from typing import TypeVar

from skillrise.config import LearnConfig
from skillrise.frozen.bench import AllCrashed, Bench, Round
from skillrise.frozen.curating import attempt_text
from skillrise.frozen.forecast import Work
from skillrise.frozen.scopes import Scope
from skillrise.frozen.solving import Attempt
from skillrise.skills.folder import Skill
from skillrise.types import Key, Task

Item = TypeVar("Item")


class Strategy(ABC):
    """Every call and attempt is journaled, so a resume runs it again from the top for free."""

    def __init__(self, bench: Bench, scope: Scope) -> None:
        self.bench, self.scope, self.config = bench, scope, bench.config.learn
        self.key: Key = (bench.config.seed, "round", scope.start.name)

    @property
    def skill(self) -> Skill:
        """The last that was kept."""
        return self.bench.best[self.scope.start.name]

    @abstractmethod
    def rounds(self) -> AsyncIterator[Round]:
        """May raise LimitReached, after which the last kept skill goes to its test."""

    @classmethod
    @abstractmethod
    def work(cls, config: LearnConfig, rounds: int, scope: Scope) -> Work: ...

    async def attempts(
        self, tasks: Sequence[Task], skill: Skill, *place: int | str
    ) -> list[Attempt]:
        """One at each task. In the same place, two skills meet the same random draws."""
        try:
            return [each for (each,) in await self.bench.play(tasks, skill, (*self.key, *place), 1)]
        except AllCrashed as error:  # as when a revision is too long for the solver
            if skill == self.scope.start:
                raise
            return [Attempt(task.id, error=str(error)) for task in tasks]


def batch_of(items: Sequence[Item], size: int, number: int) -> list[Item]:
    """The batch of a round, from 1. After the last item comes the first again."""
    return [items[((number - 1) * size + n) % len(items)] for n in range(size)]


def shown(*attempts: Attempt) -> str:
    return "\n\n".join(map(attempt_text, attempts))
