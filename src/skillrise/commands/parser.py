"""The command line's grammar. It imports nothing heavy, so --help answers at once."""

import argparse
import re
from collections.abc import Sequence
from typing import Any, NoReturn

from skillrise.errors import InputError

_SETTING = re.compile(r"--(seed|env|model|method|[\w-]+(?:\.[\w-]+)+)(?:=(.*))?", re.DOTALL)
_SETTINGS_HELP = "Any config key can be set as a flag, such as {}."


class _Once(argparse.Action):
    """Refuses an option that is given two values. argparse would silently keep the second."""

    def __call__(
        self, parser: argparse.ArgumentParser, args: Any, value: Any, option: str | None = None
    ) -> None:
        if option and vars(args).setdefault("given", {}).setdefault(option, value) != value:
            raise InputError(f"{option} is given twice. Remove one.")
        setattr(args, self.dest, value)


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.register("action", None, _Once)

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See: {self.prog} --help")


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        from importlib.metadata import version

        print(f"skillrise {version('skillrise')}")
        parser.exit()


def parse(argv: Sequence[str]) -> argparse.Namespace:
    """The command's own arguments, with dotted flags gathered as `overrides`."""
    plain, overrides = [], dict[str, str]()
    words = list(argv) or ["--help"]
    while words:
        word = words.pop(0)
        if not (setting := _SETTING.fullmatch(word)):
            plain.append(word)
        elif setting[2] is None and (not words or words[0].startswith("--")):
            raise InputError(f"{word} has no value. Write {word} VALUE.")
        else:
            value = words.pop(0) if setting[2] is None else setting[2]
            if overrides.setdefault(setting[1], value) != value:
                raise InputError(f"--{setting[1]} is given twice. Remove one.")
    args, unknown = _build().parse_known_args(plain)
    if unknown:
        hint = "A setting has its section in front, as in --train.steps. " * args.takes_settings
        manual = f"See: skillrise {args.command} --help"
        raise InputError(f"unrecognized arguments: {' '.join(unknown)}. {hint}{manual}")
    if overrides and not args.takes_settings:
        raise InputError(f"{args.command} takes no settings. Remove --{next(iter(overrides))}.")
    if (triggers := getattr(args, "triggers", None)) is not None:
        if not (triggers and args.skill):
            raise InputError("--triggers needs a file of queries, and --skill DIR. Give both.")
        overrides["learn.triggers"] = triggers
    args.overrides = overrides
    return args


