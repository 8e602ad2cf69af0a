"""A copy of a Llama-like model that only samples, on a CPU.

A decoding pass is short, so it pays for each operation and each reordering of a matrix. Here the
adapters are merged in, projections of one input are joined, and matrices are laid out once.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch.nn.functional import linear, rms_norm, silu

from skillrise.models.lean import LLAMA_LIKE, plain_lora
from skillrise.models.tree import Tree

_USUAL_ROWS = 64


def can_merge(model: Any) -> bool:
    config = model.config
    if model.device.type != "cpu" or config.model_type not in LLAMA_LIKE:
        return False
    parts = [model.get_output_embeddings(), model.get_decoder().norm]
    for layer in model.get_decoder().layers:
        parts += [*layer.self_attn.children(), *layer.mlp.children()]
        parts += [layer.input_layernorm, layer.post_attention_layernorm]
    adapted = [part for part in parts if list(part.children())]
    return config.hidden_act == "silu" and all(map(plain_lora, adapted))


class MergedModel:
    """Of the weights as they are now."""

    def __init__(self, model: Any, dtype: torch.dtype, windows: Sequence[int | None]) -> None:
        self._decoder, self._dtype = model.get_decoder(), dtype
        self._layers = [
            _Layer(layer, model.config, dtype, window)
            for layer, window in zip(self._decoder.layers, windows, strict=True)
        ]
        self._head = _Linear([model.get_output_embeddings()], dtype)

    def logits(self, tree: Tree, rows: Sequence[int]) -> torch.Tensor:
        inputs = tree.inputs()
        hidden = self._decoder.embed_tokens(inputs["input_ids"][0])
        turns = self._decoder.rotary_emb(hidden, inputs["position_ids"])
        cos, sin = (each[0, :, None] for each in turns)
        sin[..., : sin.shape[-1] // 2].neg_()
        for layer in self._layers:
            hidden = layer.advance(hidden, cos, sin, tree)
        return self._head(self._decoder.norm(hidden[list(rows)])).float()


class _Layer:
    def __init__(self, stock: Any, config: Any, dtype: torch.dtype, window: int | None) -> None:
        attention, mlp = stock.self_attn, stock.mlp
        self._attention, self._window, self._epsilon = attention, window, config.rms_norm_eps
        self._heads = [config.num_attention_heads, config.num_key_value_heads]
        self._norms = stock.input_layernorm.weight, stock.post_attention_layernorm.weight
        self._project = _Linear([attention.q_proj, attention.k_proj, attention.v_proj], dtype)
        self._mix = _Linear([attention.o_proj], dtype)
        self._widen = _Linear([mlp.gate_proj, mlp.up_proj], dtype)
        self._narrow = _Linear([mlp.down_proj], dtype)
        self._head_gains = None
        if hasattr(attention, "q_norm"):
            norms = zip((attention.q_norm, attention.k_norm), self._heads, strict=True)
            self._head_gains = torch.cat([norm.weight.expand(n, -1) for norm, n in norms])

    def advance(
        self, hidden: torch.Tensor, cos: torch.Tensor, sin: torch.Tensor, tree: Tree
    ) -> torch.Tensor:
        attention, size = self._attention, self._attention.head_dim
        states = self._project(self._normed(hidden, self._norms[0])).view(len(hidden), -1, size)
        turned, value = states[:, : sum(self._heads)], states[:, sum(self._heads) :]
        if self._head_gains is not None:
            turned = self._normed(turned) * self._head_gains
        turned = torch.addcmul(turned * cos, turned.roll(size // 2, -1), sin).to(value.dtype)
        query, key = turned[:, : self._heads[0]], turned[:, self._heads[0] :]
        mixed = tree.attend(attention, query, key, value, attention.scaling, self._window)
        hidden = hidden + self._mix(mixed.flatten(1))
        gate, up = self._widen(self._normed(hidden, self._norms[1])).chunk(2, -1)
        return hidden + self._narrow(silu(gate).mul_(up))

    def _normed(self, states: torch.Tensor, gain: torch.Tensor | None = None) -> torch.Tensor:
        return rms_norm(states, states.shape[-1:], gain, self._epsilon)


class _Linear:
    """Linear layers of one input, side by side."""

    def __init__(self, modules: Sequence[Any], dtype: torch.dtype) -> None:
        self._dtype = dtype
        self._weight = torch.cat([_merged(module, dtype) for module in modules])
        biases = [module.bias.to(dtype) for module in modules if module.bias is not None]
        self._bias = torch.cat(biases) if biases else None
        ready = torch.backends.mkldnn.is_available()  # type: ignore[no-untyped-call]
        if ready and (dtype == torch.float32 or torch.ops.mkldnn._is_mkldnn_bf16_supported()):
            self._weight = torch.ops.mkldnn._reorder_linear_weight(self._weight, _USUAL_ROWS)

    def __call__(self, inputs: torch.Tensor) -> torch.Tensor:
        inputs = inputs.to(self._dtype)
        if not self._weight.is_mkldnn or not len(inputs):
            return linear(inputs, self._weight.to_dense(), self._bias)
        outputs: torch.Tensor = torch.ops.mkldnn._linear_pointwise(
            inputs, self._weight, self._bias, "none", [], ""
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
    """To bf16, up or down by chance. Rounding to the nearest would erase a small adapter."""
    generator = torch.Generator().manual_seed(0)
    rows, columns = (
        torch.randint(1 << 16, (size,), generator=generator, dtype=torch.int32)
        for size in weight.shape
    )
    bits = (rows[:, None] ^ columns).add_(weight.view(torch.int32))
    return bits.bitwise_right_shift_(16).to(torch.int16).view(torch.bfloat16)
