"""How busy 256 episodes keep a server that takes 200 ms over each request.

python benchmarks/request_rate.py [--routes chat vllm] [--repeats 3] [--players 2]

The rate is all the requests of a step, divided by the time from before its first reset to after its
last reply, so the start and the end of the step count against it. The ideal is 256 / 0.2 s. The
work has ALFWorld's shape: three tasks of ten turns, about thirty listed actions that are new at
each turn, and a document of about 600 tokens that is new for each task. Documents and
observations are random words of the licence, so lines do not repeat, but words do.
"""

import argparse
import asyncio
import json
import multiprocessing
import random
import re
import statistics
import time
from contextlib import closing, contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path

from skillrise.envs.builtin.house import PLACES, House

EPISODES, TRIALS, TASKS, TURNS, LATENCY = 256, 8, 3, 10, 0.2
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SOLVE_TOKENS = 333  # by which the server tells a solver's request from a curator's
HEAD = b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n"
WORDS = re.findall(r"\b[a-z]+\b", (Path(__file__).parent.parent / "LICENSE").read_text())
FURNITURE = ("cabinet", "countertop", "drawer", "shelf", "sinkbasin", "stoveburner", "armchair")
ERRANDS = [f"go to {name} {number}" for name in FURNITURE for number in range(1, 13)]


class FurnishedHouse(House):
    """The built-in house, with as much to see and to do as a room of ALFWorld."""

    def reset(self, task):
        start = super().reset(task)
        scene = ", ".join(errand.replace("go to", "a") for errand in random.sample(ERRANDS, 28))
        text = f"You are in the middle of a room. You see {scene}."
        return replace(start, text=text, actions=self._more(start.actions), max_turns=TURNS)

    def step(self, action):
        outcome = super().step(action)
        text = f"{outcome.text} You see {' '.join(random.choices(WORDS, k=20))}."
        return replace(outcome, text=text, actions=self._more(outcome.actions))

    def _more(self, actions):
        return [*actions, *random.sample(ERRANDS, 28)]


def replies(rng, steps):
    """A solver never finishes, so that all the episodes stay under way until the step ends."""

    def sentence(words):
        return " ".join(rng.choices(WORDS, k=words)).capitalize() + "."

    def document():
        return "\n".join(f"- {sentence(15)}" for _ in range(32))

    turns = [f"{sentence(40)} <action>open {rng.choice(PLACES)}</action>" for _ in range(1000)]
    return turns, [f"<skill>{document()}</skill>" for _ in range(steps * EPISODES * (TASKS - 1))]


def chat_body(text):
    choice = {"message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
    return {"choices": [choice], "usage": {"prompt_tokens": 1000, "completion_tokens": 50}}


def vllm_body(chat, text):
    ids = [*chat.text_ids(text), chat.end_id]
    tokens, logprobs = [f"token_id:{each}" for each in ids], [-random.random() for _ in ids]
    listed = {
        "text_offset": list(range(len(ids))),
        "token_logprobs": logprobs,
        "tokens": tokens,
        "top_logprobs": [{token: each} for token, each in zip(tokens, logprobs, strict=True)],
    }
    return {"choices": [{"text": text, "logprobs": listed, "finish_reason": "stop"}]}


class Server(asyncio.Protocol):
    """Just enough HTTP. It answers LATENCY after the last byte of a request."""

    def __init__(self, turns, documents):
        self.turns, self.documents, self.received = turns, documents, b""

    def connection_made(self, transport):
        self.transport = transport

    def data_received(self, data):
        self.received += data
        head, _, body = self.received.partition(b"\r\n\r\n")
        length = re.search(rb"(?i)content-length: (\d+)", head)
        if length and len(body) == int(length[1]):
            self.received = b""
            solves = re.search(rb'"max_tokens": ?%d\b' % SOLVE_TOKENS, body)
            reply = random.choice(self.turns) if solves else self.documents.pop()
            asyncio.get_running_loop().call_later(
                LATENCY, self.transport.write, HEAD % len(reply) + reply
            )


def serve(pipe, turns, documents):
    async def main():
        loop = asyncio.get_running_loop()
        server = await loop.create_server(
            partial(Server, turns, documents), "127.0.0.1", 0, backlog=1024
        )
        pipe.send(server.sockets[0].getsockname()[1])
        await asyncio.to_thread(pipe.poll, None)  # until the benchmark ends, in whatever way

    asyncio.run(main())


@contextmanager
def server_url(body, steps):
    turns, documents = (
        [json.dumps(body(text)).encode() for text in texts]
        for texts in replies(random.Random(0), steps)
    )
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=serve, args=(theirs, turns, documents))
    process.start()
    theirs.close()
    with ours:
        yield f"http://127.0.0.1:{ours.recv()}/v1"
    process.join()


