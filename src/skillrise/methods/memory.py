"""A memory of one user, which takes in their records between tasks, with SkillRise's credit."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from typing import Literal

from pydantic import Field

from skillrise.agents.agent import Agent
from skillrise.agents.memory import FullHistory, Memory, NoMemory, Retrieval, RewrittenDocument
from skillrise.common.config_base import Count
from skillrise.common.extras import require_extra
from skillrise.envs.base import Environment
from skillrise.envs.instance import EnvCrash
from skillrise.errors import InputError
from skillrise.methods.skillrise import CreditConfig, SkillRiseCredit
from skillrise.types import Curation, Episode, Key, Task, Trial


class MemoryConfig(CreditConfig):
    memory: Literal["rewrite", "full", "retrieval", "none"] = Field(
        default="rewrite",
        description="What the solver is given of the user's records: one document that the model "
        'keeps up to date ("rewrite"), every record ("full"), those that BM25 finds for the '
        'request ("retrieval"), or nothing ("none"). Retrieval needs the extra `retrieval`.',
    )
    retrieved: Count = Field(default=8, description='The number of records that "retrieval" shows.')


class Remembering(SkillRiseCredit):
    """Keep a user's records in a memory: a rewritten document, all of them, or a search."""

    Config = MemoryConfig
    config: MemoryConfig
    can_repeat = False

    @property
    def writes(self) -> bool:
        return self.config.memory == "rewrite"

    def check_env(self, env: Environment) -> None:
        if not env.offers("records"):
            raise InputError(
                f"{env.config.name} keeps no records of a user, so a memory would stay empty. Use "
                'env = "personal", or give the environment a records method.'
            )
        if self.config.memory == "retrieval":
            require_extra("retrieval", "bm25s")

    def new_memory(
        self, agent: Agent, key: Key, wait: Callable[[Awaitable[Curation]], Curation] | None = None
    ) -> Memory:
        memories: dict[str, Memory] = {
            "rewrite": RewrittenDocument(agent, key, wait),
            "full": FullHistory(),
            "retrieval": Retrieval(self.config.retrieved),
            "none": NoMemory(),
        }
        return memories[self.config.memory]

    async def new_records(
        self, agent: Agent, task: Task, earlier: Episode, key: Key
    ) -> tuple[str, ...]:
        """What the user did between the `earlier` episode and this task."""
        return tuple(await agent.ask("records", task, key))

    async def play(
        self, agent: Agent, tasks: Sequence[Task], key: Key, until_won: bool = False
    ) -> Trial:
        """A sequence is one user, with a memory of their own. It is empty for the first task."""
        memory, records = self.new_memory(agent, key), tuple[str, ...]()
        episodes: list[Episode] = []
        curations: list[Curation] = []
        for position, task in enumerate(tasks):
            if position:
                try:
                    records = await self.new_records(agent, task, episodes[-1], (*key, position))
                except EnvCrash as crash:
                    return Trial((*episodes, Episode.never_begun(task, crash)), tuple(curations))
                if isinstance(memory, RewrittenDocument):
                    curations.append(await memory.rewrite(records))
                else:
                    memory.update(records)
            episode = await agent.solve_recalling(task, memory.read, (*key, position))
            episodes.append(replace(episode, records=records))
            if episode.error:
                break
        return Trial(tuple(episodes), tuple(curations))


METHOD = Remembering
