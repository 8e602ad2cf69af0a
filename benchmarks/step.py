"""What does a step cost? Replays the same calls through skillrise, TRL and our naive path, in turn.

Each finished measurement is kept under --out, so running it again resumes. Leave the machine alone.
--quick is ALFWorld's second game in the first three trials, without the naive path.
"""

import argparse
import hashlib
import json
import os
import statistics
import sys
import tarfile
import tempfile
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path

from replay.apart import apart, machine, store
from replay.arithmetic import product_rate
from replay.work import Setup, calls_of
from replay.workloads import WORKLOADS, Recorded, Workload

from skillrise.errors import SkillriseError
from skillrise.models.config import ModelConfig
from skillrise.models.hardware import choose_hardware
from skillrise.models.loading import hollow_policy

TRAINERS = (OURS := "skillrise", "trl", "naive")
QUICK_TRIALS, QUICK_GAME = 3, 1
# The fastest of those tried for each workload: see docs/results/speed.md.
TRL_TUNING = {
    "house": "16 continuous",
    "alfworld": "1 generate",
    "single-turn": "4 generate",
}
_ROOT, _PEER = Path(__file__).parents[1], "benchmarks/replay/trl_peer.py"
_RECORDING = ("benchmarks/replay/workloads.py", "examples/*.toml", "src/skillrise/agents/*.py")
_OURS = ["src/skillrise/models/**/*.py", "src/skillrise/models/**/*.[ch]"]
_OURS += [f"benchmarks/replay/{name}.py" for name in ("arithmetic", "clock", "ours")]
_TEST_DATA = os.environ.get("SKILLRISE_TEST_DATA", _ROOT.parent / "shared" / "data")


def measure(trainer: str, workload: Workload, setup: Setup, tuning: str) -> dict:
    os.environ["TRL_EXPERIMENTAL_SILENCE"] = os.environ["HF_HUB_DISABLE_PROGRESS_BARS"] = "1"
    if trainer == "trl":
        from replay import trl_peer

        micro_batch, *others = tuning.split()
        return trl_peer.replay(workload, setup, trl_peer.Tuning(int(micro_batch), *others))
    from replay import ours

    return ours.replay(workload, setup, "tree" if trainer == OURS else "rows")


def digest(*patterns: str) -> str:
    """Of the code behind a measurement, so that none outlives a change to it."""
    files = sorted(file for pattern in patterns for file in _ROOT.glob(pattern))
    return hashlib.sha256(b"".join(map(Path.read_bytes, files))).hexdigest()


def kept(folder: Path, name: str, identity: list, make) -> dict | list:
    file = folder / f"{name}-{hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:12]}.json"
    if not file.exists():
        print(f"Running {name}.", file=sys.stderr, flush=True)
        (unfinished := file.with_suffix(".part")).write_text(json.dumps(make()))
        unfinished.replace(file)
    return json.loads(file.read_text())


def record(name: str, args: argparse.Namespace) -> Workload:
    trials = QUICK_TRIALS if args.quick else 8

    def make():
        policy = hollow_policy(ModelConfig(name=args.model), "float32")
        games = alfworld_games(args) if name == "alfworld" else None
        played = WORKLOADS[name](policy, args.seed, games, trials)
        return [[[asdict(call) for call in trial] for trial in group] for group in played]

    stored = kept(
        args.out,
        f"{name}-calls",
        [args.model, args.seed, trials, str(args.data), digest(*_RECORDING)],
        make,
    )
    workload = [[list(map(Recorded.read, trial)) for trial in group] for group in stored]
    return only(workload, lambda call: not args.quick or call.turn[0] == 2 * QUICK_GAME)


def alfworld_games(args: argparse.Namespace) -> str | None:
    """--data, or else the tests' archive, or else what `skillrise data alfworld` fetched."""
    given = args.data or Path(_TEST_DATA) / "alfworld.tar.xz"
    if not given.is_file():
        return args.data and str(args.data)
    with tarfile.open(given) as archive:
        archive.extractall(args.out / "games", filter="data")
    return str(args.out / "games")


