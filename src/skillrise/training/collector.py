"""All the playing that training does: each step's rollouts, a method's own plays, validation."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from pathlib import Path
from typing import Self

from skillrise.envs.sequences import held_out_sequences, repeated_tasks
from skillrise.methods.base import TrainingStep
from skillrise.models.sampling.remote.lookahead import Lookahead
from skillrise.runtime.runtime import Runtime
from skillrise.training.difficulty import order_by_measuring
from skillrise.training.players.team import Team
from skillrise.types import Task, Trial


@dataclass(frozen=True)
class Rollouts:
    """What one step played."""

    step: int
    groups: list[list[Trial]]
    pass_rates: dict[str, float]
    """The pass rates measured so far, by task id. They order tasks that have no difficulty."""
    costs: dict[str, float]

    @property
    def trials(self) -> list[Trial]:
        return [trial for group in self.groups for trial in group]

    @cached_property
    def intact(self) -> list[list[Trial]]:
        """The groups without their crashed trials."""
        return [[trial for trial in group if not trial.crashed] for group in self.groups]


class Collector:
    """Plays each step's rollouts.

    With `scale.staleness`, it plays the coming steps while the learner updates. Those are never
    saved: a resume plays them again, with newer weights.
    """

    def __init__(
        self, runtime: Runtime, steps: range, pass_rates: Mapping[str, float], start: Sequence[Path]
    ) -> None:
        """`start` holds the run's starting weights."""
        self._runtime, self._backend = runtime, runtime.backend
        self._setup, self._config = runtime.setup, runtime.setup.config
        self._pass_rates = dict(pass_rates)
        self._ahead = Lookahead(self._play, steps, self._config.scale.staleness)
        self._team = Team(runtime, start) if self._config.scale.players else None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._backend.interrupt()
        if self._team:
            self._team.interrupt()
        self._ahead.close()
        if self._team:
            self._team.close()

    def play(self) -> Rollouts:
        """The rollouts of the next step."""
        return self._ahead.take()

    def after_step(self, rollouts: Rollouts, run_name: str, tokens: int) -> dict[str, float]:
        """Lets the method update its own state, such as a library. Returns what that cost.

        `tokens` are those that the run has computed so far.
        """
        config, setup, runtime = self._config, self._setup, self._runtime
        if not runtime.method.keeps_state():
            return {}
        train, key = config.train, (config.seed, "after", rollouts.step)

        def costs() -> dict[str, float]:
            return {
                "measuring_episodes": runtime.episodes_begun,
                "play_seconds": time.monotonic(),
                "tokens_sampled": self._backend.tokens_sampled,
            }

        def validation() -> list[Task]:
            tasks, limit = setup.splits["validation"], train.validation_sequences
            return [task for (task,) in repeated_tasks(tasks, limit, 1, key, setup.env.generated)]

        self._ahead.pause()
        self._backend.before_rollout()
        agent, writer = runtime.agent(train.temperature), runtime.writer(train.temperature)
        number, groups = rollouts.step, rollouts.intact
        spent = Fraction(tokens, train.max_tokens) if train.max_tokens else Fraction(0)
        step = TrainingStep(
            number, train.steps, groups, agent, writer, validation, run_name, key, spent
        )
        before = costs()
        runtime.run([runtime.method.after_step(step)], lambda: None)
        return {name: cost - before[name] for name, cost in costs().items()}

    def validate(self) -> list[Trial]:
        config, setup, runtime = self._config, self._setup, self._runtime
        key = (config.eval.seed, "validation")
        sequences = held_out_sequences(
            setup.splits["validation"],
            config.train.validation_sequences,
            config.train.tasks,
            key,
            setup.env.generated,
            setup.env.held_out,
        )
        self._ahead.pause()
        self._backend.before_rollout()
        groups = runtime.play(runtime.agent(config.eval.temperature), sequences, 1, key)
        return [trial for (trial,) in groups]

    def _play(self, step: int) -> Rollouts:
        """This may run beside the update, so it must not touch the learner."""
        train, runtime = self._config.train, self._runtime
        key, started = (self._config.seed, "train", step), time.monotonic()
        sampled = self._backend.tokens_sampled
        self._backend.before_rollout()
        sequences = self._setup.training_sequences(train.groups, key[:-1], step)
        sequences, measured = order_by_measuring(runtime, sequences, self._pass_rates, key)
        if self._team:
            groups = self._team.play_groups(sequences, key)
        else:
            agent = runtime.agent(train.temperature)
            groups = runtime.play_groups(agent, sequences, train.trials, key)
        costs = {
            "measuring_episodes": measured,
            "tokens_sampled": self._backend.tokens_sampled - sampled,
            "play_seconds": time.monotonic() - started,
        }
        return Rollouts(step, groups, dict(self._pass_rates), costs)
