"""Times one step of the same calls in TRL's GRPOTrainer, as benchmarks/step.py does on a CPU."""

from importlib.util import find_spec
from pathlib import Path

import torch
from replay.work import Setup
from replay.workloads import Recorded

from on_gpu.measuring import Row
from on_gpu.work import Work


def measure_trl(model: Path, work: Work) -> Row:
    if not find_spec("trl"):
        return {"skipped": "trl is not installed"}
    if work.tuning != "lora":
        return {"skipped": "TRL is set up for LoRA only"}
    from replay import trl_peer

    # The paths sample all calls at once, so TRL gets them as one batch too.
    calls = [[Recorded(str(each.prompt), each.max_tokens, (0, 0), 0)] for each in work.requests()]
    setup = Setup(str(model), "bfloat16", torch.get_num_threads(), True)
    tuning = trl_peer.Tuning(work.trials, "generate")
    trl_peer.replay([calls[:2]], setup, tuning, work.device)  # warms up, as the paths do
    found = trl_peer.replay([calls], setup, tuning, work.device)
    return {"sample_seconds": found["sampling_seconds"], "update_seconds": found["update_seconds"]}