def _build() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="skillrise", description="Teach language agents to write their own skills."
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="print the version")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)

    def command(name: str, purpose: str, example: str | None = None) -> Any:
        epilog = example and _SETTINGS_HELP.format(example)
        added = commands.add_parser(
            name, help=purpose, description=purpose, epilog=epilog, allow_abbrev=False
        )
        added.set_defaults(takes_settings=bool(example))
        return added.add_argument

    add = command("init", "write a starter config, with the files that it needs")
    add(
        "name",
        metavar="NAME",
        nargs="?",
        default="questions",
        help="from 'skillrise list configs'; default: questions, which trains on a CSV",
    )
    add("--out", metavar="DIR", default=".", help="default: the current folder")

    add = command("data", "fetch an environment's files, or public task families, into the cache")
    add("env", metavar="ENV", help="a name from 'skillrise list envs', or families")
    add("--from", dest="source", metavar="SOURCE", help="a local archive or folder, or a URL")
    add("--sha256", metavar="HEX", help="the digest that SOURCE must have")

    add = command(
        "learn", "learn a SKILL.md for a frozen model or your own agent", "--learn.rounds 3"
    )
    add("config", metavar="CONFIG", help="a TOML file")
    add("--out", metavar="DIR", help="the folder for the skill and its evidence")
    add("--skill", metavar="DIR", help="start from this skill, which is left as it is")
    add("--from-logs", metavar="PATH", help="start from a file or folder of transcripts")
    add("--triggers", metavar="FILE", help="with --skill: revise its description on these queries")
    add("--resume", action="store_true", help="resume the work in DIR, or start it")
    add("--dry-run", action="store_true", help="print the expected cost, and stop")
    add("--json", action="store_true", help="print the verdict as JSON")
    _add_for_ci(add, "")

    add = command(
        "draft", "have a model draft tasks or trigger queries, for you to review", "--seed 1"
    )
    add("kind", choices=("tasks", "triggers"))
    add("config", metavar="CONFIG", help="a TOML file that names the model, as for learn")
    add("--out", metavar="FILE", required=True, help="a new JSON file")
    add("--skill", metavar="DIR", help="draft them from this skill")
    add("--from-logs", metavar="PATH", help="draft them from a file or folder of transcripts")
    add("--count", type=int, default=20, metavar="N", help="default: 20")

    add = command("train", "train a model from a config", "--train.steps 3")
    add("config", metavar="CONFIG", help="a TOML file")
    add("--out", metavar="DIR", help="the run folder")
    add("--resume", action="store_true", help="resume the run in DIR, or start it")
    add("--dry-run", action="store_true", help="print episodes, tokens and memory, and stop")

    add = command("eval", "evaluate a run, or a skill, on held-out tasks", "--eval.tasks 6")
    add("run", metavar="RUN", help="a run folder; with --skill, a config as for learn")
    add("--skill", metavar="DIR", help="measure this skill against no skill")
    add("--against", metavar="DIR", help="with --skill: measure it against this older version")
    add("--triggers", metavar="FILE", help="with --skill: test on these queries whether it loads")
    _add_for_ci(add, "with --skill: ")
    add("--dry-run", action="store_true", help="with --skill: print the expected cost, and stop")
    add("--out", metavar="DIR", help="with --skill: keep the work here, so that a rerun resumes")
    add(
        "--mode",
        choices=("cross", "repeat"),
        default="cross",
        help="sequences of different tasks (default), or several attempts at each task",
    )
    add("--checkpoint", default="best", help="best (default), last, or a step")
    add("--split", choices=("test", "validation"), default="test", help="default: test")
    add("--no-baselines", action="store_true", help="skip the base model and the warm start")
    add("--no-controls", action="store_true", help="skip the rows with other documents")
    add("--json", action="store_true", help="print JSON instead of a table")

    add = command(
        "compare", "train and evaluate several methods on one budget", "--compare.seeds '[0,1]'"
    )
    add("config", metavar="CONFIG", help="a TOML file with a [compare] section")
    add(
        "--out",
        metavar="DIR",
        required=True,
        help="the folder for runs and tables; a rerun resumes",
    )
    add(
        "--format",
        choices=("text", "markdown", "csv", "latex", "paper", "records", "json"),
        default="text",
        help="the format to print; every format is written to DIR",
    )

    add = command("report", "write one HTML page about some runs, or about a skill's verdict")
    add("runs", metavar="RUN", nargs="+", help="runs, a comparison, or the --out of learn or eval")
    add("--out", metavar="FILE", help="default: RUN/report.html, or ./report.html for several")
    add("--figure", metavar="FILE", help="also plot the results, as a .pdf, .png or .svg file")
    add("--panels", metavar="NAMES", help="of the figure: positions,training,validation,cost")

    add = command("export", "write a run's skills, and weights that plain transformers loads")
    add("run", metavar="RUN", help="a run folder")
    add("--out", metavar="DIR", help="default: RUN/export")
    add("--checkpoint", default="best", help="best (default), last, or a step")
    add("--no-weights", action="store_true", help="write only the skills")

    add = command(
        "neurons", "find the few neurons that every task needs, to tune only those", "--seed 1"
    )
    add("config", metavar="CONFIG", help="a TOML file, whose [model] is probed")
    add("--out", metavar="FILE", required=True, help="the file for model.neurons")
    add("--prompts", metavar="FILE", help="JSONL with a family and a prompt on each line")
    add(
        "--top",
        type=float,
        default=0.05,
        help="the share of each layer's neurons that counts as strong; default: 0.05",
    )

    purpose = "keep skills in a library, and search it"
    _add_skills(commands.add_parser("skills", help=purpose, description=purpose))

    add = command("show", "show the stored trials of a run, or a skill's verdict and its evidence")
    add("run", metavar="RUN", help="a run folder, or the --out of learn or eval")
    add("--split", choices=("train", "validation", "test"), help="default: train")
    add("--step", type=int, help="default: the latest that has a match")
    add("--evaluation", metavar="NAME", help="a folder in RUN/evaluations, or a part of its name")
    add("--row", metavar="NAME", help="a row of the evaluation; default: the evaluated checkpoint")
    add("--group", type=int, help="counted from 0; default: the first that matches")
    add("--trial", type=int, help="counted from 0; default: the first that matches")
    add("--family", metavar="NAME", help="only trials with a task of this family")
    add(
        "--outcome",
        choices=("won", "lost", "out-of-turns", "crashed", "malformed"),
        help="only trials with such an episode",
    )
    add("--text", help="only trials that hold this text, in any case, outside their prompts")
    add("--list", dest="listing", action="store_true", help="print a line for each that matches")
    add("--side-by-side", action="store_true", help="print the trial's whole group, in columns")
    add("--prompts", action="store_true", help="print each call's prompt")
    add("--tokens", choices=("logprob", "advantage"), help="print this number under each token")

    add = command("play", "play an environment by hand, or with a scripted agent", "--env.level 2")
    add(
        "env",
        metavar="ENV",
        help="a name from 'skillrise list envs', FILE.py:CLASS, a task file or a config",
    )
    add("--agent", choices=("expert", "teacher", "random", "idle"), help="default: you")
    add("--data", metavar="DIR", help="the environment's data, where it has any")
    add("--split", choices=("train", "validation", "test"), help="default: the first with tasks")
    add("--episodes", type=int, metavar="N", help="default: 12, or 3 by hand")
    add("--json", action="store_true", help="print the result as JSON")

    add = command("list", "list the methods, the environments, the agents or the shipped configs")
    add("kind", choices=("methods", "envs", "agents", "configs"))

    add = command("check", "validate input without loading a model", "--train.tasks 4")
    add(
        "path",
        metavar="PATH",
        help="a config, environment or skill; the folder of a run or of learn; "
        "or a file of tasks, sequences or demonstrations",
    )
    return parser


