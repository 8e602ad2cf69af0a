"""One stored trial as lines of text, with each rewrite of the document as a diff."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from rich.text import Text

from skillrise.commands.show_tokens import TokenPainter
from skillrise.common.display import printable
from skillrise.common.storage.records import verdict
from skillrise.evaluation.stored.trials import CreditedCall, CreditedEpisode, StoredTrial
from skillrise.skills.document import document_diff
from skillrise.types import Stop

_STYLES = {"+ ": "green", "- ": "red"}
_STYLES |= dict.fromkeys(("Task ", "Exploration", "Rewrite", "Revision "), "bold")


def line(text: str, style: str = "") -> Text:
    """Every line of `show` is made here or by the painter, so none can hold an escape sequence."""
    by_lead = (style for lead, style in _STYLES.items() if text.startswith(lead))
    return Text(printable(text), style or next(by_lead, ""))


def one_line(text: str) -> str:
    return " ".join(text.split())


@dataclass(frozen=True)
class TrialPrinter:
    """Writes out the parts of a trial, with the details that were asked for."""

    width: int
    prompts: bool
    painter: TokenPainter | None

    def trial(self, trial: StoredTrial) -> Iterator[Text]:
        yield line(trial.title)
        yield line(f"Family: {one_line(', '.join(trial.families))}")
        for played in trial.episodes:
            yield from (Text(), *self.episode(played))
            if played.rewrite:
                yield from (Text(), *self.rewrite(played))
        yield from self.others(trial)

    def episode(self, played: CreditedEpisode) -> Iterator[Text]:
        episode = played.episode
        yield line(f"{played.title}: {one_line(episode.goal)} ({verdict(episode)})")
        if 0 < episode.score < 1 and not episode.task.exploring:
            yield line(f"    Score: {episode.score:.2f}")
        if played.is_shared:
            yield line("    Shared with an earlier trial of the group.", "dim")
        yield from _indented("\n".join(episode.records), "    Record: ")
        yield from _indented(episode.privileged, "    Teacher: ")
        yield from _indented(", ".join(episode.skills or ()), "    Skills: ")
        if not played.has_own_document:
            yield from _indented(episode.document or "(none)", "    Document: ")
        for each in played.asides:
            yield from self._call(each, f"  Aside ({each.call.role}): {one_line(each.call.text)}")
        yield from _indented(episode.opening)
        for turn, each in zip(episode.turns, played.turns, strict=True):
            said = "" if turn.call.text.strip() == turn.action else turn.call.text
            yield from _indented(turn.advice, "    Advice: ")
            yield from self._call(each, f"  > {one_line(turn.action or '(malformed)')}", said)
            yield from _indented(turn.result)
        yield from _indented(episode.feedback and f"Feedback: {episode.feedback}")
        yield from _indented(episode.error or episode.reason)

    def rewrite(self, played: CreditedEpisode) -> Iterator[Text]:
        if not ((curation := played.curation) and played.rewrite):
            return
        old = played.episode.document
        if curation.fault:
            yield from self._call(played.rewrite, f"Rewrite refused: {one_line(curation.fault)}")
            yield from _indented(curation.call.text, "    | ")
        else:
            unchanged = " (unchanged)" * (curation.document == old)
            yield from self._call(played.rewrite, f"Rewrite{unchanged}")
            yield from map(line, document_diff(old, curation.document))

    def others(self, trial: StoredTrial) -> Iterator[Text]:
        for each in trial.others:
            yield from (Text(), *self._call(each, "Another call of this group"))
            yield from _indented(f"{each.call.role}: {each.call.text}", "    | ")

    def _call(self, credited: CreditedCall, heading: str, said: str = "") -> Iterator[Text]:
        call = credited.call
        if self.prompts:
            yield line(f"    Prompt ({call.role}):{' none is stored' * (not call.prompt)}", "cyan")
            yield from _indented(call.prompt, "    : ", "cyan")
        yield from _indented(call.reasoning, "    ~ ")
        yield from _indented(said, "    | ")
        cut = "   [cut off]" * (call.stop is Stop.LENGTH)
        yield line(heading).append_text(_credit(credited)).append(cut)
        if self.painter:
            yield from self.painter.lines(credited, self.width)


def _credit(credited: CreditedCall) -> Text:
    advantage, parts = credited.advantage, list[str]()
    if advantage is not None:
        parts.append(f"advantage {advantage:+z.2f}")
    if credited.return_ is not None:
        parts.append(f"return {credited.return_:z.2f}")
    style = "" if not advantage else "green" if advantage > 0 else "red"
    return Text(f"   [{', '.join(parts)}]" if parts else "", style)


def _indented(text: str, margin: str = "    ", style: str = "") -> Iterable[Text]:
    return (line(margin + each, style) for each in text.splitlines())
