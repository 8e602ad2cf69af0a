"""Ways to play a sequence that methods share. They differ in what passes from task to task."""

from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace

from skillrise.agents.agent import Agent
from skillrise.common.seeds import rng_for
from skillrise.types import Curation, Ending, Episode, Key, Task, Trial

Carry = Callable[[Episode, Key], Awaitable[Curation | str]]
"""Makes the next task's document from an episode: a model's rewrite, or text made by code."""
Play = Callable[[Agent, Sequence[Task], Key, bool], Awaitable[Trial]]
"""A method's `play`."""


async def in_turn(
    agent: Agent,
    tasks: Sequence[Task],
    key: Key,
    until_won: bool,
    carry: Carry | None = None,
    document: str = "",
) -> Trial:
    """Plays the tasks in order, with `carry` making each next document, until one crashes.

    The first task gets `document`. Without `carry`, every later task gets an empty one.
    """
    episodes: list[Episode] = []
    curations: list[Curation] = []
    times = Counter(task.id for task in tasks)
    for position, task in enumerate(tasks):
        task = replace(task, retried=True) if times[task.id] > 1 else task
        episodes.append(episode := await agent.solve(task, document, (*key, position)))
        last = position == len(tasks) - 1 or (until_won and episode.won)
        if last or episode.ending is Ending.CRASHED:
            break
        carried = await carry(episode, (*key, position)) if carry else ""
        if isinstance(carried, Curation):
            curations.append(carried)
        document = carried if isinstance(carried, str) else carried.document
    return Trial(tuple(episodes), tuple(curations))


async def retrying(
    play: Play, agent: Agent, tasks: Sequence[Task], trials: int, key: Key
) -> list[Trial]:
    """Draws one task of the sequence, and gives each trial `len(tasks)` attempts at it."""
    attempts = [replace(rng_for(*key, "task").choice(tasks), opener=False)] * len(tasks)
    return await agent.together(play(agent, attempts, (*key, n), True) for n in range(trials))


async def each_alone(
    solve: Callable[[Task, Key], Awaitable[Episode]],
    tasks: Sequence[Task],
    key: Key,
    until_won: bool = False,
) -> Trial:
    """Plays the tasks in order, and carries nothing between them. `solve` finds each document."""
    episodes: list[Episode] = []
    for position, task in enumerate(tasks):
        episodes.append(episode := await solve(task, (*key, position)))
        if episode.ending is Ending.CRASHED or (until_won and episode.won):
            break
    return Trial(tuple(episodes))
