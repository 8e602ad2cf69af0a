"""Trials as the page's browser reads them: a compressed block, which is opened on demand."""

import base64
import gzip
import json
import math
from collections.abc import Sequence
from typing import Any

from skillrise.common.storage.records import verdict
from skillrise.evaluation.stored.filters import outcomes_of
from skillrise.evaluation.stored.sources import TrialSource
from skillrise.evaluation.stored.tokens import Vocabulary
from skillrise.evaluation.stored.trials import (
    CreditedCall,
    CreditedEpisode,
    StoredTrial,
    credit_remarks,
    stored_trials,
)
from skillrise.types import Stop

_TEXTS = ("goal", "opening", "document", "feedback", "records", "privileged", "skills")


def encoded(sources: Sequence[TrialSource], vocabulary: Vocabulary) -> str:
    trials = [each for source in sources for each in stored_trials(source)]
    writer = _BlockWriter(vocabulary)
    block = {"trials": list(map(writer.trial, trials)), "lines": list(writer.lines)}
    has_tokens = any(call.ids for each in trials for call in each.trial.calls())
    block["remarks"] = [*credit_remarks(trials), *(vocabulary.remarks() if has_tokens else ())]
    text = json.dumps(block, separators=(",", ":"))
    return base64.b64encode(gzip.compress(text.encode(), 6, mtime=0)).decode()


class _BlockWriter:
    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        self.lines: dict[str, int] = {}
        """Prompts mostly repeat each other, so a prompt is a list of the numbers of these."""

    def trial(self, trial: StoredTrial) -> dict[str, Any]:
        return trial.place | {
            "name": trial.name,
            "title": trial.title,
            "episodes": list(map(self._episode, trial.episodes)),
            "others": list(map(self._call, trial.others)),
        }

    def _episode(self, played: CreditedEpisode) -> dict[str, Any]:
        episode, curation, rewrite = played.episode, played.curation, None
        if curation and played.rewrite:
            outcome = {"document": curation.document, "fault": curation.fault}
            rewrite = self._call(played.rewrite) | outcome
        turns = [
            self._call(each) | {"action": turn.action, "result": turn.result, "advice": turn.advice}
            for turn, each in zip(episode.turns, played.turns, strict=True)
        ]
        return {name: getattr(episode, name) for name in _TEXTS} | {
            "title": played.title,
            "task": episode.task.id,
            "family": episode.task.family,
            "exploring": episode.task.exploring,
            "ending": verdict(episode),
            "outcomes": outcomes_of(played),
            "score": _rounded(episode.score),
            "cause": episode.error or episode.reason,
            "shared": played.is_shared,
            "credit": _rounded(played.advantage),
            "return": _rounded(played.return_),
            "asides": list(map(self._call, played.asides)),
            "turns": turns,
            "rewrite": rewrite,
        }

    def _call(self, credited: CreditedCall) -> dict[str, Any]:
        call, lines = credited.call, self.lines
        tokens = self._vocabulary.tokens(credited)
        return {
            "role": call.role,
            "prompt": [lines.setdefault(each, len(lines)) for each in call.prompt.split("\n")],
            "text": call.text,
            "reasoning": call.reasoning,
            "cut": call.stop is Stop.LENGTH,
            "credit": _rounded(credited.advantage),
            "return": _rounded(credited.return_),
            "tokens": [each.text for each in tokens],
            "logprobs": [_rounded(each.logprob, 2) for each in tokens],
            "credits": credited.token_advantages and [_rounded(each.advantage) for each in tokens],
        }


def _rounded(value: float | None, digits: int = 3) -> float | None:
    """A browser's JSON has no infinity."""
    return round(value, digits) if value is not None and math.isfinite(value) else None
