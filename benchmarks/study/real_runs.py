"""Trains and evaluates one row of a study on the public task families."""

import csv
import io
import re
from collections import Counter
from pathlib import Path

from filelock import FileLock

import skillrise
from skillrise.common.storage.atomic import write_file
from study.mechanisms import mechanisms
from study.plans import Study
from study.real_plans import LEAST_TASKS, RECIPE
from study.runs import folder_of

_UNTRAINED = ("reflexion", "react", "zero-shot")


def warm_start(documents: str, data: Path, out: Path) -> Path:
    """On the training families. Every row and seed of a study starts from the same one."""
    settings = {"env.data": data, "train.steps": 0, "model.threads": 1}
    with FileLock(out / "claims" / documents):
        settings |= {"warm_start.documents": documents}
        return skillrise.train(RECIPE, out / f"warm-{documents}", settings, resume=True)


def seen_families(data: Path, split: str, out: Path) -> Path:
    """The large families of a split. Each question names its own, so that weights can learn it."""
    with data.open(newline="", encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file) if row["split"] == split]
    sizes, text = Counter(row["family"] for row in rows), io.StringIO()
    table = csv.writer(text)
    table.writerow(["question", "answer", "family"])
    for row in (row for row in rows if sizes[row["family"]] >= LEAST_TASKS):
        title = re.sub(r"^task\d+_", "", row["family"]).replace("_", " ")
        table.writerow([f"{title}: {row['question']}", row["answer"], row["family"]])
    write_file(path := out / f"seen-{split}.csv", text.getvalue().encode())
    return path


def on_unseen(study: Study, name: str, seed: int, out: Path, data: Path, split: str) -> dict:
    """The warm start teaches a note's form, and leaves it to RL what to write."""
    start = {} if name in _UNTRAINED else {"model.start_from": warm_start("form", data, out)}
    return _measured(study, name, seed, out, start | {"env.data": data}, split)


def on_seen(study: Study, name: str, seed: int, out: Path, data: Path, split: str) -> dict:
    """The warm start teaches correct notes, in place of the papers' strong writer."""
    start, tasks = warm_start("examples", data, out), seen_families(data, split, out)
    return _measured(study, name, seed, out, {"model.start_from": start, "env.data": tasks}, "test")


def _measured(study: Study, name: str, seed: int, out: Path, files: dict, split: str) -> dict:
    run, settings = folder_of(study, name, seed, out), study.overrides(name, seed) | files
    skillrise.train(study.config, run.path, settings, resume=True)
    mode = "repeat" if "eval.attempts" in settings else "cross"
    result = skillrise.evaluate(
        run.path, checkpoint="last", mode=mode, split=split, baselines=False
    )
    own, withheld = result.rows
    return {
        "wins": digits(own.by_sequence),
        "withheld": digits(withheld.by_sequence),
        "families": result.families,
        "malformed": own.malformed,
        "dtype": run.manifest().dtype,
    } | mechanisms(run)


def digits(wins: tuple) -> list[str]:
    if None in wins:
        raise skillrise.SkillriseError("a trial crashed, so the rows would differ in their tasks.")
    return ["".join(str(int(won)) for won in each) for each in wins]
