"""`train`: checks the input, claims the run folder, loads the model and starts the loop."""

from collections.abc import Mapping
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

from skillrise import preflight
from skillrise.config_reader import ConfigReader
from skillrise.errors import Diverged, InputError, SkillriseError
from skillrise.models.sources import cached_revision
from skillrise.preflight import Plan
from skillrise.progress import Progress
from skillrise.resuming import stored_manifest
from skillrise.runs.folder import RUN_FORMAT, Manifest, RunFolder
from skillrise.runs.writer import RunWriter, claim

_RECORDED_PACKAGES = ("skillrise", "torch", "transformers", "peft")


def train(
    config: str | Path,
    out: str | Path,
    overrides: Mapping[str, Any] | None = None,
    *,
    resume: bool = False,
    progress: Progress | None = None,
) -> Path:
    """Train as the TOML file `config` says, into the run folder `out`, and return that folder.

    `overrides` maps dotted keys to values, as in {"train.steps": 3}.
    """
    reader = ConfigReader.from_file(Path(config).expanduser()).override(overrides)
    run, progress = RunFolder.at(out), progress or Progress()
    with preflight.open_plan(reader) as plan:
        preflight.refuse_learning_keys(reader)
        preflight.check_training(reader, plan)
        if run.state() is None:
            preflight.check_warm_start(reader, plan)
        start = run.weights(None) or preflight.start_weights(reader, plan.config)
        preflight.check_policy(reader, plan.config, start)
        with claim(run) as writer:
            stored = stored_manifest(run, plan, resume)
            try:
                _train(plan, writer, stored, start, progress)
            except (SkillriseError, OSError) as error:
                only_begun = stored is None and run.exists() and run.state() is None
                if only_begun and isinstance(error, SkillriseError):
                    writer.withdraw()
                if isinstance(error, InputError):
                    raise
                raise SkillriseError(f"training stopped: {error}. {_way_on(run, error)}") from error
    return run.path


def _way_on(run: RunFolder, error: Exception) -> str:
    state = run.state()
    kept = f"The checkpoint of step {state.step} is intact. " if state else ""
    if not isinstance(error, Diverged):
        return f"{kept}Mend that, and go on with --resume."
    start = f" and --model.start_from {run.checkpoint(state.step)}" if state else ""
    return f"{kept}Start a new run with a lower learning rate{start}."


def _has_tools(plan: Plan) -> bool:
    try:
        return bool(plan.env.tools())
    except Exception:  # this instance was never reset, which tools() may not expect
        return True


def _train(
    plan: Plan, writer: RunWriter, stored: Manifest | None, start: list[Path], progress: Progress
) -> None:
    from skillrise.learner.update import Learner
    from skillrise.models.hardware import choose_hardware
    from skillrise.models.loading import load_policy
    from skillrise.rollouts import Rollouts
    from skillrise.train_loop import TrainLoop

    config, run = plan.config, writer.run
    hardware = choose_hardware(config.model, stored.dtype if stored else None)
    progress.note(f"Training {config.model.origin} on {hardware}.")
    for caution in preflight.cautions(plan):
        progress.note(caution)
    if stored and (stored.device, stored.threads) != (hardware.device, hardware.threads):
        progress.note(
            f"The run began on {stored.device} with {stored.threads} threads, so from here its "
            "rounding differs from an unbroken run's."
        )
    state = run.state()
    weights = run.weights(state.step) if state else start
    policy = load_policy(config.model, hardware, config.seed, weights, progress)
    if not config.has_frozen_solver and _has_tools(plan) and not policy.chat.template.has_tools:
        progress.note(
            "This model's chat template has no tool-call format that skillrise reads, so the tools "
            "are described in the system message."
        )

    fresh = Manifest(
        format=RUN_FORMAT,
        config={},
        device=hardware.device,
        dtype=hardware.dtype,
        threads=hardware.threads,
        versions={package: version(package) for package in _RECORDED_PACKAGES}
        | {"model": cached_revision(config.model.name) or "local"},
        tasks_digest=plan.tasks_digest,
        prompts_digest=plan.prompts_digest,
    )
    for name, old in stored.versions.items() if stored else ():
        if (new := fresh.versions.get(name, old)) != old:
            progress.note(f"The run began with {name} {old}, and goes on with {new}.")
    writer.write_manifest(replace(stored or fresh, config=config.stored()))
    writer.write_training_tasks([task.id for task in plan.splits["train"]])
    writer.rewind(state)
    if start and not run.start.exists():
        writer.copy_start(start)
    cap = config.scale.importance_cap if config.scale.samples_remotely else None
    with Rollouts(plan, policy) as rollouts:
        TrainLoop(policy, Learner(policy, config.learner, cap), rollouts, writer, progress).run(
            state
        )