@contextmanager
def planned(settings):
    from skillrise.runtime.config_loader import ConfigLoader
    from skillrise.runtime.setup import open_setup

    env = {"name": f"{__file__}:FurnishedHouse", "level": 3, "workers": EPISODES}
    shared = {"env": env, "train.tasks": TASKS, "agent.max_solve_tokens": SOLVE_TOKENS}
    with open_setup(ConfigLoader().override(shared | settings).load()) as setup:
        yield setup


@contextmanager
def chat_route(steps):
    """A frozen model in both roles, behind /v1/chat/completions. No journal or budget is kept."""
    from skillrise.agents.agent import Agent
    from skillrise.common.scheduler import EagerScheduler
    from skillrise.envs.pool import EnvPool
    from skillrise.methods import find_method
    from skillrise.models.sampling.server import ServerSampler

    with (
        server_url(chat_body, steps) as url,
        planned({"server": {"url": url, "model": "m", "concurrency": EPISODES}}) as setup,
        closing(EnvPool(setup.config.env, scheduler := EagerScheduler())) as pool,
        closing(ServerSampler(setup.config.server)) as sampler,
    ):
        agent = Agent(setup.config.agent, setup.style, sampler, pool, setup.env.rules, 1.0)
        method = find_method(setup.config.method.name)(setup.config.method)

        def play(sequences, key):
            jobs = (
                method.play(agent, tasks, (*key, group, trial))
                for group, tasks in enumerate(sequences)
                for trial in range(TRIALS)
            )
            return scheduler.run(scheduler.gather(jobs))

        yield setup, play


@contextmanager
def vllm_route(steps, players=0):
    """The policy as `train` samples it: token ids to and from /v1/completions."""
    from skillrise.models.loading import hollow_policy
    from skillrise.models.sampling.remote.connection import Connection
    from skillrise.models.sampling.remote.dialects import Weights
    from skillrise.models.sampling.remote.member import Member
    from skillrise.models.sampling.remote.pool import ServerPool
    from skillrise.runtime.runtime import Runtime
    from skillrise.training.players.team import Team

    scale = {"engine": "vllm", "players": players}
    with planned({"model.name": MODEL, "scale": scale, "train.trials": TRIALS}) as setup:
        policy = hollow_policy(setup.config.model, "float32")
        with (
            server_url(partial(vllm_body, policy.chat), steps) as url,
            Runtime(setup, policy) as runtime,
        ):
            server = Connection(url, setup.config.scale, EPISODES, "adapter")
            runtime.backend.sampler.server_pool = server_pool = ServerPool(Path())
            server_pool.members = [Member(url, lambda _: server)]
            server_pool.loaded = Weights("adapter", Path(), 0, is_adapter=True)

            def play(sequences, key):
                if players:
                    groups = team.play_groups(sequences, key)
                else:
                    groups = runtime.play_groups(runtime.agent(1.0), sequences, TRIALS, key)
                return [trial for group in groups for trial in group]

            with closing(Team(runtime, [])) if players else nullcontext() as team:
                yield setup, play
            server_pool.on_all(Connection.close)


def measure(route, repeats):
    rates, costs = [], []
    with route(repeats) as (setup, play):
        for step in range(1, repeats + 1):
            sequences = setup.training_sequences(EPISODES // TRIALS, (0,), step)
            started, used = time.perf_counter(), time.process_time()
            trials = play(sequences, (0, step))
            seconds, cpu = time.perf_counter() - started, time.process_time() - used
            calls = [call for trial in trials for call in trial.calls()]
            assert len(calls) == EPISODES * (TASKS * TURNS + TASKS - 1), "an episode ended early"
            assert all(turn.action for t in trials for e in t.episodes for turn in e.turns)
            assert not any(each.fault for trial in trials for each in trial.curations)
            rates.append(len(calls) / seconds)
            costs.append(cpu / len(calls) * 1e6)
            print(f"{rates[-1]:.0f} requests/s, {costs[-1]:.0f} us of CPU each")
    return {
        "share_of_ideal": round(statistics.median(rates) * LATENCY / EPISODES, 3),
        "requests_per_second": [round(rate) for rate in rates],
        "cpu_microseconds_per_request": round(statistics.median(costs)),
        "mean_prompt_characters": round(statistics.mean(len(call.prompt) for call in calls)),
        "mean_prompt_tokens": round(statistics.mean(len(c.prompt_ids) for c in calls)) or None,
    }


def main():
    routes = {"chat": chat_route, "vllm": vllm_route}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--routes", nargs="+", choices=routes, default=list(routes))
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--players", type=int, default=0, help="also vllm with so many players")
    options = parser.parse_args()
    results = {name: measure(routes[name], options.repeats) for name in options.routes}
    if options.players:  # its CPU time is only that of the process that collects the trials
        results["players"] = measure(partial(vllm_route, players=options.players), options.repeats)
    print(json.dumps({"ideal_requests_per_second": EPISODES / LATENCY, **results}))


if __name__ == "__main__":
    main()
