"""Tries FlexAttention before anything is played, and keeps attention by blocks if it fails."""

import numpy as np
import torch

from skillrise.errors import describe
from skillrise.models.policy import Heads, Policy
from skillrise.models.tree import Branch, Tree

_TOLERANCE = 0.05  # relative: well above bf16's rounding, and well below a wrong mask's error


def switch_to_flex(policy: Policy) -> str:
    """Compiles the kernel for a full pass, and checks it. Returns a notice if it is unusable."""
    try:
        error = max(_largest_error(policy, heads) for heads in policy.heads)
        obstacle = "" if error <= _TOLERANCE else "it gave other results"
    except Exception as failure:  # Triton, the C compiler and the driver each fail in their own way
        obstacle = describe(failure)
    policy.flex = not obstacle
    return obstacle and f"FlexAttention does not work here, so updates are slower ({obstacle})."


def _largest_error(policy: Policy, heads: Heads) -> float:
    tokens = max(policy.token_budget, 4)
    slots, half = np.arange(tokens), tokens // 2
    branches = [
        Branch(slots[:half], [0] * half),
        Branch(np.concatenate([slots[: half // 2], slots[half:]]), [0] * (tokens - half)),
    ]
    generator = torch.Generator().manual_seed(0)
    states = [
        torch.randn(tokens, *shape, generator=generator).to(policy.device, policy.dtype)
        for shape in heads.shapes
    ]

    def results(flex: bool) -> tuple[torch.Tensor, ...]:
        query, key, value = inputs = [each.clone().requires_grad_() for each in states]
        tree = Tree(branches, policy.device, flex=flex)
        with policy.autocast():
            output = tree.attend(None, query, key, value, heads.scale, heads.window)
        return output.detach(), *torch.autograd.grad(output.float().square().sum(), inputs)

    pairs = zip(results(True), results(False), strict=True)
    errors = [(ours.float() - sound).norm() / sound.float().norm() for ours, sound in pairs]
    return float(torch.stack(errors).nan_to_num(torch.inf).max())
