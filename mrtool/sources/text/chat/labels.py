"""The ids of a rendered conversation, and a label for each id that the assistant says."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mrtool.model.chunks import Chunk
from mrtool.model.ragged import Array, Ragged, offsets_of
from mrtool.model.roles import IGNORED, LABELS
from mrtool.sources.text.chat.conversations import ConversationForms
from mrtool.sources.text.chat.template import ChatTemplate, Rendered
from mrtool.sources.text.sequences import RecordError, Sequences, each
from mrtool.tokens.backends import Backend
from mrtool.tokens.long_texts import MAX_CHARACTERS
from mrtool.tokens.tokenizer import Tokenizer

# Each turn is rendered with all before it.
MAX_TURNS = 2000

_COUNTED = ("end tokens added", "empty answers", "prompts that the template changed or left out")
_NOTHING = np.empty(0, np.int32)


@dataclass(frozen=True)
class Chats:
    forms: ConversationForms
    template: ChatTemplate
    tokenizer: Tokenizer

    @property
    def columns(self) -> Sequence[str]:
        return self.forms.columns

    def sequences(self, records: Chunk) -> Sequences:
        faults: dict[int, str] = {}
        placeholder = (_NOTHING, _NOTHING, (0,) * len(_COUNTED))
        ids, labels, amounts = zip(*each(records.rows(), self._labelled, placeholder, faults))
        counts = dict(zip(_COUNTED, np.array(amounts).T))
        return Sequences(
            Ragged.from_arrays(ids, np.int32),
            faults,
            {LABELS: Ragged.from_arrays(labels, np.int32)},
            {},
            counts,
        )

    def _labelled(self, record: Mapping[str, Any]) -> tuple[Array, Array, tuple[int, ...]]:
        conversation = self.forms.read(record)
        messages = conversation.messages
        if len(messages) > MAX_TURNS or sum(len(m["content"]) for m in messages) > MAX_CHARACTERS:
            raise RecordError(f"it is over the limit of {MAX_TURNS:,} turns or {MAX_CHARACTERS:,} characters")
        rendered = self.template.render(conversation)
        ids, is_learned = _encoded(self.tokenizer.backend, rendered)
        if rendered.lacks_end:
            if "eos" not in self.tokenizer.ids:
                raise RecordError(
                    "the chat template does not end the last answer; name the token with --eos-id"
                )
            ids, is_learned = np.append(ids, self.tokenizer.ids["eos"]), np.append(is_learned, True)
        answers = [messages[place] for place in conversation.answers]
        empty = sum(not (m["content"].strip() or m.get("tool_calls")) for m in answers)
        lost = sum(m["role"] != "assistant" and m["content"].strip() not in rendered.text for m in messages)
        return ids, np.where(is_learned, ids, IGNORED), (rendered.lacks_end, empty, lost)


def _encoded(backend: Backend, rendered: Rendered) -> tuple[Array, Array]:
    """The ids of the text as a whole, and which of them lie in a span, wholly or in part."""
    text, bounds = rendered.text, [bound for span in rendered.spans for bound in span]
    pieces = backend.encode_chat([text, *(text[a:b] for a, b in zip([0, *bounds], [*bounds, len(text)]))])
    ids = pieces.row(0)
    if np.array_equal(ids, pieces[1:].values):
        places = offsets_of(pieces.lengths[1:])[1:-1].tolist()
    else:
        places = [_place(backend, ids, text[:bound], is_end=n % 2 == 1) for n, bound in enumerate(bounds)]
    is_learned = np.zeros(len(ids), bool)
    for start, stop in zip(places[::2], places[1::2]):
        is_learned[start:stop] = True
    return ids, is_learned


def _place(backend: Backend, ids: Array, start_of_text: str, is_end: bool) -> int:
    """Where `start_of_text` ends in `ids`. Tokenizers 1.x has no offsets, so its own ids must tell."""
    own = backend.encode_chat([start_of_text]).values
    shared = min(len(own), len(ids))
    agreed = int(np.append(own[:shared] != ids[:shared], True).argmax())
    return agreed + (is_end and agreed < len(own))
