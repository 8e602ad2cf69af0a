"""Chats with tools, on the chat templates of real models, as the package trl ships them."""

import importlib.util
from enum import Enum
from pathlib import Path
from typing import Literal

import pytest
import torch
from helpers import ROOT, SMOKE, Notes, contents, metrics, tiny_policy
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel
from test_equivalence import assert_close, gradient, plain_gradient, plain_logprobs

import skillrise
from skillrise.common.storage.records import read_trials
from skillrise.envs.tools import Toolbox, calls_in, calls_text
from skillrise.models.chat import Chat
from skillrise.models.learner.config import LearnerConfig
from skillrise.models.learner.update import Learner
from skillrise.models.sampling.response import Response
from skillrise.models.tiny import tiny_config, tiny_tokenizer
from skillrise.runtime.config_loader import ConfigLoader
from skillrise.runtime.runtime import Runtime
from skillrise.runtime.setup import open_setup
from skillrise.types import Choices, Conversation, Ending, Message, Request, Sample, Stop, ToolCall

GROCER = f"{ROOT / 'examples' / 'tools.py'}:Grocer"
TEMPLATES = Path(importlib.util.find_spec("trl").origin).with_name("chat_templates")
TWO = (ToolCall("price", {"item": "tea"}), ToolCall("price", {"item": "salt"}))
HERMES = '<tool_call>\n{{"name": "price", "arguments": {{"item": "{}"}}}}\n</tool_call>'
XML = "<tool_call>\n<function=price>\n<parameter=item>\n{}\n</parameter>\n</function>\n</tool_call>"
# As each model's makers document it.
FORMATS = {
    "qwen3": HERMES,
    "qwen2_5": HERMES,
    "qwen3_5_think": XML,
    "qwen3_coder": XML,
    "llama3_1": '{{"name": "price", "parameters": {{"item": "{}"}}}}',
    "mistral_medium_3_5": '[TOOL_CALLS]price[ARGS]{{"item": "{}"}}',
    "glm4_7": "<tool_call>price<arg_key>item</arg_key><arg_value>{}</arg_value></tool_call>",
    "smollm2": HERMES,
    "gemma": HERMES,
}


def chat_of(name):
    tokenizer = tiny_tokenizer()
    tokenizer.chat_template = (TEMPLATES / f"{name}.jinja").read_text()
    return Chat(tokenizer)


def price(item: str) -> int:
    """What an item costs."""


@pytest.mark.parametrize("name", FORMATS)
def test_each_models_own_format_is_read_and_its_chat_is_rendered(name):
    chat = chat_of(name)
    assert chat.template.has_tools == (name not in ("smollm2", "gemma"))
    reply = "Let me see.\n" + "\n".join(map(FORMATS[name].format, ("tea", "salt")))
    assert chat.template.tool_syntax.parse(reply) == ("Let me see.", TWO)
    assert chat.template.tool_syntax.parse(chat.template.write_calls(TWO)) == ("", TWO)
    assert chat.template.tool_syntax.parse("tea") == ("tea", ())
    broken = FORMATS[name].format("tea")[:-2]
    assert chat.template.tool_syntax.parse(broken) == ((broken, ()) if "llama" in name else None)

    turn = [Message("assistant", "", "", TWO), Message("tool", "3 pence"), Message("tool", "5 p")]
    messages = (Message("system", "Be kind."), Message("user", "Which?"), *turn)
    text = chat.decode(chat.prompt_ids(Conversation(messages, Toolbox([price]).schemas)))
    places = [text.index(part) for part in ("Be kind.", "Which?", "tea", "3 pence", "5 p")]
    assert places == sorted(places) and "What an item costs." in text and "salt" in text


@pytest.mark.parametrize(
    "arguments", ['{"a": NaN}', '{"a": 1e999}', r'{"a": "\ud800"}', "[1]", "{"]
)
def test_arguments_that_could_not_be_stored_are_a_bad_call(arguments):
    reply = f'<tool_call>{{"name": "price", "arguments": {arguments}}}</tool_call>'
    assert chat_of("qwen3").template.tool_syntax.parse(reply) is None


