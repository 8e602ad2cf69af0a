"""Classification: recognises it, tells the solver the labels, and finds the confused ones."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain

from skillrise.common.transcripts import mask_secrets
from skillrise.envs.graders.base import answers
from skillrise.envs.graders.choices import options_in
from skillrise.envs.graders.text import normalise
from skillrise.learning.solver import Attempt
from skillrise.runtime.setup import Setup
from skillrise.types import Task

_MOST_LABELS, _LABEL_CHARS = 200, 60
_TASKS_A_LABEL = 4
_RARE_SHARE = 0.05
_MOST_NUMBERS, _NUMBER = 10, re.compile(r"-?[\d.,]+")  # more numbers than that are results


def is_matched_exactly(setup: Setup) -> bool:
    return setup.has_table and str(getattr(setup.config.env, "grader", "")).lower() == "exact"


def labels_of(setup: Setup) -> dict[str, str]:
    """Each task's label by its id, or {} if the tasks are not a classification."""
    tasks = list(chain(*setup.splits.values())) if is_matched_exactly(setup) else []
    return find_labels(tasks, getattr(setup.config.env, "case_sensitive", False))


def find_labels(tasks: Sequence[Task], case_sensitive: bool = False) -> dict[str, str]:
    """The answers are labels if they are few and short, and a new task would hardly add one."""
    given = {task.id: answers(task.data) for task in tasks}
    if any(len(each) != 1 for each in given.values()):
        return {}
    spellings: dict[str, str] = {}
    for answer, _ in Counter(each.strip() for (each,) in given.values()).most_common():
        spellings.setdefault(normalise(answer, case_sensitive), answer)
    labels = {task: spellings[normalise(each, case_sensitive)] for task, (each,) in given.items()}
    counts = Counter(labels.values())
    # The share of tasks whose answer occurs once estimates the chance of a new one (Good-Turing).
    is_closed = sum(count == 1 for count in counts.values()) <= _RARE_SHARE * len(tasks)
    are_few = 2 <= len(counts) <= min(_MOST_LABELS, len(tasks) / _TASKS_A_LABEL)
    are_sums = len(counts) > _MOST_NUMBERS and all(map(_NUMBER.fullmatch, counts))
    if are_sums or not (is_closed and are_few and all(map(_is_label, counts))):
        return {}
    has_options = 2 * sum(bool(options_in(task.data["question"])) for task in tasks) > len(tasks)
    return {} if has_options else labels


def _is_label(answer: str) -> bool:
    return len(answer) <= _LABEL_CHARS and "\n" not in answer and mask_secrets(answer) == answer


def with_labels(rules: str, labels: Iterable[str]) -> str:
    """The rules, followed by the labels unless they already name each one."""
    names = sorted(set(labels))
    if all(re.search(rf"(?<!\w){re.escape(name)}(?!\w)", rules) for name in names):
        return rules
    listed = [f'"{name}"' for name in names] if "," in "".join(names) else names
    return f"{rules} The answer is one of: {', '.join(listed)}."


def confused_pairs(attempts: Iterable[Attempt], labels: dict[str, str]) -> list[tuple[str, str]]:
    """Pairs of a right label and the label that was given instead, the commonest first."""
    known = {normalise(label): label for label in labels.values()}
    lost = (each for each in attempts if not each.won and each.task in labels)
    pairs = ((labels[each.task], known.get(normalise(each.reply), "")) for each in lost)
    counts = Counter((right, given) for right, given in pairs if given and given != right)
    return [pair for pair, _ in counts.most_common()]
