"""Other designs of the methods that gained nothing on ALFWorld, and their controls."""

from dataclasses import dataclass, field

NO_DOCUMENT, NO_MACROS, START = "document withheld", "macros withheld", "start"
REPLAYS = (NO_DOCUMENT, NO_MACROS)


@dataclass(frozen=True)
class Design:
    method: str
    change: str
    control: str
    """Another design, one of the `REPLAYS`, or the `START` policy with no document."""
    training: dict | None
    """None takes the method's run from the comparison."""
    evaluation: dict = field(default_factory=lambda: {"eval.attempts": 1})
    mode: str = "repeat"


_VARIANT = "benchmarks/study/redesigns.py:{}".format
_UNTRAINED, _THRICE = {"train.steps": 0}, {"eval.attempts": 3}
_SHORT = {"train.max_tokens": 100_000, "learner.learning_rate": 2e-4}
_FULL_WEIGHTS = _SHORT | {"method.weight_bound": 1.0, "method.weight_share": 1.0}
_EXPLORER, _FULL = "explore-then-act", "The teacher may double or cancel a turn's advantage"

DESIGNS = {
    "grpo": Design("grpo", "The control of the next three", START, _SHORT),
    "gigpo-sharp": Design(
        "gigpo",
        "A turn's own advantage counts double, with a discount of 0.7",
        "grpo",
        _SHORT | {"method.turn_discount": 0.7, "method.turn_weight": 2.0},
    ),
    "agentopsd-full": Design("agentopsd", _FULL, "grpo", _FULL_WEIGHTS),
    "opsd-full": Design("skillrise-opsd", _FULL, "grpo", _FULL_WEIGHTS),
    "explore-short": Design(
        _EXPLORER,
        "Three turns of exploring, and not ten; in the test only",
        NO_DOCUMENT,
        None,
        {"eval.attempts": 1, "method.test_turns": 3},
    ),
    "explore-summary": Design(
        _EXPLORER,
        "Every second group explores, and its summary is trained",
        START,
        _SHORT
        | {"train.max_tokens": 300_000, "method.train_summary": True, "method.explore_every": 2},
    ),
    "explore-goal": Design(
        _EXPLORER,
        "The summary's writer is told the goal; no RL",
        START,
        _UNTRAINED | {"method.name": _VARIANT("GoalSummary")},
    ),
    "sage-long": Design(
        "sage",
        "A macro has at least three actions; no RL",
        START,
        _UNTRAINED | {"method.name": _VARIANT("LongSage")},
        _THRICE,
    ),
    "sage-fetching": Design(
        "sage",
        "A macro repeats an attempt from where it took something; no RL",
        START,
        _UNTRAINED | {"method.name": _VARIANT("FetchingSage")},
        _THRICE,
    ),
    "sage-across": Design(
        "sage", "Macros pass to other games; in the test only", NO_MACROS, None, {}, "cross"
    ),
}
