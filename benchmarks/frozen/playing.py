"""The solver, grader and writer of `learn`, for a search that is not ours."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path

from skillrise.common.aio import run_to_end
from skillrise.common.http.metering import METER
from skillrise.common.storage.journal import Journal
from skillrise.learning.job import Job, open_job
from skillrise.learning.solver import Attempt, Solver, journaled
from skillrise.runtime.config_loader import ConfigLoader
from skillrise.runtime.runtime import Runtime
from skillrise.runtime.spending import Cost, CostMeter, Ledger
from skillrise.types import Key, Request, Task


class Player:
    def __init__(self, job: Job, runtime: Runtime, journal: Journal) -> None:
        self.job, self.config, (self.target,) = job, job.setup.config, job.forecast.targets
        self.ledger = Ledger(Cost(*[float("inf")] * 3), journal)
        self._runtime, self._journal = runtime, journal
        self._samplers = journaled(runtime, journal)

    def play(self, tasks: Sequence[Task], body: str) -> list[Attempt]:
        """A skill that has tried a task before is not charged for it again."""
        skill = replace(self.target.start, body=body) if body.strip() else None
        jobs = [(task, skill, (self.config.seed, task.id)) for task in tasks]
        told = (self.job.rules, self.job.secrets)
        solver = Solver(self._runtime, self._samplers, self._journal, self.ledger, *told)
        return run_to_end(solver.attempts(jobs, lambda: None))

    def write(self, prompt: str, key: Key, tokens: int, temperature: float) -> str:
        async def ask() -> str:
            METER.set(CostMeter(self.ledger))
            request = Request("curate", prompt, key, tokens, temperature)
            return (await self._samplers[self.config.curating_server].sample(request)).text

        return run_to_end(ask())


@contextmanager
def open_player(config: dict, out: Path) -> Iterator[Player]:
    # Begun afresh: the ledger of a broken run would stop a search before it had replayed that.
    shutil.rmtree(out, ignore_errors=True)
    out.mkdir(parents=True)
    with (
        open_job(ConfigLoader.of(config).load(), None, None) as job,
        closing(Journal(out / "journal.jsonl")) as journal,
        Runtime(job.setup) as runtime,
    ):
        yield Player(job, runtime, journal)
