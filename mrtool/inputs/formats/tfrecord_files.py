"""TFRecord files of `tf.train.Example`. Every value is a list: of int64, of float32 or of byte strings."""

from __future__ import annotations

import struct
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cache, partial
from itertools import chain
from typing import Any

import numpy as np

from mrtool._util.display import MIB, format_size
from mrtool._util.regions import Region
from mrtool.errors import DataError, require
from mrtool.inputs.options import MAX_RECORD_BYTES
from mrtool.inputs.records import in_order, numbered
from mrtool.inputs.streams import Stream, compression_of, take
from mrtool.model.chunks import Chunk, Item, Reject, Task
from mrtool.model.ragged import Ragged, offsets_of

# A record is its length, a checksum of the length, the data, and a checksum of the data.
_FRAME = struct.Struct("<QI")
_CHECKSUM = struct.Struct("<I")
_LENGTH_BYTES = 8
_DTYPES = {"int64_list": np.int64, "float_list": np.float32}
_MOST_RECORD_BYTES = MAX_RECORD_BYTES + MIB


class ByteStrings(list[bytes]):
    """The value of a `bytes_list` feature, which nearly always has one item."""


class TFRecordFile:
    notes = ()

    def __init__(self, stream: Stream) -> None:
        self._stream = stream
        if stream.head and not _starts_record(stream.head):
            raise DataError(
                f"{stream.name} is not a TFRecord file: it does not start with a length and its checksum."
            )

    @property
    def columns(self) -> list[str]:
        """The features of the first records."""
        head = self._stream.head
        items = _parse(head[: _whole_records(head)[0]], self._stream.name, 0, None)
        return sorted(next((item.columns for item in items if isinstance(item, Chunk)), ()))

    def tasks(self, columns: Collection[str] | None, size: int) -> Iterator[Task]:
        stream, chunks = self._stream, self._stream.chunks()
        offset = first = 0
        data = take(chunks, size)
        while data:
            end, count = _whole_records(data)
            if count:
                content = Region(stream.path, offset, end) if stream.is_seekable else data[:end]
                share = stream.progress(offset + end, offset + len(data))
                yield Task(partial(_parse, content, stream.name, first, columns), share)
            offset, first, rest = offset + end, first + count, data[end:]
            needed = _needed_bytes(rest, f"{stream.name}, record {first}")
            data = take(chunks, max(size, needed), rest)
            if 0 < len(data) < needed:
                raise DataError(f"{stream.name} is cut short in record {first}. Get it again.")


def tfrecord_compression(start: bytes) -> str | None:
    """A length may happen to look like a mark of compression, so its checksum is tried first."""
    if _starts_record(start):
        return None
    is_zlib = start[:1] == b"\x78" and int.from_bytes(start[:2], "big") % 31 == 0
    return "zlib" if is_zlib else compression_of(start)


def _starts_record(data: bytes) -> bool:
    return len(data) >= _FRAME.size and _checksum()(data[:_LENGTH_BYTES]) == _FRAME.unpack_from(data)[1]


def _whole_records(data: bytes) -> tuple[int, int]:
    """Their bytes and their number. The workers check the lengths."""
    end = count = 0
    while end + _FRAME.size <= len(data):
        following = end + _FRAME.size + _FRAME.unpack_from(data, end)[0] + _CHECKSUM.size
        if following > len(data):
            break
        end, count = following, count + 1
    return end, count


def _needed_bytes(start: bytes, where: str) -> int:
    """The size of the record that begins so, as far as can be told."""
    if len(start) < _FRAME.size:
        return _FRAME.size
    if not _starts_record(start):
        raise _lost_track(where)
    length: int = _FRAME.unpack_from(start)[0]
    if length > _MOST_RECORD_BYTES:
        raise DataError(f"{where} takes {format_size(length)}, and a row holds at most 256 MiB.")
    return _FRAME.size + length + _CHECKSUM.size


def _lost_track(where: str) -> DataError:
    return DataError(
        f"{where}: its length fails its checksum, so no later record can be found. Get the file again."
    )


