"""Appended rows mean what the old ones do, or they are refused."""

from pathlib import Path

import pytest

import mrtool
from mrtool.dataset.discovery import find_set
from tests.appending.support import append, assert_sound, write
from tests.support.files import snapshot, write_set
from tests.support.images import jpeg, metadata_of, voc_xml, write_files, write_images, write_masks
from tests.support.judge import mindspore_rows, plain, write_with_mindspore
from tests.support.tables import save
from tests.support.text import write_jsonl


@pytest.fixture
def refused(cli):
    """Runs an append to out/a.mr that must stop and change nothing, and gives its message."""

    def run(kind, *arguments, code=2):
        before = snapshot(Path("out"))
        message = cli("convert", kind, *arguments, "-o", "out/a.mr", "--append", code=code).err
        assert snapshot(Path("out")) == before
        return message

    return run


def photos(name, *classes):
    return write_images(Path(name), *(f"{label}/{name}.jpg" for label in classes))


def test_classes_get_the_old_sets_numbers(cli):
    cli("convert", "images", photos("old", "cat", "dog", "fox"), "-o", "a.mr")
    cli("convert", "images", photos("new", "dog", "fox"), "-o", "a.mr", "--append")
    cli("convert", "images", photos("newer", "fox"), "-o", "a.mr", "--append")
    assert [row["label"] for row in mindspore_rows("a.mr")] == [0, 1, 2, 1, 2, 2]
    assert metadata_of("a.mr")["classes"] == ["cat", "dog", "fox"]


def test_a_new_class_is_added_only_when_the_user_says_so(cli, follow):
    cli("convert", "images", photos("old", "cat", "dog"), "-o", "a.mr", "--shards", 2)

    def look():
        return [row["label"] for row in mrtool.open("a.mr")], metadata_of("a.mr0")["classes"]

    command = "convert", "images", photos("new", "bird", "dog"), "-o", "a.mr", "--append"
    assert follow(*command, look=look, seen="has no class 'bird'") == [([0, 1, 2, 1], ["cat", "dog", "bird"])]


def test_other_numbers_for_old_classes_are_refused(cli, refused):
    cli("convert", "images", photos("old", "cat", "dog"), "-o", "out/a.mr")
    message = refused("images", photos("new", "cat", "dog"), "--classes", "dog,cat")
    assert "The label 0 is the class 'cat' in" in message


def test_a_class_named_by_a_number_is_not_taken_for_a_label(cli, refused):
    cli("convert", "images", photos("old", "1", "2"), "-o", "out/a.mr")
    assert "has no class '0'" in refused("images", photos("new", "0", "1"), code=1)


def test_masks_whose_values_have_other_names_are_refused(cli, refused):
    for name, classes in (("old", "sky\nroad"), ("new", "road\nsky")):
        write_files(write_masks(Path(name)), {"class_names.txt": classes})
    cli("convert", "masks", "old", "-o", "out/a.mr")
    assert "The label 0 is the class 'sky'" in refused("masks", "new")


def test_a_set_without_class_names_needs_them_given(cli, refused):
    schema = {"file_name": {"type": "string"}, "label": {"type": "int32"}, "image": {"type": "bytes"}}
    Path("out").mkdir()
    write_with_mindspore("out/a.mr", schema, [{"file_name": "a", "label": 0, "image": jpeg()}])
    assert "does not record its classes" in refused("images", photos("new", "dog", "fox"))
    cli("convert", "images", "new", "-o", "out/a.mr", "--append", "--classes", "cat,dog,fox")
    assert [row["label"] for row in mindspore_rows("out/a.mr")] == [0, 1, 2]


@pytest.mark.parametrize("output", ["a.mr", "{split}/a.mr", "{split}-{shard}.mr"])
def test_each_part_of_an_input_goes_to_its_own_set(cli, output):
    write_images(
        Path("old"), *(f"{part}/{name}/1.jpg" for part in ("train", "val") for name in ("a", "b", "c"))
    )
    write_images(Path("new"), *(f"{part}/{name}/2.jpg" for part in ("train", "val", "test") for name in "bc"))
    cli("convert", "images", "old", "-o", f"out/{output}")
    done = cli("convert", "images", "new", "-o", f"out/{output}", "--append", "--json", "--verify")
    labels = {s["split"]: [row["label"] for row in mindspore_rows(s["paths"][0])] for s in done.json["sets"]}
    assert labels == {"train": [0, 1, 2, 1, 2], "val": [0, 1, 2, 1, 2], "test": [1, 2]}
    assert "so a new one is written" in done.err


def test_the_parts_of_a_split_grow_together_and_keep_one_geometry(cli):
    for name, first in (("old", 0), ("new", 100)):
        write(f"in/{name}", first, first + 100, 1000)
        cli("convert", "mindrecord", f"in/{name}", "-o", "a.mr", "--split", "train=0.7,val=0.3", "--append")
    parts = [[row["n"] for row in mindspore_rows(f"a_{part}.mr")] for part in ("train", "val")]
    assert [[n >= 100 for n in part] for part in parts] == [[0] * 70 + [1] * 70, [0] * 30 + [1] * 30]
    assert sorted(parts[0] + parts[1]) == list(range(200))
    assert find_set("a_train.mr").header.loading_key == find_set("a_val.mr").header.loading_key
    assert_sound("a_train.mr", allowed=())


def test_rows_never_go_beside_the_set_that_was_meant(cli, refused):
    table = save("t.csv", "n\n1\n2\n3\n4\n")
    cli("convert", "table", table, "-o", "out/a.mr")
    assert "the set that exists is" in refused("table", table, "--split", "train=0.5,val=0.5")
    mrtool.relocate("out/a.mr", "out/a_train.mr", move=True)
    assert "the set that exists is" in refused("table", table)


