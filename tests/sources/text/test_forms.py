"""Columns and marks of conversations that change what is learned, and the public way to the same ids."""

import json

import pytest

import mrtool
from tests.support.needs import need_module
from tests.support.text import END, chat, convert, marked, stored, write, write_jsonl

TEMPLATE = (
    "{{ 'quick ' if enable_thinking is false }}{{ tools | map(attribute='function.name') | join if tools }}"
    "{% for m in messages %}{{ m.role[0] }}:{{ m.reasoning_content }}{{ m.content }}"
    "{% for c in m.tool_calls or () %}{{ c.function.name }}{{ c.function.arguments | tojson }}{% endfor %}"
    "{{ eos_token if m.role == 'assistant' }}{% endfor %}{{ 'a:' if add_generation_prompt }}"
)
SFT = "--schema", "sft", "--seq-len", 200, "--chat-template", TEMPLATE
STOP = "<|endoftext|>"


@pytest.fixture(autouse=True)
def _jinja():
    need_module("jinja2")


def ways(follow, records, *options, seen=""):
    path, template = write_jsonl("c.jsonl", records), write("t.jinja", TEMPLATE)
    command = "convert", "text", path, "-o", "o.mr", "--tokenizer", "bytes", *SFT[:-1], template
    return follow(*command, *options, look=marked, seen=seen)


def call(id_):
    return {"id": id_, "function": {"name": id_, "arguments": {}}}


@pytest.mark.parametrize(
    ("record", "options", "row"),
    [
        ({"instruction": "Q", "output": "A", "reasoning_content": "R"}, [], "u:Qa:«RA"),
        (
            {"instruction": "Q", "output": "A", "s": "S", "c": "C", "r": "R"},
            ["--system-column", "s", "--context-column", "c", "--reasoning-column", "r"],
            "s:Su:Q\nCa:«RA",
        ),
        (
            {"messages": chat("Q", "A"), "chat_template_kwargs": {"enable_thinking": False}},
            [],
            "quick u:Qa:«A",
        ),
        ({"messages": [*chat("Q", "A"), {"role": "assistant", "content": "B"}]}, [], "u:Qa:«AB"),
        (
            {"messages": [{"role": "system", "content": "", "tools": [{"name": "f"}]}, *chat("Q", "A")]},
            [],
            "fu:Qa:«A",
        ),
        ({"prompt": "Q", "completion": "A", "label": True, "images": []}, [], "u:Qa:«A"),
    ],
)
def test_each_column_reaches_its_place(cli, record, options, row):
    convert(cli, write_jsonl("c.jsonl", [record]), *SFT, *options)
    assert marked() == [f"{row}{STOP}»"]


def test_the_answers_of_tools_follow_their_calls(cli):
    results = [{"role": "tool", "tool_call_id": id_, "content": id_.upper()} for id_ in "yx"]
    turns = [
        *chat("Q"),
        {"role": "assistant", "tool_calls": [call("x"), call("y")]},
        *results,
        *chat("", "A")[1:],
    ]
    convert(cli, write_jsonl("c.jsonl", [{"messages": turns}]), *SFT)
    assert "t:Xt:Y" in marked()[0]


def test_a_last_call_ends_as_one_that_is_answered(cli):
    template = TEMPLATE.replace("{{ eos_token if m.role == 'assistant' }}", "").replace(
        "{{ m.role[0] }}", "{{ eos_token if m.role == 'tool' else m.role[0] }}"
    )
    record = {"messages": [*chat("Q"), {"role": "assistant", "tool_calls": [call("x")]}]}
    result = convert(cli, write_jsonl("c.jsonl", [record]), *SFT[:-1], template)
    assert marked() == [f"u:Qa:«x{{}}{STOP}»"]
    assert "end tokens added" not in result.out


@pytest.mark.parametrize(
    ("record", "row"),
    [
        ({"prompt": "Q", "chosen": "A", "rejected": "B"}, "u:Qa:«A"),
        ({"prompt": "Q", "chosen": chat("Q", "A"), "rejected": chat("Q", "B")}, "u:Qa:«A"),
        ({"chosen": chat("Q", "A"), "rejected": chat("Q", "B")}, "u:Qa:«A"),
        (
            {"messages": chat("P", "O", "Q"), "chosen": chat("", "A")[1], "rejected": chat("", "B")[1]},
            f"u:Pa:O{STOP}u:Qa:«A",
        ),
    ],
)
def test_of_a_preference_pair_only_the_chosen_answer_is_learned(follow, record, row):
    assert ways(follow, [record], seen="preference pairs") == [[f"{row}{STOP}»"]]


