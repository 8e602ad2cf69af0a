"""Sends objects to a process of our own, which must never run the user's script again."""

import io
import sys
import threading
from importlib.machinery import PathFinder
from operator import attrgetter
from types import FunctionType, ModuleType
from typing import Any

import cloudpickle

from skillrise.common.plugins.files import is_installed

_REGISTRY = threading.Lock()


def pickled_whole(value: Any) -> bytes:
    """Pickles a value, including any code that the child could not import, for `pickle.loads`."""
    _Pickler(buffer := io.BytesIO()).dump(value)
    return buffer.getvalue()


def pickled_back(value: Any) -> bytes:
    """The same for a reply. The parent's own classes go by name, as a copy would overwrite them."""
    _Replier(buffer := io.BytesIO()).dump(value)
    return buffer.getvalue()


def is_importable(module: ModuleType) -> bool:
    """Whether a child can import it. One that is still being imported is the caller's script."""
    spec = getattr(module, "__spec__", None)
    if not spec or module.__name__ == "__main__" or getattr(spec, "_initializing", False):
        return False
    top = module.__name__.partition(".")[0]
    return bool(PathFinder.find_spec(top)) or any(f.find_spec(top, None) for f in sys.meta_path)


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Pickles all unimportable code by value. cloudpickle does that only for `__main__`."""

    def reducer_override(self, value: Any) -> Any:
        module = sys.modules.get(value.__module__) if _is_code(value) else None
        if not (module and _is_out_of_reach(module)):
            return super().reducer_override(value)
        with _REGISTRY:
            if module.__name__ in cloudpickle.list_registry_pickle_by_value():
                return super().reducer_override(value)
            cloudpickle.register_pickle_by_value(module)
            try:
                return super().reducer_override(value)
            finally:
                cloudpickle.unregister_pickle_by_value(module)


class _Replier(_Pickler):
    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, type) and "<locals>" not in value.__qualname__:
            home = sys.modules.get(value.__module__)
            if value.__module__ == "__main__" or not home:  # so it came from the parent
                return _named, (value.__module__, value.__qualname__)
        return super().reducer_override(value)


def _named(module: str, name: str) -> Any:
    return attrgetter(name)(sys.modules[module])


def _is_code(value: Any) -> bool:
    return isinstance(value, FunctionType | type)


def _is_out_of_reach(module: ModuleType) -> bool:
    """Whether this is a user's module that the child cannot import.

    A file that a config names does not count, as the child loads it too, as "skillrise_user_...".
    """
    file = getattr(module, "__file__", None) or ""
    is_users = file.endswith(".py") and not is_installed(file)
    return is_users and not module.__name__.startswith("skillrise") and not is_importable(module)
