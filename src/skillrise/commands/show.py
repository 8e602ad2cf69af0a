"""`show`: one stored trial as text, with each rewrite of the document as a diff."""

from collections.abc import Iterator
from pathlib import Path

from skillrise.commands.show_verdict import show_verdict
from skillrise.common.storage.folder import RunFolder
from skillrise.common.storage.records import TrialRecord, read_trials, titles, verdict
from skillrise.errors import InputError
from skillrise.learning.folder import LearnFolder
from skillrise.skills.document import document_diff
from skillrise.types import Curation, Episode


def show(run: str | Path, *, step: int | None = None, group: int = 0, trial: int = 0) -> str:
    """A training trial of a step, by default the latest. Groups and trials count from 0.

    For the folder of `learn` or `evaluate_skill`, it is the verdict, the revisions and the test.
    """
    if (learned := LearnFolder.at(run)).exists():
        if step is not None or group or trial:
            raise InputError(f"{run} holds a skill's verdict. Remove --step, --group and --trial.")
        return show_verdict(learned)
    folder = RunFolder.at(run)
    folder.manifest()
    if not (steps := folder.trial_steps()):
        raise InputError(f"{run} has no trials. Train it for at least one step.")
    step = steps[-1] if step is None else step
    if step not in steps:
        raise InputError(f"{run} has no step {step}. Choose from {steps[0]} to {steps[-1]}.")
    records = {(each.group, each.number): each for each in read_trials(folder.trials_file(step))}
    if (group, trial) not in records:
        raise InputError(
            "step {} has no trial {} in group {}. Choose a group from 0 to {} and a trial from "
            "0 to {}.".format(step, trial, group, *max(records))
        )
    return "\n".join([f"Step {step}, group {group}, trial {trial}", *_lines(records[group, trial])])


def _lines(record: TrialRecord) -> Iterator[str]:
    advantages = iter(record.advantages)
    for title, (episode, curation) in zip(titles(record.trial), record.trial.steps(), strict=True):
        yield ""
        yield from _episode(title, episode, advantages)
        if curation:
            yield ""
            yield from _curation(episode.document, curation, next(advantages, None))
    for call, advantage in record.others:
        yield ""
        yield f"Another call of this group{_credit(advantage)}"
        yield from _indented(call.text, "    | ")


def _episode(title: str, episode: Episode, advantages: Iterator[float | None]) -> Iterator[str]:
    yield f"{title}: {' '.join(episode.goal.split())} ({verdict(episode)})"
    yield from _indented("\n".join(episode.records), "    Record: ")
    yield from _indented(episode.privileged, "    Teacher: ")
    yield from _indented(", ".join(episode.skills or ()), "    Skills: ")
    for call in episode.asides:
        yield f"  Aside: {' '.join(call.text.split())}{_credit(next(advantages, None))}"
    yield from _indented(episode.opening)
    for turn in episode.turns:
        yield from _indented(turn.call.reasoning, "    ~ ")
        if turn.call.text.strip() != turn.action:
            yield from _indented(turn.call.text, "    | ")
        action = " ".join((turn.action or "(malformed)").split())
        yield f"  > {action}{_credit(next(advantages, None))}"
        yield from _indented(turn.result)
    yield from _indented(episode.feedback and f"Feedback: {episode.feedback}")
    yield from _indented(episode.error or episode.reason)


def _curation(old: str, curation: Curation, advantage: float | None) -> Iterator[str]:
    yield from _indented(curation.call.reasoning, "    ~ ")
    if curation.fault:
        yield f"Rewrite refused: {curation.fault}{_credit(advantage)}"
        yield from _indented(curation.call.text, "    | ")
    else:
        yield f"Rewrite{' (unchanged)' * (curation.document == old)}{_credit(advantage)}"
        yield from document_diff(old, curation.document)


def _credit(advantage: float | None) -> str:
    return "" if advantage is None else f"   [advantage {advantage + 0.0:+.2f}]"


def _indented(text: str, margin: str = "    ") -> Iterator[str]:
    return (margin + line for line in text.splitlines())
