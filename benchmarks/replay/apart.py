"""Runs a measurement in a fresh process, so that its memory and caches are its own."""

import json
import platform
import re
import sys
from concurrent.futures import ProcessPoolExecutor
from importlib.metadata import version
from importlib.util import find_spec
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
    packages = filter(find_spec, ("torch", "transformers", "peft", "trl"))
    cuda = getattr(sys.modules.get("torch"), "cuda", None)
    gpu = {"gpu": cuda.get_device_name()} if cuda and cuda.is_available() else {}
    return {"cpu": cpu} | gpu | {name: version(name) for name in packages}


def store(name: str, figures: dict) -> None:
    (RESULTS / f"{name}.json").write_text(json.dumps(figures, indent=1) + "\n")
