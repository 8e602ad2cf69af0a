"""A short supervised start, from the environment's script or from the user's demonstrations."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, count, islice
from pathlib import Path
from random import Random

from skillrise.agents.demonstrator import Demonstrator
from skillrise.agents.note_taker import SOURCES, NoteTaker
from skillrise.common.progress import Progress
from skillrise.common.seeds import rng_for
from skillrise.envs.graders.base import answers as answers_of
from skillrise.envs.sequences import TaskSequence, families
from skillrise.errors import InputError, SkillriseError
from skillrise.models.chat import Chat
from skillrise.models.learner.base import Trainable
from skillrise.models.policy import Policy
from skillrise.models.sampling.written import tokenised
from skillrise.runtime.demonstrations import read_demonstrations
from skillrise.runtime.metrics import crash_notice, first_error
from skillrise.runtime.runtime import Runtime
from skillrise.types import Call, Sample, Trial

_SEQUENCES_AT_ONCE = 8


def warm_start(
    policy: Policy, learner: Trainable, runtime: Runtime, progress: Progress
) -> list[float]:
    """Returns each step's loss. The optimiser is reset afterwards, so RL starts afresh."""
    config = runtime.setup.config
    settings = config.warm_start
    rate = settings.learning_rate or config.learner.learning_rate
    supervised = {"learning_rate": rate, "entropy_bonus": 0.0, "kl_weight": 0.0}
    learner.restart(config.learner.model_copy(update=supervised))
    lessons: Iterator[list[Call]]
    own_lessons: Iterator[list[Call]]
    if settings.data:
        calls = _from_file(Path(settings.data), policy, config.seed)
        lessons = own_lessons = ([call] for call in calls)
        size = settings.batch_calls
    else:
        lessons = scripted_lessons(runtime, policy.chat, progress)
        own_lessons = scripted_lessons(runtime, policy.chat, progress, model_acts=True)
        size = settings.batch_episodes or settings.batch_calls
    progress.stage("warm start", settings.steps)
    losses = []
    for step in range(settings.steps):
        source = lessons if step < settings.steps - settings.own_steps else own_lessons
        chosen = chain(*islice(source, size))
        batch = [Sample.uniform(call, 1.0, "imitation") for call in chosen]
        # The learning rate falls to 0, so that the last batches do not dominate the result.
        losses.append(learner.imitate(batch, rate_scale=1 - step / settings.steps))
        progress.advance(f"loss {losses[-1]:.2f}")
    learner.restart(config.learner)
    return losses


def scripted_lessons(
    runtime: Runtime, chat: Chat, progress: Progress, model_acts: bool = False
) -> Iterator[list[Call]]:
    """The method's own trials, on training tasks, with the script in place of the model.

    A lesson is one call, or with `warm_start.batch_episodes`, an episode and its rewrite.
    """
    setup = runtime.setup
    settings, warned = setup.config.warm_start, False
    retries = ((settings.tasks or setup.config.train.tasks) - 1) * bool(settings.retry_share)
    script = replace(
        script_of(runtime, chat),
        model_acts=model_acts,
        stopped_early=retries,
        random_start_share=settings.random_start_share,
    )
    # When "auto" chose "form", documents that cannot be written are not an error, because a long
    # question may simply not fit into one.
    is_asked_for = setup.demonstrated_documents != "form" or settings.documents == "form"
    for lap in count():
        key = (setup.config.seed, "own warm start" if model_acts else "warm start", lap)
        drawn = setup.training_sequences(_SEQUENCES_AT_ONCE, key[:-1], lap, settings.tasks)
        rng = rng_for(*key, "retry")
        sequences = [_retrying(s, rng) if rng.random() < settings.retry_share else s for s in drawn]
        jobs = (setup.method.demonstrate(script, s, (*key, n, 0)) for n, s in enumerate(sequences))
        trials = runtime.run(jobs, lambda: None)
        lessons = _lessons(trials, bool(settings.batch_episodes), setup.config.has_frozen_solver)
        faults = [c.fault for trial in trials for c in trial.curations if c.fault]
        if not lessons:
            cause = first_error(trials) or next(iter(faults), "every action is empty")
            raise SkillriseError(f"the environment's script gave no demonstrations: {cause}")
        if notice := crash_notice(trials):
            progress.note(f"Warm start: {notice}")
        if faults and isinstance(script, NoteTaker) and not warned:
            if (
                not lap
                and is_asked_for
                and len(faults) == sum(len(trial.curations) for trial in trials)
            ):
                raise SkillriseError(
                    f"none of the warm start's documents is usable ({faults[0]}). Fix that, or "
                    'set warm_start.documents = "none"'
                )
            warned = True
            progress.note(f"Warm start: some documents are left out. The first: {faults[0]}.")
        if not settings.whole_sequences:
            rng_for(*key).shuffle(lessons)
        yield from lessons


def _retrying(tasks: TaskSequence, rng: Random) -> TaskSequence:
    task = replace(rng.choice(tasks), opener=False, retried=True)
    return tuple(replace(task, position=position) for position in range(len(tasks)))


def _lessons(trials: Sequence[Trial], by_episode: bool, curating_only: bool) -> list[list[Call]]:
    lessons = []
    for episode, curation in (step for t in trials if not t.crashed for step in t.steps()):
        made = Trial((episode,), (curation,) if curation else ()).calls()
        said = (call for call in made if call.text or call.tool_calls)
        calls = [call for call in said if call.role != "solve" or not curating_only]
        lessons += [calls] if by_episode else [[call] for call in calls]
    return list(filter(None, lessons))


def script_of(runtime: Runtime, chat: Chat) -> Demonstrator:
    """Answers as the warm start teaches the model to."""
    setup, script = runtime.setup, runtime.demonstrator(chat)
    if setup.demonstrated_documents == "none":
        return script
    answers: dict[str, list[str]] = {}
    for family, tasks in families(setup.splits["train"] if setup.has_table else ()).items():
        if given := [answer for task in tasks for answer in answers_of(task.data)]:
            answers[family] = given
    source = SOURCES[setup.demonstrated_documents]
    return NoteTaker(**vars(script), source=source, answers=answers, teacher=runtime.teacher())


def _from_file(path: Path, policy: Policy, seed: int) -> Iterator[Call]:
    demonstrations = read_demonstrations(path)
    lines = list(demonstrations)
    for epoch in count():
        rng_for(seed, "demonstrations", epoch).shuffle(lines)
        for line in lines:
            call = tokenised(policy.chat, demonstrations[line])
            if (length := len(call.prompt_ids) + len(call.ids)) > policy.context_tokens:
                raise InputError(
                    f"{path}, line {line}: {length} tokens, but the model's context is "
                    f"{policy.context_tokens}. Shorten it."
                )
            yield call
