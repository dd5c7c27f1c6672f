"""Arrays that were stored in another dtype than their field's."""

import numpy as np
import pytest

import mrtool
from benchmarks import detection
from benchmarks.damage import DAMAGED, SOUND
from mrtool import inspect, repair
from tests.inspection.support import column, faults, lists, only, token_rows, uncast


@pytest.mark.parametrize("name", SOUND)
def test_generated_sound_data_raises_no_alarm(name, tmp_path):
    outcomes = detection.measure(SOUND[name], 30, 0, tmp_path, row_counts=(16, 64))
    assert "false alarm" not in {outcome for _, outcome in outcomes}


@pytest.mark.parametrize("name", DAMAGED)
def test_generated_damage_is_never_repaired_wrongly(name, tmp_path):
    counts = detection.measure(DAMAGED[name], 10, 0, tmp_path, row_counts=(64,))
    outcomes = {outcome for _, outcome in counts}
    assert "repaired exactly" in outcomes
    assert "repaired wrongly" not in outcomes
    assert outcomes == {"repaired exactly"} or not DAMAGED[name].is_fixed


def test_weak_evidence_changes_nothing_and_asks(cli, tmp_path):
    path = uncast(tmp_path, "int32", label_ids=[np.array([n % 5]) for n in range(40)])
    report = inspect(path)
    assert report.ok
    assert only(report, "doubtful-dtype").confidence == "possible"
    assert "--stored-as label_ids=int64" in cli("repair", path, "-o", "new/x.mr", code=1).err
    assert not (tmp_path / "new").exists()

    cli("repair", path, "-o", "wide/x.mr", "--stored-as", "label_ids=int64")
    assert column("wide/x.mr", "label_ids") == [[n % 5] for n in range(40)]
    cli("repair", path, "-o", "sound/x.mr", "--stored-as", "label_ids=int32")
    assert column("sound/x.mr", "label_ids") == [[n % 5, 0] for n in range(40)]
    assert "doubtful-dtype" not in cli("inspect", "sound").out


def test_pairs_whose_second_column_is_zero_are_no_error(tmp_path):
    points = [np.column_stack([row, 0 * row]).astype(np.int32) for row in token_rows()]
    assert inspect(uncast(tmp_path, "int32", (-1, 2), points=points)).ok
    assert inspect(uncast(tmp_path, "int32", (-1, 2), points=[row[:4] for row in points])).ok


def test_an_alternating_mask_beside_sound_ids_is_no_error(tmp_path):
    ids = token_rows(dtype=np.int32, step=2)
    masks = [np.resize(np.array([1, 0], np.int32), len(row)) for row in ids]
    assert inspect(uncast(tmp_path, "int32", ids=ids, mask=masks)).ok


@pytest.mark.parametrize("damaged_from", [0, 30])
def test_zeros_follow_their_twin_and_only_if_they_are_as_long(damaged_from, tmp_path):
    meant = token_rows()
    ids = [row.astype(np.int64 if n >= damaged_from else np.int32) for n, row in enumerate(meant)]
    sound = [np.zeros(len(row), np.int32) for row in ids]
    path = uncast(tmp_path, "int32", ids=ids, doubled=[0 * row for row in ids], sound=sound)
    new = repair(path, tmp_path / "new" / "x.mr").output.paths[0]
    assert column(new, "ids") == lists(meant)
    assert column(new, "doubled") == column(new, "sound") == lists(sound)


def test_zeros_that_were_halved_with_their_twin(tmp_path):
    ids = token_rows(dtype=np.int32, step=2)
    new = repair(
        uncast(tmp_path, "int64", ids=ids, segments=[0 * row for row in ids]), tmp_path / "new" / "x.mr"
    )
    assert column(new.output.paths[0], "segments") == lists(0 * row for row in ids)


def test_a_fixed_shape_proves_a_dtype_for_each_row(tmp_path):
    meant = [np.arange(n, n + 8) for n in range(30)]
    given = [row.astype([np.int32, np.int64, np.uint8][n % 3]) for n, row in enumerate(meant)]
    path = uncast(tmp_path, "int32", (2, 4), x=given)
    report = inspect(path)
    assert faults(report) == {"interleaved-zeros", "packed-integers"}
    assert {(found.rows, found.confidence) for found in report.findings} == {(10, "certain")}
    new = repair(path, tmp_path / "new" / "x.mr").output.paths[0]
    assert column(new, "x") == lists(row.reshape(2, 4) for row in meant)


