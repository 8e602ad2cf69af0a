"""What a small model learns in ALFWorld, WebShop and house from a teacher that it can imitate.

    skillrise data alfworld; skillrise data webshop
    python benchmarks/multi_turn.py

Each measurement is stored as it ends, so a second run resumes.
To repeat them, give another --results.
"""

import argparse
import json
import re
from functools import partial
from pathlib import Path

from replay.apart import RESULTS, machine
from study.mechanisms import credited_finds, mechanisms
from study.turn_designs import DESIGNS, REPLAYS, Design

import skillrise
from skillrise.commands.progress_bars import TerminalProgress
from skillrise.common.seeds import seed_for
from skillrise.common.storage.folder import RunFolder
from skillrise.common.storage.records import read_trials
from skillrise.runtime.metrics import tokens_spent

EXAMPLES = Path(__file__).parent.parent / "examples"
STORED = RESULTS / "multi-turn"
ALL, SHOPPING_TASKS = 1000, 96
ROWS = ("skillrise", "skillrise-retry", "grpo")
# Each with the controls that it needs.
FURTHER_ROWS = dict.fromkeys(("gigpo", "agentopsd"), ()) | dict.fromkeys(
    ("skillrise-opsd", "sage", "explore-then-act"), ("withheld",)
)
TEN_TURNS, HOT = {"env.max_turns": 10}, {"eval.temperature": 1.0}
BOTH_CONTROLS = {"eval.controls": ["withheld", "swapped"]}


def trained(config: str, args: argparse.Namespace) -> Path:
    with TerminalProgress() as progress:
        run, own = args.out / config, {"model.threads": args.threads}
        return skillrise.train(
            EXAMPLES / f"{config}.toml", run, own, resume=True, progress=progress
        )


def evaluated(run: Path, args: argparse.Namespace, settings: dict, **options) -> dict:
    with TerminalProgress() as progress:
        options = {"checkpoint": "last", "baselines": False, "progress": progress} | options
        skillrise.evaluate(run, {"model.threads": args.threads} | settings, **options)
    return _last_evaluation(run)


def compared(row: str, args: argparse.Namespace) -> Path:
    """Trains one row of the comparison, and evaluates it in repeat mode."""
    settings = {"model.start_from": trained("alfworld-small", args), "compare.methods": [row]}
    settings |= {"compare.base_model": False}
    settings |= {"eval.controls": list(FURTHER_ROWS[row])} if row in FURTHER_ROWS else {}
    config, out = EXAMPLES / "alfworld-compare.toml", args.out / "alfworld-compare"
    with TerminalProgress() as progress:
        skillrise.compare(
            config, out, settings | {"model.threads": args.threads}, progress=progress
        )
    return out / row / "seed-0"


def _last_evaluation(run: Path, mode: str = "") -> dict:
    """Each row's episodes, by sequence, and what the run's reinforcement learning cost."""
    newest = max(
        run.glob(f"eval*/*{mode}*/result.json"), key=lambda file: file.stat().st_mtime
    ).parent
    rows = {}
    for file in sorted(newest.glob("*.jsonl.gz")):
        trials = [record.trial for record in read_trials(file)]
        rows[file.name.partition(".")[0]] = [list(map(_episode, t.episodes)) for t in trials]
    steps = [row for row in RunFolder(run).metrics() if row["kind"] == "train"]
    cost = {"steps": len(steps), "tokens": tokens_spent(steps)}
    return {"rows": rows, "episodes": sum(row["episodes"] for row in steps)} | cost


def _episode(episode) -> dict:
    if episode.error:
        raise skillrise.SkillriseError(f"an episode crashed: {episode.error}")
    found = {
        "task": seed_for(episode.task.id),
        "family": episode.task.family,
        "score": round(episode.score, 4),
    }
    found |= {"turns": len(episode.turns), "first_action": episode.turns[0].action}
    return found | {"document": episode.document}


def scripted(config: str, split: str, player, episodes: int, args: argparse.Namespace) -> dict:
    seen, settings = [], {"train.tasks": 1}
    agent = player if isinstance(player, str) else partial(player, seen)
    options = {"split": split, "episodes": episodes, "watch": seen.append}
    played = skillrise.play(EXAMPLES / f"{config}.toml", agent, settings, **options)
    shown = (
        {
            "task": seed_for(e.task),
            "family": e.family,
            "score": round(e.score, 4),
            "turns": len(e.actions),
        }
        for e in played
    )
    return {"rows": {"script": [[each] for each in shown]}}


