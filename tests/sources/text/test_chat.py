import datetime
import json

import pytest

import mrtool
from tests.support.needs import need_module
from tests.support.text import CHAT, END, chat, convert, judged, marked, model, stored, write, write_jsonl

EOT = "<|endoftext|>"
SHORT = (
    "{% for m in messages %}{{ m.role[0] + ':' + m.content + eos_token }}{% endfor %}"
    "{% if add_generation_prompt %}a:{% endif %}"
)
TWO_ROUNDS = {"messages": chat("Q", "A", "R", "B")}


@pytest.fixture(autouse=True)
def _jinja():
    need_module("jinja2")


def sft(cli, records, *options, template=SHORT, schema="sft", **more):
    write("t.jinja", template)
    write_jsonl("c.jsonl", records)
    return convert(cli, "c.jsonl", "--schema", schema, "--chat-template", "t.jinja", *options, **more)


def shown(tokenizer=None):
    return [text.replace(EOT, "$") for text in marked(tokenizer)]


def test_the_three_variants(cli):
    ids, no = [*b"u:Q", END, *b"a:A", END], -100
    record = [{"messages": chat("Q", "A")}]
    result = sft(cli, record, "--seq-len", 9)
    assert judged() == {"input_ids": [[*ids, 0, 0]], "labels": [[no] * 6 + [65, END, no, no]]}
    assert "1 conversation, 8 tokens, 20.0% padding. The end token is <|endoftext|> (256)." in result.out
    assert "Labels are on 2 tokens (25.0%)" in result.out
    sft(cli, record, "--seq-len", 9, schema="sft-qwen2")
    assert judged() == {
        "input_ids": [[*ids, 0, 0]],
        "target_ids": [[no] * 6 + [65, END, no, no]],
        "attention_mask": [[1] * 8 + [0, 0]],
    }
    sft(cli, record * 2, "--seq-len", 9, schema="sft-glm4")
    assert judged() == {"input_ids": [[*ids, 0]] * 2, "labels": [[no] * 5 + [65, END, no, no]] * 2}


@pytest.mark.parametrize(
    ("record", "expected"),
    [
        (TWO_ROUNDS, "u:Q$a:«A$»u:R$a:«B$»"),
        ({"instruction": "Add", "input": "1 2", "output": "3"}, "u:Add\n1 2$a:«3$»"),
        ({"instruction": "R", "input": "", "output": "B", "history": [["Q", "A"]]}, "u:Q$a:«A$»u:R$a:«B$»"),
        ({"prompt": "Q", "completion": "A", "system": "S"}, "s:S$u:Q$a:«A$»"),
        ({"conversations": [{"from": "human", "value": "Q"}, {"from": "gpt", "value": "A"}]}, "u:Q$a:«A$»"),
        ({"messages": json.dumps(chat("Q", "A"))}, "u:Q$a:«A$»"),
        ({"messages": chat([{"type": "text", "text": "Q"}], "A", "unanswered")}, "u:Q$a:«A$»u:unanswered$"),
        ({"messages": chat("Q", "A", "R")[1:] + chat("", "B")[1:]}, "a:«A$»u:R$a:«B$»"),
        ({"messages": [*chat("Q"), {"role": "assistant", "content": "A", "weight": 0}, *chat("R", "B")]},
         "u:Q$a:A$u:R$a:«B$»"),
    ],
)  # fmt: skip
def test_forms_of_records(cli, record, expected):
    sft(cli, [record])
    assert shown() == [expected]


def test_columns_of_other_names_and_a_default_system_prompt(cli):
    records = [{"content": "Q", "summary": "A"}, {"content": "R", "summary": "B", "system": "own"}]
    assert "--answer-column" in sft(cli, records, code=2).err
    sft(cli, records, "--text-column", "content", "--answer-column", "summary", "--system", "S")
    assert shown() == ["s:S$u:Q$a:«A$»", "s:own$u:R$a:«B$»"]


