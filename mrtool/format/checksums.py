"""Checksums of a shard's data: one XXH3-64 for each MiB of the used part of each page."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator

import xxhash

from mrtool._util.display import MIB

BLOCK_SIZE = MIB
DIGEST_CHARS = 16


def digest(data: bytes | memoryview) -> str:
    return xxhash.xxh3_64_hexdigest(data)


def digest_json(value: object) -> str:
    """A digest of a JSON value that does not depend on how its text is laid out."""
    return digest(json.dumps(value, sort_keys=True, separators=(",", ":")).encode())


def block_count(page_bytes: int) -> int:
    return -(-page_bytes // BLOCK_SIZE)


def block_digest(page_digests: str, block: int) -> str:
    """One block's digest, out of the joined digests of its page."""
    return page_digests[block * DIGEST_CHARS : (block + 1) * DIGEST_CHARS]


def blocks(pieces: Iterable[bytes]) -> Iterator[bytes]:
    """The blocks of one page, which arrives in pieces of any size."""
    held: list[memoryview] = []
    room = BLOCK_SIZE
    for data in pieces:
        piece, start = memoryview(data), 0
        while len(piece) - start >= room:
            yield b"".join([*held, piece[start : start + room]])
            held, start, room = [], start + room, BLOCK_SIZE
        held.append(piece[start:])
        room -= len(piece) - start
    if room < BLOCK_SIZE:
        yield b"".join(held)
