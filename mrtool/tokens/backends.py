"""What every kind of tokenizer can do, and the built-in one."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from mrtool.model.ragged import Ragged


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
        """Those of `bos`, `eos` and `pad` that the vocabulary's own file names."""

    def frame(self, pair: bool) -> Frame | None:
        """None if it cannot be told."""

    def id_of(self, token: str) -> int | None: ...

    def encode(self, texts: Sequence[str]) -> Ragged:
        """The ids of each text, with no frame. A lone surrogate raises `UnicodeEncodeError`."""

    def encode_chat(self, texts: Sequence[str]) -> Ragged:
        """Like `encode`, but special tokens in the text are sure to become their ids."""

    def decode(self, ids: Sequence[int]) -> str:
        """With the special tokens written out."""


class Bytes:
    """Each byte of UTF-8 is its own id, and 256 ends a text."""

    END = 256
    size = END + 1
    markers: Mapping[str, int] = {"<|endoftext|>": END}
    # Zero takes one byte on disk, and the mask tells it from a NUL.
    declared_ids: Mapping[str, int] = {"bos": END, "eos": END, "pad": 0}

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
