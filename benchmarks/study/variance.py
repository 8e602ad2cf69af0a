"""The noise in a step's curation gradient, at the weights of the warm start."""

import math
import statistics
from collections.abc import Sequence
from pathlib import Path

import skillrise
from skillrise import preflight
from skillrise.config_reader import ConfigReader
from skillrise.runs.folder import RunFolder
from study.plans import PAPER, Study

STEPS = 16

Products = Sequence[Sequence[float]]


def gradients(study: Study, name: str, seed: int, out: Path) -> dict:
    """Plays steps without updating. Keeps the dot products of their gradients, and their cost."""
    import torch

    from skillrise.learner.update import Learner
    from skillrise.models.hardware import choose_hardware
    from skillrise.models.loading import load_policy
    from skillrise.rollouts import Rollouts

    start = study.overrides(PAPER, seed) | {"train.steps": 0}
    run = skillrise.train(study.config, out / f"warm-start-{seed}", start, resume=True)
    reader = ConfigReader.from_file(study.config).override(study.overrides(name, seed))
    found, tokens = [], []
    with preflight.open_plan(reader) as plan:
        config, train = plan.config, plan.config.train
        hardware = choose_hardware(config.model, RunFolder(run).manifest().dtype)
        policy = load_policy(config.model, hardware, seed, RunFolder(run).weights(0))
        learner = Learner(policy, config.learner)
        with Rollouts(plan, policy) as rollouts:
            for step in range(1, STEPS + 1):
                key, before = (seed, "train", step), rollouts.tokens_sampled
                sequences = plan.training_sequences(train.groups, key[:-1], step)
                agent = rollouts.agent(train.temperature)
                groups = rollouts.play_groups(agent, sequences, train.trials, key)
                samples = [sample for group in groups for sample in plan.method.credit(group)]
                tally = learner.backward([each for each in samples if each.call.role == "curate"])
                tokens.append(rollouts.tokens_sampled - before + tally.computed)
                parameters = policy.trained_parameters().values()
                found.append(torch.cat([each.grad.flatten() for each in parameters]))
    stacked = torch.stack(found).double()
    return {"products": (stacked @ stacked.T).tolist(), "tokens": tokens, "dtype": hardware.dtype}


def noise_to_signal(products: Products, steps: Sequence[int]) -> float:
    """Total variance over the squared mean. Different steps' products are free of the noise."""
    signal = statistics.fmean(products[a][b] for a in steps for b in steps if a != b)
    return statistics.fmean(products[a][a] for a in steps) / signal - 1 if signal > 0 else math.inf


def with_interval(products: Products) -> tuple[float, float, float]:
    """A 95% jackknife interval, taken on the inverse, which stays finite as the signal fades."""
    from scipy.stats import t

    steps = range(count := len(products))
    inverse = 1 / noise_to_signal(products, steps)
    without = [1 / noise_to_signal(products, [a for a in steps if a != out]) for out in steps]
    half = t.ppf(0.975, count - 1) * math.sqrt((count - 1) * statistics.pvariance(without))
    value, low, high = (
        1 / x if x > 0 else math.inf for x in (inverse, inverse + half, inverse - half)
    )
    return value, low, high
