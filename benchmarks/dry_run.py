"""How close is `train --dry-run`? Compares it with the first steps of finished runs.

    python benchmarks/dry_run.py runs/demo runs/families

A run's trees are packed again from its trials with no call skipped, as the dry run assumes.
"""

import argparse
import re
import statistics
from itertools import groupby
from pathlib import Path

import skillrise
from skillrise.common.storage.folder import RunFolder
from skillrise.common.storage.records import read_trials
from skillrise.runtime.config_loader import ConfigLoader
from skillrise.training.dry_run.rehearsal import tree_tokens
from skillrise.types import Sample

STEPS = 3


def measured(run: RunFolder, step: int) -> tuple[int, int]:
    config = ConfigLoader.from_file(run.path / "config.toml").load()
    groups = [
        [Sample.uniform(call, 1.0) for each in own for call in each.trial.calls() if call.ids]
        for _, own in groupby(read_trials(run.trials_file(step)), lambda record: record.group)
    ]
    rows = sum(len(s.call.prompt_ids) + len(s.call.ids) for group in groups for s in group)
    return rows, tree_tokens(groups, config)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("runs", nargs="+", type=Path)
    for path in parser.parse_args().runs:
        run, text = RunFolder(path), skillrise.forecast_training(path / "config.toml")
        steps = [measured(run, step) for step in run.trial_steps()[:STEPS]]
        for name, real in zip(
            ("a row per call", "as trees"), zip(*steps, strict=True), strict=True
        ):
            said = float(re.search(rf"{name} +([\d,]+)", text)[1].replace(",", ""))
            mean = statistics.fmean(real)
            print(f"{path}, {name}: {said:,.0f} / {mean:,.0f} = {said / mean:.2f}", flush=True)


if __name__ == "__main__":
    main()
