"""Paired controls: the same tasks and random keys as a trial, with other documents."""

from collections.abc import Sequence

from skillrise.agent.roles import Agent
from skillrise.curriculum import TaskSequence
from skillrise.types import Ending, Key, Trial


async def replay(
    agent: Agent,
    original: Trial,
    tasks: TaskSequence,
    documents: Sequence[str],
    key: Key,
    until_won: bool = False,
) -> Trial:
    """Solve each task after the first with its document. The first too, if it held a summary."""
    if not (episodes := list(original.episodes[:1])):  # exploring crashed
        return original
    if original.summary:
        episodes = [await agent.solve(episodes[0].task, documents[0], (*key, 0))]
    for position, (task, document) in enumerate(
        zip(tasks[1:], documents[1:], strict=True), start=1
    ):
        if episodes[-1].ending is Ending.CRASHED or (until_won and episodes[-1].won):
            break
        episodes.append(await agent.solve(task, document, (*key, position)))
    return Trial(tuple(episodes), (), original.explorations, original.summary)


def withheld_documents(trials: Sequence[Trial], length: int) -> list[list[str]]:
    return [[""] * length for _ in trials]


def swapped_documents(trials: Sequence[Trial], length: int) -> list[list[str]]:
    """For each trial and position, what the next trial that got that far held there.

    The donor is of the same family if possible: that leaves the document on topic, and takes away
    only what was learned about this very sequence.
    """

    def donated(taker: int, position: int) -> str:
        family, stranger = next(trials[taker].steps())[0].task.family, None
        for offset in range(1, len(trials)):
            episodes = trials[(taker + offset) % len(trials)].episodes
            if position < len(episodes):
                if episodes[0].task.family == family:
                    return episodes[position].document
                stranger = stranger or episodes[position]
        return stranger.document if stranger else ""

    return [[donated(n, k) for k in range(length)] for n in range(len(trials))]
