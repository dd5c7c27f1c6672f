"""Blob records that go straight to their final pages. The sizes are scaled down, so a page has about 64 KiB."""

import os
import random
from dataclasses import replace

import numpy as np
import pytest

import mrtool
from mrtool._util.display import KIB, MIB
from mrtool.dataset.discovery import find_set
from mrtool.dataset.writing import builder, drafts, encoding_queue, layout, shard_writer
from mrtool.pipeline import drafting
from tests.support.files import snapshot, write_set
from tests.support.judge import assert_same_rows, mindspore_rows

SCHEMA = {"data": {"type": "bytes"}, "label": {"type": "int32"}}
SHARD_SIZE = 8 * MIB
# About 1,000 rows make a MiB.
MANY_PAGES, SMALL_REST, LARGE_REST = 3000, 8500, 12_000


NOISE = random.Random(0).randbytes(20_000)


def row_of(number):
    return {"data": NOISE[number : number + 500 + number * 7919 % 1000], "label": np.int32(number % 7)}


@pytest.fixture(autouse=True)
def copied(monkeypatch):
    """How many bytes the shard writer has copied from work files."""
    monkeypatch.setattr(drafts, "_LEAST_BYTES", MIB)
    monkeypatch.setattr(drafts, "_PAGE_TO_HEADER", 2)
    monkeypatch.setattr("mrtool.pipeline.shipping._TASKS", 20)
    monkeypatch.setattr(layout, "DEFAULT_SHARD_SIZE", SHARD_SIZE)
    monkeypatch.setattr("mrtool.dataset.writing.writer._BATCH_BYTES", 100_000)
    monkeypatch.setattr("mrtool.pipeline.job._WORTH_WORKERS", 2**40)
    sizes, pieces = [], shard_writer.pieces
    monkeypatch.setattr(
        shard_writer, "pieces", lambda some: (sizes.extend(e.size for e in some), pieces(some))[1]
    )
    return sizes


def without_drafts(monkeypatch, make):
    """Every shard is then copied from wherever its rows lie."""
    with monkeypatch.context() as patch:
        patch.setattr(builder, "draft_of", lambda _layout: None)
        return make()


def convert(output, items, function=row_of, **options):
    options = {"workers": 1, **options}
    return mrtool.convert(mrtool.Rows(function, items, version=1), output, schema=SCHEMA, **options)


def assert_sound(folder, rows):
    assert_same_rows(mrtool.open(folder), rows)
    assert [finding for finding in mrtool.inspect(folder).findings if finding.severity != "note"] == []
    assert all(path.is_file() for path in folder.iterdir())


@pytest.mark.parametrize(
    ("count", "shards", "most_copied"),
    [(MANY_PAGES, 1, 0.03), (SMALL_REST, 2, 0.3), (LARGE_REST, 2, 0.03)],
)
def test_a_writer_copies_little_and_gives_the_bytes_of_a_copy(
    tmp_path, monkeypatch, copied, count, shards, most_copied
):
    rows = list(map(row_of, range(count)))
    written = write_set(tmp_path / "direct/a.mr", rows, SCHEMA)
    assert len(written.paths) == shards
    assert sum(copied) < most_copied * written.bytes_on_disk
    for shard in find_set(tmp_path / "direct").shards:
        records = sum(page.page_size for page in shard.header.pages)
        assert records <= SHARD_SIZE
        assert shard.path.stat().st_size <= 1.05 * records + 64 * KIB
    assert_sound(tmp_path / "direct", rows)
    without_drafts(monkeypatch, lambda: write_set(tmp_path / "copied/a.mr", rows, SCHEMA))
    assert snapshot(tmp_path / "direct") == snapshot(tmp_path / "copied")


@pytest.mark.parametrize("count", [MANY_PAGES, LARGE_REST])
def test_a_conversion_copies_little_with_any_workers(tmp_path, monkeypatch, copied, count):
    for workers in (1, 2):
        copied.clear()
        (written,) = convert(tmp_path / f"{workers}/a.mr", range(count), workers=workers, verify=True).sets
        assert sum(copied) < 0.03 * written.bytes_on_disk
    monkeypatch.setattr(drafting.Drafting, "_forecast", lambda _self: None)
    convert(tmp_path / "copied/a.mr", range(count))
    assert snapshot(tmp_path / "1") == snapshot(tmp_path / "2") == snapshot(tmp_path / "copied")


def test_mindspore_reads_drafted_shards(tmp_path):
    rows = list(map(row_of, range(SMALL_REST)))
    assert_same_rows(mindspore_rows(write_set(tmp_path / "a.mr", rows, SCHEMA).paths[0]), rows)


def test_items_of_unknown_number_are_drafted_once_they_are_many(tmp_path, copied):
    (written,) = convert(tmp_path / "a.mr", iter(range(LARGE_REST))).sets
    assert sum(copied) < 0.03 * written.bytes_on_disk
    assert_sound(tmp_path, map(row_of, range(LARGE_REST)))


class TrainAndTest:
    def __init__(self, **counts):
        self.counts = counts

    def plan(self, request):
        plans = {part: mrtool.Rows(row_of, range(n)).plan(request) for part, n in self.counts.items()}
        parts = {part: plan.parts[""] for part, plan in plans.items()}
        return replace(plans["train"], parts=parts, total=sum(self.counts.values()))


def test_a_large_part_is_drafted_beside_a_small_one(tmp_path, copied):
    train, _ = mrtool.convert(
        TrainAndTest(train=LARGE_REST, test=100), tmp_path / "{split}/a.mr", schema=SCHEMA, workers=1
    ).sets
    assert sum(copied) < 0.03 * train.bytes_on_disk
    assert_sound(tmp_path / "train", map(row_of, range(LARGE_REST)))
    assert_sound(tmp_path / "test", map(row_of, range(100)))


