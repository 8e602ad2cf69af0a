"""Each command calls its Python function, and prints what that returns."""

import json
import shlex
import signal
import sys
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from dataclasses import asdict
from typing import TextIO

from rich.console import Console

import skillrise
from skillrise.commands.progress_bars import TerminalProgress
from skillrise.common.display import printable
from skillrise.common.tables import aligned
from skillrise.errors import InputError, SkillriseError, VerdictFailed
from skillrise.types import Ending, Observation, Outcome


def _say(text: str, file: TextIO | None = None) -> None:
    print(printable(text), file=file)


@contextmanager
def _working() -> Iterator[TerminalProgress]:
    """Shows progress, and keeps stdout for the result by sending other output to stderr."""
    with redirect_stdout(sys.stderr), TerminalProgress() as progress:
        yield progress


def _train(args: Namespace) -> None:
    if args.dry_run:
        with _working() as progress:
            expected = skillrise.forecast_training(args.config, args.overrides, progress=progress)
        return _say(expected)
    if not args.out:
        raise InputError("train needs a run folder. Add --out DIR, or --dry-run.")
    with TerminalProgress() as progress:
        run = skillrise.train(
            args.config, args.out, args.overrides, resume=args.resume, progress=progress
        )
    _say(f"Trained. Evaluate it with: skillrise eval {shlex.quote(str(run))}")


def _learn(args: Namespace) -> None:
    start = {"skill": args.skill, "from_logs": args.from_logs}
    _check_output(args)
    if args.dry_run:
        with _working():
            expected = skillrise.forecast(args.config, args.overrides, **start)
        return _say(expected)
    if not args.out:
        raise InputError("learn needs a folder. Add --out DIR, or --dry-run.")
    with _working() as progress:
        verdict = skillrise.learn(
            args.config, args.out, args.overrides, **start, resume=args.resume, progress=progress
        )
    _print_verdict(verdict, args)


def _draft(args: Namespace) -> None:
    options = {key: getattr(args, key) for key in ("skill", "from_logs", "kind", "count")}
    with _working() as progress:
        file = skillrise.draft(args.config, args.out, args.overrides, **options, progress=progress)
    _say(str(file))


def _eval_skill(args: Namespace) -> None:
    if (args.mode, args.checkpoint, args.split) != ("cross", "best", "test"):
        raise InputError("--mode, --checkpoint and --split are for a run. Remove them, or --skill.")
    if args.no_baselines or args.no_controls:
        raise InputError("--no-baselines and --no-controls are for a run. Remove them, or --skill.")
    _check_output(args)
    skills = {"skill": args.skill, "against": args.against}
    if args.dry_run:
        return _say(skillrise.forecast(args.run, args.overrides, **skills, learns=False))
    with _working() as progress:
        verdict = skillrise.evaluate_skill(
            args.run, overrides=args.overrides, **skills, out=args.out, progress=progress
        )
    _print_verdict(verdict, args)


def _check_output(args: Namespace) -> None:
    if args.dry_run and args.json:
        raise InputError("--dry-run prints no JSON. Remove --json.")
    if args.dry_run and (args.markdown or args.fail_on):
        raise InputError("--dry-run gives no verdict. Remove --markdown and --fail-on.")
    if args.json and args.markdown:
        raise InputError("only one of --json and --markdown can be printed. Remove the other.")


def _print_verdict(verdict: "skillrise.Verdict", args: Namespace) -> None:
    if args.markdown:
        print(verdict.markdown(), end="")
    else:
        _print_result(verdict, args.json)
    if args.fail_on and verdict.fails(args.fail_on):
        raise VerdictFailed(f"the verdict fails --fail-on {args.fail_on}.")


def _print_result(result: "skillrise.Evaluation | skillrise.Verdict", as_json: bool) -> None:
    print(json.dumps(asdict(result)) if as_json else result)


def _export(args: Namespace) -> None:
    with _working() as progress:
        folder = skillrise.export(
            args.run,
            args.out,
            checkpoint=args.checkpoint,
            weights=not args.no_weights,
            progress=progress,
        )
    _say(str(folder))


def _eval(args: Namespace) -> None:
    if args.skill is not None:
        return _eval_skill(args)
    if args.out or args.dry_run:
        raise InputError("--out and --dry-run are for a skill. Remove them, or add --skill DIR.")
    if args.against is not None or args.markdown or args.fail_on:
        raise InputError(
            "--against, --markdown and --fail-on are for a skill. Remove them, or add --skill DIR."
        )
    with _working() as progress:
        result = skillrise.evaluate(
            args.run,
            args.overrides,
            mode=args.mode,
            checkpoint=args.checkpoint,
            split=args.split,
            baselines=not args.no_baselines,
            controls=not args.no_controls,
            progress=progress,
        )
    _print_result(result, args.json)


