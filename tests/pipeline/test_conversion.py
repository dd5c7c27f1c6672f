"""What the pipeline does for every source."""

import json
import os
import sqlite3
import subprocess
import sys
from collections import Counter
from contextlib import closing

import numpy as np
import pytest

import mrtool
from mrtool.format import records
from mrtool.pipeline import encoder, row_order, splitting
from tests.support.files import snapshot, write_set
from tests.support.judge import mindspore_rows
from tests.support.needs import PROJECT, need_module
from tests.support.sources import Numbers


def convert(source, path, **options):
    return mrtool.convert(source, path, **{"workers": 1, **options})


def numbers(written):
    return [int(row["n"]) for row in mrtool.open(written.paths[0])]


@pytest.mark.parametrize(
    "options", [{}, {"shards": 3, "shuffle": True, "split": "a=0.7,b=0.3"}, {"limit": 25}]
)
def test_the_bytes_do_not_depend_on_the_workers(tmp_path, options):
    source = Numbers(200, row_bytes=100_000, trouble=((13, "reject"),))
    for workers in (1, 3):
        convert(
            source, tmp_path / f"{workers}" / "a.mr", workers=workers, on_error="skip", verify=True, **options
        )
    assert snapshot(tmp_path / "1") == snapshot(tmp_path / "3")


def test_a_worker_that_dies_is_an_error_and_a_rerun_goes_on(tmp_path):
    (tmp_path / "log").mkdir()
    source = Numbers(100, trouble=((85, "die-once"),), log=tmp_path / "log")
    with pytest.raises(mrtool.WorkerError, match="A worker" if os.name == "nt" else "SIGKILL"):
        convert(source, tmp_path / "a.mr", workers=2)
    result = convert(source, tmp_path / "a.mr", workers=2)
    assert "had read 80 rows" in result.warnings[0]
    assert len(list((tmp_path / "log").glob("0-*"))) == 1
    assert [row["n"] for row in mindspore_rows(tmp_path / "a.mr")] == list(range(100))


def test_a_script_needs_no_main_guard_under_spawn(tmp_path):
    (tmp_path / "queue.py").write_text("raise SystemExit('a file among the data was imported')")
    script = tmp_path / "script" / "script.py"
    script.parent.mkdir()
    script.write_text(
        f"import multiprocessing, sys; sys.path.insert(0, {str(PROJECT)!r})\n"
        "multiprocessing.set_start_method('spawn')\n"
        "import mrtool; from tests.support.sources import Numbers\n"
        "print(mrtool.convert(Numbers(50), 'a.mr', workers=2).rows)"
    )
    assert (
        subprocess.run([sys.executable, script], cwd=tmp_path, capture_output=True, text=True).stdout
        == "50\n"
    )


@pytest.mark.parametrize("workers", [1, 2])
@pytest.mark.parametrize("kind", ["reject", "overflow", "raise"])
def test_what_lies_beyond_the_limit_is_neither_counted_nor_an_error(tmp_path, kind, workers):
    result = convert(
        Numbers(99, trouble=((23, kind), (45, kind))), tmp_path / "a.mr", limit=23, workers=workers
    )
    assert numbers(result.sets[0]) == list(range(23))
    assert result.counts == {"tasks": 3, "sum": sum(range(23))}


def test_the_first_bad_row_stops_the_run(tmp_path):
    with pytest.raises(mrtool.DataError, match="row 13, field n: 1099511627776 does not fit in int32"):
        convert(Numbers(99, trouble=((13, "overflow"), (21, "raise"))), tmp_path / "a.mr", workers=2)
    assert not list(tmp_path.iterdir())


def test_skipped_rows_are_counted_and_listed(tmp_path):
    source = Numbers(30, trouble=((3, "overflow"), (20, "reject")))
    result = convert(source, tmp_path / "a.mr", on_error="skip", rejects=tmp_path / "bad.jsonl")
    assert numbers(result.sets[0]) == [n for n in range(30) if n not in (3, 20)]
    assert (result.skipped, result.counts["sum"]) == (2, sum(range(30)) - 23)
    assert "Skipped 2 records" in result.warnings[0]
    rejects = [json.loads(line) for line in (tmp_path / "bad.jsonl").read_text().splitlines()]
    assert [(reject["where"], reject["field"]) for reject in rejects] == [("row 3", "n"), ("row 20", None)]
    with pytest.raises(mrtool.OutputError, match=r"bad\.jsonl exists"):
        convert(source, tmp_path / "b.mr", on_error="skip", rejects=tmp_path / "bad.jsonl")


