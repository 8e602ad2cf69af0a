"""Runs other programs: no shell, a time limit, nothing left behind, and a sandbox if asked."""

from skillrise.common.process.children import end_child, scratch_folder, start_child
from skillrise.common.process.commands import runnable
from skillrise.common.process.running import Cut, Ran, run
from skillrise.common.process.sandbox import WORKSPACE, Mount, require_sandbox, sandboxed

__all__ = [
    "WORKSPACE",
    "Cut",
    "Mount",
    "Ran",
    "end_child",
    "require_sandbox",
    "run",
    "runnable",
    "sandboxed",
    "scratch_folder",
    "start_child",
]
