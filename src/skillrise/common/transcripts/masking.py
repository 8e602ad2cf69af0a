"""Masks secrets. Once one is recognised, its other occurrences are masked too."""

import bisect
import contextlib
import json
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from urllib.parse import quote, unquote

from skillrise.common.http.keys import KEYS_IN_USE
from skillrise.common.transcripts.secrets import Span, environment_secrets, secret_spans

MASK = "[secret]"

_SHORTEST, _LONGEST = 6, 4096
_FEW = 200
# Default passwords are masked where they are set. Elsewhere they are just words.
_ALSO_WORDS = {"postgres", "example", "default", "testing", "rabbitmq", "elastic", "grafana"}


def mask_secrets(text: str) -> str:
    return mask_together([text])[0][0]


def mask_together(
    texts: Sequence[str], asides: Iterable[str] = (), secrets: Iterable[str] = ()
) -> tuple[list[str], int]:
    """The masked texts, and how many different secrets they held.

    `asides` are searched for secrets to mask in `texts`, but are not returned. `secrets` are
    masked wherever they stand.
    """
    spans = [list(secret_spans(text)) for text in texts]
    values = {text[a:b] for text, found in zip(texts, spans, strict=True) for a, b in found}
    values |= {text[a:b] for text in asides for a, b in secret_spans(text)}
    known = _Known({*values, *secrets} | KEYS_IN_USE | environment_secrets(os.environ))
    masked, seen = [], set()
    for text, found in zip(texts, spans, strict=True):
        pieces, done = [], 0
        for start, end in sorted([*found, *known.spans(text)], key=lambda s: (s[0], -s[1])):
            if start >= done:
                pieces += [text[done:start], MASK]
                seen.add(known.spellings.get(text[start:end], text[start:end]))
            done = max(done, end)
        masked.append("".join([*pieces, text[done:]]))
    return masked, len(seen)


class _Known:
    """Finds any number of given secrets in one pass."""

    def __init__(self, secrets: set[str]) -> None:
        self.spellings = {
            spelling: secret
            for secret in sorted(secrets)
            if len(secret) <= _LONGEST and secret.lower() not in _ALSO_WORDS
            for spelling in _spellings(secret)
            if len(spelling) >= _SHORTEST
        }
        self._sorted = sorted(self.spellings)
        # For each secret, those that it begins with, from the shortest to itself.
        self._chains: list[list[str]] = []
        chain: list[str] = []
        for secret in self._sorted:
            chain = [*(each for each in chain if secret.startswith(each)), secret]
            self._chains.append(chain)
        self._heads = {secret[:_SHORTEST] for secret in self._sorted}
        self._width = max(map(len, self._sorted), default=0)
        starts = self._heads if len(self._heads) <= _FEW else {head[0] for head in self._heads}
        is_few = len(starts) <= _FEW
        self._starts = re.compile("|".join(map(re.escape, sorted(starts))) if is_few else "(?s).")

    def spans(self, text: str) -> Iterator[Span]:
        at = 0
        while self._sorted and (match := self._starts.search(text, at)):
            start = match.start()
            at = start + 1
            if text[start : start + _SHORTEST] not in self._heads:
                continue
            window = text[start : start + self._width]
            chain = self._chains[bisect.bisect_right(self._sorted, window) - 1]
            if count := bisect.bisect_left(chain, True, key=lambda s: not window.startswith(s)):
                end = start + len(secret := chain[count - 1])
                if not _is_part_of_a_word(
                    secret, text[max(start - 2, 0) : start], text[end : end + 1]
                ):
                    yield start, end


def _is_part_of_a_word(secret: str, before: str, after: str) -> bool:
    """The password "dragon" leaves "dragonfly" alone, and 123456 leaves longer numbers."""
    before = "" if before.startswith("\\") else before[-1:]
    kinds = (str.isalpha, str.isdigit)
    return len(secret) < 12 and any(of(secret) and (of(before) or of(after)) for of in kinds)


def _spellings(secret: str) -> set[str]:
    """A secret's spellings in plain text, in a URL, in JSON, and in JSON within JSON."""
    plain = {secret, unquote(secret)}
    for _ in range(2):
        for each in list(plain):
            with contextlib.suppress(ValueError):
                plain.add(json.loads(f'"{each}"') if "\\" in each else each)
    once = {json.dumps(each, ensure_ascii=ascii)[1:-1] for each in plain for ascii in (True, False)}
    twice = {json.dumps(each, ensure_ascii=False)[1:-1] for each in once}
    return plain | once | twice | {quote(each, safe="", errors="replace") for each in plain}
