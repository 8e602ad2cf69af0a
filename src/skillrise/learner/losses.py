"""Loss terms, token by token. Pure: the learner sums them and divides by a token count."""

from collections.abc import Callable
from dataclasses import dataclass

import torch

from skillrise.learner.config import LearnerConfig

_MAX_LOG_RATIO = 20.0  # exp() must not overflow; both clips have long since set in


@dataclass(frozen=True)
class Tokens:
    logprobs: torch.Tensor
    old_logprobs: torch.Tensor
    """Under the weights before the update."""
    entropy: torch.Tensor
    targets: torch.Tensor
    importance: torch.Tensor | float = 1.0
    """Corrects for a sampler that did not draw from `old_logprobs`."""


def truncated_importance(old: torch.Tensor, sampled: torch.Tensor, cap: float) -> torch.Tensor:
    """min(p_old / p_sampled, cap), from log-probabilities. It carries no gradient."""
    return (old - sampled).detach().exp().clamp(max=cap)


def policy_loss(tokens: Tokens, config: LearnerConfig) -> torch.Tensor:
    """PPO's clipped objective, with the dual clip on negative advantages."""
    advantage = tokens.targets
    ratio = (tokens.logprobs - tokens.old_logprobs).clamp(max=_MAX_LOG_RATIO).exp()
    gain = torch.minimum(
        ratio * advantage, ratio.clamp(1 - config.clip, 1 + config.clip) * advantage
    )
    gain = torch.where(advantage < 0, torch.maximum(gain, config.dual_clip * advantage), gain)
    if config.entropy_bonus:
        gain = gain + config.entropy_bonus * tokens.entropy
    return -tokens.importance * gain


def imitation_loss(tokens: Tokens, config: LearnerConfig) -> torch.Tensor:
    """Cross-entropy, weighted by the targets."""
    return -tokens.targets * tokens.logprobs


LOSS_TERMS: dict[str, Callable[[Tokens, LearnerConfig], torch.Tensor]] = {
    "policy": policy_loss,
    "imitation": imitation_loss,
}
