"""Samples for the tests of many ranks, and what a learner made of them, read from its files."""

import random

import torch
from safetensors.torch import load_file

from skillrise.types import Call, Sample


def samples(count, seed=0, advantages=(1.0, -2.0, 0.5, 0.0)):
    """Of unequal lengths, with a common trunk, and with log-probabilities near a tiny model's."""
    rng, made = random.Random(seed), []
    for n in range(count):
        prompt = (5, 6, 7, *rng.choices(range(258), k=rng.randrange(1, 20)))
        ids = tuple(rng.choices(range(258), k=rng.randrange(1, 9)))
        logprobs, allowed = (-6.0,) * len(ids), (None,) * len(ids)
        call = Call("solve", "", "", prompt_ids=prompt, ids=ids, logprobs=logprobs, allowed=allowed)
        made.append(Sample.uniform(call, advantages[n % len(advantages)]))
    return made


def save(learner, folder):
    folder.mkdir(exist_ok=True)
    learner.save_weights(folder)
    learner.save_optimizer(folder)
    return folder


def stored(folder, kind):
    """One vector of "weights", or of an entry of AdamW's. After one step, "exp_avg" is a tenth
    of the gradient."""
    pattern = "*model.safetensors" if kind == "weights" else "optimizer*"
    files = [load_file(file) for file in sorted(folder.glob(pattern))]
    keys = [key for key in sorted(files[0]) if kind == "weights" or key.endswith(f"/{kind}")]
    return torch.cat([file[key].flatten() for key in keys for file in files])


def assert_same_checkpoint(found, expected, tolerance=1e-4):
    for kind in ("exp_avg", "exp_avg_sq", "weights"):
        ours, theirs = stored(found, kind), stored(expected, kind)
        assert ours.dtype == torch.float32
        assert (ours - theirs).norm() < tolerance * theirs.norm(), kind
