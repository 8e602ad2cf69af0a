"""A method is a program that plays, and a rule that credits."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Protocol

from pydantic import Field

from skillrise.agents.agent import Agent
from skillrise.common.config_base import MAYBE_PATH, NonNegative, Positive, Section
from skillrise.envs.base import Environment
from skillrise.types import Call, Curation, Episode, Group, Key, Prompt, Sample, Scored, Task, Trial

FROM_ABSTRACT = "built from its paper's abstract"


class Scorer(Protocol):
    def __call__(self, calls: Sequence[Call], prompts: Sequence[Prompt] = ()) -> list[Scored]:
        """Scores each call's response under the weights before this step's update. No gradient.

        With `prompts`, each response is scored as an answer to that prompt instead of its own.
        Where the two would not fit the model's context, the call's own prompt is kept.
        """


@dataclass(frozen=True)
class TrainingStep:
    """What `Method.after_step` is told about a step whose update is done."""

    number: int
    """It counts from 1."""
    total: int
    """The run's `train.steps`."""
    groups: Sequence[Group]
    """What the step played, without the crashed trials. A group may be empty."""
    agent: Agent
    """Plays with the updated weights. Nothing that it plays here is trained on."""
    writer: Agent
    """The same agent, but it writes with the model of `[curator]` if there is one."""
    validation: Callable[[], Sequence[Task]]
    """Returns up to `train.validation_sequences` validation tasks."""
    run: str
    """The name of the run's folder."""
    key: Key
    """Extend it for each call that the method makes after this step."""
    spent: Fraction = Fraction(0)
    """The share of `train.max_tokens` that is used, if the run has such a budget."""

    @property
    def done(self) -> Fraction:
        """The share of the run that is over, by steps or by tokens. Schedules should follow it."""
        return min(max(Fraction(self.number, max(self.total, 1)), self.spent), Fraction(1))

    @property
    def episodes(self) -> list[Episode]:
        return [episode for group in self.groups for trial in group for episode in trial.episodes]


class MethodConfig(Section):
    """The keys of `[method]` that every method has. Each method may add keys of its own."""

    name: Annotated[str, MAYBE_PATH] = Field(
        default="skillrise",
        description="A name from `skillrise list methods`, or your own class as `file.py`, "
        "`file.py:Class` or `module:Class`.",
    )
    reward: Literal["win", "score"] = Field(
        default="win",
        description='With "win", only a won episode is rewarded. With "score", the reward is in '
        "proportion to the episode's partial score.",
    )
    win_reward: Positive = Field(
        default=10.0, description="The reward for a won episode, or for a score of 1."
    )
    malformed_penalty: NonNegative = Field(
        default=0.5,
        description="This is subtracted from the advantage of a malformed call, such as one "
        "without tags or one that was cut off.",
    )


