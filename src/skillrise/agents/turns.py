"""Two ways to play an episode's turns: a fresh prompt for each, or one growing chat with tools."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

from skillrise.agents.config import AgentConfig
from skillrise.agents.fitting import chats, histories
from skillrise.agents.prompts import MALFORMED_RESULT, Style
from skillrise.envs.pool import Worker
from skillrise.envs.tools import calls_text, joined
from skillrise.types import (
    Call,
    Choices,
    Conversation,
    Episode,
    Message,
    Observation,
    Outcome,
    Prompt,
    Stop,
    Turn,
)

Frame = Callable[[str], Prompt]
"""Builds a turn's prompt around a given document."""
Macros = Mapping[str, Sequence[str]]
"""Further actions by name, each of which runs several real actions in one turn."""

_CHAT_FAULTS = {
    Stop.LENGTH: "That reply was cut off. Be briefer.",
    Stop.BAD_TOOL_CALL: "That tool call is not valid. Keep to the format.",
}


class FreshTurns:
    """Every turn's prompt is a single user message that holds the history, as in the paper."""

    def __init__(
        self, config: AgentConfig, style: Style, rules: str, start: Observation, macros: Macros
    ) -> None:
        self._config, self._style, self._rules, self._macros = config, style, rules, macros
        self._has_one_answer = start.max_turns == 1 and not start.actions
        self._see(start)

    def _see(self, seen: Observation | Outcome) -> None:
        if seen.actions and self._macros:
            seen = replace(seen, actions=(*seen.actions, *self._macros))
        self._seen = seen

    @property
    def choices(self) -> Choices | None:
        actions, tags = self._seen.actions, self._style.action_tags
        restricted = self._config.restrict_actions and actions
        return Choices(tuple(actions or ()), tags.opening, tags.closing) if restricted else None

    def frames(self, episode: Episode) -> Iterator[Frame]:
        listed = (self._seen.actions, self._seen.hint) if self._config.list_actions else (None, "")
        turns = self._config.history_turns
        for history in histories(
            episode, turns, block=self._config.history_block or turns // 2 or 1
        ):
            yield partial(self._style.solve_prompt, self._rules, episode.goal, history, *listed)

    async def play(self, call: Call, env: Worker) -> tuple[Turn, Outcome | None]:
        action = None if call.stop is Stop.LENGTH else self._style.action_tags.extract(call.text)
        # With no second turn to put it right, a reply without its tags still gets graded.
        if untagged := action is None and self._has_one_answer and call.stop is not Stop.LENGTH:
            action = call.text.strip()
        choices = self.choices
        if not action or (choices and action not in map(str.strip, choices.options)):
            return Turn(call, None, MALFORMED_RESULT), None
        outcomes: list[Outcome] = []
        for step in self._macros.get(action, [action]):
            outcomes.append(await env.call("step", step))
            if outcomes[-1].done:
                break
        self._see(outcome := joined(outcomes))
        return Turn(call, action, outcome.text, untagged=untagged), outcome


class ChatTurns:
    """An episode is one chat with tools, as a deployed model would play it.

    Each turn's prompt is rendered afresh, because a chat template may change earlier messages.
    """

    choices = None

    def __init__(self, style: Style, rules: str, start: Observation) -> None:
        self._style, self._rules, self._start = style, rules, start
        self._turns: list[list[Message]] = []

    def frames(self, episode: Episode) -> Iterator[Frame]:
        return (partial(self._chat, past) for past in chats(self._turns))

    def _chat(self, past: tuple[Message, ...], document: str) -> Conversation:
        start = self._start
        system = Message("system", self._style.system_prompt(self._rules, start.goal, document))
        task = Message("user", "\n\n".join(filter(None, (start.goal, start.text, start.hint))))
        return Conversation((system, task, *past), start.tools)

    async def play(self, call: Call, env: Worker) -> tuple[Turn, Outcome | None]:
        reply = Message("assistant", call.text, call.reasoning, call.tool_calls, call.echo)
        outcome = None
        if call.tool_calls:
            outcomes = await env.use(call.tool_calls)
            action: str | None = calls_text(call.tool_calls[: len(outcomes)])
            answers, outcome = [Message("tool", each.text) for each in outcomes], joined(outcomes)
        elif call.stop in _CHAT_FAULTS or not call.text.strip():
            action, answers = None, [Message("user", _CHAT_FAULTS.get(call.stop, MALFORMED_RESULT))]
            reply = replace(reply, text=call.text.strip() or "...")  # some templates need text
        else:
            action = call.text.strip()
            outcome = await env.call("step", action)
            answers = [Message("user", f"{outcome.text}\n{outcome.hint}".strip())]
        self._turns.append([reply, *answers])
        return Turn(call, action, outcome.text if outcome else answers[0].text), outcome
