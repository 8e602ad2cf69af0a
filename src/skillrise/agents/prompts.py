"""The prompts of both roles. Text that changes least comes first, so that calls share a prefix."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from skillrise.agents.parsing import Tags
from skillrise.types import Episode, Turn

MALFORMED_RESULT = "No action was found in that reply."
EXPLORING_GOAL = "Explore. Find out what is here, and how it works."
# Other braces, such as those of a JSON example, are text.
PLACEHOLDER = re.compile(r"\{\{ *([a-zA-Z_]+) *\}\}|(?<!\\boxed)\{([a-zA-Z_]+)\}")


@dataclass(frozen=True)
class Style:
    """One set of prompt templates, with the tags that its answers are read from."""

    solve: str
    curate: str
    edit: str
    """Takes the place of `curate` where the curator edits the document."""
    reflect: str
    remember: str
    """Rewrites the document from a user's records."""
    system: str
    """Opens a chat with tools."""
    actions: str
    no_document: str
    action_tags: Tags
    document_tags: Tags
    after_document: str = ""
    """Follows the document if there is one, so that a missing document leaves no gap."""

    def solve_prompt(
        self,
        rules: str,
        goal: str,
        history: str,
        actions: Sequence[str] | None,
        hint: str,
        document: str,
    ) -> str:
        options = "\n".join(filter(None, (hint, " | ".join(actions or ()))))
        return self._fill(
            self.solve,
            document,
            goal=goal,
            rules=rules,
            history=history,
            actions=self.actions.format(options) if options else "",
        )

    def system_prompt(self, rules: str, goal: str, document: str) -> str:
        return self._fill(self.system, document, goal=goal, rules=rules)

    def curate_prompt(self, rules: str, episode: Episode, history: str, max_chars: int) -> str:
        result = "success" if episode.won else "failure"
        return self._fill(
            self.curate,
            episode.document,
            goal=episode.goal,
            rules=rules,
            history=history,
            result="survey" if episode.task.exploring else result,
            score=f"{episode.score:.2g}",
            reply=episode.reply,
            expected=known_answer(episode) or "unknown",
            max_chars=str(max_chars),
        )

    def remember_prompt(self, document: str, records: str, max_chars: int) -> str:
        return self._fill(self.remember, document, records=records, max_chars=str(max_chars))

    def _fill(self, template: str, document: str, **values: str) -> str:
        if document and self.after_document:
            document = document.rstrip() + self.after_document
        values["document"] = document or self.no_document
        return filled(template, values)


def filled(template: str, values: Mapping[str, str]) -> str:
    """Fills all placeholders in one pass, so that braces inside a value stay text."""
    return PLACEHOLDER.sub(lambda found: values[placeholder_name(found)], template).strip()


def placeholder_name(found: re.Match[str]) -> str:
    return (found[1] or found[2]).lower()


def history_text(opening: str, turns: Sequence[Turn], keep: int) -> str:
    """The last `keep` turns as lines of text, led by the observation that came before them."""
    dropped = max(len(turns) - keep, 0)
    lines = [f"({dropped} earlier turns left out)", turns[dropped - 1].result] if dropped else []
    if opening and not dropped:
        lines.append(opening)
    for turn in turns[dropped:]:
        lines += [f"> {turn.action or '(no action)'}", turn.result]
    return "".join(f"{line}\n" for line in lines)


def attempt_text(episode: Episode) -> str:
    """All that a curator is told of an attempt."""
    history = history_text(episode.opening, episode.turns, len(episode.turns))
    result = "success" if episode.won else "failure"
    return f"Earlier task: {episode.goal}\n{history}{feedback_text(episode)}Result: {result}"


def known_answer(episode: Episode) -> str:
    """The right answer, if it was revealed or the solver found it."""
    return episode.expected or (episode.reply if episode.won else "")


def pair_text(episode: Episode) -> str:
    """An attempt at a question, on one line."""
    return pair(episode.goal, known_answer(episode) or f"not {episode.reply}")


def pair(question: str, answer: str) -> str:
    return " ".join(f"{question} => {answer}".splitlines())


def feedback_text(episode: Episode) -> str:
    return f"Feedback: {episode.feedback}\n" if episode.feedback else ""


# Both roles' prompts begin alike, so that a curation shares a prefix with the turns before it.
_FULL_TRUNK = """\
{rules}

On each turn, think briefly about what to do next. Then give exactly one action, between \
<action> and </action>.

# Skill document
You wrote this after earlier tasks of the same kind. Use whatever applies.
{document}

# Task
{goal}

# So far
Your actions follow ">". The last observation is the current one.
{history}"""

