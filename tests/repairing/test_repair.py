"""What repair keeps, gives up and refuses."""

import shutil

import numpy as np
import pytest

import mrtool
from benchmarks.damage import write_uncast
from mrtool import inspect, repair
from tests.inspection.support import column, faults, flip, lists, only, token_rows, uncast
from tests.support.corpus import copy_case, unordered
from tests.support.faults import FAULTS, each_fault
from tests.support.files import snapshot, write_set
from tests.support.judge import mind_dataset, mindspore_rows, rows_of, write_with_mindspore

BLOBS = {"blob": {"type": "bytes"}, "label": {"type": "int32"}}


def test_a_flipped_bit_costs_only_the_rows_of_its_block(tmp_path):
    rows = [{"blob": bytes([n]) * 100_000, "label": n} for n in range(50)]
    (path,) = write_set(tmp_path / "x.mr", rows, BLOBS).paths
    flip(path, 1_500_000)
    found = only(inspect(path), "checksum-mismatch")
    assert (found.rows, found.example) == (11, "rows 10 to 20")
    result = repair(path, tmp_path / "new" / "x.mr", salvage=True)
    assert [(loss.first_row, loss.rows) for loss in result.given_up] == [(10, 11)]
    assert mindspore_rows(result.output.paths[0]) == rows[:10] + rows[21:]


def test_a_cut_file_of_tokens_keeps_its_whole_rows(tmp_path):
    rows = [{"ids": np.full(1000, n % 100)} for n in range(200)]
    (path,) = write_set(tmp_path / "x.mr", rows, {"ids": {"type": "int32", "shape": [1000]}}).paths
    record = 8 + 4 + 250 + 1000
    path.write_bytes(path.read_bytes()[: inspect(path).geometry.header_size + 150 * record + 7])
    assert only(inspect(path), "truncated").rows == 50
    result = repair(path, tmp_path / "new" / "x.mr", salvage=True)
    assert column(result.output.paths[0], "ids") == lists(row["ids"] for row in rows[:150])


def test_a_broken_record_of_another_writer_costs_one_row(tmp_path):
    meant = token_rows(dtype=np.int32)
    path = uncast(tmp_path, "int32", ids=meant)
    flip(path, inspect(path).geometry.header_size + 8)
    assert only(inspect(path), "corrupt").example == "row 0"
    assert column(repair(path, tmp_path / "new" / "x.mr", salvage=True).output.paths[0], "ids") == lists(
        meant[1:]
    )


def test_a_shard_without_a_header_is_given_up_whole(cli, tmp_path):
    paths = write_set(tmp_path / "x.mr", shards=3).paths
    paths[0].write_bytes(bytes(100))
    assert "x.mr0, all rows" in cli("repair", paths[1], "-o", "new/x.mr", "--salvage").out
    assert len(mrtool.open("new")) == 8


def test_fix_shapes_goes_by_the_meant_lengths(cli, tmp_path):
    ragged = token_rows(dtype=np.int32)
    path = uncast(tmp_path, "int32", ids=[row[:5] for row in token_rows()], ragged=ragged)
    done = cli("repair", path, "-o", "new/x.mr", "--fix-shapes")
    assert "changed int32 [-1] to int32 [5]" in done.out
    assert "ragged keeps its -1" in done.err
    assert mindspore_rows(tmp_path / "new" / "x.mr")[3]["ids"].tolist() == ragged[3][:5].tolist()


def test_order_classes_and_index_fields_are_kept(tmp_path):
    source = write_set(tmp_path / "x.mr", shards=3, metadata={"classes": ["a", "b", "c"]})
    result = repair(source.paths[2], tmp_path / "new" / "x.mr")
    assert list(map(bytes, snapshot(tmp_path / "new").values())) == [
        file.read_bytes() for file in sorted(tmp_path.glob("x.mr*"))
    ]
    assert not result.changes
    assert len(repair(source.paths[0], tmp_path / "one" / "x.mr", shards=1).output.paths) == 1


def test_a_string_that_mindspore_would_cut_is_not_dropped_silently(tmp_path):
    rows = [{"text": "a"}, {"text": "b\0"}]
    write_with_mindspore(tmp_path / "x.mr", {"text": {"type": "string"}, "n": {"type": "int32"}},
                         [{**row, "n": 1} for row in rows], index_fields=["n"])  # fmt: skip
    with pytest.raises(mrtool.DataError, match=r"x.mr, row 1: in field text.*--salvage"):
        repair(tmp_path / "x.mr", tmp_path / "new" / "x.mr")
    assert not (tmp_path / "new").exists()


