"""One policy in two roles: it solves a task, and it curates the document."""

import statistics
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from typing import Any, Self, TypeVar

from skillrise.agents.budget import PromptBudget, response_tokens
from skillrise.agents.config import AgentConfig
from skillrise.agents.fitting import endings, first_answered, histories, shrinking, without_middle
from skillrise.agents.prompts import EXPLORING_GOAL, Style, attempt_text, feedback_text
from skillrise.agents.roles import Role
from skillrise.agents.turns import ChatTurns, Frame, FreshTurns, Macros
from skillrise.envs.instance import EnvCrash
from skillrise.envs.pool import EnvPool, Worker
from skillrise.errors import InputError, UnusablePrompt
from skillrise.models.sampling.base import Sampler
from skillrise.models.sampling.server import Unanswered
from skillrise.skills.document import document_fault
from skillrise.skills.line_edits import edit_lines
from skillrise.types import (
    Call,
    Choices,
    Curation,
    Ending,
    Episode,
    Key,
    MainRole,
    Observation,
    Prompt,
    Request,
    Stop,
    Task,
)

T = TypeVar("T")


@dataclass(frozen=True)
class Agent:
    """The model in its two roles: it solves a task, and it curates the skill document.

    You do not make one. A `Method` is handed one, and decides what it plays:

        first = await agent.solve(tasks[0], "", (*key, 0))
        curation = await agent.curate(first, (*key, 0))
        second = await agent.solve(tasks[1], curation.document, (*key, 1))

    The agent builds each prompt, shortens it until it fits, samples, parses the response and steps
    the environment. What it returns holds every `Call` with its exact tokens, ready for credit. It
    is immutable and remembers nothing, so only the document passes from one task to the next. Use
    `dataclasses.replace` for a variant, such as one with `advise` or `macros`.

    Who answers. In training it is the policy, but a server or the user's own agent may solve
    instead, and in a warm start a script answers. A method need not know which. The user's own
    agent takes the place of `solve` only.

    Keys. A key is a tuple of integers and strings that seeds a call's random draws. Extend the key
    that you were given.

    - Plays that should be independent need different keys. Give two plays the same key to compare
      them on the same draws.
    - `solve` adds its role and the turn to the key, and `curate` adds its role, so an episode and
      its rewrite may share one.
    - Waiting calls are served in the order of their keys, so concurrent keys must be comparable.
      Extend them all in the same pattern: `(*key, 0)` beside `(*key, "a")` raises a TypeError.

    Concurrency. The coroutines must run on the event loop that called the method. Run several with
    `together`, never with `asyncio.gather` or `create_task`. The local sampler starts a batch only
    when every known job is waiting for it, which keeps batches independent of timing.

    Errors. A failure that costs one attempt is returned and not raised. If the environment crashes,
    or a prompt gets no reply, the `Episode` has an `error`. If a rewrite is unusable, the
    `Curation` has a `fault` and keeps the old document. Only `ask` raises for a crash. A failure
    that stops the job, such as a lost server or a limit on spending, is raised. Do not catch it.
    """

    config: AgentConfig
    """The keys of `[agent]`."""
    style: Style
    """The prompt templates, and the tags that answers are read from."""
    sampler: Sampler
    """The model that curates, and that solves unless there is a `frozen_solver`."""
    pool: EnvPool
    """Lends an instance of the environment to each episode."""
    rules: str
    """The environment's `rules`."""
    temperature: float
    frozen_solver: Sampler | None = field(default=None, kw_only=True)
    """Solves in place of `sampler`, which then only curates."""
    advise: Callable[[str, str], str] | None = field(default=None, kw_only=True)
    """Given the goal and the latest observation, returns text to add to the document for a turn."""
    macros: Macros = field(default_factory=dict, kw_only=True)
    """Further actions by name, each of which runs several real actions in one turn."""

    async def solve(self, task: Task, document: str, key: Key) -> Episode:
        """Plays one task to its end, with `document` in every prompt. Pass "" for no document."""
        episode = await self._play(task, lambda goal: document, key)
        return replace(episode, document=document)  # also after a crash before the goal was seen

    async def solve_recalling(self, task: Task, recall: Callable[[str], str], key: Key) -> Episode:
        """Like `solve`, but the document is `recall(goal)`, looked up once the goal is known."""
        return await self._play(task, lambda goal: self.appended("", recall(goal)), key)

    async def explore(self, task: Task, turns: int, key: Key) -> Episode:
        """Plays a task's world without its goal. The score is the share of checkpoints reached."""
        return await self._play(replace(task, exploring=True), lambda goal: "", key, turns)

    async def ask(self, hook: str, task: Task, key: Key) -> Any:
        """Calls the environment's method named `hook` with the task, and returns its result.

        Raises `skillrise.envs.instance.EnvCrash` if that method raises or hangs.
        """
        async with self.pool.lease(key) as env:
            return await env.call(hook, task)

    async def curate(self, episode: Episode, key: Key) -> Curation:
        """Revises the document that `episode` was played with, in the light of that attempt.

        The curator reads the turns, the result and any feedback. A malformed response keeps the
        old document, and sets the curation's `fault`.
        """
        limit, edits = self.config.max_document_chars, self.config.curation == "edit"
        prompts = (
            self.style.curate_prompt(self.rules, episode, history, limit)
            for history in histories(episode, len(episode.turns), feedback_text(episode))
        )
        return await self._rewrite(episode.document, prompts, key, edits)

    async def distil(self, episodes: Sequence[Episode], key: Key, document: str = "") -> Curation:
        """Like `curate`, but it reads one or more attempts, and revises the given `document`."""
        *earlier, last = episodes
        held = (f"It had been told: {each.document}\n" * bool(each.document) for each in earlier)
        before = "".join(f"{a}{attempt_text(e)}\n" for a, e in zip(held, earlier, strict=True))
        opening = f"{before}{'The latest task:' * bool(earlier)}\n{last.opening}".strip()
        return await self.curate(replace(last, document=document, opening=opening), key)

    async def answer(self, question: str, key: Key, options: tuple[str, ...] = ()) -> Call:
        """Asks the curator's model a question. With `options`, a local model must pick one.

        If the question cannot be sent, the call has no text and no tokens.
        """
        prompts = chain([question], (without_middle(question, n) for n in shrinking(len(question))))

        async def send(prompt: str) -> Call:
            request = self._request("curate", prompt, key, Choices(options) if options else None)
            room = max((len(each.encode()) + 1 for each in options), default=request.max_tokens)
            return await self.write(replace(request, max_tokens=room))

        try:
            limit = self._prompt_limit("curate")
            return (await first_answered(prompts, self.sampler.count_tokens, limit, send))[1]
        except UnusablePrompt:
            return Call("curate", "", "")

    async def speak(self, role: Role, key: Key, /, **values: object) -> Call:
        """Plays a role of the method's own, with `values` in its template. It gets no thinking.

        Put the call in an episode's `asides`, so that it is stored and shown with its trial. If
        no prompt fits, the call has no text and no tokens.
        """
        # A prompt and its response take no more room than the curator's may.
        spare = response_tokens(self.config, "curate") - role.max_tokens
        limit = self._prompt_limit("curate") + min(spare, 0)

        if self.sampler.count_tokens(role.template) > limit:
            raise InputError(
                f"the role {role.name} has no room for its template and {role.max_tokens} tokens. "
                "Raise agent.max_curate_tokens or agent.max_prompt_tokens."
            )

        async def send(prompt: str) -> Call:
            place = (*key, role.name)
            request = Request(role.name, prompt, place, role.max_tokens, self.temperature)
            return await self._say(role, request)

        try:
            prompts, count = role.prompts(values), self.sampler.count_tokens
            return (await first_answered(prompts, count, limit, send))[1]
        except UnusablePrompt:
            return Call(role.name, "", "")

    async def remember(self, document: str, records: Sequence[str], key: Key) -> Curation:
        """Rewrites a document from a user's records. The oldest are dropped if they do not fit."""
        limit = self.config.max_document_chars
        texts = endings("\n".join(records))
        prompts = (self.style.remember_prompt(document, text, limit) for text in texts)
        return await self._rewrite(document, prompts, key)

    async def reflect(self, episode: Episode, key: Key) -> Curation:
        """Has the curator write a note on `episode`, and appends it to that episode's document."""
        note = await Agent.curate(self.rewriting(self.style.reflect), episode, key)
        if note.fault:
            return note
        return replace(note, document=self.appended(episode.document, note.document))

    def rewriting(self, template: str) -> Self:
        """A copy with this prompt for the curator, whose answer is a whole document, not edits."""
        config = self.config.model_copy(update={"curation": "rewrite"})
        return replace(self, config=config, style=replace(self.style, curate=template))

    def appended(self, document: str, text: str) -> str:
        """Appends `text`, and drops the oldest lines that exceed half of the solver's prompt."""
        whole = f"{document}\n{text}" if document else text
        return next((each for each in endings(whole) if not self._solver_fault(each)), document)

    async def together(self, jobs: Iterable[Awaitable[T]]) -> list[T]:
        """Runs jobs side by side, and returns their results in order. Use it instead of gather."""
        return await self.pool.scheduler.gather(jobs)

    async def act(self, request: Request, env: Worker, document: str) -> Call:
        """Gets the solver's response for one turn. A scripted agent overrides this."""
        return await self._sampler("solve").sample(request)

    async def write(self, request: Request) -> Call:
        """Gets one response of the curator. A scripted agent overrides this."""
        return await self.sampler.sample(request)

    async def _say(self, role: Role, request: Request) -> Call:
        return await self.write(request)

    async def _play(
        self, task: Task, recall: Callable[[str], str], key: Key, budget: int = 0
    ) -> Episode:
        episode = Episode(task, "", "", "", (), Ending.OUT_OF_TURNS)
        count, limit = self._sampler("solve").count_tokens, self._prompt_limit("solve")

        def tokens(frame: Frame) -> int:
            return count(frame(held))

        async def send(number: int, frame: Frame) -> Call:
            request = self._request("solve", frame(held), (*key, "solve", number), turns.choices)
            return await self.act(request, env, held)

        try:
            async with self.pool.lease(key) as env:
                start = await env.call("reset", task)
                start = replace(start, goal=EXPLORING_GOAL, kind="") if task.exploring else start
                seen: dict[str, Any] = {
                    "goal": start.goal,
                    "opening": start.text,
                    "kind": start.kind,
                }
                expected = "" if task.retried or task.exploring else start.expected
                episode = replace(episode, document=recall(start.goal), expected=expected, **seen)
                turns, observed = self._turns(start), start.text
                for number in range(budget or self._turn_limit(task, start, key)):
                    advice = self.advise(start.goal, observed) if self.advise else ""
                    held = self.appended(episode.document, advice) if advice else episode.document
                    frame, call, limit = await first_answered(
                        turns.frames(episode), tokens, limit, partial(send, number)
                    )
                    turn, outcome = await turns.play(call, env)
                    episode = episode.after(
                        replace(turn, prompt_with=frame, advice=advice), outcome
                    )
                    observed = outcome.text if outcome else observed
                    if outcome and outcome.done:
                        break
                if expected and not (episode.won or episode.feedback):  # no reply was graded
                    episode = replace(episode, feedback=f"Expected: {expected}")
                if task.exploring:
                    reached = (await env.call("checkpoints")).values()
                    # A grader's words could give away the task that is still to come.
                    episode = replace(episode, score=statistics.fmean(reached), feedback="")
        except (EnvCrash, UnusablePrompt) as error:
            fault = error.fault if isinstance(error, Unanswered) else None
            return replace(episode, ending=Ending.CRASHED, error=str(error), fault=fault)
        return episode

    def _turn_limit(self, task: Task, start: Observation, key: Key) -> int:
        return self.pool.config.turn_limit(start)

    def _turns(self, start: Observation) -> ChatTurns | FreshTurns:
        if start.tools:
            return ChatTurns(self.style, self.rules, start)
        return FreshTurns(self.config, self.style, self.rules, start, self.macros)

    async def _rewrite(
        self, old: str, prompts: Iterable[Prompt], key: Key, edits: bool = False
    ) -> Curation:
        async def send(prompt: Prompt) -> Call:
            return await self.write(self._request("curate", prompt, (*key, "curate")))

        try:
            limit = self._prompt_limit("curate")
            _, call, _ = await first_answered(prompts, self.sampler.count_tokens, limit, send)
        except UnusablePrompt as error:
            return Curation(Call("curate", "", ""), old, str(error))
        if call.stop is Stop.LENGTH:
            return Curation(call, old, "cut off at agent.max_curate_tokens")
        new = self.style.document_tags.extract(call.text)
        if new is None:
            return Curation(call, old, "no complete pair of tags")
        if edits:
            try:
                new = edit_lines(old, new, self.config.max_document_chars)
            except ValueError as error:
                return Curation(call, old, str(error))
            if new == old:
                return Curation(call, old)
        fault = document_fault(new, self.config.max_document_chars) or self._solver_fault(new)
        return Curation(call, old if fault else new, fault)

    def _solver_fault(self, document: str) -> str | None:
        """Why the solver could not hold this document, or None if it can.

        Such a document must be malformed. Otherwise the next task would crash, its trial would be
        left out, and the policy would never be penalised for writing it.
        """
        try:
            fits = self._sampler("solve").count_tokens(document) <= self._prompt_limit("solve") // 2
        except UnusablePrompt as error:
            return str(error)
        return None if fits else "over half of the solver's prompt (agent.max_prompt_tokens)"

    def _sampler(self, role: MainRole) -> Sampler:
        return self.frozen_solver if self.frozen_solver and role == "solve" else self.sampler

    def _request(
        self, role: MainRole, prompt: Prompt, key: Key, choices: Choices | None = None
    ) -> Request:
        answer, thought = self.config.tokens_of(role)
        return Request(role, prompt, key, answer, self.temperature, choices, thought)

    def _prompt_limit(self, role: MainRole) -> int:
        sampler = self._sampler(role)
        is_server = getattr(sampler, "is_server", False)
        return PromptBudget.of_role(self.config, role, sampler.context_tokens, is_server).limit