def _parse(content: bytes | Region, name: str, first: int, wanted: Collection[str] | None) -> Iterator[Item]:
    data, checksum = bytes(content), _checksum()
    features: list[Any] = []
    numbers: list[int] = []
    rejects = []
    end, number = 0, first
    while end < len(data):
        length, length_checksum = _FRAME.unpack_from(data, end)
        if checksum(data[end : end + _LENGTH_BYTES]) != length_checksum:
            break
        start, end = end + _FRAME.size, end + _FRAME.size + length + _CHECKSUM.size
        record = data[start : start + length]
        is_intact = checksum(record) == _CHECKSUM.unpack_from(data, start + length)[0]
        found = _features(record) if is_intact else "its data fails its checksum"
        if isinstance(found, str):
            rejects.append((len(features), Reject(f"{name}, record {number}", found)))
        else:
            features.append(found)
            numbers.append(number)
        number += 1
    keys = sorted(key for key in set(chain.from_iterable(features)) if wanted is None or key in wanted)
    columns = {key: _column([feature.get(key) for feature in features]) for key in keys}
    records = Chunk(columns, numbered(f"{name}, record", numbers), length=len(features))
    yield from in_order(records, len(data), rejects)
    if end < len(data):
        raise _lost_track(f"{name}, record {number}")


def _features(record: bytes) -> Any:
    """A mapping of a record's features, or the reason why there is none."""
    example_class, decode_error = _example_class()
    try:
        example = example_class.FromString(record)
    except decode_error:
        return "it is not a tf.train.Example"
    if example.feature_lists:
        return "it is a SequenceExample, and only Example is read"
    return example.features.feature or "it has no features"


def _column(features: Sequence[Any]) -> Ragged | list[Any]:
    kinds = [None if feature is None else feature.WhichOneof("kind") for feature in features]
    values: list[Any] = [kind and getattr(feature, kind).value for feature, kind in zip(features, kinds)]
    if kinds[0] in _DTYPES and len(set(kinds)) == 1:
        offsets = offsets_of(list(map(len, values)))
        # A slice copies the values out at once, where iterating would fetch each.
        flat = chain.from_iterable(value[:] for value in values)
        return Ragged(np.fromiter(flat, _DTYPES[kinds[0]], int(offsets[-1])), offsets)
    return [
        kind and (np.array(value[:], _DTYPES[kind]) if kind in _DTYPES else ByteStrings(value[:]))
        for kind, value in zip(kinds, values)
    ]


@cache
def _checksum() -> Callable[[bytes], int]:
    """CRC-32C, masked as the format prescribes."""
    crc32c = require("google_crc32c", "tfrecord").value

    def masked(data: bytes) -> int:
        crc: int = crc32c(data)
        return (((crc >> 15) | (crc << 17)) + 0xA282EAD8) & 0xFFFFFFFF

    return masked


@cache
def _example_class() -> tuple[Any, type[Exception]]:
    """The message, and the error of parsing it. It is in a pool of its own, to stay clear of TensorFlow's."""
    descriptors, pools, factory, message = (
        require(f"google.protobuf.{module}", "tfrecord")
        for module in ("descriptor_pb2", "descriptor_pool", "message_factory", "message")
    )

    def field(name: str, number: int, kind: str, **more: object) -> dict[str, object]:
        typed = (
            {"type": kind} if kind.startswith("TYPE_") else {"type": "TYPE_MESSAGE", "type_name": f".{kind}"}
        )
        return {"name": name, "number": number, **typed, **more}

    kinds = ("bytes", "float", "int64")
    lists = [
        {"name": f"{kind}_list", "field": [field("value", 1, f"TYPE_{kind.upper()}", label="LABEL_REPEATED")]}
        for kind in kinds
    ]
    choices = [field(f"{kind}_list", n, f"{kind}_list", oneof_index=0) for n, kind in enumerate(kinds, 1)]
    entry = [field("key", 1, "TYPE_STRING"), field("value", 2, "Feature")]
    messages = [
        *lists,
        {"name": "Feature", "field": choices, "oneof_decl": [{"name": "kind"}]},
        {
            "name": "Features",
            "field": [field("feature", 1, "Features.FeatureEntry", label="LABEL_REPEATED")],
            "nested_type": [{"name": "FeatureEntry", "field": entry, "options": {"map_entry": True}}],
        },
        {
            "name": "Example",
            "field": [field("features", 1, "Features"), field("feature_lists", 2, "TYPE_BYTES")],
        },
    ]
    pool = pools.DescriptorPool()
    pool.Add(descriptors.FileDescriptorProto(name="example.proto", syntax="proto3", message_type=messages))
    return factory.GetMessageClass(pool.FindMessageTypeByName("Example")), message.DecodeError
