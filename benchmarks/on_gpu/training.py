"""Trains for two steps, and then repeats the second by resuming from the first one's checkpoint."""

import json
import shutil
from pathlib import Path

import torch
from safetensors.torch import load_file

import skillrise
from on_gpu.measuring import Row, distance, timed
from on_gpu.work import Work

_CONFIG = Path(__file__).resolve().parents[2] / "examples" / "smoke.toml"
_STEPS = 2


class _CopyAfterFirstStep(skillrise.Progress):
    """A GPU sums in no fixed order, so two runs are comparable only from one checkpoint."""

    def __init__(self, run: Path, copy: Path) -> None:
        self._run, self._copy = run, copy

    def advance(self, status: str = "") -> None:
        if not self._copy.exists():
            shutil.copytree(self._run, self._copy)


def measure_training(model: Path, work: Work, folder: Path) -> Row:
    """Leaves the run in `folder`/unbroken, and its state after one step in `folder`/resumed."""
    run = folder / "unbroken"
    copier = _CopyAfterFirstStep(run, folder / "resumed")
    _, _, peak = timed(work.device, train, model, work, run, copier)
    last = last_step(run)
    names = ("play_seconds", "update_seconds", "tokens_sampled", "tokens_trained", "grad_norm")
    moved = distance(_weights(run, _STEPS), _weights(run, _STEPS - 1))
    return {name: last[name] for name in names} | {"moved": moved, "gib": peak}


def measure_resume(model: Path, work: Work, folder: Path) -> Row:
    """Its error is the distance to the unbroken run's weights, as a share of that run's step."""
    unbroken, resumed = folder / "unbroken", folder / "resumed"
    before, expected = (_weights(unbroken, step) for step in (_STEPS - 1, _STEPS))
    train(model, work, resumed, skillrise.Progress())
    return {"weights": distance(_weights(resumed, _STEPS), expected) / distance(expected, before)}


def train(
    model: Path, work: Work, run: Path, progress: skillrise.Progress, more: Row | None = None
) -> None:
    settings = {
        "model.name": str(model),
        "model.device": work.device,
        "model.dtype": "bfloat16",
        "model.tuning": work.tuning,
        "model.token_budget": work.token_budget,
        "model.gradient_checkpointing": True,
        "warm_start.steps": 0,
        "learner.learning_rate": 1e-5,
        # A random model may never win, and would then have no gradient.
        "learner.entropy_bonus": 1e-3,
        "train.steps": _STEPS,
        "train.trials": work.trials,
        "train.checkpoint_every": 1,
        "train.validate_every": 0,
    }
    skillrise.train(_CONFIG, run, settings | (more or {}), resume=run.exists(), progress=progress)


def last_step(run: Path) -> Row:
    return json.loads((run / "metrics.jsonl").read_text().splitlines()[-1])


def _weights(run: Path, step: int) -> list[torch.Tensor]:
    files = sorted((run / "checkpoints" / f"step-{step:06d}").glob("*model*.safetensors"))
    return [weight for file in files for _, weight in sorted(load_file(file).items())]
