"""An evaluation's result, and how it is computed from trials."""

from collections.abc import Sequence
from dataclasses import dataclass
from textwrap import indent
from typing import Literal

from skillrise.common.display import Record, printable, repr_pretty
from skillrise.common.stats import Estimate, clustered, paired_gain
from skillrise.errors import InputError, counted, suggest
from skillrise.evaluation import tables
from skillrise.evaluation.records import row_records
from skillrise.evaluation.reliability import Reliability, Tried, reliability
from skillrise.evaluation.rows import BySequence, Outcomes, Row, Wins, clustered_rate
from skillrise.runtime.metrics import loss_reasons
from skillrise.types import Episode, Trial, Unit

EVALUATION_FORMAT = 1

# These share `Row.parts` with the kinds of task, whose names never have a comma.
COVERAGE, FIRST_TASK = "coverage, exploring", "first task, explored"

Mode = Literal["cross", "repeat"]


@dataclass(frozen=True)
class Evaluation:
    """It prints as `skillrise eval` does, and `records()` gives its figures for a DataFrame."""

    run: str
    step: int
    mode: Mode
    split: str
    length: int
    sequences: int
    rows: tuple[Row, ...]
    chance: float | None
    ceiling: float | None
    document: str
    """The last document of the first sequence in which the model wrote one."""
    reliability: tuple[Reliability, ...] = ()
    """Pass@k and Pass^k of the evaluated checkpoint, if `eval.trials` is above 1."""
    held_out: Unit = "tasks"
    """It is "families" if the model was trained on none of these families."""
    families: tuple[str, ...] = ()
    """Each sequence's family."""
    format: int = EVALUATION_FORMAT

    def by_family(self, name: str) -> dict[str, Estimate]:
        """A row's headline in each family, with an interval over that family's sequences."""
        return self.row(name).by_family(self.families)

    def row(self, name: str) -> Row:
        rows = {row.name: row for row in self.rows}
        if name not in rows:
            raise InputError(f'no row "{name}". {suggest(name, rows)}')
        return rows[name]

    def records(self) -> list[Record]:
        """One flat dict for each figure of each row. Shares run from 0 to 1.

        `measure` names the figure, and `k`, `part` or `family` narrows it where that applies.
        `value` holds it, with its interval in `low` and `high`, over `n` sequences or families.
        """
        about: Record = {"run": self.run, "step": self.step, "split": self.split, "mode": self.mode}
        return [
            about | record
            for row in self.rows
            for record in row_records(row, self.families, self.reliability if row.evaluated else ())
        ]

    def held_out_text(self) -> str:
        if self.held_out == "tasks":
            return "Tasks are held out. Intervals are by sequence."
        number = counted(len(set(self.families)), "family")
        unit = "family" if self.rows[0].clusters else "sequence"
        return f"Whole families are held out: {number}, never trained on. Intervals are by {unit}."

    def __str__(self) -> str:
        cross, length = self.mode == "cross", self.length
        units = counted(self.sequences, f"{self.split} {'sequence' if cross else 'task'}")
        what = f"{units} of {counted(length, 'task' if cross else 'attempt')}"
        heads = [f"task {k}" if cross else f"Pass@{k}" for k in range(1, length + 1)]
        lines = [
            f"Step {self.step}, on {what}. Percent won [95% interval].",
            self.held_out_text(),
            "",
            *tables.family_lines(self.rows, self.families),
            *tables.position_lines(self.rows, heads),
            *tables.summary_lines(self.rows, "later tasks" if cross and length > 1 else heads[-1]),
            *tables.breakdown_lines(self.rows, self.reliability),
        ]
        if self.chance is not None and self.ceiling is not None and length > 1:
            lines.append(
                f"On later tasks, chance is {self.chance:.1%} and the ceiling {self.ceiling:.0%}."
            )
        lines += [*tables.loss_lines(self.rows), "", "A document that the model wrote:"]
        lines += [indent(self.document or "(it wrote none)", "    "), "", f"Run: {self.run}"]
        return printable("\n".join(lines))

    _repr_pretty_ = repr_pretty


def outcomes(trial: Trial, mode: Mode, length: int) -> list[bool]:
    """Won at each position; in repeat mode, won within k attempts."""
    wins = [episode.won for episode in trial.episodes]
    return wins if mode == "cross" else [any(wins[: k + 1]) for k in range(length)]


def outcome_table(trials: Sequence[Trial], mode: Mode, length: int) -> Outcomes:
    return tuple(None if t.crashed else tuple(outcomes(t, mode, length)) for t in trials)


