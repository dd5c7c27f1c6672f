"""Encoding a very long text a piece at a time, since a tokenizer may take 100 bytes a character."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import islice

import numpy as np

from mrtool.errors import DataError
from mrtool.model.ragged import Array
from mrtool.tokens.backends import Backend

PIECE_CHARACTERS = 1 << 18
MAX_CHARACTERS = 1 << 21
"""The most that a tokenizer is given at once."""

_CONTEXT = 256
_TRIES = 16
_WORD_END = re.compile(r"(?<=\w)[\s，。,]")


class UnbrokenTextError(DataError):
    """A text has no place to cut it at for too long. The message is a clause with no full stop."""


def encode_long(backend: Backend, text: str, piece: int = PIECE_CHARACTERS) -> Array:
    """The same ids as one call would give."""
    return np.concatenate([backend.encode([part]).values for part in pieces(backend, text, piece)])


def pieces(backend: Backend, text: str, piece: int = PIECE_CHARACTERS) -> Iterator[str]:
    """Parts of the text whose ids, one after another, are those of the whole."""
    start = 0
    for target in range(piece, len(text), piece):
        if cut := _harmless_cut(backend, text, max(start, target), target + piece):
            yield text[start : cut[0]]
            start = cut[1]
        elif min(target + piece, len(text)) - start > MAX_CHARACTERS:
            raise UnbrokenTextError(
                f"it runs for over {MAX_CHARACTERS:,} characters, the limit, with no break between words"
            )
    yield text[start:]


def _harmless_cut(backend: Backend, text: str, start: int, stop: int) -> tuple[int, int] | None:
    """The end of one piece and the start of the next, at a word's end where the ids around it stay the same."""
    for match in islice(_WORD_END.finditer(text, start, stop), _TRIES):
        end = match.start()
        left = text[max(0, end - _CONTEXT) : end]
        right = text[end : end + _CONTEXT]
        # A tokenizer that puts a space before every text must not be given that space too.
        whole, first, *seconds = backend.encode([left + right, left, right, right[1:]]).to_bytes()
        for skipped, second in enumerate(seconds):
            if first + second == whole:
                return end, end + skipped
    return None
