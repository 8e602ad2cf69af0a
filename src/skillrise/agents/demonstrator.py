"""An agent whose answers come from the environment's script, for a warm start."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from skillrise.agents.agent import Agent
from skillrise.agents.roles import Role
from skillrise.common.seeds import rng_for, seed_for
from skillrise.envs.base import Environment
from skillrise.envs.pool import Worker
from skillrise.envs.tools import calls_in
from skillrise.types import (
    Call,
    Choices,
    Curation,
    Ending,
    Episode,
    Key,
    Observation,
    Request,
    Task,
)


@dataclass(frozen=True)
class Demonstrator(Agent):
    """Builds the same prompts that the model will get, and answers them from the script."""

    script: Environment
    tokenise: Callable[[Call, Request], Call]
    memory: str | None = field(default=None, kw_only=True)
    """If set, the curator's response, in place of the environment's example document."""
    reply: str | None = field(default=None, kw_only=True)
    """If set, the solver's response, in place of the script's action."""
    model_acts: bool = field(default=False, kw_only=True)
    """If set, the model's actions are the ones that are taken. The calls are still the script's."""
    stopped_early: int = field(default=0, kw_only=True)
    """So many of the attempts at a retried task stop at a random turn."""
    random_start_share: float = field(default=0.0, kw_only=True)
    """The share of the sequences whose first action is random. Its call is still the script's."""
    _starts_at_random: bool = field(default=False, kw_only=True)
    _lessons: list[Call] = field(default_factory=list, kw_only=True)

    async def _play(
        self, task: Task, recall: Callable[[str], str], key: Key, budget: int = 0
    ) -> Episode:
        at_random = not task.position and rng_for(*key, "start").random() < self.random_start_share
        if not (self.model_acts or at_random):
            return await Agent._play(self, task, recall, key, budget)
        playing = replace(self, _lessons=[], _starts_at_random=at_random)
        episode = await Agent._play(playing, task, recall, key, budget)
        taught = zip(episode.turns, playing._lessons, strict=False)
        return replace(episode, turns=tuple(replace(turn, call=call) for turn, call in taught))

    def _turn_limit(self, task: Task, start: Observation, key: Key) -> int:
        limit = Agent._turn_limit(self, task, start, key)
        if task.retried and task.position < self.stopped_early:  # a script seldom needs many turns
            return rng_for(*key, "stop").randint(1, max(limit // 3, 1))
        return limit

    async def explore(self, task: Task, turns: int, key: Key) -> Episode:
        """A script knows only how to reach a goal, so it plays no turn."""
        return Episode(task, "", "", "", (), Ending.OUT_OF_TURNS)

    async def act(self, request: Request, env: Worker, document: str) -> Call:
        action = self.reply or await env.call("demonstrate", document)
        if isinstance(request.prompt, str):
            call = Call("solve", request.prompt, self.style.action_tags.wrap(action))
        else:
            calls = calls_in(action, request.prompt.tools)
            call = Call("solve", "", "" if calls else action, tool_calls=calls)
        lesson = self.tokenise(call, request)
        if self.model_acts or self._starts_at_random:
            self._lessons.append(lesson)
        if self._starts_at_random and len(self._lessons) == 1 and request.choices:
            action = _random_action(request.choices, request.key)
            return replace(call, text=self.style.action_tags.wrap(action))
        return await Agent.act(self, request, env, document) if self.model_acts else lesson

    async def remember(self, document: str, records: Sequence[str], key: Key) -> Curation:
        noting = replace(self, memory=self.script.example_memory(document, records))
        return await Agent.remember(noting, document, records, key)

    async def _say(self, role: Role, request: Request) -> Call:
        return self.tokenise(Call(role.name, str(request.prompt), role.example), request)

    async def write(self, request: Request) -> Call:
        document = self.memory or self.script.example_document(seed_for(*request.key))
        text = self.style.document_tags.wrap(document) if document else ""
        return self.tokenise(Call("curate", str(request.prompt), text), request)


def _random_action(choices: Choices, key: Key) -> str:
    """Actions that differ only in a number count as one, or twenty cabinets would take most."""
    kinds: dict[str, list[str]] = {}
    for action in choices.options:
        kinds.setdefault(re.sub(r"\d+", "", action), []).append(action)
    rng = rng_for(*key, "random action")
    return rng.choice(rng.choice(list(kinds.values())))