def _add_for_ci(add: Any, condition: str) -> None:
    add("--markdown", action="store_true", help=f"{condition}print the verdict as Markdown")
    add(
        "--fail-on",
        choices=("harms", "no-gain"),
        help=f"{condition}exit with 3 if the skill does harm, or unless it helps",
    )


def _add_skills(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(takes_settings=False)
    actions = parser.add_subparsers(dest="action", metavar="ACTION", required=True)

    def action(name: str, purpose: str) -> Any:
        or_run = ", or a run" * (name not in ("import", "retire", "rollback", "purge"))
        added = actions.add_parser(name, help=purpose, description=purpose, allow_abbrev=False)
        added.add_argument("library", metavar="LIBRARY", help="a library's file" + or_run)
        added.add_argument("--json", action="store_true", help="print the result as JSON")
        return added.add_argument

    add = action("import", "add SKILL.md folders with their files, creating LIBRARY if needed")
    add("paths", metavar="PATH", nargs="+", help="a skill's folder, or any folder above some")
    add = action("export", "write a SKILL.md folder for each skill")
    add("--out", metavar="DIR", required=True, help="a new or empty folder")
    add = action("list", "list the skills, with their utility")
    add("--family", help="only those for this family of tasks")
    add("--retired", action="store_true", help="the retired ones too")
    add = action("search", "find the skills for a task")
    add("query", metavar="TEXT")
    add("--by", choices=("words", "embeddings", "both"), default="words", help="default: words")
    add("--limit", type=int, default=5, metavar="N", help="default: 5")
    add("--max-tokens", type=int, metavar="N", help="a limit on the found skills' total length")
    add("--family", help="only those for this family of tasks")
    action("history", "show a skill's versions, and where each came from")("name", metavar="NAME")
    action("audit", "screen for near-duplicates, secrets, hidden text and measured harm")
    action("retire", "take a skill out of use, and keep its history")("name", metavar="NAME")
    add = action("rollback", "make an earlier version the newest")
    add("name", metavar="NAME")
    add("version", metavar="VERSION", type=int)
    add = action("purge", "erase a version, or a whole skill, from the file for good")
    add("name", metavar="NAME")
    add("version", metavar="VERSION", type=int, nargs="?")
    add("--all", action="store_true", help="every version, and the skill itself")
