"""A short supervised start, from the environment's script or from the user's demonstrations."""

from collections.abc import Iterator
from itertools import count, islice
from pathlib import Path

from skillrise.demonstrations import read_demonstrations
from skillrise.errors import InputError, SkillriseError
from skillrise.learner.base import Trainable
from skillrise.metrics import crash_notice, first_error
from skillrise.models.chat import Chat
from skillrise.models.policy import Policy
from skillrise.progress import Progress
from skillrise.randomness import rng_for
from skillrise.rollouts import Rollouts
from skillrise.samplers.written import tokenised
from skillrise.types import Call, Sample

_SEQUENCES_AT_ONCE = 8


def warm_start(
    policy: Policy, learner: Trainable, rollouts: Rollouts, progress: Progress
) -> list[float]:
    """Returns each step's loss. The optimiser is its own: RL starts with fresh moments."""
    config = rollouts.plan.config
    settings = config.warm_start
    rate = settings.learning_rate or config.learner.learning_rate
    supervised = {"learning_rate": rate, "entropy_bonus": 0.0, "kl_weight": 0.0}
    learner.restart(config.learner.model_copy(update=supervised))
    if settings.data:
        calls = _from_file(Path(settings.data), policy, config.seed)
    else:
        calls = scripted_calls(rollouts, policy.chat, progress)
    progress.stage("warm start", settings.steps)
    losses = []
    for step in range(settings.steps):
        batch = [Sample.uniform(c, 1.0, "imitation") for c in islice(calls, settings.batch_calls)]
        # The rate falls to 0, so that the accidents of the last batch leave no mark.
        losses.append(learner.imitate(batch, rate_scale=1 - step / settings.steps))
        progress.advance(f"loss {losses[-1]:.2f}")
    learner.restart(config.learner)
    return losses


def scripted_calls(rollouts: Rollouts, chat: Chat, progress: Progress) -> Iterator[Call]:
    """The method's own trials, on training tasks, with the script in place of the model."""
    plan = rollouts.plan
    for lap in count():
        key = (plan.config.seed, "warm start", lap)
        sequences = plan.training_sequences(_SEQUENCES_AT_ONCE, key[:-1], lap)
        script = rollouts.demonstrator(chat)
        jobs = (plan.method.demonstrate(script, s, (*key, n, 0)) for n, s in enumerate(sequences))
        trials = rollouts.run(jobs, lambda: None)
        made = (call for trial in trials if not trial.crashed for call in trial.calls())
        calls = [call for call in made if call.text or call.tool_calls]
        if plan.config.has_frozen_solver:
            calls = [call for call in calls if call.role == "curate"]
        if not calls:
            cause = first_error(trials) or "every action is empty"
            raise SkillriseError(f"the environment's script demonstrates nothing: {cause}")
        if notice := crash_notice(trials):
            progress.note(f"Warm start: {notice}")
        rng_for(*key).shuffle(calls)
        yield from calls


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
