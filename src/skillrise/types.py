"""The vocabulary that every other module shares."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any, Literal, TypeVar

Key = tuple[int | str, ...]
"""Names one random draw, such as (run seed, "train", step, group, trial, position, role, turn)."""

Split = Literal["train", "validation", "test"]
SPLITS: tuple[Split, ...] = ("train", "validation", "test")

Unit = Literal["tasks", "families"]
"""What is held out: some tasks of every family, or whole families."""

MainRole = Literal["solve", "curate"]


@dataclass(frozen=True)
class Task:
    """One problem. An environment sets `id`, `family`, `difficulty` and `data`.

    skillrise sets the other fields before it passes the task to `reset`.
    """

    id: str
    """Names the task in results. It must be stable between runs, and be in one split only."""
    family: str = "all"
    """The kind of task. A sequence is drawn from one family, so that a skill can carry over."""
    difficulty: float | None = None
    """Orders a sequence from easy to hard. Unless given, training measures it."""
    data: Mapping[str, Any] = field(default_factory=dict)
    """Whatever `reset` needs to start the task. The model never sees it."""
    seed: int = 0
    """The same for every task and trial of one sequence. Seed any randomness with it."""
    opener: bool = False
    """Whether this is the first task of a sequence of different tasks."""
    position: int = 0
    """Its place in the sequence, from 0."""
    exploring: bool = False
    """Whether its world is played without its goal. A win should then not end the episode."""
    retried: bool = False
    """Whether it may be attempted again. Feedback must then not give its answer away."""


@dataclass(frozen=True)
class Download:
    """A file that `skillrise data` fetches for an environment. An archive is unpacked."""

    url: str
    name: str
    """The file's name on this machine."""
    sha256: str | None = None
    """If given, a file with another checksum is refused."""


@dataclass(frozen=True)
class Observation:
    """How an episode starts. `Environment.reset` returns it."""

    goal: str
    """What the solver is asked to do. It stays in every prompt of the episode."""
    text: str = ""
    """What the solver sees first. Like any observation, it may later be dropped from the prompt."""
    actions: Sequence[str] | None = None
    """Every action that is allowed now, or None if they cannot be listed."""
    max_turns: int | None = None
    """The turn limit of this episode. It counts only if it is below `env.max_turns`."""
    hint: str = ""
    """Shown with the actions, for this turn only. It is not kept in the history."""
    tools: tuple[Mapping[str, Any], ...] = ()
    """The name, description and parameters of each tool. skillrise sets it from `tools()`."""
    kind: str = ""
    """A short name for what the task tests. Evaluation reports each kind; no model sees it."""
    expected: str = field(default="", repr=False)
    """The right answer. Only the curator reads it, and never if the task is retried."""


@dataclass(frozen=True)
class Outcome:
    """What one action led to. `Environment.step` returns it."""

    text: str
    """What the solver sees next."""
    actions: Sequence[str] | None = None
    """Every action that is allowed now, or None. The last turn's list is not carried over."""
    done: bool = False
    """Whether the episode is over. Without `won`, it is a loss."""
    won: bool = False
    """Whether the task is solved. A win ends the episode, even without `done`."""
    score: float | None = None
    """Partial credit from 0 to 1 for the whole episode so far. Unless given, 1 for a win, else 0.

    Training uses it only if `method.reward` is "score".
    """
    hint: str = ""
    """Shown with the actions, for this turn only. It is not kept in the history."""
    feedback: str = ""
    """A comment on the attempt, such as a grader's. The curator reads it, and the solver never."""
    reason: str = ""
    """A short name for this way of losing. Metrics and evaluations count losses by it."""


class Ending(StrEnum):
    """How an episode ended. A crash is never counted as a loss."""

    WON = "won"
    LOST = "lost"
    OUT_OF_TURNS = "out of turns"
    CRASHED = "crashed"


class Stop(StrEnum):
    """Why a response ended."""

    END = "end"
    CHOICE = "choice"
    LENGTH = "length"
    BAD_TOOL_CALL = "bad tool call"
    REFUSED = "refused"
    FILTERED = "filtered"


