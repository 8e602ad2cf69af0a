"""What Python needs to call `layer.c`, the decoder layer for a pass of a few tokens."""

import ctypes
import math
from ctypes import c_float, c_int64, c_void_p
from typing import Any

import torch

from skillrise.models.compiled.build import built


def _fields(kind: Any, names: str) -> list[tuple[str, Any]]:
    return [(name, kind) for name in names.split()]


class LinearStruct(ctypes.Structure):
    _fields_ = _fields(c_void_p, "weight bias")


class LayerStruct(ctypes.Structure):
    _fields_ = (
        _fields(LinearStruct, "project mix widen narrow")
        + _fields(c_void_p, "input_norm query_norm key_norm middle_norm keys values")
        + _fields(c_int64, "room window")
        + _fields(c_float, "scale epsilon")
    )


class PassStruct(ctypes.Structure):
    _fields_ = _fields(c_int64, "tokens longest threads") + _fields(
        c_void_p, "slots starts lengths cos sin hidden inputs outputs scores"
    )


def kernel_for(model: Any, dtype: torch.dtype) -> ctypes.CDLL | None:
    """The kernel for a Llama-like model, unless its widths are odd or GCC is missing."""
    config, head = model.config, model.get_decoder().layers[0].self_attn.head_dim
    common = math.gcd(16, config.hidden_size, config.intermediate_size, head)
    if common < 4:
        return None
    kernel = built(
        "layer.c",
        WIDTH=config.hidden_size,
        INNER=config.intermediate_size,
        HEAD=head,
        HEADS=config.num_attention_heads,
        KEY_HEADS=config.num_key_value_heads,
        MOST_LANES=common,
        NARROW=int(dtype == torch.bfloat16),
    )
    if kernel:
        layer, linear, work = map(ctypes.POINTER, (LayerStruct, LinearStruct, PassStruct))
        kernel.run_layer.argtypes = [layer, work]
        kernel.run_head.argtypes = [linear, c_int64, c_void_p, c_int64, c_int64, c_void_p]
    return kernel
