"""What stands in a bucket for an unlinked shard that is still to come, or is about to go.

No header counts such shards, so the first few pass for a whole set. A placeholder is a shard's header without
its data: it joins the set, and makes every reader find that truncated.
"""

from __future__ import annotations

from mrtool.dataset.sets import ShardFile
from mrtool.format.header import Header, header_length
from mrtool.format.records import LENGTH_BYTES
from mrtool.storage.base import Content, Store
from mrtool.storage.local import file_content

_MARK = b"\nmrtool: a transfer of this set has not finished\n"


def lists_only_itself(header: Header | None) -> bool:
    """Whether a shard may be one of several unlinked ones. mrtool writes none."""
    return header is not None and len(header.shard_addresses) == 1 and not header.stamp


def put_placeholder(store: Store, key: str, shard: Content) -> None:
    data = head_of(shard) + _MARK
    store.write(key, Content(len(data), lambda start, stop: data[start:stop]), lambda _size: None)


def is_placeholder(content: Content) -> bool:
    end = _header_end(content)
    return content.size == end + len(_MARK) and content.read(end, content.size) == _MARK


def is_placeholder_file(file: ShardFile) -> bool:
    return lists_only_itself(file.header) and is_placeholder(file_content(file.path))


def head_of(content: Content) -> bytes:
    """The bytes of a data file up to the end of its header."""
    return content.read(0, min(content.size, _header_end(content)))


def _header_end(content: Content) -> int:
    return LENGTH_BYTES + (header_length(content.read(0, min(content.size, LENGTH_BYTES + 1))) or 0)
