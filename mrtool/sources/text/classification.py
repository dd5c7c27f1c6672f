"""One text or a pair, with a label, as BERT takes them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mrtool.model.chunks import Chunk
from mrtool.model.ragged import Array, Ragged, interleave
from mrtool.model.roles import CLASS, SEGMENTS
from mrtool.sources.text import summary
from mrtool.sources.text.columns import encode_column
from mrtool.sources.text.labels import Labels
from mrtool.sources.text.sequences import Sequences, framed
from mrtool.tokens.backends import Frame
from mrtool.tokens.tokenizer import Tokenizer


@dataclass(frozen=True)
class Examples:
    """A long example loses the end of its longer text first, and keeps its frame."""

    texts: tuple[str, ...]
    labels: Labels | None
    tokenizer: Tokenizer
    frame: Frame
    width: int

    @property
    def columns(self) -> Sequence[str]:
        return (*self.texts, self.labels.column) if self.labels else self.texts

    def sequences(self, records: Chunk) -> Sequences:
        faults: dict[int, str] = {}
        texts = [encode_column(records, column, self.tokenizer, faults) for column in self.texts]
        labels = {CLASS: self.labels.of(records, faults)} if self.labels else {}
        lengths = [text.lengths for text in texts]
        kept = _shares(lengths, self.width - len(self.frame))
        first, *rest = (Ragged.gather(t.values.astype(np.int32), t.starts, n) for t, n in zip(texts, kept))
        frame = self.frame
        if rest:
            parts = [framed(first, frame.before, frame.between), framed(rest[0], (), frame.after)]
        else:
            parts = [framed(first, frame.before, frame.after)]
        ids = interleave([part.view(np.uint8) for part in parts]).view(np.int32)
        segment_ids = np.tile(np.array([0, frame.second_segment][: len(parts)], np.int32), len(records))
        segments = np.repeat(segment_ids, np.column_stack([part.lengths for part in parts]).ravel())
        counts = {
            summary.CUT_TOKENS: np.sum(lengths, 0) - np.sum(kept, 0),
            "empty texts": np.min(lengths, 0) == 0,
        }
        return Sequences(ids, faults, {SEGMENTS: Ragged(segments, ids.offsets)}, labels, counts)


def _shares(lengths: Sequence[Array], room: int) -> list[Array]:
    """How much of each text is kept. Of an odd room, the longer text gets more; in a tie, the second."""
    if len(lengths) == 1:
        return [np.minimum(lengths[0], room)]
    first, second = lengths
    shorter = np.minimum(np.minimum(first, second), room // 2)
    longer = np.minimum(np.maximum(first, second), room - shorter)
    return [np.where(first > second, longer, shorter), np.where(first > second, shorter, longer)]
