"""Tokenises each word once, since a step's prompts repeat nearly all of their words."""

import re
from collections.abc import Callable
from functools import partial
from itertools import chain
from typing import Any

_GAP = re.compile(r" (?<=[!-~] )")  # a space after visible ASCII; in this order it is found fastest
_SPANS_A_GAP = re.compile("[!-~][ \u0120]")  # byte-level vocabularies write a space as U+0120
_PRIVATE_USE = re.compile("[\ue000-\uf8ff\U000f0000-\U0010ffff]")
_PROBE = "Go to  shelf 12, it's\n\n 3.5 m   away. \n- \"Café\" (A/B) 's 1234 x!\t y \u0301z "
_MOST_WORDS, _LONGEST_WORD = 100_000, 64


class Words:
    """Gives the tokeniser's own ids, for the tokenisers and texts that it `suits`."""

    def __init__(self, tokenizer: Any) -> None:
        self._encode = partial(tokenizer.encode, add_special_tokens=False, verbose=False)
        self._known = _Known(self._encode)
        added = tokenizer.added_tokens_decoder.values()
        self._added = re.compile("|".join(re.escape(token.content) for token in added) or "(?!)")
        decoder = getattr(getattr(tokenizer, "backend_tokenizer", None), "decoder", None)
        self._is_exact = (
            type(decoder).__name__ == "ByteLevel"
            and not any(token.rstrip or token.single_word for token in added)
            and not _SPANS_A_GAP.search("\n".join(tokenizer.get_vocab()))
            and list(self.ids(_PROBE)) == self._encode(_PROBE)
        )

    def suits(self, text: str) -> bool:
        """Not if it needs sanitising. transformers marks control tokens with private characters."""
        is_private = not text.isascii() and _PRIVATE_USE.search(text)
        return self._is_exact and not is_private and not self._added.search(text)

    def ids(self, text: str) -> tuple[int, ...]:
        first, *rest = _GAP.split(text)
        return (*self._known[first,], *chain.from_iterable(map(self._known.__getitem__, rest)))


class _Known(dict[str | tuple[str], list[int]]):
    """A word with the space before it, or in a tuple, the start of a text."""

    def __init__(self, encode: Callable[[str], list[int]]) -> None:
        self._encode = encode

    def __missing__(self, word: str | tuple[str]) -> list[int]:
        text = f" {word}" if isinstance(word, str) else word[0]
        ids = self._encode(text)
        if len(self) >= _MOST_WORDS:
            self.clear()
        if len(text) <= _LONGEST_WORD:
            self[word] = ids
        return ids
