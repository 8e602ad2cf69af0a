"""Asks the curator two separate questions: what the evidence shows, and then what to write."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from skillrise.learning.curator import Curator, attempt_text
from skillrise.learning.examples import Example, by_answer
from skillrise.learning.solver import Attempt
from skillrise.skills.drafts import clean_draft
from skillrise.skills.folder import Skill
from skillrise.types import Key

_ONE_SENTENCE = " Answer in one short sentence, and quote nothing."
_OF_PAIRS = "Compare each output with its input. What is the same relation in all of them?"
_OF_CONTRASTS = "How does each right output differ from the wrong one? Name what they all need."
_OF_GROUPS = "What sets these groups apart?"
_OF_ATTEMPTS = (
    "What exactly went wrong in the failures? Name the rule or the fact that was missing."
)
_FOR_PAIRS = (
    "Write the instruction that gives the output for any new input. Use one short sentence that "
    "begins with a verb."
)
_FOR_CONTRASTS = (
    "Write the instruction that gives the right output, and not the wrong one, for any new input. "
    "Use one short sentence that begins with a verb."
)
_FOR_GROUPS = (
    'Write one short line for each answer, in the form: Answer "X" if the text ... The lines must '
    "hold for new texts too, so quote none."
)
_UNFILLED = re.compile(r'Answer "[^"\n]*" if the text ?(?:\.\.\.|…)\s*')  # the form, copied back
_HEADING = re.compile(r"\A\W*(?:output|instruction|rule)\W*:\W*\s", re.IGNORECASE)
_FOR_ATTEMPTS = (
    "Write the instruction that prevents this failure in any new task. Use one or two short "
    "sentences that begin with a verb."
)


@dataclass(frozen=True)
class Case:
    """What the curator writes one rule from."""

    attempts: Sequence[Attempt]
    """Failures, and the success that is most like them."""
    examples: Sequence[Example] = ()
    """Right answers. If `grouped`, they are of the labels that the solver confuses."""
    grouped: bool = False
    tried: Sequence[str] = ()
    """Earlier revisions, each with how it scored."""

    contrasts: bool = False
    """Whether the examples are the failures, each of which is shown with its wrong reply."""

    def questions(self) -> tuple[str, str]:
        """What a small curator is asked to find, and then to write."""
        if not self.examples:
            return _OF_ATTEMPTS, _FOR_ATTEMPTS
        if self.grouped:
            return _OF_GROUPS, _FOR_GROUPS
        return (_OF_CONTRASTS, _FOR_CONTRASTS) if self.contrasts else (_OF_PAIRS, _FOR_PAIRS)

    def clean_text(self) -> str:
        if self.contrasts:
            replies = {each.task: " ".join(each.reply.split()) for each in self.attempts}
            return "\n\n".join(
                f"Input: {e.question}\nWrong output: {replies[e.task]:.{len(e.answer) + 60}}\n"
                f"Right output: {e.answer}"
                for e in self.examples
            )
        if self.grouped:
            return "\n\n".join(
                "\n".join([f'Texts with the answer "{label}":', *(f"- {e.question}" for e in own)])
                for label, own in by_answer(self.examples).items()
            )
        return "\n\n".join(f"Input: {e.question}\nOutput: {e.answer}" for e in self.examples)

    def attempts_text(self) -> str:
        return "\n\n".join(map(attempt_text, self.attempts))


async def write_rule(
    curator: Curator, skill: Skill, case: Case, key: Key
) -> tuple[Skill | str, str]:
    """The revised skill, or why there is none, and the finding that it rests on."""
    if not curator.answers_questions:
        return await curator.revise_from(skill, case.attempts, key), ""
    if curator.writes_documents:
        return await _by_revising(curator, skill, case, key)
    # A small model loses its way in transcripts and in earlier advice, so it sees clean pairs.
    text, blank = case.clean_text() or case.attempts_text(), replace(skill, body="")
    diagnose, write = case.questions()
    (finding,) = await curator.ask_each([(diagnose + _ONE_SENTENCE, text)], blank, (*key, "why"))
    text += f"\n\nA finding: {finding}" * bool(finding)
    (rule,) = await curator.ask_each([(write, text)], blank, (*key, "rule"))
    rule = _UNFILLED.sub("", rule).strip() or finding
    if not (rule := clean_draft(_HEADING.sub("", rule))[0].strip()):
        return "cut off at agent.max_curate_tokens", finding
    body = f"{skill.body.rstrip()}\n\n{rule}\n".lstrip("\n")
    return "unchanged" if rule in skill.body else replace(skill, body=body), finding


async def _by_revising(
    curator: Curator, skill: Skill, case: Case, key: Key
) -> tuple[Skill | str, str]:
    parts, question = [case.attempts_text()], _OF_ATTEMPTS
    if case.grouped:
        parts.append(f"These answers are confused most often.\n\n{case.clean_text()}")
        question += f" {_OF_GROUPS}"
    asked = (f"{question} Be brief.", "\n\n".join(parts))
    (finding,) = await curator.ask_each([asked], skill, (*key, "why"))
    parts += [f"Diagnosis: {finding}"] * bool(finding)
    parts += ["\n".join(["Tried before:", *case.tried])] * bool(case.tried)
    return await curator.patch(skill, "\n\n".join(parts), key), finding
