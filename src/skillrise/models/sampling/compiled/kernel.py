"""Compiles `layer.c` for one model's shape and this processor."""

import ctypes
import math
import subprocess
import tempfile
from ctypes import c_float, c_int64, c_void_p
from functools import cache
from pathlib import Path
from typing import Any

import torch

_COMPILE = ("gcc", "-O2", "-march=native", "-fopenmp", "-fno-math-errno", "-shared", "-fPIC")
_SECONDS = 60


def _fields(kind: Any, names: str) -> list[tuple[str, Any]]:
    return [(name, kind) for name in names.split()]


class Linear(ctypes.Structure):
    _fields_ = _fields(c_void_p, "weight bias")


class Layer(ctypes.Structure):
    _fields_ = (
        _fields(Linear, "project mix widen narrow")
        + _fields(c_void_p, "input_norm query_norm key_norm middle_norm keys values")
        + _fields(c_int64, "room window")
        + _fields(c_float, "scale epsilon")
    )


class Pass(ctypes.Structure):
    _fields_ = _fields(c_int64, "tokens longest threads") + _fields(
        c_void_p, "slots starts lengths cos sin hidden inputs outputs scores"
    )


def kernel_for(model: Any, dtype: torch.dtype) -> ctypes.CDLL | None:
    """The kernel for a Llama-like model. Without GCC or for odd widths, PyTorch does the work."""
    config, head = model.config, model.get_decoder().layers[0].self_attn.head_dim
    common = math.gcd(16, config.hidden_size, config.intermediate_size, head)
    if common < 4:
        return None
    return _compiled(
        WIDTH=config.hidden_size,
        INNER=config.intermediate_size,
        HEAD=head,
        HEADS=config.num_attention_heads,
        KEY_HEADS=config.num_key_value_heads,
        COMMON=common,
        NARROW=int(dtype == torch.bfloat16),
    )


@cache
def _compiled(**constants: int) -> ctypes.CDLL | None:
    # Nothing is kept on disk, where a node with another processor could find it.
    with tempfile.TemporaryDirectory() as folder:
        source, library = Path(__file__).with_name("layer.c"), Path(folder) / "layer.so"
        defined = [f"-D{name}={value}" for name, value in constants.items()]
        try:
            command = [*_COMPILE, *defined, str(source), "-o", str(library)]
            subprocess.run(command, check=True, capture_output=True, timeout=_SECONDS)
            kernel = ctypes.CDLL(str(library))
        except (OSError, subprocess.SubprocessError):
            return None
    layer, linear, work = map(ctypes.POINTER, (Layer, Linear, Pass))
    kernel.run_layer.argtypes = [layer, work]
    kernel.run_head.argtypes = [linear, c_int64, c_void_p, c_int64, c_int64, c_void_p]
    return kernel
