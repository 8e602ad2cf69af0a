"""`train`: checks the input, claims the run folder, loads the model and starts the loop."""

import gc
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from importlib.metadata import version
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

from skillrise.common.cluster import ray_cluster
from skillrise.common.http.notices import notices_to
from skillrise.common.plugins.importing import one_job
from skillrise.common.progress import Progress
from skillrise.common.storage.folder import RUN_FORMAT, Manifest, RunFolder
from skillrise.common.storage.trackers import tracking
from skillrise.common.storage.writer import RunWriter
from skillrise.errors import Diverged, InputError, SkillriseError, counted
from skillrise.models.learner.base import PartLost, Trainable
from skillrise.models.learner.optimizer_files import optimizer_files
from skillrise.models.sources import cached_revision
from skillrise.runtime import checks
from skillrise.runtime.code_copies import code_copies
from skillrise.runtime.config import RunConfig
from skillrise.runtime.config_loader import ConfigLoader, ConfigSource
from skillrise.runtime.held_out import training_rows
from skillrise.runtime.objects import given_rows
from skillrise.runtime.resume import stored_manifest
from skillrise.runtime.run_objects import remember_objects
from skillrise.runtime.runtime import Runtime
from skillrise.runtime.setup import Setup, open_setup
from skillrise.runtime.spending import limited

if TYPE_CHECKING:
    from skillrise.models.hardware import Hardware
    from skillrise.models.policy import Policy

_RECORDED_PACKAGES = ("skillrise", "torch", "transformers", "peft")


def train(
    config: ConfigSource,
    out: str | Path,
    overrides: Mapping[str, Any] | None = None,
    *,
    resume: bool = False,
    progress: Progress | None = None,
) -> Path:
    """Train a model with reinforcement learning, and return the run's folder.

    - `config` is a TOML file, or a dict with the same content.
    - `out` is the run's folder. It must be new or empty, unless you resume.
    - `overrides` maps dotted keys to values, as in {"train.steps": 3}. They win over `config`.
    - `resume` continues the run in `out` from its last checkpoint.
    - `progress` is a `Progress` that receives stages and notices.

    In `config` and `overrides`, you may give a class as `env` or `method`, a function as
    `env.grader` or `solver.function`, and a list of dicts, a DataFrame or a Dataset as `env` or
    `env.data`.
    """
    loader, run = ConfigLoader.of(config).override(overrides), RunFolder.at(out)
    if resume and run.exists():
        loader = loader.with_defaults_of(run.manifest().config)
    with one_job():
        checks.check_training_flags(settled := loader.load())
        return run_training(settled, run, resume, progress or Progress())


def check_run(setup: Setup, run: RunFolder | None) -> list[Path]:
    """Runs every check that needs no model. Returns the folders of the starting weights."""
    is_new = not (run and run.state())
    checks.refuse_learning_keys(setup.config)
    checks.check_training(setup)
    if is_new:
        checks.check_warm_start(setup)
    start = (run.weights(None) if run else []) or checks.start_weights(setup.config)
    checks.check_policy(setup.config, start)
    checks.check_tool_format(setup, start)
    if is_new:
        checks.check_beginning(setup, start)
    return start


def run_training(
    config: RunConfig,
    run: RunFolder,
    resume: bool,
    progress: Progress,
    auto_dtype: str | None = None,
) -> Path:
    """Trains from a loaded config. `auto_dtype` replaces the timing that resolves dtype "auto"."""
    with notices_to(progress.note), open_setup(config) as setup:
        start = check_run(setup, run)
        with run.claim():
            stored = stored_manifest(run, setup, resume)
            writer = RunWriter(run, config.train.keep_checkpoints, config.train.keep_every)
            dtype = auto_dtype if config.model.dtype == "auto" else None
            try:
                _train_and_recover(setup, writer, stored, start, progress, dtype)
            except (SkillriseError, OSError) as error:
                only_begun = stored is None and run.exists() and run.state() is None
                if only_begun and isinstance(error, SkillriseError):
                    writer.withdraw()
                if isinstance(error, InputError):
                    raise
                raise _stopped(run, error) from error
    return run.path


def _stopped(run: RunFolder, error: Exception) -> SkillriseError:
    state = run.state()
    kept = f" The checkpoint of step {state.step} is intact." if state else ""
    message = f"training stopped: {str(error).rstrip('.')}.{kept}"
    if not isinstance(error, Diverged):
        return SkillriseError(message, "Fix that, and go on with --resume.")
    start = f" and --model.start_from {run.checkpoint(state.step)}" if state else ""
    return SkillriseError(message, f"Start a new run with a lower learning rate{start}.")


