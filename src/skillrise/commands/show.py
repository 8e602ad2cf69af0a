"""`show`: finds stored trials of a run, and gives one of them, a group or a list as text."""

import io
import shutil
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Literal

from rich.console import Console
from rich.text import Text

from skillrise.commands.show_group import group_lines
from skillrise.commands.show_list import list_lines
from skillrise.commands.show_tokens import MEASURES, TokenPainter
from skillrise.commands.show_trial import TrialPrinter, line
from skillrise.commands.show_verdict import show_verdict
from skillrise.common.storage.folder import RunFolder
from skillrise.errors import InputError, suggest
from skillrise.evaluation.stored.filters import TrialFilter
from skillrise.evaluation.stored.sources import TrialSource, chosen_sources
from skillrise.evaluation.stored.tokens import Vocabulary
from skillrise.evaluation.stored.trials import StoredTrial, credit_remarks, stored_trials
from skillrise.learning.folder import LearnFolder
from skillrise.types import Split


def show(
    run: str | Path,
    *,
    split: Split | None = None,
    step: int | None = None,
    evaluation: str | None = None,
    row: str | None = None,
    group: int | None = None,
    trial: int | None = None,
    family: str | None = None,
    outcome: str | None = None,
    text: str | None = None,
    listing: bool = False,
    side_by_side: bool = False,
    prompts: bool = False,
    tokens: Literal["logprob", "advantage"] | None = None,
    colour: bool = False,
) -> str:
    """The first stored trial that matches, by default one of the latest step of training.

    - `split`, `step`, `evaluation`, `row`, `family`, `outcome` and `text` are as in `load_trials`.
    - `group` and `trial` count from 0. A held-out sequence is a group with one trial in each row.
    - `listing` gives a line for each trial that matches, and `side_by_side` the whole group.
    - `prompts` adds each call's prompt, and `tokens` a number under each token of its response.
    - `colour` adds a terminal's colour codes.

    For the folder of `learn` or `evaluate_skill`, it is the verdict, the revisions and the test.
    """
    wanted = TrialFilter(family, outcome, text)
    if (learned := LearnFolder.at(run)).exists():
        choices = (split, evaluation, row, group, trial, wanted)
        if step is not None or any((*choices, listing, side_by_side, prompts, tokens)):
            raise InputError(f"{run} holds a skill's verdict. Remove --step and the other options.")
        return _written(map(line, show_verdict(learned).split("\n")), colour)
    if tokens is not None and tokens not in MEASURES:
        raise InputError(f'tokens have no "{tokens}". {suggest(str(tokens), MEASURES)}')
    if listing and (side_by_side or prompts or tokens):
        raise InputError("--list opens no trial. Remove --side-by-side, --prompts and --tokens.")
    folder = RunFolder.at(run)
    sources = chosen_sources(folder, split, step, evaluation, row)
    first = sources[0]
    # Without a row, search the one that was evaluated. Without a step, search back from the latest.
    sources = [first] if first.evaluation else [each for each in sources if not each.evaluation]
    found = _matches(sources if wanted or listing else [first], group, trial, wanted)
    if listing:
        return _written(list_lines(folder, first, found), colour)

    chosen = next(found)
    members = _group(folder, chosen) if side_by_side or tokens == "advantage" else [chosen]
    painter = TokenPainter(Vocabulary(folder), tokens, members) if tokens else None
    printer = TrialPrinter(shutil.get_terminal_size((120, 24)).columns, prompts, painter)
    lines = group_lines(members, printer) if side_by_side else printer.trial(chosen)
    remarks = [*credit_remarks([chosen]), *(painter.remarks() if painter else ())]
    remarks += ["This is the first match. Add --list to see them all."] * bool(wanted)
    notes = [line(each, "dim") for each in ["", *remarks]] if remarks else []
    return _written([*lines, *notes], colour)


def _matches(
    sources: Sequence[TrialSource], group: int | None, trial: int | None, wanted: TrialFilter
) -> Iterator[StoredTrial]:
    """Yields at least one trial, or says why there is none."""
    places, families, has_match = set[tuple[int, int]](), set[str](), False
    for each in (each for source in sources for each in stored_trials(source)):
        places.add(place := (each.record.group, each.record.number))
        families.update(each.families)
        if group in (None, place[0]) and trial in (None, place[1]) and wanted.matches(each):
            has_match = True
            yield each
    if has_match:
        return
    where = sources[0].title + " and the earlier ones" * (len(sources) > 1)
    if not places:
        raise InputError(f"{sources[0].file} holds no trials. Choose another step or row.")
    if not any(group in (None, g) and trial in (None, n) for g, n in places):
        last_group, last_trial = max(places)
        trials = f" and a trial from 0 to {last_trial}" if last_trial else ", and no --trial"
        raise InputError(
            f"{where}: there is no trial {trial or 0} in group {group or 0}. "
            f"Choose a group from 0 to {last_group}{trials}."
        )
    if wanted.family is not None and wanted.family not in families:
        raise InputError(
            f'{where}: no task is of the family "{wanted.family}". '
            + suggest(wanted.family, families)
        )
    raise InputError(f"{where}: no trial matches. Loosen --family, --outcome or --text.")


def _group(run: RunFolder, chosen: StoredTrial) -> list[StoredTrial]:
    """The trials of its sequence. In an evaluation, each row has played that once."""
    source = chosen.source
    name = source.evaluation
    sources = chosen_sources(run, source.split, source.step, name, None) if name else [source]
    trials = (each for source in sources for each in stored_trials(source))
    return [each for each in trials if each.record.group == chosen.record.group]


def _written(lines: Iterable[Text], colour: bool) -> str:
    if not colour:
        return "\n".join(each.plain for each in lines)
    file = io.StringIO()
    console = Console(file=file, force_terminal=True, force_jupyter=False, color_system="256")
    for each in lines:
        console.print(each, soft_wrap=True)
    return file.getvalue().removesuffix("\n")
