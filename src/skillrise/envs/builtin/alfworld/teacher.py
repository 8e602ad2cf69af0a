"""A player that knows only what it has seen, so that a model can imitate it.

It searches for everything in one order, and goes on from where the player is. The next place thus
follows from the last one. That is easier to learn than to keep a list of all visits.
"""

from collections.abc import Iterator, Sequence

from skillrise.envs.builtin.alfworld.knowledge import Knowledge, kind_of
from skillrise.envs.builtin.alfworld.notes import Note

APPLIANCES = {"clean": "sinkbasin", "cool": "fridge", "heat": "microwave"}

# Likely and cheap places first, by where things are in the training games.
_ORDER = (
    "diningtable countertop dresser desk bed tvstand coffeetable sidetable sofa toilet cart "
    "armchair ottoman bathtubbasin sinkbasin coffeemachine fridge garbagecan stoveburner microwave "
    "handtowelholder towelholder toiletpaperhanger shelf safe cabinet drawer"
)
_RANKS = {kind: rank for rank, kind in enumerate(_ORDER.split())}


def next_action(known: Knowledge, allowed: Sequence[str], document: str) -> str:
    return next((each for each in _wishes(known, allowed, document) if each in allowed), "look")


def _wishes(known: Knowledge, allowed: Sequence[str], document: str) -> Iterator[str]:
    """Commands, the best first. Some may not be allowed now."""
    goal, held = known.goal, known.held
    destination = known.delivered_to or f"{goal.target} 1"
    if not held:
        # Of two things, the first stays where it was delivered.
        done = destination if goal.count > 1 else None
        takes = [c for c in allowed if c.startswith(f"take {goal.thing} ")]
        yield from (c for c in takes if not c.endswith(f" from {done}"))
        yield from _searching(known, goal.thing, document, done)
    elif kind_of(held) != goal.thing:
        yield from (c for c in allowed if c.startswith((f"move {held} ", f"put {held} ")))
        yield from _reaching(str(known.held_from))
    elif goal.lamp:
        yield from (c for c in allowed if c.startswith(f"use {goal.lamp} "))
        yield from _searching(known, goal.lamp, document, None)
    elif goal.treatment and held not in known.treated:
        yield from (c for c in allowed if c.startswith(f"{goal.treatment} {held} "))
        yield f"go to {APPLIANCES[goal.treatment]} 1"
    else:
        if not known.delivered_to and kind_of(known.here or "") == goal.target and goal.count == 1:
            destination = str(known.here)
        yield from (f"move {held} to {destination}", f"put {held} in/on {destination}")
        yield from _reaching(destination)
    yield from (f"go to {place}" for place in known.places)


def _reaching(place: str) -> tuple[str, str]:
    return f"open {place}", f"go to {place}"


def _searching(known: Knowledge, thing: str, document: str, done: str | None) -> Iterator[str]:
    for place in known.holders(thing):
        if place != done:
            yield from _reaching(place)
    unseen = _unseen(known, Note.read(document, thing), done)
    if known.here in unseen:
        yield f"open {known.here}"
    yield from (f"go to {place}" for place in unseen)


def _unseen(known: Knowledge, note: Note, done: str | None = None) -> list[str]:
    """The places that are still to be searched, in order."""
    places = sorted(known.places, key=lambda place: _RANKS.get(kind_of(place), len(_RANKS)))
    last = known.held_from if known.here == done else known.here
    start = places.index(last) if last in places else 0
    unseen = [place for place in places[start:] + places[:start] if place not in known.contents]
    first = (*note.found, *note.advised)
    return sorted(unseen, key=lambda place: (place not in first, place in note.ruled_out))


def revised_note(document: str, known: Knowledge) -> str:
    """What the next attempt at the same game needs. Notes on other things are dropped.

    A sentence ends with the command to begin with, which a small model follows by copying it. Of
    the empty places it names only the last, as the order of the search implies the others.
    """
    goal, sentences = known.goal, []
    for thing in filter(None, (goal.thing, goal.lamp)):
        note = Note.read(document, thing)
        seen = {place: thing in map(kind_of, own) for place, own in known.first_seen.items()}
        found = [p for p in dict.fromkeys((*note.found, *seen)) if seen.get(p, p in known.places)]
        empty = [place for place in (*note.ruled_out, *seen) if place in known.places]
        if found:
            sentences.append(f"{thing} is in {', '.join(found[: goal.count])}: go to {found[0]}.")
        elif thing == goal.thing and empty and (unseen := _unseen(known, note)):
            sentences.append(f"no {thing} in {empty[-1]}: go to {unseen[0]}.")
    return " ".join(sentences) or "none"
