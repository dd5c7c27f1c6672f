"""A conversation means the same in every trainer's dialect, and nothing vanishes from it unsaid."""

import json
import re
from pathlib import Path

import pytest

import mrtool
from tests.support.needs import need_module
from tests.support.text import (
    BERT,
    CHAT,
    GPT2,
    chat,
    convert,
    judged,
    marked,
    model,
    stored,
    texts,
    write,
    write_jsonl,
)

CALL = {"name": "w", "arguments": {"city": "北京"}}
OTHER_CALL = {"name": "add", "arguments": {"a": 1}}
TOOL = {"name": "w", "parameters": {"type": "object", "properties": {"city": {"type": "string"}}}}
TOOLS = [{"type": "function", "function": TOOL}]
WITH_CALL = (
    f"[system\n<tools>\n{json.dumps(TOOLS[0])}\n</tools>][user\nQ][assistant\n"
    '«<tool_call>\n{"name": "w", "arguments": {"city": "北京"}}\n</tool_call>]»[tool\nR][assistant\n«A]$»'
)


def template(body):
    """A template that writes `body` for each message `m`."""
    return "{% for m in messages %}{{ m.role }}:" + body + "{{ eos_token }}{% endfor %}"


TEXT_ONLY = template("{{ m.content }}")
EACH_CALL = "{{ m.content }}{% for c in m.tool_calls or () %}BODY{% endfor %}"
LAST_THOUGHT = template(
    "{{ m.reasoning_content if loop.last }}{{ m.content.split('</think>')[-1] if not loop.last else m.content }}"
)


@pytest.fixture(autouse=True)
def _jinja():
    need_module("jinja2")


def sft(cli, records, *options, template="chatml", **more):
    path = records if isinstance(records, str) else write_jsonl("c.jsonl", records)
    chosen = ["--chat-template", template] if template else []
    return convert(cli, path, "--schema", "sft", "--seq-len", 511, *chosen, *options, **more)


def shown(tokenizer=None):
    short = {"<|im_start|>": "[", "<|im_end|>\n": "]", "<|endoftext|>": "$"}
    return [
        re.sub("|".join(map(re.escape, short)), lambda m: short[m[0]], text) for text in marked(tokenizer)
    ]


def turn(role, content=None, **more):
    return {"role": role, "content": content, **more}


def round_with(*calling, result="tool"):
    return [turn("user", "Q"), *calling, turn(result, "R"), turn("assistant", "A")]


def calling(*calls, **more):
    return turn("assistant", tool_calls=[{"type": "function", "function": call} for call in calls], **more)


def sharegpt(messages):
    return [{"from": m["role"], "value": m["content"]} for m in messages]


@pytest.mark.parametrize(
    "record",
    [
        {"messages": round_with(calling(CALL)), "tools": TOOLS},
        {"messages": round_with(calling({**CALL, "arguments": '{"city":"\\u5317京"}'})), "tools": TOOLS},
        {"messages": round_with(turn("assistant", tool_calls=json.dumps([CALL]))), "tools": [TOOL]},
        {
            "messages": round_with(turn("assistant", function_call=CALL), result="function"),
            "functions": [TOOL],
        },
        {
            "conversations": sharegpt(
                round_with(turn("function_call", json.dumps(CALL)), result="observation")
            ),
            "tools": json.dumps([TOOL]),
        },
        {
            "messages": round_with(turn("function_call", f"<tool_call>\n{json.dumps(CALL)}\n</tool_call>")),
            "tools": [json.dumps(TOOLS[0])],
        },
        {"messages": round_with(turn("tool_call", json.dumps(CALL)), result="tool_response"), "tools": TOOLS},
        {
            "messages": round_with(turn("assistant", [{"type": "tool_call", "value": json.dumps(CALL)}])),
            "tools": TOOLS,
        },
    ],
    ids=["objects", "OpenAI", "flat", "old OpenAI", "ShareGPT", "tags", "ms-swift", "LLaMA-Factory"],
)
def test_a_call_means_the_same_in_every_dialect(cli, record):
    assert "Nothing was cut" in sft(cli, [record]).out
    assert shown() == [WITH_CALL]


def test_parquet_gives_no_call_the_arguments_of_another(cli):
    other = {"name": "add", "parameters": {"type": "object", "properties": {"a": {"type": "integer"}}}}
    records = [
        {"messages": round_with(calling(CALL)), "tools": TOOLS},
        {"messages": round_with(calling(OTHER_CALL)), "tools": [{"type": "function", "function": other}]},
    ]
    # Older releases of Arrow sort the keys of an object.
    records = json.loads(json.dumps(records, sort_keys=True))
    sft(cli, records)
    expected = judged()
    need_module("pyarrow.parquet").write_table(need_module("pyarrow").Table.from_pylist(records), "c.parquet")
    sft(cli, "c.parquet")
    assert stored() == expected


