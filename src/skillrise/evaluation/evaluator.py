"""Plays a fixed set of held-out sequences with any of a run's checkpoints, and the controls."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from itertools import starmap
from typing import Any

from skillrise.agents.agent import Agent
from skillrise.agents.prompts import attempt_text, pair_text
from skillrise.common.plugins.importing import one_job
from skillrise.common.progress import Progress
from skillrise.common.storage.folder import RunFolder
from skillrise.envs.base import EnvConfig
from skillrise.envs.sequences import (
    TaskSequence,
    check_families,
    families,
    held_out_sequences,
    repeated_tasks,
    unused_families,
)
from skillrise.errors import InputError, counted, suggest
from skillrise.evaluation.controls import (
    ROW_NAMES,
    Documents,
    Guesser,
    commonest_answer,
    other_family_documents,
    raw_documents,
    replay,
    swapped_documents,
    withheld_documents,
)
from skillrise.evaluation.results import Mode
from skillrise.runtime import checks
from skillrise.runtime.checks.flags import idle_in_evaluation, refuse_fixed, refuse_idle
from skillrise.runtime.code_digests import changed_code
from skillrise.runtime.config import Control, RunConfig
from skillrise.runtime.held_out import HeldOut, Unseen, own_split, unseen_tasks
from skillrise.runtime.runtime import Runtime
from skillrise.runtime.setup import Setup, open_setup
from skillrise.runtime.spending import Ledger, limited
from skillrise.runtime.trained import stored_config, trained_runtime
from skillrise.types import Key, Trial


@dataclass(frozen=True)
class Evaluator:
    """Plays the sequences of one evaluation, always with the same random draws."""

    run: RunFolder
    setup: Setup
    mode: Mode
    split: HeldOut
    sequences: Sequence[TaskSequence]
    key: Key
    progress: Progress
    unseen: Unseen
    ledger: Ledger | None = None

    @property
    def families(self) -> tuple[str, ...]:
        return tuple(tasks[0].family for tasks in self.sequences)

    @property
    def clusters(self) -> tuple[str, ...]:
        """Each sequence's family, if intervals are over families. That takes at least two."""
        by_family = self.unseen.unit == "families" and len(set(self.families)) > 1
        return self.families if by_family else ()

    @property
    def length(self) -> int:
        return len(self.sequences[0])

    def runtime(self, step: int | None) -> AbstractContextManager[Runtime]:
        return trained_runtime(self.run, self.setup, step, self.ledger)

    def play(self, runtime: Runtime, name: str) -> list[Trial]:
        return [trial for (trial,) in self.play_often(runtime, name, 1)]

    def play_often(self, runtime: Runtime, name: str, trials: int) -> list[list[Trial]]:
        self.progress.stage(f"evaluating: {name}", trials * len(self.sequences))
        agent, repeat = runtime.agent(self.setup.config.eval.temperature), self.mode == "repeat"
        return runtime.play(agent, self.sequences, trials, self.key, repeat, self.progress.advance)

    def controls(self, runtime: Runtime, trials: Sequence[Trial]) -> dict[str, list[Trial | None]]:
        """Plays the controls in `eval.controls`, or by default all that apply to these trials."""
        played, agent = {}, runtime.agent(self.setup.config.eval.temperature)
        chosen = self.setup.config.eval.controls
        for control in self._fitting(trials) if chosen is None else dict.fromkeys(chosen):
            name, documents = ROW_NAMES[control], self._documents(control, trials, agent)
            if any(documents):
                solver = Guesser.like(agent) if control == "commonest" else agent
                played[name] = self.replay(runtime, name, trials, documents, solver)
            elif chosen:
                self.progress.note(
                    f'Skipped the control "{control}", which does not apply to these tasks.'
                )
        return played

    def _fitting(self, trials: Sequence[Trial]) -> Iterator[Control]:
        holders = sum(bool(trial.episodes[1:] or trial.summary) for trial in trials)
        if self.length > 1 or any(trial.summary for trial in trials):
            yield "withheld"
        swaps = holders > 1 and self.setup.method.can_swap  # a swap needs two trials with documents
        if swaps and not (self.clusters and self.mode == "cross"):
            yield "swapped"
        if self.setup.has_table and self.mode == "cross" and self.length > 1:
            has_documents = any(each.document for trial in trials for each in trial.episodes)
            if swaps and has_documents:
                yield "other-family"
            yield "raw"
            if has_documents:
                yield "raw-cut"
            yield from ("definition", "commonest")

    def _documents(self, control: Control, trials: Sequence[Trial], agent: Agent) -> Documents:
        """A sequence to which the control does not apply gets an empty list."""
        env, length = self.setup.env, self.length
        match control:
            case "withheld":
                return withheld_documents(trials, length)
            case "swapped":
                return swapped_documents(trials, length)
            case "other-family":
                return other_family_documents(trials, length) if len(set(self.families)) > 1 else []
            case "raw" | "raw-cut":
                text = pair_text if self.setup.has_table and not env.tools() else attempt_text
                written = raw_documents(trials, length, text, cut=control == "raw-cut")
            case "definition":
                written = [list(map(env.definition, tasks)) for tasks in self.sequences]
                written = [row if all(row) else [] for row in written]
            case "commonest":
                rows = {task.id: task for task in (*self.setup.splits["train"], *self.unseen.tasks)}
                known = families(list(rows.values()) if self.setup.has_table else [])
                guesses = (commonest_answer(known.get(s[0].family, ()), s) for s in self.sequences)
                written = [[guess] * length if guess else [] for guess in guesses]
        return [[agent.appended("", text) for text in row] for row in written]

    def replay(
        self,
        runtime: Runtime,
        name: str,
        trials: Sequence[Trial],
        documents: Sequence[Sequence[str]],
        agent: Agent | None = None,
    ) -> list[Trial | None]:
        self.progress.stage(f"evaluating: {name}", len(self.sequences))
        solver = agent or runtime.agent(self.setup.config.eval.temperature)

        async def one(group: int, tasks: TaskSequence) -> Trial | None:
            held, key, repeat = documents[group], (*self.key, group, 0), self.mode == "repeat"
            return await replay(solver, trials[group], tasks, held, key, repeat) if held else None

        return runtime.run(starmap(one, enumerate(self.sequences)), self.progress.advance)


