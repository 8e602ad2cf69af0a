"""Estimates the memory and disk that tensors take, from the model's shape alone."""

import math
from dataclasses import dataclass, replace

import torch

from skillrise.common.scale_config import ScaleConfig
from skillrise.models.hardware import choose_hardware
from skillrise.models.learner.packing import tree_limit
from skillrise.models.learner.scoring import CHUNK_LOGITS, CHUNK_LOGITS_ELSEWHERE
from skillrise.models.policy import Policy
from skillrise.runtime.config import RunConfig
from skillrise.training.dry_run.rehearsal import StepTokens

_FP32 = 4


@dataclass(frozen=True)
class Shape:
    trained: int
    frozen: int
    layers: int
    hidden: int
    inner: int
    queries: int
    keys: int
    """`queries` and `keys` are widths, summed over all heads."""
    vocabulary: int
    number_bytes: int
    """The size of one number in the compute dtype."""

    @property
    def weight_bytes(self) -> int:
        return self.trained * _FP32 + self.frozen * self.number_bytes

    @classmethod
    def of(cls, policy: Policy) -> "Shape":
        config = policy.model.config.get_text_config()
        hidden, heads = config.hidden_size, getattr(config, "num_attention_heads", 1)
        head = getattr(config, "head_dim", None) or hidden // heads
        inner = getattr(config, "intermediate_size", None)
        trained = sum(each.numel() for each in policy.trained_parameters().values())
        return cls(
            trained=trained,
            frozen=sum(each.numel() for each in policy.model.parameters()) - trained,
            layers=config.num_hidden_layers,
            hidden=hidden,
            inner=inner if isinstance(inner, int) else 4 * hidden,
            queries=heads * head,
            keys=(getattr(config, "num_key_value_heads", None) or heads) * head,
            vocabulary=config.vocab_size,
            number_bytes=policy.dtype.itemsize,
        )


@dataclass(frozen=True)
class Process:
    name: str
    weights: float
    gradients: float = 0
    optimiser: float = 0
    activations: float = 0
    cache: float = 0

    @property
    def peak(self) -> float:
        """The cache is dropped before the update, and the gradients after it."""
        return self.weights + self.optimiser + max(self.gradients + self.activations, self.cache)


def is_for_gpu(config: RunConfig) -> bool:
    """A config with Ray learners or servers counts as one for a GPU, even if none is here."""
    device, scale = config.model.device, config.scale
    scaled = bool(scale.learners or scale.samples_remotely)
    return device == "cuda" or (device == "auto" and (scaled or torch.cuda.is_available()))


def compute_dtype(config: RunConfig) -> str:
    if is_for_gpu(config):
        return "bfloat16" if config.model.dtype == "auto" else config.model.dtype
    return choose_hardware(config.model.model_copy(update={"device": "cpu"})).dtype


def tokens_in_a_pass(config: RunConfig, step: StepTokens | None) -> int:
    agent, model = config.agent, config.model
    longest = step.longest_call if step else agent.local_prompt_tokens + agent.max_solve_tokens
    return tree_limit(model.token_budget, longest) if model.layout == "tree" else longest


def activation_bytes(shape: Shape, tokens: int, checkpointing: bool, chunk_logits: int) -> int:
    """What a pass through Llama-like layers keeps for its backward pass, and a chunk of logits."""
    widths = 4 * shape.hidden + 3 * shape.inner + 3 * shape.queries + 4 * shape.keys
    layer = tokens * widths * shape.number_bytes
    kept = shape.layers * (tokens * shape.hidden * _FP32 if checkpointing else layer)
    recomputed = 2 * layer  # with its by-products and their gradients
    return kept + recomputed + 4 * min(tokens * shape.vocabulary, chunk_logits) * _FP32


