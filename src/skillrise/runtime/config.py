"""A run's settings: the whole config, and the sections that no other package defines."""

from collections.abc import Collection
from contextlib import AbstractContextManager
from typing import Any, Literal, Self

from pydantic import Field, PrivateAttr

from skillrise.agents.config import AgentConfig
from skillrise.agents.external.config import SolverConfig
from skillrise.common.config_base import (
    Count,
    CountOrOff,
    NonNegative,
    PathSetting,
    Positive,
    Section,
    Share,
    Temperature,
)
from skillrise.common.scale_config import ScaleConfig
from skillrise.envs.base import EnvConfig
from skillrise.methods.base import MethodConfig
from skillrise.models.config import ModelConfig
from skillrise.models.learner.config import LearnerConfig
from skillrise.models.sampling.base import SamplerConfig, ServerConfig
from skillrise.runtime.origins import Origins

CONFIG_FORMAT = 1
LIMITS = ("learn.max_calls", "learn.max_tokens", "learn.max_money")

Control = Literal[
    "withheld", "swapped", "other-family", "raw", "raw-cut", "definition", "commonest"
]


class WarmStartConfig(Section):
    """Supervised steps before reinforcement learning.

    A small model needs them to keep the answer format and to follow a skill document.
    """

    steps: CountOrOff = Field(
        default=0, description="The number of supervised steps. With 0 there is no warm start."
    )
    batch_calls: Count = Field(
        default=16, description="The number of demonstrated calls in one supervised step."
    )
    batch_episodes: Count | None = Field(
        default=None,
        description="Learn from this many whole episodes in a step, in place of `batch_calls`. An "
        "episode's turns share their prompt, so each then costs only its new tokens. For that, "
        "`agent.history_turns` must cover the episode.",
    )
    own_steps: CountOrOff = Field(
        default=0,
        description="In this many of the last steps, the model takes the actions, and is taught "
        "what the script would have done at each turn (DAgger). So it learns to recover from its "
        "own mistakes.",
    )
    retry_share: Share = Field(
        default=0.0,
        description="The share of the demonstrated sequences that attempt one task repeatedly. "
        "All but the last attempt stop early, so that the curator has failures to learn from.",
    )
    random_start_share: Share = Field(
        default=0.0,
        description="The share of the demonstrated sequences in which the first action is a random "
        "allowed one, though the script's is taught. The script then meets situations that it "
        "would avoid. It needs `agent.restrict_actions`.",
    )
    learning_rate: Positive | None = Field(
        default=None,
        description="The learning rate of the first supervised step. It falls linearly to 0. "
        "Unless set, it is `learner.learning_rate`.",
    )
    data: PathSetting = Field(
        default=None,
        description="A JSONL file of demonstrations, of at most 256 MiB. Each line has a `prompt` "
        "and a `response`, or chat `messages`. Unless set, the environment's script plays the "
        "demonstrations.",
    )
    documents: Literal["auto", "form", "examples", "skill", "revisions", "teacher", "none"] = Field(
        default="auto",
        description='What the curator is shown writing. With "form" it adds a line `question => '
        "answer`, in which the answer after a loss is at random the expected one or the wrong "
        'reply. With "examples" it is always the expected one. Both need a task file. With '
        "\"skill\" it writes the family's skill, from a task file's `skill` column. With "
        '"revisions" it notes what the attempt showed, as the environment\'s script would. With '
        '"teacher" it imitates the model of `[curator]`. With "none" it writes nothing, or the '
        'environment\'s own example. "auto" takes the first of "teacher", "skill", '
        '"revisions", "form" and "none" that has what it needs. It skips "teacher" for a method '
        'that keeps a library, and "revisions" if the environment has an example of its own.',
    )
    tasks: Count | None = Field(
        default=None,
        description="The number of tasks in a demonstrated sequence. Unless set, it is "
        "`train.tasks`.",
    )
    whole_sequences: bool = Field(
        default=False,
        description="Keep the calls of one sequence together in a batch. They share most of their "
        "tokens, so a step is cheaper but less varied.",
    )


