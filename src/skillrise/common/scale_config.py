"""The one section that moves a run from a single process to servers and a cluster."""

from typing import Literal

from pydantic import Field

from skillrise.common.config_base import PathSetting, Section
from skillrise.common.http.config import KeyVariable, Url


class ScaleConfig(Section):
    """Moves training to inference servers and a Ray cluster.

    Any of these keys may change when a run is resumed.
    """

    learners: int = Field(
        default=0,
        ge=0,
        le=4096,
        description="The number of learner processes (ranks) on Ray, one for each GPU. This needs "
        "the extra `ray`. With 0, the learner runs in the training process.",
    )
    restarts: int = Field(
        default=3,
        ge=0,
        le=1000,
        description="How many times a run resumes by itself from its last checkpoint after a rank "
        "has died or hung, or a player or the last of its own servers has ended. Each of its own "
        "servers is also started again up to this many times.",
    )
    players: int = Field(
        default=0,
        ge=0,
        le=1024,
        description="The number of processes that share out each step's groups and `env.workers`, "
        "for when one cannot keep the servers busy. They are Ray actors if the run uses Ray. With "
        "0, the training process plays.",
    )
    ray_envs: bool = Field(
        default=False,
        description="Run each environment as a Ray actor, spread over the cluster. This needs the "
        "extra `ray`, and pays only where an environment is slow or large.",
    )
    ray_address: str | None = Field(
        default=None,
        min_length=1,
        description='The address of a running Ray cluster, such as "auto". Unless set, a cluster '
        "is started on this machine when one is needed.",
    )

    engine: Literal["local", "vllm", "sglang"] = Field(
        default="local",
        description='What samples during training: the training process itself ("local"), or '
        'servers of "vllm" or "sglang", which get the new weights after every update. `skillrise '
        "eval` always samples in its own process.",
    )
    servers: list[Url] = Field(
        default_factory=list,
        description="The URLs of your vLLM or SGLang servers, each started on `model.name`. All "
        'trials of a group go to one server, so use no more than `train.groups`. With "vllm" and '
        "an empty list, `train` starts its own, one on each learner's GPU.",
    )
    server_gpus: int = Field(
        default=0,
        ge=0,
        le=4096,
        description="Start this many vLLM servers, each on a GPU of its own, and none on the "
        "learners' GPUs. This needs `learners`, and suits `staleness`.",
    )
    key_variable: KeyVariable | None = Field(
        default=None,
        description="The name of the environment variable that holds the servers' key. SGLang "
        "takes no weights without its admin key.",
    )
    weights_folder: PathSetting = Field(
        default=None,
        description="The folder from which servers read new weights. It must have the same path "
        "on every machine. Unless set, it is inside the run folder, or in shared memory "
        "for servers that `train` starts on one machine.",
    )
    timeout: float = Field(
        default=900.0,
        gt=0,
        le=1e6,
        description="Seconds for one request to a server, for a server or an actor to start, or "
        "for the ranks to start, update or save.",
    )
    server_memory: float = Field(
        default=0.3,
        gt=0,
        lt=1,
        description="The share of a learner's GPU for the vLLM server that `train` starts on it.",
    )
    server_command: list[str] = Field(
        default=["vllm", "serve"],
        min_length=1,
        description="The command with which `train` starts vLLM. Further options may follow it.",
    )
    staleness: int = Field(
        default=0,
        ge=0,
        le=8,
        description="By how many updates the sampling weights may lag, so that servers play the "
        "next steps while the learner updates. 1 is enough for full overlap, unless the time of a "
        "step varies.",
    )
    importance_cap: float = Field(
        default=2.0,
        ge=1,
        description="A server's probabilities differ a little from the learner's, so each token's "
        "loss is weighted by their ratio. This is the largest weight.",
    )

    @property
    def samples_remotely(self) -> bool:
        return self.engine != "local"

    @property
    def uses_ray(self) -> bool:
        return bool(self.learners or self.ray_envs or self.ray_address)

    @property
    def own_servers(self) -> int:
        """How many servers `train` starts."""
        if self.engine != "vllm" or self.servers:
            return 0
        return self.server_gpus or max(self.learners, 1)

    @property
    def servers_take_turns(self) -> bool:
        """Whether, on GPUs, the servers sleep during each update and leave it their cards."""
        return bool(self.own_servers) and not (self.server_gpus or self.staleness)

    @property
    def serves_from_memory(self) -> bool:
        """Whether the servers may read weights from this machine's shared memory."""
        return bool(self.own_servers) and not (self.ray_address or self.weights_folder)
