"""Checks the samples that a method's `credit` returns, since the method may be the user's own."""

import math
from collections.abc import Sequence
from numbers import Real

from skillrise.errors import SkillriseError
from skillrise.models.learner.losses import LOSS_TERMS
from skillrise.types import Sample


def usable_samples(credited: Sequence[Sequence[Sample]], method: str) -> list[list[Sample]]:
    """The checked samples, without the calls of a frozen model, which have no tokens."""
    for group in credited:
        faults = (
            map(_fault, group) if isinstance(group, Sequence) else [f"{group!r:.80}, not a list"]
        )
        if fault := next(filter(None, faults), None):
            raise SkillriseError(f"credit() of the method {method} returned {fault}")
    return [[sample for sample in group if sample.call.ids] for group in credited]


def _fault(sample: object) -> str | None:
    if not isinstance(sample, Sample):
        return f"{sample!r:.80}, which is not a skillrise.Sample"
    if sample.term not in LOSS_TERMS:
        return f'the loss term "{sample.term}", which is none of {", ".join(LOSS_TERMS)}'
    if len(sample.targets) != (tokens := len(sample.call.ids)):
        return f"{len(sample.targets)} targets for a call of {tokens} tokens"
    if sample.term == "value" and len(sample.old_values) != tokens:
        return f"{len(sample.old_values)} old values for a call of {tokens} tokens"
    if not isinstance(sample.return_, Real | None):
        return f"the return {sample.return_!r:.80}, which is not a number"
    return None if all(map(math.isfinite, sample.targets)) else "a target that is not finite"