def by_task(workload: Workload) -> list[Workload]:
    """Each task of the sequences, with the curation after it."""
    tasks = sorted({call.turn[0] // 2 for call in calls_of(workload)})
    return [only(workload, lambda call, task=task: call.turn[0] // 2 == task) for task in tasks]


def only(workload: Workload, wanted: Callable[[Recorded], bool]) -> Workload:
    return [[list(filter(wanted, trial)) for trial in group] for group in workload]


def compare(name: str, setup: Setup, args: argparse.Namespace) -> dict:
    """A peer shares nothing between tasks, so a long step of its own runs a task at a time."""
    workload, tuning = record(name, args), args.trl or TRL_TUNING[name]
    pieces = by_task(workload) if name == "alfworld" else [workload]

    def run(trainer: str, work: Workload, number: int) -> dict:
        def make() -> dict:
            before = product_rate(setup.dtype)
            found = apart(measure, trainer, work, setup, tuning)
            found["product_rate"] = statistics.fmean([before, product_rate(setup.dtype)])
            found["step_seconds"] = found["sampling_seconds"] + found["update_seconds"]
            return found

        identity = [machine(), asdict(setup), list(map(asdict, calls_of(work))), number]
        identity += [tuning, digest(_PEER)] if trainer == "trl" else [digest(*_OURS)]
        return kept(args.out, f"{name}-{trainer}", identity, make)

    runs: dict[str, list[dict]] = {trainer: [] for trainer in args.trainers}
    for number, piece in enumerate(pieces * args.repeats):
        for trainer in runs:
            if trainer != OURS or number % len(pieces) == 0:
                runs[trainer].append(run(trainer, workload if trainer == OURS else piece, number))
    for peer in runs.keys() - {OURS}:
        starts = range(0, len(runs[peer]), len(pieces))
        runs[peer] = [_joined(runs[peer][start : start + len(pieces)]) for start in starts]
    work = {(each["prompt_tokens"], each["response_tokens"]) for t in runs.values() for each in t}
    if len(work) > 1:
        raise SystemExit(f"{name}: the trainers did different work: {work}")
    summary = {trainer: _summary(steps) for trainer, steps in runs.items()}
    for peer in sorted(runs.keys() - {OURS}) if OURS in runs else ():
        speedup = summary[peer]["step_seconds"] / summary[OURS]["step_seconds"]
        summary[f"speedup_vs_{peer}"] = round(speedup, 2)
    return {"calls": len(calls_of(workload)), "trl_tuning": tuning} | summary


def _joined(pieces: list[dict]) -> dict:
    how = {"peak_gib": max, "product_rate": statistics.fmean, "overhead": statistics.fmean}
    return {key: how.get(key, sum)(piece[key] for piece in pieces) for key in pieces[0]}


def _summary(steps: list[dict]) -> dict:
    """The step of median time, and every step's time."""
    middle = sorted(steps, key=lambda step: step["step_seconds"])[len(steps) // 2]
    each = {"each_step_seconds": [round(step["step_seconds"], 1) for step in steps]}
    if "update_flops" in middle:
        shares = [s["update_flops"] / s["update_seconds"] / s["product_rate"] for s in steps]
        each["each_share"] = [round(share, 3) for share in shares]
        each["share_of_product_rate"] = round(statistics.median(shares), 3)
    return {key: round(value, 4) for key, value in middle.items()} | each


def show(name: str, summary: dict) -> None:
    print(f"\n{name}, {summary['calls']} calls")
    print(f"{'':10} sampling   update     step     GiB  sampled  trained  of rate")
    for trainer in filter(summary.__contains__, TRAINERS):
        row = summary[trainer]
        parts = ("sampling", "update", "step")
        times = "".join(f"{row[f'{part}_seconds']:8.1f}s" for part in parts)
        share = f"{row['share_of_product_rate']:9.0%}" if "share_of_product_rate" in row else ""
        tokens = f"{row['tokens_sampled']:9}{row['tokens_trained']:9}"
        print(f"{trainer:10}{times}{row['peak_gib']:8.2f}{tokens}{share}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS)
    parser.add_argument("--trainers", nargs="+", choices=TRAINERS)
    parser.add_argument("--repeats", type=int, default=1)
    parser.add_argument("--data", type=Path, help="ALFWorld's games: a folder or a tar archive")
    parser.add_argument("--model", default=ModelConfig().name, help="a Llama-like one")
    parser.add_argument("--dtype", choices=("auto", "float32", "bfloat16"), default="auto")
    parser.add_argument("--threads", type=int, default=0)
    parser.add_argument("--gradient-checkpointing", action="store_true")
    parser.add_argument("--trl", help='micro-batch, engine, attention: "4 continuous eager"')
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, help="default: runs/step; with --quick, none is kept")
    parser.add_argument("--store", metavar="NAME", help="write benchmarks/results/NAME.json")
    args = parser.parse_args()
    if args.quick and args.workloads not in (None, ["alfworld"]):
        parser.error("--quick is a slice of ALFWorld. Leave --workloads out.")
    args.trainers = args.trainers or TRAINERS[: 2 if args.quick else 3]
    names = args.workloads or (["alfworld"] if args.quick else list(WORKLOADS))

    hardware = choose_hardware(ModelConfig(device="cpu", dtype=args.dtype, threads=args.threads))
    setup = Setup(args.model, hardware.dtype, hardware.threads, args.gradient_checkpointing)
    figures = {"machine": machine(), "setup": asdict(setup), "quick": args.quick, "seed": args.seed}
    with tempfile.TemporaryDirectory() as fresh:
        args.out = args.out or Path(fresh if args.quick else "runs/step")
        args.out.mkdir(parents=True, exist_ok=True)
        for name in names:
            figures[name] = compare(name, setup, args)
            show(name, figures[name])
    figures["speedup_vs_trl"] = figures.get("alfworld", figures[names[0]]).get("speedup_vs_trl")
    if args.store:
        store(args.store, figures)
    print(json.dumps(figures))


if __name__ == "__main__":
    try:
        main()
    except SkillriseError as error:
        sys.exit(str(error))
