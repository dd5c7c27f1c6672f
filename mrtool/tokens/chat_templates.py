"""Finding a model's chat templates, and rendering messages with one."""

from __future__ import annotations

import datetime
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple, Optional

from mrtool._util.display import MIB, listed
from mrtool._util.files import PathLike, read_small_text
from mrtool.errors import DataError, UsageError
from mrtool.tokens.files import read_settings, token_text
from mrtool.tokens.sandbox import GENERATION_TAG, compiled, untagged
from mrtool.tokens.tokenizer import Tokenizer

Message = dict[str, Any]
Tools = Optional[Sequence[Any]]

NO_TEMPLATE = "none"
_BUILT_IN = {
    "chatml": (
        "{% if tools %}"
        "{% set listing = '<tools>\\n' + tools | map('tojson') | join('\\n') + '\\n</tools>' %}"
        "{{ '<|im_start|>system\\n' + listing + '<|im_end|>\\n' if messages[0].role != 'system' }}"
        "{% endif %}"
        "{% for message in messages %}"
        "{{ '<|im_start|>' + message.role + '\\n' }}"
        "{{ '<think>\\n' + message.reasoning_content + '\\n</think>\\n\\n' if message.reasoning_content }}"
        "{{ message.content }}"
        "{{ '\\n\\n' + listing if tools and loop.first and message.role == 'system' }}"
        "{% for call in message.tool_calls or () %}"
        "{{ '\\n' if message.content or not loop.first }}"
        "{{ '<tool_call>\\n' + call.function | tojson + '\\n</tool_call>' }}"
        "{% endfor %}"
        "{{ '<|im_end|>\\n' }}"
        "{% endfor %}"
        "{{ '<|im_start|>assistant\\n' if add_generation_prompt }}"
    ),
    NO_TEMPLATE: (
        "{% for message in messages %}"
        "{{ message.content }}{{ eos_token if message.role == 'assistant' and not loop.last }}"
        "{% endfor %}"
    ),
}
_CALL = {"type": "function", "function": {"name": "f_9137", "arguments": {"key": "v_9137"}}}
_CALLING: tuple[Message, ...] = (
    {"role": "user", "content": "Q"},
    {"role": "assistant", "content": "", "tool_calls": [_CALL]},
    {"role": "tool", "content": "R"},
)


class TemplateError(DataError):
    """A template fails on one conversation. The message is a clause with no full stop."""


class CallStyle(NamedTuple):
    """How a template wants tools and calls. By default they are as OpenAI has them, with objects as arguments."""

    needs_ids: bool = False
    is_flat: bool = False
    has_json_arguments: bool = False

    def applied(self, messages: Sequence[Message], tools: Tools) -> tuple[Sequence[Message], Tools]:
        if not any(self):
            return messages, tools
        flat_tools = tools and [tool.get("function", tool) for tool in tools]
        return list(self._messages(messages)), flat_tools if self.is_flat else tools

    def _messages(self, messages: Sequence[Message]) -> Iterator[Message]:
        unanswered: list[str] = []
        for place, message in enumerate(messages):
            if "tool_calls" in message:
                # Mistral's templates take only ids of nine letters and digits.
                calls = [self._call(c, f"c{place:04}{n:04}") for n, c in enumerate(message["tool_calls"])]
                message, unanswered = {**message, "tool_calls": calls}, [call.get("id") for call in calls]
            elif self.needs_ids and message["role"] == "tool" and unanswered:
                message = {"tool_call_id": unanswered.pop(0), **message}
            yield message

    def _call(self, call: Message, spare_id: str) -> Any:
        rest, function = ({"id": spare_id, **call} if self.needs_ids else dict(call)), call["function"]
        if self.has_json_arguments:
            function = {**function, "arguments": json.dumps(function["arguments"], ensure_ascii=False)}
        if self.is_flat:
            return {**function, **({"id": rest["id"]} if "id" in rest else {})}
        return {**rest, "function": function}


