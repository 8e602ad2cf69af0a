"""ALFWorld's text games, played on TextWorld's PDDL engine."""

import json
import os
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from unittest.mock import patch

from pydantic import Field

from skillrise.cache import data_folder
from skillrise.common.config_base import Count, PathSetting
from skillrise.common.extras import require_extra
from skillrise.envs.base import EnvConfig, Environment
from skillrise.envs.builtin.alfworld.engine import new_engine, without_repeats
from skillrise.envs.builtin.alfworld.knowledge import Knowledge
from skillrise.envs.builtin.alfworld.teacher import APPLIANCES, next_action, revised_note
from skillrise.errors import InputError, counted, describe
from skillrise.types import SPLITS, Download, Episode, Observation, Outcome, Split, Task

_GAME = "game.tw-pddl"
_GOAL_MARK = "Your task is to: "
_UNPLAYABLE = {"movable": "with a movable receptacle", "Sliced": "with a sliced object"}
_VERBS = {
    "receptacleatlocation": "go to",
    "pickupable": "take",
    "openable": "open",
    "toggleable": "use",
}
_ROOTS = ("json_2.1.1", "alfworld/json_2.1.1", "*/json_2.1.1")
_RELEASES = "https://github.com/alfworld/alfworld/releases/download"


class AlfWorldConfig(EnvConfig):
    data: PathSetting = Field(
        default=None,
        description="The folder that holds `json_2.1.1`. Unless set, it is the folder that "
        "`skillrise data alfworld` fills, or else `$ALFWORLD_DATA`, or else `~/.cache/alfworld`.",
    )
    train_split: str = Field(
        default="train", description="The folder of ALFWorld games that is trained on."
    )
    validation_split: str = Field(
        default="valid_unseen",
        description="The folder of ALFWorld games that is used for validation.",
    )
    test_split: str = Field(
        default="valid_seen",
        description="The folder of ALFWorld games that is used for the test. The default is the "
        "paper's held-out set.",
    )
    max_turns: Count = Field(
        default=10,
        description="The most turns in an episode. The default is the paper's, which leaves "
        "little room for searching.",
    )
    workers: int = Field(
        default=16,
        ge=1,
        le=4096,
        description="The most episodes in play at once. Each has a process of its own, because "
        "the engine is not thread-safe.",
    )


class AlfWorld(Environment):
    """Household tasks of six types (needs the extra "alfworld" and its game files)."""

    Config = AlfWorldConfig
    config: AlfWorldConfig
    isolated = True  # the engine is not thread-safe
    downloads = tuple(
        Download(f"{_RELEASES}/{release}/{name}", name)
        for release, name in (
            ("0.2.2", "json_2.1.1_json.zip"),  # plans, for games that store no walkthrough
            ("0.4.0", "json_2.1.2_tw-pddl.zip"),
        )
    )
    rules = (
        "You are in a room of a house, and act by typing commands. Go to a place before you use "
        "it, and open it to see inside. You can carry one thing at a time."
    )

    def __init__(self, config: AlfWorldConfig) -> None:
        super().__init__(config)
        require_extra("alfworld", "alfworld")
        self._root = _find_games(config)
        self._engine: Any = None
        self._loaded: str | None = None
        self._games: dict[Split, list[Task | str]] = {}

    def tasks(self, split: Split) -> list[Task]:
        return [game for game in self._read(split) if isinstance(game, Task)]

    def remarks(self) -> list[str]:
        why = Counter(
            game for split in SPLITS for game in self._read(split) if isinstance(game, str)
        )
        reasons = ", ".join(f"{number} {reason}" for reason, number in sorted(why.items()))
        return [f"Left out {counted(why.total(), 'game')}: {reasons}."] if why else []

    def listed_id(self, entry: Mapping[str, Any]) -> str:
        """The published sequences name a game by its two folders."""
        return str(entry["id"]) if "id" in entry else f"{entry['task_dir']}/{entry['trial']}"

    def reset(self, task: Task) -> Observation:
        self._engine = self._engine or new_engine()  # each new one leaks a 32 MiB library
        with without_repeats():
            if self._loaded != task.data["game"]:
                self._engine.load(task.data["game"])
                self._loaded = task.data["game"]
            state = self._engine.reset()
        self._plan, self._moves = list(task.data["walkthrough"]), 0
        self._exploring, self._state, self._done = task.exploring, state, set[str]()
        scene, _, goal = state.feedback.partition(_GOAL_MARK)
        room = scene.rpartition("=-")[2]  # what follows the welcome banner
        self._known = Knowledge.at_start(goal, room)
        return Observation(goal.strip(), room.strip(), _commands(state))

    def step(self, action: str) -> Outcome:
        if (command := " ".join(action.lower().split())) in _commands(self._state):
            self._done.add(_checkpoint(command))
        with without_repeats():
            state = self._state = self._engine.step(action.lower())[0]
        self._moves += 1
        self._known.see(command, state.feedback.strip())
        won = state["won"] and not self._exploring
        return Outcome(state.feedback.strip(), _commands(state), won=won)

    def checkpoints(self) -> dict[str, bool]:
        """Go to each place, take each thing, open, switch on, and use each kind of appliance."""
        infos = self._engine.unwrapped.request_infos
        # Listing the facts is too slow to do at every step.
        with patch.object(infos, "facts", True):
            facts = [(fact.name, fact.names[0]) for fact in self._engine.step("look")[0]["facts"]]
        held = {name for name, _ in facts}
        wanted = [f"{_VERBS[name]} {thing}" for name, thing in facts if name in _VERBS]
        places = {thing.split()[0] for name, thing in facts if name == "receptacleatlocation"}
        wanted += [v for v, place in APPLIANCES.items() if place in places and f"{v}able" in held]
        return {name: name in self._done for name in sorted(wanted)}

    def privileged(self, task: Task) -> str:
        if not (plan := task.data["walkthrough"]):
            self.reset(task)
            plan = self._ask_planner()
        return f"A plan that wins: {', '.join(plan)}."

    def expert(self) -> str:
        """Replays a plan from the start of the episode."""
        if not self._plan and not self._moves:
            self._plan = self._ask_planner()
        return str(self._plan[self._moves])

    def demonstrate(self, document: str) -> str:
        return next_action(self._known, _commands(self._state), document)

    def example_revision(self, episode: Episode) -> str:
        known = Knowledge.at_start(episode.goal, episode.opening)
        for turn in episode.turns:
            known.see(turn.action or "", turn.result)
        return revised_note(episode.document, known)

    def _read(self, split: Split) -> list[Task | str]:
        if split not in self._games:
            folder = self._root / getattr(self.config, f"{split}_split")
            games = sorted(folder.glob(f"*/*/{_GAME}"))
            self._games[split] = [_read_task(game, folder) for game in games]
        return self._games[split]

    def _ask_planner(self) -> list[str]:
        """Older game files store no walkthrough. Planning takes seconds, so only on demand."""
        extras = self._engine.unwrapped.request_infos.extras
        extras.append("walkthrough")
        plan = self._engine.reset()["extra.walkthrough"]
        extras.clear()
        return list(plan)


