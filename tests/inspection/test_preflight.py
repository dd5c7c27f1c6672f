"""`inspect --schema` judges what the values and the names mean to the trainer."""

import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import mrtool
from benchmarks.contracts import FAULTS, SOUND, errors, sound_rows, write_rows
from tests.inspection.support import faults, only, uncast
from tests.support.images import jpeg, saved, write_coco, write_images
from tests.support.shell import shell_words
from tests.support.text import chat, write_jsonl

X = -100
CONTRACTS = {name: document.get("contract", {}) for name, document in mrtool.schemas().items()}
PACKED = {
    "input_ids": [5, 6, 7, 8, 9, 2, 0, 0],
    "labels": [X, 7, X, 9, 2, X, X, X],
    "loss_mask": [0, 1, 0, 1, 1, 0, 0, 0],
    "position_ids": [0, 1, 2, 0, 1, 2, 0, 1],
    "actual_seq_len": [3, 6, 8, 8],
}
QWEN = {
    "input_ids": [5, 6, 7, 2, 0, 0],
    "target_ids": [X, X, 7, 2, X, X],
    "attention_mask": [1, 1, 1, 1, 0, 0],
}
RUNNING = {
    "input_ids": [5, 2, 7, 8, 2, 9],
    "labels": [2, 7, 8, 2, 9, 4],
    "loss_mask": [1, 1, 1, 1, 1, 1],
    "position_ids": [0, 1, 0, 1, 2, 0],
}
ONE_CHAT = {
    "input_ids": [5, 6, 7, 0, 0],
    "labels": [X, 7, 2, X, X],
    "loss_mask": [0, 1, 1, 0, 0],
    "position_ids": [0, 1, 2, 0, 0],
}
ROWS = {"mcore-sft-packed": PACKED, "sft-qwen2": QWEN, "mcore-pretrain": RUNNING, "mcore-sft": ONE_CHAT}


def judged(schema, rows, metadata=None, **options):
    name = CONTRACTS[schema].get("file_names", ["a.mindrecord"])[0]
    path = write_rows(Path(name), schema, rows, metadata=metadata or {})
    return mrtool.inspect(path, schema=schema, **options)


def with_boxes(*boxes):
    """The image is 64 wide and 48 high."""
    return {"image": jpeg(), "annotation": boxes}


def run_fix(cli, found):
    cli(*shell_words(found.fix)[1:])


@pytest.mark.parametrize("schema", SOUND)
def test_generated_sound_sets_get_no_error(tmp_path, schema):
    assert [errors(tmp_path, seed, schema) for seed in range(3)] == [set()] * 3


@pytest.mark.parametrize("name", FAULTS)
def test_generated_faults_are_errors(tmp_path, name):
    schema, code, damage = FAULTS[name]
    assert code in errors(tmp_path, 0, schema, damage)


@pytest.mark.parametrize(
    ("schema", "change"),
    [
        *((schema, {}) for schema in ROWS),
        ("mcore-pretrain", {"position_ids": [0, 1, 2, 3, 4, 5]}),
        ("mcore-pretrain", {"loss_mask": [1, 0, 1, 1, 0, 1]}),
        ("mcore-sft-packed", {"position_ids": [0, 1, 2, 0, 1, 2, 9, 9]}),
    ],
)
def test_each_sound_way_to_fill_a_row_passes(schema, change):
    assert faults(judged(schema, [{**ROWS[schema], **change}] * 2)) == set()


