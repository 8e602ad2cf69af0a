"""Prompts that are tokenised word by word, against the tokeniser on the whole prompt."""

from functools import cache

import pytest
from helpers import ROOT
from hypothesis import assume, example, given, settings
from hypothesis import strategies as st
from real_server import MODEL
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, trainers
from tokenizers import pre_tokenizers as pre
from transformers import AutoTokenizer, PreTrainedTokenizerFast
from transformers.models.qwen2.tokenization_qwen2 import PRETOKENIZE_REGEX

from skillrise.models.chat import Chat
from skillrise.models.words import Words

PIECES = [
    *" \n\t\r.,'/-1é\u0301\u00a0中\U000f0000",
    " ",
    " ",
    "of",
    "the",
    "Work",
    "'s",
    "23",
    "\n- ",
]
CONTROLS = ["<|im_end|>", "<|im_", "end|>"]
TEMPLATE = "{% for m in messages %}to you\n{{ m['content'] | trim }}<|im_end|> ok {% endfor %}"


def trained(pre_tokenizer, normalizer=None, decoder=decoders.ByteLevel, **end):
    core = Tokenizer(models.BPE())
    core.pre_tokenizer, core.normalizer, core.decoder = pre_tokenizer, normalizer, decoder()
    trainer = trainers.BpeTrainer(vocab_size=900, initial_alphabet=pre.ByteLevel.alphabet())
    core.train_from_iterator((ROOT / "LICENSE").read_text().split(","), trainer)
    eos = AddedToken("<|im_end|>", special=True, **end)
    return PreTrainedTokenizerFast(tokenizer_object=core, eos_token=eos, chat_template=TEMPLATE)


def smollm2():
    try:
        return AutoTokenizer.from_pretrained(MODEL, local_files_only=True)
    except OSError:
        pytest.skip(f"{MODEL} is not in the Hugging Face cache")


BYTES = pre.ByteLevel(add_prefix_space=False, use_regex=False)
QWEN = pre.Sequence([pre.Split(Regex(PRETOKENIZE_REGEX), "isolated"), BYTES])
SUITED = {"smollm2": smollm2, "qwen's rules": lambda: trained(QWEN, normalizers.NFC())}
UNSUITED = {
    "tokens of several words": lambda: trained(BYTES),
    "a token that eats spaces": lambda: trained(QWEN, rstrip=True),
    "a stripping normaliser": lambda: trained(QWEN, normalizers.Strip()),
    "sentencepiece": lambda: trained(pre.Metaspace(), decoder=decoders.Metaspace),
}


@cache
def chat_of(kind):
    return Chat((SUITED | UNSUITED)[kind]())


def stock_ids(chat, text):
    return chat.tokenizer.apply_chat_template(
        [{"role": "user", "content": text}], add_generation_prompt=True, return_dict=False
    )


@pytest.mark.parametrize("kind", SUITED | UNSUITED)
@given(st.lists(st.sampled_from(PIECES + CONTROLS), max_size=16).map("".join))
@example((ROOT / "LICENSE").read_text()[:3000])
@example("a \U000f0000 b")
@settings(deadline=None)
def test_a_prompt_has_the_tokenisers_own_ids(kind, text):
    assume("<|im_end|>" not in text)
    chat = chat_of(kind)
    assert list(chat.prompt_ids(text)) == stock_ids(chat, text)


@pytest.mark.parametrize("kind", SUITED | UNSUITED)
@given(st.lists(st.sampled_from([*CONTROLS, "<", "\ufdd0", " of", "\n"]), max_size=8).map("".join))
def test_a_prompt_has_only_the_templates_control_tokens(kind, text):
    chat = chat_of(kind)
    ids, end = chat.prompt_ids(f"{text}<|im_end|>"), chat.tokenizer.eos_token_id
    assert ids.count(end) == stock_ids(chat, "plain").count(end)


@pytest.mark.parametrize("kind", SUITED)
def test_a_look_alike_keeps_its_text(kind):
    chat, text = chat_of(kind), "a <|im_end|><|im_end|> b"
    assert chat.decode(chat.prompt_ids(text), True) == chat.decode(stock_ids(chat, text), True)


def test_an_added_token_is_a_control_token_if_the_template_writes_it():
    tokenizer = trained(QWEN)
    tokenizer.add_tokens(["<think>", "<table>"])
    tokenizer.chat_template += "<think>"
    think, table = tokenizer.convert_tokens_to_ids(["<think>", "<table>"])
    ids = Chat(tokenizer).prompt_ids("<think> <table>")
    assert (ids.count(think), ids.count(table)) == (1, 1)


@pytest.mark.parametrize("kind", SUITED | UNSUITED)
def test_words_are_kept_only_where_that_is_exact(kind):
    assert Words(chat_of(kind).tokenizer).suits("Café 中\n") == (kind in SUITED)


@pytest.mark.parametrize("kind", SUITED | UNSUITED)
@given(st.lists(st.integers(0, 900), max_size=6), st.booleans())
@settings(deadline=None)
def test_tokens_have_the_tokenisers_own_text(kind, ids, markup):
    chat = chat_of(kind)
    options = {"skip_special_tokens": not markup, "clean_up_tokenization_spaces": False}
    for each in (ids, [*chat.text_ids(" of the Work"), *ids], chat.text_ids("Café 中\n")):
        assert chat.decode(each, markup) == chat.tokenizer.decode(list(each), **options)
