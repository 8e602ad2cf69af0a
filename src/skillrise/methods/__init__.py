"""Methods, found by name: each is a file here that names its class as `METHOD`."""

import importlib
import pkgutil
from functools import cache

from skillrise.errors import InputError, suggest
from skillrise.methods.base import Method, MethodConfig
from skillrise.user_code import load_subclass


@cache
def known_methods() -> dict[str, type[Method]]:
    modules = {
        found.name.replace("_", "-"): importlib.import_module(f"{__name__}.{found.name}")
        for found in pkgutil.iter_modules(__path__)
    }
    return {name: module.METHOD for name, module in modules.items() if hasattr(module, "METHOD")}


def find_method(name: str) -> type[Method]:
    """The class behind a known name, "module:Class", "file.py:Class", or a file with one class."""
    if name.endswith(".py") or ":" in name:
        kind: type[Method] = load_subclass(name, Method, MethodConfig)
        return kind
    if name.lower() not in known_methods():
        raise InputError(f'no method "{name}". {suggest(name, known_methods())}')
    return known_methods()[name.lower()]
