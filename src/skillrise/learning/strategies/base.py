"""A strategy turns attempts at training tasks into revisions, and decides which to keep."""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Sequence
from typing import ClassVar, TypeVar

from skillrise.learning.context import AllCrashed, Round, SearchContext
from skillrise.learning.curator import attempt_text
from skillrise.learning.forecast import Work
from skillrise.learning.solver import Attempt
from skillrise.learning.targets import SkillTarget
from skillrise.runtime.config import LearnConfig
from skillrise.skills.folder import Skill
from skillrise.types import Key, Task

Item = TypeVar("Item")


class Strategy(ABC):
    """One way to revise a skill.

    A resume runs it again from the start. That costs nothing, because every call and attempt is in
    the journal.
    """

    default_rounds: ClassVar[int | None] = None
    """Its own default for `learn.rounds`."""
    takes_trained_curator: ClassVar[bool] = False
    """Whether it can do with a curator that only revises from attempts, and answers no question."""

    def __init__(self, context: SearchContext, target: SkillTarget) -> None:
        self.context, self.target, self.config = context, target, context.config.learn
        self.key: Key = (context.config.seed, "round", target.start.name)

    @property
    def skill(self) -> Skill:
        """The latest version of the skill that was kept."""
        return self.context.best[self.target.start.name]

    @abstractmethod
    def rounds(self) -> AsyncIterator[Round]:
        """Yields each round. If it raises LimitReached, the last kept skill is tested."""

    @classmethod
    def train_tasks(cls, config: LearnConfig) -> int:
        """The most training tasks that it is given."""
        return config.rounds * config.batch

    @classmethod
    @abstractmethod
    def work(cls, config: LearnConfig, rounds: int, target: SkillTarget) -> Work: ...

    async def attempts(
        self, tasks: Sequence[Task], skill: Skill, *place: int | str
    ) -> list[Attempt]:
        """One attempt at each task. Calls with the same `place` get the same random seeds."""
        try:
            return [
                each for (each,) in await self.context.play(tasks, skill, (*self.key, *place), 1)
            ]
        except AllCrashed as error:  # as when a revision is too long for the solver
            if skill == self.target.start:
                raise
            return [Attempt(task.id, error=str(error)) for task in tasks]


def batch_of(items: Sequence[Item], size: int, number: int) -> list[Item]:
    """The batch for round `number`, which counts from 1. Batches wrap around the end of `items`."""
    return [items[((number - 1) * size + n) % len(items)] for n in range(size)]


def shown(*attempts: Attempt) -> str:
    return "\n\n".join(map(attempt_text, attempts))
