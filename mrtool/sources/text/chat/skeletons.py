"""The quick way to render a plain conversation: once, where `render` does so twice for each answer.

Most templates put the same text round any words. So all conversations with the same roles share a skeleton, which
is examined only once. The template still renders each of them, and the skeleton counts only if both texts agree.
"""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Mapping
from functools import lru_cache
from itertools import accumulate
from typing import NamedTuple

from mrtool.sources.text.chat.conversations import Conversation
from mrtool.sources.text.chat.rendering import Rendered, render
from mrtool.sources.text.sequences import RecordError
from mrtool.tokens.chat_templates import ChatTemplate, TemplateError
from mrtool.tokens.sandbox import untagged

# In a skeleton, each turn says one character of Unicode's last private plane.
_FIRST_SLOT = 0x100000
_SLOT = re.compile("[\U00100000-\U0010fffd]")


class _Skeleton(NamedTuple):
    pattern: str
    """It gives the text when it is formatted with the contents of the turns."""
    slots: list[int]
    """The turns, in the order in which the text has them."""
    bounds: list[tuple[int, int]]
    """Each bound of what is learned, as the number of slots before it and that of other characters."""
    counts: Mapping[str, int]


def render_plain(template: ChatTemplate, conversation: Conversation) -> Rendered | None:
    """The same as `render` gives, or None if this way cannot tell."""
    messages, markers = conversation.messages, template.markers
    contents = [message["content"] for message in messages]
    stripped = list(map(str.strip, contents))
    if conversation.tools or not all(stripped) or max(map(len, messages)) > 2:
        return None
    if any("think>" in stripped[n] or stripped[n].endswith(markers) for n in conversation.answers):
        return None
    skeleton = _skeleton(template, tuple(message["role"] for message in messages), conversation.answers)
    if skeleton is None:
        return None
    text = untagged(template.text(*template.adapted(messages, None)))
    for said in (contents, stripped):
        if skeleton.pattern.format(*said) == text:
            lengths = [0, *accumulate(len(said[slot]) for slot in skeleton.slots)]
            return Rendered(text, [lengths[slots] + rest for slots, rest in skeleton.bounds], skeleton.counts)
    return None


@lru_cache(maxsize=256)
def _skeleton(template: ChatTemplate, roles: tuple[str, ...], answers: tuple[int, ...]) -> _Skeleton | None:
    if _SLOT.search(template.source):
        return None
    messages = [{"role": role, "content": chr(_FIRST_SLOT + place)} for place, role in enumerate(roles)]
    try:
        text, bounds, counts = render(template, Conversation(messages, None, answers), frozenset())
    except (RecordError, TemplateError):
        return None
    places = [match.start() for match in _SLOT.finditer(text)]
    return _Skeleton(
        _SLOT.sub(
            lambda slot: f"{{{ord(slot[0]) - _FIRST_SLOT}}}", text.replace("{", "{{").replace("}", "}}")
        ),
        [ord(text[place]) - _FIRST_SLOT for place in places],
        [(slots := bisect_left(places, bound), bound - slots) for bound in bounds],
        counts,
    )
