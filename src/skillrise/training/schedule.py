"""The learning rate of each step of reinforcement learning. Pure."""

import math

from skillrise.runtime.config import RunConfig


def rate_scale(config: RunConfig, step: int, tokens: int) -> float:
    """The share of the learning rate at `step`, from 1, after `tokens` have been computed.

    A decay would reach its final share just after the last step, so that no step is wasted.
    """
    learner, train = config.learner, config.train
    if step <= learner.warmup_steps:
        return step / learner.warmup_steps
    by_steps = (step - 1 - learner.warmup_steps) / (train.steps - learner.warmup_steps)
    done = max(by_steps, tokens / (train.max_tokens or math.inf))
    left = {"constant": 1.0, "linear": 1 - done, "cosine": (1 + math.cos(math.pi * done)) / 2}
    return 1 - (1 - learner.final_rate_share) * (1 - left[learner.schedule])
