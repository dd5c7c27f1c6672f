"""Records in the forms of Alpaca, ShareGPT, TRL and `messages`, as one kind of conversation."""

from __future__ import annotations

import ast
import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from mrtool._util.display import brief, listed
from mrtool.errors import Advice, DataError
from mrtool.model.chunks import Chunk
from mrtool.sources.text.chat.turns import REASONING_KEYS, WEIGHT, parsed, read_tool, read_turns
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
_THOUGHT_COLUMNS = ("reasoning_content", "reasoning", "thinking", "thought", "cot")
_MEDIA_COLUMNS = ("image", "images", "video", "videos", "audio", "audios")
_TEMPLATE_VARIABLES = "chat_template_kwargs"
_VERDICTS = {True: True, False: False, "true": True, "false": False, "1": True, "0": False}
_WITH_PAIRS = ("input", "context", "history")
RECORD_FORMS = "messages, conversations, or instruction and output"


class Conversation(NamedTuple):
    messages: Sequence[Message]
    tools: Tools
    answers: tuple[int, ...]
    """The places of the turns that are learned."""
    variables: Mapping[str, Any] | None = None
    """What the record gives the template, such as `enable_thinking`."""


@dataclass(frozen=True)
class ConversationForms:
    """Where a record may keep its conversation. Each record is read in the first form that it has."""

    turns: Sequence[str] = TURN_COLUMNS
    pairs: Sequence[tuple[str, str]] = PAIR_COLUMNS
    system: str | None = None
    """The prompt of conversations that have no system prompt of their own."""
    dropped: Sequence[str] = ()
    """The keys of turns that the user has set aside."""
    systems: Sequence[str] = _SYSTEM_COLUMNS
    thoughts: Sequence[str] = _THOUGHT_COLUMNS
    context: str | None = None
    """A column that joins the prompt, besides the usual ones."""
    verdicts: Sequence[str] = ()
    """The columns that say whether an answer is good, as for KTO."""
    skips: bool = False
    """Whether the user has chosen to leave out bad records."""
    lifts_tools: bool = True
    """Whether the tools that a turn lists become those of the conversation. GLM-4's template reads them in place."""

    @property
    def columns(self) -> list[str]:
        paired = [name for pair in self.pairs for name in pair]
        return [*self.turns, *paired, *_WITH_PAIRS, *self._with_all]

    @property
    def _with_all(self) -> list[str]:
        named = *self.systems, *self.thoughts, *filter(None, [self.context]), *self.verdicts
        return [*named, *_TOOL_COLUMNS, *_MEDIA_COLUMNS, _TEMPLATE_VARIABLES]

    def unread(self, sample: Chunk) -> set[str]:
        """The columns of these records that belong to another form than the one in which they are read."""
        read = set(self._with_all)
        known = replace(sample, columns={n: c for n, c in sample.columns.items() if n in self.columns})
        records = records_of(known)
        for record in records:
            forms = [*([name] for name in self.turns), *self.pairs]
            form = next((form for form in forms if all(name in record for name in form)), record)
            read.update(form, _WITH_PAIRS if len(form) > 1 else ())
        return {name for record in records for name in record} - read

    def fit(self, columns: Sequence[str]) -> bool:
        return any(name in columns for name in self.turns) or any(set(p) <= set(columns) for p in self.pairs)

    def read(self, record: Mapping[str, Any], *, is_prompt: bool = False) -> Conversation:
        """A prompt needs no answer, and one in a column of its own is passed over."""
        self._refuse_unlearnable(record)
        messages = self._messages(record, is_prompt)
        if self.context and self.context in record:
            _join_prompt(messages, as_text(self.context, record[self.context]))
        for name in self.thoughts:
            # A number or a flag under such a name is no reasoning.
            if isinstance(record.get(name), str) and not is_prompt:
                _add_reasoning(messages, name, as_text(name, record[name]))
        tools = self._tools(record, messages)
        prompts = [as_text(name, record[name]) for name in self.systems if name in record]
        own = "\n".join(dict.fromkeys(filter(None, prompts)))
        if messages and messages[0]["role"] == "system":
            if own and own not in messages[0]["content"]:
                raise RecordError(
                    "it has two system prompts, in a column and in a turn; --drop leaves the column out"
                )
        elif own or self.system:
            messages.insert(0, {"role": "system", "content": own or self.system})
        answers = tuple(n for n, m in enumerate(messages) if m["role"] == "assistant" and m.get(WEIGHT) != 0)
        if not (answers or is_prompt):
            raise RecordError("it has no turn of the assistant that is learned, so no label to learn from")
        variables = parsed(record.get(_TEMPLATE_VARIABLES) or {})
        if not isinstance(variables, dict):
            raise RecordError(f"{_TEMPLATE_VARIABLES} is {brief(variables)}, which is not an object")
        return Conversation(messages, tools or None, answers, variables)

    def _refuse_unlearnable(self, record: Mapping[str, Any]) -> None:
        for name in _MEDIA_COLUMNS:
            if name in record and parsed(record[name]):
                raise RecordError(
                    f"it has {name}, which a row of tokens cannot hold; --drop {name} would learn the text alone"
                )
        for name in self.verdicts:
            if verdict_of(record.get(name, True)) is False:
                if self.skips:
                    raise RecordError(f"its {name} marks the answer as a bad one")
                raise DataError(
                    f"Column {name} marks some answers as bad, as for KTO, and these must not be learned.",
                    Advice("To learn only the good answers", on_error="skip"),
                    Advice(f"If {name} means something else", drop=[*self.dropped, name]),
                )

    def _tools(self, record: Mapping[str, Any], messages: list[Message]) -> list[Message]:
        lists = [_list(name, record[name]) for name in _TOOL_COLUMNS if name in record]
        if self.lifts_tools and (in_turns := [m.pop("tools") for m in messages if "tools" in m]):
            lists += [own for own in (_list("tools", given) for given in in_turns) if own not in lists]
            messages[:] = [m for m in messages if m["content"] or m["role"] != "system"]
        return [read_tool(tool) for own in lists for tool in own]

    def _messages(self, record: Mapping[str, Any], is_prompt: bool) -> list[Message]:
        for column in self.turns:
            if column in record:
                return read_turns(_list(column, record[column]), self.dropped)
        for asked, answered in self.pairs:
            if asked in record and (is_prompt or answered in record):
                prompt = _prompt(record, asked, answered, self.dropped)
                turns = prompt if is_prompt else _with_answer(prompt, record, answered, self.dropped)
                return [*_history(record), *turns]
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
            if value == value  # NaN differs from itself.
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


