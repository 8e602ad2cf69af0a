"""The training loop: play, credit, update, validate, save."""

import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from skillrise.curriculum import held_out_sequences
from skillrise.difficulty import order_by_measuring
from skillrise.errors import Diverged, InputError, SkillriseError, describe
from skillrise.learner.base import Trainable
from skillrise.metrics import (
    crash_notice,
    credit_metrics,
    malformed_notice,
    trial_metrics,
    why_no_signal,
)
from skillrise.models.policy import Policy
from skillrise.progress import Progress
from skillrise.rollouts import Rollouts
from skillrise.runs.folder import State
from skillrise.runs.records import TrialRecord, write_trials
from skillrise.runs.writer import RunWriter
from skillrise.types import Trial
from skillrise.warm_start import warm_start

_STEPS_BEFORE_ESTIMATE = 2
# One bad task can take a whole group. This many in a row mean that the environment is broken.
_LOST_GROUPS_LIMIT = 8


class TrainLoop:
    def __init__(
        self,
        policy: Policy,
        learner: Trainable,
        rollouts: Rollouts,
        writer: RunWriter,
        progress: Progress,
    ) -> None:
        self._policy, self._rollouts = policy, rollouts
        self._writer, self._progress = writer, progress
        self._plan, self._config = rollouts.plan, rollouts.plan.config
        self._learner = learner
        self._lost_groups, self._validates = 0, self._plan.validates

    def run(self, state: State | None) -> None:
        train, began = self._config.train, time.monotonic()
        state = self._begin() if state is None else self._restore(state)
        self._progress.stage("training", train.steps, state.step)
        steps, steps_began = range(state.step + 1, train.steps + 1), time.monotonic()
        for done, step in enumerate(steps, start=1):
            rates = dict(state.pass_rates)
            metrics, last = self._step(step, rates), step == train.steps
            state = replace(state, step=step, policy_version=self._policy.version, pass_rates=rates)
            if self._validates and (step % train.validate_every == 0 or last):
                state = self._validate(state)
            if step % train.checkpoint_every == 0 or last or state.best_step == step:
                self._save(state)
            later = metrics["later_success"]
            self._progress.advance("" if later is None else f"later tasks won {later:.0%}")
            if done == _STEPS_BEFORE_ESTIMATE:
                step_seconds = (time.monotonic() - steps_began) / done
                self._warn_if_slow(steps_began - began + step_seconds * len(steps))

    def _step(self, step: int, pass_rates: dict[str, float]) -> dict[str, Any]:
        train, rollouts = self._config.train, self._rollouts
        key, started = (self._config.seed, "train", step), time.monotonic()
        computed = rollouts.sampler.engine.tokens_computed

        sequences = self._plan.training_sequences(train.groups, key[:-1], step)
        sequences, measured = order_by_measuring(rollouts, sequences, pass_rates, key)
        groups = rollouts.play(rollouts.agent(train.temperature), sequences, train.trials, key)
        trials, played = [trial for group in groups for trial in group], time.monotonic()
        self._stop_if_broken(trials)
        credited = [rollouts.method.credit([t for t in g if not t.crashed]) for g in groups]
        credited = [[each for each in group if each.call.ids] for group in credited]  # not frozen
        update = self._learner.update(credited)

        metrics = trial_metrics(trials) | credit_metrics(credited) | update
        metrics["measuring_episodes"] = measured
        metrics["tokens_sampled"] = rollouts.sampler.engine.tokens_computed - computed
        metrics |= {"play_seconds": played - started, "update_seconds": time.monotonic() - played}
        records = (
            TrialRecord.credited(g, n, trial, credited[g])
            for g, group in enumerate(groups)
            for n, trial in enumerate(group)
        )
        write_trials(self._writer.run.trials_file(step), records)
        self._writer.log({"kind": "train", "step": step} | metrics)
        for notice in filter(None, (crash_notice(trials), malformed_notice(metrics))):
            self._progress.note(f"Step {step}: {notice}")
        if metrics["zero_advantage_calls"] == metrics["calls"]:
            self._progress.note(f"Step {step}: every advantage is 0, as {why_no_signal(groups)}.")
        return metrics

    def _validate(self, state: State) -> State:
        config, plan, rollouts = self._config, self._plan, self._rollouts
        key = (config.eval.seed, "validation")
        sequences = held_out_sequences(
            plan.splits["validation"],
            config.train.validation_sequences,
            config.train.tasks,
            key,
            plan.env.generated,
        )
        groups = rollouts.play(rollouts.agent(config.eval.temperature), sequences, 1, key)
        trials = [trial for (trial,) in groups]
        metrics = trial_metrics(trials)
        self._writer.log({"kind": "validation", "step": state.step} | metrics)
        if notice := crash_notice(trials):
            self._progress.note(f"Validation at step {state.step}: {notice}")
        if metrics["success"] is not None and metrics["success"] >= (state.best_success or 0):
            return replace(state, best_step=state.step, best_success=metrics["success"])
        return state

    def _begin(self) -> State:
        if self._config.warm_start.steps:
            losses = warm_start(self._policy, self._learner, self._rollouts, self._progress)
            self._writer.log({"kind": "warm start", "step": 0, "losses": losses})
        state = State(policy_version=self._policy.version)
        self._save(state)
        return state

    def _restore(self, state: State) -> State:
        folder = self._writer.run.checkpoint(state.step)
        try:
            self._learner.load_optimizer(folder)
        except Exception as error:  # safetensors raises a kind of its own
            raise InputError(
                f"{folder} is damaged ({describe(error)}). Delete it to resume from the one before."
            ) from error
        self._policy.version = state.policy_version
        return state

    def _save(self, state: State) -> None:
        # Weights can be finite and still overflow, and such a checkpoint is not a good one.
        if not self._learner.output_is_finite():
            raise Diverged("the updated model's output is not finite")
        self._writer.save_checkpoint(
            state, self._learner.save_weights, self._learner.save_optimizer
        )

    def _stop_if_broken(self, trials: Sequence[Trial]) -> None:
        train, lost = self._config.train, all(trial.crashed for trial in trials)
        self._lost_groups = self._lost_groups + train.groups if lost else 0
        if self._lost_groups >= min(_LOST_GROUPS_LIMIT, train.groups * train.steps):
            raise SkillriseError(f"every trial crashed: {trials[0].episodes[-1].error}")

    def _warn_if_slow(self, seconds: float) -> None:
        expected = self._config.train.expected_minutes
        if expected and seconds / 60 > 1.25 * expected:
            self._progress.note(
                f"At this pace training takes up to {seconds / 60:.0f} minutes on this machine, "
                f"longer than the usual {expected:g}. Ctrl-C stops it, and it can be resumed."
            )
