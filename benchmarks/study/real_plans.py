"""What benchmarks/real_tasks.py trains on the public task families."""

from study.plans import BRANCH, EXAMPLES, ONE_SEED, PAPER, SEEDS, TUNING_SEEDS, Row, Study

RECIPE = EXAMPLES / "families-long.toml"
TOKENS = 60_000
LEAST_TASKS = 60  # of a family that is both trained and tested on
_RL = {"warm_start.steps": 0, "train.max_tokens": TOKENS, "train.steps": 1000}
_TABLED = {"eval.controls": ["withheld"], "train.checkpoint_every": 10}
_MEMORY = {"method.name": "benchmarks/study/answer_memory.py", "agent.max_curate_tokens": 128}
_TAUGHT = {"warm_start.steps": 10, "warm_start.documents": "form"}
_TAUGHT_MEMORY = _MEMORY | {"method.name": "benchmarks/study/redesigns.py:TaughtMemory"} | _TAUGHT
_REASONING = {"agent.max_solve_tokens": 48}
# The warm start replaces a line only among many, so in short streams skillos only inserts.
_LONG_STREAMS = {"method.name": "skillos", "method.shown": 8, "train.tasks": 8, "train.groups": 2}
START = "start"
_NO_RL = {"train.steps": 0}

UNSEEN = Study(
    "real-unseen",
    RECIPE,
    {
        START: Row(ONE_SEED, _NO_RL | {"method.name": PAPER}),
        PAPER: Row(SEEDS),
        BRANCH: Row(ONE_SEED),
        "raw-history": Row(SEEDS, {"method.pairs": True, "method.cut": True}),
        "lamer": Row(ONE_SEED),
        "skillos": Row(ONE_SEED),
        "skillos-long": Row(ONE_SEED, _LONG_STREAMS),
        "skill-r1": Row(ONE_SEED),
        "memory": Row(ONE_SEED, _MEMORY),
        "memory-taught": Row(ONE_SEED, _TAUGHT_MEMORY),
        "reflexion": Row(ONE_SEED, _NO_RL | _REASONING),
        "react": Row(ONE_SEED, _NO_RL | _REASONING),
        "zero-shot": Row(ONE_SEED, _NO_RL),
    },
    _RL | _TABLED | {"train.groups": 8, "eval.tasks": 4},
)

SEEN = Study(
    "real-seen",
    RECIPE,
    {
        START: Row(ONE_SEED, _NO_RL | {"method.name": "grpo"}),
        "grpo": Row(SEEDS),
        "rloo": Row(ONE_SEED),
        "ppo": Row(ONE_SEED),
        "skillrl": Row(SEEDS),
        "slim": Row(ONE_SEED),
        "skill1": Row(ONE_SEED),
        "skill1-wins": Row(ONE_SEED, {"method.name": "skill1", "method.keep_corrected": False}),
        "d2skill": Row(ONE_SEED),
        "retroagent": Row(ONE_SEED),
        # The default would wait for more steps than the budget allows.
        "ucob": Row(ONE_SEED, {"method.train_writing_after": 5}),
        # As in the paper, the budgets hold every skill, then half, then none.
        "skill0": Row(ONE_SEED, {"method.budgets": [24, 10, 0]}),
        "skill-sd": Row(ONE_SEED),
    },
    _RL
    | _TABLED
    | {"env.hold_out": "tasks", "train.tasks": 1, "train.groups": 36}
    | {"train.spread_families": True, "eval.tasks": 6, "eval.sequences": 108},
)


def _variant(name: str) -> dict:
    return {"method.name": f"benchmarks/study/redesigns.py:{name}"}


def _designs(name: str, like: Study, designs: dict[str, tuple[str, dict]]) -> Study:
    rows = {row: Row(TUNING_SEEDS[:1], settings) for row, (_, settings) in designs.items()}
    return Study(name, RECIPE, rows, like.settings)