@pytest.mark.parametrize(
    ("schema", "field", "values", "code", "example"),
    [
        (
            "sft-qwen2",
            "target_ids",
            [X, 7, 2, X, X, X],
            "label-shift",
            "input_ids [6, 7, 2, 0, 0] and target_ids [7",
        ),
        ("sft-qwen2", "target_ids", [X, X, 9, 9, X, X], "label-shift", "from token 2 on"),
        ("sft-qwen2", "target_ids", [5, 6, 9, 2, X, X], "doubtful-labels", "from token 2 on"),
        ("sft-qwen2", "target_ids", [X] * 6, "no-labels", "has no label"),
        ("sft-qwen2", "target_ids", [X, X, 7, 2, 0, 0], "doubtful-mask", "target_ids [0, 0]"),
        ("sft-qwen2", "target_ids", [X, X, 7], "length-mismatch", "has 3 values for 6 tokens"),
        ("sft-qwen2", "input_ids", [-1, 6, 7, 2, 0, 0], "id-out-of-range", "input_ids [-1, 6"),
        (
            "sft-qwen2",
            "attention_mask",
            [1, 1, 1, 1, 0, 2],
            "bad-mask",
            "from token 5 on, attention_mask [2]",
        ),
        ("sft-qwen2", "attention_mask", [0, 1, 1, 1, 0, 0], "doubtful-mask", "input_ids [5, 6"),
        ("mcore-sft", "loss_mask", [1, 1, 1, 0, 0], "bad-mask", "labels [-100, 7"),
        ("mcore-sft", "loss_mask", [0, 1, 0, 0, 0], "doubtful-mask", "from token 2 on"),
        ("mcore-sft", "position_ids", [1, 2, 3, 4, 5], "bad-positions", "from token 0 on"),
        ("mcore-sft", "position_ids", [0] * 5, "bad-positions", "from token 1 on"),
        ("mcore-pretrain", "position_ids", [0] * 6, "bad-positions", "position_ids [0, 0"),
        ("mcore-sft-packed", "position_ids", list(range(8)), "bad-positions", "from token 3 on"),
        ("mcore-sft-packed", "actual_seq_len", [0, 3, 6, 8], "bad-positions", "8 tokens and [0, 3, 6, 8]"),
        ("mcore-sft-packed", "actual_seq_len", [3, 6, 0, 0], "bad-positions", "[3, 6, 0, 0]"),
        ("mcore-sft-packed", "actual_seq_len", [3, 6, 6, 6], "bad-positions", "[3, 6, 6, 6]"),
        ("mcore-sft-packed", "actual_seq_len", [3, 6, 9, 9], "bad-positions", "[3, 6, 9, 9]"),
    ],
)
def test_one_wrong_row_is_found_and_shown(schema, field, values, code, example):
    sound = ROWS[schema]
    report = judged(schema, [sound, {**sound, field: values}, sound])
    assert faults(report) - {"schema-mismatch"} == {code}
    found = only(report, code)
    assert (found.field, found.rows) == (field, 1)
    assert found.example.startswith("a.mindrecord, row 1 ")
    assert example in found.example


def test_rows_with_no_label_are_an_error_only_if_all_are_so():
    empty = {**QWEN, "target_ids": [X] * 6}
    assert judged("sft-qwen2", [QWEN, empty]).ok
    assert not judged("sft-qwen2", [empty, empty]).ok


def test_the_vocabulary_is_that_of_the_header_or_of_the_tokenizer():
    rows = [{**QWEN, "input_ids": [900, 6, 7, 2, 0, 0]}]
    unknown = judged("sft-qwen2", rows)
    assert unknown.ok
    assert "the vocabulary (give --tokenizer)" in unknown.unchecked
    assert not judged("sft-qwen2", rows, tokenizer="bytes").ok
    assert judged("sft-qwen2", rows, {"tokenizer": {"vocab_size": 901}}).ok
    assert (
        "which has 900 ids"
        in only(judged("sft-qwen2", rows, {"tokenizer": {"vocab_size": 900}}), "id-out-of-range").message
    )
    other = judged("sft-qwen2", [QWEN], {"tokenizer": {"name": "gpt2", "sha256": "0"}}, tokenizer="bytes")
    assert faults(other) == {"other-tokenizer"}


def test_values_of_a_wrong_dtype_are_not_judged(tmp_path):
    rows = [{name: row.astype(np.int64) for name, row in row.items()} for row in sound_rows(0, "sft-glm4")]
    path = uncast(tmp_path, "int32", **{name: [row[name] for row in rows] for name in rows[0]})
    report = mrtool.inspect(path, schema="sft-glm4")
    assert faults(report) == {"interleaved-zeros", "file-name"}
    assert "what the values mean to the trainer" in report.unchecked