class TrainConfig(Section):
    """The size and schedule of a training run.

    A step plays `groups` sequences of `tasks` tasks, each `trials` times, and then updates the
    model.
    """

    steps: CountOrOff = Field(
        default=150,
        description="The number of reinforcement learning steps. You may raise it when you resume "
        "a run.",
    )
    max_tokens: int | None = Field(
        default=None,
        ge=1,
        description="End training with the step that brings the computed tokens to this many, if "
        "`steps` does not end it first. They are those that were sampled, trained and rescored, "
        "without the warm start and validation. You may raise it when you resume a run.",
    )
    groups: int = Field(
        default=16,
        ge=1,
        le=4096,
        description="The number of task sequences in a step. The plays of one sequence form a "
        "group.",
    )
    trials: int = Field(
        default=8,
        ge=1,
        le=4096,
        description="How often each sequence is played (N in the paper). Advantages compare these "
        "plays with each other.",
    )
    tasks: Count = Field(
        default=3,
        description="The number of tasks in a sequence (K in the paper). They come from one "
        "family, and are ordered from easy to hard.",
    )
    spread_families: bool = Field(
        default=False,
        description="Give each family its share of every step's groups. Otherwise each group's "
        "family is drawn independently, so a small step can favour one family.",
    )
    sequences: PathSetting = Field(
        default=None,
        description='A JSONL file of fixed training sequences, with lines such as `{"tasks": '
        '["ID", "ID"]}`. Unless set, sequences are drawn at random.',
    )
    measure_attempts: int = Field(
        default=4,
        ge=0,
        le=1000,
        description="If a task has no difficulty, training plays it this many times without a "
        "document, and orders its sequence by pass rate. With 0, such tasks come in random order.",
    )
    temperature: Temperature = Field(
        default=1.0, description="The sampling temperature of training rollouts."
    )
    validate_every: CountOrOff = Field(
        default=10,
        description="Validate once in this many steps, and after the last. Validation chooses the "
        "best checkpoint. It is off with 0, or if the validation split is too small for one "
        "sequence.",
    )
    validation_sequences: Count = Field(
        default=32,
        description="The most sequences that a validation plays. `slim` and `skill0` also judge "
        "their skills on up to this many validation tasks.",
    )
    checkpoint_every: Count = Field(
        default=1,
        description="Save a checkpoint once in this many steps. One is also saved after the last "
        "step, and at a new best validation score.",
    )
    keep_checkpoints: Count = Field(
        default=2,
        description="How many of the latest checkpoints are kept. The best one and that of step 0 "
        "are kept too.",
    )
    keep_every: CountOrOff = Field(
        default=0,
        description="Also save and keep the checkpoint of every step that is a multiple of this.",
    )
    expected_minutes: NonNegative = Field(
        default=0.0,
        description="How long you expect the run to take. The run prints a notice when it is "
        "heading for more than 1.25 times this. With 0 there is no notice.",
    )
    trackers: list[str] = Field(
        default_factory=list,
        description='Services that get a copy of the metrics: "tensorboard", "wandb" or both. '
        "Each needs the extra of the same name.",
    )


class EvalConfig(Section):
    """How a trained run is evaluated on held-out tasks."""

    sequences: Count = Field(
        default=128,
        description="The most held-out sequences to play. In repeat mode, it is the most tasks.",
    )
    tasks: Count | None = Field(
        default=None,
        description="The number of tasks in a held-out sequence, in cross-task mode. Unless set, "
        "it is `train.tasks`.",
    )
    attempts: int = Field(
        default=3, ge=1, le=1000, description="The most attempts at each task, in repeat mode."
    )
    trials: int = Field(
        default=1,
        ge=1,
        le=100,
        description="The number of independent plays of each sequence. With more than one, the "
        "result also has Pass@k and Pass^k.",
    )
    temperature: Temperature = Field(
        default=0.7, description="The sampling temperature of evaluation and of validation."
    )
    seed: int = Field(
        default=0,
        description="Fixes the held-out sequences and their random draws, whatever the run's "
        "`seed` is. It also chooses the test tasks of `learn`.",
    )
    controls: list[Control] | None = Field(
        default=None,
        description="The controls to play, in which the solver does not hold its own document. It "
        'holds nothing in "withheld", another sequence\'s document in "swapped", another '
        'family\'s in "other-family", the earlier attempts in "raw", their latest lines in '
        '"raw-cut", and the task file\'s definition in "definition". In "commonest" no model '
        "plays, and the reply is the family's commonest answer. Unless set, the first two are "
        "played, and for a task file in cross-task mode all that apply.",
    )


