"""Plays a few trials without a model, to count the tokens of their real prompts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from skillrise.agents.agent import Agent
from skillrise.agents.demonstrator import Demonstrator
from skillrise.agents.roles import Role
from skillrise.common.progress import Progress
from skillrise.common.seeds import rng_for
from skillrise.envs.pool import Worker
from skillrise.errors import SkillriseError
from skillrise.models.chat import Chat
from skillrise.models.learner.packing import minibatches, pack_trees
from skillrise.models.policy import Policy
from skillrise.runtime.config import RunConfig
from skillrise.runtime.metrics import first_error
from skillrise.runtime.runtime import Runtime
from skillrise.runtime.scripted import IDLE_ACTION
from skillrise.runtime.setup import Setup
from skillrise.training.warm_start import script_of
from skillrise.types import Call, Curation, Episode, Key, Request, Sample, Task, distinct

_TRIALS_PLAYED, _TRIALS_IN_A_GROUP = 32, 8
_MEAN_EXPERT_TURNS = 8
# How a taught model differs from its script: in choosing from a list, and in a free reply.
_STRAYING_SHARE = 0.2
_WRONG_REPLY_SHARE, _WRONG_REPLY_TOKENS = 0.7, 3
_SCRIPT_DRAWS = 12
_REASONING_TOKENS = 64
_DOCUMENT_TOKENS = 512
_FILLER = "look open take go use check find try note first then next"


@dataclass(frozen=True)
class StepTokens:
    """One training step, scaled up from the episodes that were played."""

    episodes_played: int
    turns: float
    rewrites: float
    """`turns` and `rewrites` are means for one episode."""
    calls: float
    response_tokens: float
    row_tokens: float
    tree_tokens: float
    longest_call: int
    reasoning_tokens: int
    document_tokens: int
    is_taught: bool


@dataclass(frozen=True)
class _StandIn(Demonstrator):
    """Stands in for the model. Its actions, reasoning and documents vary as sampled ones do."""

    chat: Chat
    restricted: bool
    taught: Demonstrator | None
    """The script of the model's warm start, if it has one. The model then mostly does the same."""

    @property
    def reasoning_tokens(self) -> int:
        """The assumed length of the reasoning before an action. Terse prompts ask for none."""
        asked = _REASONING_TOKENS if self.style.action_tags.opening else 0
        return min(asked, self.config.max_solve_tokens // 2)

    async def act(self, request: Request, env: Worker, document: str) -> Call:
        rng, choices = rng_for(*request.key), request.choices
        *episode, turn = request.key
        # An expert may know only its own path, so an episode that has left it stays off it.
        on_path = int(turn) < rng_for(*episode).expovariate(1 / _MEAN_EXPERT_TURNS)
        if self.taught and not self.script.replays_plan:
            follows = rng.random() > (_STRAYING_SHARE if choices else _WRONG_REPLY_SHARE)
            other = self.chat.decode(self._filler(_WRONG_REPLY_TOKENS, request.key))
        else:
            follows, other = not choices and on_path and self.script.offers("expert"), IDLE_ACTION
        if follows:
            call = await super().act(self._restricted(request), env, document)
        else:
            action = rng.choice(choices.options) if choices else other
            call = Call("solve", "", self.style.action_tags.wrap(action))
            call = self.tokenise(call, self._restricted(request))
        return self._after_thinking(call, request, self.reasoning_tokens)

    async def explore(self, task: Task, turns: int, key: Key) -> Episode:
        return await Agent.explore(self, task, turns, key)

    async def curate(self, episode: Episode, key: Key) -> Curation:
        if self.taught:
            # A warm start leaves some rewrites out, so a few draws may be needed to see one.
            for draw in range(_SCRIPT_DRAWS):
                if text := (await self.taught.curate(episode, (*key, draw))).call.text:
                    # The script passes on a correct document, but a model gets what it wrote.
                    written = self.style.document_tags.extract(text)
                    return await Agent.curate(replace(self.taught, memory=written), episode, key)
        return await super().curate(episode, key)

    def _restricted(self, request: Request) -> Request:
        return request if self.restricted else replace(request, choices=None)

    async def write(self, request: Request) -> Call:
        text = self.style.document_tags.wrap(self.document(request.key))
        return self._after_thinking(self.tokenise(Call("curate", "", text), request), request, 0)

    async def _say(self, role: Role, request: Request) -> Call:
        if self.taught and role.example:
            return await super()._say(role, request)
        text = self.chat.decode(self._filler(max(role.max_tokens - 1, 1), request.key))
        return self.tokenise(Call(role.name, "", text), request)

    def document(self, key: Key) -> str:
        config = self.config
        tokens = min(
            _DOCUMENT_TOKENS, config.max_curate_tokens - 1, config.local_prompt_tokens // 4
        )
        return self.chat.decode(self._filler(max(tokens, 1), key))[: config.max_document_chars]

    def _after_thinking(self, call: Call, request: Request, reasoning: int) -> Call:
        lead = self._filler(reasoning + request.thinking_tokens // 2, request.key)
        return replace(call, ids=lead + call.ids, allowed=(None,) * len(lead) + call.allowed)

    def _filler(self, tokens: int, key: Key) -> tuple[int, ...]:
        words = rng_for(*key, "filler").choices(_FILLER.split(), k=tokens)
        return self.chat.text_ids(" ".join(words))[:tokens]


def rehearse(setup: Setup, policy: Policy, curating_only: bool, progress: Progress) -> StepTokens:
    config, train = setup.config, setup.config.train
    trials = min(train.trials, _TRIALS_IN_A_GROUP)
    key = (config.seed, "train")
    sequences = setup.training_sequences(min(train.groups, _TRIALS_PLAYED // trials), key, 1)
    with Runtime(setup, policy) as runtime:
        # `restrict_actions` changes no prompt, but gives the stand-in the actions to choose from.
        listing = config.agent.model_copy(update={"restrict_actions": True})
        parts = vars(replace(runtime.demonstrator(policy.chat), config=listing))
        taught = script_of(runtime, policy.chat) if _is_taught(setup) else None
        restricted = config.agent.restrict_actions
        agent = _StandIn(**parts, chat=policy.chat, restricted=restricted, taught=taught)
        progress.stage("rehearsing", 1)
        played = runtime.play_groups(agent, sequences, trials, key)
        progress.advance()
    groups = [[trial for trial in group if not trial.crashed] for group in played]
    whole = [trial for group in groups for trial in group]
    if not whole:
        raise SkillriseError(f"every trial crashed: {first_error(played[0])}")

    def is_trained(call: Call) -> bool:
        return bool(call.ids) and (call.role != "solve" or not curating_only)

    made = [distinct((call,) for trial in group for call in trial.calls()) for group in groups]
    samples = [[Sample.uniform(c, 1.0) for (c,) in group if is_trained(c)] for group in made]
    calls = [sample.call for group in samples for sample in group]
    lengths = [len(call.prompt_ids) + len(call.ids) for call in calls]
    episodes = [each for (each,) in distinct((e,) for trial in whole for e, _ in trial.steps())]
    intact = len(whole) / sum(map(len, played))
    scale = train.groups * train.trials / (len(sequences) * trials * intact)
    return StepTokens(
        episodes_played=len(episodes),
        turns=sum(len(episode.turns) for episode in episodes) / len(episodes),
        rewrites=sum(c.role == "curate" for group in made for (c,) in group) / len(episodes),
        calls=scale * len(calls),
        response_tokens=scale * sum(len(call.ids) for call in calls),
        row_tokens=scale * sum(lengths),
        tree_tokens=scale * tree_tokens(samples, config),
        longest_call=max(lengths, default=0),
        reasoning_tokens=agent.reasoning_tokens,
        document_tokens=round(fmean([len(c.ids) for c in calls if c.role == "curate"] or [0])),
        is_taught=bool(taught),
    )


def tree_tokens(groups: Sequence[Sequence[Sample]], config: RunConfig) -> int:
    return sum(
        pack.tokens
        for batch in minibatches(groups, config.learner.minibatch_calls)
        for pack in pack_trees([s for s in batch if s.call.chosen], config.model.token_budget)
    )


def _is_taught(setup: Setup) -> bool:
    """A run that starts from other weights is taken for taught if its prompts have no tags."""
    config, env = setup.config, setup.env
    by_script = config.warm_start.steps and not config.warm_start.data
    inherited = config.model.start_from and not setup.style.action_tags.opening
    has_script = env.offers("expert") or env.offers("demonstrate")
    is_free = setup.demonstrated_documents != "teacher"  # a dry run calls no server
    return bool((by_script or inherited) and has_script and is_free)
