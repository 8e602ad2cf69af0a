"""Runs the compiled layer over a merged model's weights and the sampler's cache."""

import ctypes
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from skillrise.models.compiled import layer as kernel
from skillrise.models.compiled.build import OVERHANG, floats, threads_for
from skillrise.models.merged import Linear, MergedModel
from skillrise.models.sampling.cache import Cache
from skillrise.models.tree import Tree


class CompiledModel:
    def __init__(self, library: ctypes.CDLL, merged: MergedModel) -> None:
        self._library, self._merged = library, merged
        self._vectors: list[torch.Tensor] = []  # the kernel has only their addresses
        self._head = self._linear(merged.head)
        self._layers = [self._layer(layer) for layer in merged.layers]

    @torch.inference_mode()
    def logits(self, tree: Tree, cache: Cache, rows: Sequence[int]) -> torch.Tensor:
        decoder, inputs = self._merged.decoder, tree.inputs()
        config, embedded = decoder.config, decoder.embed_tokens(inputs["input_ids"][0])
        cos, sin = decoder.rotary_emb(embedded, inputs["position_ids"])
        heads, key_heads, size = (
            config.num_attention_heads,
            config.num_key_value_heads,
            cos.shape[2],
        )
        tokens, threads = (
            len(embedded),
            threads_for(3 * config.hidden_size * config.intermediate_size),
        )
        paths = [branch.path for branch in tree.branches]
        starts = np.cumsum([0, *map(len, paths[:-1])])
        longest = max(map(len, paths)) + OVERHANG
        widest = max(config.hidden_size, 2 * config.intermediate_size, 3 * heads * size)
        arrays = {
            "slots": torch.from_numpy(np.concatenate(paths)),
            "starts": torch.from_numpy(starts.repeat([len(each.tokens) for each in tree.branches])),
            "lengths": inputs["position_ids"] + 1,
            "cos": cos.float().contiguous(),
            "sin": sin.float().contiguous(),
            "hidden": embedded.float(),
            "inputs": floats(tokens, widest),
            "outputs": floats(tokens, widest),
            "scores": floats(threads, heads // key_heads, longest),
        }
        addresses = {name: each.data_ptr() for name, each in arrays.items()}
        work = kernel.PassStruct(tokens, longest, threads, **addresses)
        nothing = floats(key_heads, 0, size).to(self._merged.dtype)
        for layer, own in zip(self._merged.layers, self._layers, strict=True):
            keys, values = cache.with_room(layer.stock.self_attn, nothing, nothing)
            own.keys, own.values, own.room = keys.data_ptr(), values.data_ptr(), keys.shape[1]
            self._library.run_layer(own, work)
        last = decoder.norm(arrays["hidden"][list(rows)])
        height = len(self._merged.head.weight)
        logits = floats(len(last), height + -height % 4)
        self._library.run_head(
            self._head, height, last.data_ptr(), len(last), threads, logits.data_ptr()
        )
        return logits[:, :height]

    def _layer(self, layer: Any) -> kernel.LayerStruct:
        stock, attention = layer.stock, layer.stock.self_attn
        head_norms = (getattr(attention, name, None) for name in ("q_norm", "k_norm"))
        norms = (stock.input_layernorm, *head_norms, stock.post_attention_layernorm)
        return kernel.LayerStruct(
            *map(self._linear, (layer.project, layer.mix, layer.widen, layer.narrow)),
            *(norm and self._address(norm.weight) for norm in norms),
            window=layer.window or sys.maxsize,
            scale=attention.scaling,
            epsilon=stock.input_layernorm.variance_epsilon,
        )

    def _linear(self, linear: Linear) -> kernel.LinearStruct:
        bias = None if linear.bias is None else self._address(linear.bias)
        return kernel.LinearStruct(linear.weight.data_ptr(), bias)

    def _address(self, vector: torch.Tensor) -> int:
        self._vectors.append(vector.detach().float().contiguous())
        return self._vectors[-1].data_ptr()
