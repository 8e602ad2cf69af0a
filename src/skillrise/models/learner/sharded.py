"""One rank of a learner whose weights, gradients and optimiser FSDP2 spreads over many."""

import math
from collections.abc import Sequence
from dataclasses import astuple
from functools import cache
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from torch.distributed.device_mesh import DeviceMesh, init_device_mesh
from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard
from torch.distributed.tensor import DTensor
from transformers.modeling_layers import GradientCheckpointingLayer

from skillrise.models.learner.balancing import deal, even_trees
from skillrise.models.learner.config import LearnerConfig
from skillrise.models.learner.optimizer_files import read_rows, write_shard
from skillrise.models.learner.packing import Pack, pack_rows
from skillrise.models.learner.scoring import score
from skillrise.models.learner.update import Learner, Pass, Tally
from skillrise.models.out_of_memory import LOADING, explaining_memory
from skillrise.models.policy import Policy
from skillrise.types import Call, Sample

# A rank with no tree runs this dummy, because every rank must take part in every forward pass.
(_IDLE,) = pack_rows(
    [Sample.uniform(Call("solve", "", "", prompt_ids=(0,), ids=(0,), allowed=(None,)), 0.0)]
)


class ShardedLearner(Learner):
    """Every rank must call the same methods with the same arguments, and gets the same results."""

    def __init__(
        self,
        policy: Policy,
        whole: Policy | None,
        device: str,
        config: LearnerConfig,
        importance_cap: float | None = None,
    ) -> None:
        """Both policies must be on the CPU. Only rank 0 has `whole`, to gather weights into."""
        self._rank, self._ranks, self._whole = dist.get_rank(), dist.get_world_size(), whole
        _shard(policy, device)
        super().__init__(policy, config, importance_cap)

    def gather(self) -> dict[str, Any]:
        """The trained weights as arrays, on rank 0. A device holds one whole tensor at a time."""
        copies = self._whole.trained_parameters() if self._whole else {}
        for name, parameter in self._parameters.items():
            gathered = _whole(parameter.detach())
            if copies:
                copies[name].detach().copy_(gathered)
        return {name: copy.detach().numpy() for name, copy in copies.items()}

    def save_weights(self, folder: Path, rounded: bool = False) -> None:
        self.gather()
        if self._whole:
            self._whole.save(folder, rounded)

    def save_optimizer(self, folder: Path) -> None:
        state = {key: _local(value) for key, value in self._optimizer_state().items()}
        write_shard(folder, self._rank, self._ranks, state)
        if self._rank == 0:
            self._critic.save(folder)

    @explaining_memory(*LOADING)
    def load_optimizer(self, folder: Path) -> None:
        state = read_rows(folder, {name: self._rows(p) for name, p in self._parameters.items()})
        for name, entries in state.items():
            for entry, rows in entries.items():
                if rows.dim():
                    entries[entry] = torch.empty_like(self._parameters[name])
                    _local(entries[entry]).copy_(rows)
        self._set_optimizer_state(state)
        self._critic.load(folder)

    def _rows(self, parameter: torch.Tensor) -> range:
        """FSDP2 cuts as torch.chunk does: the last ranks may get fewer rows, or none."""
        size = math.ceil(len(parameter) / self._ranks)
        return range(len(parameter))[self._rank * size : (self._rank + 1) * size]

    def _pack(self, samples: Sequence[Sample]) -> list[Pack]:
        if self._policy.uses_tree:
            packs = even_trees(samples, self._policy.token_budget, self._ranks)
        else:
            packs = pack_rows(samples)
        return [trees[self._rank] or _IDLE for trees in deal(packs, self._ranks)]

    def _run(self, work: Pass, tally: Tally) -> None:
        if work.pack is _IDLE:
            (0 * score(self._policy, _IDLE).logprobs.sum()).backward()  # type: ignore[no-untyped-call]
        else:
            super()._run(work, tally)

    def _backward(self, plan: Sequence[Pass]) -> Tally:
        tally = super()._backward(plan)
        # A pass without gradient leaves the root's weights gathered, and a step would miss them.
        self._policy.model.reshard()
        if any("value" in work.denominators for work in plan):  # every rank has the whole head
            head = self._critic.weight
            head.grad = torch.zeros_like(head) if head.grad is None else head.grad
            dist.all_reduce(head.grad)
        return Tally(*self._sum(astuple(tally)))

    def _swap_reference(self) -> None:
        self._policy.model.reshard()
        super()._swap_reference()

    def _from_all_ranks(self, found: dict[int, Any]) -> dict[int, Any]:
        self._policy.model.reshard()
        parts: list[Any] = [None] * self._ranks
        dist.all_gather_object(parts, found)
        return {number: each for part in parts for number, each in part.items()}

    def _clip_gradient(self) -> torch.Tensor:
        return _whole(super()._clip_gradient())

    def _weights_are_finite(self) -> bool:
        finite = all(_local(p.detach()).isfinite().all() for p in self._parameters.values())
        return self._sum([int(finite)]) == [self._ranks]

    def _sum(self, numbers: Sequence[float]) -> list[Any]:
        sums = torch.tensor(numbers, dtype=torch.float64, device=self._policy.device)
        dist.all_reduce(sums)
        return [type(number)(total) for number, total in zip(numbers, sums.tolist(), strict=True)]


@cache
def mesh_of(device: str) -> DeviceMesh:
    """The first call may wait for the other ranks."""
    return init_device_mesh(device, (dist.get_world_size(),))


def _shard(policy: Policy, device: str) -> None:
    """Shards layer by layer, so that a device never holds more than one whole layer."""
    policy.choose_kernels(device)
    model, mesh = policy.model, mesh_of(device)
    # Shards and gradients stay in fp32. Only the gathered copy of a layer is in the compute dtype.
    precision = MixedPrecisionPolicy(policy.dtype, torch.float32, cast_forward_inputs=False)
    layers = [each for each in model.modules() if isinstance(each, GradientCheckpointingLayer)]
    for layer in layers:  # before FSDP's own hook, which puts the shards back
        layer.register_forward_hook(_with_every_weight)
    for module in (*reversed(layers), model):  # inner modules first
        sharded = fully_shard(module, mesh=mesh, mp_policy=precision)
        # The loss is already divided by the tokens of all ranks, so gradients add up. A plain
        # sum is also the one reduction that gloo and NCCL agree on.
        sharded.set_gradient_divide_factor(1.0)
        sharded.set_force_sum_reduction_for_comms(True)


def _with_every_weight(layer: torch.nn.Module, inputs: Any, output: Any) -> Any:
    """Gives each weight a gradient, if only 0, as ranks may use different MoE experts."""
    zero = 0 * sum(each.flatten()[0] for each in layer.parameters() if each.requires_grad)
    return (output[0] + zero, *output[1:]) if isinstance(output, tuple) else output + zero


def _local(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.to_local() if isinstance(tensor, DTensor) else tensor


def _whole(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.full_tensor() if isinstance(tensor, DTensor) else tensor
