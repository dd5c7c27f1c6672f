"""The turns of a conversation, in the dialects of many trainers, as messages in one form."""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import groupby
from typing import Any

from mrtool._util.display import brief, listed
from mrtool.sources.text.columns import as_text
from mrtool.sources.text.sequences import RecordError
from mrtool.tokens.chat_templates import Message

WEIGHT = "weight"
"""A message has this key if its turn had a mark that says how much it is learned."""
REASONING_KEYS = ("reasoning_content", "thinking", "reasoning")

_CALL = "tool_call"
_ROLES = {
    **{role: role for role in ("system", "developer", "user", "assistant")},
    "human": "user",
    **dict.fromkeys(("gpt", "chatgpt", "bot", "bing", "bard", "model"), "assistant"),
    **dict.fromkeys(("tool_call", "function_call"), _CALL),
    **dict.fromkeys(
        ("tool", "tool_response", "function", "function_response", "observation", "ipython"), "tool"
    ),
}
_PLAIN_ROLES = {name: role for name, role in _ROLES.items() if role != _CALL}
_MARKS = ("weight", "loss", "loss_weight", "loss_scale", "train", "training")
_ARGUMENT_KEYS = ("arguments", "parameters", "args", "input")
_PAIRS = (("human", "assistant"), ("user", "assistant"), ("human", "gpt"), ("input", "output"),
          ("query", "response"), ("prompt", "response"), ("question", "answer"))  # fmt: skip
_PARTS = {
    **dict.fromkeys(("text", "input_text", "output_text"), "text"),
    **dict.fromkeys(("reasoning", "thinking"), "reasoning"),
    _CALL: _CALL,
}
_TAGGED_CALL = re.compile(r"<tool_call>(.*?)</tool_call>\s*(?=<tool_call>|\Z)", re.DOTALL)


def read_turns(turns: Iterable[Any], dropped: Collection[str] = ()) -> list[Message]:
    """Messages as OpenAI has them, except that content is always text and a call's arguments are an object."""
    messages: list[Message] = []
    for number, turn in enumerate(turns, 1):
        if plain := _plain(turn):
            _append(messages, plain)
            continue
        for message in (_message(number, single, dropped) for single in _singles(number, turn, dropped)):
            if message["role"] == _CALL and messages and _continues(messages[-1], message):
                calls = [*messages[-1].get("tool_calls", ()), *message["tool_calls"]]
                messages[-1] = {**message, **messages[-1], "tool_calls": calls}
            else:
                _append(messages, {**message, "role": "assistant"} if message["role"] == _CALL else message)
    return messages


def in_order_of_calls(messages: Sequence[Message]) -> list[Message]:
    """The answers of tools in the order of their calls, which is all that pairs them where no id is written."""
    ordered: list[Message] = []
    for is_tool, run in groupby(messages, lambda message: message["role"] == "tool"):
        turns = list(run)
        ids = [call.get("id") for call in ordered[-1].get("tool_calls", ())] if is_tool and ordered else []
        if all("tool_call_id" in turn and turn["tool_call_id"] in ids for turn in turns):
            turns = _in_order_of(ids, turns)
        ordered += turns
    return ordered


def _in_order_of(ids: list[Any], answers: list[Message]) -> list[Message]:
    return sorted(answers, key=lambda answer: ids.index(answer["tool_call_id"]))


def _append(messages: list[Message], message: Message) -> None:
    """An answer that comes in several messages is one turn, or the model would learn to stop in its middle."""
    last = messages[-1] if messages and message["role"] == messages[-1]["role"] == "assistant" else None
    if last is None or "tool_calls" in last or "reasoning" in message:
        messages.append(message)
    elif last.get(WEIGHT, 1) == message.get(WEIGHT, 1):
        messages[-1] = {**last, **message, "content": last["content"] + message["content"]}
    elif last["content"].rstrip().endswith("</think>"):
        raise RecordError("the reasoning and the text of one answer have different weights")
    else:
        messages.append(message)


def read_tool(tool: Any) -> Message:
    tool = parsed(tool)
    if not isinstance(tool, dict):
        raise RecordError(f'tools holds {brief(tool)}, not an object like {{"name": ..., "parameters": ...}}')
    if "name" not in tool or "function" in tool:
        return tool
    return {"type": "function", "function": {key: value for key, value in tool.items() if key != "type"}}


def parsed(value: Any) -> Any:
    """CSV, and many sets in other formats too, hold a list or an object as its JSON."""
    if isinstance(value, str):
        with suppress(ValueError, RecursionError):
            return json.loads(value, strict=False)
    return value


def _plain(turn: Any) -> Message | None:
    """Most turns are just a role and a text, and this is the quick way for them."""
    if type(turn) is dict and len(turn) == 2:
        role, content = turn.get("role") or turn.get("from"), turn.get("content") or turn.get("value")
        if type(content) is str and type(role) is str and role in _PLAIN_ROLES:
            return {"role": _PLAIN_ROLES[role], "content": as_text("a turn", content)}
    return None


def _singles(number: int, turn: Any, dropped: Collection[str]) -> Iterator[Message]:
    """A turn may be a question together with its answer."""
    given = parsed(turn)
    if not isinstance(given, dict):
        raise RecordError(
            f'turn {number} is {brief(turn)}, not an object like {{"role": ..., "content": ...}}'
        )
    # Templates ask which keys there are, so a null is no value.
    given = {key: value for key, value in given.items() if value is not None and key not in dropped}
    if "role" not in given and "from" not in given:
        pair = next((pair for pair in _PAIRS if set(pair) <= given.keys()), None)
        if pair is None:
            raise RecordError(
                f"turn {number} has the keys {listed(given) or 'of no turn'}, but needs role and content, from "
                "and value, or a pair such as human and assistant"
            )
        if system := given.pop("system", None):
            yield {"role": "system", "content": system}
        yield {"role": "user", "content": given.pop(pair[0])}
        given.update(role="assistant", content=given.pop(pair[1]))
    yield given