@pytest.mark.parametrize(
    "output", ["in/x.mr", "in/x.mr1", "in/x.mr{shard}", "in/X.MR", "link/x.mr", "in/../in/x.mr"]
)
def test_the_source_is_never_replaced(output, cli, tmp_path):
    write_set(tmp_path / "in" / "x.mr", shards=2)
    (tmp_path / "link").symlink_to("in")
    before = snapshot(tmp_path / "in")
    assert "never changes its source" in cli("repair", "in", "-o", output, "--overwrite", code=1).err
    assert snapshot(tmp_path / "in") == before


def test_a_source_of_links_does_not_have_its_targets_replaced(cli, tmp_path):
    write_set(tmp_path / "real" / "x.mr")
    (tmp_path / "in").mkdir()
    for name in ("x.mr", "x.mr.db"):
        (tmp_path / "in" / name).symlink_to(tmp_path / "real" / name)
    assert "never changes its source" in cli("repair", "in", "-o", "real/x.mr", "--overwrite", code=1).err


@pytest.mark.parametrize(
    ("options", "code", "message"),
    [
        (["-o", "old.mr"], 1, "--overwrite"),
        (["-o", "new/"], 2, "is a folder"),
        (["-o", "y", "--stored-as", "ids"], 2, "FIELD=DTYPE"),
        (["-o", "y", "--stored-as", "label=int64"], 2, "the array fields are ids"),
        (["-o", "y", "--stored-as", "ids=long"], 2, "one of bool"),
        (["-o", "y", "--stored-as", "ids=int64"], 1, "No row of field ids"),
        (["-o", "y", "--shards", "0"], 2, "1 to 1,000 shards"),
    ],
)
def test_wrong_options(options, code, message, cli, tmp_path):
    write_set(tmp_path / "x.mr")
    write_set(tmp_path / "old.mr")
    before = snapshot(tmp_path)
    assert message in cli("repair", "x.mr", *options, code=code).err
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_leaves_the_old_output_or_the_new_or_one_that_is_refused(fault, cli, tmp_path, monkeypatch):
    case = copy_case("interleaved-fixed-shape", tmp_path / "start" / "in")
    old = unordered(mrtool.open(write_set(tmp_path / "start" / "out" / "x.mr").paths[0]))
    source, arguments = snapshot(case.path.parent), ["repair", "in", "-o", "out/x.mr", "--overwrite"]
    for folder, _ in each_fault(
        arguments, lambda step: shutil.copytree(tmp_path / "start", tmp_path / str(step)), fault
    ):
        assert snapshot(folder / "in") == source
        left = [path for path in (folder / "out").rglob("*") if not path.name.endswith(".db")]
        assert [path.name for path in left] in ([], ["x.mr"])
        if left and (folder / "out" / "x.mr.db").exists():
            assert not faults(inspect(left[0]))
            assert unordered(mindspore_rows(left[0])) in (old, unordered(case.rows))
        elif left:
            assert not inspect(left[0]).ok
            with pytest.raises(RuntimeError, match=r"x\.mr"):
                rows_of(mind_dataset(left[0]))
        monkeypatch.chdir(folder)
        cli(*arguments)
        assert sorted(snapshot(folder / "out")) == ["x.mr", "x.mr.db"]
        assert unordered(mrtool.open("out")) == unordered(case.rows)


def test_zeros_over_the_lengths_of_another_writers_records_cost_only_those_rows(tmp_path):
    blobs = [bytes([n + 1]) * 92 for n in range(60)]
    path = write_uncast(tmp_path / "x.mr", BLOBS, {"blob": blobs, "label": range(60)})
    with path.open("r+b") as file:
        file.seek(inspect(path).geometry.header_size + 1000)
        file.write(bytes(400))
    assert faults(inspect(path)) == {"corrupt"}
    kept = mrtool.open(repair(path, tmp_path / "new" / "x.mr", salvage=True).output.paths[0])
    assert list(kept) == [{"blob": blobs[n], "label": n} for n in (*range(10), *range(14, 60))]


def test_a_float_that_overflowed_is_widened(tmp_path):
    write_with_mindspore(tmp_path / "x.mr", {"x": {"type": "float32"}}, [{"x": 1e300}, {"x": 0.5}])
    assert only(inspect(tmp_path / "x.mr"), "value-out-of-range").rows == 1
    assert (
        mindspore_rows(repair(tmp_path / "x.mr", tmp_path / "new" / "x.mr").output.paths[0])[0]["x"] == 1e300
    )