def test_parquet_adds_no_keys_to_turns(cli):
    messages = [*chat("Q"), {"role": "assistant", "content": None, "tool_calls": [{"name": "<f>"}]}]
    table = need_module("pyarrow").Table.from_pylist([{"dialog": messages, "tools": '[{"name": "é"}]'}])
    need_module("pyarrow.parquet").write_table(table, "c.parquet")
    calls = SHORT.replace(
        "m.content", "(m.tool_calls[0].function | tojson if 'tool_calls' in m else m.content)"
    )
    template = "{{ tools[0].function | tojson }}" + calls
    convert(cli, "c.parquet", "--schema", "sft", "--text-column", "dialog", "--chat-template", template)
    assert shown() == ['{"name": "é"}u:Q$a:«{"name": "<f>", "arguments": {}}$»']


@pytest.mark.parametrize(
    ("template", "expected"),
    [
        pytest.param(
            SHORT.replace("{% if add_generation_prompt %}a:{% endif %}", ""),
            "u:Q$a:«A$»u:R$a:«B$»", id="no generation prompt",
        ),
        pytest.param(
            SHORT.replace("%}a:{%", "%}a:<think>{%"),
            "u:Q$a:«A$»u:R$a:«B$»", id="a prompt that no answer starts with",
        ),
        pytest.param(
            SHORT.replace("m.content", "('<think/>' if loop.last and m.role == 'assistant' else '') + m.content"),
            "u:Q$a:«A$»u:R$a:«<think/>B$»", id="a last answer that differs",
        ),
        pytest.param(
            SHORT.replace("a:{% endif %}", "a:{% else %}{{ eos_token }}{% endif %}"),
            "u:Q$a:«A$»u:R$a:«B$$»", id="an ending of the whole",
        ),
        pytest.param(
            "{% for m in messages %}{{ '[' + m.content + ']' if m.role == 'user' else ' ' + m.content + ' ' "
            "+ eos_token }}{% endfor %}",
            "[Q] «A $»[R] «B $»", id="a space before the end",
        ),
        pytest.param(
            "{% for m in messages %}{{ bos_token + m.role[0] + ':' + m.content }}{% endfor %}"
            "{% if add_generation_prompt %}{{ bos_token }}a:{% endif %}",
            "$u:Q$a:«A$»u:R$a:«B$»", id="turns that only open",
        ),
        pytest.param(
            "{% for m in messages %}{% if loop.index > 4 %}{% break %}{% endif %}\n"
            "  {%- generation -%} {{ m.content }} {%- endgeneration -%} | {%- endfor %}",
            "«Q»|«A»|«R»|«B»|", id="generation tags",
        ),
    ],
)  # fmt: skip
def test_answers_are_found_in_templates_of_every_style(cli, template, expected):
    sft(cli, [TWO_ROUNDS], template=template)
    assert shown() == [expected]


def test_what_is_added_or_lost_is_counted(cli):
    template = "{% for m in messages if m.role != 'system' %}{{ m.content }}{% endfor %}"
    counts = sft(cli, [{"prompt": "Q", "completion": ""}], "--system", "S", "--json", template=template).json[
        "counts"
    ]
    assert shown() == ["Q«$»"]
    assert counts["end tokens added"] == counts["empty answers"] == 1
    assert counts["prompts that the template changed or left out"] == 1


@pytest.mark.parametrize("schema", ["sft", "sft-glm4"])
def test_a_row_left_with_no_label_is_never_written(cli, schema):
    records = [{"messages": chat("", "A")}, TWO_ROUNDS]
    assert "would cut an answer in 2 of 2" in sft(cli, records, "--seq-len", 5, schema=schema, code=1).err
    cutting = "--overflow", "truncate"
    result = sft(cli, records, "--seq-len", 5, *cutting, "--json", schema=schema).json
    assert (result["rows"], result["counts"]["left out since no answer starts within a row"]) == (1, 1)
    assert (
        sft(cli, records, "--seq-len", 6, "--on-error", "skip", "--json", schema=schema).json["skipped"] == 1
    )
    assert "Cut " in sft(cli, records, "--seq-len", 6, *cutting, schema=schema).out
    assert stored()["labels"][1][-1] == ord("A")
    assert (
        "--overflow is fail"
        in sft(cli, records, "--seq-len", 9, "--overflow", "fail", schema=schema, code=1).err
    )