@pytest.mark.parametrize("schema", [name for name in CONTRACTS if "loader" in CONTRACTS[name]])
def test_what_convert_writes_meets_its_contract(cli, schema):
    texts = [f"text number {n} " * (n % 7 + 1) for n in range(30)]
    are_chats = "sft" in schema
    write_jsonl(
        "a.jsonl", [{"messages": chat("Why?", text)} if are_chats else {"text": text} for text in texts]
    )
    options = ["--chat-template", "chatml"] if are_chats else []
    cli(
        "convert",
        "text",
        "a.jsonl",
        "-o",
        "a.mindrecord",
        "--schema",
        schema,
        "--tokenizer",
        "bytes",
        "--seq-len",
        256,
        *options,
    )
    report = mrtool.inspect("a.mindrecord", schema=schema)
    assert faults(report) == set()
    assert "the vocabulary" in report.checked


def test_a_legacy_set_fails_for_a_current_model(cli):
    write_jsonl("a.jsonl", [{"messages": chat("Why?", "Because.")}])
    cli(
        "convert",
        "text",
        "a.jsonl",
        "-o",
        "a.mindrecord",
        "--schema",
        "sft",
        "--tokenizer",
        "bytes",
        "--chat-template",
        "chatml",
    )
    shown = " ".join(cli("inspect", "a.mindrecord", "--schema", "mcore-sft", code=1).out.split())
    assert "In every row, labels holds labels that are not shifted" in shown
    assert "learn to copy its input" in shown
    assert "--map" not in shown
    renamed = cli("inspect", "a.mindrecord", "--schema", "sft-qwen2", code=1).out
    assert re.findall(r"--map (\S+)\.", renamed) == ["target_ids=labels"]


@pytest.mark.parametrize(
    ("schema", "boxes", "code", "is_error"),
    [
        ("yolov3", [[0, 0, 64, 49, 0]], None, False),
        ("yolov3", [[0, 0, 9, 9, 0]] * 21, "too-many-boxes", True),
        ("yolov3", [[0, 0, 9, 9, -1]], "class-out-of-range", True),
        ("yolov3", [[0, 0, 9, 9, 3]], "class-out-of-range", True),
        ("yolov3", [[0, 0, 9, 9, 0], [0, 0, 0, 0, -1]], "padded-boxes", False),
        ("yolov3", [[0, 0, 900, 9, 0]], "box-outside", False),
        ("yolov3", [[5, 0, 5, 9, 1]], "no-boxes", True),
        ("yolov3", [[0, 0, 1, 1, 1]], "box-scale", False),
        ("faster-rcnn", [[0, 0, 9, 9, 1, 0]] * 129, "unused-boxes", False),
        ("faster-rcnn", [[0, 0, 0, 0, 0, 1]], None, False),
        ("faster-rcnn", [[0, 0, 9, 9, 0, 0]], "class-out-of-range", True),
    ],
)
def test_one_wrong_box(schema, boxes, code, is_error):
    sound = with_boxes([1, 2, 60, 40, 1, 0][: len(boxes[0])])
    report = judged(schema, [sound, with_boxes(*boxes), sound], {"classes": ["a", "b", "c"]})
    assert (faults(report), report.ok) == ({code} - {None}, not is_error)
    assert all("row 1 has " in found.example for found in report.findings)


def test_the_order_that_fits_is_named():
    found = only(judged("ssd", [{**with_boxes([1, 2, 60, 40, 1]), "img_id": [1]}] * 2), "box-order")
    assert "fit if they are read as xmin, ymin, xmax, ymax, but ssd expects ymin, xmin" in found.message
    assert found.example.endswith("has [1, 2, 60, 40, 1] in an image 64 wide and 48 high")


def test_a_few_rows_of_many_show_a_swap():
    rows = [with_boxes([1, 2, 30, 40, 1])] * 200 + [with_boxes([2, 1, 40, 60, 1])] * 5
    assert only(judged("yolov3", rows), "box-order").rows == 5


