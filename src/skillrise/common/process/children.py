"""Starts a child process that cannot outlive this one, and ends it."""

import contextlib
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from skillrise.common.process import supervisor


def start_child(
    argv: Sequence[str], *, scratch: Path | None = None, **options: Any
) -> subprocess.Popen[Any]:
    """Starts `argv`, whose first word is a path, under the supervisor. `options` go to `Popen`.

    The program and all that it starts end when this process does, even if it is killed, and the
    folder `scratch` is then removed. Ctrl-C does not reach the program.

    The result is the supervisor's process, so end it with `end_child`, not with `kill`. Its exit
    code is the program's, or 128 plus the number of a fatal signal, except that SIGKILL gives -9.
    """
    script = [sys.executable, "-IS", supervisor.__file__, str(os.getpid()), str(scratch or "")]
    # In a session of its own, the supervisor survives a signal to our whole process group.
    return subprocess.Popen([*script, *argv], start_new_session=True, **options)


def end_child(child: subprocess.Popen[Any], seconds: float = 10) -> None:
    """Kills the program and all that it started, and waits up to `seconds` until they are gone."""
    child.terminate()
    with contextlib.suppress(subprocess.TimeoutExpired):
        child.wait(seconds)
    child.kill()
    child.wait()


@contextlib.contextmanager
def scratch_folder(folder: Path) -> Iterator[None]:
    """Removes the folder at the end, even if this process is killed."""
    waiting = [sys.executable, "-IS", "-c", "import signal; signal.pause()"]
    silent = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    keeper = start_child(waiting, scratch=folder, **silent)
    try:
        yield
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        end_child(keeper)
