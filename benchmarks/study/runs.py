"""Trains one row of a study on one seed, and says what it came to."""

import json
from collections import Counter
from contextlib import suppress
from dataclasses import asdict
from functools import cache
from pathlib import Path

import skillrise
from skillrise.common.progress import Progress
from skillrise.common.storage.folder import RunFolder
from skillrise.common.storage.job_folder import InUse
from skillrise.evaluation.comparison.entries import check_entries, read_entries
from skillrise.runtime.config_loader import ConfigLoader
from skillrise.runtime.metrics import tokens_computed
from study.plans import BUDGETS, Study

TARGET = 0.8
_ALONE = {"baselines": False, "controls": False}


def check_fair(study: Study, out: Path) -> None:
    """Rows run one by one, so `compare` never sees them together."""
    overrides = study.comparison({name: row.seeds for name, row in study.rows.items()})
    settings, entries = read_entries(ConfigLoader.from_file(study.config).override(overrides))
    check_entries(entries, out / study.name, settings)


def folder_of(study: Study, name: str, seed: int, out: Path) -> RunFolder:
    return RunFolder(out / study.name / name / f"seed-{seed}")


def compared_run(study: Study, name: str, seed: int, out: Path) -> dict:
    result = skillrise.compare(study.config, out / study.name, study.comparison({name: (seed,)}))
    if result.unfinished:
        raise InUse(name)
    run = folder_of(study, name, seed, out)
    (finished,) = (json.loads(file.read_text()) for file in run.path.glob("*/compared-*.json"))
    evaluations = (json.loads(file.read_text()) for file in run.path.glob("*/*/result.json"))
    evaluation = max(evaluations, key=lambda each: len(each["rows"]))
    return {
        "finished": finished,
        "measure": result.measure,
        "controls": {row["name"]: row["by_sequence"] for row in evaluation["rows"][1:]},
        "malformed": evaluation["rows"][0]["malformed"],
        "document": evaluation["document"],
        "reliability": evaluation["reliability"],
        "loss_reasons": evaluation["rows"][0]["loss_reasons"],
    } | training_of(run)


def with_warm_start(study: Study, name: str, seed: int, out: Path) -> dict:
    """Also what the run won before RL."""
    result, run = compared_run(study, name, seed, out), folder_of(study, name, seed, out)
    (before,) = skillrise.evaluate(run.path, {"eval.trials": 1}, checkpoint=0, **_ALONE).rows
    return result | {"warm_start": asdict(before)["by_sequence"]}


def with_budgets(study: Study, name: str, seed: int, out: Path) -> dict:
    """Also one task that leaves a single turn, after each budget of exploring.

    The control does not explore, and gives all those turns to the task.
    """
    result, run = compared_run(study, name, seed, out), folder_of(study, name, seed, out)

    @cache
    def played(exploring: int, solving: int):
        settings = {"method.test_turns": exploring, "env.first_turns": solving, "eval.tasks": 1}
        return skillrise.evaluate(run.path, settings, checkpoint="last", **_ALONE).rows[0]

    budgets = {}
    for turns in BUDGETS:
        row, direct = played(turns, 1), played(0, turns + 1)
        budgets[turns] = {"wins": row.by_sequence, "turns": row.turns} | row.parts
        budgets[turns] |= {"direct": direct.by_sequence, "direct_turns": direct.turns}
    return result | {"budgets": budgets}


def training_of(run: RunFolder) -> dict:
    """The first step is played with the weights of the warm start."""
    first = next((row["later_success"] for row in run.metrics() if row["kind"] == "train"), None)
    return {"curve": curve(run), "first_step": first, "dtype": run.manifest().dtype}


def curve(run: RunFolder) -> list[dict]:
    """Each validation, with what training had spent by then."""
    points, spent = [], Counter()
    for row in run.metrics():
        if row["kind"] == "train":
            costs = {name: row[name] for name in ("tokens_in_calls", "episodes")}
            spent.update(costs, tokens=tokens_computed(row))
        if row["kind"] == "validation":
            points.append({"step": row["step"], **spent, "won": row["later_success"]})
    return points


def first_at_target(points: list[dict]) -> dict | None:
    return next((point for point in points if point["won"] >= TARGET), None)


class Reached(Exception):
    pass


class _StopAtTarget(Progress):
    def __init__(self, run: RunFolder) -> None:
        self._run = run

    def advance(self, status: str = "") -> None:
        if self._run.metrics_file.exists() and first_at_target(curve(self._run)):
            raise Reached


def run_to_target(study: Study, name: str, seed: int, out: Path) -> dict:
    """It never meets a test task."""
    run, settings = folder_of(study, name, seed, out), study.overrides(name, seed)
    with suppress(Reached):
        skillrise.train(study.config, run.path, settings, resume=True, progress=_StopAtTarget(run))
    return training_of(run)
