"""Errors that reach the user as one message, without a traceback, and help in wording them."""

import difflib
import os
import traceback
from collections.abc import Iterable


class SkillriseError(Exception):
    """Work could not go on. The command exits with code 1.

    `message` says what happened, and `hint`, if there is one, what to do about it. A caller that
    knows a better way on raises the message again with its own hint.
    """

    def __init__(self, message: str = "", hint: str = "") -> None:
        super().__init__(message)
        self.message, self.hint = message, hint

    def __str__(self) -> str:
        return f"{self.message} {self.hint}" if self.hint else self.message


class InputError(SkillriseError):
    """The user's input is wrong; the message names the place and the fix. Exit code 2."""


class Diverged(SkillriseError):
    """A loss, a weight or an output is not finite."""


class VerdictFailed(SkillriseError):
    """A verdict was reached, and it is one that `--fail-on` names."""


class UnusablePrompt(SkillriseError):
    """A prompt does not fit, or a chat template refuses it. That costs one call."""


def suggest(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known word, or else all of them."""
    names = sorted(known)
    nearest = difflib.get_close_matches(word, names, n=1)
    return f'Did you mean "{nearest[0]}"?' if nearest else f"Use one of: {', '.join(names)}."


def describe(error: BaseException) -> str:
    """An outside error on one line."""
    lines = str(error).strip().splitlines()
    return f"{type(error).__name__}: {lines[0][:300]}" if lines else type(error).__name__


def describe_with_place(error: BaseException) -> str:
    """The same, with the innermost line outside this package: for errors in a user's code."""
    ours = os.path.dirname(__file__)
    frames = traceback.extract_tb(error.__traceback__)
    theirs = [frame for frame in frames if not frame.filename.startswith((ours, "<"))]
    place = f", at {theirs[-1].filename}:{theirs[-1].lineno}" if theirs else ""
    return describe(error) + place


def counted(number: int, noun: str) -> str:
    plural = f"{noun[:-1]}ies" if noun.endswith("y") else f"{noun}s"
    return f"{number} {noun if number == 1 else plural}"
