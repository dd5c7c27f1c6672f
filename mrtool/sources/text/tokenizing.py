"""`mrtool.tokenize`."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mrtool._util.files import PathLike
from mrtool.errors import DataError
from mrtool.model.chunks import Chunk
from mrtool.model.ragged import Array
from mrtool.model.roles import IGNORED, LABELS
from mrtool.sources.text.chat.chats import Chats
from mrtool.sources.text.chat.conversations import COMPLETION_COLUMNS, ConversationForms
from mrtool.sources.text.documents import Documents
from mrtool.sources.text.sequences import RecordError, Sequencer
from mrtool.tokens.tokenizer import BYTES, Tokenizer


class TokenizedRecord(NamedTuple):
    """Two int32 arrays of one length, neither padded nor cut."""

    input_ids: Array
    loss_mask: Array
    """It is 1 beside each id that is learned, so it is not shifted."""


def tokenize(
    record: str | Sequence[Mapping[str, Any]] | Mapping[str, Any],
    tokenizer: PathLike,
    *,
    chat_template: PathLike | None = None,
    system: str | None = None,
    prompt: bool = False,
    eos_id: int | str | None = None,
    special_tokens: bool = True,
    allow_dropped: str | None = None,
) -> TokenizedRecord:
    """The ids of a text, a list of turns or a record of a conversation, exactly as `convert text` makes them.

    A text is a document of the schema `pretrain`. With `prompt`, the record is a question that the model is to
    answer: the ids end where its answer would start, and none is learned. A process loads each tokenizer once.
    """
    sequencer: Sequencer
    given: dict[str, Any]
    if isinstance(record, str) and not prompt:
        opened, given = _tokenizer(_named(tokenizer), eos_id), {"text": record}
        sequencer = Documents(("text",), opened)
        if special_tokens:
            end = opened.required_id("eos", "set documents apart")
            sequencer = Documents(("text",), opened, opened.frame().before, (end,))
    else:
        turns = [{"role": "user", "content": record}] if isinstance(record, str) else record
        given = dict(turns) if isinstance(turns, Mapping) else {"messages": list(turns)}
        template = None if chat_template is None else _named(chat_template)
        is_completion = set(COMPLETION_COLUMNS) <= set(given)
        sequencer = chats = _chats(_named(tokenizer), eos_id, template, system, allow_dropped, is_completion)
        if prompt:
            try:
                ids = chats.prompt(given)
            except RecordError as error:
                raise DataError(f"The prompt cannot be used: {error}.") from None
            return TokenizedRecord(ids, np.zeros_like(ids))
    found = sequencer.sequences(Chunk({name: [value] for name, value in given.items()}, str, length=1))
    if found.faults:
        raise DataError(f"The record cannot be used: {found.faults[0]}.")
    ids, labels = found.ids.values.astype(np.int32), found.per_token.get(LABELS)
    return TokenizedRecord(
        ids, np.ones_like(ids) if labels is None else (labels.values != IGNORED).astype(np.int32)
    )


def _named(given: PathLike) -> str | Path:
    """A path is made absolute, so that what is cached under it does not depend on the current folder."""
    is_name = isinstance(given, str) and (given == BYTES or not os.path.lexists(given))
    return str(given) if is_name else Path(given).absolute()


@lru_cache(maxsize=4)
def _tokenizer(spec: str | Path, eos_id: int | str | None) -> Tokenizer:
    return Tokenizer.open(spec).with_ids({"eos": eos_id})


@lru_cache(maxsize=8)
def _chats(
    spec: str | Path,
    eos_id: int | str | None,
    template: str | Path | None,
    system: str | None,
    allowed: str | None,
    is_completion: bool,
) -> Chats:
    forms = ConversationForms(system=system)
    return Chats.open(forms, _tokenizer(spec, eos_id), template, allowed, is_completion, eos_id is not None)
