"""Which vLLM servers a run starts: where, and with which options."""

import json
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from skillrise.agents.budget import response_tokens
from skillrise.common.cluster import Place
from skillrise.common.storage.folder import RunFolder
from skillrise.models.hardware import choose_device
from skillrise.models.policy import Policy
from skillrise.models.sampling.remote.member import ServerProcess
from skillrise.models.sampling.remote.own_vllm import LORA_RANKS, OwnVllm, ServerCommand, command
from skillrise.models.sources import model_and_adapter
from skillrise.runtime.config import RunConfig


@contextmanager
def own_servers(
    config: RunConfig, run: RunFolder, policy: Policy, places: Sequence[Place]
) -> Iterator[list[ServerProcess]]:
    """Starts them side by side. `places` are those of the learner's ranks."""
    scale, processes = config.scale, list[ServerProcess]()
    with ExitStack() as stack:
        for number in range(scale.own_servers):
            log = run.path.absolute() / (f"vllm-{number}.log" if number else "vllm.log")
            argv = [*command(scale), *_arguments(config, run, policy)]
            launch = ServerCommand(argv, log, scale.timeout)
            if scale.learners:
                from skillrise.models.sampling.remote.ray_vllm import RayVllm

                place = None if scale.server_gpus else places[number]
                gpus = int(not place and choose_device(config.model.device) == "cuda")
                processes.append(RayVllm(launch, bool(scale.ray_address), place, gpus))
            else:
                processes.append(OwnVllm(launch))
            stack.callback(processes[-1].stop)
            processes[-1].start()
        yield processes


def shares_card(config: RunConfig) -> bool:
    """Whether each server of our own takes turns with a learner on one GPU."""
    return config.scale.servers_take_turns and choose_device(config.model.device) == "cuda"


def longest_call(config: RunConfig, policy: Policy) -> int:
    agent = config.agent
    response = max(response_tokens(agent, "solve"), response_tokens(agent, "curate"))
    return min(agent.local_prompt_tokens + response, policy.context_tokens)


def _arguments(config: RunConfig, run: RunFolder, policy: Policy) -> list[str]:
    base, adapter = model_and_adapter(config.model.name, run.weights(None))
    arguments = [
        str(Path(base).absolute()) if Path(base).is_dir() else base,  # an actor works elsewhere
        f"--dtype={str(policy.dtype).removeprefix('torch.')}",
        f"--max-model-len={longest_call(config, policy)}",
        "--logprobs-mode=processed_logprobs",
        "--generation-config=vllm",  # the model's own may cap the length of a response
        "--disable-uvicorn-access-log",
    ]
    if not config.scale.server_gpus:
        arguments.append(f"--gpu-memory-utilization={config.scale.server_memory}")
    if shares_card(config):
        arguments.append("--enable-sleep-mode")
    if config.model.tuning == "lora":
        rank = config.model.lora_rank
        if adapter:  # it keeps its own rank
            rank = json.loads((adapter / "adapter_config.json").read_bytes())["r"]
        room = next((each for each in LORA_RANKS if each >= rank), rank)
        arguments += ["--enable-lora", f"--max-lora-rank={room}"]
    return arguments
