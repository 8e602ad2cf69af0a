"""One vLLM process that a run starts, and that cannot outlive it."""

import os
import socket
import subprocess
import time
from collections.abc import Sequence
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPException
from pathlib import Path

from skillrise.common.process import end_child, runnable, start_child
from skillrise.common.scale_config import ScaleConfig
from skillrise.errors import InputError, SkillriseError

LORA_RANKS = (8, 16, 32, 64, 128, 256, 320, 512)
"""What --max-lora-rank takes."""
LOOPBACK = "127.0.0.1"

_TAIL_LINES = 30
_ENVIRONMENT = {
    "VLLM_ALLOW_RUNTIME_LORA_UPDATING": "1",
    "VLLM_SERVER_DEV_MODE": "1",  # the routes that reload weights, sleep and wake
    "VLLM_NO_USAGE_STATS": "1",
    "VLLM_HOST_IP": LOOPBACK,  # where its own processes meet
    "VLLM_API_KEY": "",  # one that is meant for another server would lock us out
}


def command(scale: ScaleConfig) -> list[str]:
    try:
        return runnable("scale.server_command", scale.server_command, Path.cwd())
    except InputError as error:
        raise InputError(f"{error} It must start vLLM, which you install separately.") from None


@dataclass(frozen=True)
class ServerCommand:
    argv: Sequence[str]
    log: Path
    timeout: float


class OwnVllm:
    def __init__(self, launch: ServerCommand, host: str = LOOPBACK, gpus: str = "") -> None:
        self._launch, self._host, self._gpus = launch, host, gpus
        self._process: subprocess.Popen[bytes] | None = None

    def start(self) -> None:
        """Ends any earlier process, and starts one without waiting for it."""
        self.stop()
        with socket.create_server((self._host, 0)) as free:
            self._port = free.getsockname()[1]
        argv = [*self._launch.argv, "--host", self._host, "--port", str(self._port)]
        # vLLM compiles kernels with tools from its own virtual environment, which is not activated.
        path = os.pathsep.join([os.path.dirname(argv[0]), *os.get_exec_path()])
        card = {"CUDA_VISIBLE_DEVICES": self._gpus} if self._gpus else {}
        with self._launch.log.open("ab") as output:
            self._process = start_child(
                argv,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                env=os.environ | _ENVIRONMENT | card | {"PATH": path},
            )

    def url(self) -> str:
        """Waits until the server answers."""
        deadline = time.monotonic() + (seconds := self._launch.timeout)
        while not self._is_healthy():
            if ending := self.ending(" before it was ready"):
                raise SkillriseError(ending)
            if time.monotonic() > deadline:
                raise SkillriseError(
                    self._with_log(f"was not ready in {seconds:g} s (scale.timeout)")
                )
            time.sleep(0.1)
        return f"http://{self._host}:{self._port}"

    def ending(self, when: str = "") -> str:
        """How the process ended, or nothing if it still runs."""
        code = self._process.poll() if self._process else None
        return "" if code is None else self._with_log(f"ended with code {code}{when}")

    def stop(self) -> None:
        if self._process:
            end_child(self._process, 60)

    def _is_healthy(self) -> bool:
        connection = HTTPConnection(self._host, self._port, timeout=5)
        try:
            connection.request("GET", "/health")
            return connection.getresponse().status == 200
        except (OSError, HTTPException):
            return False
        finally:
            connection.close()

    def _with_log(self, what: str) -> str:
        lines = self._launch.log.read_text(errors="replace").splitlines()[-_TAIL_LINES:]
        tail = "".join(f"  {line[:300]}\n" for line in lines)
        return f"vLLM {what}. Its log ends with:\n{tail}The whole log is {self._launch.log}"
