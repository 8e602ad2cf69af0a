"""A comparison's result, and how it is computed from finished runs."""

import statistics
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations, starmap
from textwrap import fill

from skillrise.common.display import Record, printable, repr_pretty
from skillrise.common.stats import Estimate, clustered, gain_over_seeds, rate, rate_over_seeds
from skillrise.common.tables import Table, aligned
from skillrise.errors import InputError, counted, suggest
from skillrise.evaluation.comparison.records import comparison_records
from skillrise.evaluation.comparison.standings import (
    BaseStanding,
    BySeed,
    Conclusion,
    Difference,
    Standing,
)
from skillrise.evaluation.comparison.tables import comparison_tables
from skillrise.evaluation.results import Mode
from skillrise.evaluation.rows import BySequence, Outcomes, Wins

COMPARISON_FORMAT = 1
_ERROR_RATE = 0.05


@dataclass(frozen=True)
class Finished:
    """One evaluated run."""

    identity: str
    """A digest of the settings that the result depends on."""
    step: int
    wins: Outcomes
    """For each held-out sequence, the wins behind the headline. None is a crash."""
    episodes: int
    tokens: int
    seconds: float
    parts: dict[str, BySequence] = field(default_factory=dict)
    turns: float = 0.0
    clusters: tuple[str, ...] = ()
    """Each sequence's family, if intervals are computed over families."""
    positions: Outcomes = ()
    """For each sequence, the win at each position, or within each number of attempts."""
    controls: dict[str, Outcomes] = field(default_factory=dict)
    format: int = COMPARISON_FORMAT


@dataclass(frozen=True)
class Base:
    """The evaluation of the model that training began with."""

    played_as: str
    wins: Outcomes
    positions: Outcomes
    format: int = COMPARISON_FORMAT


@dataclass(frozen=True)
class Comparison:
    """It prints as `skillrise compare` does, and `records()` gives its figures for a DataFrame."""

    measure: str
    """What "success" is, in words."""
    sequences: int
    crashed: int
    """Sequences that crashed in some run, and are left out of all."""
    standings: tuple[Standing, ...]
    differences: tuple[Difference, ...]
    corrected_for: int
    """The number of differences that share the 5% error rate (Bonferroni)."""
    unfinished: tuple[str, ...] = ()
    bases: tuple[BaseStanding, ...] = ()
    mode: Mode = "cross"
    split: str = "test"
    chance: float | None = None
    format: int = COMPARISON_FORMAT

    def standing(self, name: str) -> Standing:
        """A row, by its name or its label."""
        known = {each.shown: each for each in self.standings}
        known |= {each.name: each for each in self.standings}
        if name not in known:
            raise InputError(f'no method "{name}". {suggest(name, known)}')
        return known[name]

    def records(self) -> list[Record]:
        """One flat dict for each estimate. Shares run from 0 to 1.

        `measure` is "success" (with the cost of training), "part" (success on one `part`), "lead"
        (over the method in `against`, with a `conclusion`), "position" (success at `k`) or
        "control" (success under the control in `part`). A base model has the measures "base" and
        "base position". Each key of the grid is a column too.
        """
        return comparison_records(self.standings, self.differences, self.bases)

    def tables(self) -> list[Table]:
        return comparison_tables(self.standings, self.differences, self.bases, self.mode)

    def remarks(self) -> Iterator[str]:
        yield (
            f"Success is the percent of {self.measure}, with a 95% interval over seeds and "
            f"{counted(self.sequences, 'sequence')}. Costs are those of RL, for one seed."
        )
        if any(each.positions and each.by_seed[1:] for each in self.standings):
            yield "A figure with ± is a mean and a standard deviation over seeds."
        for name in dict.fromkeys(each.played_as for each in self.bases):
            yield (
                "A base model is what training began with. It was played once, with the prompts "
                f"of {name}."
            )
        if self.corrected_for > 1:
            yield (
                "A lead compares two methods on the same seeds and sequences. The intervals of the "
                f"{self.corrected_for} leads with more than one seed are widened (Bonferroni), so "
                "that the chance that any of them misses its true value is at most 5%."
            )
        if any(each.conclusion == "cannot tell" for each in self.differences):
            yield (
                'Where it says "cannot tell", the evidence allows either method to be the better.'
            )
        if any(len(each.seeds) == 1 for each in self.standings):
            yield (
                "With one seed, an interval is over sequences alone. It judges a model, not a "
                "method."
            )
        if self.crashed:
            crashed = counted(self.crashed, "sequence")
            yield f"Left out of every run, for a crash in one: {crashed}."
        if self.unfinished:
            yield f"Left out, as diverged or at work elsewhere: {', '.join(self.unfinished)}."

    def __str__(self) -> str:
        parts = ["\n".join(aligned(table)) for table in self.tables()]
        parts.append("\n".join(fill(each, 100) for each in self.remarks()))
        return printable("\n\n".join(parts))

    _repr_pretty_ = repr_pretty


