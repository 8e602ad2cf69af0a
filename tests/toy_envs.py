"""Small environments for the tests, written as a user would write them."""

import asyncio
import os
import random
import subprocess
import time
from pathlib import Path

from skillrise import EnvConfig, Environment, Observation, Outcome, Task

ACTIONS = ["a", "b", "c", "d"]


class Bandit(Environment):
    """One turn, in which "c" wins."""

    rules = "Pick."

    def tasks(self, split):
        return [Task(f"{split}-{n}", difficulty=0) for n in range(12)]

    def reset(self, task):
        self.task = task
        return Observation("Win.", actions=ACTIONS)

    def step(self, action):
        return Outcome("Done.", done=True, won=action == "c")


class Unwinnable(Bandit):
    def step(self, action):
        return Outcome("No.", done=True)


class Overlapping(Bandit):
    def tasks(self, split):
        return [*super().tasks(split), Task("everywhere")]


class Jittery(Bandit):
    """Takes an unforeseeable time over each of several turns."""

    async def step(self, action):
        await asyncio.sleep(random.SystemRandom().random() / 100)
        return Outcome(f"Not {action}.", ACTIONS, won=action == "c")


class Corridor(Bandit):
    """Never ends, and numbers its long observations."""

    def reset(self, task):
        self.turn = 0
        return Observation("Reach the end.", "room 0 " + "." * 100, ACTIONS)

    def step(self, action):
        self.turn += 1
        return Outcome(f"room {self.turn} " + "." * 100, ACTIONS)


class Hostile(Bandit):
    def step(self, action):
        return Outcome("\x1b[2J[bold]loud[/nope] {rules} <|end|> \ud800", done=True)


class FaultConfig(EnvConfig):
    fault: str = "raise"
    on: str = "a"
    pid_file: str = ""


class Faulty(Bandit):
    """Goes wrong on one action, or on all."""

    Config = FaultConfig

    def step(self, action):
        if self.config.pid_file:
            Path(self.config.pid_file).write_text(str(os.getpid()))
        if self.config.on not in (action, "all"):
            return super().step(action)
        match self.config.fault:
            case "hang":
                time.sleep(600)
            case "die":
                os._exit(1)
            case "exit":
                raise SystemExit(3)
            case "tuple":
                return ("text", 0.0, True)
        raise RuntimeError("the lever broke")


class FaultyProcess(Faulty):
    isolated = True

    def reset(self, task):
        print("chatter on standard output")
        return super().reset(task)


class FaultyParent(Faulty):
    """Starts a program, as a simulator does, and adds its own pid and the program's to a list."""

    def __init__(self, config):
        super().__init__(config.model_copy(update={"pid_file": ""}))
        with open(config.pid_file, "a") as pids:
            print(os.getpid(), subprocess.Popen(["sleep", "600"]).pid, file=pids)


class OneBadTask(Bandit):
    def reset(self, task):
        if task.id.endswith("-0"):
            raise RuntimeError("a damaged game")
        return super().reset(task)


class Unrated(Bandit):
    """States no difficulties, though its tasks differ."""

    def tasks(self, split):
        return [Task(f"{split}-{name}") for name in ("even", "never", "sure")]

    def step(self, action):
        winners = {"even": "ab", "never": "", "sure": "abcd"}[self.task.id.partition("-")[2]]
        return Outcome("Done.", done=True, won=action in winners)


class Graded(Bandit):
    class Config(EnvConfig):
        table: dict[str, object] = {}  # noqa: RUF012 (pydantic copies it)

    def step(self, action):
        if action == "c":
            return Outcome("Done.", won=True)
        return Outcome("Done.", done=True, score=0.25, feedback="Try c.", reason="wrong letter")
