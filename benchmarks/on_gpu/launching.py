"""One command starts a rank on Ray and a vLLM server, which take turns on the card."""

import shutil
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

import skillrise
from on_gpu.measuring import Row
from on_gpu.training import last_step, train
from on_gpu.work import Work


class _Watcher(skillrise.Progress):
    """After the first step, it measures the rank's main memory, and may kill the server."""

    def __init__(self, kills: bool) -> None:
        self._kills, self.gib, self.restarts = kills, 0.0, 0

    def note(self, text: str) -> None:
        self.restarts += text.startswith("Restart")

    def advance(self, status: str = "") -> None:
        import psutil

        for process in psutil.Process().children(recursive=True) if not self.gib else ():
            with suppress(psutil.Error):
                words = " ".join(process.cmdline())
                if "ray::RayTrainWorker" in words:
                    memory = process.memory_info()
                    self.gib = (memory.rss - memory.shared) / 2**30
                elif self._kills and "--logprobs-mode" in words and "supervisor" not in words:
                    process.kill()


def measure_launch(model: Path, work: Work, folder: Path, vllm: list[str] | None) -> Row:
    """With `vllm`, which is its command, the server is killed once."""
    if missing := [name for name in ("ray", "psutil") if not find_spec(name)]:
        return {"skipped": f"{missing[0]} is not installed"}
    if vllm and not shutil.which(vllm[0]):
        return {"skipped": f"{vllm[0]} is not installed"}
    served = {"scale.engine": "vllm", "scale.server_command": vllm} if vllm else {}
    run, watcher = folder / ("served" if vllm else "rank"), _Watcher(kills=bool(vllm))
    train(model, work, run, watcher, {"scale.learners": 1} | served)
    names = ("play_seconds", "update_seconds", "sampler_gap")
    row = {name: last_step(run)[name] for name in names} | {"rank_host_gib": watcher.gib}
    # CUDA's libraries and PyTorch, and at most two copies of the weights.
    weights = sum(file.stat().st_size for file in model.glob("*.safetensors"))
    row["rank_host_limit_gib"] = 8 + 2 * weights / 2**30
    shutil.rmtree(run)
    if watcher.restarts != bool(vllm):
        row["error"] = f"the run restarted {watcher.restarts} times"
    return row
