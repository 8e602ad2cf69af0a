"""Teach language agents to write their own skills.

`__all__` is the whole public surface. Names load on first use, so importing this is instant.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from skillrise.agent.memory import Memory
    from skillrise.agent.roles import Agent
    from skillrise.checking import check
    from skillrise.comparing import compare
    from skillrise.comparing.comparison import Comparison
    from skillrise.envs.base import EnvConfig, Environment
    from skillrise.errors import InputError, SkillriseError
    from skillrise.evaluation import evaluate
    from skillrise.exporting import export
    from skillrise.fetching import fetch_data
    from skillrise.frozen.verdict import Verdict
    from skillrise.learning import evaluate_skill, forecast, learn
    from skillrise.library.opening import open_library
    from skillrise.library.store import Library
    from skillrise.listing import list_configs, list_envs, list_methods
    from skillrise.methods.base import Method, MethodConfig
    from skillrise.neurons import find_neurons
    from skillrise.planning import forecast_training
    from skillrise.playing import play
    from skillrise.progress import Progress
    from skillrise.remembering import open_memory
    from skillrise.reporting import report
    from skillrise.results import Evaluation
    from skillrise.shelving import audit_skills, export_skills, import_skills
    from skillrise.showing import show
    from skillrise.starting import init
    from skillrise.training import train
    from skillrise.types import Observation, Outcome, Sample, Task, Trial

__all__ = [
    "Agent",
    "Comparison",
    "EnvConfig",
    "Environment",
    "Evaluation",
    "InputError",
    "Library",
    "Memory",
    "Method",
    "MethodConfig",
    "Observation",
    "Outcome",
    "Progress",
    "Sample",
    "SkillriseError",
    "Task",
    "Trial",
    "Verdict",
    "audit_skills",
    "check",
    "compare",
    "evaluate",
    "evaluate_skill",
    "export",
    "export_skills",
    "fetch_data",
    "find_neurons",
    "forecast",
    "forecast_training",
    "import_skills",
    "init",
    "learn",
    "list_configs",
    "list_envs",
    "list_methods",
    "open_library",
    "open_memory",
    "play",
    "report",
    "show",
    "train",
]

_HOMES = {
    "agent.memory": ("Memory",),
    "agent.roles": ("Agent",),
    "checking": ("check",),
    "comparing": ("compare",),
    "comparing.comparison": ("Comparison",),
    "envs.base": ("EnvConfig", "Environment"),
    "errors": ("InputError", "SkillriseError"),
    "evaluation": ("evaluate",),
    "exporting": ("export",),
    "fetching": ("fetch_data",),
    "frozen.verdict": ("Verdict",),
    "learning": ("evaluate_skill", "forecast", "learn"),
    "library.opening": ("open_library",),
    "library.store": ("Library",),
    "listing": ("list_configs", "list_envs", "list_methods"),
    "methods.base": ("Method", "MethodConfig"),
    "neurons": ("find_neurons",),
    "planning": ("forecast_training",),
    "playing": ("play",),
    "progress": ("Progress",),
    "remembering": ("open_memory",),
    "reporting": ("report",),
    "results": ("Evaluation",),
    "shelving": ("audit_skills", "export_skills", "import_skills"),
    "showing": ("show",),
    "starting": ("init",),
    "training": ("train",),
    "types": ("Observation", "Outcome", "Sample", "Task", "Trial"),
}


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"{__name__}.{home}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
