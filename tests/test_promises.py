"""What was released keeps working. The sets in tests/released are never edited.

A line leaves interface.txt only with a step in the changelog that tells users what to do instead.
"""

import json
import shutil

import pytest

import mrtool
from mrtool.model.json_rows import row_to_json
from tests.support.interface import documented_facts, facts
from tests.support.judge import mindspore_rows
from tests.support.needs import PROJECT

RELEASED = PROJECT / "tests" / "released"


def test_every_released_name_option_and_json_key_is_still_there(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    released = set((RELEASED / "interface.txt").read_text("utf-8").splitlines())
    assert "python open" in released
    assert sorted(released.difference(facts(tmp_path))) == []


def test_a_release_pins_only_what_the_docs_show(tmp_path, monkeypatch):
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    (tmp_path / "README.md").write_text("`--seq-len` and `report.ok`, but no tokenizer or rows.", "utf-8")
    pinned = documented_facts(tmp_path / "work", tmp_path)
    assert {"python Text(seq_len=)", "python Report.ok", "json inspect: .ok"} <= pinned
    assert not {"python Text(tokenizer=)", "python Report.rows", "json inspect: .rows"} & pinned


def test_this_version_is_recorded():
    assert (RELEASED / mrtool.__version__).is_dir(), "run python -m scripts.record_release"


@pytest.mark.parametrize(
    "record", sorted(RELEASED.glob("*/*.json")), ids=lambda path: f"{path.parent.name}-{path.stem}"
)
def test_released_data_opens_whole_and_can_be_moved(tmp_path, record):
    expected, folder = (
        json.loads(record.read_bytes()),
        shutil.copytree(record.with_suffix(""), tmp_path / "set"),
    )
    with mrtool.open(folder) as data:
        assert (data.schema, data.metadata) == (expected["schema"], expected["metadata"])
        assert list(map(row_to_json, data)) == list(map(row_to_json, data[:])) == expected["rows"]
    assert [finding for finding in mrtool.inspect(folder).findings if finding.severity != "note"] == []
    (moved,) = mrtool.relocate(folder, tmp_path / "new.mr").sets
    assert list(map(row_to_json, mindspore_rows(moved.paths[0]))) == expected["rows"]
