"""What each study trains: a shipped config, what it changes, and its rows."""

import tomllib
from dataclasses import dataclass, field
from operator import itemgetter
from pathlib import Path

EXAMPLES = Path(__file__).parents[2] / "examples"
PAPER, BRANCH = "skillrise", "skillrise-branch"
SEEDS, ONE_SEED, TUNING_SEEDS = (0, 1, 2), (0,), (100, 101)
# One thread, so that two processes can share two cores.
_EVERY_RUN = {"model.threads": 1, "compare.checkpoint": "last"}


@dataclass(frozen=True)
class Row:
    seeds: tuple[int, ...]
    settings: dict = field(default_factory=dict)


@dataclass(frozen=True)
class Study:
    name: str
    config: Path
    rows: dict[str, Row]
    settings: dict = field(default_factory=dict)

    def runs(self, rows: list[str] | None) -> list[tuple[str, int]]:
        """Each of these rows, or of all, with each of its seeds. The first seeds come first."""
        wanted = (name for name in self.rows if name in (rows or self.rows))
        return sorted(((n, seed) for n in wanted for seed in self.rows[n].seeds), key=itemgetter(1))

    def overrides(self, name: str, seed: int) -> dict:
        """For `train`."""
        return {k: v for k, v in self._all(name, seed).items() if not k.startswith("compare.")}

    def _all(self, name: str, seed: int) -> dict:
        settings = _EVERY_RUN | self.settings | {"method.name": name} | self.rows[name].settings
        return settings | {"seed": seed}

    def comparison(self, seeds_of: dict[str, tuple[int, ...]]) -> dict:
        """For `compare`."""
        settings = _EVERY_RUN | self.settings | {"compare.methods": list(seeds_of)}
        settings |= {"compare.base_model": False}
        for name, seeds in seeds_of.items():
            own = self.rows[name].settings | {"seeds": list(seeds)}
            settings |= {f"compare.settings.{name}.{key}": value for key, value in own.items()}
        return settings

    def recipe(self, name: str, seed: int) -> dict:
        file = tomllib.loads(self.config.read_text())
        return {"file": file | {"compare": None}, "overrides": self._all(name, seed)}


_EACH_STEP = {"train.validate_every": 1}
_BRANCHING = {"method.name": BRANCH}
VARIANTS = {
    PAPER: {},
    "two-rewrites": _BRANCHING,
    "three-rewrites": _BRANCHING | {"method.lookahead": 1},
    "seven-rewrites": _BRANCHING | {"method.lookahead": 1, "train.groups": 5, "train.trials": 12},
}
CHOSEN = "seven-rewrites"  # the fewest tokens, on average, on the tuning seeds

TUNING = Study(
    "tuning",
    EXAMPLES / "compare.toml",
    {name: Row(TUNING_SEEDS, settings) for name, settings in VARIANTS.items()},
    _EACH_STEP,
)

VARIANCE = Study("variance", TUNING.config, {CHOSEN: TUNING.rows[CHOSEN]}, _EACH_STEP)

# Would the paper's rule save as much with steps as cheap as branching's?
SMALL_STEPS = Study(
    "small-steps",
    TUNING.config,
    {PAPER: Row(SEEDS)},
    _EACH_STEP | {"train.groups": 5, "train.trials": 3, "train.steps": 80},
)

_ABLATION = {"method.name": PAPER}
_ROOM_TO_REASON = {"agent.max_solve_tokens": 48, "agent.max_curate_tokens": 48}
HOUSE = Study(
    "house",
    EXAMPLES / "compare.toml",
    {
        PAPER: Row(SEEDS, _EACH_STEP),
        BRANCH: Row(SEEDS, _EACH_STEP | VARIANTS[CHOSEN]),
        "raw-history": Row(SEEDS),
        "grpo": Row(SEEDS),
        "rloo": Row(ONE_SEED),
        "gigpo": Row(ONE_SEED),
        "ppo": Row(ONE_SEED),
        "lamer": Row(ONE_SEED),
        "reflexion": Row(ONE_SEED, _ROOM_TO_REASON),
        "react": Row(ONE_SEED, _ROOM_TO_REASON),
        "zero-shot": Row(ONE_SEED),
        "no-curation": Row(ONE_SEED, _ABLATION | {"method.curate": False}),
        "shared-return": Row(ONE_SEED, _ABLATION | {"method.shared_return": True}),
    },
    {"train.validate_every": 20},
)