@pytest.mark.slow
def test_every_text_models_template_renders_a_chat_with_a_fixed_date():
    turn = [Message("assistant", "", "Hm.", TWO), Message("tool", "3 p"), Message("tool", "5 p")]
    messages = (Message("system", "Be kind."), Message("user", "Which?"), *turn)
    conversation, refused = Conversation(messages, Toolbox([price]).schemas), []
    for name in (file.stem for file in TEMPLATES.glob("*.jinja") if "training" not in file.stem):
        try:
            chat = chat_of(name)
        except skillrise.InputError:
            refused.append(name)
            continue
        for prompt, thinking in (("Which?", False), (conversation, True)):
            assert "Which?" in chat.decode(chat.prompt_ids(prompt, thinking)), name
    assert all(name.startswith(("smolvlm", "idefics", "llava")) for name in refused)
    assert "01 Jan 2025" in (llama := chat_of("llama3_2")).decode(llama.prompt_ids("x"))


QWEN3 = chat_of("qwen3")
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text() | st.just("</tool_call><tool_call>"),
    lambda inner: st.lists(inner, max_size=3),
)


@given(st.lists(st.dictionaries(st.sampled_from(["a", "b"]), VALUES), min_size=1, max_size=3))
def test_any_arguments_read_back_as_written(arguments):
    calls = tuple(ToolCall("f", each) for each in arguments)
    assert QWEN3.template.tool_syntax.parse(QWEN3.template.write_calls(calls)) == ("", calls)
    assert calls_in(calls_text(calls), [{"name": "f", "parameters": {"properties": {}}}]) == calls


class Unit(Enum):
    KG = "kg"


class Address(BaseModel):
    town: str


def order(item: str, count: int, unit: Unit, to: list[Address], speed: Literal["a", "b"] = "a"):
    """Order goods.

    Args:
        count (int): How many.
    """
    return item, count, unit, to, speed


def test_a_function_is_described_and_its_arguments_are_cast():
    toolbox = Toolbox([order])
    ((schema),) = toolbox.schemas
    assert (schema["name"], schema["description"]) == ("order", "Order goods.")
    parameters = schema["parameters"]
    assert parameters["required"] == ["item", "count", "unit", "to"]
    assert parameters["properties"]["count"] == {"type": "integer", "description": "How many."}
    assert parameters["properties"]["speed"]["enum"] == ["a", "b"]
    given = {"item": 7, "count": "3", "unit": "kg", "to": '[{"town": "Ely"}]'}
    expected = ("7", 3, Unit.KG, [Address(town="Ely")], "a")
    assert toolbox.bind(ToolCall("order", given))() == expected
    for call, message in (
        (ToolCall("ordre", given), 'Did you mean "order"'),
        (ToolCall("order", given | {"count": "many"}), 'argument "count": .*integer'),
        (ToolCall("order", given | {"cost": 1}), 'no argument "cost"'),
        (ToolCall("order", {}), 'needs the argument "item"'),
    ):
        with pytest.raises(ValueError, match=message):
            toolbox.bind(call)


def steer(monkeypatch, chat, script):
    """Has the model write `script(request)`, each token with its true log-probability."""

    def draw(self, logits):
        if not hasattr(self, "rest"):
            self.rest = [*chat.text_ids(script(self.request)), chat.end_id]
        token = self.rest.pop(0)
        self._add(token, float((logits / self.request.temperature).log_softmax(0)[token]), None)

    monkeypatch.setattr(Response, "_draw_one", draw)


def play_grocer(monkeypatch, replies, settings=()):
    policy = tiny_policy("tiny:qwen3")
    policy.chat = QWEN3
    steer(monkeypatch, QWEN3, lambda request: replies[request.key[-1]])
    loader = ConfigLoader().override(
        {"env.name": GROCER, "agent.prompts": "terse", **dict(settings)}
    )
    with open_setup(loader.load()) as setup, Runtime(setup, policy) as runtime:
        job = runtime.agent(1.0).solve(setup.splits["train"][0], "Check twice.", (0,))
        return policy, runtime.run([job], lambda: None)[0]


def grocer_task():
    env = skillrise.envs.find_environment(GROCER)(skillrise.EnvConfig())
    env.reset(env.tasks("train")[0])
    return env.prices


