"""Each vectorised routine against a plain one."""

import struct
from functools import partial
from unittest import mock

import msgpack
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mrtool.dataset.reading import scan
from mrtool.errors import FormatError
from mrtool.format import checksums, integers, records, scalars
from mrtool.format.records import Records
from mrtool.format.row_decoder import RowDecoder
from mrtool.model.casts import cast_or_raise
from mrtool.model.ragged import Ragged, interleave
from mrtool.model.schema import Schema
from tests.support import strategies
from tests.support.judge import assert_same_rows


def plain_pack(values, least_code=0):
    codes = [
        next(c for c in range(least_code, 4) if -(2 ** (8 * 2**c - 1)) <= v < 2 ** (8 * 2**c - 1))
        for v in values
    ]
    width_map = bytearray((len(values) + 3) // 4)
    for place, code in enumerate(codes):
        width_map[place // 4] |= code << (6 - 2 * (place % 4))
    stored = b"".join(v.to_bytes(2**c, "little", signed=True) for v, c in zip(values, codes))
    return struct.pack(">I", len(values)) + width_map + stored


@st.composite
def integer_rows(draw):
    dtype = draw(st.sampled_from(["int32", "int64"]))
    values = draw(
        st.sampled_from([st.integers(-128, 127), st.integers(-300, 300), strategies.integers(dtype)])
    )
    low, high = draw(st.sampled_from([(0, 9), (1, 1), (4, 4), (7, 7), (60, 60), (50, 70)]))
    return dtype, draw(st.lists(st.lists(values, min_size=low, max_size=high), min_size=1, max_size=5))


def test_the_known_example():
    packed = interleave(integers.pack(Ragged.from_matrix(np.array([[50256, 52, 13, 50]], np.int32))))
    assert packed.to_bytes() == [bytes.fromhex("00000004 80 50c40000 34 0d 32")]


@given(integer_rows())
def test_packing_equals_plain_packing(example):
    dtype, rows = example
    ragged = Ragged.from_arrays([np.array(row, dtype) for row in rows], dtype)
    assert interleave(integers.pack(ragged)).to_bytes() == [plain_pack(row) for row in rows]


@given(integer_rows(), st.integers(0, 3))
def test_unpacking_takes_any_width(example, least_code):
    _, rows = example
    unpacked = integers.unpack(Ragged.from_bytes([plain_pack(row, least_code) for row in rows]))
    assert [row.tolist() for row in unpacked] == rows


@pytest.mark.parametrize("bits", [15, 31, 63])
@pytest.mark.parametrize("least_code", [0, 2])
def test_unpacking_goes_on_from_one_stretch_to_the_next(bits, least_code):
    generator = np.random.default_rng(0)
    rows = [
        (generator.integers(-(2**bits), 2**bits, count) >> generator.integers(0, bits, count)).tolist()
        for count in (16_379, 0, 1, 20_002)
    ]
    unpacked = integers.unpack(Ragged.from_bytes([plain_pack(row, least_code) for row in rows]))
    assert [row.tolist() for row in unpacked] == rows


def outcome(read):
    try:
        return [
            (name, type(value), np.shape(value), np.array(value).tobytes()) for name, value in read().items()
        ]
    except FormatError as error:
        return error.code, str(error)


@given(strategies.datasets(), st.booleans(), st.randoms(use_true_random=False))
def test_one_row_gives_the_values_and_errors_of_a_batch(example, packed, chance):
    fields, rows = example
    schema = Schema.from_json(fields)
    wanted = Schema(tuple(chance.sample(schema.fields, chance.randint(1, len(fields)))))
    decoder = RowDecoder(schema, wanted, packed=packed)
    encoded = records.encode(cast_or_raise(schema, {name: [rows[0][name]] for name in fields}, str))
    for turn in range(12):
        pair = [bytearray(encoded.blobs.values), bytearray(encoded.raws.values)]
        if turn:
            record = chance.choice(pair)
            place = chance.randrange(8, len(record))
            record[place : place + chance.randint(0, 2)] = chance.randbytes(chance.randint(0, 2))
        blob, raw = map(bytes, pair)
        stored = records.Records(Ragged.from_bytes([blob]), Ragged.from_bytes([raw]))
        expected = outcome(lambda stored=stored: next(decoder.batch(stored).rows()))
        assert outcome(partial(decoder.row, blob, raw)) == expected


@pytest.mark.parametrize("longest", [1, 9, 70, 3000])
@pytest.mark.parametrize("dtype", [np.uint8, np.int32])
def test_many_rows_are_gathered_and_interleaved_as_one_by_one(longest, dtype):
    random = np.random.default_rng(longest)
    rows = [random.integers(256, size=size).astype(dtype) for size in random.integers(longest + 1, size=300)]
    order = random.integers(len(rows), size=200)
    taken = Ragged.from_arrays(rows, dtype).take(order)
    assert taken.to_bytes() == [rows[row].tobytes() for row in order]
    twice = interleave([taken.view(np.uint8)] * 2)
    assert twice.to_bytes() == [rows[row].tobytes() * 2 for row in order]


@given(strategies.datasets())
def test_a_sound_row_needs_no_batch(example):
    fields, rows = example
    schema = Schema.from_json(fields)
    encoded = records.encode(
        cast_or_raise(schema, {name: [row[name] for row in rows] for name in fields}, str)
    )
    decoder = RowDecoder(schema, schema, packed=True)
    decoder.batch = None
    assert_same_rows(map(decoder.row, encoded.blobs.to_bytes(), encoded.raws.to_bytes()), rows)


@pytest.mark.parametrize("data", [b"\0\0", b"\xff\xff\xff\xff\0\0", b"\0\0\0\1\x40\1", b"\0\0\0\1\0\1\1"])
def test_unpacking_refuses_what_does_not_add_up(data):
    with pytest.raises(FormatError):
        integers.unpack(Ragged.from_bytes([data]))


@given(
    st.lists(
        st.lists(st.binary(max_size=3) | st.binary(min_size=200, max_size=210), min_size=3, max_size=3),
        min_size=1,
    )
)
def test_interleaving_equals_joining(rows):
    pieces = [Ragged.from_bytes(column) for column in zip(*rows)]
    assert interleave(pieces).to_bytes() == [b"".join(row) for row in rows]


@given(strategies.datasets())
def test_records_equal_plain_records_and_decode_to_the_same_rows(example):
    fields, rows = example
    schema = Schema.from_json(fields)
    batch = cast_or_raise(schema, {name: [row[name] for row in rows] for name in fields}, str)
    encoded = records.encode(batch)
    for row, blob, raw in zip(rows, encoded.blobs.to_bytes(), encoded.raws.to_bytes()):
        payloads = [
            plain_pack(row[f.name].ravel().tolist()) if f.is_integer else bytes(memoryview(row[f.name]))
            for f in schema.blob_fields
        ]
        payload = b"".join(
            struct.pack(">Q", len(p)) + p if len(payloads) > 1 else p for p in payloads
        ) or bytes(4)
        assert blob == struct.pack("<Q", len(payload)) + payload
        assert raw[:8] == struct.pack("<Q", len(raw) - 8)
        scalars = {
            f.name: row[f.name] if f.type == "string" else row[f.name].item() for f in schema.raw_fields
        }
        assert repr(msgpack.unpackb(raw[8:])) == repr(scalars or {"id": 0})
    assert_same_rows(records.decode(encoded, schema).rows(), rows)


@given(
    st.lists(
        st.tuples(strategies.integers("int64"), st.sampled_from([0, 31, 32, 200, 256, 40_000, 70_000])),
        min_size=1,
        max_size=6,
    )
)
def test_values_are_found_behind_fields_of_any_width(pairs):
    types = {"a": "string", "b": "int64", "c": "float32", "d": "float64", "e": "int64"}
    schema = Schema.from_json({name: {"type": kind} for name, kind in types.items()})
    numbers, lengths = map(list, zip(*pairs))
    columns = {"a": ["x" * n for n in lengths], "b": numbers, "c": lengths, "d": lengths, "e": numbers[::-1]}
    raws = records.encode(cast_or_raise(schema, columns, str)).raws
    found = scalars.read_columns(raws.values, raws.starts + 8, raws.offsets[1:], schema.raw_fields, types)
    found["a"] = scalars.texts(found["a"])
    assert {name: list(values) for name, values in found.items()} == columns
    with mock.patch.object(records, "_MANY_ROWS", 1):
        asked = records.read_raw_columns(raws, schema, [schema["e"], schema["b"]])
    assert list(map(list, asked.values())) == [numbers[::-1], numbers]


def decoded_labels(payloads, schema):
    raws = Ragged.from_bytes([struct.pack("<Q", len(payload)) + payload for payload in payloads])
    try:
        batch = records.decode(Records(raws, raws), schema, wanted=schema)
    except FormatError as error:
        return str(error)
    return {name: repr(list(column)) for name, column in batch.columns.items()}


@pytest.mark.parametrize("place", [0, 1])
def test_many_rows_give_the_values_or_the_error_that_few_do(place):
    """One of two records has each value at each of its bytes, or another length, order or kind of number."""
    types = {"a": "string", "b": "int32", "c": "float64", "d": "int64"}
    schema = Schema.from_json({name: {"type": kind} for name, kind in types.items()})
    row = {"a": "é", "b": 70_000, "c": 0.5, "d": 2**40}
    sound = msgpack.packb(row)
    others = [sound[:n] + bytes([byte]) + sound[n + 1 :] for n in range(len(sound)) for byte in range(256)]
    others += [sound[:n] for n in range(len(sound))] + [sound + b"\0"]
    others += map(msgpack.packb, [dict(reversed(row.items())), {**row, "b": 2**31}, {**row, "e": 1}])
    for other in others:
        payloads = [sound, sound]
        payloads[place] = other
        expected = decoded_labels(payloads, schema)
        with mock.patch.object(records, "_MANY_ROWS", 1):
            assert decoded_labels(payloads, schema) == expected, other


@given(st.lists(st.binary(max_size=20), max_size=8))
def test_blocks_do_not_depend_on_how_a_page_arrives(pieces):
    page = b"".join(pieces)
    with mock.patch.object(checksums, "BLOCK_SIZE", 6):
        hasher = checksums.PageHasher()
        for piece in pieces:
            hasher.update(memoryview(piece))
        assert hasher.digests() == "".join(checksums.digest(page[n : n + 6]) for n in range(0, len(page), 6))


@pytest.mark.parametrize("bits", [15, 31, 63])
def test_packing_in_stretches_gives_the_same_bytes(monkeypatch, bits):
    chance = np.random.default_rng(0)
    values = chance.integers(-(2**bits), 2**bits, 100) >> chance.integers(0, bits, 100)
    rows = Ragged(values, np.array([0, 1, 8, 51, 100]))
    whole = interleave(integers.pack(rows))
    monkeypatch.setattr(integers, "_STRETCH", 7)
    assert interleave(integers.pack(rows)).to_bytes() == whole.to_bytes()
    assert integers.unpack(whole).values.tolist() == values.tolist()


@given(
    st.lists(st.lists(st.sampled_from([0, 0, 0, 1, 9, 0x81]), max_size=24).map(bytes), min_size=1),
    st.integers(0, 9),
)
def test_small_records_are_told_apart_even_if_they_hold_what_looks_like_one(payloads, cut):
    pieces = [struct.pack("<Q", len(payload) + 1) + b"\x81" + payload for payload in payloads]
    data = b"".join(pieces * 2)
    ends = np.cumsum([0, *map(len, pieces * 2)])
    found = scan._record_bounds(np.frombuffer(data[: len(data) - cut], np.uint8))
    assert found.tolist() == ends[ends <= len(data) - cut].tolist()