LONGER = Study(
    "longer",
    EXAMPLES / "compare.toml",
    {PAPER: Row(SEEDS)},
    {"env.first_turns": 2, "eval.tasks": 6, "train.steps": 30, "train.validate_every": 0},
)

OUTSIDE = Study(
    "outside",
    EXAMPLES / "textworld-short.toml",
    {PAPER: Row(SEEDS), "grpo": Row(SEEDS)},
    {"warm_start.steps": 4, "learner.learning_rate": 3e-4, "eval.sequences": 24}
    | {"train.steps": 10, "train.groups": 4, "train.validate_every": 0},
)

# Its control is OUTSIDE's grpo, which has the same settings.
TURNS = Study("turns", EXAMPLES / "agentopsd.toml", {"agentopsd": Row(SEEDS), "gigpo": Row(SEEDS)})

_UNWATCHED = {"train.validate_every": 0}
DECISIVE = Study(
    "decisive",
    EXAMPLES / "compare.toml",
    {PAPER: Row(SEEDS)},
    {"train.steps": 0, "env.first_turns": 3},
)

HINDSIGHT = Study(
    "hindsight",
    EXAMPLES / "skillrise-opsd.toml",
    {"skillrise-opsd": Row(ONE_SEED), PAPER: Row(ONE_SEED)},
    _UNWATCHED,
)

_EXPLORER = "explore-then-act"
BUDGETS = (0, 2, 4, 8)
EXPLORING = Study(
    "exploring",
    EXAMPLES / f"{_EXPLORER}.toml",
    {
        _EXPLORER: Row(SEEDS),
        "tasks-only": Row(SEEDS, {"method.name": _EXPLORER, "method.explore_every": 0}),
        "trained-summary": Row(SEEDS, {"method.name": _EXPLORER, "method.train_summary": True}),
    },
    _UNWATCHED,
)

PERSONAL = Study(
    "personal",
    EXAMPLES / "personal.toml",
    {
        name: Row(SEEDS, {"method.name": "memory", "method.memory": name})
        for name in ("rewrite", "full", "retrieval", "none")
    },
    _UNWATCHED | {"method.retrieved": 3},
)

RANDOM_NEURONS = "benchmarks/study/random-neurons.json"
TUNED_NEURONS = 256
_TUNINGS = {
    "lora": {"model.tuning": "lora", "model.neurons": ""},
    "full": {"model.tuning": "full", "model.neurons": ""},
    "keystone": {"model.neuron_count": 16},
    "random-16": {"model.neuron_count": 16, "model.neurons": RANDOM_NEURONS},
    "strongest": {"model.neuron_count": TUNED_NEURONS},
    "random-256": {"model.neuron_count": TUNED_NEURONS, "model.neurons": RANDOM_NEURONS},
}
RATES = {
    "lora": (1e-4, 2e-4, 4e-4),
    "full": (1e-5, 3e-5, 1e-4),
    "keystone": (2e-4, 1e-3, 5e-3),
    "strongest": (2e-4, 1e-3, 5e-3),
}
# What system_tables.best_rate finds, as a test checks.
BEST_RATE = {"lora": 1e-4, "full": 1e-5, "keystone": 2e-4, "strongest": 5e-3}
BEST_RATE |= {"random-16": BEST_RATE["keystone"], "random-256": BEST_RATE["strongest"]}


def _tuned(kind: str, rate: float) -> dict:
    """The warm start's rate is five times that of RL, as in the demo."""
    rates = {"learner.learning_rate": rate, "warm_start.learning_rate": round(5 * rate, 10)}
    return {"method.name": PAPER} | _TUNINGS[kind] | rates


NEURON_RATES = Study(
    "neuron-rates",
    EXAMPLES / "neurons.toml",
    {
        f"{kind}-{rate:.0e}": Row(TUNING_SEEDS[:1], _tuned(kind, rate))
        for kind, rates in RATES.items()
        for rate in rates
    },
    _UNWATCHED | {"compare.split": "validation", "eval.sequences": 48},
)

NEURONS = Study(
    "neurons",
    NEURON_RATES.config,
    {
        kind: Row(ONE_SEED if kind == "random-16" else SEEDS, _tuned(kind, rate))
        for kind, rate in BEST_RATE.items()
    },
    _UNWATCHED | {"eval.sequences": 48},
)