def test_a_null_argument_in_json_is_kept(cli):
    sft(cli, [{"messages": round_with(calling({"name": "w", "arguments": {"a": None}}))}])
    assert '{"a": null}' in shown()[0]


def test_the_turns_of_ms_swifts_calls_join_the_answer_before_them(cli):
    calls = [turn("tool_call", json.dumps(call)) for call in (CALL, OTHER_CALL)]
    joined = {**calling(CALL, OTHER_CALL), "content": "Wait."}
    masked = [{**calls[0], "loss": False}, calls[1]]
    rounds = [[turn("assistant", "Wait."), *calls], [joined], masked, [calling(CALL, OTHER_CALL, weight=0)]]
    sft(cli, [{"messages": round_with(*turns)} for turns in rounds])
    rows = shown()
    assert rows[::2] == rows[1::2]
    assert [row.count("«") for row in rows] == [2, 2, 1, 1]


@pytest.mark.parametrize(
    ("body", "written"),
    [
        ("{{ c.function.name }}{{ c.function.arguments | tojson }}", 'w{"city": "北京"}'),
        ("{{ c.function.name + c.function.arguments }}", 'w{"city": "北京"}'),
        ("{{ c.function.name }}{{ c.function.arguments }}", 'w{"city": "北京"}'),
        ("{{ c.name }}{{ c.arguments | tojson }}", 'w{"city": "北京"}'),
        ("{{ c.id + c.function.name }}{{ c.function.arguments | tojson }}", 'c00010000w{"city": "北京"}'),
    ],
)
def test_a_template_gets_calls_in_the_form_that_it_reads(cli, body, written):
    sft(cli, [{"messages": round_with(calling(CALL))}], template=template(EACH_CALL.replace("BODY", body)))
    assert shown() == [f"user:Q$assistant:«{written}$»tool:R$assistant:«A$»"]


@pytest.mark.parametrize(
    ("messages", "source", "kind", "lost", "allowed"),
    [
        (
            round_with(calling(CALL)), TEXT_ONLY,
            "tool-calls", "tool calls of turn 2", "user:Q$assistant:$tool:R$assistant:«A$»",
        ),
        (
            round_with(calling(CALL, CALL)),
            template("{{ m.content }}{{ m.tool_calls[0].function | tojson if m.tool_calls }}"),
            "tool-calls", "tool calls of turn 2",
            'user:Q$assistant:«{"name": "w", "arguments": {"city": "北京"}}$»tool:R$assistant:«A$»',
        ),
        (
            round_with(calling(CALL)), template(EACH_CALL.replace("BODY", "{{ c.function.name }}")),
            "tool-calls", "tool calls of turn 2", "user:Q$assistant:«w$»tool:R$assistant:«A$»",
        ),
        (
            [turn("user", "Q"), turn("assistant", "A", reasoning_content="A")], TEXT_ONLY,
            "reasoning", "reasoning of turn 2", "user:Q$assistant:«A$»",
        ),
        (
            chat("Q", "<think>\nR\n</think>A"), template("{{ m.content.split('</think>')[-1] }}"),
            "reasoning", "reasoning of turn 2", "user:Q$assistant:«A$»",
        ),
        (
            chat("A", "A", "Q", "B"), template("{{ m.content if loop.last or m.role == 'user' }}"),
            "text", "text of turn 2", "user:A$assistant:$user:Q$assistant:«B$»",
        ),
    ],
    ids=["calls", "second call", "arguments", "reasoning", "think tags", "an earlier answer"],
)  # fmt: skip
def test_what_a_template_drops_is_refused_with_advice_that_works(cli, messages, source, kind, lost, allowed):
    records = [{"messages": messages}]
    error = sft(cli, records, template=write("t.jinja", source), code=1).err
    assert f"c.jsonl, line 1: the chat template t.jinja does not write the {lost}" in error
    other, allowing = (
        advice.split() for advice in re.findall(r"--(?:chat-template|allow-dropped) [\w-]+", error)
    )
    assert "Nothing was cut" in sft(cli, records, *other, template=None).out
    summary = sft(cli, records, *allowing, template="t.jinja").out
    assert shown() == [allowed]
    assert f"answers whose {kind.replace('-', ' ')} the template left out: 1" in summary
    assert "Nothing was cut" not in summary


def test_allowing_one_loss_allows_no_other(cli):
    records = [{"messages": round_with(calling(CALL, reasoning="T"))}]
    error = sft(cli, records, "--allow-dropped", "reasoning", template=TEXT_ONLY, code=1).err
    assert "--allow-dropped reasoning,tool-calls" in error
    assert "takes some of text, reasoning" in sft(cli, records, "--allow-dropped", "all", code=2).err
    source = mrtool.Text(
        "c.jsonl", "bytes", chat_template=TEXT_ONLY, allow_dropped=["reasoning", "tool-calls"]
    )
    assert mrtool.convert(source, "p.mr", schema="sft").rows == 1


