"""The tables of what benchmarks/learn_gepa.py stored."""

import json
from functools import partial
from itertools import groupby

from replay.apart import RESULTS

from skillrise.intervals import Estimate
from skillrise.tabulating import estimate_text
from study.cells import table


def _beside_gepa(model: str) -> str:
    stored = json.loads((RESULTS / "learn-gepa.json").read_text()).values()
    runs = sorted((run for run in stored if run["model"] == model), key=_place)
    rows = []
    for method, found in groupby(runs, key=lambda run: run["method"]):
        seeds = list(found)
        calls = ", ".join(f"{run['spent']['calls']:.0f}" for run in seeds)
        rows.append([method, calls, *map(_gain, seeds)])
    gains = [f"Gain, seed {seed}" for seed in sorted({run["seed"] for run in runs})]
    return table(["Method", "Calls, by seed", *gains], rows)


def _place(run: dict) -> tuple:
    return run["method"] == "stated-rule", run["method"] == "gepa", run["method"], run["seed"]


def _gain(run: dict) -> str:
    return (
        estimate_text(Estimate(**run["gain"]), signed=True).strip() if run["gain"] else "no skill"
    )


TABLES = {
    "beside gepa": partial(_beside_gepa, "smollm2-360m-q8"),
    "larger beside gepa": partial(_beside_gepa, "smollm2-1.7b-q8"),
}