def test_boxes_keep_their_classes_and_their_order_of_coordinates(cli, refused):
    for name, classes in (("old", ("cat", "dog")), ("new", ("dog",))):
        xml = voc_xml("1.jpg", *((label, (2, 3, 40, 30), 0) for label in classes))
        write_files(Path(name), {"JPEGImages/1.jpg": jpeg(), "Annotations/1.xml": xml})
    cli("convert", "voc", "old", "-o", "out/a.mr", "--schema", "ssd")
    assert "another schema" in refused("voc", "new", "--schema", "yolov3")
    cli("convert", "voc", "new", "-o", "out/a.mr", "--schema", "ssd", "--append")
    old, new = plain(mindspore_rows("out/a.mr"))
    assert new["annotation"] == old["annotation"][1:]


def test_labels_of_text_get_the_old_sets_numbers(cli, refused):
    options = "--tokenizer", "bytes", "--schema", "bert-classify", "--seq-len", 8
    for name, labels in (("old", ("bad", "good")), ("new", ("good",))):
        write_jsonl(name, [{"text": name, "label": label} for label in labels])
        cli("convert", "text", name, "--format", "jsonl", *options, "-o", "out/a.mr", "--append")
    assert [row["label_ids"][0] for row in mrtool.open("out/a.mr")] == [0, 1, 1]
    assert "so-so" in refused(
        "text", write_jsonl("c.jsonl", [{"text": "a", "label": "so-so"}]), *options, code=1
    )


def test_a_table_takes_the_old_types_where_its_values_fit_them(cli, refused):
    cli("convert", "table", save("old.csv", "code,x\n007,0.5\n"), "-o", "out/a.mr")
    cli("convert", "table", save("new.csv", "x,code\n2,12\n"), "-o", "out/a.mr", "--append")
    assert plain(mindspore_rows("out/a.mr")) == [{"code": "007", "x": 0.5}, {"code": "12", "x": 2.0}]
    assert "field x" in refused("table", save("bad.csv", "code,x\n1,high\n"), code=1)
    assert "y is missing there but int" in refused("table", save("more.csv", "code,x,y\n1,2,3\n"))
    assert "but missing in the new rows" in refused("table", save("less.csv", "code\n1\n"))


def test_another_length_or_tokenizer_is_refused(cli, refused):
    text = write_jsonl("t.jsonl", [{"text": "a long enough text " * 9}])
    cli("convert", "text", text, "--tokenizer", "bytes", "--seq-len", 8, "-o", "out/a.mr")
    assert "another schema" in refused("text", text, "--tokenizer", "bytes", "--seq-len", 9)
    with pytest.raises(mrtool.UsageError, match="different tokenizers"):
        mrtool.Writer("out/a.mr", None, append=True, metadata={"tokenizer": {"sha256": "other"}})


@pytest.mark.parametrize("is_old_shifted", [False, True])
def test_a_shift_that_no_header_records_is_told_from_the_rows(is_old_shifted):
    schema = {name: {"type": "int32", "shape": [6]} for name in ("input_ids", "labels")}

    def rows(is_shifted):
        return [{"input_ids": [1, 2, 3, 4, 5, 6], "labels": [n + is_shifted for n in range(1, 7)]}]

    write_set("a.mr", rows(is_old_shifted), schema)
    with pytest.raises(mrtool.UsageError, match="different shifts"):
        write_set("a.mr", rows(not is_old_shifted), schema, append=True)
    assert write_set("a.mr", rows(is_old_shifted), schema, append=True).rows == 2


def test_metadata_that_counted_the_old_rows_goes(cli):
    table = save("t.csv", "n\n1\n2\n3\n4\n")
    cli("convert", "table", table, "-o", "a.mr", "--limit", 2, "--shards", 2)
    cli("convert", "table", table, "-o", "a.mr", "--append", "--shuffle")
    assert [header.metadata for header in find_set("a.mr").checked_headers()] == [
        {"settings": {"source": "table", "shuffle": True}}
    ] * 2
    write("b.mr", 0, 4, metadata={"rows": 4, "owner": "us"}, shards=2)
    append("b.mr", 4, 6, metadata={"rows": 6})
    assert mrtool.open("b.mr").metadata == {"rows": 6, "owner": "us"}
    assert_sound("b.mr")


def test_a_set_is_not_appended_to_itself_nor_also_replaced(refused):
    write("out/a.mr", 0, 4)
    assert "is an input" in refused("mindrecord", "out", code=1)
    assert "either --append or --overwrite" in refused("mindrecord", "out", "--overwrite")


def test_a_dry_run_checks_and_changes_nothing(cli, refused):
    cli("convert", "table", save("old.csv", "n\n1\n"), "-o", "out/a.mr")
    assert "another schema" in refused("table", save("new.csv", "m\n1\n"), "--dry-run")
    refused("table", "old.csv", "--dry-run", code=0)


def test_a_dry_run_does_not_take_the_set_for_a_stranger_in_its_folder(cli):
    text = write_jsonl("t.jsonl", [{"text": "a long enough text " * 9}])
    command = "convert", "text", text, "--tokenizer", "bytes", "--schema", "mcore-pretrain", "--seq-len", 8
    cli(*command, "-o", "out/a.mindrecord", "--shards", 2)
    assert "as one set" not in cli(*command, "-o", "out/a.mindrecord", "--append", "--dry-run").err