@pytest.mark.parametrize("first", [{"content": "<think>T</think>A"}, {"content": "A", "thinking": "T"}])
def test_what_a_template_drops_from_earlier_turns_and_prompts_is_counted(cli, first):
    messages = [
        turn("user", "Q"),
        {"role": "assistant", **first},
        turn("user", "R"),
        turn("assistant", "B", reasoning="U"),
    ]
    summary = sft(cli, [{"messages": messages, "tools": TOOLS}], template=LAST_THOUGHT).out
    assert shown() == ["user:Q$assistant:«A$»user:R$assistant:«UB$»"]
    assert "earlier turns whose reasoning the template left out: 1" in summary
    assert "lists of tools that the template left out: 1" in summary
    assert "Nothing was cut" not in summary


@pytest.mark.parametrize(
    "mark",
    [{"loss": False}, {"loss_weight": 0.0}, {"weight": 0}, {"loss_scale": 0}, {"loss": "false"},
     {"train": False}, {"masked": True}],
)  # fmt: skip
@pytest.mark.parametrize("body", ["{{ m.content }}", "{% generation %}{% endgeneration %}{{ m.content }}"])
def test_a_turn_that_is_marked_is_not_learned(cli, mark, body):
    messages = sharegpt(chat("6x7?", "41", "Again.", "42"))
    messages[1].update(mark)
    messages[3].update(loss=True)
    sft(cli, [{"conversations": messages}], template=template(body))
    assert shown() == ["user:6x7?$assistant:41$user:Again.$assistant:«42$»"]


def test_turns_may_be_written_as_python_prints_them(cli):
    records = [
        {"messages": repr(chat("it's", "A"))},
        {"query": "Q", "response": "B", "history": "[('a', 'b')]"},
    ]
    sft(cli, records, template=TEXT_ONLY)
    assert shown() == ["user:it's$assistant:«A$»", "user:a$assistant:«b$»user:Q$assistant:«B$»"]


def test_inert_keys_of_turns_are_counted_and_marks_that_are_not_obeyed_stop_the_run(cli):
    messages = [
        turn("user", "Q", loss=True, name="Li", mood="calm"),
        turn("assistant", "A", loss_weight=0.5, mood=""),
    ]
    own = template("{{ m.name }}{{ m.content }}")
    assert "turn 1" in sft(cli, [{"messages": messages}], template=own, code=1).err
    assert "turn 2" in sft(cli, [{"messages": messages}], "--drop", "loss", template=own, code=1).err
    summary = sft(cli, [{"messages": messages}], "--drop", "loss,loss_weight", template=own).out
    assert shown() == ["user:LiQ$assistant:«A$»"]
    assert "turns with the unread key 'mood': 2" in summary
    assert "'name'" not in summary


@pytest.mark.parametrize(
    ("record", "expected"),
    [
        ({"prompt": chat("a", "C", "Q"), "completion": [turn("assistant", "4")]},
         "[user\na][assistant\nC][user\nQ][assistant\n«4]$»"),
        ({"prompt": chat("Q"), "completion": "A"}, "[user\nQ][assistant\n«A]$»"),
        ({"prompt": "Q", "response": chat("Q", "A")}, "[user\nQ][assistant\n«A]$»"),
        ({"messages": chat([{"type": "text", "value": "Q"}],
                           [{"type": "reasoning", "value": "T"}, {"type": "text", "value": "A"}])},
         "[user\nQ][assistant\n«<think>\nT\n</think>\n\nA]$»"),
        ({"conversation": [{"human": "Q", "assistant": "A"}] * 2},
         "[user\nQ][assistant\n«A]»[user\nQ][assistant\n«A]$»"),
        ({"conversation": [{"system": "S", "input": "Q", "output": "A"}]}, "[system\nS][user\nQ][assistant\n«A]$»"),
        ({"instruction": "4+5?", "input": float("nan"), "output": 9}, "[user\n4+5?][assistant\n«9]$»"),
        ({"messages": chat(2.5, True), "tools": float("nan")}, "[user\n2.5][assistant\n«true]$»"),
        ({"messages": [*chat("Q"), turn("tool", {"n": 1}), turn("assistant", "A")]},
         '[user\nQ][tool\n{"n": 1}][assistant\n«A]$»'),
    ],
)  # fmt: skip
def test_other_trainers_forms(cli, record, expected):
    sft(cli, [record])
    assert shown() == [expected]


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ({"speaker": "x", "says": "y"}, "turn 2 has the keys speaker, says"),
        (turn("assistant", [{"type": "image_url", "value": "a.png"}]), "the type 'image_url'"),
        (turn("assistant", "A", loss="maybe"), "loss in turn 2 is 'maybe'"),
        (turn("function_call", "w(city=X)"), "turn 2 calls 'w(city=X)'"),
        (turn("function_call", ""), "holds none"),
        (calling({"name": "w", "arguments": '{"city": '}), "which are not a JSON object"),
        (calling({"name": "w", "city": "X"}), "whose arguments are not under arguments"),
        (turn("assistant", float("nan")), "no content in turn 2"),
    ],
)
def test_a_turn_that_cannot_be_read_gets_its_true_reason(cli, bad, message):
    assert message in sft(cli, [{"messages": [turn("user", "Q"), bad]}], code=1).err


