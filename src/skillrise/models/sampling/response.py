"""A response while it is being sampled: first the thinking, if any, and then the answer."""

import random
from collections.abc import Sequence
from functools import cached_property

import torch

from skillrise.common.seeds import rng_for
from skillrise.models.chat import Chat
from skillrise.models.sampling.cache import Stream
from skillrise.models.sampling.lookup import Lookup
from skillrise.models.sampling.picking import pick
from skillrise.models.sampling.restriction import Restriction
from skillrise.models.tree import shared_length
from skillrise.types import Call, Request, Stop, ToolCall


class Response:
    def __init__(self, request: Request, chat: Chat) -> None:
        self.request, self._chat = request, chat
        self._prompt_ids = chat.prompt_ids(request.prompt, bool(request.thinking_tokens))
        self.stream = Stream(list(self._prompt_ids))
        self.stop: Stop | None = None
        self._lookup = Lookup(self._prompt_ids)
        self._ids: list[int] = []
        self._logprobs: list[float] = []
        self._allowed: list[tuple[int, ...] | None] = []
        self._thought: list[int] = []
        self._answer: list[int] = []
        self._thinking = bool(request.thinking_tokens)
        self._restriction = Restriction(request.choices, chat) if request.choices else None
        if self._thinking:
            self._insert(chat.template.thinking.opening)
        self._add_forced()

    def guess(self, most: int) -> None:
        """Puts up to `most` guessed tokens on the stream, for the next `draw` to check."""
        if not self.next_allowed():
            draft = self._lookup.draft(self.stream.tokens, min(most, self.tokens_left - 1))
            self.stream.tokens += draft
            self.stream.guessed = len(draft)

    def draw(self, logits: torch.Tensor) -> None:
        """Draws a token, and more while the guess was right. The draws are those without it."""
        stream = self.stream
        known = len(stream.tokens) - stream.guessed
        draft, stream.tokens[known:], stream.guessed = stream.tokens[known:], [], 0
        while not self.stop and (drawn := stream.tokens[known:]) == draft[: len(drawn)]:
            self._draw_one(logits[len(drawn)])
        del stream.slots[known + shared_length(stream.tokens[known:], draft) :]

    @cached_property
    def _rng(self) -> random.Random:
        return rng_for(*self.request.key)

    def _draw_one(self, logits: torch.Tensor) -> None:
        allowed = self.next_allowed()
        scores = logits if allowed is None else logits[list(allowed)]
        if self.request.temperature != 1:
            scores = scores / self.request.temperature
        index, logprob = pick(scores.softmax(0).numpy(), self._rng.random())
        self._add(index if allowed is None else allowed[index], logprob, allowed)
        self._add_forced()

    def extend(self, ids: Sequence[int], logprobs: Sequence[float]) -> None:
        """Adds tokens that a server drew in one request.

        The rest are dropped once a token is forced or restricted, because they were drawn without
        that.
        """
        plain = 0 if self._thinking or self._restriction else min(len(ids), self.tokens_left) - 1
        if plain and self._chat.end_ids.isdisjoint(free := ids[:plain]):  # none needs a look
            for tokens in (self.stream.tokens, self._ids, self._answer):
                tokens += free
            self._logprobs += logprobs[:plain]
            self._allowed += [None] * plain
            ids, logprobs = ids[plain:], logprobs[plain:]
        for token, logprob in zip(ids, logprobs, strict=True):
            length, allowed = len(self._ids), self.next_allowed()
            self._add(token, logprob, allowed)
            self._add_forced()
            if self.stop or len(self._ids) > length + 1 or allowed or self.next_allowed():
                return

    def next_allowed(self) -> tuple[int, ...] | None:
        return self._restriction.allowed() if self._restriction and not self._thinking else None

    @property
    def tokens_left(self) -> int:
        """The tokens left for the thought, or else for the answer."""
        if self._thinking:
            return self.request.thinking_tokens - len(self._thought)
        return self.request.max_tokens - len(self._answer)

    @property
    def stop_text(self) -> str:
        """The text after which tokens may no longer be drawn freely, if there is one."""
        if self._thinking:
            return self._chat.template.thinking.closing.strip()
        return self.request.choices.opening if self.request.choices else ""

    def as_call(self, policy_version: int) -> Call:
        assert self.stop is not None
        chat, prompt, stop = self._chat, self.request.prompt, self.stop
        answer = [token for token in self._answer if token not in chat.end_ids]
        reasoning, begun = self._split_thought()
        text, tool_calls = begun + chat.decode(answer), tuple[ToolCall, ...]()
        if not isinstance(prompt, str):
            parsed = chat.template.tool_syntax.parse(begun + chat.decode(answer, markup=True))
            if stop is Stop.END and not parsed:
                stop = Stop.BAD_TOOL_CALL
            elif stop is Stop.END and parsed and parsed[1]:
                text, tool_calls = parsed
            prompt = chat.decode(self._prompt_ids, markup=True)
        return Call(
            role=self.request.role,
            prompt=prompt,
            text=text,
            stop=stop,
            prompt_ids=self._prompt_ids,
            ids=tuple(self._ids),
            logprobs=tuple(self._logprobs),
            allowed=tuple(self._allowed),
            temperature=self.request.temperature,
            policy_version=policy_version,
            reasoning=reasoning,
            tool_calls=tool_calls,
        )

    def _add_forced(self) -> None:
        """A token with no alternative needs no forward pass of its own."""
        while self.stop is None and (allowed := self.next_allowed()) and len(allowed) == 1:
            self._add(allowed[0], 0.0, allowed)

    def _add(self, token: int, logprob: float, allowed: tuple[int, ...] | None) -> None:
        self._record(token, logprob, allowed)
        ended = token in self._chat.end_ids
        if self._thinking:
            self._think(token)
            self.stop = Stop.END if ended and self._thinking else None
            return
        self._answer.append(token)
        if self._restriction:
            self._restriction.advance(self._answer)
        if self._restriction and self._restriction.complete:
            self.stop = Stop.CHOICE
        elif ended:
            self.stop = Stop.END
        elif len(self._answer) >= self.request.max_tokens:
            self.stop = Stop.LENGTH

    def _think(self, token: int) -> None:
        """A thought ends at its closing tag. At the budget, that tag is put in for the model."""
        self._thought.append(token)
        closing = self._chat.template.thinking.closing
        tag = closing.strip()
        _, closed, begun = self._chat.decode(self._thought[-len(tag) :], markup=True).partition(tag)
        if closed:
            self._thinking = False
            self._insert("" if begun else closing.partition(tag)[2])
        elif len(self._thought) >= self.request.thinking_tokens and token not in self._chat.end_ids:
            self._thinking = False
            self._insert(closing)

    def _split_thought(self) -> tuple[str, str]:
        """The reasoning, and any start of the answer that shares a token with the closing tag."""
        if not self._thought:
            return "", ""
        tag = self._chat.template.thinking.closing.strip()
        reasoning, _, begun = self._chat.decode(self._thought, markup=True).partition(tag)
        return reasoning.strip(), begun.lstrip()

    def _insert(self, markup: str) -> None:
        for token in self._chat.continuation_ids(markup, markup=True):
            self._record(token, 0.0, (token,))

    def _record(self, token: int, logprob: float, allowed: tuple[int, ...] | None) -> None:
        self.stream.tokens.append(token)
        self._ids.append(token)
        self._logprobs.append(logprob)
        self._allowed.append(allowed)