def held_out(
    setup: Setup, unseen: Unseen, mode: Mode, split: HeldOut
) -> tuple[list[TaskSequence], Key]:
    """The sequences, and the key of their random draws. Neither depends on the run's seed."""
    settings, length = setup.config.eval, setup.config.eval_tasks
    if mode == "repeat" and not setup.method.can_repeat:
        raise InputError(f"{setup.config.method.name} cannot repeat a task. Set the mode to cross.")
    key, reuse = (settings.seed, split, mode), setup.env.generated
    tasks, unit = unseen.tasks, unseen.unit
    check_families(tasks, split, length if mode == "cross" else 1, "eval.tasks", setup.env.held_out)
    if mode == "cross":
        return held_out_sequences(tasks, settings.sequences, length, key, reuse, unit), key
    return repeated_tasks(tasks, settings.sequences, settings.attempts, key, reuse, unit), key


@contextmanager
def open_evaluator(
    run: RunFolder,
    overrides: Mapping[str, Any] | None,
    mode: Mode,
    split: HeldOut,
    progress: Progress,
    controls: bool = True,
    env: EnvConfig | None = None,
) -> Iterator[Evaluator]:
    """`env` replaces the run's own. The caller has checked that the run never saw its split."""
    for value, known in ((mode, ("cross", "repeat")), (split, ("test", "validation"))):
        if value not in known:
            raise InputError(f'cannot evaluate with "{value}". {suggest(value, known)}')
    with (
        one_job(),
        open_setup(config := _config(run, overrides, env)) as setup,
        limited(config) as ledger,
    ):
        refuse_idle(config.origins, idle_in_evaluation(config, mode == "repeat", controls))
        refuse_fixed(config.origins, type(setup.method))
        checks.check_limits(config)
        manifest, settings = run.manifest(), config.eval
        unseen = own_split(setup, split) if env else unseen_tasks(run, setup, split)
        for note in unseen.notes:
            progress.note(note)
        with config.blame("eval.tasks"):
            sequences, key = held_out(setup, unseen, mode, split)
        checks.check_frozen_solver(setup)
        checks.check_policy(config, last := run.weights(run.find_step("last")))
        checks.check_tool_format(setup, last)
        length = len(sequences[0]) if mode == "cross" else 1
        for notice in unused_families(unseen.tasks, split, length):
            progress.note(notice)
        if len(sequences) < settings.sequences:
            progress.note(
                f"There are only enough {split} tasks for {counted(len(sequences), 'sequence')}."
            )
        if setup.prompts_digest != manifest.prompts_digest:
            progress.note("The prompt templates have changed since this run was trained.")
        if not env and (edited := changed_code(manifest.versions, setup.own_code)):
            progress.note(f"The {edited} has changed since this run was trained.")
        yield Evaluator(run, setup, mode, split, sequences, key, progress, unseen, ledger)


def _config(
    run: RunFolder, overrides: Mapping[str, Any] | None, env: EnvConfig | None
) -> RunConfig:
    config = stored_config(run, overrides)
    return config.model_copy(update={"env": env}) if env else config
