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

TRAINERS = ("skillrise", "trl", "naive")
QUICK_TRIALS, QUICK_GAME = 3, 1
# The fastest of those tried for each workload: see docs/speed.md.
TRL_TUNING = {
    "house": "16 generate",
    "alfworld": "1 generate",
    "single-turn": "8 generate",
}
_ROOT, _PEER = Path(__file__).parents[1], "benchmarks/replay/trl_peer.py"
_RECORDING = ("benchmarks/replay/workloads.py", "examples/*.toml", "src/skillrise/agent/*.py")
_OURS = [f"src/skillrise/{room}/*.py" for room in ("learner", "models", "samplers")]
_OURS += [f"benchmarks/replay/{name}.py" for name in ("arithmetic", "clock", "ours")]
_TEST_DATA = os.environ.get("SKILLRISE_TEST_DATA", _ROOT.parent / "shared" / "data")


def measure(trainer: str, workload: Workload, setup: Setup, tuning: str) -> dict:
    os.environ["TRL_EXPERIMENTAL_SILENCE"] = os.environ["HF_HUB_DISABLE_PROGRESS_BARS"] = "1"
    if trainer == "trl":
        from replay import trl_peer

        micro_batch, *others = tuning.split()
        return trl_peer.replay(workload, setup, trl_peer.Tuning(int(micro_batch), *others))
    from replay import ours

    return ours.replay(workload, setup, "tree" if trainer == "skillrise" else "rows")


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
    return [
        [[call for call in map(Recorded.read, trial) if _wanted(call, args)] for trial in group]
        for group in stored
    ]


def _wanted(call: Recorded, args: argparse.Namespace) -> bool:
    return not args.quick or call.turn[0] == 2 * QUICK_GAME


def alfworld_games(args: argparse.Namespace) -> str | None:
    """--data, or else the tests' archive, or else what `skillrise data alfworld` fetched."""
    given = args.data or Path(_TEST_DATA) / "alfworld.tar.xz"
    if not given.is_file():
        return args.data and str(args.data)
    with tarfile.open(given) as archive:
        archive.extractall(args.out / "games", filter="data")
    return str(args.out / "games")


def compare(name: str, setup: Setup, args: argparse.Namespace) -> dict:
    workload, figures = record(name, args), {}
    tuning, calls = args.trl or TRL_TUNING[name], calls_of(workload)

    def make(trainer: str) -> dict:
        before = product_rate(setup.dtype)
        found = apart(measure, trainer, workload, setup, tuning)
        found["product_rate"] = statistics.fmean([before, product_rate(setup.dtype)])
        found["step_seconds"] = found["sampling_seconds"] + found["update_seconds"]
        if flops := found.get("update_flops"):
            found["share_of_product_rate"] = flops / found["update_seconds"] / found["product_rate"]
        return found | ({"tuning": tuning} if trainer == "trl" else {})

    for repeat in range(args.repeats):
        for trainer in args.trainers:
            identity = [machine(), asdict(setup), list(map(asdict, calls)), repeat]
            identity += [tuning, digest(_PEER)] if trainer == "trl" else [digest(*_OURS)]
            found = kept(args.out, f"{name}-{trainer}", identity, lambda t=trainer: make(t))
            figures.setdefault(trainer, []).append(found)
    work = {(run["prompt_tokens"], run["response_tokens"]) for t in figures.values() for run in t}
    if len(work) > 1:
        raise SystemExit(f"{name}: the trainers did different work: {work}")
    summary = {trainer: _medians(runs) for trainer, runs in figures.items()}
    for peer in set(TRAINERS[1:]) & set(figures) if "skillrise" in figures else ():
        speedup = summary[peer]["step_seconds"] / summary["skillrise"]["step_seconds"]
        summary[f"speedup_vs_{peer}"] = round(speedup, 2)
    return {"calls": len(calls)} | summary


def _medians(runs: list[dict]) -> dict:
    middle = {key: statistics.median_low(run[key] for run in runs) for key in runs[0]}
    rounded = {key: round(x, 4) if isinstance(x, float) else x for key, x in middle.items()}
    return rounded | {"each_step_seconds": [round(run["step_seconds"], 1) for run in runs]}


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