def test_boxes_of_larger_images_are_an_error():
    assert (
        only(judged("yolov3", [with_boxes([100, 200, 600, 400, 1])] * 2), "box-outside").severity == "error"
    )


def test_the_header_tells_the_order_even_where_both_fit(cli, tmp_path):
    write_coco(tmp_path / "coco")
    cli("convert", "coco", "coco", "-o", "ssd.mindrecord0", "--schema", "ssd")
    assert mrtool.inspect("ssd.mindrecord0", schema="ssd").findings == ()
    assert "Pad the rows" not in only(mrtool.inspect("ssd.mindrecord0"), "variable-shape").fix
    assert "header says" in only(mrtool.inspect("ssd.mindrecord0", schema="yolov3"), "box-order").message


def mask_row(values, size=(64, 48), mode="L", kind="PNG", palette=None):
    mask = Image.fromarray(np.resize(np.array(values, np.uint8), size[::-1]))
    if palette:
        mask.putpalette(palette)
    return {"file_name": "a", "data": jpeg(), "label": saved(mask if palette else mask.convert(mode), kind)}


@pytest.mark.parametrize(
    ("row", "code"),
    [
        (mask_row([0, 1, 255]), None),
        (mask_row([0, 255]), None),
        (mask_row([0, 1], mode="RGB"), None),
        (mask_row([0, 1], palette=[0, 0, 0, 1, 1, 1]), None),
        (mask_row([0, 1], palette=[0, 0, 0, 128, 0, 0]), "mask-mode"),
        (mask_row([0, 1], mode="I;16"), "mask-mode"),
        (mask_row([0, 1], kind="JPEG"), "mask-mode"),
        (mask_row([0, 1], size=(48, 64)), "mask-size"),
        (mask_row([0, 120]), "class-out-of-range"),
        (mask_row(range(120)), "doubtful-mask"),
    ],
)
def test_one_wrong_mask(row, code):
    report = judged("deeplab", [mask_row([0, 2]), row], {"classes": list(map(str, range(120)))})
    assert faults(report) == {code} - {None}
    assert all("row 1 " in found.example for found in report.findings)


def test_masks_of_black_and_white_teach_nothing():
    assert only(judged("deeplab", [mask_row([0, 255]), mask_row([0])]), "no-foreground").rows == 1


@pytest.mark.parametrize(
    ("pixels", "shape", "code"),
    [
        (b"\1" * 3072, [1, 48, 64], None),
        (b"\0", [1, 1, 1], None),
        (b"\1" * 3072, [1, 64, 48], "mask-size"),
        (b"\1" * 6144, [2, 48, 64], "mask-size"),
        (b"\1" * 384, [1, 48, 64], "mask-size"),
        (b"\xff" * 3072, [1, 48, 64], "mask-mode"),
    ],
    ids=range(6),
)
def test_masks_of_instances(pixels, shape, code):
    row = {**with_boxes([1, 2, 60, 40, 1, 0]), "mask": pixels, "mask_shape": shape}
    assert faults(judged("mask-rcnn", [row])) == {code} - {None}


def test_a_label_must_be_a_class():
    rows = [{"image": b"x", "label": label, "file_name": "x"} for label in (0, 1, 2, -1)]
    report = judged("images", rows, {"classes": ["a", "b"]})
    assert only(report, "class-out-of-range").example == "a.mindrecord, row 2 has 2"
    assert only(report, "doubtful-labels").example == "a.mindrecord, row 3 has -1"


@pytest.mark.parametrize(
    ("schema", "name", "shards", "expected"),
    [
        ("mcore-sft", "a.mr", 1, "a.mindrecord"),
        ("mcore-sft", "a.mindrecord", 2, "a-0.mindrecord"),
        ("ssd", "voc.mindrecord", 1, "ssd.mindrecord0"),
        ("ssd", "voc_val.mindrecord", 2, "ssd_eval.mindrecord0"),
        ("faster-rcnn", "val.mr", 1, "FasterRcnn_eval.mindrecord"),
        ("faster-rcnn", "val.mr", 2, "joined/FasterRcnn_eval.mindrecord"),
    ],
)
def test_the_fix_gives_a_name_that_the_trainer_finds(cli, schema, name, shards, expected):
    rows = sound_rows(0, schema)[:4]
    write_rows(Path(name), schema, rows, shards=shards)
    run_fix(cli, only(mrtool.inspect(name + "0" * (shards > 1), schema=schema), "file-name"))
    report = mrtool.inspect(expected, schema=schema)
    assert (faults(report), report.rows) == (set(), 4)


