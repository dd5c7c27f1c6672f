"""What every kind of tokenizer can do, and the built-in one."""

from __future__ import annotations

from array import array
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from mrtool.model.ragged import Array, Ragged, offsets_of

FRAME_PROBES = ("a", "b c")


@dataclass(frozen=True)
class Frame:
    """The ids that a tokenizer puts round one text or a pair, such as `[CLS] A [SEP] B [SEP]`."""

    before: tuple[int, ...] = ()
    between: tuple[int, ...] = ()
    after: tuple[int, ...] = ()
    second_segment: int = 1
    """The segment id of the second text and what follows it."""

    def __len__(self) -> int:
        return len(self.before) + len(self.between) + len(self.after)

    @classmethod
    def around(cls, bare: Ragged, framed: list[int], segments: Sequence[int]) -> Frame | None:
        """No library tells its frame, so it is read off the ids of one text or two, with and without it."""
        parts = []
        for ids in (row.tolist() for row in bare):
            place = next((n for n in range(len(framed)) if ids and framed[n : n + len(ids)] == ids), None)
            if place is None:
                return None
            parts.append(tuple(framed[:place]))
            framed = framed[place + len(ids) :]
        if len(parts) == 1:
            return cls(parts[0], (), tuple(framed))
        return cls(parts[0], parts[1], tuple(framed), segments[-1])


class Backend(Protocol):
    """A loaded tokenizer."""

    @property
    def size(self) -> int:
        """One more than the largest id."""

    @property
    def markers(self) -> Mapping[str, int]:
        """The special tokens, such as `</s>`."""

    @property
    def declared_ids(self) -> Mapping[str, int]:
        """The ids of `bos`, `eos` and `pad` that the vocabulary's own file names."""

    @property
    def byte_counts(self) -> Array | None:
        """How many bytes of UTF-8 each id stands for, if the tokens are simply the pieces of the text."""

    def frame(self, pair: bool) -> Frame | None:
        """The frame of one text or of a pair, or None if it cannot be told."""

    def id_of(self, token: str) -> int | None: ...

    def encode(self, texts: Sequence[str]) -> Ragged:
        """The ids of each text, with no frame. A lone surrogate raises `UnicodeEncodeError`."""

    def encode_chat(self, texts: Sequence[str]) -> Ragged:
        """The same ids as `encode` gives, except that special tokens in the text always become their ids."""

    def decode(self, ids: Sequence[int]) -> str:
        """The text, with the special tokens written out."""


class Bytes:
    """Each byte of UTF-8 is its own id, and 256 ends a text."""

    END = 256
    size = END + 1
    markers: Mapping[str, int] = {"<|endoftext|>": END}
    # Zero takes one byte on disk, and the mask tells it from a NUL.
    declared_ids: Mapping[str, int] = {"bos": END, "eos": END, "pad": 0}
    byte_counts = np.array([1] * END + [len(*markers)])

    def frame(self, pair: bool) -> Frame:
        return Frame(between=(self.END,) if pair else ())

    def id_of(self, token: str) -> int | None:
        data = token.encode(errors="replace")
        return data[0] if len(data) == 1 else self.markers.get(token)

    def encode(self, texts: Sequence[str]) -> Ragged:
        return Ragged.from_bytes(list(map(str.encode, texts)))

    def encode_chat(self, texts: Sequence[str]) -> Ragged:
        # UTF-8 never uses the byte FF, so it can stand for the marker.
        (marker,) = self.markers
        rows = Ragged.from_bytes([text.encode().replace(marker.encode(), b"\xff") for text in texts])
        return Ragged(np.where(rows.values == 0xFF, self.END, rows.values.astype(np.int32)), rows.offsets)

    def decode(self, ids: Sequence[int]) -> str:
        (marker,) = self.markers
        data = b"".join(marker.encode() if id_ == self.END else bytes([id_]) for id_ in ids)
        return data.decode(errors="replace")


def ragged_ids(rows: Iterable[list[int]]) -> Ragged:
    ids, lengths = array("i"), []
    for row in rows:
        ids.fromlist(row)
        lengths.append(len(row))
    return Ragged(np.array(ids, np.int32), offsets_of(lengths))
