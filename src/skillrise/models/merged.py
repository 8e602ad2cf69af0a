"""A copy of a Llama-like model that is used only for sampling, on a CPU.

A decoding pass has few tokens, so the overhead of each operation dominates. Here the adapters are
merged in, and projections of the same input are joined.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch.nn.functional import linear

from skillrise.models.lean import plain_lora
from skillrise.models.llama import Layer, Step, gated, is_llama_like, rotations
from skillrise.models.tree import Tree

_USUAL_ROWS = 64


def can_merge(model: Any) -> bool:
    if model.device.type != "cpu" or not is_llama_like(model):
        return False
    parts = [model.get_output_embeddings()]
    for layer in model.get_decoder().layers:
        parts += [*layer.self_attn.children(), *layer.mlp.children()]
    return all(plain_lora(part) for part in parts if list(part.children()))


class MergedModel:
    """A snapshot of the current weights. Build a new one after each update."""

    def __init__(
        self, model: Any, dtype: torch.dtype, windows: Sequence[int | None], reorder: bool
    ) -> None:
        """`reorder` lays the matrices out for MKL-DNN, after which nothing else can read them."""
        self.decoder, self.dtype = model.get_decoder(), dtype
        joined = partial(Linear, dtype, reorder)
        self.layers = [
            _layer(layer, window, joined)
            for layer, window in zip(self.decoder.layers, windows, strict=True)
        ]
        self.head = joined(model.get_output_embeddings())

    @torch.inference_mode()
    def logits(self, tree: Tree, rows: Sequence[int]) -> torch.Tensor:
        inputs = tree.inputs()
        hidden = self.decoder.embed_tokens(inputs["input_ids"][0])
        turns = rotations(*self.decoder.rotary_emb(hidden, inputs["position_ids"]))
        for layer in self.layers:
            hidden = layer(hidden, turns, tree)
        return self.head(self.decoder.norm(hidden[list(rows)])).float()


def _layer(stock: Any, window: int | None, joined: Step) -> Layer:
    attention, mlp = stock.self_attn, stock.mlp
    return Layer(
        stock,
        window,
        project=joined(attention.q_proj, attention.k_proj, attention.v_proj),
        mix=joined(attention.o_proj),
        widen=joined(mlp.gate_proj, mlp.up_proj),
        narrow=joined(mlp.down_proj),
        gated=lambda both: gated(both.chunk(2, -1)),
    )


class Linear:
    """Several linear layers that take the same input, joined into one."""

    def __init__(self, dtype: torch.dtype, reorder: bool, *modules: Any) -> None:
        self._dtype = dtype
        self.weight = torch.cat([_merged(module, dtype) for module in modules])
        biases = [module.bias.to(dtype) for module in modules if module.bias is not None]
        self.bias = torch.cat(biases) if biases else None
        ready = reorder and torch.backends.mkldnn.is_available()  # type: ignore[no-untyped-call]
        if ready and (dtype == torch.float32 or torch.ops.mkldnn._is_mkldnn_bf16_supported()):
            self.weight = torch.ops.mkldnn._reorder_linear_weight(self.weight, _USUAL_ROWS)

    def __call__(self, inputs: torch.Tensor) -> torch.Tensor:
        inputs = inputs.to(self._dtype)
        if not self.weight.is_mkldnn or not len(inputs):
            return linear(inputs, self.weight.to_dense(), self.bias)
        outputs: torch.Tensor = torch.ops.mkldnn._linear_pointwise(
            inputs, self.weight, self.bias, "none", [], ""
        )
        return outputs


def _merged(module: Any, dtype: torch.dtype) -> torch.Tensor:
    weight: torch.Tensor = module.weight.detach()
    if not plain_lora(module):
        return weight.to(dtype)
    up, down = module.lora_B["default"].weight, module.lora_A["default"].weight
    merged = torch.addmm(weight.float(), up.float(), down.float(), alpha=module.scaling["default"])
    return merged if dtype == torch.float32 else dithered(merged)


def dithered(weight: torch.Tensor) -> torch.Tensor:
    """Rounds to bf16 stochastically. Rounding to the nearest would erase a small adapter."""
    generator = torch.Generator().manual_seed(0)
    rows, columns = (
        torch.randint(1 << 16, (size,), generator=generator, dtype=torch.int32)
        for size in weight.shape
    )
    bits = (rows[:, None] ^ columns).add_(weight.view(torch.int32))
    return bits.bitwise_right_shift_(16).to(torch.int16).view(torch.bfloat16)