@dataclass(frozen=True, eq=False)
class ChatTemplate:
    name: str
    """It follows `the chat template` in a message."""
    source: str
    variables: Mapping[str, Any]
    """The special tokens, under names such as `eos_token`, and what a record adds."""
    markers: tuple[str, ...]
    """All special tokens, any of which may end a turn."""
    today: datetime.date | None
    """It is set if the template writes the date, so that all rows have the same one."""

    @classmethod
    def open(cls, name: str, source: str, tokenizer: Tokenizer) -> ChatTemplate:
        compiled(source)
        config, backend = tokenizer.config(), tokenizer.backend
        variables = {
            key: text for key in config if key.endswith("_token") and (text := token_text(config[key]))
        }
        for role, id_ in tokenizer.ids.items():
            if id_ < backend.size:
                variables[f"{role}_token"] = backend.decode([id_])
        for role in ("bos", "eos"):
            if f"{role}_token" in source:
                tokenizer.required_id(role, "fill in the chat template")
        markers = {*backend.markers, *filter(None, [variables.get("eos_token")])}
        today = datetime.date.today() if "strftime_now" in source else None
        return cls(name, source, variables, tuple(sorted(markers, key=lambda m: (-len(m), m))), today)

    @cached_property
    def words(self) -> frozenset[str]:
        """A template cannot read a key, or tell a role, whose name is not among these."""
        return frozenset(re.findall(r"\w+", self.source))

    @cached_property
    def is_tagged(self) -> bool:
        return bool(GENERATION_TAG.search(self.source))

    @cached_property
    def stop_marker(self) -> str | None:
        """The special token straight after an answer that a question follows. In GLM-4 it opens that question."""
        turns = [("user", "Q"), ("assistant", "a_9137"), ("user", "R")]
        with suppress(TemplateError):
            text = untagged(self.text([{"role": role, "content": said} for role, said in turns], None))
            return next(filter(text.partition("a_9137")[2].lstrip().startswith, self.markers), None)
        return None

    @cached_property
    def call_stop_marker(self) -> str | None:
        """The special token straight after a call that is answered. In GLM-4 it opens the tool's turn."""
        with suppress(TemplateError):
            called, answered = (
                untagged(self.text(*self.adapted(_CALLING[:count], None))).rstrip() for count in (2, 3)
            )
            rest = answered[len(called) :].lstrip() if answered.startswith(called) else ""
            return next(filter(rest.startswith, self.markers), None)
        return None

    @cached_property
    def reads_tools_of_turns(self) -> bool:
        return bool(re.search(r"""\w(\.|\[['"]|\.get\(['"])tools\b""", self.source))

    def given(self, variables: Mapping[str, Any]) -> ChatTemplate:
        """The template with further variables. Equal ones give the same object, which keeps what it has learned."""
        return _with_variables(self, json.dumps(variables, sort_keys=True, default=str))

    def text(self, messages: Sequence[Message], tools: Tools, prompting: bool = False) -> str:
        """The messages and tools are those that `adapted` gave."""
        dated = {"strftime_now": self.today.strftime} if self.today else {}
        given = {"messages": messages, "tools": tools, "documents": None, "add_generation_prompt": prompting}
        try:
            text: str = compiled(self.source).render({**self.variables, **dated, **given})
            text.encode()
        # A template is a program, and may fail in any way.
        except Exception as error:
            reason = str(error).rstrip(".")[:300]
            raise TemplateError(f"the chat template {self.name} fails on it: {reason}") from None
        return text

    def adapted(self, messages: Sequence[Message], tools: Tools) -> tuple[Sequence[Message], Tools]:
        """A conversation in OpenAI's form, with objects as arguments, in the form that this template reads."""
        if self._says_observation:
            messages = [{**m, "role": "observation"} if m["role"] == "tool" else m for m in messages]
        return self._call_style.applied(messages, tools)

    @cached_property
    def _says_observation(self) -> bool:
        """GLM-4 has this name for a tool's role, and its template makes a special token of any role."""
        makes_token = "<|{{" in self.source and "<|observation|>" in self.markers
        return "tool" not in self.words and (makes_token or "observation" in self.words)

    @cached_property
    def _call_style(self) -> CallStyle:
        """The plainest style in which the template writes a call. No template declares it, so each is tried."""
        parameters = {"type": "object", "properties": {"key": {"type": "string", "description": "K"}}}
        tool = {"type": "function", "function": {"name": "f", "description": "F", "parameters": parameters}}
        texts = {}
        for style in map(CallStyle._make, product((False, True), repeat=3)):
            with suppress(TemplateError):
                texts[style] = self.text(*style.applied(_CALLING, [tool]))
        writing = [style for style, text in texts.items() if "f_9137" in text and "v_9137" in text]
        # A template that expects JSON writes an object as Python does.
        return min(writing, key=lambda style: "{'key'" in texts[style], default=CallStyle())


@lru_cache(maxsize=32)
def _with_variables(template: ChatTemplate, variables: str) -> ChatTemplate:
    return replace(template, variables={**template.variables, **json.loads(variables)})


def template_sources(given: PathLike | None, tokenizer: Tokenizer) -> dict[str, tuple[str, str]]:
    """The name and source of the template for `default` and for `tool_use`, of those that there are."""
    owner, named = f"of {tokenizer.name}", _named(tokenizer.config())
    if isinstance(given, str) and (source := _BUILT_IN.get(given) or named.get(given)):
        return {"default": (given, source)}
    if isinstance(given, str) and ("{%" in given or "{{" in given):
        return {"default": ("that was given", given)}
    if given is not None:
        path = Path(given)
        if not path.is_file():
            raise DataError(
                f"The chat template {path} does not exist. Give a Jinja file, or {listed([*named, *_BUILT_IN])}."
            )
        if path.suffix.lower() != ".json":
            return {"default": (path.name, read_small_text(path, MIB))}
        owner, named = f"of {path.name}", _named(read_settings(path))
    if named and "default" not in named and "tool_use" not in named:
        raise UsageError(
            f"No chat template {owner} is the default. Give --chat-template one of {listed(named)}."
        )
    names = {"default": owner, "tool_use": f"tool_use {owner}"}
    return {use: (name, named[use]) for use, name in names.items() if use in named}


def _named(config: Mapping[str, Any]) -> dict[str, str]:
    """A config holds one template, a list of named ones, or a map of them."""
    found = config.get("chat_template")
    if isinstance(found, list):
        found = {str(entry.get("name")): entry.get("template") for entry in found if isinstance(entry, dict)}
    named = found if isinstance(found, dict) else {"default": found}
    return {name: source for name, source in named.items() if isinstance(source, str) and source}
