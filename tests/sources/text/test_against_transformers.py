import itertools
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from scripts.chat_tokenizer import TEMPLATE
from tests.support import transformers
from tests.support.text import (
    BERT,
    CHAT,
    GPT2,
    MULTILINGUAL_BERT,
    chat,
    convert,
    fortunes,
    judged,
    model,
    stored,
    unpadded,
    write,
    write_jsonl,
)  # fmt: skip

# This is the model's own template, with the tags that transformers needs to give a mask.
TAGGED = TEMPLATE.replace(
    "{{ message.content }}<|im_end|>\n",
    """\
{% if message.role == 'assistant' %}
{% generation %}{{ message.content }}<|im_end|>
{% endgeneration %}
{% else %}
{{ message.content }}<|im_end|>
{% endif %}
""",
)


def write_fortunes():
    return write_jsonl("f.jsonl", ({"text": text} for text in fortunes()))


def conversations():
    sayings = [text for text in fortunes()[::4] if len(text) < 150]
    return [
        *(chat(*sayings[n : n + 2 + 2 * (n % 3)]) for n in range(0, len(sayings) - 6, 2)),
        [{"role": "system", "content": "简短回答。"}, *chat("你好", "你好！")],
        chat("Tokens across a turn's start", "\n\nstart", "and", "  spaces "),
        chat("Say yes", "yes", "yes", "yes"),
    ]


@pytest.mark.parametrize("name", [GPT2, BERT, MULTILINGUAL_BERT])
def test_rows_of_text_hold_the_reference_ids(cli, name):
    convert(cli, write_fortunes(), "--seq-len", 96, tokenizer=model(name))
    rows = []
    before, after = ([], []) if name == GPT2 else ([101], [102])
    room = 96 - len(before + after)
    for ids in transformers.ask(model(name), "__call__", fortunes())["input_ids"]:
        own = ids[len(before) : len(ids) - len(after)]
        assert before + own + after == ids
        rows += [before + own[start : start + room] + after for start in range(0, len(own), room)]
    assert len(rows) > len(fortunes())
    assert unpadded(judged()) == rows


@pytest.mark.parametrize("name", [BERT, MULTILINGUAL_BERT])
def test_a_vocab_txt_gives_the_ids_of_its_model(cli, name):
    options = ["--seq-len", 64, "--overflow", "truncate"]
    convert(cli, write_fortunes(), *options, tokenizer=model(name) / "vocab.txt")
    expected = transformers.ask(model(name), "__call__", fortunes(), truncation=True, max_length=64)
    assert unpadded(stored()) == expected["input_ids"]


def test_packed_rows_hold_the_reference_ids_and_decode_to_the_source(cli):
    convert(cli, write_fortunes(), "--schema", "pretrain", "--keep-remainder", tokenizer=model(GPT2))
    documents = transformers.ask(model(GPT2), "__call__", fortunes())["input_ids"]
    expected = [id_ for ids in documents for id_ in (*ids, 50256)]
    packed = list(itertools.chain(*judged()["input_ids"]))
    assert packed == expected + [50256] * (-len(expected) % 1025)
    text = transformers.ask(
        model(GPT2), "decode", packed[: len(expected)], clean_up_tokenization_spaces=False
    )
    assert text.split("<|endoftext|>") == [*fortunes(), ""]


@pytest.mark.parametrize("seq_len", [47, 48])
def test_pairs_are_cut_and_marked_as_the_reference_does(cli, seq_len):
    first = [text[:300] for text in fortunes()[::2]]
    second = [*first[:50], *first[:49:-1]]
    records = ({"sentence1": a, "sentence2": b, "label": len(a) % 3} for a, b in zip(first, second))
    options = ["--schema", "bert-classify", "--seq-len", seq_len]
    convert(cli, write_jsonl("p.jsonl", records), *options, tokenizer=model(BERT))
    expected = transformers.ask(
        model(BERT), "__call__", first, second, truncation=True, max_length=seq_len, padding="max_length"
    )
    assert judged() == {
        "input_ids": expected["input_ids"],
        "input_mask": expected["attention_mask"],
        "segment_ids": expected["token_type_ids"],
        "label_ids": [[len(text) % 3] for text in first],
    }


@pytest.mark.parametrize("template", [[], ["--chat-template", "tagged.jinja"]])
def test_chat_ids_and_labels_are_those_of_transformers(cli, template):
    write("tagged.jinja", TAGGED)
    write_jsonl("c.jsonl", ({"messages": messages} for messages in conversations()))
    options = ["--schema", "sft-qwen2", "--seq-len", 2000, "--overflow", "fail", *template]
    convert(cli, "c.jsonl", *options, tokenizer=model(CHAT))
    own = transformers.ask(model(CHAT), "apply_chat_template", conversations(), return_dict=True)
    tagged = transformers.ask(
        model(CHAT), "apply_chat_template", conversations(),
        chat_template=TAGGED, return_dict=True, return_assistant_tokens_mask=True,
    )  # fmt: skip
    columns = judged()
    assert unpadded(columns) == own["input_ids"] == tagged["input_ids"]
    for labels, ids, mask in zip(columns["target_ids"], own["input_ids"], tagged["assistant_masks"]):
        assert labels == np.where(mask, ids, -100).tolist() + [-100] * (2001 - len(ids))


def test_tokenizers_before_1_0_writes_the_same_bytes(cli):
    write_fortunes()
    write_jsonl("c.jsonl", ({"messages": messages} for messages in conversations()))
    write_jsonl("p.jsonl", ({"text": text, "text_pair": text[::-1], "label": 1} for text in fortunes()[::9]))
    shutil.copy(model(BERT) / "vocab.txt", "vocab.txt")
    runs = [
        ["f.jsonl", "--schema", "pretrain", "--tokenizer", str(model(GPT2))],
        ["c.jsonl", "--schema", "sft", "--tokenizer", str(model(CHAT))],
        ["p.jsonl", "--schema", "bert-classify", "--tokenizer", "vocab.txt"],
    ]
    old = "import tokenizers; from mrtool.cli import main; assert tokenizers.__version__ < '1'; exit(main())"
    for number, arguments in enumerate(runs):
        cli("convert", "text", *arguments, "-o", f"new/{number}.mr")
        command = [sys.executable, "-c", old, "convert", "text", *arguments, "-o", f"old/{number}.mr"]
        subprocess.run(command, env=transformers.environment(), check=True, capture_output=True)
        assert Path(f"old/{number}.mr").read_bytes() == Path(f"new/{number}.mr").read_bytes()
