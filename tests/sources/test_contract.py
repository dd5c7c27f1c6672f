"""What every source must do: keep the order, lose no row, and obey the limit and the error policy."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest

from mrtool.cli.app import KINDS
from tests.support.files import snapshot, write_idx, write_set
from tests.support.images import jpeg, mask_png, voc_xml, write_files, write_masks
from tests.support.judge import mindspore_rows
from tests.support.needs import need_module
from tests.support.tables import tfrecord

ROWS = list(range(20))
BAD = 7
NUMBER = '{"n": {"type": "int32"}}'


# Each writes an input whose record n holds n, with record `bad` spoilt. It returns the command's arguments
# and how to read n from a row.
def text(folder, bad):
    lines = ["{" if n == bad else json.dumps({"text": chr(65 + n)}) for n in ROWS]
    write_files(folder, {"a.jsonl": "\n".join(lines).encode()})
    return [folder / "a.jsonl", "--tokenizer", "bytes", "--seq-len", 4], lambda row: row["input_ids"][0] - 65


def images(folder, bad):
    write_files(folder, {f"{n // 6}/{n:02d}.jpg": jpeg(n)[: 300 if n == bad else None] for n in ROWS})
    return [folder], lambda row: int(Path(row["file_name"]).stem)


def mnist(folder, bad):
    write_idx(folder / "train-images-idx3-ubyte", np.ones((len(ROWS), 2, 2), np.uint8))
    write_idx(folder / "train-labels-idx1-ubyte", np.array([n + (n == bad) / 2 for n in ROWS], np.float32))
    return [folder], lambda row: row["label"]


def cifar(folder, bad):
    pixels = np.repeat(np.array(ROWS, np.uint8)[:, None], 3072, axis=1)
    batch = {b"data": pixels, b"labels": [2**40 if n == bad else n % 10 for n in ROWS]}
    write_files(folder, {"data_batch_1": pickle.dumps(batch, 2)})
    return [folder], lambda row: row["image"][0, 0, 0]


def table(folder, bad):
    write_files(folder, {"a.csv": "\n".join(["n,x", *(f"{'' if n == bad else n},a" for n in ROWS)]).encode()})
    return [folder / "a.csv"], lambda row: row["n"]


def coco(folder, bad):
    write_files(folder, {f"val/{n}.jpg": jpeg(n) for n in ROWS if n != bad})
    document = {
        "images": [{"id": n, "file_name": f"{n}.jpg", "width": 64, "height": 48} for n in ROWS],
        "annotations": [{"id": n, "image_id": n, "category_id": 1, "bbox": [n, 1, 9, 9]} for n in ROWS],
        "categories": [{"id": 1, "name": "cat"}],
    }
    write_files(folder, {"val.json": json.dumps(document).encode()})
    return [folder / "val.json", "--images", folder / "val", "--schema", "yolov3"], lambda row: row[
        "annotation"
    ][0, 0]


def voc(folder, bad):
    for n in ROWS:
        xml = "<annotation" if n == bad else voc_xml(f"{n:02d}.jpg", ("cat", (n + 1, 1, 40, 40), 0))
        write_files(folder, {f"JPEGImages/{n:02d}.jpg": jpeg(n), f"Annotations/{n:02d}.xml": xml.encode()})
    return [folder, "--schema", "yolov3"], lambda row: row["annotation"][0, 0] - 1


def yolo(folder, bad):
    for n in ROWS:
        line = "0 1" if n == bad else f"0 {(n + 4) / 64} 0.5 0.125 0.5"
        write_files(folder, {f"images/{n:02d}.jpg": jpeg(n), f"labels/{n:02d}.txt": line})
    return [folder], lambda row: row["annotation"][0, 0]


def labelme(folder, bad):
    for n in ROWS:
        shape = {
            "label": "cat",
            "shape_type": "rectangle",
            "points": [[n, 1], [40, None if n == bad else 40]],
        }
        write_files(folder, {f"{n:02d}.jpg": jpeg(n), f"{n:02d}.json": json.dumps({"shapes": [shape]})})
    return [folder], lambda row: row["annotation"][0, 0]


def boxes(folder, bad):
    write_files(folder, {f"{n}.jpg": jpeg(n) for n in ROWS})
    write_files(folder, {"a.txt": "".join(f"{n}.jpg {n},1,40,40{',0' * (n != bad)}\n" for n in ROWS)})
    return [folder / "a.txt"], lambda row: row["annotation"][0, 0]


def manifest(folder, bad):
    records = ({"source": f"s3://b/{n}.jpg", "annotation": [{"name": "cat" * (n != bad)}]} for n in ROWS)
    write_files(folder, {f"{n}.jpg": jpeg(n) for n in ROWS})
    write_files(folder, {"a.manifest": "\n".join(map(json.dumps, records))})
    return [folder / "a.manifest"], lambda row: int(Path(row["file_name"]).stem)


def tf_record(folder, bad):
    need_module("google_crc32c")
    write_files(folder, {"a.tfrecord": tfrecord(*({"n": [2**40 if n == bad else n]} for n in ROWS))})
    return [folder / "a.tfrecord", "--schema", NUMBER], lambda row: row["n"]


def masks(folder, bad):
    write_masks(folder, **{f"{n:02d}": mask_png([[0, 1]])[: 60 if n == bad else None] for n in ROWS})
    return [folder], lambda row: int(Path(row["file_name"]).stem)


def mindrecord(folder, bad):
    write_set(
        folder / "a.mr", [{"n": 2**40 if n == bad else n} for n in ROWS], {"n": {"type": "int64"}}, shards=3
    )
    return [folder, "--schema", NUMBER], lambda row: row["n"]


MAKERS = {
    maker.__name__.replace("_", ""): maker
    for maker in (
        text,
        images,
        masks,
        mnist,
        cifar,
        table,
        coco,
        voc,
        yolo,
        labelme,
        boxes,
        manifest,
        tf_record,
        mindrecord,
    )
}


@pytest.fixture(params=KINDS)
def kind(request):
    return request.param


@pytest.fixture
def convert(kind, cli, tmp_path):
    """Runs the command, and returns its result and the numbers in each set that it wrote."""

    def run(*options, bad=None, code=0):
        folder = tmp_path / f"in-{bad}"
        if not folder.exists():
            run.made[bad] = MAKERS[kind](folder, bad)
        arguments, number_of = run.made[bad]
        before = snapshot(folder)
        result = cli(
            "convert",
            kind,
            *arguments,
            "-o",
            "out/a.mr",
            *([] if "--append" in options else ["--overwrite"]),
            "--json",
            "--workers",
            1,
            *options,
            code=code,
        )
        assert snapshot(folder) == before
        sets = [] if code else result.json["sets"]
        return result, [[int(number_of(row)) for row in mindspore_rows(s["paths"][0])] for s in sets]

    run.made = {}
    return run


def test_all_rows_come_in_order_across_shards(convert, cli):
    assert convert("--shards", 3, "--verify")[1] == [ROWS]
    assert [f for f in cli("inspect", "out", "--json").json["findings"] if f["severity"] != "note"] == []


def test_appended_rows_follow_the_old_ones_once(convert):
    convert("--limit", 5, "--shards", 2)
    assert [convert("--append")[1] for _ in range(2)] == [[ROWS[:5] + ROWS]] * 2


def test_the_limit(convert):
    assert convert("--limit", 5)[1] == [ROWS[:5]]
    assert convert("--limit", BAD, bad=BAD)[1] == [ROWS[:BAD]]


def test_a_shuffled_split_loses_no_row(convert):
    _, (train, val) = convert("--shuffle", "--split", "train=0.75,val=0.25")
    assert (len(train), len(val)) == (15, 5)
    assert sorted(train + val) == ROWS
    assert train != sorted(train)


def test_a_bad_record_stops_the_run_and_names_its_file(convert, tmp_path):
    assert f"in-{BAD}" in convert(bad=BAD, code=1)[0].err
    assert not (tmp_path / "out").exists()


def test_a_plain_conversion_prints_at_most_15_lines(cli, kind, tmp_path):
    arguments, _ = MAKERS[kind](tmp_path / "in", None)
    arguments = arguments[: arguments.index("yolov3") - 1] if "yolov3" in arguments else arguments
    done = cli("convert", kind, *arguments, "-o", "a.mr", "--split", "train=0.5,val=0.3,test=0.2")
    assert len((done.out + done.err).splitlines()) <= 15


def test_merged_parts_are_one_set(convert):
    assert convert("--merge-parts")[1] == [ROWS]


def test_a_skipped_record_is_counted_and_listed(convert, tmp_path):
    result, sets = convert("--on-error", "skip", "--rejects", "bad.jsonl", bad=BAD)
    assert sets == [[n for n in ROWS if n != BAD]]
    assert result.json["skipped"] == len((tmp_path / "bad.jsonl").read_text().splitlines()) == 1


def test_a_dry_run_writes_nothing(convert, tmp_path):
    preview = convert("--dry-run")[0].json["preview"]
    assert (len(preview["first_rows"]), preview["estimated_rows"]) == (3, len(ROWS))
    assert not (tmp_path / "out").exists()
