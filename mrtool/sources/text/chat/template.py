"""Rendering a chat template in Jinja's sandbox, and finding the assistant's turns in the result."""

from __future__ import annotations

import datetime
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate
from pathlib import Path
from typing import Any, NoReturn

from mrtool._util.display import MIB, brief
from mrtool._util.files import PathLike, read_small_text
from mrtool.errors import DataError, UsageError, require
from mrtool.sources.text.chat.conversations import Conversation, Message
from mrtool.sources.text.sequences import RecordError
from mrtool.tokens.files import read_settings, token_text
from mrtool.tokens.tokenizer import Tokenizer

Span = tuple[int, int]

CHATML = (
    "{% for message in messages %}"
    "{{ '<|im_start|>' + message.role + '\\n' + message.content + '<|im_end|>\\n' }}"
    "{% endfor %}"
    "{% if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}"
)

# Unicode keeps these code points for a program's own use, so no text should hold them.
_OPEN, _CLOSE, _STAND_IN = "\ufdd0", "\ufdd1", "\ufdd2"
_GENERATION_TAG = re.compile(r"(\{%[-+]?\s*)(end)?generation(\s*[-+]?%\})")


@dataclass(frozen=True)
class Rendered:
    """A conversation as text, and the characters that are learned."""

    text: str
    spans: list[Span]
    lacks_end: bool = False
    """Whether the text stops within the last answer, with no token to end it."""


@dataclass(frozen=True)
class ChatTemplate:
    source: str
    variables: Mapping[str, str]
    """The special tokens, under names such as `eos_token`."""
    markers: tuple[str, ...]
    """All special tokens, any of which may end a turn."""
    today: datetime.date | None
    """Set if the template writes the date, so that all rows have the same one."""

    @classmethod
    def open(cls, given: PathLike | None, tokenizer: Tokenizer) -> ChatTemplate:
        """The tokenizer's own, or that of a file, or `chatml`, or a template's text."""
        config, backend = tokenizer.config(), tokenizer.backend
        source = _chosen(config, tokenizer.name) if given is None else _given(given)
        _compile(source)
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
        return cls(source, variables, tuple(sorted(markers, key=lambda m: (-len(m), m))), today)

    def render(self, conversation: Conversation) -> Rendered:
        text = self._text(conversation.messages, conversation)
        if _GENERATION_TAG.search(self.source):
            return _tagged(text, conversation)
        spans, lacks_end = [], False
        for place in conversation.answers:
            start, stop = self._by_growth(conversation, place, text) or self._by_stand_in(
                conversation, place, text
            )
            # A model must learn to stop. In GLM-4, say, that is the token that opens the next turn.
            if not text[start:stop].rstrip().endswith(self.markers):
                following = len(text) - len(text[stop:].lstrip())
                marker = next((m for m in self.markers if text.startswith(m, following)), None)
                stop = following + len(marker) if marker else stop
                lacks_end = not marker and following == len(text)
            spans.append((start, len(text) if lacks_end else stop))
        return Rendered(text, spans, lacks_end)

    def _by_growth(self, conversation: Conversation, place: int, text: str) -> Span | None:
        """What the turn adds to the prompt that asks for it, if both stand unchanged in the whole."""
        if not place or "add_generation_prompt" not in self.source:
            return None
        messages = conversation.messages
        prompt = self._text(messages[:place], conversation, prompting=True)
        answered = text if place + 1 == len(messages) else self._text(messages[: place + 1], conversation)
        is_growth = len(prompt) < len(answered) and answered.startswith(prompt) and text.startswith(answered)
        return (len(prompt), len(answered)) if is_growth else None

    def _by_stand_in(self, conversation: Conversation, place: int, text: str) -> Span:
        """What changes when the turn says something else."""
        messages = list(conversation.messages)
        messages[place] = {"role": "assistant", "content": _STAND_IN}
        before, found, after = self._text(messages, conversation).partition(_STAND_IN)
        if not (found and text.startswith(before) and text[len(before) :].endswith(after)):
            raise RecordError(
                f"it is not clear where the chat template puts turn {place + 1}; give a --chat-template that "
                "has the assistant's text between {% generation %} and {% endgeneration %}"
            )
        return len(before), len(text) - len(after)

    def _text(self, messages: Sequence[Message], conversation: Conversation, prompting: bool = False) -> str:
        dated = {"strftime_now": self.today.strftime} if self.today else {}
        template = _compile(self.source)
        try:
            text: str = template.render(
                messages=messages,
                tools=conversation.tools,
                documents=None,
                add_generation_prompt=prompting,
                **self.variables,
                **dated,
            )
            text.encode()
        # A template is a program, and may fail in any way.
        except Exception as error:
            raise RecordError(f"the chat template fails on it: {str(error).rstrip('.')[:300]}") from None
        return text