def test_a_drafted_set_can_be_appended_to(tmp_path):
    rows = list(map(row_of, range(2 * MANY_PAGES)))
    write_set(tmp_path / "a.mr", rows[:MANY_PAGES], SCHEMA)
    write_set(tmp_path / "a.mr", rows[MANY_PAGES:], SCHEMA, append=True)
    assert_same_rows(mrtool.open(tmp_path), rows)
    assert mrtool.inspect(tmp_path).ok


def test_a_given_geometry_is_drafted_too(tmp_path, copied):
    model = write_set(tmp_path / "model/a.mr", map(row_of, range(100)), SCHEMA).paths[0]
    rows = list(map(row_of, range(MANY_PAGES)))
    copied.clear()
    written = write_set(tmp_path / "out/a.mr", rows, SCHEMA, like=model)
    assert sum(copied) < 0.03 * written.bytes_on_disk
    assert_sound(tmp_path / "out", rows)


SURPRISES = {
    "a row larger than a page": lambda n: (
        {"data": bytes(200_000), "label": np.int32(0)} if n == 2000 else row_of(n)
    ),
    "rows that shrink": lambda n: row_of(n) if n < 600 else {"data": b"x", "label": np.int32(0)},
    "rows that grow": lambda n: {
        "data": row_of(n)["data"][: 300 if n < 2000 else None],
        "label": np.int32(0),
    },
}


@pytest.mark.parametrize("function", SURPRISES.values(), ids=SURPRISES)
def test_a_wrong_forecast_changes_no_byte(tmp_path, monkeypatch, function):
    rows = list(map(function, range(MANY_PAGES)))

    def make(folder):
        write_set(folder / "written/a.mr", rows, SCHEMA)
        convert(folder / "converted/a.mr", range(MANY_PAGES), function)

    make(tmp_path / "drafted")
    assert_sound(tmp_path / "drafted/written", rows)
    monkeypatch.setattr(drafting.Drafting, "_forecast", lambda _self: None)
    monkeypatch.setattr(encoding_queue, "Drafts", lambda *_: None)
    monkeypatch.setattr("mrtool.dataset.writing.spool.Spool.move_to", lambda *_: None)
    make(tmp_path / "copied")
    assert snapshot(tmp_path / "drafted") == snapshot(tmp_path / "copied")


@pytest.mark.parametrize("after", [0, 50])
@pytest.mark.parametrize("before", [500, 2000])
def test_a_refused_batch_leaves_no_trace_in_a_draft(tmp_path, before, after):
    rows = [{"data": np.int32(n).tobytes() * 250, "label": 1} for n in range(before + after)]
    with mrtool.Writer(tmp_path / "out/a.mr", SCHEMA) as writer:
        for row in rows[:before]:
            writer.write(row)
        with pytest.raises(mrtool.DataError):
            writer.write_batch({"data": [b"x" * 1000] * 400, "label": [1] * 399 + ["one"]})
        for row in rows[before:]:
            writer.write(row)
    write_set(tmp_path / "clean/a.mr", rows, SCHEMA)
    assert snapshot(tmp_path / "out") == snapshot(tmp_path / "clean")


def interrupt(monkeypatch, owner, name, call, run):
    """Stop a run just after some call of a function."""
    real, calls = getattr(owner, name), []

    def then_stop(*given):
        calls.append(real(*given))
        if len(calls) == call:
            raise KeyboardInterrupt
        return calls[-1]

    with monkeypatch.context() as patch:
        patch.setattr(owner, name, then_stop)
        with pytest.raises(KeyboardInterrupt):
            run()


@pytest.mark.parametrize(
    ("owner", "name", "call"),
    [
        (drafts.Drafts, "add", 1),
        (drafts.Drafts, "add", 5),
        (drafting.Drafting, "_move", 5),
        (drafting.Drafting, "finish", 1),
        (builder, "lay_out", 1),
        (shard_writer.StagedShard, "write", 1),
        (shard_writer.StagedShard, "write", 2),
        (builder, "write_headers", 1),
    ],
)
def test_an_interrupted_run_goes_on_to_the_same_bytes(tmp_path, monkeypatch, owner, name, call):
    convert(tmp_path / "whole/a.mr", range(SMALL_REST))
    interrupt(monkeypatch, owner, name, call, lambda: convert(tmp_path / "out/a.mr", range(SMALL_REST)))
    assert "Went on" in convert(tmp_path / "out/a.mr", range(SMALL_REST)).warnings[0]
    assert snapshot(tmp_path / "out") == snapshot(tmp_path / "whole")


def longer_in_a_second_run(number):
    return {"data": np.int32(number).tobytes() * int(os.environ["REPEATS"]), "label": np.int32(0)}


def test_a_spoiled_draft_is_made_again_from_the_damage_on(tmp_path, monkeypatch):
    def run():
        return convert(tmp_path / "a.mr", range(MANY_PAGES), longer_in_a_second_run)

    monkeypatch.setenv("REPEATS", "250")
    interrupt(monkeypatch, builder, "lay_out", 1, run)
    (draft,) = tmp_path.glob(".*/draft-*-0.db")
    with draft.open("r+b") as file:
        file.seek(draft.stat().st_size // 2)
        file.write(b"\xff" * 2000)
    monkeypatch.setenv("REPEATS", "260")
    run()
    found = [np.frombuffer(row["data"], np.int32) for row in mrtool.open(tmp_path)]
    assert [set(values.tolist()) for values in found] == [{number} for number in range(MANY_PAGES)]
    assert (len(found[0]), len(found[-1])) == (250, 260)
    assert mrtool.inspect(tmp_path).ok
