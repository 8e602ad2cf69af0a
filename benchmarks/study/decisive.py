"""Do AgentOPSD's weights land on the turn that decides an episode?

A warm-started model opens five places of a house, and goes on after it has found the things. So the
deciding turn is known, and can come anywhere. The teacher holds the house's note, or a stranger's.
"""

from dataclasses import replace
from functools import partial
from pathlib import Path

import skillrise
from skillrise.exam import open_exam
from skillrise.learner.update import Learner
from skillrise.methods.belief import BeliefConfig, beliefs, turn_weights
from skillrise.methods.teacher import teacher_gaps
from skillrise.progress import Progress
from skillrise.samplers.written import answering
from study.plans import Study
from study.runs import folder_of

TURNS, HOUSES, PRIOR = 5, 240, 0.5


def weights(study: Study, name: str, seed: int, out: Path) -> dict:
    run = folder_of(study, name, seed, out)
    skillrise.train(study.config, run.path, study.overrides(name, seed), resume=True)
    with (
        open_exam(run, {"eval.sequences": HOUSES}, "cross", "test", Progress()) as exam,
        exam.rollouts(0) as rollouts,
    ):
        agent, env, policy = rollouts.agent(1.0), exam.plan.env, rollouts.policy
        jobs = (agent.explore(tasks[0], TURNS, (seed, n)) for n, tasks in enumerate(exam.sequences))
        played = [e for e in rollouts.run(jobs, lambda: None) if _finds(e).count(True) == 1]
        learner = Learner(policy, exam.plan.config.learner)

        def score(calls, prompts=()):
            answered = map(partial(answering, policy, False), calls, prompts)
            return learner.score(list(answered) if prompts else calls)

        notes = [env.privileged(episode.task) for episode in played]
        result = {"deciding": [_finds(episode).index(True) for episode in played]}
        for teacher, held in {"own": notes, "stranger": notes[1:] + notes[:1]}.items():
            told = [replace(e, privileged=note) for e, note in zip(played, held, strict=True)]
            result[teacher] = [_weighed(list(map(sum, gaps))) for gaps in teacher_gaps(told, score)]
    return result | {"dtype": run.manifest().dtype}


def _finds(episode) -> list[bool]:
    return [turn.result.startswith("Found") for turn in episode.turns]


def _weighed(evidence: list[float]) -> list[float]:
    """As for an episode with a positive advantage."""
    config = BeliefConfig()
    believed = beliefs(evidence, PRIOR, config.evidence_decay)
    return [round(each, 6) for each in turn_weights(believed, 1, config.weight_bound)]
