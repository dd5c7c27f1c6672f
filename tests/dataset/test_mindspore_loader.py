import pytest

import mrtool
from tests.support.corpus import case_names, copy_case, unordered
from tests.support.files import sample_rows, snapshot, write_set
from tests.support.judge import rows_of
from tests.support.needs import need_module


@pytest.mark.parametrize("name", case_names("renamed*", "unlinked-shards", "stale-shards"))
def test_mindspore_gets_the_whole_set_however_it_is_named(tmp_path, name):
    need_module("mindspore")
    case = copy_case(name, tmp_path)
    before = snapshot(tmp_path)
    assert unordered(rows_of(mrtool.mindspore_dataset(case.path, num_parallel_workers=1))) == unordered(
        case.rows
    )
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize(
    ("name", "code"),
    [
        ("windows-paths", "name-mismatch"),
        ("index-missing", "index-missing"),
        ("shard-missing", "shard-missing"),
    ],
)
def test_what_mindspore_would_refuse_is_explained(tmp_path, name, code):
    with pytest.raises(mrtool.FormatError, match=r"mrtool (relocate|inspect)") as caught:
        mrtool.mindspore_dataset(copy_case(name, tmp_path).path)
    assert caught.value.code == code


def test_an_index_of_other_data_is_refused(tmp_path):
    write_set(tmp_path / "a.mr")
    write_set(tmp_path / "other" / "a.mr", sample_rows(12, 1000))
    (tmp_path / "other" / "a.mr.db").replace(tmp_path / "a.mr.db")
    with pytest.raises(mrtool.FormatError, match="belongs to other data"):
        mrtool.mindspore_dataset(tmp_path / "a.mr")
