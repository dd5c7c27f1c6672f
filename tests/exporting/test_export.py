import io
import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import mrtool
from mrtool import export
from tests.support.files import snapshot, write_set
from tests.support.judge import assert_same_rows, mindspore_rows, plain, rows_of, write_with_mindspore
from tests.support.needs import need_module
from tests.support.tables import rows_in, save, types_in

SCHEMA = {
    "label": {"type": "int32"},
    "id": {"type": "int64"},
    "score": {"type": "float32"},
    "text": {"type": "string"},
    "blob": {"type": "bytes"},
    "grid": {"type": "float64", "shape": [2, 2]},
    "boxes": {"type": "int32", "shape": [-1, 2]},
    "tracks": {"type": "float32", "shape": [2, -1]},
    "open": {"type": "int64", "shape": [-1]},
}
ROWS = [
    {
        "label": n, "id": 2**63 - 1 - n, "score": score, "text": text, "blob": bytes(range(n + 2)),
        "grid": [[score, -0.0], [1e300, n]], "boxes": [[n, -n]] * (n + 1),
        "tracks": [[0.1] * (n + 1), [score] * (n + 1)], "open": [1, 2],
    }
    for n, (score, text) in enumerate([(0.1, "007"), (np.nan, "NaN"), (-np.inf, '中\u2028"\r\n'), (3.0, "")])
]  # fmt: skip
IMAGES = {"image": {"type": "bytes"}, "label": {"type": "int32"}}


def picture(shade, kind="PNG"):
    file = io.BytesIO()
    Image.new("RGB", (3, 2), (shade, 0, 0)).save(file, kind)
    return file.getvalue()


def write_images(labels, **options):
    rows = [{"image": picture(n), "label": label} for n, label in enumerate(labels)]
    write_set("s.mr", rows, IMAGES, **options)
    return rows


def test_parquet_comes_back_with_its_schema_and_class_names(cli):
    parquet = need_module("pyarrow.parquet")
    write_set("s.mr", ROWS, SCHEMA, shards=2, metadata={"classes": list("abcd")})
    assert cli("export", "s.mr", "-o", "s.parquet", "--json").json["rows"] == 4
    assert parquet.read_table("s.parquet")["boxes"].to_pylist() == [row["boxes"] for row in ROWS]
    cli("convert", "table", "s.parquet", "-o", "t.mr")
    assert_same_rows(mindspore_rows("t.mr"), mindspore_rows("s.mr0"))
    assert (mrtool.open("t.mr").schema, mrtool.open("t.mr").metadata["classes"]) == (SCHEMA, list("abcd"))


@pytest.mark.parametrize("name", ["s.jsonl", "s.jsonl.gz"])
def test_jsonl_comes_back_with_the_same_values_and_with_its_schema_the_same_types(cli, name):
    write_set("s.mr", ROWS, SCHEMA)
    cli("export", "s.mr", "-o", name, "--save-schema", "s.json")
    cli("convert", "table", name, "-o", "t.mr", "--schema", "s.json")
    assert_same_rows(mindspore_rows("t.mr"), mindspore_rows("s.mr"))
    cli("convert", "table", name, "-o", "inferred.mr")
    np.testing.assert_equal(rows_in("inferred.mr"), rows_in("s.mr"))


def test_jsonl_is_strict_json_with_a_row_a_line():
    write_set("s.mr", ROWS, SCHEMA)
    export("s.mr", "s.jsonl", fields=["score", "text", "blob"], limit=3)
    lines = Path("s.jsonl").read_text("utf-8").splitlines()
    assert [json.loads(line, parse_constant=pytest.fail)["score"] for line in lines[1:]] == [
        "NaN",
        "-Infinity",
    ]
    assert json.loads(lines[0]) == {
        "score": float(np.float32(0.1)),
        "text": "007",
        "blob": {"base64": "AAE="},
    }


