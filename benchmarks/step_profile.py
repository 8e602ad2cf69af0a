"""Where the quick step's time goes, and the least that this machine could need for each part.

    python benchmarks/step_profile.py [--store step-profile]

A pass of a few tokens must read the weights and its streams' cache, at the rate at which PyTorch
sums a large tensor. All else must do its useful arithmetic, at the rate of large square products.
"""

import argparse
import json
import statistics
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from unittest.mock import patch

import torch
from replay import ours
from replay.apart import machine, store
from replay.arithmetic import product_rate, update_flops
from replay.work import Setup
from step import record

from skillrise.models.config import ModelConfig
from skillrise.models.hardware import choose_hardware
from skillrise.models.learner.config import LearnerConfig
from skillrise.models.learner.packing import pack_trees
from skillrise.models.learner.update import Learner
from skillrise.models.sampling import engines
from skillrise.types import Sample

OPERATIONS = {"aten::mm": "weights", "aten::addmm_": "weights", "aten::bmm": "attention"}


def read_rate() -> float:
    large, times = torch.ones(2**27), []
    for _ in range(30):
        started = time.perf_counter()
        large.sum()
        times.append(time.perf_counter() - started)
    return large.nbytes / statistics.median(times)


def sampling(policy, workload, rates: dict) -> tuple[list, dict]:
    config, size, logits = policy.model.config, policy.dtype.itemsize, engines.TreeEngine._logits
    weights = sum(each.numel() for each in policy.model.parameters() if not each.requires_grad)
    in_layers = weights - config.vocab_size * config.hidden_size
    head = config.num_hidden_layers * config.head_dim
    seconds, least = Counter(), Counter()

    def timed(engine, tree, rows):
        started, found = time.perf_counter(), logits(engine, tree, rows)
        kind = "decoding" if engines._is_small(tree.branches) else "prompts"
        seconds[kind] += time.perf_counter() - started
        if kind == "decoding":
            slots = len({slot for branch in tree.branches for slot in branch.path.tolist()})
            cache = 2 * head * config.num_key_value_heads * slots
            least[kind] += (weights + cache) * size / rates["bytes"]
        else:
            seen = [n + 1 for each in tree.branches for n in range(each.start, len(each.path))]
            flops = 2 * in_layers * len(seen) + 4 * head * config.num_attention_heads * sum(seen)
            least[kind] += flops / rates["flops"]
        return found

    with patch.object(engines.TreeEngine, "_logits", timed):
        started, (calls, _) = time.perf_counter(), ours.sample(policy, workload)
    seconds["other"] = time.perf_counter() - started - seconds.total()
    return calls, {"seconds": seconds, "least": least}


def update(policy, calls, rank: int, rates: dict) -> dict:
    """The profiler slows a step, so it gives only the shares of the one before it."""
    learner = Learner(policy, LearnerConfig(learning_rate=1e-5))
    samples = [Sample.uniform(call, (-1.0) ** n) for n, call in enumerate(calls)]
    started, _ = time.perf_counter(), learner.backward(samples)
    whole, parts = time.perf_counter() - started, Counter()
    with torch.profiler.profile() as trace:
        learner.backward(samples)
    for event in trace.key_averages():
        parts[OPERATIONS.get(event.key, "other")] += event.self_cpu_time_total
    flops = update_flops(policy.model.config, rank, pack_trees(samples, sys.maxsize))
    seconds = {name: whole * part / parts.total() for name, part in parts.items()}
    return {"seconds": seconds, "least": flops / rates["flops"]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--data", type=Path, help="ALFWorld's games: a folder or a tar archive")
    parser.add_argument("--store", metavar="NAME", help="write benchmarks/results/NAME.json")
    parser.set_defaults(quick=True, seed=0, model=ModelConfig().name)
    args, hardware = parser.parse_args(), choose_hardware(ModelConfig(device="cpu"))
    with tempfile.TemporaryDirectory() as folder:
        args.out = Path(folder)
        workload = record("alfworld", args)
    setup = Setup(args.model, hardware.dtype, hardware.threads, False)
    policy = ours.load(setup, "tree")
    rates = {"flops": product_rate(setup.dtype), "bytes": read_rate()}
    calls, sampled = sampling(policy, workload, rates)
    figures = {"machine": machine(), "dtype": setup.dtype, "rates": rates, "sampling": sampled}
    figures["update"] = update(policy, calls, setup.lora_rank, rates)
    if args.store:
        store(args.store, figures)
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