_FASTER, _SMALLER = {"learner.learning_rate": 6e-4}, {"train.groups": 12}
_SKILL0, _SKILL_SD = {"method.name": "skill0"}, {"method.name": "skill-sd"}
_SKILLOS, _TAUGHT_SKILLOS = {"method.name": "skillos"}, _variant("TaughtSkillOs") | _TAUGHT
_DRILLED_SKILLOS = _TAUGHT_SKILLOS | {"warm_start.steps": 80}
# Other designs of the methods that gained nothing: what each changes, and its settings.
UNSEEN_CHANGES = {
    "lamer-editing": ("Reflects with the prompt that was taught", _variant("EditingLamer")),
    "lamer-taught": ("Ten more warm steps teach its prompt", _variant("TaughtLamer") | _TAUGHT),
    "lamer-retrying": (
        "As published, but tested on three attempts at one task",
        {"method.name": "lamer", "eval.attempts": 3, "eval.sequences": 324},
    ),
    "memory-taught": ("Ten more warm steps teach its prompt", _TAUGHT_MEMORY),
    "skillos-inserting": ("Ten more warm steps of the usual kind", _SKILLOS | _TAUGHT),
    "skillos-taught": ("Ten that also show updates and deletions", _TAUGHT_SKILLOS),
    "skillos-drilled": ("Eighty such steps", _DRILLED_SKILLOS),
    "skillos-streaming": ("Eighty, in streams of eight", _LONG_STREAMS | _DRILLED_SKILLOS),
    "skillos-compressing": (
        "The same, and compression has the weight 1, and not 0.05",
        _LONG_STREAMS | _DRILLED_SKILLOS | {"method.compression_weight": 1.0},
    ),
    "skillos-rewriting": (
        "Ten that teach writing out the skills that stay",
        _SKILLOS | _TAUGHT | {"agent.curation": "rewrite", "agent.max_curate_tokens": 128},
    ),
}
SEEN_CHANGES = {
    "grpo": ("", {}),
    "grpo-faster": ("Three times the learning rate", {"method.name": "grpo"} | _FASTER),
    "skill0-brief": ("Skills for the first quarter", _SKILL0 | {"method.budgets": [24, 0, 0, 0]}),
    "skill0-gradual": ("Five phases", _SKILL0 | {"method.budgets": [24, 18, 12, 6, 0]}),
    "skill0-faster": (
        "Three times the learning rate",
        _SKILL0 | {"method.budgets": [24, 10, 0]} | _FASTER,
    ),
    "skill-sd-heavy": (
        "The teacher's weight is 1, and not 0.001",
        _SKILL_SD | {"learner.distillation_weight": 1.0},
    ),
    "skill-sd-smaller": ("Steps of a third the size", _SKILL_SD | _SMALLER),
    "skill-sd-faster": ("Three times the learning rate", _SKILL_SD | _FASTER),
}
UNSEEN_DESIGNS = _designs("unseen-development", UNSEEN, UNSEEN_CHANGES)
SEEN_DESIGNS = _designs("seen-development", SEEN, SEEN_CHANGES)


def _rule(method: str, groups: int, trials: int, **own: int) -> dict:
    settings = {"method.name": method, "train.groups": groups, "train.trials": trials}
    return settings | {f"method.{key}": value for key, value in own.items()}


_ONE_FORK = {"forks": 1, "gamma": 1, "judge_unchanged": False}
# Each step computes about 2,500 tokens.
RULES = {
    "three-trials": _rule(PAPER, 11, 3),
    "six-trials": _rule(PAPER, 7, 6),
    "three-tasks": _rule(PAPER, 4, 4) | {"train.tasks": 3},
    "five-tasks": _rule(PAPER, 2, 4) | {"train.tasks": 5},
    "one-ahead": _rule(BRANCH, 12, 12),
    "four-ahead": _rule(BRANCH, 8, 15, **_ONE_FORK) | {"train.tasks": 5},
    "eight-ahead": _rule(BRANCH, 5, 17, **_ONE_FORK) | {"train.tasks": 9},
}
BRANCH_TUNING = Study(
    "branch-development",
    RECIPE,
    {name: Row(TUNING_SEEDS, settings) for name, settings in RULES.items()},
    _RL | {"train.max_tokens": 45_000, "train.tasks": 2},
)
FIRST_SEEDS, FURTHER_SEEDS = range(5), range(5, 15)
# Of each rule, the row that needed the fewest tokens on the validation families.
BRANCH_TEST = Study(
    "branch-test",
    RECIPE,
    {
        name: Row((*FIRST_SEEDS, *FURTHER_SEEDS), RULES[name])
        for name in ("six-trials", "four-ahead")
    },
    BRANCH_TUNING.settings | {"train.max_tokens": 68_000},
)
