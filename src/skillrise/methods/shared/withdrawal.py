"""A schedule that withdraws skills in training, so that the weights must learn their content."""

from collections.abc import Mapping, Sequence
from fractions import Fraction


def budget_after(done: Fraction, budgets: Sequence[int]) -> int:
    """How many skills the next step may show. The budgets share the run equally."""
    return budgets[min(int(done * len(budgets)), len(budgets) - 1)]


def kept(helps: Mapping[str, float], always: Sequence[str], budget: int) -> list[str]:
    """Up to `budget` skills: those in `always`, and then the most helpful that do no harm."""
    others = (name for name, gain in helps.items() if gain >= 0 and name not in always)
    return [*always, *sorted(others, key=lambda name: -helps[name])][:budget]
