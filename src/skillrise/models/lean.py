"""Makes a stock model cheaper to train, without changing what it computes."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch.utils.checkpoint import checkpoint
from transformers.modeling_layers import GradientCheckpointingLayer

# Their decoder layers are one design: RMS norms, rotary attention and a gated MLP.
LLAMA_LIKE = ("llama", "mistral", "qwen2", "qwen3")


def make_lean(model: Any, whole_layers: bool, tuned: bool) -> None:
    """`whole_layers` is gradient checkpointing. The stock switch would bring dropout back."""
    for module in model.modules():
        if whole_layers and isinstance(module, GradientCheckpointingLayer):
            module.forward = _recomputed(module.forward)
        if tuned and plain_lora(module):
            module.forward = partial(_adapted, module)
    if tuned and not whole_layers and model.config.model_type in LLAMA_LIKE:
        # These take little time and, in fp32 copies and by-products, half of a layer's memory.
        for layer in model.get_decoder().layers:
            layer.mlp.forward = partial(_gated, layer.mlp)
            for name, module in layer.named_modules():
                if name.endswith("norm"):
                    module.forward = _recomputed(module.forward)


def plain_lora(module: Any) -> bool:
    """A linear layer that adds `scaling * B A x`, and nothing more."""
    return (
        type(getattr(module, "base_layer", None)) is torch.nn.Linear
        and list(getattr(module, "lora_B", ())) == ["default"]
        and not module.lora_variant
        and module.lora_B["default"].bias is None
    )


def _adapted(module: Any, inputs: torch.Tensor) -> torch.Tensor:
    """PEFT would keep a copy of the inputs in fp32, and make three passes over the outputs."""
    rows = inputs.flatten(0, -2)
    outputs: torch.Tensor = module.base_layer(rows)
    up = module.lora_B["default"].weight.to(outputs.dtype)
    low = module.lora_A["default"](rows) * module.scaling["default"]
    return outputs.addmm_(low, up.T).unflatten(0, inputs.shape[:-1])  # type: ignore[no-any-return, no-untyped-call]


def _gated(mlp: Any, inputs: torch.Tensor) -> Any:
    gate = _recomputed(lambda gate, up: mlp.act_fn(gate) * up)
    return mlp.down_proj(gate(mlp.gate_proj(inputs), mlp.up_proj(inputs)))


def _recomputed(forward: Callable[..., Any]) -> Callable[..., Any]:
    def run(*args: Any, **kwargs: Any) -> Any:
        if not torch.is_grad_enabled():
            return forward(*args, **kwargs)
        return checkpoint(forward, *args, use_reentrant=False, preserve_rng_state=False, **kwargs)

    return run
