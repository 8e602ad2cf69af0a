"""The trials of one sequence side by side: a table of their credit, and then their transcripts."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import zip_longest

from rich.console import Console
from rich.text import Text

from skillrise.commands.show_trial import TrialPrinter, line, one_line
from skillrise.common.storage.records import verdict
from skillrise.common.tables import aligned
from skillrise.evaluation.stored.trials import CreditedCall, CreditedEpisode, StoredTrial

_NARROWEST, _GAP = 36, " | "


def group_lines(members: Sequence[StoredTrial], printer: TrialPrinter) -> Iterator[Text]:
    first, source = members[0], members[0].source
    title = f"Evaluation {source.evaluation}" if source.evaluation else source.title
    yield line(f"{title}, group {first.record.group}")
    yield line(f"Family: {one_line(', '.join(first.families))}")
    yield from (Text(), *map(line, aligned(_summary(members), right=True)))
    across = min(max((printer.width + len(_GAP)) // (_NARROWEST + len(_GAP)), 1), len(members))
    narrow = replace(printer, width=max((printer.width + len(_GAP)) // across - len(_GAP), 8))
    for position in range(max(len(each.episodes) for each in members)):
        reached = [each for each in members if position < len(each.episodes)]
        for start in range(0, len(reached), across):
            band = reached[start : start + across]
            played = [each.episodes[position] for each in band]
            yield Text()
            names = [[line(f"== {each.name} ==", "bold")] for each in band]
            yield from _columns(names, narrow.width)
            yield from _columns([list(narrow.episode(each)) for each in played], narrow.width)
            yield from _columns([list(narrow.rewrite(each)) for each in played], narrow.width)
    yield from printer.others(first)


def _summary(members: Sequence[StoredTrial]) -> list[list[str]]:
    """A column for each trial. It leaves out the rows in which no trial has anything."""
    rows = [["", *(each.name for each in members)]]
    for played in zip_longest(*(each.episodes for each in members)):
        title = next(each.title for each in played if each)
        rows.append([one_line(title), *(verdict(e.episode) if e else "" for e in played)])
        rows += _credit_rows("", played)
        rows += _credit_rows("rewrite's ", [each and each.rewrite for each in played])
    return rows


def _credit_rows(
    owner: str, credited: Sequence[CreditedEpisode | CreditedCall | None]
) -> Iterator[list[str]]:
    returns = [each.return_ if each else None for each in credited]
    advantages = [each.advantage if each else None for each in credited]
    for name, values, form in (("return", returns, "z.2f"), ("advantage", advantages, "+z.2f")):
        if any(value is not None for value in values):
            yield [f"  {owner}{name}", *("" if v is None else format(v, form) for v in values)]


def _columns(cells: Sequence[Sequence[Text]], width: int) -> Iterator[Text]:
    console = Console()
    wrapped = [[part for each in cell for part in each.wrap(console, width)] for cell in cells]
    for row in zip_longest(*wrapped):
        parts = [part or Text() for part in row]
        for part in parts:
            part.truncate(width, pad=True)
        joined = Text(_GAP).join(parts)
        joined.rstrip()
        yield joined
