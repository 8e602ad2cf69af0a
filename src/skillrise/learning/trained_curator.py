"""A curator that `skillrise train` made. It is asked just as it was in training."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar, Self

from skillrise.agents.agent import Agent
from skillrise.agents.config import AgentConfig
from skillrise.agents.prompts import Style
from skillrise.agents.templates import load_style
from skillrise.common.scheduler import EagerScheduler
from skillrise.common.storage.folder import RunFolder
from skillrise.common.transcripts import mask_secrets
from skillrise.envs import find_environment
from skillrise.envs.pool import EnvPool
from skillrise.errors import InputError
from skillrise.learning.curator import Curator
from skillrise.learning.solver import Attempt
from skillrise.methods import find_method
from skillrise.models.sampling.base import Sampler
from skillrise.runtime.config import RunConfig
from skillrise.runtime.trained import stored_config
from skillrise.skills.folder import Skill
from skillrise.types import Call, Ending, Episode, Key, Task, Turn


@dataclass(frozen=True)
class TrainedRun:
    """What it takes to use a run's curator. The run's tasks are not needed."""

    config: RunConfig
    weights: Sequence[Path]
    style: Style
    rules: str

    @classmethod
    def at(cls, path: str | Path, checkpoint: str | int = "best") -> Self:
        run = RunFolder.at(path)
        config = stored_config(run, None)
        method = find_method(config.method.name)(config.method)
        if not method.writes or method.keeps_state():
            raise InputError(
                f"{path} was trained with {config.method.name}, whose model does not revise a "
                'skill document. Give a run of the method "skillrise".'
            )
        rules = getattr(config.env, "instructions", None) or find_environment(config.env.name).rules
        weights = run.weights(run.find_step(checkpoint))
        return cls(config, weights, load_style(config.agent), rules)

    @property
    def model(self) -> str:
        return self.config.model.name

    @property
    def agent_config(self) -> AgentConfig:
        return self.config.agent

    def agent(self, sampler: Sampler, temperature: float) -> Agent:
        unused = EnvPool(self.config.env, EagerScheduler())  # it starts no environment until asked
        return Agent(self.agent_config, self.style, sampler, unused, self.rules, temperature)


@dataclass(frozen=True)
class TrainedCurator(Curator):
    """It reads one attempt at a time. A user's skill stays whole, and its notes follow that."""

    agent: Agent
    answers_questions: ClassVar[bool] = False

    @property
    def writes_pairs(self) -> bool:
        return self.agent.config.prompts == "pairs" != self.config.prompts

    async def revise_from(self, skill: Skill, attempts: Sequence[Attempt], key: Key) -> Skill | str:
        given = self.original.body.rstrip() if self.original else ""
        old = notes = skill.body.removeprefix(given).strip()
        fault = None
        for number, attempt in enumerate(attempts):
            curation = await self.agent.curate(episode_of(attempt, notes), (*key, number))
            notes, fault = curation.document, fault or curation.fault
        if notes == old:
            return fault or "unchanged"
        return replace(skill, body=f"{given}\n\n{mask_secrets(notes)}\n".lstrip("\n"))


def episode_of(attempt: Attempt, document: str) -> Episode:
    """The attempt as training would have shown it to the curator."""
    turns = (Turn(Call("solve", "", attempt.reply), attempt.reply, "Answered."),)
    return Episode(
        Task(attempt.task),
        document,
        attempt.goal,
        "" if attempt.reply else attempt.transcript,
        turns if attempt.reply else (),
        Ending.WON if attempt.won else Ending.LOST,
        attempt.score,
        feedback=attempt.feedback,
        expected=attempt.expected,
    )
