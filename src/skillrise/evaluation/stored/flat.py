"""A stored trial as flat dicts for a DataFrame: one for each episode, call or token."""

from collections.abc import Iterator

from skillrise.common.display import Record
from skillrise.evaluation.stored.tokens import Vocabulary
from skillrise.evaluation.stored.trials import CreditedCall, CreditedEpisode, StoredTrial


def episode_records(trial: StoredTrial) -> Iterator[Record]:
    for about, played in _placed(trial):
        episode, curation, rewrite = played.episode, played.curation, played.rewrite
        yield about | {
            "goal": episode.goal,
            "ending": episode.ending.value,
            "won": episode.won,
            "score": episode.score,
            "reason": episode.error or episode.reason or None,
            "turns": len(episode.turns),
            "malformed": sum(turn.action is None for turn in episode.turns),
            "return": played.return_,
            "advantage": played.advantage,
            "document": episode.document,
            "rewrite": curation.document if curation else None,
            "rewrite_shared": played.is_rewrite_shared if curation else None,
            "rewrite_fault": curation.fault if curation else None,
            "rewrite_return": rewrite.return_ if rewrite else None,
            "rewrite_advantage": rewrite.advantage if rewrite else None,
        }


def call_records(trial: StoredTrial) -> Iterator[Record]:
    for about, credited in _calls(trial):
        call = credited.call
        yield about | {
            "prompt": call.prompt,
            "reasoning": call.reasoning,
            "response": call.text,
            "stop": call.stop.value,
            "tokens": len(call.ids),
            "logprob": sum(call.logprobs) if call.logprobs else None,
            "return": credited.return_,
            "advantage": credited.advantage,
        }


def token_records(trial: StoredTrial, vocabulary: Vocabulary) -> Iterator[Record]:
    for about, credited in _calls(trial):
        for index, token in enumerate(vocabulary.tokens(credited)):
            yield {**about, "token": index, **token._asdict()}


def _placed(trial: StoredTrial) -> Iterator[tuple[Record, CreditedEpisode]]:
    explorations = len(trial.trial.explorations)
    for position, played in enumerate(trial.episodes, start=1 - explorations):
        task = played.episode.task
        about: Record = {"position": position if position > 0 else None, "shared": played.is_shared}
        yield {**trial.place, **about, "task": task.id, "family": task.family}, played


def _calls(trial: StoredTrial) -> Iterator[tuple[Record, CreditedCall]]:
    placed = [
        (about | {"shared": played.is_rewrite_shared} if each is played.rewrite else about, each)
        for about, played in _placed(trial)
        for each in played.calls
    ]
    apart: Record = {"position": None, "shared": False, "task": None, "family": None}
    placed += [({**trial.place, **apart}, each) for each in trial.others]
    for number, (about, each) in enumerate(placed):
        yield about | {"call": number, "role": each.call.role}, each
