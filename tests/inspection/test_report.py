"""What inspect measures, and its options."""

import io
import os
import shutil
from contextlib import nullcontext

import numpy as np
import pytest
from PIL import Image

import mrtool
from mrtool import inspect, inspect_all, repair
from mrtool.inspection import measurements
from mrtool.inspection.spread import Spread
from tests.inspection.support import faults, flip, only
from tests.support.corpus import copy_case
from tests.support.files import sample_rows, snapshot, write_set
from tests.support.needs import need_module
from tests.support.shell import shell_words

IDS = {"type": "int32", "shape": [8]}


def test_sizes_values_and_classes(cli, tmp_path):
    write_set(
        tmp_path / "x.mr", sample_rows(10), shards=2, metadata={"classes": ["cat", "猫", "dog", "none"]}
    )
    before = snapshot(tmp_path)
    report = cli("inspect", "x.mr", "--json").json
    assert snapshot(tmp_path) == before
    assert (report["rows"], report["findings"], report["unchecked"]) == (10, [], [])
    assert [shard["rows"] for shard in report["shards"]] == [5, 5]
    assert report["bytes_on_disk"] == sum(map(len, before.values())) == 10 * report["bytes_per_sample"]
    assert report["space"]["index"] == len(before["x.mr0.db"]) + len(before["x.mr1.db"])
    assert report["space"]["compacted"] == report["bytes_on_disk"]
    ids = report["fields"]["ids"]
    assert (ids["min"], ids["max"], ids["bytes"], ids["lengths"]["median"]) == (
        -100,
        50256,
        10 * (4 + 1 + 7),
        4,
    )
    assert report["classes"] == {
        "field": "label",
        "unit": "rows",
        "counts": {"cat": 4, "猫": 3, "dog": 3, "none": 0},
    }
    assert "猫: 3" in cli("inspect", "x.mr1.db").out


@pytest.mark.parametrize("name", ["oversized", "healthy-2-10", "healthy-scalars-only"])
def test_the_compacted_size_is_close(name, tmp_path):
    result = repair(copy_case(name, tmp_path / "in").path, tmp_path / "x.mr")
    assert result.before.space.compacted == pytest.approx(result.output.bytes_on_disk, rel=0.15)


def test_the_tfrecord_size_is_that_of_real_examples(tmp_path):
    write_set(tmp_path / "x.mr", sample_rows(10))
    ids = b"\x0a\x1a\x0a\x03ids\x12\x13\x1a\x11\x0a\x0f\xd0\x88\x03\x01\x9c" + b"\xff" * 8 + b"\x01\x07"
    label = b"\x0a\x0e\x0a\x05label\x12\x05\x1a\x03\x0a\x01\x01"
    assert inspect(tmp_path / "x.mr").space.as_tfrecord == 10 * (16 + 2 + len(ids) + len(label))


@pytest.mark.parametrize("told_by", ["mask", "header", "runs"])
def test_the_share_of_padding(told_by, tmp_path):
    masks = [np.arange(8) < length for length in (8, 5, 2, 1)]
    rows = [{"input_ids": np.where(mask, np.arange(8) + 1, 99), "attention_mask": mask} for mask in masks]
    names = ["input_ids", "attention_mask"][: 1 + (told_by == "mask")]
    metadata = {"tokenizer": {"pad_id": 99}} if told_by == "header" else {}
    rows = [{name: row[name] for name in names} for row in rows]
    write_set(tmp_path / "x.mr", rows, dict.fromkeys(names, IDS), metadata=metadata)
    tokens = inspect(tmp_path / "x.mr").tokens
    assert (tokens.padding_share, tokens.lengths.min, tokens.lengths.max) == (0.5, 1, 8)


def test_a_spread_stays_small_and_close():
    numbers = np.random.default_rng(0).integers(1000, 10**7, 200_000)
    spread = Spread()
    for part in np.split(numbers, 100):
        spread.add(part)
    summary = spread.summary()
    assert len(spread.counts) < 5000
    assert (summary.min, summary.max) == (numbers.min(), numbers.max())
    assert summary.median == pytest.approx(np.median(numbers), rel=0.004)
    assert sum(count for _, _, count in summary.histogram) == len(numbers)


def test_quick_reads_no_data_and_says_so(cli, tmp_path, monkeypatch):
    (path,) = write_set(tmp_path / "x.mr").paths
    flip(path, -1)
    assert faults(inspect(path)) == {"checksum-mismatch"}
    monkeypatch.delattr(measurements, "walk")
    assert "Not checked: every index entry; checksums" in cli("inspect", path, "--quick").out
    assert "cannot go with" in cli("inspect", path, "--quick", "--images", code=2).err


