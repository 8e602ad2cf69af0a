"""A fixed set of held-out sequences, and the means to play it with any of a run's weights."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from skillrise import preflight
from skillrise.config_reader import ConfigReader
from skillrise.controls import replay, swapped_documents, withheld_documents
from skillrise.curriculum import (
    TaskSequence,
    check_families,
    held_out_sequences,
    repeated_tasks,
    unused_families,
)
from skillrise.errors import InputError, counted, suggest
from skillrise.plan import Plan, open_plan
from skillrise.progress import Progress
from skillrise.results import Mode
from skillrise.runs.folder import RunFolder
from skillrise.types import Key, Task, Trial

if TYPE_CHECKING:
    from skillrise.rollouts import Rollouts

HeldOut = Literal["test", "validation"]

WITHHELD, SWAPPED = "document withheld", "document swapped"
_FIXED_BY_TRAINING = (
    "seed",
    "learner.",
    "method.",
    "train.",
    "warm_start.",
    "model.lora_",
    "model.neuron",
    "model.start_from",
    "model.tuning",
)


@dataclass(frozen=True)
class Exam:
    """The fixed sequences of one evaluation, and the means to play them."""

    run: RunFolder
    plan: Plan
    mode: Mode
    sequences: Sequence[TaskSequence]
    key: Key
    progress: Progress

    @property
    def length(self) -> int:
        return len(self.sequences[0])

    def rollouts(self, step: int | None) -> AbstractContextManager["Rollouts"]:
        return trained_rollouts(self.run, self.plan, step)

    def play(self, rollouts: "Rollouts", name: str) -> list[Trial]:
        return [trial for (trial,) in self.play_often(rollouts, name, 1)]

    def play_often(self, rollouts: "Rollouts", name: str, trials: int) -> list[list[Trial]]:
        self.progress.stage(f"evaluating: {name}", trials * len(self.sequences))
        agent, repeat = rollouts.agent(self.plan.config.eval.temperature), self.mode == "repeat"
        return rollouts.play(agent, self.sequences, trials, self.key, repeat, self.progress.advance)

    def controls(self, rollouts: "Rollouts", trials: Sequence[Trial]) -> dict[str, list[Trial]]:
        documents = {}
        if self.length > 1 or any(trial.summary for trial in trials):
            documents[WITHHELD] = withheld_documents(trials, self.length)
        holders = sum(bool(trial.episodes[1:] or trial.summary) for trial in trials)
        if holders > 1 and self.plan.method.can_swap:  # a swap takes two
            documents[SWAPPED] = swapped_documents(trials, self.length)
        return {name: self.replay(rollouts, name, trials, held) for name, held in documents.items()}

    def replay(
        self,
        rollouts: "Rollouts",
        name: str,
        trials: Sequence[Trial],
        documents: Sequence[Sequence[str]],
    ) -> list[Trial]:
        self.progress.stage(f"evaluating: {name}", len(self.sequences))
        agent, repeat = rollouts.agent(self.plan.config.eval.temperature), self.mode == "repeat"
        jobs = (
            replay(agent, trials[group], tasks, documents[group], (*self.key, group, 0), repeat)
            for group, tasks in enumerate(self.sequences)
        )
        return rollouts.run(jobs, self.progress.advance)


@contextmanager
def trained_rollouts(run: RunFolder, plan: Plan, step: int | None) -> Iterator["Rollouts"]:
    """With the weights of a step; None is the model before any training."""
    from skillrise.models.hardware import choose_hardware
    from skillrise.models.loading import load_policy
    from skillrise.rollouts import Rollouts

    config = plan.config
    stored = run.manifest().dtype if config.model.dtype == "auto" else None
    hardware, weights = choose_hardware(config.model, stored), run.weights(step)
    # Tuned neurons play as any adapter does, and so need no file that lists them.
    model = config.model.model_copy(update={"tuning": "lora"} if config.model.neurons else {})
    plan.method.restore(run.checkpoint(step or 0))
    with Rollouts(plan, load_policy(model, hardware, config.seed, weights)) as rollouts:
        yield rollouts


def stored_reader(run: RunFolder, overrides: Mapping[str, Any] | None) -> ConfigReader:
    # The servers and the cluster of training may be long gone.
    stored = {name: section for name, section in run.manifest().config.items() if name != "scale"}
    reader = ConfigReader.from_stored(stored, run.manifest_file).override(overrides)
    reader.refuse_flags(("scale.",), "is for training, and evaluation runs in this process")
    reader.refuse_flags(_FIXED_BY_TRAINING, "cannot change once a run is trained")
    return reader


def held_out(
    plan: Plan, tasks: Sequence[Task], mode: Mode, split: HeldOut
) -> tuple[list[TaskSequence], Key]:
    """The sequences, and the key of their random draws. Neither depends on the run's seed."""
    settings, length = plan.config.eval, plan.config.eval_tasks
    if mode == "repeat" and not plan.method.can_repeat:
        raise InputError(f"{plan.config.method.name} cannot repeat a task. Use the mode cross.")
    key, reuse = (settings.seed, split, mode), plan.env.generated
    check_families(tasks, split, length if mode == "cross" else 1, "eval.tasks")
    if mode == "cross":
        return held_out_sequences(tasks, settings.sequences, length, key, reuse), key
    return repeated_tasks(tasks, settings.sequences, settings.attempts, key, reuse), key


@contextmanager
def open_exam(
    run: RunFolder,
    overrides: Mapping[str, Any] | None,
    mode: Mode,
    split: HeldOut,
    progress: Progress,
) -> Iterator[Exam]:
    for value, known in ((mode, ("cross", "repeat")), (split, ("test", "validation"))):
        if value not in known:
            raise InputError(f'cannot evaluate with "{value}". {suggest(value, known)}')
    manifest, reader = run.manifest(), stored_reader(run, overrides)
    with open_plan(reader) as plan:
        settings, tasks = plan.config.eval, plan.splits[split]
        if plan.tasks_digest != manifest.tasks_digest:
            progress.note("The environment lists other tasks than when this run was trained.")
            same_env = plan.config.env.name == manifest.config["env"]["name"]
            trained = run.training_tasks() if same_env else set()
            if seen := sum(task.id in trained for task in tasks):
                progress.note(f"Left out: {counted(seen, f'{split} task')} that it trained on.")
                tasks = [task for task in tasks if task.id not in trained]
        with reader.blame("eval.tasks"):
            sequences, key = held_out(plan, tasks, mode, split)
        preflight.check_frozen_solver(reader, plan)
        preflight.check_policy(reader, plan.config, run.weights(run.find_step("last")))
        for notice in unused_families(tasks, split, len(sequences[0])) if mode == "cross" else ():
            progress.note(notice)
        if len(sequences) < settings.sequences:
            progress.note(f"The {split} tasks fill {len(sequences)} sequences without reuse.")
        if plan.prompts_digest != manifest.prompts_digest:
            progress.note("The prompt templates have changed since this run was trained.")
        yield Exam(run, plan, mode, sequences, key, progress)
