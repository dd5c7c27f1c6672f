"""Sound data that has the bytes of damage."""

import numpy as np
import pytest

import mrtool
from mrtool import inspect, repair
from tests.inspection.support import column, faults, lists, only, token_rows, uncast
from tests.support.files import write_set
from tests.support.judge import write_with_mindspore

LOOKALIKES = {
    "alternating tags": [np.resize(np.int32([1, 0]), 2 * len(row)) for row in token_rows()],
    "edges as two ids in a word": [row << 32 | row[::-1] for row in token_rows()],
    "boxes on an edge": [np.float32([0, 0.5 + n / 99, 0, 1 + n / 99]) for n in range(40)],
}


@pytest.mark.parametrize("name", LOOKALIKES)
def test_what_our_writer_cast_is_only_doubted(name, cli, tmp_path):
    rows = LOOKALIKES[name]
    schema = {"x": {"type": rows[0].dtype.name, "shape": [-1]}}
    write_set(tmp_path / "x.mr", [{"x": row} for row in rows], schema)
    assert "nothing needs to be done" in only(inspect("x.mr"), "doubtful-dtype").message
    assert "--stored-as" in cli("repair", "x.mr", "-o", "new/x.mr", code=1).err
    cli("relocate", "x.mr", "uploaded/")
    assert column("uploaded", "x") == lists(rows)


def test_an_error_on_another_writers_set_says_how_to_clear_it(tmp_path):
    rows = LOOKALIKES["alternating tags"]
    path = uncast(tmp_path, "int32", x=rows)
    assert "--stored-as x=int32" in only(inspect(path), "interleaved-zeros").message
    result = repair(path, tmp_path / "new" / "x.mr", stored_as={"x": "int32"})
    assert not faults(result.after)
    assert column(tmp_path / "new", "x") == lists(rows)


def test_a_copy_of_another_writers_rows_is_judged_like_them(tmp_path):
    result = repair(uncast(tmp_path, "int32", ids=token_rows()), tmp_path / "new" / "x.mr")
    rows = [{"ids": row.view(np.int32)} for row in token_rows()]
    write_set(tmp_path / "copy" / "x.mr", rows, result.after.schema, metadata=result.after.metadata)
    assert faults(inspect(tmp_path / "copy")) == {"interleaved-zeros"}


def test_the_first_row_of_a_table_of_sines_and_cosines_is_not_halved(tmp_path):
    angles = np.arange(200)[:, None] / 10_000 ** (np.arange(32) / 32)
    table = np.stack([np.sin(angles), np.cos(angles)], axis=2).reshape(200, 64).astype(np.float32)
    write_with_mindspore(
        tmp_path / "x.mr", {"x": {"type": "float32", "shape": [-1]}}, [{"x": r} for r in table]
    )
    assert inspect(tmp_path / "x.mr").ok
    with pytest.raises(mrtool.DataError, match="x=float32 if it is sound"):
        repair(tmp_path / "x.mr", tmp_path / "new" / "x.mr")


def test_convert_does_not_hide_another_writers_damage(cli, tmp_path):
    cli("convert", "mindrecord", uncast(tmp_path, "int32", ids=token_rows()), "-o", "once/x.mr")
    cli("convert", "mindrecord", "once", "-o", "twice/x.mr")
    assert faults(inspect("once")) == faults(inspect("twice")) == {"interleaved-zeros"}
