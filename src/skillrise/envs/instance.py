"""Calls an environment's code, and returns a validated result or raises `EnvCrash`."""

import asyncio
import inspect
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from skillrise.envs import find_environment
from skillrise.envs.base import EnvConfig, Environment
from skillrise.envs.tools import Toolbox, is_refusal, result_text
from skillrise.errors import SkillriseError, describe, describe_with_place
from skillrise.types import Observation, Outcome, ToolCall

USE_TOOL = "a tool"
START = "starting its actor"
_EXPECTED: dict[str, type] = {"reset": Observation, "step": Outcome, "checkpoints": Mapping}
_EXPECTED |= dict.fromkeys(("expert", "demonstrate", "privileged"), str)
_KIND = re.compile(r"([a-z][a-z0-9 _-]{0,39})?")  # kinds become column headings in result tables


class EnvCrash(SkillriseError):
    """An environment raised, hung or died. Its trial counts as crashed, and never as a loss."""


class Instance:
    """Builds an environment on first use, and calls it synchronously."""

    def __init__(self, config: EnvConfig) -> None:
        self._config = config
        self._env: Environment | None = None
        self._runner = asyncio.Runner()
        self._toolbox, self._score = Toolbox(()), 0.0

    def call(self, method: str, *args: Any) -> Any:
        try:
            if self._env is None:
                self._env = find_environment(self._config.name)(self._config)
            if method == USE_TOOL:
                result = self._use(*args)
            else:
                result = self._awaited(getattr(self._env, method)(*args))
            if method == "reset":
                self._toolbox, self._score = Toolbox(list(self._env.tools())), 0.0
        except BaseException as error:  # an environment may even call sys.exit
            raise EnvCrash(f"{method} raised {describe_with_place(error)}") from error
        try:
            result = _checked(method, result)
        except (TypeError, ValueError) as error:
            raise EnvCrash(f"{method} gave a bad result: {error}") from error
        if isinstance(result, Outcome):
            self._score = result.score or 0.0
        return replace(result, tools=self._toolbox.schemas) if method == "reset" else result

    def abort(self) -> None:
        """Does nothing: a thread cannot be stopped, so a hung call is abandoned."""

    def release(self) -> None:
        self._runner.close()

    def _use(self, call: ToolCall) -> Outcome:
        try:
            result = self._awaited(self._toolbox.bind(call)())
        except Exception as error:
            if not is_refusal(error):
                raise
            result = f"Error: {error if type(error) is ValueError else describe(error)}"
        if isinstance(result, Outcome):
            return result
        return Outcome(result_text(result), score=self._score)

    def _awaited(self, result: Any) -> Any:
        return self._runner.run(result) if inspect.iscoroutine(result) else result


def _checked(method: str, result: Any) -> Any:
    if not issubclass(type(result), _EXPECTED.get(method, object)):
        raise TypeError(f"it returned {type(result).__name__}, not {_EXPECTED[method].__name__}")
    if method == "privileged":
        return _text(result)
    if method == "records":
        return _texts("records", result) or ()
    if method == "checkpoints":
        if not result:
            raise ValueError("there are none")
        return {_text(name): bool(reached) for name, reached in result.items()}
    if isinstance(result, Observation):
        turns = None if result.max_turns is None else int(result.max_turns)
        goal, text, hint = map(_text, (result.goal, result.text, result.hint))
        if not _KIND.fullmatch(kind := _text(result.kind).strip().lower()):
            raise ValueError(f"the kind {kind!r:.60} is not a name of up to 40 letters and digits")
        actions, expected = _texts("actions", result.actions), _text(result.expected)
        return Observation(goal, text, actions, turns, hint, kind=kind, expected=expected)
    if isinstance(result, Outcome):
        if isinstance(result.won, str) or isinstance(result.done, str):
            raise TypeError("done and won must be True or False, not text")
        won = bool(result.won)
        score = float(won if result.score is None else result.score)
        if not 0 <= score <= 1:
            raise ValueError(f"the score is {score}, not from 0 to 1")
        done = won or bool(result.done)
        notes = map(_text, (result.hint, result.feedback, result.reason))
        actions = _texts("actions", result.actions)
        return Outcome(_text(result.text), actions, done, won, score, *notes)
    return result


def _text(text: str) -> str:
    if not isinstance(text, str):
        raise TypeError(f"it returned {type(text).__name__} in place of text")
    if type(text) is str and text.isascii():
        return text
    return text.encode(errors="replace").decode()  # lone surrogates break tokenisers and JSON


def _texts(name: str, texts: Iterable[str] | None) -> tuple[str, ...] | None:
    if isinstance(texts, str):
        raise TypeError(f"{name} is one string, not a list of them")
    if isinstance(texts, set | frozenset):
        texts = sorted(texts)  # a set's order differs between processes
    return None if texts is None else tuple(map(_text, texts))
