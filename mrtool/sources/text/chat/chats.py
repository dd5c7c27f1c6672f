"""Records of conversations as sequences of tokens with labels."""

from __future__ import annotations

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from mrtool._util.display import brief, listed
from mrtool._util.files import PathLike
from mrtool.checks.pieces import why_values_matter
from mrtool.errors import Advice, DataError, UsageError
from mrtool.model.chunks import Chunk
from mrtool.model.contracts import CONVERSATIONS
from mrtool.model.metadata import Settings
from mrtool.model.ragged import Array
from mrtool.model.roles import IGNORED, LABELS
from mrtool.sources.text.chat.conversations import Conversation, ConversationForms, records_of
from mrtool.sources.text.chat.labels import ids_and_labels
from mrtool.sources.text.chat.rendering import EMPTY_ANSWERS, ENDS_ADDED, LOST_PROMPTS, Rendered, render
from mrtool.sources.text.chat.skeletons import render_plain
from mrtool.sources.text.chat.tracers import KINDS
from mrtool.sources.text.chat.turns import REASONING_KEYS, WEIGHT, in_order_of_calls
from mrtool.sources.text.sequences import RecordError, Sequences, each, framed
from mrtool.tokens.chat_templates import NO_TEMPLATE, ChatTemplate, TemplateError, template_sources
from mrtool.tokens.long_texts import MAX_CHARACTERS
from mrtool.tokens.sandbox import untagged
from mrtool.tokens.tokenizer import Tokenizer

# Each turn may be rendered with all before it.
MAX_TURNS = 2000

_MOST_COUNTS = 32
_CHATML_END = "<|im_end|>"
_KNOWN_KEYS = frozenset({"role", "content", "tool_calls", "tool_call_id", *REASONING_KEYS})


