"""Tokenises each line and each word once, since a step's prompts repeat nearly all of them.

Text is cut only at a gap: before a space that follows a visible ASCII character.
"""

import re
from collections.abc import Callable, Sequence
from functools import cache
from itertools import chain
from typing import Any

_GAP = re.compile(r" (?<=[!-~] )")  # in this order it is found fastest
_LINE = re.compile(r"(?:[^\n]*+\n)+?[!-~]++(?= )|(?s:.+)")  # up to the next line's first gap
_SPANS_A_GAP = re.compile("[!-~][ \u0120]")  # byte-level vocabularies write a space as U+0120
_PROBE = "Go to  shelf 12, it's\n\n 3.5 m   away. \n- \"Café\" (A/B) 's 1234 x!\t y \u0301z "
_KEPT_CHARACTERS = 2**23


class Words:
    """Gives the tokeniser's own ids, for the tokenisers and texts that it `suits`."""

    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = tokenizer
        self._core: Any = getattr(tokenizer, "backend_tokenizer", None)
        self._lines, self._first_words = _Known(self._line_ids), _Known(self._encode)
        self._later_words = _Known(lambda word: self._encode(f" {word}"))
        self._token_text = cache(lambda token: self._core.decode([token]))
        self._added_ids = frozenset(tokenizer.added_tokens_decoder)
        added = tokenizer.added_tokens_decoder.values()
        self._added = re.compile("|".join(re.escape(token.content) for token in added) or "(?!)")
        self._is_exact = (
            type(getattr(self._core, "decoder", None)).__name__ == "ByteLevel"
            and not any(token.rstrip or token.single_word for token in added)
            and not _SPANS_A_GAP.search("\n".join(tokenizer.get_vocab()))
            and tokenizer.encode(_PROBE, add_special_tokens=False) == list(self.ids(_PROBE))
        )

    def suits(self, text: str) -> bool:
        """Whether `ids` is exact for this text. Text that spells an added token needs escaping."""
        return self._is_exact and not self._added.search(text)

    def ids(self, text: str) -> tuple[int, ...]:
        ids: list[int] = []
        for line in _LINE.findall(text):
            ids += self._lines[line]
        return tuple(ids)

    def text(self, ids: Sequence[int]) -> str | None:
        """The tokeniser's own text, if each token is an ordinary one of whole characters."""
        if not self._is_exact or not self._added_ids.isdisjoint(ids):
            return None
        text = "".join(map(self._token_text, ids))
        return None if "\ufffd" in text else text

    def _line_ids(self, line: str) -> Sequence[int]:
        first, *later = _GAP.split(line)
        return tuple(chain(self._first_words[first], *map(self._later_words.__getitem__, later)))

    def _encode(self, word: str) -> Sequence[int]:
        # The backend's handling of added tokens depends on the last call.
        if self._added.search(word):
            return tuple(self._tokenizer.encode(word, add_special_tokens=False, verbose=False))
        return tuple(self._core.encode(word, add_special_tokens=False).ids)


class _Known(dict[str, Sequence[int]]):
    """A cache that is limited by the length of its texts, and starts afresh when it is full."""

    def __init__(self, encode: Callable[[str], Sequence[int]]) -> None:
        self._encode, self._characters = encode, 0

    def __missing__(self, text: str) -> Sequence[int]:
        self._characters += len(text) + 50  # for what an entry itself takes
        if self._characters > _KEPT_CHARACTERS:
            self.clear()
            self._characters = 0
        self[text] = ids = self._encode(text)
        return ids
