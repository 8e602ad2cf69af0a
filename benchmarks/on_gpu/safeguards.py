"""Which kernels really run, and what happens when the card is full."""

from pathlib import Path

import torch
from torch.profiler import ProfilerActivity, profile

from on_gpu.measuring import Row, largest_gap, timed
from on_gpu.paths import Variant
from on_gpu.work import Work
from skillrise.models.flex_probe import switch_to_flex
from skillrise.models.llama import _normed
from skillrise.models.out_of_memory import OutOfMemory


def measure_kernels(model: Path, work: Work) -> Row:
    path = Variant("bfloat16", "blocks", model, work)
    policy, row = path.policy, {}
    with profile(activities=[ProfilerActivity.CPU]) as trace:
        path.sample(list(work.requests())[:2])
    row["attention"] = sorted({e.key for e in trace.key_averages() if "attention" in e.key})

    norm = policy.model.get_decoder().norm
    states = torch.randn(64, len(norm.weight), device=policy.device, dtype=policy.dtype)
    with policy.autocast():
        learned = _normed(norm, states).detach()
        with torch.no_grad():
            sampled = _normed(norm, states)
    row["norm_dtypes"] = sorted({str(learned.dtype), str(sampled.dtype)})
    row["norm_gap"] = largest_gap(sampled.float(), learned.float())
    row["flex_notice"], row["flex_probe_seconds"], _ = timed(work.device, switch_to_flex, policy)
    return row


def measure_full_card(model: Path, work: Work) -> Row:
    """Leaves an update no room, and expects a message in place of a traceback."""
    if work.device != "cuda":
        return {"skipped": "it needs a GPU"}
    path = Variant("bfloat16", "blocks", model, work)
    samples = path.sample(list(work.requests())[:2])
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction(
        torch.cuda.memory_reserved() / torch.cuda.mem_get_info()[1]
    )
    try:
        path.learner.update([samples])
    except OutOfMemory as error:
        return {"message": str(error)}
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    return {"error": "an update fitted into a card with no room"}
