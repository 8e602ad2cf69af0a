"""Faults in how a run is spread over servers and Ray."""

from collections.abc import Iterator

from skillrise.common.extras import require_extra
from skillrise.common.http import Endpoint, EndpointConfig
from skillrise.common.plugins.pickling import pickled_whole
from skillrise.envs.process import portable
from skillrise.errors import InputError, describe
from skillrise.methods import find_method
from skillrise.methods.base import Method
from skillrise.models.config import TINY_MODELS
from skillrise.models.sampling.remote import own_vllm
from skillrise.runtime.config import RunConfig
from skillrise.runtime.setup import Setup

_MAX_VLLM_TEMPERATURE = 2


def check_scale(config: RunConfig) -> None:
    """Refuses settings that contradict each other. It does not look at this machine."""
    for key, fault in _scale_faults(config):
        with config.blame(key, "scale.engine"):
            raise InputError(fault)


def _scale_faults(config: RunConfig) -> Iterator[tuple[str, str]]:
    scale, model = config.scale, config.model
    for name in ("servers", "staleness", "key_variable", "players"):
        if getattr(scale, name) and not scale.samples_remotely:
            yield (
                f"scale.{name}",
                f'scale.{name} would go unused. Set scale.engine to "vllm" or "sglang".',
            )
    if scale.server_gpus and not (scale.own_servers and scale.learners):
        yield (
            "scale.server_gpus",
            'scale.server_gpus needs scale.engine = "vllm", scale.learners, and no scale.servers.',
        )
    if scale.ray_address and not (scale.learners or scale.ray_envs or scale.players):
        keys = "scale.learners, scale.players or scale.ray_envs"
        yield "scale.ray_address", f"nothing would run on Ray. Set {keys}."
    if scale.players and (config.has_frozen_solver or getattr(config.env, "judge", None)):
        why = "what a frozen solver or a judge spends is counted in one process"
        yield "scale.players", f"{why}. Set scale.players = 0."
    method = find_method(config.method.name)
    if scale.players and method.keeps_state() and method.save is Method.save:
        fix = "Give it save and restore, or set scale.players = 0."
        yield "scale.players", f"players would never see what {config.method.name} learns. {fix}"
    if len({url.rstrip("/").removesuffix("/v1") for url in scale.servers}) < len(scale.servers):
        yield "scale.servers", "scale.servers names a server twice. Remove one."
    if scale.engine == "sglang" and not scale.servers:
        yield "scale.engine", "train does not start SGLang. Give its URL in scale.servers."
    if scale.samples_remotely and model.tuning == "neurons":
        yield "model.tuning", 'servers cannot load tuned neurons. Set scale.engine = "local".'
    if scale.engine != "vllm":
        return
    for name in ("train", "eval"):
        if getattr(config, name).temperature > _MAX_VLLM_TEMPERATURE:
            yield f"{name}.temperature", f"vLLM takes no {name}.temperature above 2. Lower it."
    if model.tuning == "lora" and model.lora_rank > (highest := own_vllm.LORA_RANKS[-1]):
        yield "model.lora_rank", f"vLLM takes no model.lora_rank above {highest}. Lower it."
    unfit = {
        "scale.key_variable": scale.key_variable,
        "model.name": model.origin in TINY_MODELS,
    }
    for key in () if scale.servers else filter(unfit.get, unfit):
        yield key, f"with this {key}, train cannot start vLLM itself. Give scale.servers."


def check_servers_usable(config: RunConfig) -> None:
    scale = config.scale
    with config.blame("scale.key_variable", "scale.servers"):
        for url in scale.servers:  # reads the key, and sends nothing
            Endpoint(EndpointConfig(url=url, model=scale.engine, key_variable=scale.key_variable))
    if scale.own_servers:
        with config.blame("scale.server_command", "scale.engine"):
            own_vllm.command(scale)


def check_players(setup: Setup) -> None:
    """Fails now if something cannot be sent to them."""
    if not (config := setup.config).scale.players:
        return
    if config.scale.uses_ray:
        require_extra("ray", "ray")
    with config.blame("scale.players"):
        portable(config.env)
        portable(config.method)
        try:
            pickled_whole(setup.splits["train"])
        except Exception as error:
            raise InputError(
                f"a task's data cannot be sent to a player ({describe(error)}). Keep plain data "
                "in it, or set scale.players = 0."
            ) from None