_FULL_ACT = """{actions}
Think briefly, then give one action between <action> and </action>."""

_FULL_SYSTEM = """\
{rules}

# Skill document
You wrote this after earlier tasks of the same kind. Use whatever applies.
{document}"""

_FULL_REVISE = """
# Result
The attempt was a {result}.

The task is over, so give no action. The skill document is all that you will remember when you \
face the next task of this kind. Revise it in the light of this attempt.

- Build on the current document. Do not start over.
- Write steps that will hold for other tasks, not the particulars of this one.
- Claim only what the attempt showed.
- Turn each failure into a warning.
- Be brief: at most {max_chars} characters.

A good layout is: When to use, Procedure, Pitfalls.

Write the whole revised document between <skill> and </skill>."""

_FULL_EDIT = """
# Result
The attempt was a {result}.

The task is over, so give no action. The skill document is all that you will remember when you \
face the next task of this kind. Improve it in the light of this attempt, with what will hold for \
other tasks. It has room for {max_chars} characters, and beyond that its first lines are lost.

Do not copy the document out. Write your edits between <skill> and </skill>, one on each line:
+ a line to add at the end
- the first words of a line to remove

A "+" straight after a "-" takes the place of the removed line. To change nothing, write "="."""

_FULL_REFLECT = """
# Result
The attempt was a {result}.

The task is over, so give no action. In a few sentences, say what decided this result, and what to \
do next time. They will be added to the document above, so do not repeat it.

Write them between <skill> and </skill>."""

_FULL_REMEMBER = """\
You assist one user, and the document below is all that you will remember of them.

# Document
{document}

# New records, oldest first
{records}

Revise the document in the light of these records.

- Keep what still holds. Where a preference has changed, keep only the new one.
- Leave out small talk, and what other people like.
- Be brief: at most {max_chars} characters.

Write the whole revised document between <skill> and </skill>."""

STYLES = {
    "full": Style(
        solve=_FULL_TRUNK + _FULL_ACT,
        curate=_FULL_TRUNK + _FULL_REVISE,
        edit=_FULL_TRUNK + _FULL_EDIT,
        reflect=_FULL_TRUNK + _FULL_REFLECT,
        remember=_FULL_REMEMBER,
        system=_FULL_SYSTEM,
        actions="\n# Allowed actions\n{}\n",
        no_document="(empty)",
        action_tags=Tags("<action>", "</action>"),
        document_tags=Tags("<skill>", "</skill>"),
    ),
    "terse": Style(
        solve="{rules} Reply with one action.\nNotes: {document}\nTask: {goal}\n{history}{actions}",
        curate=(
            "Rewrite the notes so that they help with the next task.\n"
            "Notes: {document}\nTask: {goal}\n{history}Result: {result}"
        ),
        edit=(
            "Edit the notes so that they help with the next task: + adds a line, - removes one.\n"
            "Notes: {document}\nTask: {goal}\n{history}Result: {result}"
        ),
        reflect=(
            "Add a note that helps with the next attempt.\n"
            "Notes: {document}\nTask: {goal}\n{history}Result: {result}"
        ),
        remember="Update the notes on what this user likes.\nNotes: {document}\n{records}",
        system="{rules}\nNotes: {document}",
        actions="Actions: {}",
        no_document="none",
        action_tags=Tags(),
        document_tags=Tags(),
    ),
}

# A question reads as one more worked example, which an untrained small model follows best.
STYLES["plain"] = replace(
    STYLES["terse"],
    solve="{rules}\n\n{document}Question: {goal}\n{history}{actions}Answer:",
    actions="Choose from: {}\n",
    no_document="",
    after_document="\n\n",
)

# A question reads as one more line of the document, which is how a small model best follows it.
_PAIRS_SOLVE = "{rules}\n{document}\n{goal} =>\n{history}{actions}"
# The attempt is not written as a pair, or the curator would copy it, wrong reply and all.
_PAIRS_RESULT = "{rules}\n{document}\n\nQuestion: {goal}\nReply: {reply}\nExpected: {expected}\n"
STYLES["pairs"] = replace(
    STYLES["terse"],
    solve=_PAIRS_SOLVE,
    curate=_PAIRS_RESULT + "Rewrite",
    edit=_PAIRS_RESULT + "Edit",
    reflect=_PAIRS_RESULT + "Note",
    no_document="",
)
