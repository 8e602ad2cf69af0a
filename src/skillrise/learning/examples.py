"""Worked examples: training questions with their right answers, as a skill shows them."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, zip_longest

from skillrise.common.transcripts.masking import mask_together
from skillrise.envs.builtin.questions import Questions
from skillrise.envs.task_files.words import words
from skillrise.runtime.setup import Setup
from skillrise.types import Task

_MIN_QUOTED_CHARS = 15  # a shorter question could be in any text by chance
_COMPARED = 40
# Without these, a small solver answers the first example again, or makes up further ones.
_OPENING = "Here are solved examples."
_CLOSING = "Those were the examples. Answer the next question in the same way."


@dataclass(frozen=True)
class Example:
    task: str
    question: str
    answer: str

    def __str__(self) -> str:
        return f"Question: {self.question}\nAnswer: {self.answer}"


def worked_examples(setup: Setup, tasks: Iterable[Task], secrets: Iterable[str]) -> list[Example]:
    """An example for each task whose answer may be shown, and which holds no secret."""
    if not isinstance(env := setup.env, Questions):
        return []
    known = ((task, env.shown_answer(task)) for task in tasks)
    found = [Example(t.id, str(t.data["question"]).strip(), a.strip()) for t, a in known if a]
    masked, _ = mask_together(list(map(str, found)), (), secrets)
    return [each for each, text in zip(found, masked, strict=True) if text == str(each)]


def examples_text(examples: Sequence[Example], grouped: bool = False) -> str:
    groups = (
        "\n".join([f'The answer is "{answer}" for:', *(f"- {each.question}" for each in group)])
        for answer, group in by_answer(examples).items()
    )
    return "\n\n".join([_OPENING, *(groups if grouped else map(str, examples)), _CLOSING])


def by_answer(examples: Iterable[Example]) -> dict[str, list[Example]]:
    groups: dict[str, list[Example]] = {}
    for each in examples:
        groups.setdefault(each.answer, []).append(each)
    return groups


def covering(examples: Sequence[Example], typical: bool = False) -> list[Example]:
    """The examples in an order in which every answer comes once before any comes twice.

    Common answers come first. With `typical`, so do the questions that stand best for an answer.
    """
    groups = sorted(by_answer(examples).values(), key=len, reverse=True)
    ranked = map(_typical_first, groups) if typical else groups
    return list(filter(None, chain.from_iterable(zip_longest(*ranked))))


def _typical_first(group: Sequence[Example]) -> list[Example]:
    """Ranks questions by how many of their group's words they show, for each character."""
    bags = {each: set(words(each.question)) for each in group[:_COMPARED]}
    counts = Counter(chain.from_iterable(bags.values()))

    def worth(each: Example) -> float:
        return sum(counts[word] - 1 for word in bags[each]) / len(str(each))

    return [*sorted(bags, key=worth, reverse=True), *group[_COMPARED:]]


def fitting(examples: Iterable[Example], count: int, chars: int) -> list[Example]:
    """The first `count` examples, skipping any that would take their text over `chars`."""
    chosen: list[Example] = []
    for each in examples:
        if len(chosen) < count and (size := len(str(each)) + 2) <= chars + 2:
            chosen.append(each)
            chars -= size
    return chosen


def likeness(first: str, second: str) -> float:
    """The share of their words that two texts have in common."""
    ours, theirs = set(words(first)), set(words(second))
    return len(ours & theirs) / max(len(ours | theirs), 1)


def quoted_ids(document: str, tasks: Iterable[Task]) -> set[str]:
    """The tasks whose question a skill quotes, so that it may also hold their answer."""
    text, lines = " ".join(document.split()), set(map(str.strip, document.splitlines()))

    def is_quoted(question: str) -> bool:
        if len(question) >= _MIN_QUOTED_CHARS:
            return question in text
        return bool({f"Question: {question}", f"- {question}"} & lines)

    asked = ((task.id, " ".join(str(task.data.get("question", "")).split())) for task in tasks)
    return {task for task, question in asked if question and is_quoted(question)}
