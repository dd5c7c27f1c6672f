"""Telling which rows hold the same sample, whatever it is called and however it is labelled."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import xxhash

from mrtool.model.metadata import Metadata
from mrtool.model.ragged import Ragged, interleave
from mrtool.model.roles import IDS, is_named_like_label, token_fields
from mrtool.model.schema import Schema

_NAME = re.compile(
    r"(file|image|img)_?(name|path|id)|(sample_|row_|uu?)?id|idx|index|path|file|url|key", re.I
)
_POINTER = re.compile(r"(file|image|img)_?(name|path)|(image|img)_?id|path", re.I)
_PIXELS = ("image", "img", "pixels")


@dataclass(frozen=True)
class RowKeys:
    """The fields of a schema in three groups, each of which narrows down the one before."""

    content: tuple[str, ...]
    """The image or the tokens, or else all that neither labels nor names a row."""
    labels: tuple[str, ...]
    """All that is said about the content: a class, boxes, a caption, a mask."""
    names: tuple[str, ...]

    @classmethod
    def of(cls, schema: Schema, metadata: Metadata) -> RowKeys:
        tokens = token_fields([f.name for f in schema.fields if f.is_array], metadata).get(IDS)
        images = [f.name for f in schema.fields if f.type == "bytes" or (f.is_array and f.name in _PIXELS)]
        names = [
            f.name for f in schema.fields if f.type != "bytes" and f.size == 1 and _NAME.fullmatch(f.name)
        ]
        # Where the set holds no file, the name of one stands for it: two pictures may have one caption.
        names = [name for name in names if images or not _POINTER.fullmatch(name)]
        plain = [name for name in schema.names if name not in names and not is_named_like_label(name)]
        # Headers list fields in their writer's order, so the choice goes by name.
        images.sort(key=lambda name: (name not in _PIXELS, is_named_like_label(name) or "mask" in name, name))
        content = images[:1] or ([tokens] if tokens else plain) or names or schema.names
        names = [name for name in names if name not in content]
        labels = [name for name in schema.names if name not in (*content, *names)]
        return cls(tuple(sorted(content)), tuple(sorted(labels)), tuple(sorted(names)))

    def hashes(self, flat: Callable[[str], Ragged], rows: int) -> list[list[bytes]]:
        """For each of the three groups, 128 bits a row. `flat` gives the values of a field."""
        return [row_hashes(list(map(flat, group)), rows) for group in (self.content, self.labels, self.names)]


def row_hashes(columns: Sequence[Ragged], rows: int) -> list[bytes]:
    """128 bits for each row of some columns."""
    if not columns:
        return [b""] * rows
    pieces = [column.view(np.uint8) for column in columns]
    # The lengths tell `ab` and `c` from `a` and `bc`.
    lengths = [Ragged.from_matrix(piece.lengths.astype("<u4")).view(np.uint8) for piece in pieces[1:]]
    return list(map(xxhash.xxh3_128_digest, interleave([*lengths, *pieces]).to_bytes()))
