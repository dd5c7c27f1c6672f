"""No sample and no group is in two parts, also after an append."""

import json
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mrtool
from mrtool._util import disk_buckets
from mrtool.pipeline import equal_rows, row_order
from tests.support.images import jpeg, write_files
from tests.support.judge import plain
from tests.support.tables import save

SPLIT = {"train": 0.7, "val": 0.3}


def table(name, rows):
    return save(name, "".join(json.dumps(row) + "\n" for row in rows))


def parts_of(source, **options):
    result = mrtool.convert(
        source, "{split}.mr", **{"split": SPLIT, "overwrite": True, "workers": 1, **options}
    )
    return [plain(mrtool.open(written.paths[0])) for written in result.sets]


@pytest.fixture
def small_memory(monkeypatch):
    """Every few rows are a run, and a bucket, of their own."""
    monkeypatch.setattr(disk_buckets, "_ENTRIES_IN_A_BUCKET", 16)
    monkeypatch.setattr(row_order, "SEGMENT_BYTES", 600)


@settings(max_examples=15)
@given(st.lists(st.integers(1, 4), min_size=25, max_size=40), st.integers(0, 99))
def test_equal_samples_go_to_one_part(small_memory, copies, seed):
    rows = [
        {"text": f"sample {n}", "label": n % 3} for turn in range(4) for n, c in enumerate(copies) if c > turn
    ]
    for start in range(0, len(rows), 8):
        table(f"in/{start:03d}.jsonl", rows[start : start + 8])
    files = [f"in/{start:03d}.jsonl" for start in range(0, len(rows), 8)]
    train, val = parts_of(mrtool.Table(files), seed=seed, shuffle=bool(seed % 2))
    assert {row["text"] for row in train}.isdisjoint(row["text"] for row in val)
    assert Counter(map(str, train + val)) == Counter(map(str, rows))
    assert abs(len(val) - 0.3 * len(rows)) <= 6


def test_copies_of_an_image_go_to_one_part_under_any_name_and_label(tmp_path):
    write_files(tmp_path / "in", {f"{kind}/{n}.jpg": jpeg(n) for kind in ("cat", "dog") for n in range(10)})
    train, val = parts_of(mrtool.Images("in"))
    assert (len(train), len(val)) == (14, 6)
    assert {row["image"] for row in train}.isdisjoint(row["image"] for row in val)


