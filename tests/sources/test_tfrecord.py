import gzip
import json
import zlib

import pytest

from tests.support.judge import mindspore_rows, plain, rows_of
from tests.support.needs import need_module, need_posix, upstream
from tests.support.tables import column_in, example, read, rows_in, save, tfrecord, types_in

RECORDS = [
    {"label": [n - 2], "id": [2**62 + n], "box": [0.1, n / 3], "ids": [*range(n)], "image": [b"\0\xff" * n]}
    for n in range(1, 6)
]  # fmt: skip


@pytest.fixture
def convert(cli):
    need_module("google.protobuf")

    def run(content, *options, code=0):
        return cli(
            "convert",
            "tfrecord",
            save("a.tfrecord", content),
            "-o",
            "t.mr",
            "--overwrite",
            *options,
            code=code,
        )

    return run


def as_mindspore_reads(path, **options):
    """Its loader gives every feature as a flat array, and bytes as uint8."""
    need_posix("MindSpore's TFRecordDataset")
    dataset = need_module("mindspore.dataset").TFRecordDataset(
        str(path), shuffle=False, num_parallel_workers=1, **options
    )
    return [
        {name.replace("/", "_"): v.reshape(-1).tolist() for name, v in row.items()}
        for row in rows_of(dataset)
    ]


def flat_rows():
    return [
        {name: list(v) if isinstance(v, bytes) else v.reshape(-1).tolist() for name, v in row.items()}
        for row in mindspore_rows("t.mr")
    ]


def test_mindspores_own_file_gives_the_rows_of_its_loader(cli):
    folder = upstream("testTFRecordData")
    cli("convert", "tfrecord", folder, "-o", "t.mr")
    assert flat_rows() == as_mindspore_reads(folder / "dummy.tfrecord")
    assert (len(rows_in()), types_in()) == (
        10,
        {"image_class_label": ("int64",), "image_encoded": ("bytes",)},
    )


@pytest.mark.parametrize(("packing", "pack"), [("", bytes), ("GZIP", gzip.compress), ("ZLIB", zlib.compress)])
def test_every_kind_of_feature_agrees_with_mindspores_loader(convert, packing, pack):
    convert(pack(tfrecord(*RECORDS)), "--trust-labels")
    assert flat_rows() == as_mindspore_reads("a.tfrecord", compression_type=packing)
    assert types_in() == {
        "box": ("float32", 2), "id": ("int64",), "ids": ("int64", -1), "image": ("bytes",), "label": ("int64",),
    }  # fmt: skip


def test_a_schema_gives_other_types_and_shapes(convert):
    schema = {
        "label": {"type": "int32"},
        "one": {"type": "int32", "shape": [1]},
        "grid": {"type": "float32", "shape": [-1, 2]},
        "name": {"type": "string"},
    }
    records = [
        {"y": [n], "one": [n], "grid": [1.0, 2.0] * n, "name": ["猫".encode()], "x": [1]} for n in (1, 2)
    ]
    result = convert(tfrecord(*records), "--schema", json.dumps(schema), "--map", "label=y")
    assert plain(mindspore_rows("t.mr"))[1] == {
        "label": 2,
        "one": [2],
        "grid": [[1, 2], [1, 2]],
        "name": "猫",
    }
    assert "Not read: column x" in result.out


def test_missing_and_empty_features_are_named_or_filled(convert):
    content = tfrecord({"a": [1], "f": [0.5]}, {"a": []}, {"a": [3], "f": [1.5]})
    assert "a.tfrecord, record 1, field a" in convert(content, code=1).err
    convert(content, "--fill", "-1")
    assert (column_in("a"), column_in("f"), types_in()["f"]) == ([1, -1, 3], [0.5, -1, 1.5], ("float32",))


def test_several_byte_strings_need_a_choice(convert):
    content = tfrecord({"names": [b"cat"], "n": [1]}, {"names": [b"cat", b"\xff"], "n": [2]})
    assert "record 1: names holds several byte strings" in convert(content, code=1).err
    convert(content, "--type", "names=json")
    assert column_in("names") == ['["cat"]', '["cat", {"base64": "/w=="}]']
    convert(content, "--drop", "names")
    assert rows_in() == [{"n": 1}, {"n": 2}]


def test_bad_records_can_be_skipped(convert):
    damaged = tfrecord({"name": [b"abc"]}).replace(b"abc", b"abd")
    sequence = example({"name": [b"x"]}) + b"\x12\x02\x0a\x00"
    content = tfrecord({"name": [b"one"]}) + damaged + tfrecord(b"\xff\xff", sequence, {"name": [b"two"]})
    assert "record 1: its data fails its checksum" in convert(content, code=1).err
    result = convert(content, "--on-error", "skip")
    assert column_in("name") == [b"one", b"two"]
    assert "record 2: it is not a tf.train.Example" in result.err
    assert "record 3: it is a SequenceExample" in result.err


@pytest.mark.parametrize("place", [0, 5, 9])
def test_a_damaged_length_ends_the_run_even_when_skipping(convert, place):
    second = bytearray(tfrecord(*RECORDS))
    second[place] ^= 1
    result = convert(tfrecord(RECORDS[0]) + second, "--on-error", "skip", code=1)
    assert "record 1: its length fails its checksum" in result.err


def test_short_and_foreign_files_are_refused(convert):
    whole = tfrecord(*RECORDS)
    assert "cut short in record 4" in convert(whole[:-1], code=1).err
    assert "cut short in record 5" in convert(whole + b"\1", code=1).err
    assert "not a TFRecord file" in convert(b"a,b\n1,2\n3,4\n5,6\n", code=1).err


def test_a_length_that_looks_like_a_mark_of_compression_is_a_length(convert):
    record = next(r for size in range(300, 400) if len(r := example({"a": [b"x" * size]})) == 0x0178)
    convert(tfrecord(record))
    assert len(rows_in()) == 1


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_records_keep_their_numbers_wherever_the_file_is_cut(small_steps, pack):
    found = read(save("a.tfrecord", pack(tfrecord(*({"n": [n] * n} for n in range(1, 60))))), size=64)
    assert found.rows == [{"n": [n] * n} for n in range(1, 60)]
    assert (found.lines, found.tasks > 10) == (list(range(59)), True)


def test_shards_in_a_folder_are_found_by_their_usual_names(cli):
    for number, name in enumerate(["a-00000-of-00002", "b.tfrecord-00001-of-00002", "c.tfrecords.gz"]):
        save(f"in/{name}", tfrecord({"n": [number]}))
    save("in/labels.txt", "cat\n")
    cli("convert", "tfrecord", "in", "-o", "t.mr")
    assert column_in("n") == [0, 1, 2]