def test_rows_that_are_merely_short_are_a_shape_mismatch(tmp_path):
    rows = [np.arange(1, 9 if n % 4 else 5) for n in range(20)]
    path = uncast(tmp_path, "int64", (8,), x=rows)
    assert faults(inspect(path)) == {"shape-mismatch"}
    assert only(inspect(path), "shape-mismatch").example == "x.mr, row 0 holds 4 values"
    assert repair(path, tmp_path / "new" / "x.mr", salvage=True).rows == 15


def test_values_too_large_for_the_field_widen_it_when_asked(tmp_path):
    meant = [np.array([n, 2**40 + n]) for n in range(10)]
    path = uncast(tmp_path, "int32", (2,), x=meant)
    with pytest.raises(mrtool.DataError, match="--stored-as x="):
        repair(path, tmp_path / "new" / "x.mr")
    result = repair(path, tmp_path / "new" / "x.mr", stored_as={"x": "int64"})
    assert result.after.schema == {"x": {"type": "int64", "shape": [2]}}
    assert column(result.output.paths[0], "x") == lists(meant)


@pytest.mark.parametrize("dtype", ["int8", "int16"])
def test_a_sign_that_is_open_is_asked_for(dtype, tmp_path):
    meant = [np.array([-100 if dtype == "int16" else -3, n, 5, -1], dtype) for n in range(20)]
    path = uncast(tmp_path, "int32", (4,), x=meant)
    with pytest.raises(mrtool.DataError, match=f"{dtype} as well as u{dtype}"):
        repair(path, tmp_path / "new" / "x.mr")
    assert column(
        repair(path, tmp_path / "new" / "x.mr", stored_as={"x": dtype}).output.paths[0], "x"
    ) == lists(meant)


def test_integers_in_a_float_field_are_not_taken_for_tiny_floats(tmp_path):
    meant = [np.arange(n + 1, n + 5) for n in range(10)]
    path = uncast(tmp_path, "float32", (4,), x=meant)
    assert faults(inspect(path)) == {"shape-mismatch"}
    new = repair(path, tmp_path / "new" / "x.mr", stored_as={"x": "int64"}).output.paths[0]
    assert column(new, "x") == lists(meant)


def test_float32_in_a_float64_field(tmp_path):
    meant = list(np.random.default_rng(0).normal(size=(40, 8)).astype(np.float32))
    assert only(inspect(uncast(tmp_path, "float64", x=meant)), "doubtful-dtype").fix.endswith("x=float32")
    new = repair(uncast(tmp_path, "float64", (8,), x=meant), tmp_path / "new" / "x.mr").output.paths[0]
    assert column(new, "x") == lists(meant)


def test_damage_far_into_a_large_set(tmp_path):
    rng = np.random.default_rng(0)
    meant = [rng.integers(1, 150_000, rng.integers(500, 900)) for _ in range(1200)]
    given = [row.astype(np.int64 if n in (1000, 1100) else np.int32) for n, row in enumerate(meant)]
    path = uncast(tmp_path, "int32", ids=given)
    found = only(inspect(path), "interleaved-zeros")
    assert found.rows == 2
    assert "row 1,000" in found.example
    assert column(repair(path, tmp_path / "new" / "x.mr").output.paths[0], "ids") == lists(meant)


@pytest.mark.parametrize(("stated", "length"), [("int64", 1), ("int32", 2)])
def test_a_twin_follows_what_the_user_states(stated, length, tmp_path):
    path = uncast(tmp_path, "int32", ids=[np.array([7])] * 9, segments=[np.array([0])] * 9)
    new = repair(path, tmp_path / "new" / "x.mr", stored_as={"ids": stated}).output.paths[0]
    assert column(new, "segments") == [[0] * length] * 9


def test_a_stated_dtype_spares_the_rows_that_cannot_have_it(tmp_path):
    given = [np.array([1, 2, 3], np.int32), np.array([4, 5], np.int32), np.array([6], np.int64)]
    result = repair(uncast(tmp_path, "int32", x=given), tmp_path / "new" / "x.mr", stored_as={"x": "int64"})
    assert column(result.output.paths[0], "x") == lists(given)


def test_bytes_are_taken_as_bool_only_if_they_are_0_or_1(tmp_path):
    path = uncast(tmp_path, "int32", x=[np.uint8([1, 0, 7, 1])])
    with pytest.raises(mrtool.DataError, match="--stored-as x=uint8"):
        repair(path, tmp_path / "new" / "x.mr", stored_as={"x": "bool"})
    path = uncast(tmp_path, "int32", x=[np.bool_([1, 0, 1, 1])])
    repair(path, tmp_path / "new" / "x.mr", stored_as={"x": "bool"})
    assert column(tmp_path / "new", "x") == [[1, 0, 1, 1]]