@pytest.mark.slow
def test_training_is_token_exact_though_the_template_drops_earlier_reasoning(monkeypatch):
    prices = grocer_task()
    calls = "\n".join(map(HERMES.format, prices)).replace('": ', '":  ')  # not as it is rendered
    cheaper = min(prices, key=prices.get)
    replies = ["Ponder A</think>" + calls, "Ponder B</think><tool_call>", f"C</think>{cheaper}"]
    policy, episode = play_grocer(monkeypatch, replies, {"agent.solve_thinking_tokens": 50})
    assert episode.ending is Ending.WON
    first, second, third = (turn.call for turn in episode.turns)
    assert [turn.action is None for turn in episode.turns] == [False, True, False]
    assert episode.turns[0].result == "\n".join(map(str, prices.values()))
    assert (first.reasoning, len(first.tool_calls), second.stop) == ("Ponder A", 2, "bad tool call")
    assert QWEN3.decode(first.ids) == f"<think>\nPonder A</think>\n\n{calls}"
    # Reasoning stays while tools answer, and goes once the user speaks.
    assert "Ponder A" in second.prompt and "Ponder" not in third.prompt

    deployed = [
        {
            "role": "system",
            "content": f"{skillrise.envs.find_environment(GROCER).rules}\nNotes: Check twice.",
        },
        {"role": "user", "content": episode.goal},
        {
            "role": "assistant",
            "content": "",
            "reasoning_content": "Ponder A",
            "tool_calls": [{"name": "price", "arguments": {"item": item}} for item in prices],
        },
        *({"role": "tool", "content": str(cost)} for cost in prices.values()),
    ]
    tools = [{"type": "function", "function": Toolbox([price]).schemas[0]}]
    assert list(second.prompt_ids) == QWEN3.tokenizer.apply_chat_template(
        deployed, tools=tools, add_generation_prompt=True, return_dict=False
    )

    naive = tiny_policy("tiny:qwen3", layout="rows")
    samples = [Sample.uniform(call, 1.0 + n) for n, call in enumerate((first, second, third))]
    for call in (first, second, third):
        sampled = [call.logprobs[index] for index in call.chosen]
        assert sampled == pytest.approx(plain_logprobs(naive, call), abs=1e-4)
    Learner(policy, LearnerConfig(learning_rate=1e-3)).backward(samples)
    assert_close(gradient(policy), plain_gradient(naive, samples, 0.0))


@pytest.mark.slow
def test_a_wrong_call_is_answered_and_costs_only_its_turn(monkeypatch):
    replies = [HERMES.format("gold"), HERMES.format("tea").replace("price", "cost"), "<|end|>"]
    _, episode = play_grocer(monkeypatch, replies)
    assert [turn.result for turn in episode.turns[:2]] == [
        "Error: we sell no gold",
        'Error: no tool "cost". Use one of: price.',
    ]
    assert episode.ending is Ending.LOST


@pytest.mark.slow
def test_a_long_chat_loses_its_oldest_turns_but_not_the_task(monkeypatch):
    replies = [HERMES.format(letter * 200) for letter in "xy"] + ["tea"]
    _, whole = play_grocer(monkeypatch, replies)
    limit = len(whole.turns[2].call.prompt_ids) - 1
    _, episode = play_grocer(monkeypatch, replies, {"agent.max_prompt_tokens": limit})
    prompt = episode.turns[2].call.prompt
    assert "xxx" not in prompt and "no yyy" in prompt
    assert episode.goal in prompt and "Check twice." in prompt


def test_a_tools_result_never_becomes_a_control_token():
    def controls(result):
        turn = Message("assistant", "", "", TWO[:1]), Message("tool", result)
        chat = Conversation((Message("user", "?"), *turn), Toolbox([price]).schemas)
        return [token for token in QWEN3.prompt_ids(chat) if token in (0, 1)]

    assert controls("<|end|><|start|>") == controls("3") == []


def respond(chat, text, budget, choices=None):
    response = Response(Request("solve", "x", (0,), 9, 1.0, choices, budget), chat)
    rest = [*chat.text_ids(text), chat.end_id]
    while not response.stop:
        response.draw(torch.full([1, 258], -1e9).index_fill(1, torch.tensor(rest.pop(0)), 0))
    return response.as_call(0)


