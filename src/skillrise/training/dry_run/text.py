"""The three parts of a dry run, as lines."""

from collections.abc import Mapping

from skillrise.common.tables import aligned
from skillrise.errors import counted
from skillrise.runtime.config import RunConfig
from skillrise.training.dry_run.episodes import Episodes
from skillrise.training.dry_run.memory import (
    Shape,
    disk_bytes,
    host_bytes,
    is_for_gpu,
    processes,
    shared_card_bytes,
    tokens_in_a_pass,
)
from skillrise.training.dry_run.rehearsal import StepTokens

_MEMORY_ROWS = ("weights", "gradients", "optimiser", "activations", "cache", "peak")


def episode_lines(config: RunConfig, episodes: Episodes, step: StepTokens | None) -> list[str]:
    train, warm_start = config.train, config.warm_start
    turns = step.turns if step else config.env.max_turns
    rewrites = step.rewrites if step else (train.tasks - 1) / train.tasks

    def row(name: str, count: int, calls_each: float) -> tuple[str, int, int]:
        return name, count, round(count * calls_each)

    parts = [
        row("training", episodes.training, turns + rewrites),
        row("validation", episodes.validation, turns + rewrites),
        row("measuring difficulty, at most", episodes.measuring, turns),
        row("warm start", warm_start.steps * warm_start.batch_episodes, turns + rewrites)
        if warm_start.batch_episodes and not warm_start.data
        else ("warm start", 0, warm_start.steps * warm_start.batch_calls),
    ]
    total = ("in all", sum(part[1] for part in parts), sum(part[2] for part in parts))
    rows = [row("one step", episodes.per_step, turns + rewrites), *parts, total]
    basis = (
        f"An episode took {turns:.1f} turns (env.max_turns is {config.env.max_turns}), in "
        f"{step.episodes_played} episodes of scripted and random play."
        if step
        else f"Every episode is taken to last all {turns} turns (env.max_turns)."
    )
    cells = [[name, f"{count:,}", f"{calls:,}"] for name, count, calls in rows if calls]
    return [*aligned([["", "episodes", "calls"], *cells], right=True), basis]


def token_lines(config: RunConfig, step: StepTokens) -> list[str]:
    counts = {
        "in responses": step.response_tokens,
        "a row per call": step.row_tokens,
        "as trees": step.tree_tokens,
    }
    cells = [[name, _rough(n), _rough(n * config.train.steps)] for name, n in counts.items()]
    lines = [
        *aligned([["Tokens", "one step", "training"], *cells], right=True),
        f"The prompts are real; the longest call had {step.longest_call:,} tokens.",
        f"Assumed: {step.reasoning_tokens} tokens of reasoning before an action, rewrites of "
        f"{step.document_tokens} tokens {'as taught' if step.is_taught else 'that all differ'},",
        "half of any thinking budget used, and no call skipped for an advantage of 0.",
    ]
    if limit := config.train.max_tokens:
        lines.append(f"Training ends sooner if it has computed {limit:,} (train.max_tokens).")
    return lines + ["The solver's tokens are not counted."] * config.has_frozen_solver


def memory_lines(config: RunConfig, shape: Shape, step: StepTokens | None) -> list[str]:
    found, scale = processes(config, shape, step), config.scale
    cells = [[row, *(_size(getattr(each, row)) for each in found)] for row in _MEMORY_ROWS]
    lines = [
        *aligned([["Memory", *(each.name for each in found)], *cells], right=True),
        f"{shape.trained + shape.frozen:,} parameters, of which {shape.trained:,} are trained"
        + (f", over {counted(scale.learners, 'learner')}." if scale.learners else "."),
        f"Activations are for {tokens_in_a_pass(config, step):,} tokens in a pass, in "
        f"{8 * shape.number_bytes} bits, with{'out' * (not config.model.gradient_checkpointing)} "
        "gradient checkpointing.",
        "Only tensors are counted: add about 1 GiB for each process, and 10% to spare.",
    ]
    if scale.samples_remotely:
        lines.append("A server's cache is for all episodes at once. With less, requests wait.")
    if scale.own_servers and not scale.server_gpus:
        card = shared_card_bytes(scale, *found)
        lines.append(
            f"With {scale.server_memory:.0%} for the server (scale.server_memory), both fit in a "
            f"GPU of {_size(card)}."
        )
    elif scale.learners and not scale.samples_remotely:
        both = _size(sum(each.peak for each in found))
        lines.append(f"The sampler shares the first learner's card: {both} in all.")
    if is_for_gpu(config):
        lines.append(_sum("Main memory", host_bytes(config, shape)))
    return [*lines, _sum("Disk, without the trials", disk_bytes(config, shape))]


def _sum(title: str, parts: Mapping[str, float]) -> str:
    listed = ", ".join(f"{_size(size)} for {name}" for name, size in parts.items())
    return f"{title}: up to {_size(sum(parts.values()))} ({listed})."


def _rough(number: float) -> str:
    """More than three digits would be false precision."""
    return f"{float(f'{number:.3g}'):,.0f}"


def _size(size: float) -> str:
    unit, name = (2**30, "GiB") if size >= 2**30 else (2**20, "MiB")
    return f"{size / unit:.1f} {name}" if size else "-"
