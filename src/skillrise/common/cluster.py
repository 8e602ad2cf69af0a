"""Starts or joins Ray, quietly, and shuts down what it started."""

import logging
import os
import signal
import socket
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from unittest.mock import patch
from urllib.parse import urlsplit

from skillrise.common.extras import require_extra
from skillrise.errors import InputError, SkillriseError, describe

_CONNECT_SECONDS = 10.0
_JOIN_TRIES = 3
# Even with the dashboard and usage statistics off, one of Ray's processes asks the metadata
# services of three clouds where it runs. No setting prevents that, but these requests are plain
# HTTP, and fail before they open a socket if the proxy is of no known kind.
_NO_HTTP = {"http_proxy": "none://none", "no_proxy": "localhost"}


@dataclass(frozen=True)
class Place:
    """A node of the cluster, and some of its GPUs as CUDA_VISIBLE_DEVICES names them."""

    node: str
    gpus: str


@contextmanager
def ray_cluster(address: str | None, timeout: float) -> Iterator[None]:
    """Joins the cluster at `address`, or starts one here. It does nothing if Ray is already up.

    Enter it from a thread that outlives the block: Linux ends Ray's processes with that thread.
    """
    require_extra("ray", "ray")
    import ray

    if ray.is_initialized():
        yield
        return
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():  # Ray sets its own handler
            stack.callback(signal.signal, signal.SIGTERM, signal.getsignal(signal.SIGTERM))
        stack.callback(ray.shutdown, wait_for_processes=True)
        _connect(address, timeout)
        yield


def _connect(address: str | None, timeout: float) -> None:
    import ray

    settings = {
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_gcs_server_port_wait_time_s": str(max(round(timeout), 1)),
    }
    for_workers: dict[str, str] = {}
    with ExitStack() as stack:
        if address:
            _check_reachable(address, min(timeout, _CONNECT_SECONDS))
            # In joining, Ray reads this as a number of tries, and each takes many seconds.
            settings["RAY_gcs_server_port_wait_time_s"] = str(_JOIN_TRIES)
        else:
            # A cluster of one machine has no reason to listen beyond it.
            settings["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
            stack.enter_context(patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False))
            settings |= _NO_HTTP
            for_workers = {name: os.getenv(name, os.getenv(name.upper(), "")) for name in _NO_HTTP}
        stack.enter_context(patch.dict(os.environ, settings))
        try:
            ray.init(
                address or "local",
                include_dashboard=False,
                runtime_env={"env_vars": for_workers} if for_workers else None,
                log_to_driver=False,
                logging_level=logging.ERROR,
            )
        except Exception as error:  # Ray raises many kinds, plain Exception among them
            what = f"join the Ray cluster at {address}" if address else "start Ray"
            raise SkillriseError(f"cannot {what} ({describe(error)})") from error


def _check_reachable(address: str, seconds: float) -> None:
    """Fails fast on a wrong address, which Ray itself would retry for many minutes."""
    if address == "auto":
        return
    try:
        place = urlsplit(f"//{address}")
        if "/" in address or not (place.hostname and place.port):
            raise ValueError("it is not HOST:PORT")
        socket.create_connection((place.hostname, place.port), seconds).close()
    except (OSError, ValueError) as error:
        raise InputError(
            f'scale.ray_address: no Ray cluster at "{address}" ({error}). On a node of the '
            'cluster, give "auto" or the address that `ray start --head` printed.'
        ) from error