def test_a_set_of_mindspores_writer_is_exported():
    rows = [{"image": b"abc", "label": 1}]
    write_with_mindspore("s.mr", IMAGES, rows)
    export("s.mr", "deep/er/s.jsonl")
    assert json.loads(Path("deep/er/s.jsonl").read_text()) == {"image": {"base64": "YWJj"}, "label": 1}


@pytest.mark.parametrize("classes", [None, [f"class {letter}" for letter in "abcdefghijkl"]])
def test_mindspores_loader_finds_the_same_labels_in_the_folders(classes):
    rows = write_images([0, 2, 2, 10], metadata={"classes": classes} if classes else {})
    result = export("s.mr", "out")
    dataset = need_module("mindspore.dataset").ImageFolderDataset(
        "out", shuffle=False, num_parallel_workers=1
    )
    assert [{"image": row["image"].tobytes(), "label": row["label"]} for row in rows_of(dataset)] == rows
    assert Path("out", "class k" if classes else "10", "row-3.png").is_file()
    assert (result.warnings, result.bytes_on_disk) == ((), sum(len(row["image"]) for row in rows))


def test_class_names_never_lead_outside_or_into_each_other(cli):
    classes = [
        "../up",
        "/abs",
        "..",
        "",
        "a\\b",
        "Cat",
        "cat",
        "NUL",
        ".hidden",
        "x" * 300,
        "猫",
        "metadata.jsonl",
    ]
    write_images(range(len(classes)), metadata={"classes": classes})
    result = cli("export", "s.mr", "-o", "out")
    numbers = json.loads(Path("out/classes.json").read_text("utf-8"))
    expected = {f"out/{folder}/row-{number:02}.png" for folder, number in numbers.items()}
    assert set(snapshot(Path())) == {"s.mr", "s.mr.db", "out/classes.json", *expected}
    assert len({folder.lower() for folder in numbers if not folder.startswith(".")}) == len(classes)
    assert "unfit for folders" in result.err


@pytest.mark.parametrize("options", [(), ("--classes", "dog,cat")])
def test_a_tree_of_images_comes_back_as_it_was(cli, options):
    for shade, name in enumerate(["cat/b.png", "cat/deep/猫.png", "dog/b.png"]):
        save(f"in/{name}", picture(shade))
    cli("convert", "images", "in", "-o", "s.mr", *options)
    cli("export", "s.mr", "-o", "out")
    files = snapshot(Path("out"))
    assert bool(files.pop("classes.json", None)) == bool(options)
    assert files == snapshot(Path("in"))
    cli("convert", "images", "out", "-o", "t.mr", *(["--classes", "out/classes.json"] if options else []))
    assert rows_in() == rows_in("s.mr")


def test_file_names_never_lead_outside_or_onto_each_other(cli):
    names = [
        "row-01.png",
        "",
        "../../a.png",
        "/etc/a.png",
        "C:\\b.png",
        "..",
        "d",
        "d/e.png",
        "f/g",
        "f",
        "metadata.jsonl",
    ]
    rows = [{"image": picture(shade), "file_name": name} for shade, name in enumerate(names)]
    write_set("s.mr", rows, {"image": {"type": "bytes"}, "file_name": {"type": "string"}})
    cli("export", "s.mr", "-o", "out")
    assert sorted(path.name for path in Path().iterdir()) == ["out", "s.mr", "s.mr.db"]
    assert len(snapshot(Path("out"))) == len(names) + 1
    cli("convert", "table", "out/metadata.jsonl", "--load", "image", "-o", "t.mr")
    assert rows_in() == rows


def test_other_fields_go_to_a_table_that_converts_back(cli):
    schema = {"data": {"type": "bytes"}, "label": {"type": "string"}, "box": {"type": "int64", "shape": [2]}}
    rows = [
        {"data": picture(1, "JPEG"), "label": "dog", "box": [1, 2]},
        {"data": b"??", "label": "cat", "box": [3, 4]},
    ]
    write_set("s.mr", rows, schema)
    assert "1 value had no known image format" in cli("export", "s.mr", "-o", "out").err
    assert set(snapshot(Path("out"))) == {"dog/row-0.jpg", "cat/row-1.bin", "metadata.jsonl"}
    cli("convert", "table", "out/metadata.jsonl", "--load", "data", "-o", "t.mr")
    assert (plain(mindspore_rows("t.mr")), types_in()) == (rows, types_in("s.mr"))


