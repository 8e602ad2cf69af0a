"""`list` and `init`: the methods, environments, agents and configs that ship with the package."""

from pathlib import Path

from skillrise.envs import find_environment, known_environments
from skillrise.errors import InputError, suggest
from skillrise.learning.strategies import known_strategies
from skillrise.methods import known_methods


def list_methods() -> dict[str, str]:
    """Each method's name, with a line about it."""
    trained = {
        name: _summary(method) + f" Experimental: {method.caveat}." * bool(method.caveat)
        for name, method in known_methods().items()
    }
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


def list_agents() -> dict[str, str]:
    """Each coding agent's name for `solver.agent`, with a line about it."""
    from skillrise.agents.coding import known_agents

    return known_agents()


def list_configs() -> dict[str, str]:
    """Each shipped config's name, with a line about it."""
    return {
        name: files[0].read_text(encoding="utf-8").partition("\n")[0].lstrip("# ")
        for name, files in shipped_configs().items()
    }


def init(name: str = "questions", out: str | Path = ".") -> list[Path]:
    """Writes a starter config and the files that it needs, and returns them, the config first.

    A folder is returned as one path. An existing file with other content is never replaced.
    """
    known, folder = shipped_configs(), Path(out).expanduser()
    if not (sources := known.get(name.lower().removesuffix(".toml"))):
        raise InputError(f'no config "{name}". {suggest(name, known)} To name a folder, use --out.')
    contents = {
        folder / file.relative_to(source.parent): file.read_bytes()
        for source in sources
        for file in (sorted(source.rglob("*")) if source.is_dir() else [source])
        if file.is_file() and "__pycache__" not in file.parts[len(source.parts) :]  # pip adds those
    }
    try:
        for file, content in contents.items():
            if file.exists() and file.read_bytes() != content:
                raise InputError(f"{file} already exists. Move it, or choose another --out.")
        for file, content in contents.items():
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(content)
    except OSError as error:
        raise InputError(f"cannot write in {folder}: {error.strerror}. Check --out.") from error
    return [folder / source.name for source in sources]


def shipped_configs() -> dict[str, list[Path]]:
    """Each name with its files: the config, then NAME.* and the folder NAME-tasks."""
    package = Path(__file__).parents[1]
    # A wheel holds a copy of the checkout's folder.
    folder = package / "examples" if (package / "examples").is_dir() else package / "../../examples"
    return {
        config.stem: [
            config,
            *sorted(set(folder.glob(f"{config.stem}.*")) - {config}),
            *folder.glob(f"{config.stem}-tasks"),
        ]
        for config in sorted(folder.glob("*.toml"))
    }


def _summary(kind: type) -> str:
    return (kind.__doc__ or "").strip().partition("\n")[0]
