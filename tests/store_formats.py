"""Writes one of everything that skillrise stores, for test_stored.py to open ever after.

    python tests/store_formats.py tests/stored/format-N.tar.xz

Add an archive when a format changes. Never replace one: it stands for what users hold.
"""

import re
import sqlite3
import sys
import tarfile
import tempfile
from contextlib import closing
from pathlib import Path

from helpers import SMOKE
from mock_server import MockServer

import skillrise

FOLDER = b"@FOLDER@"
"""Stands for the absolute path that the files were written under."""
RULE = "Always answer in capitals."
SMALL = {"train.steps": 2, "train.trials": 2, "eval.sequences": 2, "model.lora_rank": 2}
_NAMING_PATHS = {".json", ".toml", ".md"}


def echo(body):
    """A model that wins only with the rule."""
    prompt = body["messages"][-1]["content"]
    if not (words := re.findall(r"Echo (\w+)", prompt)) or "You maintain a skill" in prompt:
        return f"<skill>{RULE}</skill><description>When echoing.</description>"
    return f"<action>{words[-1].upper() if RULE in prompt else words[-1]}</action>"


def move(folder, old, new):
    for file in folder.rglob("*"):
        if file.suffix in _NAMING_PATHS:
            file.write_bytes(file.read_bytes().replace(old, new))


def write_runs(folder):
    skillrise.find_neurons(SMOKE, neurons := folder / "neurons.json", top=0.1)
    runs = {
        "lora": {},
        "full": {"model.tuning": "full", "train.steps": 1, "method.name": "ppo"},
        "neurons": {"model.tuning": "neurons", "model.neurons": neurons, "model.neuron_count": 3},
        "library": {"method.name": "d2skill", "env.lasting": True},
    }
    for name, settings in runs.items():
        skillrise.train(SMOKE, folder / "runs" / name, SMALL | settings)
    skillrise.evaluate(folder / "runs/lora")
    skillrise.export(folder / "runs/lora", weights=False)
    (config := folder / "compare.toml").write_text(
        f'{SMOKE.read_text()}\n[compare]\nmethods = ["skillrise", "grpo"]\nseeds = [0]\n'
    )
    skillrise.compare(config, folder / "compared", SMALL)


def write_learning(folder):
    rows = [f"Echo w{n} please,W{n}\n" for n in range(40)]
    (folder / "echo.csv").write_text("".join(["question,answer\n", *rows]))
    (config := folder / "learn.toml").write_text(
        'format = 1\n[server]\nmodel = "m"\n[learn]\nrounds = 1\n'
        '[env]\nname = "echo.csv"\ncase_sensitive = true\ntest_share = 0.4\n'
    )
    with MockServer(echo) as server:
        skillrise.learn(config, folder / "learned", {"server.url": server.url})


def write_library(folder):
    (skill := folder / "given" / "flaky-tests").mkdir(parents=True)
    (skill / "SKILL.md").write_text("---\nname: flaky-tests\ndescription: Flaky.\n---\nSeed it.\n")
    (skill / "notes.txt").write_text("Bundled.\n")
    skillrise.import_skills(file := folder / "library.sqlite", [skill])
    with skillrise.Library(file) as library:
        library.add("clocks", "On time.", "Freeze the clock.", family="time", utility=0.25)
        library.revise("clocks", "Freeze the clocks and the zone.")
        library.measure("clocks", [1, 0, 1, 1])
        library.retire(library.add("stale", "Old.", "Restart it.").name)
    with closing(sqlite3.connect(file, isolation_level=None)) as database:
        sql = "UPDATE versions SET origin = replace(origin, ?, ?)"
        database.execute(sql, (str(folder), FOLDER.decode()))
        database.execute("VACUUM")


def _anonymous(member):
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name, tarfile.open(sys.argv[1], "x:xz") as archive:
        for write in (write_runs, write_learning, write_library):
            write(folder := Path(name).resolve())
        move(folder, bytes(folder), FOLDER)
        archive.add(folder, ".", filter=_anonymous)
