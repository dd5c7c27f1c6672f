"""Checksums of a shard's data: one XXH3-64 for each MiB of the used part of each page."""

from __future__ import annotations

import json

import xxhash

from mrtool._util.display import MIB

BLOCK_SIZE = MIB
DIGEST_CHARS = 16
NO_DIGEST = "0" * DIGEST_CHARS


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


class PageHasher:
    """A hasher takes one page in pieces of any size."""

    def __init__(self) -> None:
        self._digests: list[str] = []
        self._block = xxhash.xxh3_64()
        self._room = BLOCK_SIZE

    def update(self, piece: memoryview) -> None:
        while len(piece) >= self._room:
            self._block.update(piece[: self._room])
            self._digests.append(self._block.hexdigest())
            self._block.reset()
            piece, self._room = piece[self._room :], BLOCK_SIZE
        self._block.update(piece)
        self._room -= len(piece)

    def digests(self) -> str:
        """The joined digests of the blocks so far."""
        return "".join(self._digests) + (self._block.hexdigest() if self._room < BLOCK_SIZE else "")