class LearnConfig(Section):
    """How `skillrise learn` searches for a skill and tests it.

    The three limits on spending also hold in `train`, `eval` and `compare`.
    """

    method: str = Field(
        default="race",
        description='How the skill is searched for. "race" races drafts of worked examples and '
        'rules against the best so far. The others are "validated", "trace2skill", "skillgen", '
        '"skillgrad" and "skillprox".',
    )
    name: str | None = Field(
        default=None,
        description="The name of a new skill. Unless set, it is named after the task file. With "
        "`--from-logs`, a name also keeps the logs from being split into several skills.",
    )
    per_family: bool = Field(
        default=False, description="Learn one skill for each family, instead of one for all tasks."
    )
    rounds: int = Field(
        default=6,
        ge=0,
        le=1000,
        description='How many revisions of each skill are tried. Unless set, "race" tries 12, and '
        "then prunes.",
    )
    batch: int = Field(
        default=6,
        ge=1,
        le=1000,
        description="The number of training tasks, or of transcripts from logs, that the curator "
        'reads for one revision. In "race" it is also the number of tasks that are played at once.',
    )
    examples: int = Field(
        default=8,
        ge=0,
        le=1000,
        description='How many worked examples "race" begins with, or one for each label if that is '
        "more. With 0, a skill holds only what the curator wrote.",
    )
    writes: Literal["auto", "documents", "rules"] = Field(
        default="auto",
        description='What the curator is asked for: whole "documents" between tags, or short '
        '"rules", which suits a small model. "auto" follows `agent.prompts`, where only "full" '
        "asks for documents.",
    )
    attempts: int = Field(
        default=2,
        ge=1,
        le=1000,
        description="The number of attempts at each validation and test task. More attempts make "
        "a task's score steadier, but the task remains the unit of evidence. Before the test, "
        '"race" makes one attempt at a task.',
    )
    validation_tasks: Count = Field(
        default=32,
        description="The most validation tasks on which a skill's revisions are compared.",
    )
    test_tasks: Count = Field(
        default=200,
        description="The most test tasks on which a skill gets its verdict. `eval.seed` chooses "
        "them.",
    )
    test_on: Literal["auto", "test", "all"] = Field(
        default="auto",
        description='Which rows of a task file `eval --skill` draws its tasks from: the "test" '
        'split, or "all". "auto" takes all, unless the file has a split column or skillrise wrote '
        "the skill.",
    )
    files: Literal["auto", "prompt", "tool"] = Field(
        default="auto",
        description='How a bare model gets a skill\'s bundled files: in its "prompt", or through a '
        '"tool" that it may call. "auto" takes the prompt, unless they would fill half of a '
        "server's context.",
    )
    triggers: PathSetting = Field(
        default=None,
        description="A JSON list of queries, each with `should_trigger`. If it is set, the job "
        "tests whether `solver.agent` loads the skill when it should, and `learn` revises only the "
        "description. `--triggers FILE` sets it.",
    )
    other_skills: PathSetting = Field(
        default=None,
        description="A folder of skills that are installed beside yours in a trigger test. Unless "
        "set, they are those that you have installed for that agent.",
    )
    tell_labels: bool = Field(
        default=True,
        description="If the tasks are a classification, tell the solver the labels, both with the "
        "skill and without it. A skill then gets no credit for only naming them.",
    )
    temperature: float = Field(
        default=0.7,
        ge=0,
        le=100,
        description="The sampling temperature of both the solver and the curator.",
    )
    max_logs: Count = Field(
        default=48,
        description="The most transcripts that `--from-logs` reads. If there are more, those "
        "with a user's correction or a tool's error come first.",
    )
    logs_version: int = Field(
        default=2,
        ge=1,
        le=2,
        description="The version of the rules by which logs are chosen and split into skills. A "
        "stored `learn` folder keeps the version that it was made with.",
    )
    max_calls: int | None = Field(
        default=None,
        ge=0,
        description="A hard limit on calls, counted across resumes. Every request to a server "
        "counts, including retries and those of a model that grades, and so does each attempt of "
        "your own agent.",
    )
    max_tokens: int | None = Field(
        default=None,
        ge=0,
        description="A hard limit on the tokens that servers read and write, counted across "
        "resumes. A request is sent only if the most that it could use still fits.",
    )
    max_money: NonNegative | None = Field(
        default=None,
        description="A hard limit on cost, counted across resumes, in the currency of your "
        "prices. Every server that is called then needs its input and output prices.",
    )


class CuratorConfig(ServerConfig):
    """The model that writes: in `learn`, for a method's library, or as the teacher of a warm start.

    It has the keys of `[server]`. Without a `url` it inherits their values. With one it inherits
    nothing, so that an API key never goes to another host. In `learn` without `[server]`, a `model`
    with no `url` runs in this process.
    """

    run: PathSetting = Field(
        default=None,
        description="For `learn`, in place of `url` and `model`: the folder of a training run. Its "
        "best checkpoint writes in this process, with the prompt that it was trained on.",
    )


