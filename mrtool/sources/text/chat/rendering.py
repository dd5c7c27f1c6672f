"""A conversation as text: where its answers are, and what the template leaves out."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import accumulate, takewhile
from typing import NamedTuple

from mrtool.sources.text.chat.conversations import Conversation
from mrtool.sources.text.chat.tracers import CALLS, KINDS, REASONING, TOOLS, TRACER, TracedPart, Tracing
from mrtool.sources.text.sequences import RecordError
from mrtool.tokens.chat_templates import ChatTemplate, Message, TemplateError, Tools
from mrtool.tokens.sandbox import CLOSE, OPEN, untagged

Span = tuple[int, int]

ENDS_ADDED, EMPTY_ANSWERS = "end tokens added", "empty answers"
LOST_PROMPTS = "prompts that the template changed or left out"
LOST_TOOLS = "lists of tools that the template left out"
LOST_EARLIER = "earlier turns whose reasoning the template left out"
UNTAGGED = "answers that lie partly outside the template's generation tags"
LOST_ALLOWED = {kind: f"answers whose {kind.replace('-', ' ')} the template left out" for kind in KINDS}
LOSSES = frozenset({LOST_PROMPTS, LOST_TOOLS, LOST_EARLIER, *LOST_ALLOWED.values()})

_STAND_IN = "\ufdd2"
_TAG = re.compile(f"([{OPEN}{CLOSE}])")
_WORD_OR_TAG = re.compile(r"<[^<>\s]*>|\[[^\[\]\s]*\]|\w+|.", re.DOTALL)


class Rendered(NamedTuple):
    text: str
    bounds: Sequence[int]
    """The start and the end of each run of characters that is learned, in order."""
    counts: Mapping[str, int]
    """`ENDS_ADDED` is 1 if the text stops within the last answer, with no token to end it."""


def render(template: ChatTemplate, conversation: Conversation, allowed: frozenset[str]) -> Rendered:
    """`allowed` are the kinds of content that a learned turn may lose."""
    whole = _Rendering(template, conversation.messages, conversation.tools)
    tracing = Tracing(conversation)
    traced = _Rendering(template, tracing.messages, tracing.tools)
    lost = [part for part in tracing.parts if not part.is_in(traced.text)]
    counts = _checked_losses(lost, traced, conversation, allowed)
    # A turn that has lost all of its content would teach the model to say nothing.
    kept = {part.place for part in tracing.parts if not lost or part.tracer in traced.text}
    emptied = {part.place for part in lost} - kept
    answers = [place for place in conversation.answers if place not in emptied]
    counts[EMPTY_ANSWERS] = len(set(answers) - {part.place for part in tracing.parts})
    spans = whole.tagged_spans(answers)
    if spans is not None:
        outside = set(TRACER.findall("".join(traced.pieces[::4])))
        counts[UNTAGGED] = len(
            {part.place for part in tracing.parts if part.tracer in outside} & set(answers)
        )
    else:
        found = [whole.span(place, traced) for place in answers]
        spans, counts[ENDS_ADDED] = [span for span, _ in found], any(is_open for _, is_open in found)
    return Rendered(whole.text, list(accumulate((bound for span in spans for bound in span), max)), counts)


def _checked_losses(
    lost: Sequence[TracedPart], traced: _Rendering, conversation: Conversation, allowed: frozenset[str]
) -> Counter[str]:
    counted: set[tuple[int, str]] = set()
    refused: dict[str, int] = {}
    for part in lost:
        if part.place not in conversation.answers:
            loss = {TOOLS: LOST_TOOLS, REASONING: LOST_EARLIER}.get(part.kind, LOST_PROMPTS)
            counted.add((part.place, loss))
        elif _is_dropped_by_design(part, traced):
            counted.add((part.place, LOST_EARLIER))
        elif part.kind in allowed:
            counted.add((part.place, LOST_ALLOWED[part.kind]))
        else:
            refused.setdefault(part.kind, part.place)
    if refused:
        what = " or ".join(f"the {kind.replace('-', ' ')} of turn {n + 1}" for kind, n in refused.items())
        kinds = ",".join(kind for kind in KINDS if kind in refused or kind in allowed)
        raise RecordError(
            f"the chat template {traced.template.name} does not write {what}, so the model would not learn it; "
            f"give a template that does, such as --chat-template chatml, or add --allow-dropped {kinds}"
        )
    return Counter(name for _, name in counted)


def _is_dropped_by_design(part: TracedPart, traced: _Rendering) -> bool:
    """Whether the template writes a thought while its turn is the last. Words beside a call are a thought too."""
    is_thought = part.kind == REASONING or (
        part.kind != CALLS and "tool_calls" in traced.messages[part.place]
    )
    return is_thought and part.is_in(traced.first(part.place + 1))


class _Rendering:
    """The text of some messages. A turn is found in it by rendering them again with a change."""

    def __init__(self, template: ChatTemplate, messages: Sequence[Message], tools: Tools) -> None:
        self.template = template
        self.messages, self._tools = template.adapted(messages, tools)
        marked = template.text(self.messages, self._tools)
        self.pieces = _TAG.split(marked) if template.is_tagged else [marked]
        """The text between the generation tags, and at the odd places those tags."""
        self.text = "".join(self.pieces[::2])
        self._firsts = {(len(messages), False): self.text}

    def first(self, count: int, prompting: bool = False) -> str:
        """The text of the first turns alone. It is empty if the template refuses them."""
        if (count, prompting) not in self._firsts:
            # Only the newest is kept, since those of a long conversation would fill the memory.
            self._firsts = {(len(self.messages), False): self.text}
            self._firsts[count, prompting] = self._text_of(self.messages[:count], prompting)
        return self._firsts[count, prompting]

    def tagged_spans(self, answers: Sequence[int]) -> list[Span] | None:
        """What the template marks as learned, unless its marks cannot be matched with the turns that are."""
        if not self.template.is_tagged:
            return None
        pieces = self.pieces
        if pieces[1::2] != [OPEN, CLOSE] * (len(pieces) // 4):
            raise RecordError(
                "the chat template's generation tags are nested, or the text holds U+FDD0 or U+FDD1"
            )
        ends = list(accumulate(map(len, pieces[::2])))
        spans = list(zip(ends[::2], ends[1::2]))
        turns = [place for place, message in enumerate(self.messages) if message["role"] == "assistant"]
        if turns == answers:
            return spans
        return [s for place, s in zip(turns, spans) if place in answers] if len(turns) == len(spans) else None

    def span(self, place: int, traced: _Rendering) -> tuple[Span, bool]:
        """Where a turn is, and whether the text stops within it."""
        text, markers = self.text, self.template.markers
        span = self._by_growth(place) or self._by_change(place, traced)
        if span is None:
            raise RecordError(
                f"it is not clear where the chat template {self.template.name} puts turn {place + 1}; give a "
                "--chat-template that has the assistant's text between {% generation %} and {% endgeneration %}"
            )
        start, stop = span
        if text[start:stop].rstrip().endswith(markers):
            return span, False
        # A model must learn to stop. In GLM-4, say, that is the token that opens the next turn.
        following = len(text) - len(text[stop:].lstrip())
        if following == len(text):
            return (start, following), True
        marker = next((m for m in markers if text.startswith(m, following)), None)
        return (start, following + len(marker) if marker else stop), False

    def _by_growth(self, place: int) -> Span | None:
        """What the turn adds to the prompt that asks for it, if both stand unchanged in the whole."""
        if not place or "add_generation_prompt" not in self.template.words:
            return None
        prompt = self.first(place, prompting=True)
        answered = self.first(place + 1) if prompt and self.text.startswith(prompt) else ""
        has_grown = len(prompt) < len(answered) and self.text.startswith(answered)
        return (len(prompt), len(answered)) if has_grown else None

    def _by_change(self, place: int, traced: _Rendering) -> Span | None:
        span = self._by_stand_in(place)
        if span and "tool_calls" not in self.messages[place]:
            return span
        # What the tools answer may vanish together with the calls, so a stand-in tells only where those start.
        traced_span = self._by_tracers(place, traced)
        if span and traced_span:
            return max(span[0], traced_span[0]), traced_span[1]
        result = "".join(m["content"] for m in self.messages[place + 1 : place + 2] if m["role"] == "tool")
        return traced_span if not span or (result and result in self.text[span[0] : span[1]]) else span

    def _by_stand_in(self, place: int) -> Span | None:
        """What changes when the turn says something else."""
        messages = list(self.messages)
        messages[place] = {"role": "assistant", "content": _STAND_IN}
        before, found, after = self._text_of(messages).partition(_STAND_IN)
        is_alike = found and self.text.startswith(before) and self.text[len(before) :].endswith(after)
        return (len(before), len(self.text) - len(after)) if is_alike else None

    def _by_tracers(self, place: int, traced: _Rendering) -> Span | None:
        """This is growth for templates that rewrite earlier turns: only what follows the last part must agree."""
        if not place or TRACER.sub("", traced.text) != self.text:
            return None
        start, stop = (traced._end_of(traced.first(*cut)) for cut in ((place, True), (place + 1, False)))
        own = [t for t in TRACER.findall(str(traced.messages[place])) if t in traced.text]
        if not (start and own and all(tracer in traced.text[start:stop] for tracer in own)):
            return None
        return len(TRACER.sub("", traced.text[:start])), len(TRACER.sub("", traced.text[:stop]))

    def _end_of(self, beginning: str) -> int:
        """Where the text of the first turns ends within that of all, or 0."""
        for match in reversed(list(TRACER.finditer(beginning))):
            if self.text.count(match[0]) == 1:
                anchor = self.text.index(match[0]) + len(match[0])
                pairs = zip(_units(beginning, match.end()), _units(self.text, anchor))
                agreeing = takewhile(lambda pair: pair[0] == pair[1], pairs)
                return anchor + sum(len(unit) for unit, _ in agreeing)
        return 0

    def _text_of(self, messages: Sequence[Message], prompting: bool = False) -> str:
        with suppress(TemplateError):
            return untagged(self.template.text(messages, self._tools, prompting))
        return ""


def _units(text: str, start: int) -> Iterator[str]:
    """Two tags that start alike, such as `<think>` and `<tool_call>`, must not count as agreeing in part."""
    return (match[0] for match in _WORD_OR_TAG.finditer(text, start))
