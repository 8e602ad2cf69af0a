"""Chooses which trials go into the page, so that it stays small enough to send and to open."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import groupby

from skillrise.common.progress import Progress
from skillrise.evaluation.html.series import Run
from skillrise.evaluation.html.trials import encoded
from skillrise.evaluation.stored.sources import TrialSource, held_out_sources, training_sources
from skillrise.evaluation.stored.tokens import Vocabulary

MOST_BYTES = 20_000_000

Part = Sequence[TrialSource]
"""What goes in whole or not at all: a step, a validation, or all rows of an evaluation."""


@dataclass(frozen=True)
class TrialBlock:
    kind: str
    step: int
    text: str


@dataclass
class PackedRun:
    name: str
    parts: int
    """How many steps, validations and evaluations the run has stored."""
    blocks: list[TrialBlock] = field(default_factory=list)


def packed_runs(named: Sequence[tuple[str, Run]], progress: Progress) -> list[PackedRun]:
    """Every run's training, evaluations and validations take turns, until the page is full."""
    packed, turns = [], deque[tuple[PackedRun, Vocabulary, deque[Part]]]()
    for name, run in named:
        queues, vocabulary = _queues(run), Vocabulary(run.folder)
        packed.append(PackedRun(name, sum(map(len, queues))))
        turns += [(packed[-1], vocabulary, deque(queue)) for queue in queues if queue]
    progress.stage("reading trials", sum(each.parts for each in packed))
    size = 0
    while turns:
        into, vocabulary, queue = turn = turns.popleft()
        part = queue.popleft()
        # A resumed run may just have discarded this step.
        text = encoded(part, vocabulary) if part[0].file.exists() else ""
        progress.advance()
        if size and size + len(text) > MOST_BYTES:
            continue
        size += len(text)
        into.blocks += [TrialBlock(_kind(part[0]), part[0].step, text)] if text else []
        turns += [turn] if queue else []
    return [each for each in packed if each.parts]


def _queues(run: Run) -> list[list[Part]]:
    """The parts of each kind, the most wanted first."""
    held_out = held_out_sources(run.folder)
    evaluated = groupby((each for each in held_out if each.evaluation), lambda s: s.evaluation)
    return [
        _spread(training_sources(run.folder)),
        [list(rows) for _, rows in evaluated],
        _spread([each for each in held_out if not each.evaluation]),
    ]


def _spread(latest_first: Sequence[TrialSource]) -> list[Part]:
    """The last step, the first, and then ever finer strides, so that any start covers the run."""
    count = len(latest_first)
    order = sorted(range(count), key=lambda n: (n > 0, n < count - 1, -(n & -n)))
    return [[latest_first[n]] for n in order]


def _kind(source: TrialSource) -> str:
    if source.evaluation:
        return f"Evaluation {source.evaluation}"
    return "Training" if source.split == "train" else "Validation"
