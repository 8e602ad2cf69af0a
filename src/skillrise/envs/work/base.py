"""What task folders and a skill's evals share: their splits, their files and their fingerprints."""

import hashlib
import json
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import ClassVar, Generic, TypeVar

from pydantic import Field

from skillrise.common.config_base import Count, PathSetting
from skillrise.envs.base import EnvConfig, Environment
from skillrise.envs.task_files.config import TaskFileConfig
from skillrise.envs.task_files.duplicates import FILES_DIGEST
from skillrise.envs.task_files.splitting import Splits, split_tasks
from skillrise.envs.work.trees import Tree, copy_tree, fingerprints
from skillrise.errors import InputError
from skillrise.types import Observation, Split, Task

MOST_TASKS, ALL_MIB, ALL_ENTRIES = 5000, 2048, 200_000


class WorkConfig(EnvConfig):
    data: PathSetting = Field(
        default=None,
        description="Where the tasks are. You do not need this key if `name` is their path.",
    )
    reveal_answer: bool = Field(
        default=True,
        description="Show the curator why an attempt lost: the test's output, or the statements "
        "that it failed. In training, it is never shown if what the curator writes could be "
        "shown to the same task again.",
    )
    validation_share: float = Field(
        default=0.1,
        ge=0,
        lt=1,
        description="The share of the tasks that is held out for validation, unless some task is "
        "marked for the test.",
    )
    test_share: float = Field(
        default=0.5,
        ge=0,
        lt=1,
        description="The share of the tasks that is held out for the test, unless some task is "
        "marked for it. It is large because such tasks are usually few.",
    )
    split_seed: int = Field(
        default=0,
        description="Another value draws other splits. The run's `seed` does not change them.",
    )
    max_turns: Count = Field(default=1, description="An attempt is always graded after one turn.")
    timeout: float = Field(
        default=3600.0,
        gt=0,
        le=1e6,
        description="Seconds for a whole grading, with its queueing and its retries.",
    )

    def check_roles(self, has_agent: bool) -> None:
        """Raises InputError if the config lacks an agent or a model that these tasks need."""


@dataclass(frozen=True)
class WorkTask(ABC):
    id: str
    prompt: str
    files: Tree
    """What the work folder holds at the start."""
    family: str
    split: Split | None

    @property
    def size(self) -> tuple[int, int]:
        """The number of its files, and their bytes."""
        return len(self.files), sum(entry.size for entry in self.files.values())

    @abstractmethod
    def grading(self) -> object:
        """All that decides an attempt's score, as plain data with no absolute path."""

    def as_task(self) -> Task:
        """The user's own agent is given `data`, so that holds only digests of the rest."""
        files = _digest(fingerprints(self.files)) if self.files else ""
        digests = {FILES_DIGEST: files, "grading_sha256": _digest(self.grading())}
        return Task(self.id, self.family, None, {"question": self.prompt, **digests})


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()


T = TypeVar("T", bound=WorkTask)


class WorkTasks(Environment, Generic[T]):
    """An attempt is `furnish`, the agent's work, `reset`, `examine` and one `step`."""

    config: WorkConfig
    example: ClassVar[str]
    """A value of `env` that leads here."""

    def __init__(self, config: WorkConfig) -> None:
        super().__init__(config)
        if not config.data:
            raise InputError(f'there are no tasks. Name them, as in env = "{self.example}".')
        self.path = Path(config.data)

    @abstractmethod
    def read_all(self) -> Iterable[T]:
        """Every task, in a fixed order."""

    @abstractmethod
    def read_one(self, task_id: str) -> T: ...

    @abstractmethod
    def examine(self, work: Path, transcript: str) -> None:
        """Looks at what the agent left, for the `step` that follows."""

    @abstractmethod
    def private_paths(self) -> list[Path]:
        """What an agent must not read."""

    @abstractmethod
    def check_gradable(self, has_agent: bool) -> None:
        """Raises InputError if some task could not be attempted or graded. It spends nothing."""

    @cached_property
    def listed(self) -> list[T]:
        """Limits are checked before any file is hashed."""
        listed, entries, size = list[T](), 0, 0
        for each in self.read_all():
            listed.append(each)
            entries, size = entries + each.size[0], size + each.size[1]
            if len(listed) > MOST_TASKS or entries > ALL_ENTRIES or size > ALL_MIB * 2**20:
                raise InputError(
                    f"{self.path}: past the limit of {MOST_TASKS:,} tasks, with {ALL_ENTRIES:,} "
                    f"files and {ALL_MIB:,} MiB in all. Make it smaller."
                )
        return listed

    @cached_property
    def tasks_read(self) -> list[Task]:
        try:
            tasks = [each.as_task() for each in self.listed]
        except OSError as error:
            raise InputError(f"{error.filename}: {error.strerror}. Make it readable.") from None
        firsts: dict[str, str] = {}
        for task in tasks:
            if (first := firsts.setdefault(json.dumps(task.data), task.id)) != task.id:
                raise InputError(
                    f'{self.path}: "{first}" and "{task.id}" have the same prompt and files, and '
                    "are graded alike, so one task would count twice. Remove one."
                )
        return tasks

    @property
    def has_splits(self) -> bool:
        return any(each.split for each in self.listed)

    @cached_property
    def _splits(self) -> tuple[Splits, list[str]]:
        config, given = self.config, {each.id: each.split for each in self.listed if each.split}
        draws = "test" not in given.values() and len(self.listed) > 1
        # With sequences of one, no task is left out for the size of its family.
        rules = TaskFileConfig(
            validation_share=config.validation_share,
            test_share=config.test_share * draws,
            split_seed=config.split_seed,
            sequence_length=1,
        )
        return split_tasks(self.tasks_read, given, rules)

    def tasks(self, split: Split) -> list[Task]:
        return self._splits[0][split]

    def remarks(self) -> list[str]:
        return list(self._splits[1])

    def furnish(self, task: Task, work: Path) -> None:
        copy_tree(self._unedited(task).files, work)

    def reset(self, task: Task) -> Observation:
        self.current = self._unedited(task)
        self.reveals = self.config.reveal_answer and not task.retried
        return Observation(self.current.prompt, max_turns=1)

    def _unedited(self, task: Task) -> T:
        """Files are read again for each attempt, so an edit would mix two versions' results."""
        if (found := self.read_one(task.id)).as_task().data != task.data:
            raise InputError(f'the task "{task.id}" was edited while it was in use. Restore it.')
        return found
