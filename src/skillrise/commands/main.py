"""The entry point: runs one command, and turns what went wrong into a message and an exit code."""

import os
import signal
import sys
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

from skillrise.commands.parser import parse
from skillrise.common.display import printable
from skillrise.errors import InputError, SkillriseError, VerdictFailed

_INTERRUPTED = 128 + signal.SIGINT


def main(argv: Sequence[str]) -> int:
    try:
        args = parse(argv)
        from skillrise.commands.handlers import COMMANDS

        COMMANDS[args.command](_with_paths(args))
        sys.stdout.flush()
    except KeyboardInterrupt:
        resumable = {"train", "learn"} & set(argv[:1])
        advice = " Run the same command with --resume to go on." if resumable else ""
        advice = " Run the same command to go on." if "compare" in argv[:1] else advice
        print(f"\nskillrise: interrupted.{advice}", file=sys.stderr)
        return _INTERRUPTED
    except BrokenPipeError:  # as in: skillrise show RUN | head
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (SkillriseError, OSError) as error:
        print(f"skillrise: {printable(str(error))}", file=sys.stderr)
        return 3 if isinstance(error, VerdictFailed) else 2 if isinstance(error, InputError) else 1
    return 0


def _with_paths(args: Namespace) -> Namespace:
    """In Python a string may be a skill's text. On the command line it is always a path."""
    for name in ("skill", "against"):
        if given := getattr(args, name, None):
            setattr(args, name, Path(given))
    if args.command == "check":
        from skillrise.skills.text import is_skill_text

        args.path = Path(args.path) if is_skill_text(args.path) else args.path
    return args


def run() -> None:
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    if sys.stdin:
        sys.stdin.reconfigure(errors="replace")  # type: ignore[union-attr]
    sys.exit(main(sys.argv[1:]))
