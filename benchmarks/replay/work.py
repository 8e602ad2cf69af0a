"""What every trainer is given, and what it reports."""

import resource
import sys
from dataclasses import dataclass
from pathlib import Path

from replay.workloads import Recorded, Workload


@dataclass(frozen=True)
class Setup:
    model: str
    dtype: str
    threads: int
    gradient_checkpointing: bool
    lora_rank: int = 16
    lora_alpha: float = 32.0
    learning_rate: float = 1e-5


def calls_of(workload: Workload) -> list[Recorded]:
    return [call for group in workload for trial in group for call in trial]


def peak_gib() -> float:
    """On Linux, getrusage would count the peak of the process that started this one."""
    if (status := Path("/proc/self/status")).exists():
        return int(status.read_text().partition("VmHWM:")[2].split()[0]) / 2**20
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / (2**30 if sys.platform == "darwin" else 2**20)
