"""A header lists a digest of the rows of each append, by which a rerun knows that its work is done."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace

import xxhash

from mrtool.dataset.writing.spool import Span, in_pieces
from mrtool.format import checksums
from mrtool.format.header import Header

# It stands beside the stamp, which the shards of another writer's set do not get.
_KEY = "mrtool_appends"


def receipt_for(rows: Sequence[Span]) -> str:
    """The digest depends on the records and their order, but not on how they were cut into spans."""
    blobs, raws = xxhash.xxh3_128(), xxhash.xxh3_128()
    for stored in map(Span.read, in_pieces(rows)):
        blobs.update(stored.blobs.values.data)
        raws.update(stored.raws.values.data)
    return checksums.digest(blobs.digest() + raws.digest())


def receipts_in(headers: Iterable[Header]) -> list[str]:
    lists = (header.other.get(_KEY) for header in headers)
    return [receipt for found in lists if isinstance(found, list) for receipt in found]


def with_receipts(header: Header, receipts: Sequence[str]) -> Header:
    other = {key: value for key, value in header.other.items() if key != _KEY}
    return replace(header, other={**other, _KEY: list(receipts)} if receipts else other)
