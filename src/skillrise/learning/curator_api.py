"""`open_curator`: the curator that a run trained, for use in another program."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from skillrise.agents.agent import Agent
from skillrise.common.plugins.importing import one_job
from skillrise.common.scheduler import Scheduler
from skillrise.common.seeds import seed_for
from skillrise.learning.roles import LocalModel
from skillrise.learning.solver import Attempt
from skillrise.learning.trained_curator import TrainedRun, episode_of


class SkillWriter:
    """A trained curator. `open_curator` makes one."""

    def __init__(self, agent: Agent, scheduler: Scheduler) -> None:
        self._agent, self._scheduler = agent, scheduler

    def revise(
        self,
        document: str,
        task: str,
        *,
        won: bool,
        reply: str = "",
        expected: str = "",
        transcript: str = "",
        feedback: str = "",
    ) -> str:
        """The document, revised in the light of one attempt at `task`. Begin with "".

        For a question, give the solver's `reply`, and the `expected` answer if it is known. For a
        task of several turns, give its `transcript`. If the curator's answer cannot be used, the
        document comes back as it was.
        """
        feedback = feedback or f"Expected: {expected}" * bool(expected and not won)
        attempt = Attempt(
            "", task, transcript, float(won), won, feedback, reply=reply, expected=expected
        )
        key = (seed_for(document, task, reply, transcript),)
        return self._scheduler.run(self._agent.curate(episode_of(attempt, document), key)).document


@contextmanager
def open_curator(run: str | Path, *, checkpoint: str | int = "best") -> Iterator[SkillWriter]:
    """Loads the model of a run, which then writes with the prompt that it was trained on."""
    with one_job():
        trained = TrainedRun.at(run, checkpoint)
        config, scheduler = trained.config, Scheduler()
        model = config.model.model_copy(update={"device": "auto"})
        LocalModel(model, trained.weights).context_tokens()  # refuses a model that is gone
        from skillrise.models.hardware import choose_hardware
        from skillrise.models.loading import load_policy
        from skillrise.models.sampling.local import LocalSampler

        policy = load_policy(model, choose_hardware(model), weights=trained.weights, frozen=True)
        sampler = LocalSampler(policy, config.sampler, scheduler)
        yield SkillWriter(trained.agent(sampler, config.eval.temperature), scheduler)
