"""Faults in the model, and in the weights that a run starts from."""

from collections.abc import Sequence
from pathlib import Path
from typing import get_args

from skillrise.common.storage.folder import RunFolder
from skillrise.errors import InputError
from skillrise.models.neuron_file import tuned_neurons
from skillrise.models.sources import (
    adapter_settings,
    check_adapter_fits,
    check_model,
    check_weights,
    is_adapter,
    model_and_adapter,
    neurons_of,
    require_training_packages,
)
from skillrise.runtime.config import RunConfig
from skillrise.runtime.setup import Setup
from skillrise.types import MainRole


def check_policy(config: RunConfig, start: Sequence[Path], needs_weights: bool = True) -> None:
    require_training_packages()
    source, adapter = model_and_adapter(config.model.name, start)
    with config.blame("model.name"):
        context = check_model(source, needs_weights)
        if adapter:
            check_adapter_fits(adapter, source)
    for role in ("curate",) if config.has_frozen_solver else get_args(MainRole):
        answer, thought = config.agent.tokens_of(role)
        key = f"{role}_thinking_tokens" if thought > answer else f"max_{role}_tokens"
        if context and answer + thought >= context:
            with config.blame(f"agent.{key}", "model.name"):
                raise InputError(
                    f"agent.{key} leaves no room for a prompt in the model's context of "
                    f"{context} tokens. Lower it."
                )
    if config.model.device not in ("auto", "cpu"):
        from skillrise.models.hardware import choose_device

        with config.blame("model.device"):
            choose_device(config.model.device)


def check_tool_format(setup: Setup, start: Sequence[Path]) -> None:
    if setup.config.has_frozen_solver or not setup.may_have_tools:
        return
    from skillrise.models.loading import hollow_policy

    model = setup.config.model.model_copy(update={"tuning": "full", "neurons": None})
    if hollow_policy(model, "float32", start).chat.template.has_unread_tools:
        with setup.config.blame("model.name"):
            raise InputError(
                f"{model.origin} calls tools in a format that skillrise cannot read. Choose "
                "another model, or let it solve behind a [server]."
            )


def check_beginning(setup: Setup, start: Sequence[Path]) -> None:
    """Checks the inputs that only a new run reads. A resumed run has them in its checkpoints."""
    check_neurons(setup.config, start)
    _refuse_overruled(setup.config, start)
    with setup.config.blame("method.library", "method.name"):
        setup.method.restore(None)


def _refuse_overruled(config: RunConfig, start: Sequence[Path]) -> None:
    source, adapter = model_and_adapter(config.model.name, start)
    brought = adapter_settings(adapter) if adapter else {}
    if source != config.model.name:
        owner = RunFolder(start[-1].parent.parent)
        brought["name"] = owner.manifest().config["model"]["name"] if owner.exists() else source
    for key, value in brought.items():
        if config.origins.is_flag(f"model.{key}") and getattr(config.model, key) != value:
            raise InputError(
                f"--model.{key}: model.start_from already sets this to {value}. Remove the flag."
            )


def check_neurons(config: RunConfig, start: Sequence[Path]) -> None:
    model, adapter = config.model, model_and_adapter(config.model.name, start)[1]
    held, export = neurons_of(adapter) if adapter else None, "merge it first, with skillrise export"
    with config.blame("model.neurons", "model.neuron_count", "model.tuning", "model.start_from"):
        if model.tuning != "neurons" and (model.neurons or model.neuron_count):
            raise InputError('the neurons would go unused. Set model.tuning = "neurons".')
        if model.tuning == "lora" and held:
            raise InputError(f'{adapter} holds neurons. Set model.tuning = "neurons", or {export}.')
        if model.tuning == "neurons" and tuned_neurons(model) != held and adapter:
            what = (
                "holds other neurons. Set model.neurons to the file that it was trained with, or"
                if held
                else "is a LoRA adapter, so"
            )
            raise InputError(f"{adapter} {what} {export}.")
        if model.tuning == "neurons" and not adapter:
            from skillrise.models.loading import hollow_policy

            hollow_policy(model, "float32", start)  # refuses a neuron that the model lacks


def start_weights(config: RunConfig) -> list[Path]:
    """The folders behind `model.start_from`, oldest first. A run stands for its best checkpoint."""
    if config.model.start_from is None:
        return []
    folder = Path(config.model.start_from)
    with config.blame("model.start_from"):
        if (run := RunFolder(folder)).exists():
            folder = run.checkpoint(run.find_step("best"))
        run.refuse_comparison()
        require_training_packages()
        check_weights(folder)
    # If the adapter was trained on top of a fully tuned checkpoint, that must be loaded first.
    owner = RunFolder(folder.parent.parent)
    beneath = owner.weights(None) if is_adapter(folder) and owner.exists() else []
    return [*(each for each in beneath if not is_adapter(each)), folder]
