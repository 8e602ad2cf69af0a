"""A run's metrics and warnings. docs/reference/files-and-metrics.md defines every metric."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from skillrise.errors import SkillriseError
from skillrise.methods.base import Method
from skillrise.types import Ending, Episode, Group, Sample, Trial, distinct

_SUSPICIOUS_GAP = 0.2  # in nats a token, well above the rounding of bf16


def _mean(values: Iterable[float]) -> float | None:
    listed = list(values)
    return sum(listed) / len(listed) if listed else None


def trial_metrics(trials: Sequence[Trial]) -> dict[str, Any]:
    """A crashed trial counts in `crashed_trials`, and is left out of every other metric."""
    whole = [trial for trial in trials if not trial.crashed]
    placed = distinct((e, k) for trial in whole for k, e in enumerate(trial.episodes))
    episodes = [episode for episode, _ in placed]
    curations = [each for (each,) in distinct((c,) for trial in whole for c in trial.curations)]
    explored = [episode for trial in whole for episode in trial.explorations]
    turns = [turn for episode in (*episodes, *explored) for turn in episode.turns]
    positions = range(max((len(trial.episodes) for trial in whole), default=0))
    return {
        "episodes": len(episodes) + len(explored),
        "success": _mean(episode.won for episode in episodes),
        "later_success": _mean(episode.won for episode, k in placed if k),
        "success_by_position": [_mean(e.won for e, k in placed if k == at) for at in positions],
        "score": _mean(episode.score for episode in episodes),
        "turns": _mean(len(episode.turns) for episode in episodes),
        "out_of_turns": _mean(episode.ending is Ending.OUT_OF_TURNS for episode in episodes),
        "loss_reasons": loss_reasons(episodes),
        "malformed_actions": _mean(turn.action is None for turn in turns),
        "malformed_documents": _mean(curation.fault is not None for curation in curations),
        "document_chars": _mean(len(curation.document) for curation in curations),
        "coverage": _mean(episode.score for episode in explored),
        "crashed_trials": len(trials) - len(whole),
    }


def method_metrics(method: Method, trials: Sequence[Trial]) -> dict[str, Any]:
    """The method's own, under one name so that they can replace none of ours."""
    whole = [trial for trial in trials if not trial.crashed]
    given = method.metrics(whole) if whole else {}
    try:
        own = {
            str(name): math.nan if value is None else float(value) for name, value in given.items()
        }
    except (AttributeError, TypeError, ValueError):
        raise SkillriseError(
            f"metrics() of the method {method.config.name} returned {given!r:.80}, "
            "and not a dict of numbers"
        ) from None
    return {"method": {k: v if math.isfinite(v) else None for k, v in own.items()}} if own else {}


def loss_reasons(episodes: Iterable[Episode]) -> dict[str, int]:
    return dict(sorted(Counter(each.reason for each in episodes if each.reason).items()))


def credit_metrics(credited: Sequence[Sequence[Sample]]) -> dict[str, Any]:
    credited = [[each for each in group if each.is_credit] for group in credited]
    samples = [sample for group in credited for sample in group]
    return {
        "calls": len(samples),
        "zero_advantage_calls": sum(not any(sample.targets) for sample in samples),
        "zero_advantage_groups": sum(
            not any(any(sample.targets) for sample in group) for group in credited
        ),
        "tokens_in_calls": sum(len(s.call.prompt_ids) + len(s.call.ids) for s in samples),
    }


def tokens_computed(row: Mapping[str, Any]) -> int:
    """The tokens that one training step put through the model."""
    return sum(row.get(f"tokens_{part}", 0) for part in ("sampled", "trained", "rescored"))


def tokens_spent(rows: Iterable[Mapping[str, Any]]) -> int:
    return sum(tokens_computed(row) for row in rows if row["kind"] == "train")


def has_spent(max_tokens: int | None, rows: Iterable[Mapping[str, Any]]) -> bool:
    """Whether these rows of a run's metrics reach `train.max_tokens`."""
    return max_tokens is not None and tokens_spent(rows) >= max_tokens


def first_error(trials: Iterable[Trial]) -> str | None:
    return next((trial.crash.error for trial in trials if trial.crash), None)


def crash_notice(trials: Sequence[Trial]) -> str | None:
    crashed = [trial.crash for trial in trials if trial.crash]
    if not crashed:
        return None
    return (
        f"{len(crashed)} of {len(trials)} trials crashed and are left out. "
        f'The first, on "{crashed[0].task.id}": {crashed[0].error}'
    )


def malformed_notice(metrics: Mapping[str, Any]) -> str | None:
    for what, limit in (("actions", "max_solve_tokens"), ("documents", "max_curate_tokens")):
        if metrics[f"malformed_{what}"] == 1:
            return (
                f"all {what} were malformed. See why with skillrise show; a warm start or a "
                f"higher agent.{limit} may help."
            )
    return None


def gap_notice(metrics: Mapping[str, Any]) -> str | None:
    if metrics["staleness"] or metrics["sampler_gap"] < _SUSPICIOUS_GAP:
        return None
    return (
        f"the servers' log-probabilities are far from the learner's (sampler_gap "
        f"{metrics['sampler_gap']:.2f}). Check that they were started on this run's model."
    )


def why_no_signal(groups: Sequence[Group]) -> str:
    """The cause of a step in which every advantage is 0."""
    whole = [[trial for trial in group if not trial.crashed] for group in groups]
    wins = {episode.won for group in whole for trial in group for episode in trial.episodes}
    if all(len(group) < 2 for group in whole):
        return "no group had two trials to compare"
    scores = [{tuple(e.score for e in trial.episodes) for trial in group} for group in whole]
    if wins == {False} and any(len(distinct) > 1 for distinct in scores):
        return 'no task was won. Partial scores differ: method.reward = "score" trains on them'
    if len(wins) == 1:
        return "every task was won" if True in wins else "no task was won"
    return "within each group, all trials had the same rewards"
