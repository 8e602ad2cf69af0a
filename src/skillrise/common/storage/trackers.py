"""Copies a run's metrics to TensorBoard and to Weights & Biases. metrics.jsonl stays the record."""

import json
import os
import secrets
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from typing import Any

from skillrise.common.extras import require_extra
from skillrise.common.storage.atomic import write_file
from skillrise.common.storage.folder import RunFolder
from skillrise.errors import InputError, describe, suggest

Listener = Callable[[dict[str, Any]], None]


def flat_metrics(row: dict[str, Any]) -> dict[str, Any]:
    """A row with its lists and objects spread out, under names such as "success_by_position/2"."""
    flat: dict[str, Any] = {}
    for name, value in row.items():
        parts = dict(enumerate(value, start=1)) if isinstance(value, list) else value
        flat |= (
            {f"{name}/{k}": v for k, v in parts.items()}
            if isinstance(parts, dict)
            else {name: value}
        )
    return flat


def scalars(row: dict[str, Any]) -> dict[str, float]:
    """A row's numbers, with names such as "train/success" or "validation/success_by_position/2"."""
    flat = flat_metrics(row) if row["kind"] != "warm start" else {}
    numbers = ((name, value) for name, value in flat.items() if isinstance(value, int | float))
    return {f"{row['kind']}/{name}": value for name, value in numbers if name != "step"}


@contextmanager
def _tensorboard(run: RunFolder, config: dict[str, Any]) -> Iterator[Listener]:
    """Written anew from metrics.jsonl, so that a step that a resume redoes shows once."""
    from tensorboard.summary import Writer

    shutil.rmtree(folder := run.path / "tensorboard", ignore_errors=True)
    writer = Writer(str(folder))

    def log(row: dict[str, Any]) -> None:
        for name, value in scalars(row).items():
            writer.add_scalar(name, value, row["step"])
        writer.flush()

    with closing(writer):
        for row in run.metrics():
            log(row)
        yield log


@contextmanager
def _wandb(run: RunFolder, config: dict[str, Any]) -> Iterator[Listener]:
    """Logs our step as a metric, because W&B's own step cannot go back, and a resume may."""
    import wandb

    is_new = not (file := run.path / "wandb.json").exists()
    try:
        name = secrets.token_hex(8) if is_new else json.loads(file.read_bytes())["id"]
        tracked = wandb.init(
            project=os.environ.get("WANDB_PROJECT", "skillrise"),
            name=f"{run.path.absolute().parent.name}/{run.path.name}",
            id=name,
            resume="allow",
            dir=run.path,
            config=config,
            allow_val_change=True,
            settings=wandb.Settings(console="off", silent=True),
        )
    except Exception as error:  # it has many kinds, for keys, networks and its own process
        raise InputError(
            f"Weights & Biases did not start ({describe(error)}). Run wandb login, set "
            "WANDB_MODE=offline, or take it out of train.trackers."
        ) from error
    write_file(file, json.dumps({"format": 1, "id": name}).encode())

    def log(row: dict[str, Any]) -> None:
        tracked.log(scalars(row) | {"step": row["step"]})

    with tracked:
        tracked.define_metric("*", step_metric="step")
        for row in run.metrics() if is_new else ():
            log(row)
        yield log


_TRACKERS = {"tensorboard": _tensorboard, "wandb": _wandb}


def check_trackers(names: Sequence[str]) -> None:
    for name in map(str.lower, names):
        if name not in _TRACKERS:
            raise InputError(f'no tracker "{name}". {suggest(name, _TRACKERS)}')
        require_extra(name, name)


@contextmanager
def tracking(
    names: Sequence[str], run: RunFolder, config: dict[str, Any]
) -> Iterator[list[Listener]]:
    with ExitStack() as stack:
        wanted = dict.fromkeys(map(str.lower, names))
        yield [stack.enter_context(_TRACKERS[name](run, config)) for name in wanted]
