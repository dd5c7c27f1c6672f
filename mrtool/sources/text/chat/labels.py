"""The ids of rendered conversations, and a label for each id that the assistant says.

Tokenizers 1.x has no offsets, so the place of a character among the ids must be worked out.
"""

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
    firsts = offsets_of([len(bounds) + 1 for _, bounds, _ in rendered])
    # The pieces of a text lie between its bounds, so every second one is learned.
    pieces = [text[a:b] for text, bounds, _ in rendered for a, b in zip([0, *bounds], [*bounds, len(text)])]
    is_learned = (np.arange(len(pieces)) - np.repeat(firsts[:-1], np.diff(firsts))) % 2 == 1
    lengths, is_known = np.zeros(len(pieces), np.int64), np.zeros(len(ids), bool)
    if backend.byte_counts is not None:
        sizes = Ragged(np.array([len(piece.encode()) for piece in pieces], np.int64), firsts)
        lengths, is_known = _by_bytes(Ragged(backend.byte_counts[ids.values], ids.offsets), sizes, is_learned)
    for row in np.flatnonzero(~is_known).tolist():
        own = slice(firsts[row], firsts[row + 1])
        lengths[own] = _by_encoding(backend, ids.row(row), pieces[own])
    values = ids.values.astype(np.int32, copy=False)
    labels = np.where(np.repeat(is_learned, lengths), values, np.int32(IGNORED))
    return Ragged(values, ids.offsets), Ragged(labels, ids.offsets)


def _by_bytes(tokens: Ragged, pieces: Ragged, is_learned: Array) -> tuple[Array, Array]:
    """The number of tokens in each piece, given the bytes of both, and the texts for which it holds.

    It does not hold where the tokenizer has changed the text, as Qwen's does by composing accents.
    """
    token_bounds, piece_bounds = offsets_of(tokens.values), offsets_of(pieces.values)
    of_tokens, of_pieces = token_bounds[tokens.offsets], piece_bounds[pieces.offsets]
    ends = piece_bounds[1:] + np.repeat((of_tokens - of_pieces)[1:], pieces.lengths)
    starts = ends - pieces.values
    # A learned piece takes the tokens that it shares with its neighbours, unless it is empty.
    stops = np.searchsorted(token_bounds, ends, "right") - 1
    stops += is_learned & (starts < ends) & (token_bounds[stops] < ends)
    stops = np.clip(stops, *(np.repeat(b, pieces.lengths) for b in (tokens.starts, tokens.offsets[1:])))
    return np.diff(np.maximum.accumulate(stops), prepend=0), np.diff(of_tokens) == np.diff(of_pieces)


def _by_encoding(backend: Backend, ids: Array, pieces: Sequence[str]) -> Array:
    """The number of a text's ids in each of its pieces. On their own, the pieces may have other ids."""
    alone = backend.encode_chat(pieces)
    if np.array_equal(alone.values, ids):
        return alone.lengths
    places = [0]
    for count in range(1, len(pieces)):
        own = backend.encode_chat(["".join(pieces[:count])]).values
        shared = min(len(own), len(ids))
        agreed = int(np.append(own[:shared] != ids[:shared], True).argmax())
        is_inside_token = count % 2 == 0 and agreed < shared
        places.append(max(places[-1], agreed + is_inside_token))
    return np.diff([*places, len(ids)])
