"""Every method on the public task families, from one warm start and on one budget of tokens.

    skillrise data families
    python benchmarks/real_tasks.py --data FOLDER/families.csv

It runs what is not yet stored, so it resumes. Each run takes one thread, so start it once for each
core. benchmarks/multi_turn.py has the methods that need several turns.
"""

import argparse
import sys
from functools import partial
from pathlib import Path

from study import note_worth, real_plans, real_runs, stored

from skillrise.errors import SkillriseError

PARTS = {
    "unseen": (real_plans.UNSEEN, real_runs.on_unseen, "test"),
    "seen": (real_plans.SEEN, real_runs.on_seen, "test"),
    "unseen-designs": (real_plans.UNSEEN_DESIGNS, real_runs.on_unseen, "validation"),
    "seen-designs": (real_plans.SEEN_DESIGNS, real_runs.on_seen, "validation"),
    "branch-tuning": (real_plans.BRANCH_TUNING, note_worth.to_target, "validation"),
    "branch-test": (real_plans.BRANCH_TEST, note_worth.to_target_and_tested, "test"),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    add = parser.add_argument
    add("--data", type=Path, required=True)
    add("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    add("--rows", nargs="+", help="only these")
    add("--seeds", nargs="+", type=int, help="only these")
    add("--out", type=Path, default=Path("runs/real-tasks"))
    args = parser.parse_args()
    for study, measure, split in map(PARTS.get, args.parts):
        for name, seed in study.runs(args.rows):
            if seed in (args.seeds or [seed]):
                own = partial(measure, data=args.data.absolute(), split=split)
                stored.keep(study, name, seed, args.out.absolute(), own)


if __name__ == "__main__":
    try:
        main()
    except SkillriseError as error:
        sys.exit(str(error))