def test_pixels_become_png_unless_they_are_no_pixels(cli):
    schema, pixels = {"image": {"type": "int32", "shape": [2, 3, 1]}}, np.arange(6).reshape(2, 3, 1)
    write_set("s.mr", [{"image": pixels}, {"image": pixels + 255}], schema)
    assert "Row 1, field image" in cli("export", "s.mr", "-o", "out", code=1).err
    assert sorted(path.name for path in Path().iterdir()) == ["s.mr", "s.mr.db"]
    export("s.mr", "out", limit=1)
    with Image.open("out/row-0.png") as image:
        assert np.array_equal(image, pixels[..., 0])


@pytest.mark.parametrize("name", ["out.jsonl", "out"])
def test_an_earlier_export_is_replaced_only_on_request_and_by_a_whole_one(cli, name):
    write_images([0, 1, 1])
    cli("export", "s.mr", "-o", name)
    assert "--overwrite" in cli("export", "s.mr", "-o", name, code=1).err
    before = snapshot(Path())
    cli("export", "s.mr", "-o", name, "--limit", "1", "--overwrite")
    assert sum(map(len, snapshot(Path()).values())) < sum(map(len, before.values()))
    save("s.mr", before["s.mr"].replace(b"IEND", b"XEND"))
    before = snapshot(Path())
    assert "checksum" in cli("export", "s.mr", "-o", name, "--overwrite", code=1).err
    assert snapshot(Path()) == before


@pytest.mark.parametrize(
    "options",
    [
        "mine",
        ".",
        "mine/cat/a.png --format images",
        "s.mr --format jsonl",
        "s.mr.db --format parquet",
        "a.jsonl --save-schema s.mr",
    ],
)
def test_what_is_not_an_export_is_never_replaced(cli, options):
    write_images([0])
    save("mine/cat/a.png", picture(0))
    before = snapshot(Path())
    cli("export", "s.mr", "--overwrite", "-o", *options.split(), code=1)
    assert snapshot(Path()) == before


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("a.csv", "does not tell the format"),
        ("a.jsonl --fields x", "Its fields are ids, label"),
        ("a.jsonl --fields ,", "names no field"),
        ("a.jsonl --limit 0", "1 or more"),
        ("a.jsonl --format csv", "no format"),
        ("out", "No field can be the image"),
    ],
)
def test_wrong_usage_is_explained(cli, options, message):
    write_set("s.mr")
    assert message in cli("export", "s.mr", "-o", *options.split(), code=2).err


def test_jsonl_that_is_written_in_pieces_is_the_same(monkeypatch):
    schema = {
        "grid": {"type": "float32", "shape": [-1, 2, 5]},
        "ids": {"type": "int64", "shape": [20, 2]},
        "data": {"type": "bytes"},
        "text": {"type": "string"},
        "score": {"type": "float64"},
    }
    rows = [
        {
            "grid": np.full((n + 1, 2, 5), [0.1, np.nan, -np.inf, 3, -0.0], np.float32),
            "ids": np.arange(40).reshape(20, 2) * -(9**n),
            "data": bytes(range(7 * n)),
            "text": '猫"\u2028\n\\😀' * n,
            "score": [np.inf, 0.1, 1e300][n],
        }
        for n in range(3)
    ]
    write_set("a.mr", rows, schema, index_fields=[])
    mrtool.export("a.mr", "whole.jsonl")
    monkeypatch.setattr("mrtool.exporting.tables._LARGEST_WHOLE_BATCH", 0)
    monkeypatch.setattr("mrtool.model.json_rows._PIECE", 6)
    mrtool.export("a.mr", "pieces.jsonl")
    assert Path("pieces.jsonl").read_bytes() == Path("whole.jsonl").read_bytes()