@dataclass(frozen=True)
class Chats:
    forms: ConversationForms
    templates: Mapping[str, ChatTemplate]
    """The templates for `default` and for `tool_use`, of which one may be absent."""
    tokenizer: Tokenizer
    allowed: frozenset[str]
    """The kinds of content that a learned turn may lose."""
    start: tuple[int, ...]
    """The ids before each text. A chat template writes its own."""
    end_id: int | None
    """It is added where the template leaves the last answer open."""

    @classmethod
    def open(
        cls,
        forms: ConversationForms,
        tokenizer: Tokenizer,
        template: PathLike | None,
        allowed: str | Sequence[str] | None,
        is_completion: bool,
        has_own_end: bool,
    ) -> Chats:
        """Plain prompts and completions need no template. With `has_own_end`, the user has named the end token."""
        kinds = frozenset(map(str.strip, allowed.split(",") if isinstance(allowed, str) else allowed or ()))
        if unknown := sorted(kinds - set(KINDS)):
            raise UsageError(f"--allow-dropped takes some of {listed(KINDS)}; not {brief(unknown[0])}.")
        sources = template_sources(template, tokenizer)
        if not sources and is_completion and template is None:
            template, sources = NO_TEMPLATE, template_sources(NO_TEMPLATE, tokenizer)
        if not sources:
            raise UsageError(
                f"{template or tokenizer.name} has no chat template. Give --chat-template a Jinja file, or chatml; "
                f"or {NO_TEMPLATE}, which puts each answer straight after its prompt."
            )
        templates = {use: ChatTemplate.open(*source, tokenizer) for use, source in sources.items()}
        start = tokenizer.frame().before if template == NO_TEMPLATE else ()
        # A model should end its last answer as it ends the others.
        marker = None if has_own_end else next(iter(templates.values())).stop_marker
        end_id = tokenizer.backend.markers.get(marker or "", tokenizer.ids.get("eos"))
        forms = replace(forms, lifts_tools=not any(own.reads_tools_of_turns for own in templates.values()))
        return cls(forms, templates, tokenizer, kinds, start, end_id)

    @property
    def columns(self) -> Sequence[str]:
        return self.forms.columns

    @property
    def settings(self) -> Settings:
        """What the header records."""
        digests = {
            use: hashlib.sha256(template.source.encode(errors="replace")).hexdigest()
            for use, template in self.templates.items()
        }
        return Settings(
            chat_template_sha256=digests.get("default"),
            tool_use_template_sha256=digests.get("tool_use"),
            date=next((own.today.isoformat() for own in self.templates.values() if own.today), None),
        )

    @property
    def notes(self) -> Iterator[str]:
        if today := self.settings.date:
            yield f"The chat template writes today's date, {today}, into the rows."
        if any(template.name == NO_TEMPLATE for template in self.templates.values()):
            yield "No chat template is used, so each answer follows its prompt with nothing between them."
        writes_chatml = any(_CHATML_END in template.source for template in self.templates.values())
        if writes_chatml and self.tokenizer.files and self.tokenizer.backend.id_of(_CHATML_END) is None:
            yield (
                f"The chat template ends turns with {_CHATML_END}, which {self.tokenizer.name} has no token for, "
                "so the model learns it as plain text. Use the same template when you run the model."
            )

    def sequences(self, records: Chunk) -> Sequences:
        faults: dict[int, str] = {}
        rendered = each(records_of(records), self._rendered, Rendered("", (), {}), faults)
        ids, labels = ids_and_labels(self.tokenizer.backend, rendered)
        counts = _by_name(rendered)
        if self.end_id is not None and (is_open := counts[ENDS_ADDED] > 0).any():
            ids, labels = (framed(rows, (), [self.end_id], is_open) for rows in (ids, labels))
        ids, labels = framed(ids, self.start, ()), framed(labels, [IGNORED] * len(self.start), ())
        return Sequences(ids, faults, {LABELS: labels}, {}, counts)

    def prompt(self, record: Mapping[str, Any]) -> Array:
        """The ids that ask the model for its next answer."""
        conversation, template = self._read(record, is_prompt=True)
        try:
            text = untagged(template.text(*template.adapted(conversation.messages, conversation.tools), True))
        except TemplateError as error:
            raise RecordError(error) from None
        return framed(self.tokenizer.backend.encode_chat([text]), self.start, ()).values.astype(np.int32)

    def _read(
        self, record: Mapping[str, Any], *, is_prompt: bool = False
    ) -> tuple[Conversation, ChatTemplate]:
        conversation = self.forms.read(record, is_prompt=is_prompt)
        messages = conversation.messages
        if len(messages) > MAX_TURNS or sum(len(m["content"]) for m in messages) > MAX_CHARACTERS:
            raise RecordError(f"it is over the limit of {MAX_TURNS:,} turns or {MAX_CHARACTERS:,} characters")
        use = "tool_use" if conversation.tools else "default"
        template = self.templates.get(use) or self.templates.get("default")
        if template is None:
            raise RecordError(
                "it has no tools, and the only chat template is for those; add --chat-template tool_use"
            )
        if "tool_call_id" not in template.words and any("tool_call_id" in message for message in messages):
            conversation = conversation._replace(messages=in_order_of_calls(messages))
        return conversation, template.given(conversation.variables) if conversation.variables else template

    def _rendered(self, record: Mapping[str, Any]) -> Rendered:
        conversation, template = self._read(record)
        messages = conversation.messages
        has_more_keys = max(map(len, messages)) > 2
        unread = Counter(_take_unread(conversation, template, self.forms.dropped)) if has_more_keys else None
        try:
            rendered = render_plain(template, conversation) or render(template, conversation, self.allowed)
        except TemplateError as error:
            raise RecordError(error) from None
        if rendered.counts.get(ENDS_ADDED) and "tool_calls" in messages[-1] and template.call_stop_marker:
            text = rendered.text + template.call_stop_marker
            rendered = Rendered(text, [*rendered.bounds[:-1], len(text)], {**rendered.counts, ENDS_ADDED: 0})
        if rendered.counts.get(ENDS_ADDED) and self.end_id is None:
            raise RecordError("the chat template does not end the last answer; name the token with --eos-id")
        return rendered._replace(counts={**rendered.counts, **unread}) if unread else rendered


def _take_unread(conversation: Conversation, template: ChatTemplate, dropped: Sequence[str]) -> Iterator[str]:
    """This takes out of each turn what the template cannot read, which must be inert."""
    for number, message in enumerate(conversation.messages, 1):
        weight = message.pop(WEIGHT, 0)
        if weight not in ((0, 1) if message["role"] == "assistant" else (0,)):
            raise RecordError(
                f"turn {number} has the weight {weight}, but answers are learned whole or not at all, and prompts "
                "never; --drop with the key of that mark ignores it in all turns"
            )
        for key in [key for key in message if key not in _KNOWN_KEYS and key not in template.words]:
            value = message.pop(key)
            if key not in dropped and (reason := why_values_matter(key, [value], [message], CONVERSATIONS)):
                raise DataError(
                    f"The key {key} of a turn would not be read, but holds {reason}, such as {brief(value)}.",
                    Advice(f"To train without {key}", drop=[*dropped, key]),
                )
            yield f"turns with the unread key {brief(key)}"


def _by_name(rendered: Sequence[Rendered]) -> dict[str, Array]:
    zeros = partial(np.zeros, len(rendered), np.int64)
    counts: dict[str, Array] = defaultdict(
        zeros, {n: zeros() for n in (ENDS_ADDED, EMPTY_ANSWERS, LOST_PROMPTS)}
    )
    for row, (_, _, amounts) in enumerate(rendered):
        for name, amount in amounts.items():
            if amount:
                is_spare = name not in counts and "unread key" in name and len(counts) > _MOST_COUNTS
                counts["other unread keys" if is_spare else name][row] += amount
    return dict(counts)
