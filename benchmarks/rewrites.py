"""Does guessing tokens from the prompt pay? Samples real rewrites with and without it, in turn.

    python benchmarks/rewrites.py SKILLS [--store rewrites]

SKILLS is a folder or a tar archive with SKILL.md files. The start of each is the old document in
the paper's prompt for the curator. A model this small seldom keeps to the layout by itself, so in
the "begun" rows its reply is begun for it with the document's first words.
"""

import argparse
import json
import tarfile
import time
from dataclasses import replace
from itertools import product
from pathlib import Path

from replay.apart import machine, store

from skillrise.agents.prompts import STYLES
from skillrise.common.scheduler import Scheduler
from skillrise.models.config import ModelConfig
from skillrise.models.hardware import choose_hardware
from skillrise.models.loading import load_policy
from skillrise.models.sampling.base import SamplerConfig
from skillrise.models.sampling.local import LocalSampler
from skillrise.types import Ending, Episode, Request, Task

DOCUMENT_CHARS, BEGUN_CHARS, REPLY_TOKENS = 1600, 120, 320
RULES, GOAL = "You are a software engineer.", "Apply the skill to this repository."
HISTORY = "> run the tests\nTwo tests fail, because a dependency is missing.\n"


def documents(source: Path, count: int) -> list[str]:
    if source.is_dir():
        texts = [file.read_bytes() for file in sorted(source.rglob("SKILL.md"))]
    else:
        with tarfile.open(source) as archive:
            names = sorted(name for name in archive.getnames() if name.endswith("SKILL.md"))
            texts = [archive.extractfile(name).read() for name in names]
    bodies = [text.decode().split("---", 2)[-1].strip()[:DOCUMENT_CHARS] for text in texts]
    return bodies[:: max(len(bodies) // count, 1)][:count]


def timed(policy, requests: list[Request], batch: int, draft_tokens: int) -> tuple[list, dict]:
    """The prompts are read beforehand, since they are the same work either way."""
    scheduler = Scheduler()
    config = SamplerConfig(draft_tokens=draft_tokens, max_batch=batch)
    sampler = LocalSampler(policy, config, scheduler)

    def run(these: list[Request]) -> tuple[list, float]:
        started = time.thread_time()
        calls = scheduler.run(scheduler.gather(map(sampler.sample, these)))
        return calls, time.thread_time() - started

    _, reading = run([replace(each, max_tokens=1) for each in requests])
    calls, writing = run(requests)
    tokens = sum(len(call.ids) for call in calls)
    return calls, {"prompt_seconds": reading, "seconds": writing, "tokens": tokens}


def copied_share(calls: list, run: int = 8) -> float:
    """Of the replies' runs of tokens, the share that stand in the prompt too."""
    found = []
    for call in calls:
        known = {call.prompt_ids[n : n + run] for n in range(len(call.prompt_ids))}
        found += [call.ids[n : n + run] in known for n in range(len(call.ids) - run + 1)]
    return sum(found) / max(len(found), 1)


def compare(policy, old: list[str], batch: int, is_begun: bool, temperature: float) -> dict:
    chat, prompts = policy.chat, {}
    for document in old:
        episode = Episode(Task("t"), document, GOAL, "", (), Ending.LOST)
        prompt = STYLES["full"].curate_prompt(RULES, episode, HISTORY, 4000)
        begun = chat.continuation_ids(f"<skill>\n{document[:BEGUN_CHARS].rpartition(' ')[0]}")
        prompts[prompt] = chat._prompt_ids(prompt, False) + begun * is_begun
    chat.prompt_ids = lambda prompt, thinking=False: prompts[prompt]
    requests = [
        Request("curate", p, (n,), REPLY_TOKENS, temperature) for n, p in enumerate(prompts)
    ]
    calls, plain = timed(policy, requests, batch, 0)
    _, guessing = timed(policy, requests, batch, SamplerConfig().draft_tokens)
    rates = [each["tokens"] / each["seconds"] for each in (guessing, plain)]
    figures = {"batch": batch, "begun": is_begun, "temperature": temperature}
    figures["copied"] = copied_share(calls)
    return figures | {"plain": plain, "guessing": guessing, "speedup": rates[0] / rates[1]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("skills", type=Path)
    parser.add_argument("--model", default=ModelConfig().name)
    parser.add_argument("--documents", type=int, default=8)
    parser.add_argument("--batches", type=int, nargs="+", default=[1, 8], help="sampled at once")
    parser.add_argument("--store", metavar="NAME", help="write benchmarks/results/NAME.json")
    args = parser.parse_args()
    config = ModelConfig(name=args.model, device="cpu", threads=1)
    policy = load_policy(config, hardware := choose_hardware(config), frozen=True)
    old, rows = documents(args.skills, args.documents), []
    for batch, case in product(args.batches, ((True, 0.1), (True, 0.7), (False, 1.0))):
        rows.append(compare(policy, old, batch, *case))
        print(json.dumps(rows[-1]), flush=True)
    if args.store:
        setup = {"model": args.model, "dtype": hardware.dtype, "documents": len(old)}
        store(args.store, {"machine": machine(), "setup": setup, "rows": rows})


if __name__ == "__main__":
    main()