def test_answers_that_are_marked_as_bad_are_not_learned_unasked(follow):
    records = [{"prompt": "Q", "completion": text, "label": text == "A"} for text in "AB"]
    assert list(map(len, ways(follow, records, seen="KTO"))) == [1, 2]


def test_an_unread_column_of_prose_can_be_given_each_meaning(follow):
    record = {"instruction": "Q", "output": "A", "extra": "Some words of prose."}
    assert len({rows[0] for rows in ways(follow, [record])}) == 4


@pytest.mark.parametrize(
    ("record", "reason"),
    [
        ({"messages": chat("Q", "A"), "images": ["a.jpg"]}, "it has images"),
        ({"messages": chat("Q", [{"type": "text", "text": "A", "train": False}])}, "has train False"),
    ],
)
def test_what_a_row_cannot_hold_makes_a_bad_record(cli, record, reason):
    assert reason in convert(cli, write_jsonl("c.jsonl", [record]), *SFT, code=1).err


def test_no_answer_is_cut_unasked(follow):
    records = [{"instruction": "Q", "output": "A" * n} for n in (1, 300)]
    longer, fewer, cut = ways(follow, records, seen="longest 306")
    assert longer[1].endswith(f"{STOP}»")
    assert fewer == longer[:1]
    assert cut[1].endswith("A»")


def test_columns_of_json_in_parquet_are_read_as_their_values(cli):
    pyarrow, parquet = need_module("pyarrow"), need_module("pyarrow.parquet")
    if not hasattr(pyarrow, "json_"):
        pytest.skip("This pyarrow has no type for JSON.")
    answers = pyarrow.array([json.dumps("A\n")], pyarrow.json_())
    parquet.write_table(pyarrow.table({"instruction": ["Q"], "output": answers}), "c.parquet")
    convert(cli, "c.parquet", *SFT)
    assert marked() == [f"u:Qa:«A\n{STOP}»"]


def test_files_may_name_their_text_differently(cli):
    names = write_jsonl("a.jsonl", [{"text": "a"}]), write_jsonl("b.jsonl", [{"content": "b"}])
    convert(cli, *names, "--schema", "pretrain", "--seq-len", 3)
    assert stored()["input_ids"] == [[97, END, 98, END]]


@pytest.mark.parametrize(
    "record", [chat("Q", "A", "R", "B"), {"instruction": "Q", "output": "A", "system": "S"}]
)
def test_tokenize_gives_what_a_conversion_does(cli, record):
    convert(cli, write_jsonl("c.jsonl", [record if isinstance(record, dict) else {"messages": record}]), *SFT)
    ids, mask = mrtool.tokenize(record, "bytes", chat_template=TEMPLATE)
    assert ids.tolist() == [id_ for id_ in stored()["input_ids"][0] if id_]
    assert mask.tolist() == [label != -100 for label in stored()["labels"][0][: len(ids)]]


def test_tokenize_takes_texts_and_prompts():
    assert [part.tolist() for part in mrtool.tokenize("ab", "bytes")] == [[97, 98, END], [1, 1, 1]]
    for prompt in ("Q", chat("Q"), {"question": "Q", "answer": "A"}):
        ids, mask = mrtool.tokenize(prompt, "bytes", chat_template=TEMPLATE, prompt=True)
        assert (bytes(ids.tolist()), mask.any()) == (b"u:Qa:", False)
    with pytest.raises(mrtool.DataError, match="no turn of the assistant"):
        mrtool.tokenize(chat("Q"), "bytes", chat_template=TEMPLATE)


def test_an_answer_inside_a_list_is_advised_with_its_input(follow):
    write_jsonl("a.jsonl", [{"instruction": "Add.", "instances": [{"input": "2 3", "output": "5"}]}] * 2)
    options = "--schema", "sft", "--tokenizer", "bytes", "--chat-template", "none"
    (rows,) = follow("convert", "text", "a.jsonl", *options, "-o", "o.mr", look=marked)
    assert rows == ["Add.\n2 3«5<|endoftext|>»"] * 2