def _checkpoint(command: str) -> str:
    verb = command.split()[0]
    return verb if verb in APPLIANCES else command.partition(" from ")[0]


def _commands(state: Any) -> list[str]:
    return [command for command in state["admissible_commands"] if command != "help"]


def _find_games(config: AlfWorldConfig) -> Path:
    # The last two are where the alfworld package keeps its own download.
    usual = (data_folder("alfworld"), os.environ.get("ALFWORLD_DATA") or "~/.cache/alfworld")
    places = [Path(place).expanduser() for place in ([config.data] if config.data else usual)]
    splits = (config.train_split, config.validation_split, config.test_split, "train")
    for data in places:
        for root in (data, *(root for pattern in _ROOTS for root in sorted(data.glob(pattern)))):
            if any(next((root / split).glob(f"*/*/{_GAME}"), None) for split in splits):
                return root
    data = places[0]
    archives = [data] if data.is_file() else sorted(data.glob("alfworld*.tar*"))
    command = "skillrise data alfworld" + (f" --from {archives[0]}" if archives else "")
    raise InputError(
        f"no ALFWorld games under {' or '.join(map(str, places))}. Run `{command}` and leave "
        "env.data unset, or give the folder that holds json_2.1.1 with --env.data."
    )


def _read_task(game: Path, split_folder: Path) -> Task | str:
    """A task, or why the game is left out."""
    # The id leaves the split out, so that one game in two splits is seen as an overlap.
    task_id = game.parent.relative_to(split_folder).as_posix()
    for word, reason in _UNPLAYABLE.items():
        if word in task_id:
            return reason
    try:
        stored = json.loads(game.read_bytes())
        if not stored.get("solvable"):
            return "unsolvable"
        walkthrough = stored.get("walkthrough") or []
        plan = walkthrough or _high_level_plan(game)
    except (OSError, ValueError, KeyError, AttributeError) as error:
        raise InputError(
            f"{game} is damaged ({describe(error)}). Fetch it again with: skillrise data alfworld"
        ) from error
    data = {"game": str(game), "walkthrough": walkthrough}
    return Task(task_id, task_id.partition("-")[0], len(plan), data)


def _high_level_plan(game: Path) -> list[Any]:
    return list(json.loads(game.with_name("traj_data.json").read_bytes())["plan"]["high_pddl"])
