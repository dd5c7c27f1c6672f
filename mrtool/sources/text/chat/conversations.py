"""Records in the forms of Alpaca, ShareGPT and `messages`, as one kind of conversation."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from mrtool._util.display import brief, listed
from mrtool.sources.text.columns import as_text
from mrtool.sources.text.sequences import RecordError

Message = dict[str, Any]

TURN_COLUMNS = ("messages", "conversations", "conversation")
PAIR_COLUMNS = (("instruction", "output"), ("instruction", "response"), ("prompt", "completion"),
                ("prompt", "response"), ("query", "response"), ("question", "answer"))  # fmt: skip
RECORD_FORMS = "messages, conversations, or instruction and output"

_ROLES = {
    **{
        role: role for role in ("system", "developer", "user", "assistant", "tool", "function", "observation")
    },
    "human": "user",
    **dict.fromkeys(("gpt", "chatgpt", "bot", "bing", "bard", "model", "function_call"), "assistant"),
}


@dataclass(frozen=True)
class Conversation:
    messages: Sequence[Message]
    tools: Sequence[Any] | None

    @property
    def answers(self) -> list[int]:
        """The places of the turns that are learned. A `weight` of 0 takes one out."""
        return [n for n, m in enumerate(self.messages) if m["role"] == "assistant" and m.get("weight") != 0]


@dataclass(frozen=True)
class ConversationForms:
    """Where a record may keep its conversation. Each record is read in the first form that it has."""

    turns: Sequence[str] = TURN_COLUMNS
    pairs: Sequence[tuple[str, str]] = PAIR_COLUMNS
    system: str | None = None
    """For conversations that have no system prompt of their own."""

    @property
    def columns(self) -> list[str]:
        paired = [name for pair in self.pairs for name in pair]
        return [*self.turns, *paired, "input", "context", "history", "system", "tools"]

    def fit(self, columns: Sequence[str]) -> bool:
        return any(name in columns for name in self.turns) or any(set(p) <= set(columns) for p in self.pairs)

    def read(self, record: Mapping[str, Any]) -> Conversation:
        messages = self._messages(record)
        system = as_text("system", record.get("system", "")) or self.system
        if system and not (messages and messages[0]["role"] == "system"):
            messages.insert(0, {"role": "system", "content": system})
        conversation = Conversation(messages, _list("tools", record.get("tools", "")) or None)
        if not conversation.answers:
            raise RecordError("it has no turn of the assistant, so no label to learn from")
        return conversation

    def _messages(self, record: Mapping[str, Any]) -> list[Message]:
        for column in self.turns:
            if column in record:
                return [_message(n, turn) for n, turn in enumerate(_list(column, record[column]), 1)]
        for asked, answered in self.pairs:
            if asked in record and answered in record:
                return _exchanges(record, asked, answered)
        for asked, answered in self.pairs:
            if asked in record or answered in record:
                raise RecordError(f"it has no {answered if asked in record else asked}")
        raise RecordError(
            f"it has no {listed([*self.turns, *dict.fromkeys(asked for asked, _ in self.pairs)])}"
        )


def _exchanges(record: Mapping[str, Any], asked: str, answered: str) -> list[Message]:
    extra = ("input", "context") if asked == "instruction" else ()
    prompt = "\n".join(filter(None, (as_text(name, record.get(name, "")) for name in (asked, *extra))))
    messages = []
    for pair in (*_list("history", record.get("history", "")), [prompt, as_text(answered, record[answered])]):
        if not isinstance(pair, list) or len(pair) != 2:
            raise RecordError(f"history holds {brief(pair)}, which is not a pair of question and answer")
        messages += [
            {"role": r, "content": as_text("history", t)} for r, t in zip(("user", "assistant"), pair)
        ]
    return messages


def _list(column: str, value: Any) -> list[Any]:
    """CSV, and many sets in other formats too, hold a list as its JSON."""
    try:
        parsed = json.loads(value or "[]", strict=False) if isinstance(value, str) else value
    except (ValueError, RecursionError):
        parsed = None
    if not isinstance(parsed, list):
        raise RecordError(f"{column} is {brief(value)}, which is not a list")
    return parsed


def _message(number: int, turn: Any) -> Message:
    if not isinstance(turn, dict):
        raise RecordError(
            f'turn {number} is {brief(turn)}, not an object like {{"role": ..., "content": ...}}'
        )
    # Parquet gives every turn the keys of all, with nulls, and templates ask which keys there are.
    message = {key: value for key, value in turn.items() if value is not None}
    speaker = message.pop("from", None)
    given = message.get("role", speaker)
    role = "tool" if speaker == "observation" else _ROLES.get(str(given).lower())
    if role is None:
        raise RecordError(f"turn {number} has the role {brief(given)}, not system, user, assistant or tool")
    content = message.get("content", message.pop("value", "" if message.get("tool_calls") else None))
    if isinstance(content, list) and all(isinstance(p, dict) and p.get("type") == "text" for p in content):
        content = "".join(as_text(f"text in turn {number}", part.get("text")) for part in content)
    return {**message, "role": role, "content": as_text(f"content in turn {number}", content)}
