"""The scripts that a warm start imitates act only on what a player has seen, and recover."""

import random

import pytest

from skillrise.envs.builtin.alfworld.knowledge import Chore, Knowledge
from skillrise.envs.builtin.alfworld.notes import Note
from skillrise.envs.builtin.alfworld.teacher import next_action, revised_note
from skillrise.envs.builtin.house import PLACES, House, HouseConfig
from skillrise.types import Call, Ending, Episode, Task, Turn

ROOM = "You see a cabinet 3, a cabinet 2, a cabinet 1, a countertop 1, a fridge 1, and a shelf 1."
GO = [f"go to {p}" for p in Knowledge.at_start("put a mug in shelf.", ROOM).places]
EMPTY = ("go to countertop 1", "You arrive at countertop 1. On the countertop 1, you see a egg 1.")
CLOSED = ("go to cabinet 3", "You arrive at cabinet 3. The cabinet 3 is closed.")


def opened(place, things):
    return f"open {place}", f"You open the {place}. The {place} is open. In it, you see {things}."


def after(goal, *turns):
    known = Knowledge.at_start(goal, ROOM)
    for turn in turns:
        known.see(*turn)
    return known


@pytest.mark.parametrize(
    ("text", "goal"),
    [
        ("put some mug on shelf.", Chore("mug", "shelf", None, 1)),
        ("put a hot egg in fridge.", Chore("egg", "fridge", "heat", 1)),
        ("cool some pan and put it in stoveburner.", Chore("pan", "stoveburner", "cool", 1)),
        ("find two cd and put them in safe.", Chore("cd", "safe", None, 2)),
        ("examine the book with the desklamp.", Chore("book", "desklamp", None, 1)),
    ],
)
def test_goals_are_read_from_their_text(text, goal):
    assert Chore.read(text) == goal


def test_it_searches_on_from_wherever_the_player_went():
    goal = "put a mug in shelf."
    assert next_action(after(goal), GO, "") == "go to countertop 1"
    assert next_action(after(goal, EMPTY), GO, "") == "go to fridge 1"
    assert next_action(after(goal, CLOSED), [*GO, "open cabinet 3"], "") == "open cabinet 3"
    walked_past = after(goal, CLOSED, opened("cabinet 3", "a mug 2"), EMPTY)
    assert next_action(walked_past, GO, "") == "go to cabinet 3"


def test_it_puts_a_wrong_thing_back():
    taken = ("take egg 1 from countertop 1", "You pick up the egg 1 from the countertop 1.")
    known, move = after("put a mug in shelf.", EMPTY, taken), "move egg 1 to countertop 1"
    assert next_action(known, [*GO, move], "") == move


def test_it_follows_a_note_but_believes_its_own_eyes():
    goal = "put a mug in shelf."
    assert next_action(after(goal), GO, "mug is in cabinet 2.") == "go to cabinet 2"
    assert next_action(after(goal), GO, "egg is in cabinet 2.") == "go to countertop 1"
    ruled_out = "no mug in countertop 1, fridge 1, shelf 1, cabinet 3-2."
    assert next_action(after(goal), GO, ruled_out) == "go to cabinet 1"
    assert next_action(after(goal, EMPTY), GO, "mug is in countertop 1.") == "go to fridge 1"


def test_a_note_is_read_with_its_ranges_and_its_advice():
    text = "Egg is in shelf 1: go to shelf 1. No mug in fridge 1, cabinet 3-2: go to cabinet 1."
    assert Note.read(text, "mug") == Note([], ["fridge 1", "cabinet 3", "cabinet 2"], ["cabinet 1"])
    assert Note.read(text, "egg") == Note(["shelf 1"], [], ["shelf 1"])


def test_a_note_carries_the_search_on_until_the_thing_is_found():
    goal = "put a mug in shelf."
    emptied = after(goal, EMPTY, CLOSED, opened("cabinet 3", "nothing"))
    first = revised_note("egg is in shelf 1.", emptied)
    second = revised_note(first, after(goal, CLOSED))
    assert first == "no mug in cabinet 3: go to cabinet 2."
    assert next_action(after(goal), GO, first) == "go to cabinet 2"
    assert second == first
    taken = ("take mug 1 from fridge 1", "You pick up the mug 1 from the fridge 1.")
    found = after(goal, opened("fridge 1", "a cup 2, and a mug 1"), taken)
    assert revised_note(second, found) == "mug is in fridge 1: go to fridge 1."
    unseen = after(goal, ("take mug 1 from shelf 1", "You pick up the mug 1 from the shelf 1."))
    assert revised_note("", unseen) == "mug is in shelf 1: go to shelf 1."


@pytest.mark.parametrize("seed", random.Random(0).sample(range(1000), 10))
def test_in_house_the_notes_never_send_it_to_an_empty_place_twice(seed):
    env, document, tried = House(HouseConfig(name="house")), "", []
    for number in range(len(PLACES) + 1):
        task = Task(f"task {number}", data={"colour": "red", "thing": "cup"}, seed=seed)
        start, action = env.reset(task), env.demonstrate(document)
        outcome = env.step(action)
        assert action not in tried
        tried += [action] * (not outcome.won)
        turn = Turn(Call("solve", "", action), action, outcome.text)
        document = env.example_revision(
            Episode(task, document, start.goal, "", (turn,), Ending.LOST)
        )
    assert outcome.won and document == f"Look in the {action.split()[1]}."
