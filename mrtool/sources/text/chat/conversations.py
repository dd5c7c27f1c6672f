"""Records in the forms of Alpaca, ShareGPT, TRL and `messages`, as one kind of conversation."""

from __future__ import annotations

import ast
import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from mrtool._util.display import brief, listed
from mrtool.model.chunks import Chunk
from mrtool.sources.text.chat.turns import WEIGHT, parsed, read_tool, read_turns
from mrtool.sources.text.columns import as_text
from mrtool.sources.text.sequences import RecordError
from mrtool.tokens.chat_templates import Message, Tools
from mrtool.tokens.long_texts import MAX_CHARACTERS

TURN_COLUMNS = ("messages", "conversations", "conversation")
COMPLETION_COLUMNS = ("prompt", "completion")
PAIR_COLUMNS = (("instruction", "output"), ("instruction", "response"), COMPLETION_COLUMNS,
                ("prompt", "response"), ("query", "response"), ("question", "answer"),
                ("prompt", "answer"))  # fmt: skip
_TOOL_COLUMNS = ("tools", "functions")
_SYSTEM_COLUMNS = ("system", "system_prompt")
_WITH_PAIRS = ("input", "context", "history")
RECORD_FORMS = "messages, conversations, or instruction and output"


class Conversation(NamedTuple):
    messages: Sequence[Message]
    tools: Tools
    answers: tuple[int, ...]
    """The places of the turns that are learned."""


@dataclass(frozen=True)
class ConversationForms:
    """Where a record may keep its conversation. Each record is read in the first form that it has."""

    turns: Sequence[str] = TURN_COLUMNS
    pairs: Sequence[tuple[str, str]] = PAIR_COLUMNS
    system: str | None = None
    """The prompt of conversations that have no system prompt of their own."""
    dropped: Sequence[str] = ()
    """The keys of turns that the user has set aside."""

    @property
    def columns(self) -> list[str]:
        paired = [name for pair in self.pairs for name in pair]
        return [*self.turns, *paired, *_WITH_PAIRS, *_SYSTEM_COLUMNS, *_TOOL_COLUMNS]

    def unread(self, sample: Chunk) -> set[str]:
        """The columns of these records that belong to another form than the one in which they are read."""
        read = {*_SYSTEM_COLUMNS, *_TOOL_COLUMNS}
        known = replace(sample, columns={n: c for n, c in sample.columns.items() if n in self.columns})
        records = records_of(known)
        for record in records:
            forms = [*([name] for name in self.turns), *self.pairs]
            form = next((form for form in forms if all(name in record for name in form)), record)
            read.update(form, _WITH_PAIRS if len(form) > 1 else ())
        return {name for record in records for name in record} - read

    def fit(self, columns: Sequence[str]) -> bool:
        return any(name in columns for name in self.turns) or any(set(p) <= set(columns) for p in self.pairs)

    def read(self, record: Mapping[str, Any]) -> Conversation:
        messages = self._messages(record)
        own = "\n".join(
            dict.fromkeys(filter(None, (as_text(name, record.get(name, "")) for name in _SYSTEM_COLUMNS)))
        )
        if (own or self.system) and not (messages and messages[0]["role"] == "system"):
            messages.insert(0, {"role": "system", "content": own or self.system})
        tools = [
            read_tool(tool) for name in _TOOL_COLUMNS if name in record for tool in _list(name, record[name])
        ]
        answers = tuple(n for n, m in enumerate(messages) if m["role"] == "assistant" and m.get(WEIGHT) != 0)
        if not answers:
            raise RecordError("it has no turn of the assistant that is learned, so no label to learn from")
        return Conversation(messages, tools or None, answers)

    def _messages(self, record: Mapping[str, Any]) -> list[Message]:
        for column in self.turns:
            if column in record:
                return read_turns(_list(column, record[column]), self.dropped)
        for asked, answered in self.pairs:
            if asked in record and answered in record:
                return [*_history(record), *_exchange(record, asked, answered)]
        for asked, answered in self.pairs:
            if asked in record or answered in record:
                raise RecordError(f"it has no {answered if asked in record else asked}")
        raise RecordError(
            f"it has no {listed([*self.turns, *dict.fromkeys(asked for asked, _ in self.pairs)])}"
        )


def records_of(chunk: Chunk) -> list[dict[str, Any]]:
    """Each record without what it lacks, which pandas writes as NaN and Arrow as null."""
    united = {name for name, column in chunk.columns.items() if hasattr(column, "to_pylist")}
    return [
        {
            name: _without_nulls(value) if name in united else value
            for name, value in row.items()
            if value == value
        }
        for row in chunk.rows()
    ]


def _without_nulls(value: Any) -> Any:
    """Arrow gives each object the keys of all, so a call would gain the arguments of every other tool."""
    if isinstance(value, list):
        is_map = value and isinstance(value[0], tuple)
        return _without_nulls(dict(value)) if is_map else [_without_nulls(item) for item in value]
    if isinstance(value, dict):
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    return value


def _history(record: Mapping[str, Any]) -> list[Message]:
    messages = []
    for pair in _list("history", record.get("history", [])):
        if not isinstance(pair, list) or len(pair) != 2:
            raise RecordError(f"history holds {brief(pair)}, which is not a pair of question and answer")
        messages += [
            {"role": r, "content": as_text("history", t)} for r, t in zip(("user", "assistant"), pair)
        ]
    return messages


def _exchange(record: Mapping[str, Any], asked: str, answered: str) -> list[Message]:
    """In TRL either side may be a list of turns, and no turn of the prompt is learned."""
    prompt, answer = (_turns(record[name]) for name in (asked, answered))
    if prompt is None:
        extra = [name for name in ("input", "context") if name not in (asked, answered)]
        text = "\n".join(filter(None, (as_text(name, record.get(name, "")) for name in (asked, *extra))))
        prompt = [{"role": "user", "content": text}]
    if answer is None:
        answer = [{"role": "assistant", "content": as_text(answered, record[answered])}]
    # Sets of preferences repeat the prompt at the start of each answer.
    answer = answer[len(prompt) :] if answer[: len(prompt)] == prompt else answer
    return [*({**m, WEIGHT: 0} if m["role"] == "assistant" else m for m in prompt), *answer]


def _turns(value: Any) -> list[Message] | None:
    """Text is never taken for turns, even if it is their JSON: a model may well be taught to write that."""
    return read_turns(value) if isinstance(value, list) and value and isinstance(value[0], dict) else None


def _list(column: str, value: Any) -> list[Any]:
    items = [] if isinstance(value, str) and not value else parsed(value)
    if isinstance(items, str) and len(items) <= MAX_CHARACTERS:
        # In a cell of CSV or xlsx, pandas writes a list as Python prints it.
        with suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
            items = json.loads(json.dumps(ast.literal_eval(items)))
    if not isinstance(items, list):
        raise RecordError(f"{column} is {brief(value)}, which is not a list")
    return items
