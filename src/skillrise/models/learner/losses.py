"""Loss terms, token by token. Pure: the learner sums them and divides by a count."""

from collections.abc import Callable
from dataclasses import dataclass

import torch

from skillrise.models.learner.config import LearnerConfig

_MAX_LOG_RATIO = 20.0  # keeps exp() from overflowing, and lies far beyond both clips


@dataclass(frozen=True)
class Tokens:
    logprobs: torch.Tensor
    old_logprobs: torch.Tensor
    """The log-probabilities under the weights from before the update."""
    entropy: torch.Tensor
    targets: torch.Tensor
    importance: torch.Tensor | float = 1.0
    """Corrects for a sampler that did not draw from `old_logprobs`."""
    reference_logprobs: torch.Tensor | None = None
    values: torch.Tensor | None = None
    old_values: torch.Tensor | None = None

    def only(self, indices: torch.Tensor) -> "Tokens":
        parts = (each[indices] if torch.is_tensor(each) else each for each in vars(self).values())
        return Tokens(*parts)


def truncated_importance(old: torch.Tensor, sampled: torch.Tensor, cap: float) -> torch.Tensor:
    """min(p_old / p_sampled, cap), from log-probabilities. It carries no gradient."""
    return (old - sampled).detach().exp().clamp(max=cap)


def aggregation(term: str, tokens: int, config: LearnerConfig) -> tuple[float, int]:
    """The weight of each token of a call with so many, and what it adds to the denominator."""
    if term != "policy" or config.aggregation == "token-mean" or not tokens:
        return 1.0, tokens
    return 1 / tokens if config.aggregation == "seq-mean-token-mean" else 1.0, 1


def policy_loss(tokens: Tokens, config: LearnerConfig) -> torch.Tensor:
    """PPO's clipped objective, with the dual clip on negative advantages."""
    advantage = tokens.targets
    ratio = (tokens.logprobs - tokens.old_logprobs).clamp(max=_MAX_LOG_RATIO).exp()
    gain = torch.minimum(ratio * advantage, ratio.clamp(*config.ratio_range) * advantage)
    gain = torch.where(advantage < 0, torch.maximum(gain, config.dual_clip * advantage), gain)
    if config.entropy_bonus:
        gain = gain + config.entropy_bonus * tokens.entropy
    if tokens.reference_logprobs is not None:
        gain = gain - config.kl_weight * divergence(tokens.logprobs, tokens.reference_logprobs)
    return -tokens.importance * gain


def divergence(logprobs: torch.Tensor, reference: torch.Tensor) -> torch.Tensor:
    """r - 1 - log r, with r = p_reference / p. Never negative; its mean is KL(p || reference)."""
    log_ratio = (reference - logprobs).clamp(max=_MAX_LOG_RATIO)
    return log_ratio.expm1() - log_ratio


def value_loss(tokens: Tokens, config: LearnerConfig) -> torch.Tensor:
    """Half the squared error, with no gain from moving further than the clip in one update."""
    values, old = tokens.values, tokens.old_values
    assert values is not None and old is not None
    clipped = old + (values - old).clamp(-config.value_clip, config.value_clip)
    errors = torch.maximum((values - tokens.targets).square(), (clipped - tokens.targets).square())
    return config.value_weight * errors / 2


def imitation_loss(tokens: Tokens, config: LearnerConfig) -> torch.Tensor:
    """Cross-entropy, weighted by the targets."""
    return -tokens.targets * tokens.logprobs


def distillation_loss(tokens: Tokens, config: LearnerConfig) -> torch.Tensor:
    """KL(p || teacher), where the targets are the teacher's log-probabilities.

    The ratio must keep its gradient. If it were detached, the gradient would be that of the KL in
    the other direction.
    """
    ratio = (tokens.logprobs - tokens.old_logprobs).clamp(max=_MAX_LOG_RATIO / 2).exp()
    estimate = tokens.importance * ratio * divergence(tokens.logprobs, tokens.targets)
    return config.distillation_weight * estimate


LOSS_TERMS: dict[str, Callable[[Tokens, LearnerConfig], torch.Tensor]] = {
    "policy": policy_loss,
    "imitation": imitation_loss,
    "value": value_loss,
    "distillation": distillation_loss,
}
