"""The table of what benchmarks/learn_gepa.py stored."""

import json

from replay.apart import RESULTS

from skillrise.intervals import Estimate
from skillrise.tabulating import estimate_text
from study.cells import table


def _beside_gepa() -> str:
    runs = json.loads((RESULTS / "learn-gepa.json").read_text()).values()
    rows = [
        [
            *(str(run[key]) for key in ("method", "seed", "calls")),
            f"{run['spent']['calls']:.0f}",
            str(run["revisions"]),
            estimate_text(Estimate(**run["gain"]), signed=True) if run["gain"] else "no skill",
        ]
        for run in sorted(runs, key=lambda run: (-run["calls"], run["method"], run["seed"]))
    ]
    return table(["Method", "Seed", "Limit", "Calls", "Rounds", "Gain on the test tasks"], rows)


TABLES = {"beside gepa": _beside_gepa}
