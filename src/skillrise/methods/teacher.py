"""The privileged teacher: the same weights score a played turn, with other text as its document."""

from collections.abc import Sequence
from itertools import islice

from skillrise.methods.base import Scorer
from skillrise.types import Episode


def teacher_gaps(episodes: Sequence[Episode], score: Scorer) -> list[list[list[float]]]:
    """log p_teacher - log p_student, by episode, turn and token. The teacher holds `privileged`.

    The learner scores both: against the sampler's figures, rounding and stale weights would pass
    for evidence.
    """
    calls, prompts = [], []
    for episode in episodes:
        for turn in episode.turns:
            assert turn.prompt_with, "a stored turn cannot be shown to a teacher"
            calls.append(turn.call)
            prompts.append(turn.prompt_with(episode.privileged))
    pairs = zip(score(calls, prompts), score(calls), strict=True) if calls else ()
    gaps = (
        [told - own for told, own in zip(teacher.logprobs, student.logprobs, strict=True)]
        for teacher, student in pairs
    )
    return [list(islice(gaps, len(episode.turns))) for episode in episodes]
