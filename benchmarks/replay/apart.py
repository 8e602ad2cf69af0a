"""Runs a measurement in a fresh process, so that its memory and caches are its own."""

import json
import platform
import re
from concurrent.futures import ProcessPoolExecutor
from importlib.metadata import version
from multiprocessing import get_context
from pathlib import Path

RESULTS = Path(__file__).parents[1] / "results"


def apart(function, *args):
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(function, *args).result()


def machine() -> dict:
    info = Path("/proc/cpuinfo")
    text = info.read_text() if info.exists() else ""
    keys = ("model name", "cpu family", "model")
    found = (re.search(rf"^{key}\s*: (.*)", text, re.M) for key in keys)
    cpu = ", ".join(each[1] for each in found if each) or platform.processor()
    return {"cpu": cpu} | {name: version(name) for name in ("torch", "transformers", "peft", "trl")}


def store(name: str, figures: dict) -> None:
    (RESULTS / f"{name}.json").write_text(json.dumps(figures, indent=1) + "\n")
