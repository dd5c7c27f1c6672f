"""What some MindSpore releases append to a data file and to its index."""

from __future__ import annotations

import io
from typing import IO

_ENCRYPTED = b"ENCRYPT"
_HASHED = b"HASH"
_LONGEST_DIGEST = 256
SMALLEST_INDEX_PAGE = 512


def is_encrypted(file: IO[bytes]) -> bool:
    return _tail(file, len(_ENCRYPTED)) == _ENCRYPTED


def hash_trailer_size(file: IO[bytes]) -> int:
    """The bytes that `set_hash_mode` appended (a digest, its length and `HASH`), or 0.

    Data may end in the same bytes, so callers check that the trailer lies past the data's end.
    """
    tail = _tail(file, 4 + len(_HASHED))
    length = int.from_bytes(tail[:4], "big")
    return length + len(tail) if tail[4:] == _HASHED and 0 < length <= _LONGEST_DIGEST else 0


def index_trailer_size(file: IO[bytes]) -> int:
    trailer = hash_trailer_size(file)
    return trailer if (file.seek(0, 2) - trailer) % SMALLEST_INDEX_PAGE == 0 else 0


def _tail(file: IO[bytes], size: int) -> bytes:
    file.seek(max(file.seek(0, io.SEEK_END) - size, 0))
    return file.read(size)
