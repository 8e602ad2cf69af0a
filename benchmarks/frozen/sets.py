"""The task sets on which skills for a frozen model are compared. The first rows are the test."""

import csv
import random
import re
from dataclasses import dataclass
from pathlib import Path

BANKING = "Banking77"


@dataclass(frozen=True)
class TaskSet:
    name: str
    """A family's name, or as much of it as stands before an underscore."""
    test_rows: int
    told: str = "labels"
    """What the solver is always told: "nothing", any "labels", or the "definition"."""

    def rows(self, data: Path) -> list[dict]:
        file = data / ("banking77.csv" if self.name == BANKING else "families-all.csv")
        with file.open(newline="", encoding="utf-8") as lines:
            rows = list(csv.DictReader(lines))
        if self.name != BANKING:
            return [r for r in rows if f"{r['family']}_".startswith(f"{self.name}_")]
        test = random.Random(0).sample([r for r in rows if r["split"] == "test"], self.test_rows)
        return test + [r for r in rows if r["split"] != "test"]

    def config(self, data: Path, folder: Path) -> dict:
        """Writes the set as a task file, and returns what a config must say about it."""
        rows = self.rows(data)
        # Left in, a twin in training would take its row out of the test.
        test, others = rows[: self.test_rows], rows[self.test_rows :]
        asked = set(map(_wording, test))
        rows = test + [row for row in others if _wording(row) not in asked]
        folder.mkdir(parents=True, exist_ok=True)
        with (file := folder / "tasks.csv").open("w", newline="", encoding="utf-8") as out:
            write = csv.writer(out).writerow
            write(["question", "answer", "split"])
            for n, row in enumerate(rows):
                write([row["question"], row["answer"], "test" if n < self.test_rows else "train"])
        env = {"name": "questions", "data": str(file.resolve())}
        env |= {"instructions": rows[0]["definition"]} if self.told == "definition" else {}
        learn = {"test_tasks": self.test_rows, "tell_labels": self.told == "labels"}
        return {"env": env, "learn": learn}


def _wording(row: dict) -> tuple[str, ...]:
    return tuple(re.findall(r"\w+", row["question"].lower()))


TEST = [
    TaskSet("Name.000009", 30, "nothing"),
    TaskSet("Number.000006", 30, "nothing"),
    TaskSet("negation", 60, "nothing"),
    TaskSet("taxonomy_animal", 60, "nothing"),
    TaskSet("task088", 90),
    TaskSet("task1155", 90),
    TaskSet("task1531", 90),
    TaskSet("task429", 90, "definition"),
    TaskSet("task880", 90, "definition"),
    TaskSet(BANKING, 200),
]
DEVELOPMENT = [
    TaskSet("Number.000086", 30, "nothing"),
    TaskSet("ShippingCode.000003", 30, "nothing"),
    TaskSet("DateTime.000009", 30, "nothing"),
    TaskSet("orthography_starts_with", 40, "nothing"),
    TaskSet("task1149", 60),
    TaskSet("task1157", 60),
    TaskSet("task1338", 60),
    TaskSet("task1510", 40),
    TaskSet("task430", 60, "definition"),
    TaskSet("task900", 60),
]
