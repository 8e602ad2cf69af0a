"""What benchmarks/real_tasks.py trains on the public task families."""

from study.plans import BRANCH, EXAMPLES, ONE_SEED, PAPER, SEEDS, TUNING_SEEDS, Row, Study

RECIPE = EXAMPLES / "families-long.toml"
TOKENS = 60_000
LEAST_TASKS = 60  # of a family that is both trained and tested on
_RL = {"warm_start.steps": 0, "train.max_tokens": TOKENS, "train.steps": 1000}
_TABLED = {"eval.controls": ["withheld"], "train.checkpoint_every": 10}
_MEMORY = {"method.name": "benchmarks/study/answer_memory.py", "agent.max_curate_tokens": 128}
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


def _rule(method: str, groups: int, trials: int, **own: int) -> dict:
    settings = {"method.name": method, "train.groups": groups, "train.trials": trials}
    return settings | {f"method.{key}": value for key, value in own.items()}


# Each step computes about 800 tokens.
RULES = {
    "six-trials": _rule(PAPER, 2, 6),
    "three-trials": _rule(PAPER, 4, 3),
    "ten-rewrites": _rule(BRANCH, 4, 12),
    "more-of-both": _rule(BRANCH, 4, 48, solvers=4),
    "one-fork": _rule(BRANCH, 2, 28, forks=1, gamma=1, judge_unchanged=False) | {"train.tasks": 5},
}
BRANCH_TUNING = Study(
    "branch-development",
    RECIPE,
    {name: Row(TUNING_SEEDS, settings) for name, settings in RULES.items()},
    _RL | {"train.max_tokens": 32_000, "train.tasks": 2},
)