def test_an_index_of_other_data_in_the_same_places_is_noticed_quickly(tmp_path):
    write_set(tmp_path / "a" / "x.mr", sample_rows(5))
    write_set(tmp_path / "b" / "x.mr", sample_rows(5, first=3))
    shutil.copy(tmp_path / "a" / "x.mr.db", tmp_path / "b")
    assert faults(inspect(tmp_path / "b", quick=True)) == {"index-mismatch"}


def test_all_faults_are_reported_at_once(tmp_path):
    paths = write_set(tmp_path / "x.mr", shards=5).paths
    paths[1].unlink()
    flip(paths[2], -1)
    paths[3].write_bytes(paths[3].read_bytes()[:-3])
    (tmp_path / "x.mr4.db").unlink()
    assert faults(inspect(paths[0])) == {"shard-missing", "checksum-mismatch", "truncated", "index-missing"}


def test_a_set_that_mindspore_appended_to_is_sound(tmp_path):
    (path,) = write_set(tmp_path / "x.mr").paths
    writer = need_module("mindspore.mindrecord").FileWriter.open_for_append(str(path))
    writer.write_raw_data([{"ids": np.array([1, 2, 3, 4], np.int32), "label": 7}])
    writer.commit()
    report = inspect(path)
    assert (report.rows, faults(report) - {"unreadable-mode"}) == (13, set())
    assert "checksums (the set has none)" in report.unchecked


@pytest.mark.skipif(os.name != "posix", reason="file modes")
def test_private_files(tmp_path):
    (path,) = write_set(tmp_path / "my x.mr").paths
    path.chmod(0o600)
    assert shell_words(only(inspect(path), "unreadable-mode").fix) == ["chmod", "a+r", str(path)]


def test_the_fix_for_stale_shards_names_only_them(tmp_path):
    fix = only(inspect(copy_case("stale-shards", tmp_path).path), "stale-shards").fix
    assert shell_words(fix)[1:] == [str(tmp_path / f"x.mindrecord{n}") for n in ("2", "2.db", "3", "3.db")]


def test_values_that_are_not_finite(cli, tmp_path):
    write_set(
        tmp_path / "x.mr", [{"x": [1.5, np.nan]}, {"x": [2, 3]}], {"x": {"type": "float32", "shape": [2]}}
    )
    report = cli("inspect", "x.mr", "--json").json
    assert (report["fields"]["x"]["min"], report["fields"]["x"]["max"]) == (1.5, 3)
    assert [(found["code"], found["rows"]) for found in report["findings"]] == [("not-finite", 1)]


def test_the_expected_schema(cli, tmp_path):
    write_set(
        tmp_path / "x.mr", [{"input_ids": range(8), "more": 1}], {"input_ids": IDS, "more": {"type": "int32"}}
    )
    assert "columns_list=['input_ids']" in cli("inspect", "x.mr", "--schema", "pretrain").out
    cli("inspect", "x.mr", "--schema", "pretrain", "--seq-len", 7, "--quick")
    assert (
        "where int32 [9] is expected"
        in cli("inspect", "x.mr", "--schema", "pretrain", "--seq-len", 8, code=1).out
    )
    cli("inspect", "x.mr", "--schema", '{"input_ids": {"type": "int32", "shape": [-1]}}')
    report = inspect(tmp_path / "x.mr", schema={"input_ids": {**IDS, "type": "int64"}, "labels": IDS})
    assert [found.field for found in report.findings if found.code == "schema-mismatch"] == [
        "input_ids",
        "labels",
    ]
    assert "neither a file nor" in cli("inspect", "x.mr", "--schema", "nothing", code=2).err


def test_images_are_decoded_and_bad_ones_can_be_given_up(cli, tmp_path):
    data = io.BytesIO()
    Image.effect_noise((64, 64), 50).save(data, "JPEG")
    rows = [
        {"data": image, "other": b"x"} for image in (data.getvalue(), data.getvalue()[:900], data.getvalue())
    ]
    write_set(tmp_path / "x.mr", rows, {"data": {"type": "bytes"}, "other": {"type": "bytes"}})
    assert inspect(tmp_path / "x.mr").unchecked == ("images",)
    found = only(inspect(tmp_path / "x.mr", images=True), "bad-image")
    assert (found.field, found.rows, found.example[:11]) == ("data", 1, "x.mr, row 1")
    cli(*shell_words(found.fix)[1:])
    assert len(mrtool.open("repaired")) == 2