def _compare(args: Namespace) -> None:
    from skillrise.evaluation.comparison.formats import FORMATS

    with _working() as progress:
        result = skillrise.compare(args.config, args.out, args.overrides, progress=progress)
    _say(FORMATS[args.format].write(result).rstrip("\n"))


def _report(args: Namespace) -> None:
    with _working() as progress:
        page = skillrise.report(
            args.runs, args.out, figure=args.figure, panels=args.panels, progress=progress
        )
    _say(str(page))


def _neurons(args: Namespace) -> None:
    options = {"prompts": args.prompts, "top": args.top}
    with _working() as progress:
        found = skillrise.find_neurons(
            args.config, args.out, args.overrides, **options, progress=progress
        )
    print(found)
    _say(f"Wrote {args.out}.")


def _skills(args: Namespace) -> None:
    from skillrise.commands.skill_handlers import ACTIONS

    with _working() as progress:
        result, lines = ACTIONS[args.action](args, progress)
    _say(json.dumps(result) if args.json else "\n".join(lines))


def _show(args: Namespace) -> None:
    names = ("split", "step", "evaluation", "row", "group", "trial", "family", "outcome", "text")
    views = ("listing", "side_by_side", "prompts", "tokens")
    options = {name: getattr(args, name) for name in (*names, *views)}
    print(skillrise.show(args.run, **options, colour=Console().color_system is not None))


def _play(args: Namespace) -> None:
    by_hand = args.agent is None
    screen = sys.stderr if args.json else sys.stdout

    def watch(seen: Observation | Outcome) -> None:
        if isinstance(seen, Observation):
            _say(f"\nTask: {seen.goal} (turns: {seen.max_turns})", screen)
            for tool in seen.tools:
                names = ", ".join(tool["parameters"]["properties"])
                _say(f"Tool: {tool['name']}({names})  {tool['description']}", screen)
        if seen.text:
            _say(seen.text + " You won." * (isinstance(seen, Outcome) and seen.won), screen)
        if aside := seen.feedback if isinstance(seen, Outcome) and seen.done else seen.hint:
            _say(aside, screen)

    def ask(actions: Sequence[str] | None) -> str:
        if actions:
            _say(f"Actions: {' | '.join(actions)}", screen)
        print("> ", end="", file=screen, flush=True)
        # The event loop would handle Ctrl-C only after input() has returned a line.
        handler = signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            return input()
        except KeyboardInterrupt:
            raise EOFError from None
        finally:
            signal.signal(signal.SIGINT, handler)

    with _working() as progress:
        played = skillrise.play(
            args.env,
            args.agent or ask,
            args.overrides,
            data=args.data,
            split=args.split,
            episodes=(3 if by_hand else 12) if args.episodes is None else args.episodes,
            watch=watch if by_hand else lambda seen: None,
            progress=None if by_hand or args.json else progress,
        )
    endings = Counter(episode.ending for episode in played)
    won, crashed = endings[Ending.WON], endings[Ending.CRASHED]
    if args.json:
        finished = len(played) - crashed
        summary = {"env": args.env, "agent": args.agent or "human", "episodes": len(played)}
        summary |= {"won": won, "crashed": crashed, "success": won / finished if finished else None}
        _say(json.dumps(summary | {"results": [asdict(episode) for episode in played]}))
    else:
        rows = [[e.task, e.ending, f"turns: {len(e.actions)}", e.error or e.reason] for e in played]
        _say("\n".join(["", *aligned(rows), f"Won {won} of {len(played)}; {crashed} crashed."]))
    if played and crashed == len(played):
        raise SkillriseError(f"every episode crashed. Fix the first error: {played[0].error}")


def _list(args: Namespace) -> None:
    listed = getattr(skillrise, f"list_{args.kind}")()
    _say("\n".join(aligned(list(listed.items()))))


def _check(args: Namespace) -> None:
    with _working():
        report = skillrise.check(args.path, args.overrides)
    _say(report)


def _data(args: Namespace) -> None:
    with _working() as progress:
        folder = skillrise.fetch_data(args.env, args.source, sha256=args.sha256, progress=progress)
    if folder.exists():
        _say(str(folder))


def _init(args: Namespace) -> None:
    config, *others = (shlex.quote(str(file)) for file in skillrise.init(args.name, args.out))
    _say(f"Wrote {' and '.join([config, *others])}. Next:")
    verbs = {"learn": "learn", "agent": "learn", "compare": "compare"}
    verb = verbs.get(args.name.lower().removesuffix(".toml"), "train")
    _say(f"  skillrise check {config}\n  skillrise {verb} {config} --out runs/{args.name.lower()}")


COMMANDS = {
    "train": _train,
    "learn": _learn,
    "draft": _draft,
    "eval": _eval,
    "compare": _compare,
    "report": _report,
    "export": _export,
    "neurons": _neurons,
    "skills": _skills,
    "show": _show,
    "play": _play,
    "list": _list,
    "check": _check,
    "data": _data,
    "init": _init,
}
