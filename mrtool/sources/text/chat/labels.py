"""The ids of rendered conversations, and a label for each id that the assistant says."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from mrtool.model.ragged import Array, Ragged, offsets_of
from mrtool.model.roles import IGNORED
from mrtool.sources.text.chat.rendering import Rendered
from mrtool.tokens.backends import Backend


def ids_and_labels(backend: Backend, rendered: Sequence[Rendered]) -> tuple[Ragged, Ragged]:
    """The ids of each text as a whole. Those that lie in a learned run, wholly or in part, are labels."""
    ids = backend.encode_chat([text for text, _, _ in rendered])
    # Tokenizers 1.x has no offsets, so the ids of the pieces between the bounds must tell where those are.
    pieces = backend.encode_chat(
        [text[a:b] for text, bounds, _ in rendered for a, b in zip([0, *bounds], [*bounds, len(text)])]
    )
    firsts = offsets_of([len(bounds) + 1 for _, bounds, _ in rendered])
    lengths = pieces.lengths
    joined = Ragged(pieces.values, pieces.offsets[firsts])
    for row, (whole, in_pieces) in enumerate(zip(ids.to_bytes(), joined.to_bytes())):
        if whole != in_pieces:
            lengths[firsts[row] : firsts[row + 1]] = _lengths(backend, ids.row(row), rendered[row])
    is_learned = (np.arange(firsts[-1]) - np.repeat(firsts[:-1], np.diff(firsts))) % 2 == 1
    values = ids.values.astype(np.int32, copy=False)
    labels = np.where(np.repeat(is_learned, lengths), values, np.int32(IGNORED))
    return Ragged(values, ids.offsets), Ragged(labels, ids.offsets)


def _lengths(backend: Backend, ids: Array, rendered: Rendered) -> Array:
    """The number of ids between each bound and the next, where the pieces have other ids on their own."""
    places = [0]
    for number, bound in enumerate(rendered.bounds):
        own = backend.encode_chat([rendered.text[:bound]]).values
        shared = min(len(own), len(ids))
        agreed = int(np.append(own[:shared] != ids[:shared], True).argmax())
        is_inside_token = number % 2 == 1 and agreed < shared
        places.append(max(places[-1], agreed + is_inside_token))
    return np.diff([*places, len(ids)])
