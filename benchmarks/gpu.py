"""Checks and times training on a GPU, with a random model of Qwen3-4B's shape.

It compares the token tree with the naive path and TRL, trains, resumes, and starts Ray and vLLM.
It downloads nothing, rewrites --out after every stage, and exits with 1 if a check fails.
"""

import argparse
import gc
import json
import platform
import shlex
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch
from on_gpu.against_trl import measure_trl
from on_gpu.checks import failures, speedup
from on_gpu.launching import measure_launch
from on_gpu.measuring import Row
from on_gpu.paths import measure_path
from on_gpu.safeguards import measure_full_card, measure_kernels
from on_gpu.training import measure_resume, measure_training
from on_gpu.work import FULL, TINY, Work

from skillrise.errors import describe

REFERENCE = "float32 rows"
PARTS = ("sample", "update", "step")
OPTIONAL = ("trl", "rank", "vllm")


def stages(work: Work, folder: Path, vllm: list[str]) -> dict[str, Callable[[], Row]]:
    """The most telling come first, in case the command is cut short."""
    model, reference = folder / "model", {}

    def paths(*names: str) -> dict[str, Callable[[], Row]]:
        return {
            each: partial(measure_path, *each.split(), model, work, reference) for each in names
        }

    return {
        "model": lambda: work.save_model(model) or {},
        **paths(REFERENCE, "bfloat16 rows", "bfloat16 flex"),
        "training": partial(measure_training, model, work, folder),
        "resume": partial(measure_resume, model, work, folder),
        "kernels": partial(measure_kernels, model, work),
        "full card": partial(measure_full_card, model, work),
        **paths("float32 flex", "bfloat16 blocks", "float32 blocks"),
        "trl": partial(measure_trl, model, work),
        "rank": partial(measure_launch, model, work, folder, None),
        "vllm": partial(measure_launch, model, work, folder, vllm),
    }


def attempt(stage: Callable[[], Row]) -> Row:
    """A stage that breaks must not cost the findings of the others."""
    gc.collect()  # or the last stage's model would count towards this one's memory
    torch.cuda.empty_cache()
    started = time.perf_counter()
    try:
        row = stage()
    except Exception as error:
        traceback.print_exc()
        row = {"error": describe(error)}
    return row | {"seconds": time.perf_counter() - started}


def summary(work: Work, rows: dict[str, Row], names: Sequence[str]) -> dict[str, Any]:
    return {
        "device": torch.cuda.get_device_name() if work.device == "cuda" else work.device,
        "python": platform.python_version(),
        "versions": {name: version(name) for name in ("torch", "transformers", "peft")},
        "shape": work.shape,
        "tuning": work.tuning,
        "stages": rows,
        "not_run": [name for name in names if name not in rows],
        "speedup_vs_rows": {part: speedup(rows, part) for part in PARTS},
        "speedup_vs_trl": {part: speedup(rows, part, "trl") for part in PARTS},
        "failures": list(failures(rows, work.device)),
    }


def write(file: Path, result: dict[str, Any]) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    unfinished = file.with_name(f"{file.name}.part")
    unfinished.write_text(json.dumps(result, indent=1) + "\n")
    unfinished.replace(file)


def parse(argv: Sequence[str] | None) -> tuple[Work, argparse.Namespace]:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default="runs/gpu.json", help="default: %(default)s")
    parser.add_argument("--tuning", choices=("lora", "full"), default="lora")
    parser.add_argument("--layers", type=int, help="fewer layers need less memory, disk and time")
    parser.add_argument("--tiny", action="store_true", help="the same code, tiny and on the CPU")
    parser.add_argument(
        "--skip", nargs="+", choices=OPTIONAL, default=(), help="stages to leave out"
    )
    parser.add_argument("--vllm", type=shlex.split, default="vllm serve", help="its command")
    args = parser.parse_args(argv)
    if args.layers is not None and args.layers < 1:
        parser.error("--layers must be 1 or more.")
    if not (args.tiny or torch.cuda.is_available()):
        parser.error("PyTorch finds no CUDA device. Add --tiny to try the command on the CPU.")
    work = TINY if args.tiny else FULL
    shape = work.shape | ({"num_hidden_layers": args.layers} if args.layers else {})
    return replace(work, shape=shape, tuning=args.tuning), args


def main(argv: Sequence[str] | None = None) -> int:
    work, args = parse(argv)
    out = args.out
    rows: dict[str, Row] = {}
    with tempfile.TemporaryDirectory() as folder:
        planned = stages(work, Path(folder), args.vllm)
        planned = {name: stage for name, stage in planned.items() if name not in args.skip}
        write(out, result := summary(work, rows, list(planned)))
        for name, stage in planned.items():
            rows[name] = row = attempt(stage)
            write(out, result := summary(work, rows, list(planned)))
            shown = (f"{key} {value:.3g}" for key, value in row.items() if type(value) is float)
            print(f"{name}: {row.get('skipped') or ', '.join(shown)}", flush=True)
            if "error" in row and name in ("model", REFERENCE):  # the later stages stand on these
                break
    print("\n".join(f"FAILED {each}" for each in result["failures"]) or "Every check passed.")
    print(f"The results are in {out}.")
    return 1 if result["failures"] else 0


if __name__ == "__main__":
    sys.exit(main())
