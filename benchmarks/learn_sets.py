"""`skillrise learn` beside GEPA and random examples: the same tasks, models and limit on calls.

    pip install gepa
    skillrise data families
    python benchmarks/learn_sets.py --url http://localhost:11434/v1

Each set and method is stored as it ends, so a second run resumes. `--development` takes the
families on which the search was designed. Name a method of `learn`, "gepa", "random", or
"majority", which asks no model and always gives the test's commonest answer.
"""

import argparse
import json
import sys
import time
from collections import Counter
from importlib.metadata import version
from pathlib import Path

from frozen import rivals, sets
from frozen.playing import open_player
from replay.apart import RESULTS, machine

import skillrise
from skillrise.learning.folder import LearnFolder
from skillrise.learning.solver import Attempt


def wins(attempts: list[Attempt]) -> str:
    """A digit for each test task, in the order of their ids."""
    if failed := [each.error for each in attempts if each.error]:
        raise skillrise.SkillriseError(f"a test attempt crashed: {failed[0]}")
    return "".join(str(int(each.won)) for each in sorted(attempts, key=lambda each: each.task))


def by_learn(method: str, config: dict, calls: int, out: Path) -> dict:
    test = 2 * config["learn"]["test_tasks"]
    settings = {"learn.method": method, "learn.max_calls": calls + test}
    verdict = skillrise.learn(config, out, settings, resume=True, progress=_Notes())
    (skill,), tested = verdict.skills, LearnFolder.at(out).tested_tasks()
    found = {
        "calls": round(verdict.spent.calls) - 2 * len(tested),
        "chars": len(skill.body),
        "conclusion": skill.conclusion,
        "rounds": [each.note for each in skill.rounds],
    }
    if not tested:
        with open_player(config, out.with_name("no-skill")) as player:
            return found | dict.fromkeys(
                ("wins", "no skill"), wins(player.play(player.target.test, ""))
            )
    arms = {"wins": "skill", "no skill": "no skill"}
    found |= {name: wins([task.arms[arm][0] for task in tested]) for name, arm in arms.items()}
    return found | {"tokens": [skill.over_no_skill.baseline_tokens, skill.over_no_skill.tokens]}


def by_rival(method: str, config: dict, calls: int, out: Path, ours: Path) -> dict:
    with open_player(config, out) as player:
        if method == "gepa":
            body = rivals.gepa(player, calls)
        else:
            body = rivals.random_examples(player, json.loads(ours.read_text())["chars"])
        (out / "skill.md").write_text(body, encoding="utf-8")
        found = {"calls": round(player.ledger.spent.calls), "chars": len(body)}
        found |= {"gepa": version("gepa")} if method == "gepa" else {}
        return found | {"wins": wins(player.play(player.target.test, body))}


def by_majority(tasks: sets.TaskSet, data: Path) -> dict:
    """The digits are sorted, since only their share is of use."""
    answers = Counter(row["answer"] for row in tasks.rows(data)[: tasks.test_rows])
    return {"calls": 0, "wins": ("1" * max(answers.values())).ljust(tasks.test_rows, "0")}


def by_search(method: str, config: dict, args: argparse.Namespace, file: Path) -> dict:
    work, start = (method, config, args.calls, args.out / file.parent.name / file.stem), time.time()
    ours = file.with_name(f"race-{args.seed}.json")
    found = by_rival(*work, ours) if method in ("gepa", "random") else by_learn(*work)
    found |= {"solver": args.solver, "writer": args.writer, "limit": args.calls}
    return found | {"seconds": round(time.time() - start), "cpu": machine()["cpu"]}


class _Notes(skillrise.Progress):
    def note(self, text: str) -> None:
        print(" ", text, flush=True)


def _arguments(argv) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    add = parser.add_argument
    add("--url", required=True)
    add("--solver", default="SmolLM2-1.7B-Instruct")
    add("--writer", default="SmolLM3-3B")
    add("--writer-url", help="if the writer has a server of its own")
    add("--writer-run", type=Path, help="a training run, whose curator writes instead")
    add("--examples", type=int, help="learn.examples; 0 leaves the writer on its own")
    add("--label", help="the name of the results, in place of the method's")
    add("--data", type=Path, default=Path("~/.cache/skillrise/families").expanduser())
    add("--development", action="store_true")
    add("--sets", nargs="+", help="only these")
    add("--methods", nargs="+", default=["race", "random", "gepa", "majority"])
    add("--calls", type=int, default=150)
    add("--seed", type=int, default=0)
    add("--out", type=Path, default=Path("runs/learn-sets"))
    add("--results", type=Path, default=RESULTS / "learn")
    return parser.parse_args(argv)


def main(argv=None) -> None:
    args = _arguments(argv)
    known = {each.name: each for each in (sets.DEVELOPMENT if args.development else sets.TEST)}
    # One call at a time: a server on a CPU gains nothing from more, and they would time out.
    served = {"timeout": 900.0, "concurrency": 1, "context_tokens": 4096}
    models = {
        "server": {"url": args.url, "model": args.solver} | served,
        "curator": {"url": args.writer_url or args.url, "model": args.writer} | served,
    }
    if args.writer_run:
        models["curator"], args.writer = {"run": str(args.writer_run)}, args.writer_run.name
    for name, method in ((name, method) for name in args.sets or known for method in args.methods):
        file = args.results / name / f"{args.label or method}-{args.seed}.json"
        if not file.exists():
            if method == "majority":
                found = by_majority(known[name], args.data)
            else:
                config = known[name].config(args.data, args.out / name) | models
                config["learn"] |= {} if args.examples is None else {"examples": args.examples}
                found = by_search(method, config | {"seed": args.seed}, args, file)
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(json.dumps(found, indent=1) + "\n")
        found = json.loads(file.read_text())
        shown = (f"{arm} {found[arm].count('1')}" for arm in ("wins", "no skill") if arm in found)
        print(name, method, *shown, f"of {len(found['wins'])}, {found['calls']} calls", flush=True)


if __name__ == "__main__":
    try:
        main()
    except skillrise.SkillriseError as error:
        sys.exit(str(error))