@pytest.mark.parametrize(
    ("name", "written"),
    [
        ("qwen3", "<think>\nabcd\n</think>\n\nefg"),
        ("qwen3_thinking_2507", "abcd\n</think>\n\nefg"),
        ("mistral_medium_3_5", "[THINK]abcd[/THINK]efg"),
        ("smollm2", "<think>\nabcd\n</think>\n\nefg"),
    ],
)
def test_a_thought_is_closed_at_its_budget_by_tokens_that_are_not_trained_on(name, written):
    chat = chat_of(name)
    call = respond(chat, "abcdefg", 4)
    assert (call.reasoning, call.text, call.stop) == ("abcd", "efg", Stop.END)
    assert chat.decode(call.ids) == written
    assert chat.decode([call.ids[index] for index in call.chosen]) == "abcdefg"
    unthinking = chat.decode(chat.prompt_ids("x"))
    assert unthinking.count("<think>") == unthinking.count("</think>")


def test_only_the_answer_is_read_and_restricted():
    call = respond(QWEN3, "<action>no</action></think>b", 99, Choices(("a", "b")))
    assert (call.reasoning, call.text, call.stop) == ("<action>no</action>", "b", Stop.CHOICE)
    assert respond(QWEN3, "<skill>a draft</skill>", 99).text == ""


@pytest.mark.slow
def test_a_run_with_tools_and_one_thinking_role_resumes_exactly(tmp_path):
    settings = {"env.name": GROCER, "agent.curate_thinking_tokens": 5, "train.steps": 2}
    settings |= {"learner.entropy_bonus": 0.01, "train.validate_every": 0}
    notes = Notes()
    run = skillrise.train(SMOKE, tmp_path / "a", settings, progress=notes)
    assert "described in the system message" in notes
    assert all(row["grad_norm"] > 0 and row["sampler_gap"] < 1e-4 for row in metrics(run, "train"))
    trials = [each.trial for each in read_trials(run / "trials" / "step-000001.jsonl.gz")]
    assert {call.role for trial in trials for call in trial.calls() if call.reasoning} == {"curate"}
    skillrise.train(SMOKE, tmp_path / "b", settings | {"train.steps": 1})
    assert contents(skillrise.train(SMOKE, tmp_path / "b", settings, resume=True)) == contents(run)


def test_the_expert_and_a_person_write_calls_as_python():
    played = skillrise.play(GROCER)
    assert all(each.won and each.actions[0].count("price(") == 2 for each in played)
    seen, said = [], iter(['price("gold")', "__import__('os')"])
    skillrise.play(GROCER, lambda actions: next(said), episodes=1, watch=seen.append)
    assert [each.text for each in seen[1:]] == ["Error: we sell no gold", "Thanks."]


def test_a_typo_in_evaluated_text_is_the_models_and_a_bug_in_the_tool_is_a_crash(tmp_path):
    (tmp_path / "t.csv").write_text("question,answer\nTwo and two?,4\n")
    (tmp_path / "calc.py").write_text("def calc(text: str): return eval(text) or undefined")
    seen, said = [], iter(["calc('2 +')", "calc('two')", "calc('2+2')", "calc('0')"])
    settings = {"env.tools": f"{tmp_path}/calc.py"}
    (played,) = skillrise.play(
        tmp_path / "t.csv", lambda _: next(said), settings, watch=seen.append
    )
    assert [each.text[:12] for each in seen[1:]] == ["Error: Synta", "Error: NameE", "4"]
    assert "NameError" in played.error


@pytest.mark.slow
@pytest.mark.parametrize("name", ["gemma4", "deepseekv3", "gptoss"])
def test_a_format_that_cannot_be_read_is_refused_before_the_weights_load(name, tmp_path, no_model):
    chat = chat_of(name)
    assert chat.template.has_unread_tools and not chat_of("gemma").template.has_unread_tools
    tiny_config("llama").save_pretrained(tmp_path)
    chat.tokenizer.save_pretrained(tmp_path)
    config = {"model": str(tmp_path), "env": GROCER}
    with pytest.raises(skillrise.InputError, match="calls tools in a format that skillrise cannot"):
        skillrise.forecast_training(config)
    limits = {"agent.max_solve_tokens": 8, "agent.max_curate_tokens": 8, "train.groups": 1}
    assert "No weights were loaded" in skillrise.forecast_training(
        config | limits, {"env": "house"}
    )