def processes(config: RunConfig, shape: Shape, step: StepTokens | None) -> list[Process]:
    """The learner, followed by the sampler or server if that is a separate process."""
    scale, narrow, total = config.scale, shape.number_bytes, shape.trained + shape.frozen
    chunk = CHUNK_LOGITS_ELSEWHERE if is_for_gpu(config) else CHUNK_LOGITS["cpu"]
    tokens, checkpointing = tokens_in_a_pass(config, step), config.model.gradient_checkpointing
    activations: float = activation_bytes(shape, tokens, checkpointing, chunk)
    # FSDP gathers the embedding and two layers at a time, with their gradients.
    if scale.learners:
        gathered = shape.vocabulary * shape.hidden + 2 * total / shape.layers
        activations += gathered * (narrow + _FP32 * shape.trained / total)
    elif narrow < _FP32:  # autocast's copy of the trained weights
        activations += shape.trained * narrow
    weights, ranks = shape.weight_bytes, max(scale.learners, 1)
    learner = Process(
        "each learner" if scale.learners else "learner",
        weights=weights / ranks,
        gradients=shape.trained * _FP32 / ranks,
        optimiser=(2 + bool(config.learner.kl_weight)) * shape.trained * _FP32 / ranks,
        activations=activations,
    )
    cache = _cached_tokens(config, step) * 2 * shape.layers * shape.keys * narrow
    if scale.samples_remotely:
        return [learner, Process("each server", total * narrow, cache=cache)]
    if config.sampler.merge_weights and not is_for_gpu(config):
        cache += total * narrow
    if scale.learners:
        return [learner, Process("sampler", weights, cache=cache)]
    return [replace(learner, name="this process", cache=cache)]


def _cached_tokens(config: RunConfig, step: StepTokens | None) -> float:
    at_once = min(config.env.workers, config.train.groups * config.train.trials)
    call = step.row_tokens / max(step.calls, 1) if step else config.agent.local_prompt_tokens
    if config.scale.samples_remotely:
        return call * at_once / (len(config.scale.servers) or config.scale.own_servers)
    limit = config.sampler.cache_tokens
    lanes = min(call * min(at_once, config.sampler.max_batch), 2 * limit)
    return min(limit, step.row_tokens if step else limit) + lanes


def shared_card_bytes(scale: ScaleConfig, learner: Process, server: Process) -> float:
    """The smallest GPU that holds both. Without staleness, the server sleeps in the update."""
    beside = learner.peak if scale.staleness else learner.weights + learner.optimiser
    share = scale.server_memory
    return max(learner.peak, beside / (1 - share), (server.weights + server.cache) / share)


def host_bytes(config: RunConfig, shape: Shape) -> dict[str, float]:
    """Tensors in the main memory of a GPU run, if all of it is on one machine."""
    scale, narrow = config.scale, (shape.trained + shape.frozen) * shape.number_bytes
    whole, sleeping = shape.weight_bytes, scale.own_servers * scale.servers_take_turns
    parts = {
        "a model being loaded or saved": whole,
        "rank 0's copy": whole * bool(scale.learners),
        "sleeping servers": sleeping * narrow,
        "new weights in /dev/shm": _sent_bytes(config, shape) * scale.serves_from_memory,
    }
    return {name: size for name, size in parts.items() if size}


def disk_bytes(config: RunConfig, shape: Shape) -> dict[str, float]:
    """The most that a run holds at once, without its trials."""
    train, weights = config.train, shape.trained * _FP32
    anchor = weights * bool(config.learner.kl_weight)
    intervals = filter(None, (train.checkpoint_every, train.validate_every, train.keep_every))
    saved = min(sum(math.ceil(train.steps / each) for each in intervals), train.steps)
    # The recent ones, the best one, and one that is being written. Step 0 has no optimiser yet.
    kept = train.keep_checkpoints + bool(train.validate_every) + 1
    kept = min(kept + train.steps // (train.keep_every or train.steps + 1), saved)
    parts: dict[str, float] = {"checkpoints": weights + anchor + kept * (3 * weights + anchor)}
    if config.model.start_from:
        parts["the starting weights"] = weights
    if config.scale.samples_remotely and not config.scale.serves_from_memory:
        parts["the servers' weights"] = _sent_bytes(config, shape)
    return parts


def _sent_bytes(config: RunConfig, shape: Shape) -> float:
    number = shape.number_bytes if config.model.tuning == "full" else _FP32
    return (config.scale.staleness + 2) * shape.trained * number