def _train_and_recover(
    setup: Setup,
    writer: RunWriter,
    stored: Manifest | None,
    start: list[Path],
    progress: Progress,
    dtype: str | None,
) -> None:
    """Trains, and resumes from the last checkpoint whenever a rank or the last server is lost."""
    scale, run = setup.config.scale, writer.run
    with ray_cluster(scale.ray_address, scale.timeout) if scale.learners else nullcontext():
        for restart in count(1):
            try:
                return _train(setup, writer, stored, start, progress, dtype)
            except PartLost as error:
                if restart > scale.restarts:
                    raise
                state, stored = run.state(), run.manifest()
                place = f"step {state.step}" if state else "the start"
                progress.note(f"Restart {restart} of {scale.restarts}, from {place}: {error}.")
            gc.collect()  # a model is in reference cycles, and must leave the card before the next


def _train(
    setup: Setup,
    writer: RunWriter,
    stored: Manifest | None,
    start: list[Path],
    progress: Progress,
    dtype: str | None,
) -> None:
    from skillrise.models.hardware import choose_hardware
    from skillrise.models.loading import hollow_policy, load_policy
    from skillrise.training.loop import TrainLoop

    config, run = setup.config, writer.run
    hardware = choose_hardware(config.model, stored.dtype if stored else dtype)
    ranks = config.scale.learners
    if ranks:
        from skillrise.models.learner.ray_learner import check_cluster_size

        check_cluster_size(config.scale, hardware.device)
    where = f"{hardware}, with {counted(ranks, 'rank')} on Ray" if ranks else hardware
    progress.note(f"Training {config.model.origin} on {where}.")
    for caution in checks.cautions(setup):
        progress.note(caution)
    if stored and (stored.device, stored.threads) != (hardware.device, hardware.threads):
        progress.note(
            f"The run began on {stored.device} with {stored.threads} threads, so from here its "
            "rounding differs from that of a run that was never interrupted."
        )
    state = run.state()
    weights = run.weights(state.step) if state else start
    if ranks and config.scale.samples_remotely:
        policy = hollow_policy(config.model, hardware.dtype, weights)
    else:
        policy = load_policy(config.model, hardware, config.seed, weights, progress)
    if state:
        optimizer_files(run.checkpoint(state.step))
    if not config.has_frozen_solver and setup.may_have_tools and not policy.chat.template.has_tools:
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
        | {"model": cached_revision(config.model.name) or "local"}
        | setup.own_code,
        tasks_digest=setup.tasks_digest,
        prompts_digest=setup.prompts_digest,
    )
    begun = stored or fresh
    for name, old in begun.versions.items():
        if name not in setup.own_code and (new := fresh.versions.get(name, old)) != old:
            progress.note(f"The run began with {name} {old}, and goes on with {new}.")
    versions = begun.versions | setup.own_code
    run.write_manifest(
        replace(begun, config=config.stored(), versions=versions), given_rows(config)
    )
    remember_objects(run, config)
    writer.write_training_tasks([task.id for task in setup.splits["train"]], training_rows(setup))
    writer.rewind(state)
    if not (state and state.step and run.code.exists()):  # until then, the code may be mended
        writer.copy_code(code_copies(config))
    if start and not run.start.exists():
        writer.copy_start(start)
    with (
        _learner(config, policy, hardware, run, progress) as learner,
        limited(config, run.spending_file) as ledger,
        Runtime(setup, policy, ledger) as runtime,
        tracking(config.train.trackers, run, config.stored()) as writer.listeners,
    ):
        TrainLoop(policy, learner, runtime, writer, progress).run(state)


def _learner(
    config: RunConfig, policy: "Policy", hardware: "Hardware", run: RunFolder, progress: Progress
) -> AbstractContextManager[Trainable]:
    scale = config.scale
    cap = scale.importance_cap if scale.samples_remotely else None
    if not scale.learners:
        from skillrise.models.flex_probe import switch_to_flex
        from skillrise.models.learner.update import Learner

        if hardware.device == "cuda" and policy.uses_tree and (notice := switch_to_flex(policy)):
            progress.note(notice)
        return nullcontext(Learner(policy, config.learner, cap))
    from skillrise.models.learner.ray_learner import ray_learner
    from skillrise.models.learner.ray_workers import RankSetup

    state = run.state()
    setup = RankSetup(
        model=config.model,
        learner=config.learner,
        scale=scale,
        importance_cap=cap,
        device=hardware.device,
        dtype=hardware.dtype,
        threads=config.model.threads or max(hardware.threads // scale.learners, 1),
        seed=config.seed,
        weights=[folder.absolute() for folder in run.weights(state.step if state else None)],
        run_folder=run.path.absolute(),
    )
    return ray_learner(policy, setup, progress.note)
