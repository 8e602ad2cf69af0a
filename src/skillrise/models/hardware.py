"""Chooses the device, the compute dtype and the number of threads."""

import ctypes
import platform
import time
from dataclasses import dataclass
from functools import cache

import torch

from skillrise.errors import InputError
from skillrise.models.config import ModelConfig

# bf16 rounds more and pays for casts, so it must be clearly faster to be chosen.
_BF16_MARGIN = 1.5
_MEASURING_SECONDS = 0.4
_MALLOC_OPTIONS = {-1: 2**31 - 1, -4: 0}  # M_TRIM_THRESHOLD and M_MMAP_MAX


@dataclass(frozen=True)
class Hardware:
    device: str
    dtype: str
    threads: int

    def __str__(self) -> str:
        threads = f", {self.threads} thread{'s' * (self.threads > 1)}"
        return f"{self.device}, {self.dtype}{threads if self.device == 'cpu' else ''}"


def choose_device(wanted: str) -> str:
    present = {
        "cuda": torch.cuda.is_available(),
        "mps": torch.backends.mps.is_available(),
        "cpu": True,
    }
    if wanted == "auto":
        return next(device for device, found in present.items() if found)
    if not present[wanted]:
        raise InputError(f'model.device: PyTorch finds no {wanted} device here. Use "auto".')
    return wanted


def choose_hardware(config: ModelConfig, stored_dtype: str | None = None) -> Hardware:
    """Also sets PyTorch's thread count. A run keeps the dtype that it started with."""
    if config.threads:
        torch.set_num_threads(config.threads)
    device = choose_device(config.device)
    dtype = stored_dtype or config.dtype
    if dtype == "auto":
        dtype = "bfloat16" if _bf16_pays(device) else "float32"
    return Hardware(device, dtype, torch.get_num_threads())


def prepare_process(device: str) -> None:
    """Sets what holds for a whole process that computes on this device."""
    if device == "cuda":
        # cuDNN plans anew for each shape, and ours seldom repeat. This is no context manager,
        # because a checkpointed layer runs again in the backward pass, and needs the same kernel.
        torch.backends.cuda.enable_cudnn_sdp(False)
    # Returning big blocks to the system would cost page faults in each pass.
    elif device == "cpu" and platform.libc_ver()[0] == "glibc":
        for option, value in _MALLOC_OPTIONS.items():
            ctypes.CDLL(None).mallopt(option, value)


@cache
def _bf16_pays(device: str) -> bool:
    if device != "cpu":
        return device == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
    # Alternate the dtypes for a while, because a shared machine can stall a short measurement.
    rounds: list[list[float]] = []
    deadline = time.perf_counter() + _MEASURING_SECONDS
    while len(rounds) < 4 or time.perf_counter() < deadline:
        rounds.append([_product_seconds(dtype) for dtype in (torch.float32, torch.bfloat16)])
    wide, narrow = map(min, zip(*rounds, strict=True))
    return bool(wide > _BF16_MARGIN * narrow)


def _product_seconds(dtype: torch.dtype) -> float:
    inputs, weights = torch.ones(256, 512, dtype=dtype), torch.ones(1024, 512, dtype=dtype)
    started = time.perf_counter()
    torch.nn.functional.linear(inputs, weights)
    return time.perf_counter() - started
