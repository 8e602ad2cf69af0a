"""Checks that a row with `env` keys of its own never trains on the shared test."""

from skillrise.envs.builtin.questions import Questions
from skillrise.envs.task_files.rows import content_digest
from skillrise.envs.task_files.table import fold
from skillrise.errors import InputError, counted
from skillrise.runtime.held_out import HeldOut, own_split
from skillrise.runtime.setup import Setup
from skillrise.types import Split, Task


def check_unseen(name: str, own: Setup, shared: Setup, split: HeldOut, same_source: bool) -> None:
    """`same_source` says that both read the same data. Two tables may use one id for two tasks."""
    unseen, are_tables = own_split(shared, split), own.has_table and shared.has_table

    def marks(task: Task) -> set[str]:
        ids = {task.id} if same_source or not are_tables else set()
        return ids | {content_digest(task.data)} if are_tables else ids

    # Validation chooses the checkpoint, so it must not hold test tasks either.
    used: list[Split] = ["train", "validation"] if split == "test" else ["train"]
    for part in used:
        verb = "train" if part == "train" else "validate"
        # Two families of one table may share a row. That is no doing of this row's settings.
        anyway = {mark for task in shared.splits[part] for mark in marks(task)}
        seen = {mark for task in own.splits[part] for mark in marks(task)} - anyway
        leaked = [task.id for task in unseen.tasks if marks(task) & seen]
        noun = f"{split} task"
        if not leaked and unseen.unit == "families":
            known = _families(own, part) - _families(shared, part)
            leaked = sorted({task.family for task in unseen.tasks if fold(task.family) in known})
            noun = f"held-out {split} family"
        if leaked:
            raise InputError(
                f'{name} would {verb} on {counted(len(leaked), noun)}, such as "{leaked[0]:.60}". '
                "Every row is tested with the shared [env]. Take them out of this row's data, or "
                "remove the key that splits it in another way."
            )


def _families(setup: Setup, split: Split) -> set[str]:
    """A table's small families are pooled under one name, so their own names count too."""
    tasks, ids = setup.splits[split], {task.id for task in setup.splits[split]}
    as_read = setup.env.tasks_read if isinstance(setup.env, Questions) else []
    return {fold(task.family) for task in (*tasks, *as_read) if task.id in ids}