def verdict_of(value: Any) -> bool | None:
    """Whether a label says that its answer is good, if it says either."""
    key = value.lower() if isinstance(value, str) else value
    return _VERDICTS.get(key) if isinstance(key, (str, int, float)) else None


def _prompt(record: Mapping[str, Any], asked: str, answered: str, dropped: Sequence[str]) -> list[Message]:
    given = _list(asked, record[asked]) if asked in TURN_COLUMNS else record[asked]
    extra = [
        as_text(n, record[n]) for n in ("input", "context") if n in record and n not in (asked, answered)
    ]
    if (turns := _turns(given, dropped)) is None:
        return [{"role": "user", "content": "\n".join(filter(None, [as_text(asked, given), *extra]))}]
    for text in extra:
        _join_prompt(turns, text)
    return turns


def _with_answer(
    prompt: list[Message], record: Mapping[str, Any], answered: str, dropped: Sequence[str]
) -> list[Message]:
    """In TRL either side may be a list of turns, and no turn of the prompt is learned."""
    given = record[answered]
    is_turn = isinstance(given, dict) and ("role" in given or "from" in given)
    answer = _turns([given] if is_turn else given, dropped)
    if answer is None:
        answer = [{"role": "assistant", "content": as_text(answered, given)}]
    # Sets of preferences repeat the prompt at the start of each answer.
    if answer[: len(prompt)] == prompt:
        answer = answer[len(prompt) :]
    elif len(prompt) == 1 and prompt[0] in answer:
        place = answer.index(prompt[0]) + 1
        prompt, answer = answer[:place], answer[place:]
    return [*({**m, WEIGHT: 0} if m["role"] == "assistant" else m for m in prompt), *answer]


def _join_prompt(messages: list[Message], text: str) -> None:
    question = next((m for m in reversed(messages) if m["role"] == "user"), None)
    if question is None:
        raise RecordError("it has a context, but no turn of the user that this could join")
    if not question["content"].endswith(text):
        question["content"] += f"\n{text}"


def _add_reasoning(messages: list[Message], column: str, text: str) -> None:
    answer = next((m for m in reversed(messages) if m["role"] == "assistant"), None)
    if answer is None or text.strip() in answer["content"] + answer.get("reasoning", ""):
        return
    if "reasoning" in answer or "</think>" in answer["content"]:
        raise RecordError(f"its answer has other reasoning than {column}; --drop {column} leaves that out")
    answer.update(dict.fromkeys(REASONING_KEYS, text))


def _turns(value: Any, dropped: Sequence[str]) -> list[Message] | None:
    """Text is never taken for turns, even if it is their JSON: a model may well be taught to write that."""
    is_turns = isinstance(value, list) and value and isinstance(value[0], dict)
    return read_turns(value, dropped) if is_turns else None


def _list(column: str, value: Any) -> list[Any]:
    items = [] if isinstance(value, str) and not value else parsed(value)
    if isinstance(items, str) and len(items) <= MAX_CHARACTERS:
        # In a cell of CSV or xlsx, pandas writes a list as Python prints it.
        with suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
            items = json.loads(json.dumps(ast.literal_eval(items)))
    if not isinstance(items, list):
        raise RecordError(f"{column} is {brief(value)}, which is not a list")
    return items
