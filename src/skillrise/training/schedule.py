"""The learning rate of each step of reinforcement learning. Pure."""

import math
from collections.abc import Sequence

from skillrise.runtime.config import RunConfig


def rate_scale(config: RunConfig, tokens: Sequence[int]) -> float:
    """The share of the learning rate in the next step, from the `tokens` of each step so far.

    A decay would reach its final share just after the last step, so that no step is wasted.
    """
    learner, train, step = config.learner, config.train, len(tokens) + 1
    if step <= learner.warmup_steps:
        return step / learner.warmup_steps
    by_steps = (step - 1 - learner.warmup_steps) / (train.steps - learner.warmup_steps)
    warming = sum(tokens[: learner.warmup_steps])
    done = max(by_steps, (sum(tokens) - warming) / ((train.max_tokens or math.inf) - warming))
    left = {"constant": 1.0, "linear": 1 - done, "cosine": (1 + math.cos(math.pi * done)) / 2}
    return 1 - (1 - learner.final_rate_share) * (1 - left[learner.schedule])
