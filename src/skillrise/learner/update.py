"""One optimiser step for each minibatch."""

import math
import statistics
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import torch

from skillrise.errors import Diverged
from skillrise.learner.config import LearnerConfig
from skillrise.learner.losses import LOSS_TERMS, Tokens, truncated_importance
from skillrise.learner.optimizer_files import read_rows, write_shard
from skillrise.learner.packing import Pack, minibatches, pack_rows, pack_trees
from skillrise.learner.scoring import score
from skillrise.models.policy import Policy
from skillrise.types import Sample


@dataclass
class Tally:
    """Sums over the tokens of one minibatch that went through the model."""

    loss: float = 0.0
    grad_norm: float = 0.0
    computed: int = 0
    scored: int = 0
    gap: float = 0.0
    entropy: float = 0.0
    clipped: int = 0
    truncated: int = 0


@dataclass(frozen=True)
class Pass:
    """One forward and backward pass, and its place in the minibatch's loss."""

    pack: Pack
    term: str
    denominator: int
    old_logprobs: torch.Tensor | None = None


class Learner:
    def __init__(
        self, policy: Policy, config: LearnerConfig, importance_cap: float | None = None
    ) -> None:
        """`importance_cap` says that the calls' log-probabilities are a server's, not ours."""
        self._cap = importance_cap
        self._policy, self._parameters = policy, policy.trained_parameters()
        self.restart(config)

    def restart(self, config: LearnerConfig) -> None:
        assert config.learning_rate is not None
        self._config, self._rate = config, config.learning_rate
        self._optimizer = torch.optim.AdamW(
            self._parameters.values(), lr=config.learning_rate, weight_decay=config.weight_decay
        )

    def update(self, groups: Sequence[Sequence[Sample]]) -> dict[str, float]:
        """One epoch over a step's samples."""
        plans = [self._plan(batch) for batch in minibatches(groups, self._config.minibatch_calls)]
        if self._cap:  # the first minibatch meets the old weights in its own pass
            plans[1:] = [[self._with_old_logprobs(each) for each in plan] for plan in plans[1:]]
        tallies = [self._descend(self._backward(plan)) for plan in plans] or [Tally()]
        first, scored = tallies[0], max(sum(tally.scored for tally in tallies), 1)
        return {
            "loss": statistics.fmean(tally.loss for tally in tallies),
            "grad_norm": statistics.fmean(tally.grad_norm for tally in tallies),
            "entropy": sum(tally.entropy for tally in tallies) / scored,
            "clipped_share": sum(tally.clipped for tally in tallies) / scored,
            "truncated_share": sum(tally.truncated for tally in tallies) / scored,
            # Only the first minibatch meets the weights before the update.
            "sampler_gap": first.gap / max(first.scored, 1),
            "tokens_trained": sum(tally.computed for tally in tallies),
        }

    def imitate(self, samples: Sequence[Sample], rate_scale: float) -> float:
        return self.step(samples, rate_scale).loss

    def step(self, samples: Sequence[Sample], rate_scale: float = 1.0) -> Tally:
        return self._descend(self.backward(samples), rate_scale)

    def backward(self, samples: Sequence[Sample]) -> Tally:
        """Leave the gradient of the minibatch's loss on the parameters."""
        return self._backward(self._plan(samples))

    def output_is_finite(self) -> bool:
        return self._policy.output_is_finite()

    def save_weights(self, folder: Path) -> None:
        self._policy.save(folder)

    def save_optimizer(self, folder: Path) -> None:
        write_shard(folder, 0, 1, self._optimizer_state())

    def load_optimizer(self, folder: Path) -> None:
        rows = {name: range(len(parameter)) for name, parameter in self._parameters.items()}
        self._set_optimizer_state(read_rows(folder, rows))

    def _optimizer_state(self) -> dict[str, torch.Tensor]:
        return {
            f"{name}/{entry}": value
            for name, parameter in self._parameters.items()
            for entry, value in self._optimizer.state.get(parameter, {}).items()
        }

    def _set_optimizer_state(self, state: dict[str, dict[str, torch.Tensor]]) -> None:
        index_of = {name: index for index, name in enumerate(self._parameters)}
        numbered = {index_of[name]: entries for name, entries in state.items()}
        self._optimizer.load_state_dict(self._optimizer.state_dict() | {"state": numbered})

    def _plan(self, samples: Sequence[Sample]) -> list[Pass]:
        # Counted before skipping and packing, so that neither can change the objective.
        denominators = Counter[str]()
        for sample in samples:
            denominators[sample.term] += len(sample.call.chosen)
        samples = [sample for sample in samples if sample.call.chosen]
        if not self._config.entropy_bonus:  # entropy needs every call; the other terms do not
            samples = [sample for sample in samples if any(sample.targets)]
        return [
            Pass(pack, term, denominator)
            for term, denominator in denominators.items()
            for pack in self._pack([sample for sample in samples if sample.term == term])
        ]

    def _pack(self, samples: Sequence[Sample]) -> list[Pack]:
        if self._policy.uses_tree:
            return pack_trees(samples, self._policy.token_budget)
        return pack_rows(samples)

    @torch.no_grad()
    def _with_old_logprobs(self, work: Pass) -> Pass:
        return replace(work, old_logprobs=score(self._policy, work.pack).logprobs)

    def _backward(self, plan: Sequence[Pass]) -> Tally:
        # Zeros, not None: a minibatch that is skipped whole must still be AdamW's step.
        for parameter in self._parameters.values():
            parameter.grad = torch.zeros_like(parameter)
        tally = Tally()
        for work in plan:
            self._run(work, tally)
        return tally

    def _run(self, work: Pass, tally: Tally) -> None:
        scores = score(self._policy, work.pack, train_entropy=bool(self._config.entropy_bonus))
        draws = [(sample, index) for sample in work.pack.samples for index in sample.call.chosen]
        as_tensor = scores.logprobs.new_tensor
        sampled = as_tensor([sample.call.logprobs[index] for sample, index in draws])
        targets = as_tensor([sample.targets[index] for sample, index in draws])
        tokens = Tokens(scores.logprobs, sampled, scores.entropy, targets)
        now = scores.logprobs.detach()
        if self._cap:
            old = now if work.old_logprobs is None else work.old_logprobs
            importance = truncated_importance(old, sampled, self._cap)
            tokens = replace(tokens, old_logprobs=old, importance=importance)
            tally.truncated += int((old - sampled > math.log(self._cap)).sum())
        loss = LOSS_TERMS[work.term](tokens, self._config).sum() / work.denominator
        loss.backward()  # type: ignore[no-untyped-call]

        ratio = (now - tokens.old_logprobs).exp()
        tally.loss += float(loss.detach())
        tally.computed += work.pack.tokens
        tally.scored += len(draws)
        tally.gap += float((now - sampled).abs().sum())
        tally.entropy += float(scores.entropy.detach().sum())
        tally.clipped += int(((ratio - 1).abs() > self._config.clip).sum())

    def _descend(self, tally: Tally, rate_scale: float = 1.0) -> Tally:
        tally.grad_norm = float(self._clip_gradient())
        if not (math.isfinite(tally.loss) and math.isfinite(tally.grad_norm)):
            raise Diverged(
                f"the loss is not finite (loss {tally.loss:g}, gradient norm {tally.grad_norm:g})"
            )
        self._optimizer.param_groups[0]["lr"] = self._rate * rate_scale
        self._optimizer.step()
        self._optimizer.zero_grad()
        self._policy.version += 1
        if not self._weights_are_finite():
            raise Diverged("the updated weights are not finite")
        return tally

    def _clip_gradient(self) -> torch.Tensor:
        return torch.nn.utils.clip_grad_norm_(self._parameters.values(), self._config.max_grad_norm)

    def _weights_are_finite(self) -> bool:
        return all(parameter.isfinite().all() for parameter in self._parameters.values())
