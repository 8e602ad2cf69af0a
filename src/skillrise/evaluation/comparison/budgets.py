"""Checks that the rows of a comparison train on one budget, and are tested at one length."""

from collections.abc import Mapping

from skillrise.errors import InputError
from skillrise.runtime.config import RunConfig, TrainConfig

BUDGET_KEYS = ("train.steps", "train.groups", "train.trials", "train.tasks", "train.max_tokens")


def check_budgets(configs: Mapping[str, RunConfig]) -> None:
    """A row that does not train is exempt."""
    budgets = {name: _budget(each.train) for name, each in configs.items() if each.train.steps}
    by_tokens = any(config.train.max_tokens for config in configs.values())
    equal = "train.max_tokens" if by_tokens else "steps x groups x trials x tasks"
    _check_equal(budgets, "trains on {}", f"Make {equal} the same")


def check_lengths(configs: Mapping[str, RunConfig]) -> None:
    lengths = {name: config.eval_tasks for name, config in configs.items()}
    _check_equal(lengths, "is evaluated on sequences of {}", "Set eval.tasks")


def _check_equal(values: Mapping[str, object], what: str, fix: str) -> None:
    if len(holders := {value: name for name, value in values.items()}) > 1:
        (one, first), (other, second), *_ = holders.items()
        raise InputError(f"{first} {what.format(one)}, but {second} {what.format(other)}. {fix}.")


def _budget(train: TrainConfig) -> str:
    episodes = train.steps * train.groups * train.trials * train.tasks
    return f"{train.max_tokens:,} tokens" if train.max_tokens else f"{episodes:,} episodes"