@pytest.mark.parametrize("memory", [1 << 25, 1 << 10])
def test_a_shuffle_is_seeded_and_spans_the_whole_input(tmp_path, monkeypatch, memory):
    monkeypatch.setattr(row_order, "SEGMENT_BYTES", memory)
    first, again, other = (
        numbers(convert(Numbers(1000), tmp_path / name, shuffle=True, seed=seed, verify=True).sets[0])
        for name, seed in [("a", 0), ("b", 0), ("c", 1)]
    )
    assert first == again != other
    assert sorted(first) == list(range(1000))
    assert 400 < sum(first[:100]) / 100 < 600
    assert 450 < sum(a < b for a, b in zip(first, first[1:])) < 550


def test_a_limit_with_a_shuffle_is_a_random_sample(tmp_path):
    sample = numbers(convert(Numbers(1000), tmp_path / "a.mr", shuffle=True, limit=50).sets[0])
    assert len(set(sample)) == 50
    assert max(sample) > 800


@pytest.mark.parametrize("memory", [1 << 25, 1 << 12])
def test_a_split_is_stratified_and_keeps_the_order(tmp_path, monkeypatch, memory):
    monkeypatch.setattr(row_order, "SEGMENT_BYTES", memory)
    train, val = convert(Numbers(1600), tmp_path / "a.mr", split="train=0.9,val=0.1", verify=True).sets
    assert (train.paths[0].name, val.split) == ("a_train.mr", "val")
    assert Counter(int(row["label"]) for row in mindspore_rows(val.paths[0])) == {0: 10, 1: 30, 2: 50, 3: 70}
    assert sorted(numbers(train) + numbers(val)) == list(range(1600))
    assert numbers(val) == sorted(numbers(val))
    assert 650 < sum(numbers(val)) / 160 < 950


def test_a_split_keeps_its_shares_when_classes_are_tiny(tmp_path):
    sets = convert(Numbers(400, classes=100), tmp_path / "a.mr", split={"a": 0.98, "b": 0.02}).sets
    assert [written.rows for written in sets] == [392, 8]


def test_a_dry_run_writes_nothing_and_estimates_the_size(tmp_path):
    source = Numbers(1000, row_bytes=1000)
    preview = convert(source, tmp_path / "new" / "a.mr", dry_run=True).preview
    assert not list(tmp_path.iterdir())
    assert [row["n"] for row in preview.first_rows] == [0, 1, 2]
    assert preview.estimated_rows == 1000
    assert preview.estimated_bytes == pytest.approx(
        convert(source, tmp_path / "a.mr").bytes_on_disk, rel=0.05
    )


def test_a_shard_size_that_needs_too_many_shards_is_noted_at_the_start(tmp_path, caplog):
    source = Numbers(3000, row_bytes=2000, trouble=((25, "raise"),))

    def notes(source=source, shard_size="4KiB", **options):
        return convert(source, tmp_path / "a.mr", shard_size=shard_size, dry_run=True, **options).warnings

    (note,) = notes()
    assert "about 1,484 shards of 4.0 KiB. A set has at most 1,000" in note
    assert all([notes(limit=2900), notes(split="a=0.9,b=0.1")])
    assert not any([notes(shard_size="8KiB"), notes(limit=1000), notes(split="a=0.5,b=0.5")])
    assert not notes(Numbers(900, row_bytes=9000))
    caplog.clear()
    with pytest.raises(mrtool.DataError, match="Row 25"):
        convert(source, tmp_path / "a.mr", shard_size="4KiB")
    assert caplog.messages == [note]


def test_shards_grow_past_their_size_to_stay_within_the_limit(tmp_path, monkeypatch):
    for module in ("layout", "written_set"):
        monkeypatch.setattr(f"mrtool.dataset.writing.{module}.MAX_SHARDS", 12)
    result = convert(Numbers(50, row_bytes=2000), tmp_path / "a.mr", shard_size="1KiB")
    assert len(result.sets[0].paths) == 12
    assert "more than was asked for" in result.warnings[0]
    assert [row["n"] for row in mindspore_rows(result.sets[0].paths[0])] == list(range(50))


def test_verify_withdraws_an_output_that_differs(tmp_path, monkeypatch):
    write_set(tmp_path / "a.mr")
    before = snapshot(tmp_path)

    def encode_backwards(batch, encode=records.encode):
        return encode(batch).take(np.arange(len(batch))[::-1])

    monkeypatch.setattr(encoder.records, "encode", encode_backwards)
    with pytest.raises(mrtool.OutputError, match="row 0 differs"):
        convert(Numbers(5), tmp_path / "a.mr", verify=True, overwrite=True)
    assert snapshot(tmp_path) == before


