"""Checks equivalence, speed and memory on a GPU, with a random model of Qwen3-1.7B's shape.

    python benchmarks/gpu.py [--tuning full] [--tiny]

Rows in float32 are the reference. Each path reports three errors:

    sampler   the largest gap between its sampler's log-probabilities and its own learner's
    learner   the largest gap between its learner's and the reference's, on the same calls
    gradient  the norm of the gap to the reference's gradient, as a share of that gradient's norm

It downloads nothing, prints JSON last, and exits with 1 if a check fails.
"""

import argparse
import gc
import json
import random
import sys
import tempfile
import time
import traceback
from dataclasses import dataclass, replace
from string import ascii_lowercase
from unittest import mock

import torch
from transformers import AutoModelForCausalLM

from skillrise.errors import describe
from skillrise.learner.config import LearnerConfig
from skillrise.learner.packing import pack_rows, pack_trees
from skillrise.learner.scoring import score
from skillrise.learner.update import Learner
from skillrise.models.config import ModelConfig
from skillrise.models.flex import FlexMask
from skillrise.models.hardware import Hardware
from skillrise.models.loading import load_policy
from skillrise.models.tiny import tiny_config, tiny_tokenizer
from skillrise.pacing import Pacer
from skillrise.samplers.base import SamplerConfig
from skillrise.samplers.local import LocalSampler
from skillrise.types import Request, Sample

FLOAT32_TOLERANCE = 1e-3
# In bfloat16 the stock model is the yardstick: a path may err this many times as much as rows do.
BFLOAT16_FACTOR, BFLOAT16_CEILING = 3, 0.5
ERRORS = ("sampler", "learner", "gradient")
PATHS = ("rows", "blocks", "flex")

QWEN3_1_7B = {
    "vocab_size": 151936,
    "hidden_size": 2048,
    "intermediate_size": 6144,
    "num_hidden_layers": 28,
    "num_attention_heads": 16,
    "num_key_value_heads": 8,
    "head_dim": 128,
    "tie_word_embeddings": True,
    "initializer_range": 0.02,
}


@dataclass(frozen=True)
class Work:
    """One group, with lengths like ALFWorld's. The tokeniser makes a token of each letter."""

    device: str
    shape: dict
    trials: int = 8
    turns: int = 8
    rules: int = 300
    document: int = 500
    history: int = 60
    actions: int = 150
    reply: int = 32
    token_budget: int = 8192

    def requests(self):
        rng = random.Random(0)

        def text(length):
            return "".join(rng.choices(ascii_lowercase, k=length))

        rules = text(self.rules)
        for trial in range(self.trials):
            past = rules + text(self.document)
            for turn in range(self.turns):
                past += text(self.history)
                yield Request("solve", past + text(self.actions), (trial, turn), self.reply, 1.0)


FULL = Work("cuda", QWEN3_1_7B)
# Like the real one, this model can draw tokens that the tokeniser lacks.
TINY = Work("cpu", {"vocab_size": 512}, 2, 2, 100, 40, 10, 20, 4, 256)


class Variant:
    """One way to compute, loaded as training loads it."""

    def __init__(self, name, dtype, folder, work, tuning):
        config = ModelConfig(
            name=folder,
            tuning=tuning,
            layout="rows" if name == "rows" else "tree",
            token_budget=work.token_budget,
            gradient_checkpointing=True,
        )
        self.policy = load_policy(config, Hardware(work.device, dtype, 1))
        if name != "rows" and not self.policy.uses_tree:
            raise RuntimeError(f"the model fell back to rows: {self.policy.enable_tree()}")
        self.policy.flex = name == "flex"
        # A fresh adapter changes nothing, and gives half of its weights no gradient.
        generator = torch.Generator().manual_seed(1)
        for key, weight in self.policy.trained_parameters().items():
            if "lora_" in key:
                weight.data.copy_(0.01 * torch.randn(weight.shape, generator=generator))
        self.policy.version += 1
        # A wide clip, so that rounding cannot switch a token's gradient off.
        self.learner = Learner(self.policy, LearnerConfig(learning_rate=1e-6, clip=0.9))

    def sample(self, requests):
        pacer = Pacer()
        sampler = LocalSampler(self.policy, SamplerConfig(), pacer)
        calls = pacer.run(pacer.gather(map(sampler.sample, requests)))
        sampler.engine.clear()
        return [Sample.uniform(call, (-1.0) ** n) for n, call in enumerate(calls)]

    @torch.no_grad()
    def logprobs(self, samples):
        """In the order of `samples`, which packing changes."""
        policy, found = self.policy, {}
        packs = pack_trees(samples, policy.token_budget) if policy.uses_tree else pack_rows(samples)
        for pack in packs:
            lengths = [len(sample.call.chosen) for sample in pack.samples]
            parts = score(policy, pack).logprobs.cpu().split(lengths)
            found.update(zip(map(id, pack.samples), parts, strict=True))
        return torch.cat([found[id(sample)] for sample in samples])

    def gradient(self):
        return [weight.grad.cpu() for weight in self.policy.trained_parameters().values()]


def timed(device, job, *inputs):
    """The job's result, its seconds, and the GPU's peak memory in GiB."""
    if device == "cuda":
        torch.cuda.synchronize()
        torch.cuda.reset_peak_memory_stats()
    started, result, peak = time.perf_counter(), job(*inputs), None
    if device == "cuda":
        torch.cuda.synchronize()
        peak = torch.cuda.max_memory_allocated() / 2**30
    return result, time.perf_counter() - started, peak


