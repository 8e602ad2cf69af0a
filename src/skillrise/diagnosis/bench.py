"""Plays episodes one after another, and keeps all that was seen."""

from dataclasses import dataclass, field

from skillrise.blocking import run_to_end
from skillrise.envs.pool import Worker
from skillrise.plan import Plan
from skillrise.players import Played, Player, Seen, play_episode
from skillrise.types import Ending, Observation, Task

AIMLESS_TURNS = 50


@dataclass(frozen=True)
class Try:
    placed: tuple[int, Task]
    player: Player
    played: Played
    seen: list[Seen]


@dataclass
class Bench:
    plan: Plan
    worker: Worker
    tries: list[Try] = field(default_factory=list)

    def play(self, placed: tuple[int, Task], player: Player, turns: int | None = None) -> Try:
        seen: list[Seen] = []

        def limit(start: Observation) -> int:
            return turns or min(self.plan.config.env.turn_limit(start), AIMLESS_TURNS)

        key = ("check", placed[1].id)
        played = run_to_end(play_episode(self.worker, placed, player, key, limit, seen.append))
        self.tries.append(Try(placed, player, played, seen))
        if played.ending is Ending.CRASHED:
            self.worker.discard()
            self.worker = Worker(self.plan.config.env)
        return self.tries[-1]

    def by(self, player: Player) -> list[Try]:
        return [each for each in self.tries if each.player is player]
