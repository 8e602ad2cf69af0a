"""Compiles a kernel for this processor."""

import ctypes
import subprocess
import tempfile
from functools import cache
from pathlib import Path

import torch

OVERHANG = 64
"""The kernels write up to this many numbers past the end of a row of scores."""

_COMPILE = ("gcc", "-O2", "-march=native", "-fopenmp", "-fno-math-errno", "-shared", "-fPIC")
_SECONDS = 60
_NUMBERS_FOR_A_THREAD = 2**16


@cache
def built(source: str, **constants: int) -> ctypes.CDLL | None:
    # Nothing is kept on disk, where a node with another processor could find it.
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder) / "kernel.so"
        constants["OVERHANG"] = OVERHANG
        defined = [f"-D{name}={value}" for name, value in constants.items()]
        command = [*_COMPILE, *defined, str(Path(__file__).with_name(source)), "-o", str(library)]
        try:
            subprocess.run(command, check=True, capture_output=True, timeout=_SECONDS)
            return ctypes.CDLL(str(library))
        except (OSError, subprocess.SubprocessError):
            return None


def floats(*shape: int) -> torch.Tensor:
    """Room for a kernel to write in, whatever PyTorch's default dtype and device are."""
    return torch.empty(shape, dtype=torch.float32, device="cpu")


def threads_for(numbers: int) -> int:
    """With little to do, threads would mostly wait for each other, above all on a busy machine."""
    return min(torch.get_num_threads(), 1 + numbers // _NUMBERS_FOR_A_THREAD)
