"""`list`: what can be named in a config."""

from skillrise.envs import find_environment, known_environments
from skillrise.errors import InputError
from skillrise.frozen.strategies import known_strategies
from skillrise.methods import known_methods
from skillrise.shipped import shipped_configs


def list_methods() -> dict[str, str]:
    """Each method's name, with a line about it."""
    trained = {name: _summary(method) for name, method in known_methods().items()}
    frozen = known_strategies().items()
    return trained | {name: f"For learn.method. {_summary(each)}" for name, each in frozen}


def list_envs() -> dict[str, str]:
    """Each environment's name, with a line about it."""
    summaries = {}
    for name in known_environments():
        try:
            summaries[name] = _summary(find_environment(name))
        except InputError as error:  # one broken plug-in must not hide the others
            summaries[name] = str(error)
    return summaries


def list_configs() -> dict[str, str]:
    """Each shipped config's name, with a line about it."""
    return {
        name: files[0].read_text(encoding="utf-8").partition("\n")[0].lstrip("# ")
        for name, files in shipped_configs().items()
    }


def _summary(kind: type) -> str:
    return (kind.__doc__ or "").strip().partition("\n")[0]