def headline_outcomes(trial: Trial, mode: Mode, length: int) -> list[bool]:
    wins = outcomes(trial, mode, length)
    return wins[1:] if mode == "cross" and length > 1 else wins[-1:]


def reliability_of(
    plays: Sequence[Sequence[Trial]], mode: Mode, length: int, clusters: Sequence[str] = ()
) -> tuple[Reliability, ...]:
    """`plays` holds independent trials of each sequence. One with a crash is left out."""

    def tried(trials: Sequence[Trial]) -> list[Tried]:
        wins = zip(*(headline_outcomes(trial, mode, length) for trial in trials), strict=True)
        return [(e.kind, won) for e, won in zip(_counted(trials[0], mode), wins, strict=True)]

    whole = [None if any(t.crashed for t in each) else tried(each) for each in plays]
    return reliability(clustered(whole, clusters))


def headline_gain(
    first: Sequence[Trial | None],
    second: Sequence[Trial | None],
    mode: Mode,
    length: int,
    clusters: Sequence[str] = (),
) -> Estimate | None:
    return _gain(headlines(first, mode, length), headlines(second, mode, length), clusters)


def headlines(trials: Sequence[Trial | None], mode: Mode, length: int) -> Outcomes:
    return tuple(
        tuple(headline_outcomes(t, mode, length)) if t and not t.crashed else None for t in trials
    )


def _gain(first: Wins, second: Wins, clusters: Sequence[str]) -> Estimate | None:
    """The paired gain of `first`, on the sequences that both completed."""
    pairs = [(a, b) if a and b else (None, None) for a, b in zip(first, second, strict=True)]
    ours, theirs = (clustered([pair[side] for pair in pairs], clusters) for side in (0, 1))
    return paired_gain(ours, theirs) if ours else None


def summarise(
    name: str,
    trials: Sequence[Trial | None],
    evaluated: Sequence[Trial],
    mode: Mode,
    length: int,
    clusters: Sequence[str] = (),
) -> Row:
    """A trial is None where a control does not apply to its sequence."""
    whole = [trial for trial in trials if trial and not trial.crashed]
    table = [outcomes(t, mode, length) if t and not t.crashed else [] for t in trials]
    wins, grows = headlines(trials, mode, length), mode == "cross" and length >= 4
    last, second = [row[-2:] for row in table], [row[1:2] for row in table]
    episodes = [episode for trial in whole for episode in trial.episodes]
    steps = [step for trial in whole for step in trial.steps()]
    faults = [turn.action is None for episode, _ in steps for turn in episode.turns]
    turns, exploring = len(faults), sum(len(e.turns) for e, _ in steps if e.task.exploring)
    faults += [curation.fault is not None for _, curation in steps if curation]
    return Row(
        name=name,
        evaluated=trials is evaluated,
        columns=tuple(
            clustered_rate([row[k : k + 1] for row in table], clusters) for k in range(length)
        ),
        headline=clustered_rate(wins, clusters),
        gain=(
            None
            if trials is evaluated
            else headline_gain(evaluated, trials, mode, length, clusters)
        ),
        crashed=sum(trial.crashed for trial in trials if trial),
        malformed=sum(faults) / max(len(faults), 1),
        score=sum(episode.score for episode in episodes) / max(len(episodes), 1),
        loss_reasons=loss_reasons(episodes),
        by_sequence=wins,
        parts=_parts(trials, mode),
        turns=turns / max(len(whole), 1),
        exploring_turns=exploring / max(len(whole), 1),
        clusters=tuple(clusters),
        growth=_gain(last, second, clusters) if grows else None,
    )


def _counted(trial: Trial, mode: Mode) -> Sequence[Episode]:
    """The episodes behind the headline."""
    return (trial.episodes[1:] if mode == "cross" else ()) or trial.episodes[-1:]


def _parts(trials: Sequence[Trial | None], mode: Mode) -> dict[str, BySequence]:
    def shares(trial: Trial) -> list[tuple[str, float]]:
        kinds = [(episode.kind, float(episode.won)) for episode in _counted(trial, mode)]
        first = [(FIRST_TASK, float(trial.episodes[0].won))] if trial.summary else []
        return kinds + first + [(COVERAGE, episode.score) for episode in trial.explorations]

    table = [shares(trial) if trial and not trial.crashed else [] for trial in trials]
    return {
        wanted: tuple(tuple(share for name, share in row if name == wanted) for row in table)
        for wanted in sorted({name for row in table for name, _ in row if name})
    }