def largest_gap(found, expected):
    return float((found - expected).abs().max())


def relative_gap(found, expected):
    gap = sum(float((a - b).square().sum()) for a, b in zip(found, expected, strict=True))
    return (gap / sum(float(each.square().sum()) for each in expected)) ** 0.5


def measure(path, work, reference):
    """The first path to be measured fills `reference`."""
    row, requests = {}, list(work.requests())
    path.sample(requests[:1])  # warms up
    own, row["sample_seconds"], row["sample_gib"] = timed(work.device, path.sample, requests)
    samples = reference.setdefault("samples", own)
    with mock.patch.object(FlexMask, "attend", autospec=True, side_effect=FlexMask.attend) as spy:
        path.logprobs(samples[:1])
    if spy.called != path.policy.flex:
        raise RuntimeError(f"FlexAttention was {'' if spy.called else 'not '}used")
    spy.reset_mock()  # it holds every layer's tensors

    drawn = torch.tensor([value for sample in own for value in sample.call.logprobs])
    row["sampler"] = largest_gap(drawn, path.logprobs(own))
    logprobs = path.logprobs(samples)
    row["learner"] = largest_gap(logprobs, reference.setdefault("logprobs", logprobs))
    if "control" not in reference:  # would these checks notice a token that sees the wrong text?
        reference["control"] = largest_gap(path.logprobs(with_other_text(samples)), logprobs)
    if work.device == "cuda" or not path.policy.flex:  # which has no backward pass on a CPU
        path.learner.backward(samples)  # compiles
        tally, *cost = timed(work.device, path.learner.backward, samples)
        row["update_seconds"], row["update_gib"] = cost
        row["tokens"], gradient = tally.computed, path.gradient()
        row["gradient"] = relative_gap(gradient, reference.setdefault("gradient", gradient))
    return row


def with_other_text(samples):
    """The first half of each prompt is reversed. Lengths and the latest text stay."""

    def changed(ids):
        return ids[: len(ids) // 2][::-1] + ids[len(ids) // 2 :]

    return [
        replace(s, call=replace(s.call, prompt_ids=changed(s.call.prompt_ids))) for s in samples
    ]


def failures(rows, control, device):
    """Comparisons are written so that NaN fails."""
    stock = rows["bfloat16 rows"]
    for name, row in rows.items():
        if "error" in row:
            yield f"{name}: {row['error']}"
        for kind in (kind for kind in ERRORS if kind in row):
            limit = FLOAT32_TOLERANCE
            if name.startswith("bfloat16"):
                yardstick = stock.get("gradient" if kind == "gradient" else "learner", 0)
                limit = min(BFLOAT16_FACTOR * yardstick, BFLOAT16_CEILING)
            if not row[kind] <= limit:
                yield f"{name}: the {kind} error is {row[kind]:.2g}, over {limit:.2g}"
    if not control > 10 * FLOAT32_TOLERANCE:
        yield f"a wrong prompt moves log-probabilities by only {control:.2g}, so this proves little"
    if device == "cuda" and not speedup(rows, "update") > 1:
        yield "the update with FlexAttention is no faster than with rows"


def speedup(rows, part):
    slow, fast = (rows[f"bfloat16 {name}"].get(f"{part}_seconds") for name in ("rows", "flex"))
    return slow / fast if slow and fast else 0.0


def save_random_model(work, folder):
    """In bfloat16, so that both dtypes load the very same weights."""
    torch.manual_seed(0)
    with torch.device(work.device):
        config = tiny_config("qwen3", **work.shape)
        AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).save_pretrained(folder)
    tiny_tokenizer().save_pretrained(folder)


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--tuning", choices=("lora", "full"), default="lora")
    parser.add_argument("--tiny", action="store_true", help="the same code, tiny and on the CPU")
    args = parser.parse_args(argv)
    if not (args.tiny or torch.cuda.is_available()):
        parser.error("PyTorch finds no CUDA device. Add --tiny to try the command on the CPU.")
    work, rows, reference = TINY if args.tiny else FULL, {}, {}
    with tempfile.TemporaryDirectory() as folder:
        save_random_model(work, folder)
        for dtype, name in ((dtype, name) for dtype in ("float32", "bfloat16") for name in PATHS):
            gc.collect()  # or the last path's model would count towards this one's memory
            try:
                row = measure(Variant(name, dtype, folder, work, args.tuning), work, reference)
            except Exception as error:
                if not rows:  # without the reference there is nothing to compare
                    raise
                traceback.print_exc()
                row = {"error": describe(error)}
            rows[f"{dtype} {name}"] = row
            shown = (f"{key} {value:.3g}" for key, value in row.items() if type(value) is float)
            print(f"{dtype} {name}: {', '.join(shown)}", flush=True)
    failed = list(failures(rows, reference["control"], work.device))
    print("\n".join(f"FAILED {each}" for each in failed) or "Every check passed.")
    result = {
        "device": "cpu" if args.tiny else torch.cuda.get_device_name(),
        "torch": torch.__version__,
        "tuning": args.tuning,
        "paths": rows,
        "wrong_prompt_gap": reference["control"],
        "speedup_vs_rows": {part: speedup(rows, part) or None for part in ("sample", "update")},
        "failures": failed,
    }
    print(json.dumps(result))
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