def test_a_table_of_a_few_categories_is_split_by_row():
    rows = [{"colour": "rgb"[n % 3], "size": n % 2, "label": n % 5 // 4} for n in range(200)]
    train, val = parts_of(mrtool.Table(table("a.jsonl", rows)))
    assert Counter(row["label"] for row in val) == {0: 48, 1: 12}
    assert {(row["colour"], row["size"]) for row in train} == {(row["colour"], row["size"]) for row in val}


def test_without_equal_samples_a_seed_gives_the_split_of_0_2_0():
    _, val = parts_of(mrtool.Table(table("a.jsonl", [{"x": n, "label": n % 3} for n in range(20)])), seed=5)
    assert [row["x"] for row in val] == [1, 2, 3, 5, 9, 13]


@pytest.mark.parametrize("is_stored", [True, False])
def test_a_group_stays_together(small_memory, is_stored):
    path = table("a.jsonl", [{"x": n, "patient": f"p{n % 20}", "label": n % 2} for n in range(100)])
    source = mrtool.Table(path, drop=() if is_stored else "patient")
    train, val = parts_of(source, split_by="patient", verify=True)
    assert (len(train), len(val)) == (70, 30)
    assert {row["x"] % 20 for row in train}.isdisjoint(row["x"] % 20 for row in val)
    assert ("patient" in train[0]) == is_stored


def test_texts_are_grouped_by_a_column_that_the_rows_lack():
    path = table("a.jsonl", [{"text": chr(65 + n), "source": n % 5} for n in range(25)])
    train, val = parts_of(mrtool.Text(path, "bytes", 4), split_by="source")
    assert {row["input_ids"][0] % 5 for row in train}.isdisjoint(row["input_ids"][0] % 5 for row in val)
    assert list(train[0]) == ["input_ids", "attention_mask"]


@pytest.mark.parametrize("seed", range(4))
def test_groups_that_share_a_sample_stay_together(seed):
    path = table("a.jsonl", [{"text": f"scan {n // 2 if n < 20 else n}", "video": n % 20} for n in range(60)])
    train, val = parts_of(mrtool.Table(path), split_by="video", seed=seed)
    for column in ("text", "video"):
        assert {row[column] for row in train}.isdisjoint(row[column] for row in val)


def test_a_few_groups_leave_no_part_empty():
    path = table("a.jsonl", [{"x": n, "site": n % 3} for n in range(30)])
    assert list(
        map(len, parts_of(mrtool.Table(path), split={"train": 0.9, "val": 0.1}, split_by="site"))
    ) == [20, 10]


def test_a_wrong_group_names_the_columns(cli):
    command = "convert", "table", table("a.jsonl", [{"x": 1}]), "-o", "a.mr", "--split-by", "y"
    assert "--split" in cli(*command, code=2).err
    assert "columns are x" in cli(*command, "--split", "a=0.5,b=0.5", code=2).err


def test_an_input_that_has_grown_stops_and_then_adds_only_what_is_new(cli):
    rows = [{"text": f"row {n}", "label": n % 2} for n in range(22)]
    before = parts_of(mrtool.Table(table("old.jsonl", rows[:20])))
    command = (
        "convert",
        "table",
        table("a.jsonl", rows),
        "-o",
        "{split}.mr",
        "--split",
        "train=0.7,val=0.3",
        "--append",
    )
    files = Path("train.mr").read_bytes(), Path("val.mr").read_bytes()
    assert "--drop-duplicates" in cli(*command, code=1).err
    assert (Path("train.mr").read_bytes(), Path("val.mr").read_bytes()) == files
    for _ in range(2):
        cli(*command, "--drop-duplicates")
        after = [plain(mrtool.open(f"{part}.mr")) for part in SPLIT]
        assert [now[: len(old)] for now, old in zip(after, before)] == before
        assert Counter(map(str, after[0] + after[1])) == Counter(map(str, rows))


@pytest.mark.parametrize("split_by", [None, "patient"])
def test_appended_rows_go_to_the_part_that_has_their_sample_or_group(small_memory, split_by):
    old = [{"x": n, "patient": n, "label": 0} for n in range(20)]
    new = [{"x": n + 100 * bool(split_by), "patient": n, "label": 1} for n in range(30)]
    parts_of(mrtool.Table(table("old.jsonl", old)), split_by=split_by)
    source = mrtool.Table(table("new.jsonl", new))
    train, val = parts_of(source, split_by=split_by, append=True, overwrite=False, seed=9)
    assert len(train + val) == 50
    assert {row["patient"] for row in train}.isdisjoint(row["patient"] for row in val)


def test_an_append_of_several_parts_reads_the_old_sets_once(small_memory, monkeypatch):
    def convert(numbers, **options):
        files = [table(f"{part}.jsonl", [{"x": n} for n in own]) for part, own in numbers.items()]
        return mrtool.convert(mrtool.Table(files), "{split}.mr", workers=1, **options)

    convert({"train": range(100), "val": range(100, 150)})
    read, groups = equal_rows.read_groups, []
    monkeypatch.setattr(equal_rows, "read_groups", lambda *given: groups.extend(given[1]) or read(*given))
    convert({"train": [*range(140, 160), 155], "val": [5, 200, 201, 200]}, append=True, drop_duplicates=True)
    assert sum(group.rows for group in groups) == 150
    assert [row["x"] for row in mrtool.open("train.mr")] == [*range(100), *range(150, 160)]
    assert [row["x"] for row in mrtool.open("val.mr")] == [*range(100, 150), 200, 201]


def test_rows_of_a_few_categories_are_appended_unless_their_ids_repeat(cli):
    def append(name, rows, code=0):
        cli("convert", "table", table(f"{name}.jsonl", rows), "-o", f"{name}.mr", "--append", code=code)

    for count in (50, 60):
        append("plain", [{"colour": n % 3} for n in range(count)])
    for start, code in ((0, 0), (50, 0), (10, 1)):
        append("named", [{"id": n, "colour": n % 3} for n in range(start, start + 50)], code)
    assert (len(mrtool.open("plain.mr")), len(mrtool.open("named.mr"))) == (110, 100)


@pytest.mark.parametrize(
    "row",
    [
        lambda n, copy: {"review_id": 3 * n + copy, "x": n, "y": -n},
        lambda n, copy: {"day": copy, "review": f"This is what guest {n} has said."},
        lambda n, copy: {"x": f"short {n % 30}"},
    ],
    ids=["a running number", "a date beside prose", "short texts"],
)
def test_a_copy_is_known_under_another_number(row):
    rows = [row(n, copy) for copy in range(3) for n in range(400)]
    train, val = parts_of(mrtool.Table(table("a.jsonl", rows)))
    field = "x" if "x" in rows[0] else "review"
    assert {row[field] for row in train}.isdisjoint(row[field] for row in val)


def test_rows_that_are_equal_by_chance_do_not_chain_all_groups():
    rows = [{"user": n // 2, "item": (n + 1) // 2} for n in range(400)]
    train, val = parts_of(mrtool.Table(table("a.jsonl", rows)), split_by="user")
    assert abs(len(val) - 0.3 * len(rows)) <= 16
    assert {row["user"] for row in train}.isdisjoint(row["user"] for row in val)


def test_an_append_keeps_the_groups_of_the_first_run():
    rows = [{"x": n, "patient": n % 20} for n in range(80)]
    parts_of(mrtool.Table(table("old.jsonl", rows[:40])), split_by="patient")
    train, val = parts_of(mrtool.Table(table("new.jsonl", rows[40:])), append=True, overwrite=False)
    assert {row["patient"] for row in train}.isdisjoint(row["patient"] for row in val)


def test_an_input_that_has_more_than_doubled_still_holds_the_set(cli):
    for count, code in ((60, 0), (200, 1)):
        rows = table("a.jsonl", [{"x": n} for n in range(count)])
        cli("convert", "table", rows, "-o", "a.mr", "--append", code=code)