def test_mindspore_is_asked_in_a_child(tmp_path):
    need_module("mindspore")
    write_set(tmp_path / "sound.mr")
    renamed = copy_case("renamed", tmp_path).path
    survey = inspect_all([tmp_path / "sound.mr", renamed], mindspore=True)
    assert [faults(report) for report in survey.sets] == [set(), {"name-mismatch", "mindspore-mismatch"}]
    assert "the rows that MindDataset gives" in survey.sets[0].checked


def test_sets_of_a_folder_and_whether_they_load_together(cli, tmp_path):
    write_set(tmp_path / "data" / "a.mr", shards=2)
    write_set(tmp_path / "data" / "deep" / "b.mr", like=tmp_path / "data" / "a.mr")
    (tmp_path / "data" / "README.txt").write_text("not a set")
    assert cli("inspect", "data", "--json").json["readable_together"]
    given = cli("inspect", *sorted((tmp_path / "data").iterdir()), "--json")
    assert len(given.json["sets"]) == 2
    assert "README.txt" in given.err
    with pytest.raises(mrtool.UsageError, match="inspect_all"):
        inspect(tmp_path / "data")

    write_set(tmp_path / "data" / "c.mr", index_fields=[])
    write_set(tmp_path / "data" / "d.mr", [{"n": 1}], {"n": {"type": "int32"}})
    survey = inspect_all("data")
    assert (survey.ok, survey.readable_together, len(survey.groups)) == (True, False, 3)
    assert [found.code for found in survey.findings] == ["geometry-mismatch", "different-fields"]
    cli(*shell_words(survey.findings[0].fix)[1:])
    assert inspect_all(["data/a.mr", "matched"]).readable_together
    assert "cannot read them all in one list" in cli("inspect", "data").out


def test_a_shard_of_another_set_under_a_listed_name(tmp_path):
    write_set(tmp_path / "a" / "x.mr", shards=2)
    write_set(tmp_path / "b" / "x.mr", [{"b": bytes(50_000)}] * 2, {"b": {"type": "bytes"}}, shards=2)
    shutil.copy(tmp_path / "b" / "x.mr1", tmp_path / "a")
    assert faults(inspect(tmp_path / "a" / "x.mr0")) == {"shard-missing", "geometry-mismatch"}


def test_what_is_hardly_there_still_gives_json(cli, tmp_path):
    write_set(tmp_path / "x.mr").paths[0].unlink()
    (tmp_path / "noise.mr").write_bytes(b"noise")
    for path, code in (("x.mr", "shard-missing"), ("x.mr.db", "shard-missing"), ("noise.mr", "corrupt")):
        assert [found["code"] for found in cli("inspect", path, "--json", code=1).json["findings"]] == [code]
    assert "There is no MindRecord file" in cli("inspect", "nothing", code=1).err


def test_a_report_on_a_bucket_shows_its_url_and_not_the_mirror(cli, tmp_path, monkeypatch):
    for name in ("renamed-set", "truncated"):
        copy_case(name, tmp_path / "mirror" / name)
    monkeypatch.setattr("mrtool.storage.stand_in.mirror", lambda *_, **__: nullcontext(tmp_path / "mirror"))
    printed = cli("inspect", "obs://bucket/data/", "--quick", "--html", "page.html", code=1).out
    assert "mrtool relocate obs://bucket/data/renamed-set/part-1.mindrecord downloaded/" in printed
    assert "from obs://bucket/data/truncated/ with" in printed
    assert "mirror" not in printed + (tmp_path / "page.html").read_text("utf-8")


def test_a_bucket_needs_quick(cli):
    assert "Add --quick" in cli("inspect", "obs://bucket/x.mr", code=2).err
    assert "mrtool relocate" in cli("head", "obs://bucket/x.mr", code=2).err
    assert "First download" in cli("repair", "obs://bucket/x.mr", "-o", "y", code=2).err


def test_a_box_whose_class_is_not_finite_is_not_counted(tmp_path):
    boxes = {"field": "b", "columns": ["xmin", "ymin", "xmax", "ymax", "class"]}
    rows = [{"b": [[0, 0, 1, 1, float("inf")], [0, 0, 1, 1, 2]]}]
    write_set(tmp_path / "x.mr", rows, {"b": {"type": "float32", "shape": [2, 5]}}, metadata={"boxes": boxes})
    assert inspect(tmp_path / "x.mr").classes.counts == {"2": 1}