def test_an_open_last_answer_ends_as_the_others_do(cli):
    like_glm = (
        "{% for m in messages %}{{ '<|user|>' if m.role == 'user' else ':' }}{{ m.content }}{% endfor %}"
    )
    records = [{"messages": chat("Q", "A", "R", "B")}]
    for options, end in [([], "<|user|>"), (["--eos-id", "<|endoftext|>"], "$")]:
        sft(cli, records, *options, template=like_glm, tokenizer=model(CHAT))
        assert shown(model(CHAT)) == [f"<|user|>Q:«A<|user|>»R:«B{end}»"]


def test_a_completion_needs_no_template(cli):
    assert "No chat template is used" in sft(cli, [{"prompt": "2+2=", "completion": "4"}], template=None).err
    assert shown() == ["2+2=«4$»"]
    sft(cli, [{"prompt": "The sky is", "completion": " blue."}], template=None, tokenizer=model(GPT2))
    assert stored()["labels"][0][:7] == [-100, -100, -100, 4171, 13, 50256, -100]
    sft(cli, [{"prompt": "a ", "completion": "b"}], "--eos-id", 102, template=None, tokenizer=model(BERT))
    assert {name: rows[0][:4] for name, rows in stored().items()} == {
        "input_ids": [101, 1037, 1038, 102],
        "labels": [-100, -100, 1038, 102],
    }
    records = [{"instruction": "Q", "output": "A"}]
    assert "or none, which" in sft(cli, records, template=None, code=2).err
    sft(cli, records, template="none")
    assert shown() == ["Q«A$»"]


@pytest.mark.parametrize("place", ["list", "folder"])
def test_the_tool_use_template_serves_the_records_that_have_tools(cli, place):
    named = {
        "default": "D" + TEXT_ONLY,
        "tool_use": "{{ tools[0].function.name if tools }}" + TEXT_ONLY,
        "rag": "G" + TEXT_ONLY,
    }
    Path("model/additional_chat_templates").mkdir(parents=True)
    Path("model/tokenizer.json").write_bytes((model(GPT2) / "tokenizer.json").read_bytes())
    listed = [{"name": name, "template": source} for name, source in named.items()]
    config = {"eos_token": "<|endoftext|>", "chat_template": listed if place == "list" else "unused"}
    write("model/tokenizer_config.json", json.dumps(config))
    for name, source in named.items() if place == "folder" else ():
        write(
            "model/chat_template.jinja"
            if name == "default"
            else f"model/additional_chat_templates/{name}.jinja",
            source,
        )
    records = [{"messages": chat("Q", "A")}, {"messages": chat("Q", "A"), "tools": TOOLS}]
    for chosen, firsts in [(None, "Dw"), ("rag", "GG")]:
        sft(cli, records, template=chosen, tokenizer="model")
        assert shown("model") == [f"{first}user:Q$assistant:«A$»" for first in firsts]


def test_a_model_with_only_a_tool_use_template_says_what_to_do(cli):
    write("t.json", json.dumps({"chat_template": [{"name": "tool_use", "template": TEXT_ONLY}]}))
    assert "it has no tools" in sft(cli, [{"messages": chat("Q", "A")}], template="t.json", code=1).err


def test_a_column_inside_another_can_be_chosen(cli):
    write_jsonl("c.jsonl", [{"translation": {"en": "Good morning", "de": "Guten Morgen"}}])
    assert "such as translation.en" in convert(cli, "c.jsonl", code=1).err
    assert "columns" not in convert(cli, "c.jsonl", "--text-column", "translation.en").err
    assert texts() == ["Good morning"]
    sft(cli, "c.jsonl", "--text-column", "translation.en", "--answer-column", "translation.de")
    assert shown() == ["[user\nGood morning][assistant\n«Guten Morgen]$»"]
    refusal = convert(cli, "c.jsonl", "--text-column", "translation.fr", code=2).err
    assert "columns are translation, translation.en, translation.de" in refusal


def test_a_number_in_a_column_of_text_is_text(cli):
    convert(cli, write_jsonl("a.jsonl", [{"text": "a"}, {"text": 2024}, {"text": -0.5}]))
    assert texts() == ["a", "2024", "-0.5"]
