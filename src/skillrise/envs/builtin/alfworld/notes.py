"""Reads a note, such as "mug is in shelf 2." or "no mug in cabinet 9-4, fridge 1: go to safe 1"."""

import re
from dataclasses import dataclass

_PLACES = re.compile(r"([a-z]+) (\d{1,3})(?:-(\d{1,3}))?")


@dataclass(frozen=True)
class Note:
    """What a document says about one thing."""

    found: list[str]
    ruled_out: list[str]
    advised: list[str]
    """The places that it says to go to."""

    @classmethod
    def read(cls, document: str, thing: str) -> "Note":
        name = re.escape(thing)
        patterns = (
            rf"\b{name} is (?:in|on) ([^.:\n]*)",
            rf"\bno {name} (?:in|on) ([^.:\n]*)",
            rf"\b{name} [^.:\n]*: go to ([^.\n]*)",
        )
        return cls(*(_expanded(" ".join(re.findall(each, document.lower()))) for each in patterns))


def _expanded(text: str) -> list[str]:
    places = []
    for kind, first, last in _PLACES.findall(text):
        low, high = sorted((int(first), int(last or first)))
        places += [f"{kind} {number}" for number in range(high, low - 1, -1)]
    return places
