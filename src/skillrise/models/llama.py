"""The one decoder layer of Llama, Mistral and Qwen, on a tree, in fewer operations."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.nn.functional import rms_norm, silu

from skillrise.models.tree import Tree

Step = Callable[..., Any]


def is_llama_like(model: Any) -> bool:
    """Whether `Layer` can run this model: a known architecture, with no adapter on its norms."""
    config = model.config
    norms = (module for name, module in model.named_modules() if name.endswith("norm"))
    return (
        config.model_type in ("llama", "mistral", "qwen2", "qwen3")
        and config.hidden_act == "silu"
        and not any(list(norm.children()) for norm in norms)
    )


def gated(wide: Sequence[torch.Tensor]) -> torch.Tensor:
    gate, up = wide
    return silu(gate) * up


@dataclass(frozen=True)
class Layer:
    stock: Any
    window: int | None
    project: Step
    """Gives queries, keys and values side by side."""
    mix: Step
    widen: Step
    """The MLP's gate and up projections."""
    narrow: Step
    gated: Step = gated

    def __call__(
        self, hidden: torch.Tensor, turns: Sequence[torch.Tensor], tree: Tree
    ) -> torch.Tensor:
        """`hidden` is [tokens, width], and `turns` comes from `rotations`."""
        stock, attention, (cos, sin) = self.stock, self.stock.self_attn, turns
        heads = [attention.config.num_attention_heads, attention.config.num_key_value_heads]
        states = self.project(_normed(stock.input_layernorm, hidden))
        states = states.view(len(hidden), -1, attention.head_dim)
        turned, value = states.split([sum(heads), heads[1]], 1)
        if hasattr(attention, "q_norm"):
            norms = (attention.q_norm, attention.k_norm)
            turned = torch.cat([*map(_normed, norms, turned.split(heads, 1))], 1)
        turned = torch.addcmul(turned * cos, turned.roll(attention.head_dim // 2, -1), sin)
        query, key = torch.split(turned.to(value.dtype), heads, 1)
        mixed = tree.attend(attention, query, key, value, attention.scaling, self.window)
        hidden = hidden + self.mix(mixed.flatten(1))
        wide = self.widen(_normed(stock.post_attention_layernorm, hidden))
        return hidden + self.narrow(self.gated(wide))  # type: ignore[no-any-return]


def rotations(cos: torch.Tensor, sin: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """The model's rotary cos and sin, with sin signed so that `roll` can replace `rotate_half`."""
    first, second = sin[0, :, None].chunk(2, -1)
    return cos[0, :, None], torch.cat([-first, second], -1)


def _normed(norm: Any, states: torch.Tensor) -> torch.Tensor:
    if not torch.is_grad_enabled():
        unit = rms_norm(states, norm.weight.shape, None, norm.variance_epsilon)
        # CUDA's autocast gives fp32 here, but the learner's pass below keeps the input's dtype.
        return unit.to(states.dtype) * norm.weight  # type: ignore[no-any-return]
    return _UnitRms.apply(states, norm.variance_epsilon) * norm.weight  # type: ignore[no-any-return, no-untyped-call]


class _UnitRms(torch.autograd.Function):
    """A cheaper RMS norm. On a CPU, PyTorch's makes a dozen fp32 passes and keeps two copies."""

    @staticmethod
    def forward(context: Any, states: torch.Tensor, epsilon: float) -> torch.Tensor:
        wide = states.float()
        length = torch.linalg.vector_norm(wide, dim=-1, keepdim=True)
        scale = length.square_().div_(states.shape[-1]).add_(epsilon).rsqrt_()
        unit: torch.Tensor = (wide * scale).to(states.dtype)
        context.save_for_backward(unit, scale)
        return unit

    @staticmethod
    def backward(context: Any, *of_unit: torch.Tensor) -> tuple[torch.Tensor, None]:
        unit, scale = context.saved_tensors
        along = (of_unit[0] * unit).mean(-1, keepdim=True)
        return torch.addcmul(of_unit[0], unit, along, value=-1).mul_(scale.to(unit.dtype)), None
