"""An object in another process of our own, which never outlives this one."""

import contextlib
import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from typing import Any, Protocol

from skillrise.common.plugins.importing import keep_loaded
from skillrise.common.plugins.pickling import pickled_back, pickled_whole
from skillrise.common.process.children import end_child, start_child
from skillrise.errors import SkillriseError


class HostEnded(Exception):
    """The other process is gone. The message names it, as "process" or "actor"."""


class HostProcess(Protocol):
    def ask(self, request: bytes) -> bytes: ...

    def abort(self) -> None:
        """Ends the process, and with it any `ask`. Any thread may call this."""

    def release(self) -> None: ...


class Hosted:
    """What `build` returns in the host. It must have a method `call`."""

    def __init__(self, host: HostProcess, build: Callable[[], Any]) -> None:
        self.host = host
        self._opening: bytes | None = pickle.dumps((sys.path, pickled_whole(build)))

    def start(self) -> None:
        if self._opening:
            _unpacked(self.host.ask(self._opening))
            self._opening = None

    def call(self, *args: Any) -> Any:
        """A `SkillriseError` in the host is raised here."""
        self.start()
        return _unpacked(self.host.ask(pickled_whole(args)))


def _unpacked(reply: bytes) -> Any:
    if isinstance(result := pickle.loads(reply), SkillriseError):
        raise result
    return result


class Guest:
    """The host's side of `Hosted`."""

    _built: Any = None

    def answer(self, request: bytes) -> bytes:
        try:
            result = (
                self._built.call(*pickle.loads(request)) if self._built else self._build(request)
            )
        except SkillriseError as error:
            result = error
        return pickled_back(result)

    def _build(self, opening: bytes) -> Any:
        keep_loaded()
        path, build = pickle.loads(opening)
        sys.path[:] = [*path, *(folder for folder in sys.path if folder not in path)]
        self._built = pickle.loads(build)()


class Child:
    """A `HostProcess` on this machine. Pickle only ever crosses the pipe to our own child."""

    def __init__(self) -> None:
        # Not multiprocessing: it would import the user's script again.
        argv = [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"]
        self._child = start_child(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def ask(self, request: bytes) -> bytes:
        assert self._child.stdin is not None and self._child.stdout is not None
        try:
            pickle.dump(request, self._child.stdin)
            self._child.stdin.flush()
            return bytes(pickle.load(self._child.stdout))
        except (EOFError, OSError, pickle.UnpicklingError):
            raise HostEnded("process") from None

    def abort(self) -> None:
        end_child(self._child)

    def release(self) -> None:
        self.abort()
        with contextlib.suppress(OSError), self._child:  # leaving the block closes the pipes
            pass


def serve() -> None:
    guest, requests, replies = Guest(), sys.stdin.buffer, os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever the user's code prints must stay out of the replies
    with contextlib.suppress(EOFError, BrokenPipeError):
        while True:
            pickle.dump(guest.answer(pickle.load(requests)), replies)
            replies.flush()
    os._exit(0)  # without waiting for the user's threads
