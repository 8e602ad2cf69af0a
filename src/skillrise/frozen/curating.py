"""Has a model revise a skill in the light of several attempts: rewritten if short, else edited."""

import asyncio
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from skillrise.agent.config import AgentConfig
from skillrise.agent.fitting import first_that_fits, shrinking, without_middle
from skillrise.agent.parsing import Tags
from skillrise.agent.prompts import Style
from skillrise.errors import UnusablePrompt
from skillrise.frozen.solving import Attempt
from skillrise.samplers.base import Sampler
from skillrise.skills.document import document_fault
from skillrise.skills.edits import EDIT_INSTRUCTIONS, apply_edits
from skillrise.skills.folder import Skill
from skillrise.types import Call, Ending, Episode, Key, Request, Stop, Task

_DESCRIPTION = Tags("<description>", "</description>")
_PROMPT = """\
You maintain a skill: instructions that an agent reads before each task of a certain kind. {verb} \
it in the light of the attempts below.

- Write what will hold for other tasks. The agent will never meet these ones again, so their \
answers are of no use to it.
- Claim only what the attempts showed. Look for what the failures have in common.
- Keep what works, and be brief: {length}.

# What the agent is always told
{rules}

{document}# Attempts
{attempts}

{answer}"""
_REWRITE = (
    "Write the whole skill, in Markdown, between <skill> and </skill>. Then say in one sentence "
    "when it applies, between <description> and </description>."
)
# A small model copies a long briefing, but answers a question.
_TERSE = """\
An assistant attempted these tasks. Its replies follow ">".

{attempts}

{document}What general advice, in two or three sentences, would help the assistant to give the \
expected replies on other tasks of this kind? Do not mention these tasks."""


@dataclass(frozen=True)
class Curator:
    config: AgentConfig
    style: Style
    sampler: Sampler
    rules: str
    temperature: float
    original: Skill | None
    """A user's own skill is edited, and may grow by the length of one document."""

    async def revise(self, skill: Skill, attempts: Sequence[str], key: Key) -> Skill | str:
        """The revised skill, or else why there is none."""
        headed = [f"## Attempt {n}\n{each}" for n, each in enumerate(attempts, start=1)]
        return await self._revise(skill, headed, key)

    async def patch(self, skill: Skill, lessons: str, key: Key) -> Skill | str:
        """The same, from what was concluded of attempts."""
        return await self._revise(skill, [f"## Lessons from many attempts\n{lessons}"], key)

    async def ask_each(self, asked: Sequence[tuple[str, str]], skill: Skill, key: Key) -> list[str]:
        """Answers to questions, each about its own text. An unusable answer is empty."""
        jobs = (self._ask(*each, skill, (*key, n)) for n, each in enumerate(asked))
        answers = await asyncio.gather(
            *jobs, return_exceptions=True
        )  # so that none is left running
        for failure in (each for each in answers if isinstance(each, BaseException)):
            raise failure
        return list(map(str, answers))

    async def _ask(self, question: str, text: str, skill: Skill, key: Key) -> str:
        held = f"An assistant has this advice:\n{skill.body}\n\n" if skill.body else ""
        texts = (without_middle(text, n) for n in (len(text), *shrinking(len(text), shortest=200)))
        try:
            call = await self._sample((f"{held}{each}\n\n{question}" for each in texts), skill, key)
        except UnusablePrompt:
            return ""
        return "" if call.stop is Stop.LENGTH else call.text.strip()

    async def _sample(self, prompts: Iterable[str], skill: Skill, key: Key) -> Call:
        answer, thought = self.config.tokens_of("curate")
        room = self.config.max_prompt_tokens * 2 + self.sampler.count_tokens(skill.body)
        limit = min(room, self.sampler.context_tokens - answer - thought)
        prompt = first_that_fits(prompts, self.sampler.count_tokens, limit)
        return await self.sampler.sample(
            Request("curate", prompt, key, answer, self.temperature, None, thought)
        )

    async def _revise(self, skill: Skill, attempts: Sequence[str], key: Key) -> Skill | str:
        longest = max(map(len, attempts))
        prompts = (
            self._prompt(skill, [without_middle(each, length) for each in attempts])
            for length in (longest, *shrinking(longest, shortest=200))
        )
        try:
            call = await self._sample(prompts, skill, key)
            if call.stop is Stop.LENGTH:
                return "cut off at agent.max_curate_tokens"
            revised = self._read(skill, call.text)
        except (UnusablePrompt, ValueError) as fault:
            return str(fault)
        most = self.config.max_document_chars + len(self.original.body if self.original else "")
        same = revised.body.strip() in (skill.body.strip(), self.style.no_document)
        return document_fault(revised.body.strip(), most) or ("unchanged" if same else revised)

    def _prompt(self, skill: Skill, attempts: Sequence[str]) -> str:
        listed = "\n\n".join(attempts)
        most, tagged = self.config.max_document_chars, self.style.document_tags.opening
        if self.config.curate_template:
            episode = Episode(
                Task(""), skill.body, "(given with each attempt)", "", (), Ending.LOST
            )
            own = self.style.curate_prompt(self.rules, episode, listed, most)
            return f"{own}\n\n{EDIT_INSTRUCTIONS}" if self.original else own
        if not (tagged or self.original):
            held = f"It had been told: {skill.body}\n\n" if skill.body else ""
            return _TERSE.format(attempts=listed, document=held)
        most = min(most, 3 * self.config.max_curate_tokens)
        return _PROMPT.format(
            length=f"{'add ' * bool(self.original)}at most {most} characters",
            verb="Improve" if skill.body else "Write the first version of",
            rules=self.rules or "(not known)",
            document=f"# Current skill\n{skill.body}\n\n" if skill.body else "",
            attempts=listed,
            answer=EDIT_INSTRUCTIONS if self.original else _REWRITE,
        )

    def _read(self, skill: Skill, response: str) -> Skill:
        if self.original:
            return replace(skill, body=apply_edits(skill.body, response))
        if (body := self.style.document_tags.extract(response)) is None:
            raise ValueError("no complete pair of <skill> tags")
        description = " ".join((_DESCRIPTION.extract(response) or "").split())
        return replace(skill, body=body, description=description or skill.description)


def attempt_text(attempt: Attempt) -> str:
    """The result comes last, where shortening spares it."""
    result = "success" if attempt.won else f"failure, with score {attempt.score:.2g} of 1"
    lines = [f"Task: {attempt.goal}", attempt.transcript, f"Result: {result}. {attempt.reason}"]
    return "\n".join(filter(None, (*map(str.strip, lines), attempt.feedback)))
