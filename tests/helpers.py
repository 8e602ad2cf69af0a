import contextlib
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

from skillrise.agents.agent import Agent
from skillrise.agents.config import AgentConfig
from skillrise.agents.templates import load_style
from skillrise.common.progress import Progress
from skillrise.common.scheduler import Scheduler
from skillrise.envs import find_environment
from skillrise.envs.pool import EnvPool
from skillrise.types import Call

ROOT = Path(__file__).parent.parent
SMOKE = ROOT / "examples" / "smoke.toml"
MARKUP = "</script><img src=x onerror=\"document.title='ran'\"><b>bold</b> &amp; <!--"
COMMAND = [sys.executable, "-m", "skillrise"]


def outside_data(name):
    """A file of third-party data, which the repository does not hold."""
    file = Path(os.environ.get("SKILLRISE_TEST_DATA", ROOT.parent / "shared" / "data")) / name
    if not file.exists():
        pytest.skip(f"no {name}: set SKILLRISE_TEST_DATA to the folder that holds it")
    return file


def toy_env(name):
    return f"{ROOT / 'tests' / 'toy_envs.py'}:{name}"


def command(*args, **options):
    argv = [*COMMAND, *map(str, args)]
    return subprocess.run(argv, capture_output=True, text=True, timeout=300, **options)


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.005)


def metrics(run, kind=None):
    """A run's metrics, less the clock times."""
    rows = [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]
    return [
        {name: value for name, value in row.items() if not name.endswith("_seconds")}
        for row in rows
        if kind in (None, row["kind"])
    ]


def contents(run):
    """Everything that must be the same in two plays of one run, byte for byte."""
    files = [*run.glob("trials/*"), *run.glob("checkpoints/*/*")]
    # A tokeniser's config records where it was loaded from.
    files = [file for file in files if file.name != "tokenizer_config.json"]
    stored = {str(file.relative_to(run)): file.read_bytes() for file in files}
    return stored | {"metrics": metrics(run)}


def tiny_policy(name="tiny:llama", dtype="float32", **settings):
    import torch

    from skillrise.models.config import ModelConfig
    from skillrise.models.hardware import Hardware
    from skillrise.models.loading import load_policy

    policy = load_policy(ModelConfig(name=name, **settings), Hardware("cpu", dtype, 1))
    # A fresh adapter changes nothing, and gives half of its weights no gradient.
    generator = torch.Generator().manual_seed(1)
    for key, parameter in policy.trained_parameters().items():
        if "lora_B" in key:
            parameter.data.normal_(std=0.05, generator=generator)
    return policy


def sample(policy, requests, **settings):
    """The calls for these requests, and the sampler that made them."""
    from skillrise.models.sampling.base import SamplerConfig
    from skillrise.models.sampling.local import LocalSampler

    scheduler = Scheduler()
    sampler = LocalSampler(policy, SamplerConfig(**settings), scheduler)
    return scheduler.run(scheduler.gather(map(sampler.sample, requests))), sampler


class Notes(Progress):
    def __init__(self):
        self.lines = []

    def note(self, text):
        self.lines.append(text)

    def __contains__(self, text):
        return any(text in line for line in self.lines)


class ScriptedSampler:
    """Answers by a function of the request, and keeps the requests. A token is a character."""

    context_tokens = 100_000

    def __init__(self, script):
        self.script, self.requests = script, []

    def count_tokens(self, prompt):
        return len(prompt)

    async def sample(self, request):
        self.requests.append(request)
        answer = self.script(request)
        return Call(
            request.role, request.prompt, *([answer] if isinstance(answer, str) else answer)
        )


@contextlib.contextmanager
def scripted_agent(script, env="house", env_settings=None, **settings):
    """An agent, and the pacer that runs its coroutines."""
    kind, scheduler = find_environment(env), Scheduler()
    config = kind.Config(name=env, **(env_settings or {}))
    pool = EnvPool(config, scheduler)
    teller = kind(config)
    try:
        sampler = ScriptedSampler(script)
        agent = AgentConfig(**settings)
        yield Agent(agent, load_style(agent), sampler, pool, teller.rules, 1.0), scheduler
    finally:
        teller.close()
        pool.close()