class Method(ABC):
    """A way to train an agent: `play` says what is played, and `credit` what each call earns.

    Write those two. Sampling, the loss, checkpoints and evaluation are shared by all methods. Name
    the class in a config as `method = "rewrites.py"`. The first line of its docstring is its
    summary, as in `skillrise list methods`. This one imitates the rewrites that led to a win:

        from skillrise import Method, Sample, Trial

        class BestRewrites(Method):
            async def play(self, agent, tasks, key, until_won=False):
                episodes, curations, document = [], [], ""
                for position, task in enumerate(tasks):
                    episode = await agent.solve(task, document, (*key, position))
                    episodes.append(episode)
                    if episode.error or (until_won and episode.won) or position == len(tasks) - 1:
                        break
                    curations.append(await agent.curate(episode, (*key, position)))
                    document = curations[-1].document
                return Trial(tuple(episodes), tuple(curations))

            def credit(self, group):
                return [
                    Sample.uniform(curation.call, float(following.won), "imitation")
                    for trial in group
                    for curation, following in zip(trial.curations, trial.episodes[1:])
                    if not curation.fault
                ]

    The order of calls. One instance serves a whole job, in the main process.

    1. Before a model loads: `check_group`, `check_env`, and for a new run `restore(None)`.
    2. For a warm start: `demonstrate`. For a resumed run: `restore` with the last checkpoint.
    3. In each step: `play_group` for every sequence, which by default calls `play` for every trial.
       Then `credit_step`, which by default calls `credit` for every group. Then the update, then
       `after_step`, and then, if they are due, validation and `save`.
    4. Validation calls only `play`. Evaluation calls `restore` with a checkpoint, and then `play`.

    State. Many plays run at once, as coroutines on one event loop. With `scale.staleness` they run
    in another thread, while an earlier step is credited. So `play` and `credit` may read `self`,
    but must not change it. Change it only in `after_step`, and keep it with `save` and `restore`.
    With `scale.players`, other processes play the groups, each with an instance of its own. It goes
    through the checks, and before each step is given to `restore` what `save` has just written.
    In `play`, await only the agent, and run things side by side with `agent.together`.

    Keys. A key fixes the random draws of a call, which makes runs repeatable and resuming exact.
    Extend the `key` that you are given, as in `(*key, position)`, and use no other randomness. See
    `Agent` for the rules.

    Errors. A crash of the environment is not an exception: the episode has an `error`, and `play`
    should stop and return the trial so far. Crashed trials never reach `credit`. Raise
    `skillrise.InputError` from the checks and from `restore`. Any other exception stops the job.

    Retries. If you play a task again, pass `dataclasses.replace(task, retried=True)`, which hides
    the right answer from the curator. Otherwise the play is dropped, and is repeated in that way.
    """

    Config: ClassVar[type[MethodConfig]] = MethodConfig
    """The keys of `[method]`. A key that begins with `test_` may be changed in evaluation."""
    fixes: ClassVar[Mapping[str, Any]] = {}
    """Settings that the method imposes over any config, such as `{"train.steps": 0}`."""
    extra_terms: ClassVar[Sequence[str]] = ()
    """Which of the loss terms "value" and "distillation" its samples use."""
    takes_teacher: ClassVar[bool] = True
    """False if its warm start writes no documents, and so has no use for `[curator]`."""
    can_repeat: ClassVar[bool] = True
    """False makes evaluation refuse repeat mode, which plays one task several times."""
    can_swap: ClassVar[bool] = True
    """False leaves out the swapped controls, for a solver that is given more than a document."""
    needs_validation: ClassVar[bool] = False
    """True if `after_step` plays validation tasks. An environment with none is then refused."""
    takes_writer: ClassVar[bool] = True
    """False if `after_step` never uses `step.writer`, and so has no use for `[curator]`."""
    guards_answers: ClassVar[bool] = False
    """True if what `after_step` keeps of a task's right answer never reaches that task again."""
    caveat: ClassVar[str] = ""
    """Why the method is experimental, if it is. `skillrise list methods` shows it."""

    def __init__(self, config: MethodConfig) -> None:
        """An override must call `super().__init__(config)`. Load state in `restore`, not here."""
        self.config = config

    @abstractmethod
    async def play(
        self, agent: Agent, tasks: Sequence[Task], key: Key, until_won: bool = False
    ) -> Trial:
        """Plays a sequence of tasks once, in order, as the method is used after training.

        In repeat mode, `tasks` holds the same task several times and `until_won` is true. The
        trial must then end at the first win.
        """

    @abstractmethod
    def credit(self, group: Group) -> list[Sample]:
        """Turns the trials of one sequence into a `Sample` for each call to train on.

        It must have no side effects. Crashed trials are left out, so the group may have fewer than
        `train.trials`, or none. A call without a sample is not trained on, and nor is a call of a
        frozen model. `reward`, `solving` and `curating` do the usual work.
        """

    async def play_group(
        self, agent: Agent, tasks: Sequence[Task], trials: int, key: Key
    ) -> list[Trial]:
        """What training plays of one sequence. By default, that is `trials` independent plays.

        An override should stay within `trials * len(tasks)` episodes, so that methods can be
        compared at one budget.
        """
        return await agent.together(self.play(agent, tasks, (*key, n)) for n in range(trials))

    def credit_step(self, groups: Sequence[Group], score: Scorer) -> list[list[Sample]]:
        """Returns the samples of each group of a step.

        Override it for a rule that looks across groups, or that needs the model's log-probabilities
        or values, which `score` gives.
        """
        return [self.credit(group) for group in groups]

    def metrics(self, trials: Sequence[Trial]) -> Mapping[str, float | None]:
        """Figures of its own about the trials of a step or a validation, without the crashed ones.

        They are logged under "method". It must have no side effects.
        """
        return {}

    async def demonstrate(self, agent: Agent, tasks: Sequence[Task], key: Key) -> Trial:
        """The trial that a warm start imitates. `agent` answers from the environment's script."""
        return await self.play(agent, tasks, key)

    async def after_step(self, step: TrainingStep) -> None:  # noqa: B027 (most keep no state)
        """Changes what the method keeps between steps, such as a library. No play runs beside it.

        What it plays counts as cost, and is not trained on. If you override it, the curator is
        never told a right answer in training, because the same task may be drawn again. See
        `guards_answers` for the way out.
        """

    def save(self, checkpoint: Path) -> None:  # noqa: B027
        """Writes what the method keeps into this checkpoint's folder."""

    def restore(self, checkpoint: Path | None) -> None:  # noqa: B027
        """Reads back what `save` wrote. With None, it sets up the state of a new run."""

    @classmethod
    def keeps_state(cls) -> bool:
        """Whether the class overrides `after_step`."""
        return cls.after_step is not Method.after_step

    @property
    def writes(self) -> bool:
        """False if only the solver's calls are trained. A frozen solver is then refused."""
        return True

    def check_group(self, trials: int, tasks: int) -> None:  # noqa: B027 (most need none)
        """Raises InputError if the method cannot work with this many trials and tasks."""

    def check_env(self, env: Environment) -> None:  # noqa: B027 (likewise)
        """Raises InputError if the method needs something that this environment lacks."""

    def remarks(self) -> Sequence[str]:
        """Lines that are printed for the user before training."""
        return ()

    def reward(self, episode: Episode) -> float:
        """The episode's reward, by the keys `method.reward` and `method.win_reward`."""
        earned = episode.score if self.config.reward == "score" else episode.won
        return self.config.win_reward * earned

    def solving(
        self,
        episode: Episode,
        advantage: float | Sequence[float],
        return_: float | Sequence[float] | None = None,
    ) -> list[Sample]:
        """A sample for each turn, from one advantage for all turns or one for each.

        A malformed turn loses `method.malformed_penalty`. `return_` is the return behind the
        advantage, likewise one for all turns or one for each. `show` and the report display it.
        """
        turns = episode.turns
        targets = advantage if isinstance(advantage, Sequence) else [advantage] * len(turns)
        returns = return_ if isinstance(return_, Sequence) else [return_] * len(turns)
        return [
            self._sample(turn.call, target, turn.action is None, earned)
            for turn, target, earned in zip(turns, targets, returns, strict=True)
        ]

    def curating(
        self, curation: Curation, advantage: float, return_: float | None = None
    ) -> Sample:
        """The sample for a rewrite. A malformed one loses `method.malformed_penalty`."""
        return self._sample(curation.call, advantage, curation.fault is not None, return_)

    def _sample(
        self, call: Call, advantage: float, malformed: bool, return_: float | None
    ) -> Sample:
        target = advantage - self.config.malformed_penalty * malformed
        return Sample.uniform(call, target, return_=return_)