def _tagged(marked: str, conversation: Conversation) -> Rendered:
    """The template has marked what is learned."""
    parts = re.split(f"([{_OPEN}{_CLOSE}])", marked)
    texts, marks = parts[::2], "".join(parts[1::2])
    if marks != (_OPEN + _CLOSE) * (len(marks) // 2):
        raise RecordError(
            "the chat template's generation tags are nested, or the text holds U+FDD0 or U+FDD1"
        )
    ends = list(accumulate(map(len, texts)))
    spans = list(zip(ends[::2], ends[1::2]))
    turns = [n for n, message in enumerate(conversation.messages) if message["role"] == "assistant"]
    if turns != conversation.answers:
        if len(turns) != len(spans):
            raise RecordError("a turn has the weight 0, but the chat template does not mark one span a turn")
        spans = [span for place, span in zip(turns, spans) if place in conversation.answers]
    return Rendered("".join(texts), spans)


def _chosen(config: Mapping[str, Any], owner: object) -> str:
    template = config.get("chat_template")
    if isinstance(template, dict):
        template = template.get("default")
    if isinstance(template, list):
        named = {entry.get("name"): entry.get("template") for entry in template if isinstance(entry, dict)}
        template = named.get("default")
    if not isinstance(template, str) or not template:
        raise UsageError(f"{owner} has no chat template. Give --chat-template a Jinja file, or chatml.")
    return template


def _given(spec: PathLike) -> str:
    if spec == "chatml":
        return CHATML
    if isinstance(spec, str) and ("{%" in spec or "{{" in spec):
        return spec
    path = Path(spec)
    if not path.is_file():
        raise DataError(f"The chat template {path} does not exist. Give a Jinja file, or chatml.")
    if path.suffix.lower() == ".json":
        return _chosen(read_settings(path), path)
    return read_small_text(path, MIB)


@lru_cache(maxsize=4)
def _compile(source: str) -> Any:
    """With the settings, filters and functions that templates on the Hugging Face Hub count on."""
    jinja, sandbox = require("jinja2", "text"), require("jinja2.sandbox", "text")
    environment = sandbox.ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
    )
    environment.filters.update(tojson=_to_json, generation=lambda text: f"{_OPEN}{text}{_CLOSE}")
    environment.globals["raise_exception"] = _refuse
    as_filters = _GENERATION_TAG.sub(
        lambda m: f"{m[1]}{'endfilter' if m[2] else 'filter generation'}{m[3]}", source
    )
    try:
        return environment.from_string(as_filters)
    except jinja.TemplateSyntaxError as error:
        raise DataError(
            f"The chat template {brief(source)} is not valid Jinja, at line {error.lineno}: {error.message}"
        ) from None


def _to_json(value: Any, ensure_ascii: bool = False, **options: Any) -> str:
    """Jinja's own filter escapes for HTML and sorts keys."""
    allowed = {key: options[key] for key in ("indent", "separators", "sort_keys") if key in options}
    return json.dumps(value, ensure_ascii=ensure_ascii, **allowed)


def _refuse(message: str) -> NoReturn:
    raise RecordError(message)
