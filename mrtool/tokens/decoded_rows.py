"""A row of token ids as text again, so that a person can check it before training."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from typing import Any

from mrtool._util.display import listed
from mrtool._util.files import PathLike
from mrtool._util.notes import log
from mrtool.errors import DataError
from mrtool.model.batch import Row
from mrtool.model.metadata import Metadata, TokenizerIdentity
from mrtool.model.roles import IDS, USUAL_NAMES
from mrtool.model.schema import Schema
from mrtool.model.token_rows import TokenRows
from mrtool.tokens.backends import Backend
from mrtool.tokens.files import TokenizerFiles, find_tokenizer, from_hub, is_hub_name
from mrtool.tokens.tokenizer import BYTES, Tokenizer

_COMMIT = re.compile(r"[0-9a-f]{40}")
_CONTEXT = 4


@dataclass(frozen=True)
class TextSpan:
    """Consecutive tokens of a row. They are `masked` if their labels say that they are not learned."""

    text: str
    masked: bool
    ends: bool = False
    """Whether a conversation or a document of a packed row ends here."""


def row_decoder(
    header_metadata: Mapping[str, Any],
    schema: Schema,
    tokenizer: PathLike | None = None,
    *,
    download: bool = True,
) -> Callable[[Row], list[TextSpan]]:
    """A function that gives a row's text without its padding. The tokenizer is by default the header's."""
    metadata = Metadata.from_json(header_metadata)
    rows = TokenRows(schema, metadata)
    if IDS not in rows.fields:
        raise DataError(f"There is no field of token ids, named like {listed(USUAL_NAMES[IDS])}, to decode.")
    return partial(_spans, _open(metadata.tokenizer, tokenizer, download).backend, rows)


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


def _spans(backend: Backend, rows: TokenRows, row: Row) -> list[TextSpan]:
    tokens = rows.read(row)
    spans: list[TextSpan] = []
    for start, stop in zip([0, *tokens.ends], [*tokens.ends, None]):
        spans += _decoded(backend, tokens.ids[start:stop].tolist(), tokens.is_learned[start:stop].tolist())
        if stop:
            spans[-1] = replace(spans[-1], ends=True)
    return spans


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
