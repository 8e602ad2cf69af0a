"""Watches a run: reports its progress, points out what looks wrong, and stops a broken one."""

import time
from collections.abc import Sequence
from typing import Any

from skillrise.common.progress import Progress
from skillrise.errors import SkillriseError
from skillrise.runtime.config import TrainConfig
from skillrise.runtime.metrics import (
    crash_notice,
    first_error,
    gap_notice,
    malformed_notice,
    why_no_signal,
)
from skillrise.training.collector import Rollouts
from skillrise.types import Trial

_STEPS_BEFORE_ESTIMATE = 2
# One bad task can crash a whole group. This many in a row mean that the environment is broken.
_LOST_GROUPS_LIMIT = 8


class Monitor:
    def __init__(self, train: TrainConfig, shares_weights: bool, progress: Progress) -> None:
        self._train, self._shares_weights, self._progress = train, shares_weights, progress
        self._began, self._lost_groups = time.monotonic(), 0

    def begin(self, steps: range, tokens: int) -> None:
        """`tokens` were computed by the earlier steps."""
        self._steps, self._steps_began = steps, time.monotonic()
        self._shown = self._done(steps.start - 1, tokens)
        if self._train.max_tokens:
            self._progress.stage("training, in percent", 100, self._shown)
        else:
            self._progress.stage("training", self._train.steps, self._shown)

    def _done(self, step: int, tokens: int) -> int:
        """Steps, or else the percent of whichever limit is nearer."""
        if not (limit := self._train.max_tokens):
            return step
        return min(max(100 * step // self._train.steps, 100 * tokens // limit), 100)

    def check(self, rollouts: Rollouts) -> None:
        train, lost = self._train, not any(rollouts.intact)
        self._lost_groups = self._lost_groups + train.groups if lost else 0
        if self._lost_groups >= min(_LOST_GROUPS_LIMIT, train.groups * train.steps):
            raise SkillriseError(f"every trial crashed: {first_error(rollouts.trials)}")

    def remark_on(self, rollouts: Rollouts, metrics: dict[str, Any]) -> None:
        notices = [crash_notice(rollouts.trials), malformed_notice(metrics)]
        if not self._shares_weights:
            notices.append(gap_notice(metrics))
        if metrics["zero_advantage_calls"] == metrics["calls"]:
            notices.append(f"every advantage is 0, as {why_no_signal(rollouts.groups)}.")
        for notice in filter(None, notices):
            self._progress.note(f"Step {rollouts.step}: {notice}")

    def remark_on_validation(self, step: int, trials: Sequence[Trial]) -> None:
        if notice := crash_notice(trials):
            self._progress.note(f"Validation at step {step}: {notice}")

    def advance(self, step: int, metrics: dict[str, Any], tokens: int) -> None:
        later, before = metrics["later_success"], self._shown
        self._shown = self._done(step, tokens)
        for _ in range(before, self._shown):
            self._progress.advance("" if later is None else f"later tasks won {later:.0%}")
        if self._steps.index(step) + 1 == _STEPS_BEFORE_ESTIMATE:
            self._warn_if_slow()

    def _warn_if_slow(self) -> None:
        step_seconds = (time.monotonic() - self._steps_began) / _STEPS_BEFORE_ESTIMATE
        minutes = (self._steps_began - self._began + step_seconds * len(self._steps)) / 60
        if (expected := self._train.expected_minutes) and minutes > 1.25 * expected:
            self._progress.note(
                f"At this pace training takes up to {minutes:.0f} minutes on this machine, "
                f"longer than the expected {expected:g}. Ctrl-C stops it, and it can be resumed."
            )