def first_result(seen: list, actions) -> str:
    """Searches for the whole goal, and buys the first result as it is."""
    if isinstance(seen[-1], skillrise.Observation):
        return f"search[{seen[-1].goal}]"
    listed = re.search(r"Next > \[SEP\] (\w+)", seen[-1].text)
    return f"click[{listed[1] if listed else 'buy now'}]"


def _attempts(config: str, split: str, attempts: int, tasks: int, args, more=()) -> dict:
    settings = {"eval.attempts": attempts, "eval.sequences": tasks}
    settings |= {"eval.controls": ["withheld"]} if attempts > 1 else {}
    options = {"mode": "repeat", "split": split, "controls": attempts > 1}
    return evaluated(trained(config, args), args, settings | dict(more), **options)


def _house(args, **options) -> dict:
    run = trained("house-failures", args)
    return evaluated(run, args, {"eval.controls": ["withheld"]}, **options)


def _repeat(row: str, args) -> dict:
    run = compared(row, args)
    fired = mechanisms(RunFolder(run)) | {"finds": credited_finds(RunFolder(run))}
    return _last_evaluation(run, "repeat") | {"mechanisms": fired}


def _designed(name: str, design: Design, args) -> dict:
    """Evaluated on the development games."""
    if design.training is None:
        run = compared(design.method, args)
    else:
        own = {"model.start_from": trained("alfworld-small", args), "model.threads": args.threads}
        settings = own | {"method.name": design.method} | design.training
        run = args.out / "alfworld-designs" / name
        skillrise.train(EXAMPLES / "alfworld-compare.toml", run, settings, resume=True)
    replays = {"eval.controls": ["withheld"]} if design.control in REPLAYS else {}
    settings = {"eval.sequences": ALL} | replays | design.evaluation
    options = {"split": "validation", "mode": design.mode, "controls": bool(replays)}
    return evaluated(run, args, settings, **options) | {"mechanisms": mechanisms(RunFolder(run))}


def _cross(row: str, args) -> dict:
    run = trained("alfworld-small", args) if row == "start" else compared(row, args)
    return evaluated(run, args, TEN_TURNS, controls=row != "grpo")


_alfworld = partial(_attempts, "alfworld-small")
PARTS = {
    "alfworld-seen": partial(_alfworld, "test", 3, ALL),
    "alfworld-unseen": partial(_alfworld, "validation", 1, ALL),
    "alfworld-development": partial(_alfworld, "validation", 3, ALL, more=TEN_TURNS),
    "alfworld-start-repeat": partial(_alfworld, "test", 3, ALL, more=TEN_TURNS | BOTH_CONTROLS),
    "alfworld-start-hot": partial(_alfworld, "test", 3, ALL, more=TEN_TURNS | HOT),
    **{f"alfworld-{row}-repeat": partial(_repeat, row) for row in (*ROWS, *FURTHER_ROWS)},
    **{f"alfworld-{row}-cross": partial(_cross, row) for row in ("start", *ROWS)},
    **{f"design-{name}": partial(_designed, name, design) for name, design in DESIGNS.items()},
    "alfworld-seen-teacher": partial(scripted, "alfworld-small", "test", "teacher", ALL),
    "alfworld-unseen-teacher": partial(scripted, "alfworld-small", "validation", "teacher", ALL),
    "house": _house,
    "house-warm-start": partial(_house, checkpoint=0),
    "house-repeat": partial(_house, mode="repeat"),
    "webshop": partial(_attempts, "webshop-small", "test", 1, SHOPPING_TASKS),
    "webshop-teacher": partial(scripted, "webshop-small", "test", "teacher", ALL),
    "webshop-first-result": partial(scripted, "webshop-small", "test", first_result, ALL),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--out", type=Path, default=Path("runs/multi-turn"))
    parser.add_argument("--results", type=Path, default=STORED)
    args = parser.parse_args()
    args.results.mkdir(parents=True, exist_ok=True)
    for name in args.parts:
        if not (file := args.results / f"{name}.json").exists():
            found = PARTS[name](args) | {"cpu": machine()["cpu"]}
            file.write_text(json.dumps(found, separators=(",", ":")) + "\n")
        print(f"{name}: {file}", flush=True)


if __name__ == "__main__":
    main()