class Fault(StrEnum):
    """Why an attempt does not show whether its task can be solved."""

    CUT_OFF = "cut off"
    UNREADABLE = "unreadable"
    TIMED_OUT = "timed out"
    TOO_LONG = "too long"
    """The prompt did not fit the model's context."""
    REFUSED = "refused"
    """The model declined to answer."""
    FILTERED = "filtered"
    REJECTED = "rejected"
    """The server would not take the prompt, for any other cause."""
    CRASHED = "crashed"
    UNPAID = "not played"
    """A limit on spending left no room for it."""


@dataclass(frozen=True)
class Choices:
    """After the text `opening`, a response may only be one of `options`, then `closing`."""

    options: tuple[str, ...]
    opening: str = ""
    closing: str = ""


@dataclass(frozen=True)
class ToolCall:
    name: str
    arguments: Mapping[str, Any]

    @classmethod
    def checked(cls, name: str, arguments: Any) -> "ToolCall":
        """Makes one from a model's JSON. Raises ValueError if it could not be stored or sent."""
        if not isinstance(arguments, dict):
            raise ValueError("the arguments are not an object")
        json.dumps(arguments, ensure_ascii=False, allow_nan=False).encode()
        return cls(name, arguments)


@dataclass(frozen=True)
class Message:
    """One message of a chat. Each of an assistant's tool calls is followed by a "tool" message."""

    role: Literal["system", "user", "assistant", "tool"]
    text: str
    reasoning: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    echo: str = ""
    """The `echo` of the `Call` that wrote this message."""


@dataclass(frozen=True)
class Conversation:
    """The prompt of a turn with tools: the chat so far, and the tools that may be called."""

    messages: tuple[Message, ...]
    tools: tuple[Mapping[str, Any], ...] = ()

    def plain_tools(self) -> list[dict[str, Any]]:
        return [{"type": "function", "function": dict(tool)} for tool in self.tools]

    def plain_messages(self) -> list[dict[str, Any]]:
        """The messages as dicts, in the shape that chat templates and servers take."""
        plain: list[dict[str, Any]] = []
        calls: list[dict[str, Any]] = []
        answered = 0
        for message in self.messages:
            entry: dict[str, Any] = {"role": message.role, "content": message.text}
            plain.append(entry)
            if message.reasoning:
                entry["reasoning_content"] = message.reasoning
            for call in message.tool_calls:
                function = {"name": call.name, "arguments": dict(call.arguments)}
                # Mistral's templates insist on ids of nine letters and digits.
                calls.append(
                    {"id": f"call{len(calls):05}", "type": "function", "function": function}
                )
                entry.setdefault("tool_calls", []).append(calls[-1])
            if message.role == "tool":
                asked, answered = calls[answered], answered + 1
                entry |= {"tool_call_id": asked["id"], "name": asked["function"]["name"]}
        return plain


Prompt = str | Conversation
"""What a model is asked. Plain text is sent as one user message."""


@dataclass(frozen=True)
class Request:
    """What the agent asks of a sampler, which answers with a `Call`."""

    role: str
    prompt: Prompt
    key: Key
    max_tokens: int
    temperature: float
    choices: Choices | None = None
    thinking_tokens: int = 0
    """The budget for a thought before the answer, on top of `max_tokens`. 0 is no thinking."""