def test_a_trainer_that_reads_one_shard(cli):
    write_jsonl("a.jsonl", [{"text": f"text {n}", "label": n % 2} for n in range(4)])
    options = ("--schema", "bert-classify", "--tokenizer", "bytes", "--shards", 2)
    assert "only one shard" in cli("convert", "text", "a.jsonl", "-o", "a.mindrecord", *options, code=2).err
    cli("convert", "text", "a.jsonl", "-o", "a.mindrecord", "--trainer", *options[1:])
    run_fix(cli, only(mrtool.inspect("a.mindrecord0", schema="bert-classify"), "file-name"))
    report = mrtool.inspect("joined/a.mindrecord", schema="bert-classify")
    assert (faults(report), report.rows) == (set(), 4)


def test_a_validation_part_in_the_training_folder(cli):
    for name in ("a_train.mindrecord", "a_val.mindrecord"):
        write_rows(Path("data", name), "mcore-sft", [ONE_CHAT])
    train, val = mrtool.inspect_all("data", schema="mcore-sft").sets
    assert faults(val) == set()
    assert "as one set with a_val.mindrecord" in only(train, "mixed-sets").message
    run_fix(cli, only(train, "mixed-sets"))
    assert faults(mrtool.inspect("data/a_train", schema="mcore-sft")) == set()


def test_class_numbers_that_disagree_are_found_and_mended(cli, tmp_path):
    write_images(
        tmp_path, "train/cat/1.jpg", "train/dog/2.jpg", "train/owl/3.jpg", "val/cat/4.jpg", "val/owl/5.jpg"
    )
    for part, classes in (("train", "cat,dog,owl"), ("val", "cat,owl")):
        cli("convert", "images", part, "-o", f"sets/{part}.mr", "--classes", classes)
    survey = mrtool.inspect_all("sets", quick=True)
    found = only(survey, "classes-differ")
    assert found.example.replace("\\", "/") == "'owl' is 1 in sets/val.mr, and 2 in sets/train.mr"
    assert survey.ok
    assert not mrtool.inspect_all("sets", schema="images").ok
    cli(
        "convert",
        "images",
        "val",
        "-o",
        "sets/val.mr",
        "--overwrite",
        *shell_words(found.fix.split(" add ")[1][:-1]),
    )
    assert faults(mrtool.inspect_all("sets", schema="images")) == set()


@pytest.mark.parametrize(
    ("one", "other", "codes"),
    [
        ({"classes": ["a", "b", "c"]}, {"classes": ["a", "b"]}, set()),
        ({"classes": ["a", "b"]}, {"classes": ["x", "y"]}, set()),
        ({"classes": ["a", "b"]}, {"classes": ["a", "y"]}, {"classes-differ"}),
        ({"tokenizer": {"name": "a", "sha256": "1"}}, {"tokenizer": {"name": "b", "sha256": "1"}}, set()),
        ({"tokenizer": {"name": "a", "sha256": "1"}}, {"tokenizer": {"sha256": "2"}}, {"tokenizers-differ"}),
        ({"tokenizer": {"name": "a", "sha256": "1"}}, {}, set()),
        ({"settings": {"shifted_labels": True}}, {"settings": {"shifted_labels": False}}, {"layouts-differ"}),
    ],
)
def test_meanings_across_sets(one, other, codes):
    for name, metadata in (("a.mr", one), ("b.mr", other)):
        write_rows(Path(name), "mcore-sft", [ONE_CHAT], metadata=metadata)
    assert faults(mrtool.inspect_all(".")) == codes