def test_verify_with_mindspore(tmp_path):
    need_module("mindspore")
    assert (
        convert(Numbers(50), tmp_path / "a.mr", shards=2, verify_with_mindspore=True).verified == "mindspore"
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"shards": 1001}, "1 to 1,000 shards"),
        ({"shards": 2, "shard_size": "1GB"}, "not both"),
        ({"shard_size": "big"}, "not a size"),
        ({"split": "train=0.9"}, "not a split"),
        ({"split": "a=0.5,b=0.3"}, "add up to 1"),
        ({"split": "../a=0.5,b=0.5"}, "cannot name"),
        ({"limit": 0}, "1 or more"),
        ({"rejects": "r.jsonl"}, "needs --on-error skip"),
        ({"columns": {"x": "n"}}, "--map names x"),
        ({"ray_address": "127.0.0.1:1"}, "--engine ray"),
    ],
)
def test_wrong_options_are_refused_before_any_work(tmp_path, options, message):
    with pytest.raises(mrtool.UsageError, match=message):
        convert(Numbers(5, trouble=((0, "raise"),)), tmp_path / "a.mr", **options)


def test_ray_that_is_not_installed_is_an_error(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(mrtool.MissingExtraError, match=r"pip install .*\[ray\]"):
        convert(Numbers(5), tmp_path / "a.mr", engine="ray")


def test_a_file_beside_someone_elses_database_is_not_replaced(tmp_path):
    (tmp_path / "notes").write_text("Not a shard at all.")
    with closing(sqlite3.connect(tmp_path / "notes.db")) as database:
        database.execute("CREATE TABLE notes (text)")
    before = snapshot(tmp_path)
    with pytest.raises(mrtool.OutputError, match="not a MindRecord file"):
        convert(Numbers(5), tmp_path / "notes", overwrite=True)
    assert snapshot(tmp_path) == before


def test_a_shard_that_lost_its_header_is_replaced(tmp_path):
    convert(Numbers(5), tmp_path / "a.mr")
    (tmp_path / "a.mr").write_bytes(bytes(100))
    assert convert(Numbers(3), tmp_path / "a.mr", overwrite=True).rows == 3


def test_rejects_never_replace_an_input_under_another_name(tmp_path):
    write_set(tmp_path / "a.mr")
    os.link(tmp_path / "a.mr", tmp_path / "link")
    source = mrtool.MindRecord(tmp_path / "a.mr")
    with pytest.raises(mrtool.OutputError, match="is an input"):
        convert(source, tmp_path / "b.mr", on_error="skip", rejects=tmp_path / "link", overwrite=True)


def test_a_dry_run_accepts_rejects_in_the_new_output_folder(tmp_path):
    out = tmp_path / "out"
    assert convert(Numbers(5), out / "a.mr", on_error="skip", rejects=out / "r.jsonl", dry_run=True).preview


def test_the_seed_decides_a_split_of_labels_that_all_differ(tmp_path):
    with mrtool.Writer(tmp_path / "a.mr", {"n": {"type": "int32"}, "label": {"type": "int32"}}) as writer:
        writer.write_batch({"n": np.arange(50), "label": np.arange(50)})
    source = mrtool.MindRecord(tmp_path / "a.mr")
    first, second = (
        numbers(convert(source, tmp_path / f"{seed}.mr", split="a=0.8,b=0.2", seed=seed).sets[1])
        for seed in (1, 2)
    )
    assert len(first) == len(second) == 10
    assert first != second


def test_a_split_can_draw_from_billions_of_rows():
    unfilled = [9 * 10**9, 0, 10**9]
    drawn = splitting._draw(np.random.default_rng(0), unfilled, 1000)
    assert drawn == [pytest.approx(900, abs=50), 0, 1000 - drawn[0]]
    assert sum(unfilled) == 10**10 - 1000


def test_numpy_integers_serve_as_options(tmp_path):
    two = np.int64(2)
    assert convert(Numbers(5), tmp_path / "a.mr", limit=two, seed=two, shards=two, shuffle=True).rows == 2


@pytest.mark.parametrize(
    "options", [{"seed": None}, {"limit": 1e1}, {"split": 0.9}, {"split": "db=0.5,b=0.5"}]
)
def test_options_that_cannot_work_are_usage_errors(tmp_path, options):
    with pytest.raises(mrtool.UsageError):
        convert(Numbers(20), tmp_path / ("a.{split}" if "split" in options else "a.mr"), **options)
