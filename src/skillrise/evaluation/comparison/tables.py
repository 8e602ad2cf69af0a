"""The tables of a comparison, as cells."""

import statistics
from collections.abc import Sequence

from skillrise.common.tables import Table
from skillrise.evaluation.comparison.standings import (
    BaseStanding,
    BySeed,
    Difference,
    Standing,
    deviation,
)
from skillrise.evaluation.results import Mode
from skillrise.evaluation.tables import estimate_text


def comparison_tables(
    standings: Sequence[Standing],
    differences: Sequence[Difference],
    bases: Sequence[BaseStanding],
    mode: Mode,
) -> list[Table]:
    shown = {each.name: each.shown for each in standings}
    methods = [["Method", "Seeds", "Success", "By seed", "Episodes", "Tokens", "Minutes"]]
    methods += [
        [
            each.shown,
            str(len(each.seeds)),
            estimate_text(each.success).strip(),
            ", ".join(f"{100 * share:.1f}" for share in each.by_seed),
            f"{each.episodes:,.0f}",
            f"{each.tokens:,.0f}",
            f"{each.seconds / 60:.1f}",
        ]
        for each in standings
    ]
    leads = [
        [
            shown[each.first],
            shown[each.second],
            str(each.seeds),
            estimate_text(each.gain, signed=True).strip() if each.gain else "",
            each.conclusion,
        ]
        for each in differences
    ]
    heads = ["Method", "Against", "Seeds", "Lead", "Conclusion"]
    others = (position_table(standings, bases, mode), control_table(standings), _parts(standings))
    return [methods, *(table for table in (*others, [heads, *leads]) if table[1:])]


def position_table(
    standings: Sequence[Standing], bases: Sequence[BaseStanding], mode: Mode
) -> Table:
    """The base models come first. Success has a column unless it is the last position again."""
    length = max((len(each.positions) for each in standings), default=0)
    heads = [f"Task {k}" if mode == "cross" else f"Pass@{k}" for k in range(1, length + 1)]
    has_mean = mode == "cross" and length > 2

    def row(label: str, seeds: str, positions: Sequence[BySeed], success: BySeed) -> list[str]:
        cells = [*positions, *[()] * (length - len(positions)), *[success] * has_mean]
        return [label, seeds, *map(_spread, cells)]

    rows = [row(b.label, "", b.positions, (b.success.value,) if b.success else ()) for b in bases]
    rows += [row(s.shown, str(len(s.seeds)), s.positions, s.by_seed) for s in standings]
    return [["Method", "Seeds", *heads, *["Success"] * has_mean], *(rows if length else ())]


def control_table(standings: Sequence[Standing]) -> Table:
    names = list(dict.fromkeys(name for each in standings for name in each.controls))
    return [["Method", "Success", *map(str.capitalize, names)]] + [
        [each.shown, _spread(each.by_seed), *(_spread(each.controls.get(n, ())) for n in names)]
        for each in standings
        if names
    ]


def _spread(shares: BySeed) -> str:
    if not shares:
        return ""
    mean, spread = f"{100 * statistics.fmean(shares):.1f}", deviation(shares)
    return mean if spread is None else f"{mean} ± {100 * spread:.1f}"


def _parts(standings: Sequence[Standing]) -> Table:
    names = sorted({name for each in standings for name in each.parts})
    return [["Method", *(name.capitalize() for name in names), "Turns a sequence"]] + [
        [
            each.shown,
            *(estimate_text(each.parts[n]).strip() if n in each.parts else "" for n in names),
            f"{each.turns:.1f}",
        ]
        for each in standings
        if names
    ]
