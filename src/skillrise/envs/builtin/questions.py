"""Questions from a user's table, each answered once and graded."""

import inspect
import re
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from skillrise.common.config_base import MAYBE_PATH, Count, PathSetting
from skillrise.common.plugins import defined_in, load_module
from skillrise.envs.base import EnvConfig, Environment
from skillrise.envs.graders import GraderConfig, make_grader
from skillrise.envs.graders.base import Grader, expected_answer
from skillrise.envs.task_files.config import TaskFileConfig
from skillrise.envs.task_files.loading import TaskFile, load_tasks
from skillrise.errors import InputError
from skillrise.types import Observation, Outcome, Split, Task

_NUMERIC = re.compile(r"^-?\d+\.0+$|#### *-?\d")  # as pandas and GSM8K write them


class QuestionsConfig(EnvConfig, GraderConfig, TaskFileConfig):
    data: PathSetting = Field(
        default=None,
        description='The task file. You need this key only with `name = "questions"`, because '
        "`name` can be the file's path.",
    )
    instructions: str | None = Field(
        default=None,
        description="What the solver is told about the tasks, in place of the built-in request to "
        "give the answer alone.",
    )
    tools: Annotated[str | None, MAYBE_PATH] = Field(
        default=None,
        description="A Python file whose public functions the solver may call before it answers. "
        "A grader in the same file is not offered.",
    )
    require_answers: bool = Field(
        default=True,
        description="Refuse a row that has no answer, if the grader needs one. With your own "
        "agent, which may score its attempts itself, the default is false.",
    )
    max_turns: Count = Field(
        default=10,
        description="The most turns in an episode with tools. Without tools, there is always one "
        "turn.",
    )
    timeout: float = Field(
        default=600.0,
        gt=0,
        le=1e6,
        description="Seconds for one call to the environment. This covers a whole grading, with "
        "its queueing and its retries, so raise it for a slow grader.",
    )


class Questions(Environment):
    """Your own table of questions and answers, with no code."""

    Config = QuestionsConfig
    config: QuestionsConfig
    rules = "You are asked one question, and have one try. Give the answer alone."

    def __init__(self, config: QuestionsConfig) -> None:
        super().__init__(config)
        if not config.data:
            raise InputError('there is no task file. Name one, as in env = "tasks.csv".')
        self.rules = config.instructions or self.rules
        self._path = Path(config.data)
        self._tools = _load_tools(config.tools, config.grader) if config.tools else []
        self.held_out = config.hold_out
        self._graders: dict[bool, Grader] = {}
        self._grader = self._grader_for(config.reveal_answer)

    def _grader_for(self, reveal: bool) -> Grader:
        """Keeps a grader for each `reveal`, as a model grader's feedback can leak the answer."""
        if reveal not in self._graders:
            config = self.config.model_copy(update={"reveal_answer": reveal})
            self._graders[reveal] = make_grader(config, self._path.parent)
        return self._graders[reveal]

    @cached_property
    def _file(self) -> TaskFile:
        """The file is read on first use, so instances that only play episodes never read it."""
        if not self.config.require_answers:
            return load_tasks(self._path, self.config, False, lambda row: None)
        config, grader = self.config, self._grader
        guesses = (
            config.grader in ("number", "math") and "decimal_comma" not in config.model_fields_set
        )
        return load_tasks(self._path, config, grader.needs_answer, grader.check, guesses)

    @property
    def tasks_read(self) -> list[Task]:
        """Every task of the file under its own family, even one that no split could use."""
        return self._file.tasks

    @property
    def marks_test(self) -> bool:
        """Whether the file itself says which tasks are for the test."""
        return self._file.marks_test

    @property
    def has_splits(self) -> bool:
        """Whether the file puts any task in a split."""
        return self._file.has_splits

    def tasks(self, split: Split) -> list[Task]:
        return self._file.splits[split]

    def remarks(self) -> list[str]:
        remarks = list(self._file.remarks)
        answers = (str(task.data.get("answer")) for task in self._file.tasks)
        if self.config.grader == "exact" and (odd := next(filter(_NUMERIC.search, answers), None)):
            remarks.append(
                f"An answer such as {odd[-40:]!r} is matched as text. To compare numbers, set "
                'env.grader = "number".'
            )
        # An answer_column of "" says that the user knows that there are no answers.
        would_reveal = self.config.reveal_answer and self.config.answer_column
        if would_reveal and not any("answer" in task.data for task in self._file.tasks):
            remarks.append(
                "No column of answers was found, so the curator will not be shown the right "
                "answers. If a column holds them, set env.answer_column to its name."
            )
        return remarks

    def tools(self) -> list[Callable[..., Any]]:
        return self._tools

    def reset(self, task: Task) -> Observation:
        reveal = self.config.reveal_answer and not task.retried
        self._row, self._grader = task.data, self._grader_for(reveal)
        return Observation(
            self._row["question"],
            max_turns=None if self._tools else 1,
            expected=expected_answer(self._row) if reveal else "",
        )

    def step(self, action: str) -> Outcome:
        self._grader.check(self._row)
        grade = self._grader.grade(action, self._row)
        return Outcome(
            "Answered.", done=True, won=grade.passed, score=grade.score, feedback=grade.feedback
        )

    def expert(self) -> str:
        if (reference := self._grader.reference(self._row)) is None:
            raise NotImplementedError(
                "this task has no answer that passes its grader, so no expert"
            )
        return reference

    def shown_answer(self, task: Task) -> str | None:
        """An answer that a skill may show as right. It is found without grading anything."""
        grader = self._grader_for(self.config.reveal_answer)
        # For other graders, the answer column may hold a pattern or a test.
        is_a_reply = type(grader).reference is Grader.reference
        return grader.reference(task.data) if self.config.reveal_answer and is_a_reply else None

    def example_skill(self, task: Task) -> str:
        return self._file.skills.get(task.id, "")

    def definition(self, task: Task) -> str:
        return self._file.definitions.get(task.id, "")

    def close(self) -> None:
        for grader in self._graders.values():
            grader.close()


def _load_tools(source: str, grader: str) -> list[Callable[..., Any]]:
    """The grader may share their file, but the solver must not be able to call it."""
    tools: list[Callable[..., Any]] = [
        value
        for name, value in defined_in(load_module(source)).items()
        if inspect.isroutine(value) and f"{source}:{name}" != grader
    ]
    if not tools:
        raise InputError(f"{source} defines no public function. Add one, or remove env.tools.")
    return tools


ENVIRONMENT = Questions