@dataclass(frozen=True)
class Call:
    """One use of the model, with the exact tokens that went in and came out.

    A frozen model's calls have no tokens, so they are never trained on.
    """

    role: str
    prompt: str
    text: str
    """The response, without its reasoning and its tool calls."""
    stop: Stop = Stop.END
    prompt_ids: tuple[int, ...] = ()
    ids: tuple[int, ...] = ()
    """The tokens of the whole response."""
    logprobs: tuple[float, ...] = ()
    """The log-probability with which the sampler drew each of `ids`."""
    allowed: tuple[tuple[int, ...] | None, ...] = ()
    """For each response token, the tokens it was drawn from. None is the whole vocabulary."""
    temperature: float = 1.0
    policy_version: int = 0
    """Identifies the weights that drew the response. It rises with every optimiser step."""
    reasoning: str = ""
    """What the model thought before it answered, in thinking mode."""
    tool_calls: tuple[ToolCall, ...] = ()
    echo: str = ""
    """What a server wants back with this reply on later turns, such as a thought's signature."""
    used_tokens: int = 0
    """How many tokens a frozen model says that it read and wrote, or 0."""

    @property
    def chosen(self) -> list[int]:
        """The indices of the response tokens that had an alternative. Only these are trained."""
        return [i for i, allowed in enumerate(self.allowed) if allowed is None or len(allowed) > 1]


@dataclass(frozen=True)
class Turn:
    """One response of the solver, and what came of it."""

    call: Call
    action: str | None
    """The action in the response. It is None if the response was malformed."""
    result: str
    """What the solver saw next."""
    prompt_with: Callable[[str], Prompt] | None = field(
        default=None, compare=False, repr=False, metadata={"exclude": True}
    )
    """Rebuilds the call's prompt with another document in it. A stored turn does not have it."""
    advice: str = ""
    """What was added to the document, for this turn only."""
    untagged: bool = False
    """The response lacked the tags that were asked for, so all of it was taken as the answer."""

    def shown(self, document: str) -> Prompt:
        """The prompt that this turn would have had with another document."""
        assert self.prompt_with, "a stored turn cannot be shown again"
        return self.prompt_with(document)


@dataclass(frozen=True)
class Episode:
    """One attempt at one task. `Agent.solve` returns it."""

    task: Task
    document: str
    """The skill document that the solver held."""
    goal: str
    opening: str
    """The text of the first observation."""
    turns: tuple[Turn, ...]
    ending: Ending
    score: float = 0.0
    """The partial score after the last action, from 0 to 1."""
    error: str | None = None
    """Why the episode crashed, or None if it did not."""
    feedback: str = ""
    """The environment's latest feedback, for the curator."""
    reason: str = ""
    """The environment's name for the way that it was lost."""
    kind: str = ""
    """The `kind` of the first observation."""
    records: tuple[str, ...] = ()
    """The records about the user that a memory was given just before this task."""
    privileged: str = ""
    """What a teacher holds in place of the document. The solver never saw it."""
    skills: tuple[str, ...] | None = None
    """The names of the library's skills that it was given. None if it played without a library."""
    asides: tuple[Call, ...] = ()
    """Further calls that belong to the episode but are no turns, such as a query to a library."""
    expected: str = ""
    """The right answer, if the curator may know it."""
    fault: Fault | None = None
    """If the episode crashed because the model gave no reply, why it gave none."""
    loaded: tuple[str, ...] | None = field(default=None, metadata={"exclude": True})
    """The names of the skills that a coding agent loaded. None for any other solver."""

    @classmethod
    def never_begun(cls, task: Task, error: Exception) -> "Episode":
        """An episode that crashed before its first turn."""
        return cls(task, "", "", "", (), Ending.CRASHED, error=str(error))

    @property
    def won(self) -> bool:
        return self.ending is Ending.WON

    @property
    def reply(self) -> str:
        """The last action. It is empty if that response was malformed."""
        return (self.turns[-1].action or "") if self.turns else ""

    def observations(self) -> list[str]:
        """The observation before each turn. A malformed response leaves it unchanged."""
        seen = [self.opening]
        for turn in self.turns:
            seen.append(seen[-1] if turn.action is None else turn.result)
        return seen[:-1]

    def after(self, turn: Turn, outcome: Outcome | None) -> "Episode":
        """This episode with one more turn. `outcome` is None for a malformed response."""
        played = replace(self, turns=(*self.turns, turn))
        if outcome is None:
            return played
        ending = Ending.WON if outcome.won else Ending.LOST if outcome.done else self.ending
        return replace(
            played,
            ending=ending,
            score=outcome.score or 0.0,
            feedback=outcome.feedback or self.feedback,
            reason=outcome.reason if ending is Ending.LOST else "",
        )


