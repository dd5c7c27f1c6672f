"""`convert` writes no set that `inspect --schema` would reject, and every source judges labels alike."""

import json
import unicodedata
from pathlib import Path

import pytest

import mrtool
from tests.support.files import write_set
from tests.support.images import jpeg, write_files, write_images
from tests.support.judge import mindspore_rows, plain
from tests.support.tables import save
from tests.support.text import write_jsonl

CLASSIFY = "--schema", "bert-classify", "--tokenizer", "bytes", "--seq-len", 8
TOKENS = {"type": "int32", "shape": [4]}
UNSHIFTED = {
    "input_ids": [1, 2, 3, 4],
    "labels": [1, 2, 3, 4],
    "loss_mask": [1] * 4,
    "position_ids": [0, 1, 2, 3],
}


@pytest.mark.parametrize("options", [[], ["--dry-run"], ["--on-error", "skip"], ["--append"]])
def test_the_finding_of_inspect_stops_every_kind_of_run(cli, tmp_path, options):
    write_set(tmp_path / "a.mr", [UNSHIFTED] * 3, dict.fromkeys(UNSHIFTED, TOKENS))
    schema = {**mrtool.schemas()["mcore-sft"], "sizes": {"seq_len": 4}}
    [found] = [found for found in mrtool.inspect("a.mr", schema=schema).findings if found.severity == "error"]
    stopped = cli(
        "convert", "mindrecord", "a.mr", "-o", "out/b.mr", "--schema", json.dumps(schema), *options, code=1
    )
    assert f"{found.code}: {found.message}" in stopped.err
    assert not Path("out").exists()


def test_rows_of_a_function_pass_the_gate_too():
    schema = {**mrtool.schemas()["mcore-sft"], "sizes": {"seq_len": 4}}
    with pytest.raises(mrtool.DataError, match="label-shift"):
        mrtool.convert(mrtool.Rows(lambda _item: UNSHIFTED, [0]), "a.mr", schema=schema, workers=1)


def test_labels_of_their_own_length_are_no_fault_without_a_contract():
    row = {"input_ids": [1, 2, 3], "labels": [7, 8]}
    schema = {name: {"type": "int32", "shape": [len(values)]} for name, values in row.items()}
    mrtool.convert(mrtool.Rows(lambda _item: row, [0]), "a.mr", schema=schema, workers=1)
    assert mrtool.inspect("a.mr", schema=schema).ok


def test_rows_past_the_limit_are_not_judged(cli):
    path = write_jsonl("a.jsonl", [{"input_ids": [1]}, {"input_ids": [999]}])
    command = "convert", "text", path, "--tokenizer", "bytes", "-o", "a.mr"
    assert "line 2" in cli(*command, code=1).err
    cli(*command, "--limit", 1)


@pytest.mark.parametrize(("text", "code"), [("这部电影很好", 1), ("a good 片", 0)])
def test_mostly_unknown_tokens_stop_the_run(cli, text, code):
    pytest.importorskip("tokenizers")
    save("vocab.txt", "[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\na\ngood\n")
    path = write_jsonl("a.jsonl", [{"text": text, "label": 0}])
    done = cli("convert", "text", path, *CLASSIFY[:2], "--tokenizer", "vocab.txt", "-o", "a.mr", code=code)
    assert ("unknown-tokens" in done.err) == bool(code)


def test_the_number_of_classes_covers_labels_that_start_at_1(cli):
    path = write_jsonl("a.jsonl", [{"text": "a", "label": label} for label in (1, 2, 3)])
    assert "num_class: 4" in cli("convert", "text", path, *CLASSIFY, "-o", "a.mr").out


def test_boxes_in_another_order_do_not_become_another_detectors_set(cli, tmp_path):
    write_files(tmp_path, {"a.jpg": jpeg(), "a.txt": "a.jpg 5,10,60,30,0\n"})
    cli("convert", "boxes", "a.txt", "-o", "a.mr", "--schema", "ssd", "--order", "xyxy")
    done = cli("convert", "mindrecord", "a.mr", "-o", "b.mr", "--schema", "yolov3", code=None)
    assert "box-order" in done.err or plain(mindspore_rows("b.mr"))[0]["annotation"] == [[5, 10, 60, 30, 0]]


