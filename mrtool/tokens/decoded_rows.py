"""A row of token ids as text again, so that a person can check it before training."""

from __future__ import annotations

import logging
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np

from mrtool._util.display import listed
from mrtool._util.files import PathLike
from mrtool.errors import DataError
from mrtool.model.batch import Row
from mrtool.model.metadata import Metadata, TokenizerIdentity
from mrtool.model.ragged import Array
from mrtool.model.roles import IDS, IGNORED, LABELS, MASK, USUAL_NAMES
from mrtool.model.schema import Schema
from mrtool.tokens.backends import Backend
from mrtool.tokens.files import TokenizerFiles, find_tokenizer, from_hub, is_hub_name
from mrtool.tokens.tokenizer import BYTES, Tokenizer

log = logging.getLogger("mrtool")

_COMMIT = re.compile(r"[0-9a-f]{40}")
_CONTEXT = 4


@dataclass(frozen=True)
class TextSpan:
    """Consecutive tokens of a row. They are `masked` if their labels say that they are not learned."""

    text: str
    masked: bool


def row_decoder(
    header_metadata: Mapping[str, Any],
    schema: Schema,
    tokenizer: PathLike | None = None,
    *,
    download: bool = True,
) -> Callable[[Row], list[TextSpan]]:
    """A function that gives a row's text without its padding. The tokenizer is by default the header's."""
    metadata = Metadata.from_json(header_metadata)
    recorded, settings = metadata.tokenizer, metadata.settings
    fields = {role: _field_for(role, schema, settings.token_fields or {}) for role in (IDS, MASK, LABELS)}
    if fields[IDS] is None:
        raise DataError(f"There is no field of token ids, named like {listed(USUAL_NAMES[IDS])}, to decode.")
    backend = _open(recorded, tokenizer, download).backend
    return partial(_spans, backend, fields, recorded.pad_id, settings.shifted_labels)


def _field_for(role: str, schema: Schema, recorded: Mapping[str, Any]) -> str | None:
    names = (str(recorded.get(role)), *USUAL_NAMES[role])
    return next((n for n in names if n in schema and schema[n].is_integer and schema[n].is_array), None)


def _open(recorded: TokenizerIdentity, given: PathLike | None, download: bool) -> Tokenizer:
    if given == BYTES or (given is None and recorded.format == BYTES):
        tokenizer = Tokenizer.open(BYTES)
    else:
        files = (
            _from_header(recorded, download) if given is None else find_tokenizer(given, download=download)
        )
        tokenizer = Tokenizer.open(files)
    if recorded.name and tokenizer.digest != recorded.sha256:
        log.warning("This set was made with another tokenizer file than %s, so the text may be wrong.", given)
    return tokenizer


def _from_header(recorded: TokenizerIdentity, download: bool) -> TokenizerFiles:
    """A header may name a model on the Hub, but never a path."""
    name, revision = recorded.name, recorded.revision
    if name is None:
        raise DataError("The header does not say which tokenizer made this set. Name it with --tokenizer.")
    if not (is_hub_name(name) and revision and _COMMIT.fullmatch(revision)):
        raise DataError(f"This set was made with the local tokenizer {name}. Give its path with --tokenizer.")
    return from_hub(name, revision=revision, download=download)


def _spans(
    backend: Backend, fields: Mapping[str, str | None], pad_id: int | None, shifted: bool | None, row: Row
) -> list[TextSpan]:
    arrays = {role: np.ravel(row[name]) for role, name in fields.items() if name}
    ids = arrays[IDS]
    mask, labels = (
        arrays[role] if role in arrays and len(arrays[role]) == len(ids) else None for role in (MASK, LABELS)
    )
    learned = np.ones(len(ids), bool) if labels is None else _learned(ids, labels, shifted)
    if mask is not None:
        is_real = mask != 0
    else:
        # Padding may be the end token, and one that is learned is no padding.
        is_padding = (ids == pad_id) & (labels is None or ~learned)
        is_real = ~np.logical_and.accumulate(is_padding[::-1])[::-1]
    return list(_decoded(backend, ids[is_real].tolist(), learned[is_real].tolist()))


def _learned(ids: Array, labels: Array, shifted: bool | None) -> Array:
    """Whether each token is some place's label. In a set that does not say, the values tell of a shift."""
    is_label = labels != IGNORED
    if shifted is None:
        shifted = np.sum(labels[:-1] == ids[1:], where=is_label[:-1]) > np.sum(labels == ids, where=is_label)
    return np.append(False, is_label[:-1]) if shifted else is_label


def _decoded(backend: Backend, ids: Sequence[int], learned: Sequence[bool]) -> Iterator[TextSpan]:
    start = 0
    for is_learned, run in groupby(learned):
        stop = start + len(list(run))
        # On its own, a span would lose the space before its first word.
        lead = max(0, start - _CONTEXT)
        before, text = _text(backend, ids[lead:start]), _text(backend, ids[lead:stop])
        # A character that is cut between two spans shows whole in the second.
        yield TextSpan(text[len(before.rstrip("\ufffd")) :], not is_learned)
        start = stop


def _text(backend: Backend, ids: Sequence[int]) -> str:
    """An id that the tokenizer does not know is shown, where a library would drop it or fail."""
    return "".join(
        backend.decode(list(run)) if is_known else "".join(f"<id {id_}>" for id_ in run)
        for is_known, run in groupby(ids, range(backend.size).__contains__)
    )