def compared(
    runs: Mapping[str, Mapping[int, Finished]],
    measure: str,
    all_pairs: bool,
    bases: Mapping[str, Base] | None = None,
) -> Comparison:
    """`runs` holds each method's finished runs, by seed. `bases` are keyed by their labels."""
    runs = {name: seeds for name, seeds in runs.items() if seeds}
    columns = list(
        zip(*(run.wins for seeds in runs.values() for run in seeds.values()), strict=True)
    )
    whole = [number for number, column in enumerate(columns) if None not in column]

    clusters = max((run.clusters for seeds in runs.values() for run in seeds.values()), default=())

    def units(table: Sequence[Sequence[float] | None], kept: Sequence[int]) -> list[list[float]]:
        return clustered([table[n] if n in kept else None for n in range(len(table))], clusters)

    def wins(name: str, seeds: Sequence[int]) -> list[list[list[float]]]:
        return [units(runs[name][seed].wins, whole) for seed in seeds]

    def parts(own: Collection[Finished]) -> Iterator[tuple[str, Estimate]]:
        for part in sorted({part for run in own for part in run.parts}):
            tables = [run.parts.get(part) or [()] * len(columns) for run in own]
            if shared := [n for n in whole if all(table[n] for table in tables)]:
                yield part, rate_over_seeds([units(table, shared) for table in tables])

    def by_seed(tables: Sequence[Wins]) -> BySeed:
        """A crash in a control or a base model takes the sequence out of that figure alone."""
        found = [units(table, whole) for table in tables]
        shares = (statistics.fmean(map(statistics.fmean, each)) for each in found)
        return tuple(shares) if all(found) else ()

    def positions(tables: Sequence[Outcomes]) -> tuple[BySeed, ...]:
        length = max((len(row or ()) for table in tables for row in table), default=0)
        return tuple(
            by_seed([[row and row[k : k + 1] for row in table] for table in tables])
            for k in range(length)
        )

    def base_standing(label: str, base: Base) -> BaseStanding:
        success = rate(found) if (found := units(base.wins, whole)) else None
        return BaseStanding(label, base.played_as, success, positions([base.positions]))

    def standing(name: str) -> Standing:
        table, own = wins(name, list(runs[name])), runs[name].values()
        controls = dict.fromkeys(control for run in own for control in run.controls)
        return Standing(
            name=name,
            seeds=tuple(runs[name]),
            success=rate_over_seeds(table) if whole else None,
            by_seed=by_seed([run.wins for run in own]),
            episodes=statistics.fmean(run.episodes for run in own),
            tokens=statistics.fmean(run.tokens for run in own),
            seconds=statistics.fmean(run.seconds for run in own),
            parts=dict(parts(own)),
            turns=statistics.fmean(run.turns for run in own),
            positions=positions([run.positions for run in own]),
            controls={c: by_seed([run.controls.get(c, ()) for run in own]) for c in controls},
        )

    pairs = [pair for pair in combinations(runs, 2) if all_pairs or pair[0] == next(iter(runs))]
    common = {(a, b): [seed for seed in runs[a] if seed in runs[b]] for a, b in pairs}
    tests = sum(len(seeds) > 1 for seeds in common.values())

    def difference(first: str, second: str, seeds: Sequence[int]) -> Difference:
        error_rate = _ERROR_RATE / tests if len(seeds) > 1 else _ERROR_RATE
        tables = wins(first, seeds), wins(second, seeds)
        gain = gain_over_seeds(*tables, error_rate) if seeds and whole else None
        return Difference(first, second, len(seeds), gain, _conclusion(gain, len(seeds)))

    return Comparison(
        measure=measure + f", in {len(set(clusters))} held-out families" * bool(clusters),
        sequences=len(whole),
        crashed=len(columns) - len(whole),
        standings=tuple(map(standing, runs)),
        differences=tuple(difference(*pair, seeds) for pair, seeds in common.items()),
        corrected_for=tests,
        bases=tuple(starmap(base_standing, (bases or {}).items())),
    )


def _conclusion(gain: Estimate | None, seeds: int) -> Conclusion:
    """One seed shows how two models differ, and not how two methods do."""
    if seeds < 2:
        return "too few seeds"
    if gain is None or gain.low <= 0 <= gain.high:
        return "cannot tell"
    return "better" if gain.low > 0 else "worse"
