"""Guesses how a response goes on, where it has begun to copy its prompt (prompt lookup)."""

from bisect import bisect_left
from collections.abc import Sequence
from functools import cached_property

_KEY_TOKENS = 3
_SHORTEST_COPY = 8  # after fewer copied tokens, a guess costs more than it saves


class Lookup:
    def __init__(self, prompt: Sequence[int]) -> None:
        self._prompt, self._read = prompt, len(prompt)
        self._place = self._copied = 0
        """The last `_copied` tokens of the response stand in the prompt just before `_place`."""

    def draft(self, tokens: Sequence[int], most: int) -> Sequence[int]:
        """`tokens` are the prompt and the response so far. A longer copy earns a longer guess."""
        for end in range(max(self._read, len(self._prompt) + _KEY_TOKENS - 1), len(tokens)):
            self._follow(tuple(tokens[end + 1 - _KEY_TOKENS : end + 1]))
        self._read = len(tokens)
        length = min(self._copied, most) if self._copied >= _SHORTEST_COPY else 0
        return self._prompt[self._place : self._place + length]

    def _follow(self, latest: tuple[int, ...]) -> None:
        if self._copied and latest[-1] in self._prompt[self._place : self._place + 1]:
            self._place, self._copied = self._place + 1, self._copied + 1
        elif places := self._places.get(latest):
            # After an edit, a copy goes on further down.
            self._place = places[bisect_left(places, self._place) % len(places)]
            self._copied = _KEY_TOKENS
        else:
            self._copied = 0

    @cached_property
    def _places(self) -> dict[tuple[int, ...], list[int]]:
        places: dict[tuple[int, ...], list[int]] = {}
        for end in range(_KEY_TOKENS, len(self._prompt)):
            places.setdefault(tuple(self._prompt[end - _KEY_TOKENS : end]), []).append(end)
        return places
