"""One policy in two roles: it solves a task, and it curates the document."""

from collections.abc import Awaitable, Iterable
from dataclasses import dataclass, field, replace
from typing import TypeVar

from skillrise.agent.config import AgentConfig
from skillrise.agent.fitting import endings, first_that_fits, histories
from skillrise.agent.prompts import Style, feedback_text
from skillrise.agent.turns import ChatTurns, FreshTurns
from skillrise.envs.instance import EnvCrash
from skillrise.envs.pool import EnvPool, Worker
from skillrise.errors import UnusablePrompt
from skillrise.samplers.base import Sampler
from skillrise.skills.document import document_fault
from skillrise.types import (
    Call,
    Choices,
    Curation,
    Ending,
    Episode,
    Key,
    Prompt,
    Request,
    Role,
    Stop,
    Task,
)

T = TypeVar("T")

_MARKUP_TOKENS = 256  # for the tags around a thought, and what a template says about thinking


@dataclass(frozen=True)
class Agent:
    config: AgentConfig
    style: Style
    sampler: Sampler
    pool: EnvPool
    rules: str
    temperature: float
    frozen_solver: Sampler | None = field(default=None, kw_only=True)
    """Solves in place of `sampler`, which then only curates."""

    async def solve(self, task: Task, document: str, key: Key) -> Episode:
        """Play one task to its end. A crash is an ending, not an exception."""
        episode = Episode(task, document, "", "", (), Ending.OUT_OF_TURNS)
        try:
            async with self.pool.lease(key) as env:
                start = await env.call("reset", task)
                episode = replace(episode, goal=start.goal, opening=start.text)
                kind = ChatTurns if start.tools else FreshTurns
                turns = kind(self.config, self.style, self.rules, start)
                for number in range(self.pool.config.turn_limit(start)):
                    request = self._request(
                        "solve", turns.prompts(episode), (*key, "solve", number), turns.choices
                    )
                    turn, outcome = await turns.play(await self.act(request, env, document), env)
                    episode = episode.after(turn, outcome)
                    if outcome and outcome.done:
                        break
        except (EnvCrash, UnusablePrompt) as error:
            return replace(episode, ending=Ending.CRASHED, error=str(error))
        return episode

    async def curate(self, episode: Episode, key: Key) -> Curation:
        """Rewrite the document that `episode` was played with. A malformed answer keeps it."""
        config, old = self.config, episode.document
        prompts = (
            self.style.curate_prompt(self.rules, episode, history, config.max_document_chars)
            for history in histories(episode, len(episode.turns), feedback_text(episode))
        )
        try:
            call = await self.write(self._request("curate", prompts, (*key, "curate")))
        except UnusablePrompt as error:
            return Curation(Call("curate", "", ""), old, str(error))
        if call.stop is Stop.LENGTH:
            return Curation(call, old, "cut off at agent.max_curate_tokens")
        new = self.style.document_tags.extract(call.text)
        if new is None:
            return Curation(call, old, "no complete pair of tags")
        fault = document_fault(new, config.max_document_chars) or self._solver_fault(new)
        return Curation(call, old if fault else new, fault)

    async def reflect(self, episode: Episode, key: Key) -> Curation:
        """Add a note on `episode` to the document that it was played with."""
        asking = replace(self, style=replace(self.style, curate=self.style.reflect))
        note = await asking.curate(episode, key)
        if note.fault:
            return note
        return replace(note, document=self.appended(episode.document, note.document))

    def appended(self, document: str, text: str) -> str:
        """The oldest part goes, if both would take over half of the solver's prompt."""
        whole = f"{document}\n{text}" if document else text
        return next((each for each in endings(whole) if not self._solver_fault(each)), document)

    async def together(self, jobs: Iterable[Awaitable[T]]) -> list[T]:
        """Use this in place of asyncio.gather: the sampler must know who is still at work."""
        return await self.pool.pacer.gather(jobs)

    async def act(self, request: Request, env: Worker, document: str) -> Call:
        return await self._sampler("solve").sample(request)

    async def write(self, request: Request) -> Call:
        return await self.sampler.sample(request)

    def _solver_fault(self, document: str) -> str | None:
        """Otherwise the next task would crash, and the policy escape the cost of its document."""
        try:
            fits = self._sampler("solve").count_tokens(document) <= self._prompt_limit("solve") // 2
        except UnusablePrompt as error:
            return str(error)
        return None if fits else "over half of the solver's prompt (agent.max_prompt_tokens)"

    def _sampler(self, role: Role) -> Sampler:
        return self.frozen_solver if self.frozen_solver and role == "solve" else self.sampler

    def _request(
        self, role: Role, prompts: Iterable[Prompt], key: Key, choices: Choices | None = None
    ) -> Request:
        prompt = first_that_fits(
            prompts, self._sampler(role).count_tokens, self._prompt_limit(role)
        )
        answer, thought = self.config.tokens_of(role)
        return Request(role, prompt, key, answer, self.temperature, choices, thought)

    def _prompt_limit(self, role: Role) -> int:
        answer, thought = self.config.tokens_of(role)
        response = answer + (thought + _MARKUP_TOKENS if thought else 0)
        return min(self.config.max_prompt_tokens, self._sampler(role).context_tokens - response)