def _message(number: int, turn: Message, dropped: Collection[str]) -> Message:
    speaker = turn.pop("role" if "role" in turn else "from")
    role = _ROLES.get(str(speaker).lower())
    if role is None:
        raise RecordError(f"turn {number} has the role {brief(speaker)}, not system, user, assistant or tool")
    content = turn.pop("content" if "content" in turn else "value", None)
    reasoning = next(filter(None, [turn.pop(key, None) for key in REASONING_KEYS]), "")
    calls = [call for key in ("tool_calls", "function_call") for call in _calls(number, turn.pop(key, None))]
    if role == _CALL:
        content, own_calls = _text_and_calls(number, content)
        calls += own_calls
    elif role == "tool" and isinstance(content, (dict, list)) and not _are_parts(content):
        content = json.dumps(content, ensure_ascii=False, default=str)
    elif _are_parts(content):
        parts = _parts(number, content, dropped)
        content, reasoning = "".join(parts["text"]), reasoning or "".join(parts["reasoning"])
        calls += [call for value in parts[_CALL] for call in _calls(number, value)]
    content = "" if content is None and (calls or reasoning) else content
    message = {
        "role": role,
        "content": as_text(f"content in turn {number}", content),
        **_weight(number, turn),
    }
    if reasoning:
        message.update(dict.fromkeys(REASONING_KEYS, as_text(f"reasoning in turn {number}", reasoning)))
    return {**message, **({"tool_calls": calls} if calls else {}), **turn}


def _weight(number: int, turn: Message) -> Message:
    """This takes the marks out of the turn."""
    marks = {key: parsed(turn.pop(key)) for key in _MARKS if key in turn}
    for key, mark in marks.items():
        if not (isinstance(mark, (int, float)) and mark >= 0):
            raise RecordError(f"{key} in turn {number} is {brief(mark)}, not true, false or a weight")
    if isinstance(turn.get("masked"), bool):
        marks["masked"] = not turn.pop("masked")
    return {WEIGHT: min(marks.values())} if marks else {}


def _continues(last: Message, call: Message) -> bool:
    """ms-swift gives each call a turn, and the mark of the first holds for those that follow it."""
    weight = last.get(WEIGHT, 1)
    is_alike = call.get(WEIGHT, weight if "tool_calls" in last else 1) == weight
    return last["role"] == "assistant" and is_alike and not call["content"] and "reasoning" not in call


def _are_parts(content: Any) -> bool:
    return isinstance(content, list) and all(isinstance(part, dict) and "type" in part for part in content)


def _parts(number: int, content: list[Message], dropped: Collection[str]) -> dict[str, list[Any]]:
    parts: dict[str, list[Any]] = {kind: [] for kind in _PARTS.values()}
    for part in content:
        kind = _PARTS.get(str(part["type"]))
        if kind is None:
            raise RecordError(
                f"turn {number} has a part of the type {brief(part['type'])}, which is not text"
            )
        if mark := next((m for m in _MARKS if m not in dropped and part.get(m) not in (None, 1)), None):
            raise RecordError(
                f"a part of turn {number} has {mark} {brief(part[mark])}, but answers are learned whole or not at "
                f"all; --drop {mark} ignores that mark"
            )
        value = next(
            (part[key] for key in ("text", "value", part["type"]) if part.get(key) is not None), None
        )
        parts[kind].append(value or part if kind == _CALL else as_text(f"{kind} in turn {number}", value))
    return parts


def _text_and_calls(number: int, content: Any) -> tuple[str, list[Message]]:
    """LLaMA-Factory lets reasoning stand before the JSON of a call, and tags round it."""
    text = ""
    if isinstance(content, str) and content.lstrip().startswith("<think>"):
        thought, end, content = content.partition("</think>")
        text = thought + end
    if isinstance(content, str) and content.lstrip().startswith("<tool_call>"):
        content = [piece for piece in _TAGGED_CALL.split(content) if piece.strip()]
    if calls := _calls(number, content):
        return text, calls
    raise RecordError(f"turn {number} has the role of a tool call, but holds none")


def _calls(number: int, value: Any) -> list[Message]:
    value = parsed(value) or []
    return [_call(number, parsed(call)) for call in (value if isinstance(value, list) else [value])]


def _call(number: int, call: Any) -> Message:
    function = parsed(call.get("function") or call) if isinstance(call, dict) else None
    if not (
        isinstance(function, dict) and isinstance(function.get("name"), str) and function["name"].strip()
    ):
        raise RecordError(
            f'turn {number} calls {brief(call)}, not an object like {{"name": ..., "arguments": ...}}'
        )
    given: Any = next(filter(None, map(function.get, _ARGUMENT_KEYS)), {})
    if not isinstance(arguments := parsed(given), dict):
        raise RecordError(f"turn {number} has the arguments {brief(given)}, which are not a JSON object")
    if not arguments and function.keys() - {"name", "id", "type", "index", *_ARGUMENT_KEYS}:
        raise RecordError(f"turn {number} calls {brief(function)}, whose arguments are not under arguments")
    id_ = {"id": call["id"]} if call.get("id") else {}
    return {**id_, "type": "function", "function": {"name": function["name"], "arguments": arguments}}
