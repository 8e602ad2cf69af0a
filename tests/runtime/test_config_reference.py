"""The config reference is generated from the code, and the extension points' examples work."""

import json
import re
import runpy
import textwrap
import tomllib

import pytest
from helpers import ROOT, SMOKE, metrics

import skillrise
from skillrise.common.config_base import Section
from skillrise.envs import built_in_environments, find_environment
from skillrise.methods import known_methods
from skillrise.runtime.config import SECTIONS, RunConfig, flatten
from skillrise.runtime.config_loader import ConfigLoader

PAGE = (ROOT / "docs" / "reference" / "config.md").read_text(encoding="utf-8")
METHODS = {name: method.Config for name, method in known_methods().items()}
ENVIRONMENTS = {name: find_environment(name).Config for name in built_in_environments()}


def subclasses(kind):
    for each in kind.__subclasses__():
        yield each
        yield from subclasses(each)


def documented(heading):
    """The defaults in the table under a heading, and in the tables of shared keys that it links."""
    pattern = rf"^#+ {re.escape(heading)}\n(.*?)(?=^#|\Z)"
    (text,) = re.findall(pattern, PAGE, re.MULTILINE | re.DOTALL | re.IGNORECASE)
    found = {}
    for group in re.findall(r"\[([\w-]+ keys)\]\(#", text):
        found |= documented(group)
    for key, default in re.findall(r"^\| `(\w+)` \| (.*?) \|", text, re.MULTILINE):
        found[key] = {"unset": None, "required": ...}.get(default, default)
        if default.startswith("`"):
            found[key] = json.loads(default.strip("`"))
    return found


def defaults(kind):
    return {
        key: ... if info.is_required() else info.get_default(call_default_factory=True)
        for key, info in kind.model_fields.items()
    }


def test_the_page_is_what_the_script_writes():
    script = runpy.run_path(str(ROOT / "docs" / "generate_config.py"))
    assert script["page"]() == PAGE, "Run: python docs/generate_config.py"


def test_every_key_is_described_in_a_sentence():
    ours = {kind for kind in subclasses(Section) if kind.__module__.startswith("skillrise.")}
    assert ours >= {*SECTIONS.values(), *METHODS.values(), *ENVIRONMENTS.values()}
    undescribed = [
        f"{kind.__name__}.{key}"
        for kind in ours
        for key, info in kind.model_fields.items()
        if not (kind is RunConfig and key in SECTIONS)
        and not re.fullmatch(r"[A-Z].{10,}\.", info.description or "")
    ]
    assert undescribed == []
    assert [name for name, kind in SECTIONS.items() if not kind.__doc__] == []


def test_the_page_gives_every_sections_keys_with_their_defaults():
    expected = RunConfig().model_dump()
    assert expected.pop("curator") == expected["server"] | {"run": None}
    sections = {name: documented(name) for name in SECTIONS.keys() - {"curator"}}
    assert documented("Top level") | sections == expected


@pytest.mark.parametrize(("section", "kinds"), [("method", METHODS), ("env", ENVIRONMENTS)])
def test_the_page_gives_each_method_and_environment_with_its_keys(section, kinds):
    for name, kind in kinds.items():
        assert documented(section) | documented(name) == defaults(kind), name


def test_the_pages_example_is_a_valid_config():
    example = tomllib.loads(re.search(r"```toml\n(.*?)```", PAGE, re.DOTALL)[1])
    stored = flatten(ConfigLoader.of(example).load().stored())
    assert stored["train.steps"] == 20 and stored["env.data"].endswith("tasks.csv")


def example_file(kind, folder):
    """The indented block of a class's docstring, as a file."""
    block = re.search(r"\n\n((?: {8}.*\n|\n)+)", kind.__doc__)[1]
    (file := folder / "example.py").write_text(textwrap.dedent(block))
    return file


@pytest.mark.slow
def test_the_example_in_the_environments_docstring_is_sound(tmp_path):
    assert "180 tasks" in skillrise.check(example_file(skillrise.Environment, tmp_path))


@pytest.mark.slow
def test_the_example_in_the_methods_docstring_trains(tmp_path):
    settings = {"method.name": str(example_file(skillrise.Method, tmp_path)), "train.steps": 1}
    run = skillrise.train(SMOKE, tmp_path / "run", settings)
    assert [row["step"] for row in metrics(run) if row["kind"] == "train"] == [1]
