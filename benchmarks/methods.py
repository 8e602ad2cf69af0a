"""How do the methods compare? Runs what is not yet stored, and fills in the manual's tables.

It resumes. Each run takes one thread, so start it once for each core. To measure something again,
delete its file in benchmarks/results/, and its folder under --out.
"""

import argparse
import sys
from pathlib import Path

from study import decisive, page, plans, runs, stored, tuning_costs, variance

from skillrise.errors import SkillriseError

PARTS = {
    study.name: (study, measure)
    for study, measure in (
        (plans.TUNING, runs.run_to_target),
        (plans.HOUSE, runs.compared_run),
        (plans.SMALL_STEPS, runs.run_to_target),
        (plans.VARIANCE, variance.gradients),
        (plans.LONGER, runs.with_warm_start),
        (plans.OUTSIDE, runs.with_warm_start),
        (plans.DECISIVE, decisive.weights),
        (plans.TURNS, runs.compared_run),
        (plans.HINDSIGHT, runs.compared_run),
        (plans.EXPLORING, runs.with_budgets),
        (plans.PERSONAL, runs.with_warm_start),
        (plans.NEURON_RATES, tuning_costs.measured),
        (plans.NEURONS, tuning_costs.measured),
    )
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, help="only these")
    parser.add_argument("--rows", nargs="+", help="only these")
    parser.add_argument("--out", type=Path, default=Path("runs/methods"))
    args = parser.parse_args()
    if not Path(plans.RANDOM_NEURONS).exists():
        tuning_costs.write_random_neurons()
    for part in args.parts or PARTS:
        study, measure = PARTS[part]
        runs.check_fair(study, args.out)
        for name, seed in study.runs(args.rows):
            stored.keep(study, name, seed, args.out, measure)
    if all(stored.is_whole(study) for study, _ in PARTS.values()):
        page.fill_all()


if __name__ == "__main__":
    try:
        main()
    except SkillriseError as error:
        sys.exit(str(error))