@dataclass(frozen=True)
class Curation:
    """One revision of the skill document. `Agent.curate` returns it."""

    call: Call
    document: str
    """The document for the next task. It is the old one if `fault` is set."""
    fault: str | None = None
    """Why the response could not be used, or None if it could."""


@dataclass(frozen=True)
class Trial:
    """One play of a sequence of tasks. `Method.play` returns it."""

    episodes: tuple[Episode, ...]
    """The attempts, in the order of the tasks. A crash or a win in repeat mode ends them early."""
    curations: tuple[Curation, ...] = ()
    """The rewrites. `curations[k]`, if there is one, was written after `episodes[k]`."""
    explorations: tuple[Episode, ...] = ()
    """Episodes without a goal, before the tasks. Each scores its share of the checkpoints."""
    summary: Curation | None = None
    """The document that was written after the last exploration."""

    @property
    def crash(self) -> Episode | None:
        """The first episode that crashed, if any did."""
        return next((e for e, _ in self.steps() if e.ending is Ending.CRASHED), None)

    @property
    def crashed(self) -> bool:
        return self.crash is not None

    def steps(self) -> Iterator[tuple[Episode, Curation | None]]:
        """Every episode in order, with the rewrite that followed it."""
        for episode in self.explorations:
            yield episode, self.summary if episode is self.explorations[-1] else None
        for position, episode in enumerate(self.episodes):
            yield episode, self.curations[position] if position < len(self.curations) else None

    def calls(self) -> Iterator[Call]:
        """Every call in order, with an episode's asides before its turns."""
        for episode, curation in self.steps():
            yield from episode.asides
            yield from (turn.call for turn in episode.turns)
            if curation:
                yield curation.call


Group = Sequence[Trial]
"""The trials of one sequence. Trials that branch share the same objects before their fork."""

_Tagged = TypeVar("_Tagged", bound=tuple[Any, ...])


def distinct(tagged: Iterable[_Tagged]) -> list[_Tagged]:
    """Keeps one tuple for each first item, by identity.

    Branching trials share episodes, which must count once. Equal episodes that were played
    separately count twice.
    """
    return list({id(each[0]): each for each in tagged}.values())


@dataclass(frozen=True)
class Scored:
    """A call's response, scored by the learner. A token without an alternative gets 0."""

    logprobs: tuple[float, ...]
    """The log-probability of each response token under the present weights."""
    values: tuple[float, ...]
    """The value head's prediction before each response token."""
    call: Call = Call("solve", "", "")
    """The call as if the present weights had just drawn it, from the prompt that was scored."""


@dataclass(frozen=True)
class Sample:
    """A call to train on, with a target for each response token. `Method.credit` returns these.

    Most are made with `Sample.uniform`, `Method.solving` or `Method.curating`.
    """

    call: Call
    targets: tuple[float, ...]
    """One finite number for each of `call.ids`. `term` says what they mean."""
    term: str = "policy"
    """The loss that the targets go into.

    - "policy": they are advantages in PPO's clipped objective.
    - "imitation": they weight the cross-entropy of the response.
    - "value": they are the returns that the value head should predict.
    - "distillation": they are a teacher's log-probabilities of the same tokens.
    """
    old_values: tuple[float, ...] = ()
    """The value head's predictions before the update. Only the term "value" needs them."""
    return_: float | None = None
    """The return that the targets were computed from. It is stored and shown, not trained on."""

    @property
    def is_credit(self) -> bool:
        """Whether its targets say how good the call was, and are not predictions to match."""
        return self.term in ("policy", "imitation")

    @classmethod
    def uniform(
        cls, call: Call, target: float, term: str = "policy", *, return_: float | None = None
    ) -> "Sample":
        """A sample that gives every token of the response the same target."""
        return cls(call, (target,) * len(call.ids), term, return_=return_)