def labelled_input(kind, labels):
    """The command for an input of this kind in which sample n has the n-th label."""
    write_files(Path("in"), {f"{n}.jpg": jpeg(n) for n in range(len(labels))})
    if kind == "manifest":
        lines = ({"source": f"{n}.jpg", "annotation": [{"name": label}]} for n, label in enumerate(labels))
        return "convert", "manifest", save("in/a.manifest", "\n".join(map(json.dumps, lines))), "-o", "a.mr"
    path = save("in/a.csv", "path,label\n" + "".join(f"{n}.jpg,{label}\n" for n, label in enumerate(labels)))
    words = {
        "list": ["images", path],
        "kept": ["images", path, "--keep", "all", "--label-column", "label"],
        "text": ["text", path, *CLASSIFY, "--text-column", "path"],
        "table": ["table", path],
    }
    return "convert", *words[kind], "-o", "a.mr"


KINDS = "list", "kept", "manifest", "text", "table"


@pytest.mark.parametrize("kind", KINDS)
def test_a_mark_for_no_label_stops_every_source(follow, kind):
    ways = follow(*labelled_input(kind, ["cat", "?", "dog", "cat"]), seen="'?'")
    assert list(map(len, ways)) == [3, 4]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("other", ["CAT", "ｃａｔ"])
def test_two_spellings_of_a_class_stop_every_source(follow, kind, other):
    assert len(follow(*labelled_input(kind, ["cat", other, "dog", "cat"]), seen="case or width")[-1]) == 4


@pytest.mark.parametrize("kind", KINDS[:-1])
def test_both_forms_of_an_accent_are_one_class(cli, kind):
    cli(*labelled_input(kind, [*(unicodedata.normalize(form, "café") for form in ("NFC", "NFD")), "tea"]))
    assert len(mrtool.open("a.mr").metadata["classes"]) == 2


@pytest.mark.parametrize("options", [[], ["--keep", "all", "--label-column", "label"]])
def test_two_labels_for_one_image_stop_the_run(cli, tmp_path, options):
    write_files(
        tmp_path,
        {"a.jpg": jpeg(), "b.jpg": jpeg(1), "a.csv": "path,label\na.jpg,cat\na.jpg,dog\nb.jpg,cat\n"},
    )
    assert "two labels" in cli("convert", "images", "a.csv", "-o", "a.mr", *options, code=1).err


def test_codes_are_no_classes(follow):
    codes = [f"{n * 321:04d}" for n in range(30)]
    kept, *_ = follow(*labelled_input("list", codes), seen="class of its own")
    assert [row["label"] for row in kept] == codes


@pytest.mark.parametrize("first", ["name", "# classes"])
def test_the_head_of_a_list_of_classes_is_no_class(tmp_path, first):
    write_images(tmp_path / "in", "cat/1.jpg", "dog/1.jpg")
    mrtool.convert(mrtool.Images("in", classes=save("c.txt", f"{first}\ndog\ncat\n")), "a.mr")
    assert mrtool.open("a.mr").metadata["classes"] == ["dog", "cat"]


@pytest.mark.parametrize("output", ["out/{}.mr", "out/{}/a.mr"])
@pytest.mark.parametrize("order", [("train", "val"), ("val", "train")])
def test_parts_that_are_converted_one_by_one_number_their_classes_alike(cli, follow, tmp_path, output, order):
    write_images(
        tmp_path, "train/bird/1.jpg", *(f"{part}/{name}/1.jpg" for part in order for name in ("cat", "dog"))
    )
    first, second = (("convert", "images", part, "-o", output.format(part)) for part in order)
    cli(*first)
    agreed, apart = follow(
        *second, seen="classes-differ", look=lambda: mrtool.inspect_all("out", schema="images").ok
    )
    assert (agreed, apart) == (True, False)


def test_images_are_set_aside_by_their_folder_or_name(cli, tmp_path):
    write_images(tmp_path / "in", "cat/1.jpg", "cat/1_mask.png", "dog/1.jpg", "old/1.jpg")
    cli("convert", "images", "in", "-o", "a.mr", "--exclude", "old", "--exclude", "*_mask.png")
    assert [row["file_name"] for row in mrtool.open("a.mr")] == ["cat/1.jpg", "dog/1.jpg"]
    save("in/a.csv", "path,label\ncat/1.jpg,0\nold/1.jpg,1\n")
    assert cli("convert", "images", "in/a.csv", "-o", "b.mr", "--exclude", "old", "--json").json["rows"] == 1
