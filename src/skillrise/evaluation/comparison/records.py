"""The figures of a comparison, as flat dicts for a DataFrame."""

import statistics
from collections.abc import Iterator, Sequence

from skillrise.common.display import Record
from skillrise.evaluation.comparison.standings import (
    BaseStanding,
    BySeed,
    Difference,
    Standing,
    deviation,
)
from skillrise.evaluation.records import estimate_columns

COLUMNS = (
    *("method", "label", "measure", "k", "part", "against", "seeds", "value", "deviation"),
    *("low", "high", "n", "conclusion", "episodes", "tokens", "seconds"),
)


def comparison_records(
    standings: Sequence[Standing], differences: Sequence[Difference], bases: Sequence[BaseStanding]
) -> list[Record]:
    empty: Record = dict.fromkeys([*COLUMNS, *(key for each in standings for key in each.grid)])
    return [empty | record for record in _records(standings, differences, bases)]


def _records(
    standings: Sequence[Standing], differences: Sequence[Difference], bases: Sequence[BaseStanding]
) -> Iterator[Record]:
    about: dict[str, Record] = {
        each.name: {"method": each.name, "label": each.shown, "seeds": len(each.seeds), **each.grid}
        for each in standings
    }

    def record(who: Record, measure: str, figures: Record, **which: str | float) -> Record:
        return {**who, "measure": measure, **figures, **which}

    for each in standings:
        own = about[each.name]
        costs = {"episodes": each.episodes, "tokens": each.tokens, "seconds": each.seconds}
        success = _over_seeds(each.by_seed) | estimate_columns(each.success)
        yield record(own, "success", success, **costs)
        for part, estimate in each.parts.items():
            yield record(own, "part", estimate_columns(estimate), part=part)
        for k, shares in enumerate(each.positions, start=1):
            yield record(own, "position", _over_seeds(shares), k=k)
        for control, shares in each.controls.items():
            yield record(own, "control", _over_seeds(shares), part=control)
    for lead in differences:
        gain = estimate_columns(lead.gain)
        pair = {"against": lead.second, "conclusion": lead.conclusion}
        yield record(about[lead.first], "lead", gain, seeds=lead.seeds, **pair)
    for base in bases:
        yield record({"label": base.label}, "base", estimate_columns(base.success))
        for k, shares in enumerate(base.positions, start=1):
            yield record({"label": base.label}, "base position", _over_seeds(shares), k=k)


def _over_seeds(shares: BySeed) -> Record:
    return {"value": statistics.fmean(shares) if shares else None, "deviation": deviation(shares)}
