"""Telling which parts of a conversation a template writes, by a tracer at the end of each part.

Looking for the part alone would not do: a short answer stands in the prompt too, and each template has its own
way to write a call.
"""

from __future__ import annotations

import json
import re
from typing import Any, NamedTuple

from mrtool.sources.text.chat.conversations import Conversation
from mrtool.sources.text.chat.turns import REASONING_KEYS
from mrtool.tokens.chat_templates import Message

TEXT, REASONING, CALLS = KINDS = ("text", "reasoning", "tool-calls")
TOOLS = "tools"
# No filter of a template escapes these characters, trims them or changes their case.
TRACER = re.compile(r"_80417\d+_")


class TracedPart(NamedTuple):
    place: int
    """The place of the part's turn, or -1 for a tool's description."""
    kind: str
    text: str
    """What the template must write, with the tracer at its end."""
    tracer: str

    def is_in(self, text: str) -> bool:
        """Some templates write text as a string of JSON."""
        return self.text in text or json.dumps(self.text, ensure_ascii=False)[1:-1] in text


class Tracing:
    """A copy of a conversation with tracers in it, and the parts that they follow."""

    def __init__(self, conversation: Conversation) -> None:
        self.parts: list[TracedPart] = []
        self.tools = conversation.tools and [self._tool(tool) for tool in conversation.tools]
        self.messages = [self._message(place, message) for place, message in enumerate(conversation.messages)]

    def _traced(self, place: int, kind: str, text: str, is_literal: bool = True) -> str:
        # Qwen3 tells a tool's answer from a question by this ending.
        body = text.rstrip().removesuffix("</tool_response>").rstrip()
        if not body:
            return text
        tracer = f"_80417{len(self.parts)}_"
        self.parts.append(TracedPart(place, kind, body.lstrip() + tracer if is_literal else tracer, tracer))
        return body + tracer + text[len(body) :]

    def _tool(self, tool: Message) -> Message:
        function = tool.get("function")
        if not (isinstance(function, dict) and isinstance(function.get("name"), str)):
            return tool
        return {**tool, "function": {**function, "name": self._traced(-1, TOOLS, function["name"], False)}}

    def _message(self, place: int, message: Message) -> Message:
        traced = dict(message)
        if reasoning := next(filter(None, map(message.get, REASONING_KEYS)), None):
            reasoning = self._traced(place, REASONING, reasoning)
            traced.update({key: reasoning for key in REASONING_KEYS if key in message})
        content, lead = message["content"], ""
        if message["role"] == "assistant" and "</think>" in content:
            thought, end, content = content.partition("</think>")
            before, start, thought = thought.rpartition("<think>")
            lead = self._traced(place, TEXT, before) + start + self._traced(place, REASONING, thought) + end
        traced["content"] = lead + self._traced(place, TEXT, content)
        if "tool_calls" in message:
            traced["tool_calls"] = [self._call(place, call) for call in message["tool_calls"]]
        return traced

    def _call(self, place: int, call: Message) -> Message:
        name = self._traced(place, CALLS, call["function"]["name"], False)
        arguments: dict[str, Any] = {}
        for key, value in call["function"]["arguments"].items():
            if isinstance(value, str) and value.strip():
                arguments[key] = self._traced(place, CALLS, value, False)
            else:
                arguments[self._traced(place, CALLS, str(key), False)] = value
        return {**call, "function": {"name": name, "arguments": arguments}}
