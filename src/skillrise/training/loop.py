"""The training loop. Each step plays, credits, updates and records."""

import math
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, count

from skillrise.common.progress import Progress
from skillrise.common.storage.folder import State
from skillrise.common.storage.records import TrialRecord, credited_records, write_trials
from skillrise.common.storage.writer import RunWriter
from skillrise.errors import Diverged, InputError, describe
from skillrise.models.learner.base import PartLost, Trainable
from skillrise.models.learner.samples import usable_samples
from skillrise.models.out_of_memory import OutOfMemory
from skillrise.models.policy import Policy
from skillrise.models.sampling.written import answering
from skillrise.runtime.metrics import (
    credit_metrics,
    method_metrics,
    tokens_computed,
    trial_metrics,
)
from skillrise.runtime.runtime import Runtime
from skillrise.training.collector import Collector, Rollouts
from skillrise.training.monitor import Monitor
from skillrise.training.schedule import rate_scale
from skillrise.training.warm_start import warm_start
from skillrise.types import Call, Prompt, Sample, Scored

Credited = Sequence[Sequence[Sample]]
"""The samples of each group."""


class TrainLoop:
    def __init__(
        self,
        policy: Policy,
        learner: Trainable,
        runtime: Runtime,
        writer: RunWriter,
        progress: Progress,
    ) -> None:
        self._policy, self._learner, self._writer = policy, learner, writer
        self._runtime, self._backend, self._method = runtime, runtime.backend, runtime.method
        self._config, self._progress = runtime.setup.config, progress
        self._monitor = Monitor(self._config.train, self._backend.shares_weights, progress)
        self._validates = runtime.setup.validates
        self._step_of: dict[int, int] = {}
        """For each version of the policy, the step that ended with it."""

    def run(self, state: State | None) -> None:
        state = self._begin() if state is None else self._restore(state)
        self._keep_tokenizer()
        rows = self._writer.run.metrics()
        self._tokens = [tokens_computed(row) for row in rows if row["kind"] == "train"]
        if self._is_last(state.step):
            return
        steps, run = range(state.step + 1, self._config.train.steps + 1), self._writer.run
        self._step_of[self._policy.version] = state.step
        with (
            self._backend.started(run, self._learner, self._progress),
            Collector(self._runtime, steps, state.pass_rates, run.weights(None)) as collector,
        ):
            self._monitor.begin(steps, sum(self._tokens))
            for step in steps:
                rollouts = collector.play()
                started = time.monotonic()
                credited = self._credit(rollouts)
                update, staleness = self._update(step, credited)
                costs = {"staleness": staleness, "update_seconds": time.monotonic() - started}
                measured = update | rollouts.costs | costs
                state = self._record(state, rollouts, credited, measured, collector)
                if step < steps[-1] and self._is_last(step):
                    self._progress.note(f"Step {step} has reached train.max_tokens.")
                    break

    def _keep_tokenizer(self) -> None:
        """Lets `show` and the report name the stored tokens, on a machine without the model."""
        core = getattr(self._policy.chat.tokenizer, "backend_tokenizer", None)
        if core is not None and not self._writer.run.tokenizer_file.exists():
            self._writer.copy_tokenizer(core.to_str())

    def _is_last(self, step: int) -> bool:
        train = self._config.train
        return step >= train.steps or sum(self._tokens) >= (train.max_tokens or math.inf)

    def _credit(self, rollouts: Rollouts) -> Credited:
        self._monitor.check(rollouts)
        samples = self._method.credit_step(rollouts.intact, self._score)
        return usable_samples(samples, self._config.method.name)

    def _update(self, step: int, credited: Credited) -> tuple[dict[str, float], int]:
        """Returns the learner's metrics, and by how many steps the oldest sample lagged."""
        played_at = (self._step_of[s.call.policy_version] for group in credited for s in group)
        staleness = step - 1 - min(played_at, default=step - 1)
        self._backend.before_update()
        scale = rate_scale(self._config, self._tokens)
        metrics = self._learner.update(credited, scale)
        metrics["learning_rate"] = scale * (self._config.learner.learning_rate or 0)
        self._backend.publish_weights(self._learner)
        self._step_of[self._policy.version] = step
        return metrics, staleness

    def _record(
        self,
        state: State,
        rollouts: Rollouts,
        credited: Credited,
        measured: dict[str, float],
        collector: Collector,
    ) -> State:
        """Logs the step, validates and saves a checkpoint, each if it is due."""
        step, train, run = rollouts.step, self._config.train, self._writer.run
        metrics = trial_metrics(rollouts.trials) | credit_metrics(credited) | measured
        metrics |= method_metrics(self._method, rollouts.trials)
        tokens = sum(self._tokens) + tokens_computed(metrics)
        for name, cost in collector.after_step(rollouts, run.path.absolute().name, tokens).items():
            metrics[name] += cost
        records = chain(*map(credited_records, count(), rollouts.groups, credited))
        write_trials(run.trials_file(step), records)
        self._writer.log({"kind": "train", "step": step} | metrics)
        self._tokens.append(tokens_computed(metrics))
        self._monitor.remark_on(rollouts, metrics)

        version, last = self._policy.version, self._is_last(step)
        state = replace(state, step=step, policy_version=version, pass_rates=rollouts.pass_rates)
        if self._validates and (step % train.validate_every == 0 or last):
            state = self._validate(state, collector)
        is_due = step % train.checkpoint_every == 0 or self._writer.keeps(step)
        if is_due or last or state.best_step == step:
            self._save(state)
        self._monitor.advance(step, metrics, sum(self._tokens))
        return state

    def _score(self, calls: Sequence[Call], prompts: Sequence[Prompt] = ()) -> list[Scored]:
        self._backend.before_update()
        thinks = bool(self._config.agent.solve_thinking_tokens)
        answer = partial(answering, self._policy, thinks)
        calls = list(map(answer, calls, prompts)) if prompts else calls
        return [
            replace(s, call=replace(call, logprobs=s.logprobs, policy_version=self._policy.version))
            for call, s in zip(calls, self._learner.score(calls), strict=True)
        ]

    def _validate(self, state: State, collector: Collector) -> State:
        trials = collector.validate()
        metrics = trial_metrics(trials) | method_metrics(self._method, trials)
        records = (TrialRecord(group, 0, trial) for group, trial in enumerate(trials))
        write_trials(self._writer.run.validation_file(state.step), records)
        self._writer.log({"kind": "validation", "step": state.step} | metrics)
        self._monitor.remark_on_validation(state.step, trials)
        if metrics["success"] is not None and metrics["success"] >= (state.best_success or 0):
            return replace(state, best_step=state.step, best_success=metrics["success"])
        return state

    def _begin(self) -> State:
        if self._config.warm_start.steps:
            losses = warm_start(self._policy, self._learner, self._runtime, self._progress)
            self._writer.log({"kind": "warm start", "step": 0, "losses": losses})
        state = State(policy_version=self._policy.version)
        self._save(state)
        return state

    def _restore(self, state: State) -> State:
        folder = self._writer.run.checkpoint(state.step)
        try:
            self._learner.load_optimizer(folder)
        except (OutOfMemory, PartLost):  # these say nothing about the files
            raise
        except Exception as error:  # safetensors raises a kind of its own
            raise InputError(
                f"{folder} is damaged ({describe(error)}). Delete it to resume from the one before."
            ) from error
        self._policy.version = state.policy_version
        self._method.restore(folder)
        return state

    def _save(self, state: State) -> None:
        # Finite weights can still give an output that overflows. Never save such a checkpoint.
        if not self._learner.output_is_finite():
            raise Diverged("the updated model's output is not finite")
        savers = (self._learner.save_weights, self._learner.save_optimizer)
        self._writer.save_checkpoint(state, *savers, self._method.save)
