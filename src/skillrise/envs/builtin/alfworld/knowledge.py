"""What a player can know of a game: its goal, and what the text so far has shown."""

import re
from dataclasses import dataclass, field

_THING = r"[a-z]+ \d+"
_CONTENTS = re.compile(rf"(?:On the ({_THING}),|The ({_THING}) is open\. In it,) you see ([^.]*)")
_TAKEN = re.compile(rf"You pick up the ({_THING}) from the ({_THING})")
_PUT = re.compile(rf"You (?:move|put) the ({_THING}) (?:to|in/on) the ({_THING})")
_TREATED = re.compile(rf"You (clean|heat|cool) the ({_THING})")
_FILLER = {"put", "find", "look", "examine", "a", "some", "two", "the", "at", "and", "it", "them"}
_TREATMENTS = {"clean": "clean", "heat": "heat", "hot": "heat", "cool": "cool"}


def kind_of(name: str) -> str:
    return name.rpartition(" ")[0]


@dataclass(frozen=True)
class Chore:
    thing: str
    target: str
    """The kind of place that it belongs in, or the kind of lamp to look at it under."""
    treatment: str | None
    count: int

    @classmethod
    def read(cls, text: str) -> "Chore":
        words = re.findall(r"[a-z]+", text.lower())
        nouns = [word for word in words if word not in _FILLER and word not in _TREATMENTS]
        treatment = next(filter(None, map(_TREATMENTS.get, words)), None)
        return cls(nouns[0], nouns[-1], treatment, 1 + ("two" in words))

    @property
    def lamp(self) -> str | None:
        return self.target if self.target.endswith("lamp") else None


@dataclass
class Knowledge:
    goal: Chore
    places: list[str]
    """In the order in which the room lists them."""
    contents: dict[str, list[str]] = field(default_factory=dict)
    """What is in each place that the player has seen into."""
    first_seen: dict[str, list[str]] = field(default_factory=dict)
    """The same, as it was before the player moved anything."""
    here: str | None = None
    held: str | None = None
    held_from: str | None = None
    treated: set[str] = field(default_factory=set)
    delivered_to: str | None = None

    @classmethod
    def at_start(cls, goal: str, room: str) -> "Knowledge":
        return cls(Chore.read(goal), re.findall(_THING, room))

    def see(self, action: str, result: str) -> None:
        if action.startswith("go to ") and result.startswith("You arrive"):
            self.here = action.removeprefix("go to ")
        for surface, container, listed in _CONTENTS.findall(result):
            self.contents[surface or container] = things = re.findall(_THING, listed)
            self.first_seen.setdefault(surface or container, list(things))
        if found := _TAKEN.match(result):
            self.held, self.held_from = found.groups()
            # Places can share a spot, so a thing may be taken from one that was never described.
            self.first_seen.setdefault(found[2], [found[1]])
            self.contents[found[2]] = [t for t in self.contents.get(found[2], ()) if t != found[1]]
        elif found := _PUT.match(result):
            self.held = None
            self.contents.setdefault(found[2], []).append(found[1])
            if (kind_of(found[1]), kind_of(found[2])) == (self.goal.thing, self.goal.target):
                self.delivered_to = self.delivered_to or found[2]
        elif found := _TREATED.match(result):
            if found[1] == self.goal.treatment:
                self.treated.add(found[2])
            elif "clean" not in (found[1], self.goal.treatment):  # heat and cold undo each other
                self.treated.discard(found[2])

    def holders(self, kind: str) -> list[str]:
        return [place for place, things in self.contents.items() if kind in map(kind_of, things)]