class CompareConfig(Section):
    """The methods and seeds that `skillrise compare` trains and evaluates.

    No other command reads this section.
    """

    methods: list[str] = Field(
        default_factory=list,
        max_length=100,
        description="The rows of the comparison. Each is a method's name, or a name of your own "
        "that has a table under `settings`. With a `grid` and no rows, `[method]` is the one row.",
    )
    seeds: list[int] = Field(
        default_factory=lambda: [0, 1, 2],
        min_length=1,
        max_length=1000,
        description="Each row is trained once with each of these seeds.",
    )
    settings: dict[str, Any] = Field(
        default_factory=dict,
        description="The keys in which a row differs, written as `[compare.settings.NAME]`. They "
        "win over the file and over flags. A row may also have its own `seeds`, and a `label` for "
        "tables and figures. Its `env` keys hold only in training, and it cannot have `eval` keys.",
    )
    grid: dict[str, Any] = Field(
        default_factory=dict,
        description="A list of values for each key to vary, written under `[compare.grid]`. Every "
        "row is run with every combination, up to 200 rows in all. To label a value, write it as "
        '`{value = 0.3, label = "low"}`.',
    )
    base_model: bool = Field(
        default=True,
        description="Also evaluate each model once before any training. Unless set, a stored "
        "comparison goes on as it began.",
    )
    pairs: Literal["first", "all"] = Field(
        default="first",
        description='With "first", the first row is tested against each other row. With "all", '
        "every pair is tested.",
    )
    mode: Literal["cross", "repeat"] = Field(
        default="cross",
        description='With "cross", evaluation plays sequences of different tasks. With "repeat", '
        "it plays several attempts at one task.",
    )
    split: Literal["test", "validation"] = Field(
        default="test",
        description='The held-out split to evaluate on. Use "validation" while you tune, so that '
        "the test tasks stay unseen.",
    )
    checkpoint: Literal["best", "last"] = Field(
        default="best",
        description='Which checkpoint of each run is evaluated: the "best" by validation, or the '
        '"last".',
    )


class TopLevelConfig(Section):
    """These keys stand at the top of the file, before any section."""

    format: int = Field(
        default=CONFIG_FORMAT,
        description="The version of the config format. This release reads only format 1.",
    )
    seed: int = Field(
        default=0,
        description="Fixes every random draw in training. Held-out sequences follow `eval.seed` "
        "instead.",
    )


class RunConfig(TopLevelConfig):
    """A whole config, checked and immutable. `ConfigLoader.load` makes one.

    A section is described by the docstring of its class, unless its field has a description.
    """

    model: ModelConfig = ModelConfig()
    env: EnvConfig = EnvConfig()
    method: MethodConfig = MethodConfig()
    agent: AgentConfig = AgentConfig()
    sampler: SamplerConfig = SamplerConfig()
    learner: LearnerConfig = LearnerConfig()
    warm_start: WarmStartConfig = WarmStartConfig()
    train: TrainConfig = TrainConfig()
    eval: EvalConfig = EvalConfig()
    scale: ScaleConfig = ScaleConfig()
    server: ServerConfig = ServerConfig()
    curator: CuratorConfig = CuratorConfig()
    solver: SolverConfig = SolverConfig()
    learn: LearnConfig = LearnConfig()
    compare: CompareConfig = CompareConfig()
    _origins: Origins = PrivateAttr(Origins())

    @classmethod
    def settled(cls, origins: Origins, **values: Any) -> Self:
        config = cls(**values)
        config._origins = origins
        return config

    @property
    def origins(self) -> Origins:
        """Which keys the user set, and where."""
        return self._origins

    def blame(self, *keys: str) -> AbstractContextManager[None]:
        """Prefix any `InputError` with the place where the first of these keys was set."""
        return self._origins.blame(*keys)

    @property
    def curating_server(self) -> ServerConfig:
        return self.curator if self.curator.model else self.server

    @property
    def has_frozen_solver(self) -> bool:
        return bool(self.server.url) or self.solver.is_set

    @property
    def eval_tasks(self) -> int:
        return self.eval.tasks or self.train.tasks

    def stored(self, sections: Collection[str] | None = None) -> dict[str, Any]:
        """The given sections as plain data, by default those that training reads.

        `[server]`, `[curator]` and `[solver]` are left out if they are not set.
        """
        models = ("server", "curator", "solver")
        unused = {name for name in models if getattr(self, name) == getattr(RunConfig(), name)}
        wanted = sections or RunConfig.model_fields.keys() - {"learn", "compare"}
        whole = super().stored()
        kept = {name: part for name, part in whole.items() if name in wanted and name not in unused}
        limits = {key: limit for key, limit in whole["learn"].items() if f"learn.{key}" in LIMITS}
        return kept | {"learn": limits} if limits and not sections else kept


SECTIONS: dict[str, type[Section]] = {
    name: type(info.default)
    for name, info in RunConfig.model_fields.items()
    if isinstance(info.default, Section)
}


def flatten(table: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested tables as dotted keys."""
    flat: dict[str, Any] = {}
    for key, value in table.items():
        inner = isinstance(value, dict) and value
        flat |= flatten(value, f"{prefix}{key}.") if inner else {f"{prefix}{key}": value}
    return flat