@pytest.mark.parametrize(
    ("record", "message"),
    [
        ({"messages": chat("Q")}, "no turn of the assistant"),
        ({"messages": []}, "no turn of the assistant"),
        ({"messages": "hello"}, "not a list"),
        ({"messages": ["hello"]}, "turn 1 is 'hello'"),
        ({"messages": [{"role": "narrator", "content": "x"}]}, "the role 'narrator'"),
        ({"messages": chat("Q", None)}, "no content in turn 2"),
        ({"messages": chat([{"type": "image"}], "A")}, "not text"),
        ({"messages": chat("\ud800", "A")}, "half of a character"),
        ({"messages": chat(*"ab" * 1001)}, "over the limit"),
        ({"instruction": "Q"}, "it has no output"),
        ({"instruction": "Q", "output": "A", "history": [["x"]]}, "not a pair"),
        ({"text": "Q"}, "it has no messages"),
    ],
)
def test_a_bad_conversation_names_its_line(cli, record, message):
    error = sft(cli, [TWO_ROUNDS, record], code=1).err
    assert "c.jsonl, line 2: " in error
    assert message in error


@pytest.mark.parametrize(
    ("template", "message"),
    [
        ("{% for %}", "not valid Jinja, at line 1"),
        ("{{ raise_exception('Roles must alternate.') }}", "fails on it: Roles must alternate."),
        ("{{ messages.__class__.__mro__ }}", "unsafe"),
        ("{{ messages.clear() }}", "unsafe"),
        ("{{ messages[0].items() }}{{ messages[0].pop('role') }}", "unsafe"),
        ("{{ '{}'.format(1) }}{{ '{0.__class__.__mro__}'.format(messages) }}", "unsafe"),
        ("{% include 'c.jsonl' %}", "the chat template t.jinja fails on it"),
        ("{{ messages[0].content }}", "does not write the text of turn 2"),
        (
            "{{ messages | map(attribute='content') | join * 2 }}",
            "not clear where the chat template t.jinja puts",
        ),
    ],
)
def test_a_template_that_fails_or_leaves_the_sandbox_is_an_error(cli, template, message):
    assert message in sft(cli, [TWO_ROUNDS], template=template, code=1).err


def test_the_date_in_a_template_is_recorded(cli):
    assert "today's date" in sft(cli, [TWO_ROUNDS], template="{{ strftime_now('%Y') }}" + SHORT).err
    assert shown()[0].startswith(
        str(datetime.date.fromisoformat(mrtool.open("o.mr").metadata["settings"]["date"]).year)
    )


def test_templates_by_name_and_from_a_config(cli):
    options = [write_jsonl("c.jsonl", [{"messages": chat("Q", "A")}]), "--schema", "sft"]
    assert "has no chat template" in convert(cli, *options, code=2).err
    assert "does not exist" in convert(cli, *options, "--chat-template", "absent.jinja", code=1).err
    write("config.json", json.dumps({"chat_template": [{"name": "default", "template": SHORT}]}))
    convert(cli, *options, "--chat-template", "config.json")
    assert shown() == ["u:Q$a:«A$»"]
    convert(cli, *options, "--chat-template", "chatml", tokenizer=model(CHAT))
    assert marked(model(CHAT)) == ["<|im_start|>user\nQ<|im_end|>\n<|im_start|>assistant\n«A<|im_end|>\n»"]


def test_conversations_without_their_schema_get_a_hint(cli):
    assert "--schema sft" in convert(cli, write_jsonl("c.jsonl", [TWO_ROUNDS]), code=2).err


def test_ready_made_ids_and_labels(cli):
    records = [{"input_ids": [5, 6, 7], "labels": labels} for labels in ([-100, 6, 7], [5, -100, -100], [6])]
    options = [write_jsonl("c.jsonl", records), "--schema", "sft-glm4", "--seq-len", 4, "--pad-id", 0]
    result = convert(cli, *options, "--on-error", "skip", tokenizer=None)
    assert stored() == {"input_ids": [[5, 6, 7, 0]], "labels": [[6, 7, -100, -100]]}
    assert "line 2: it has no label" in result.err
    assert "line 3: input_ids has 3 values, but labels has 1" in result.err
