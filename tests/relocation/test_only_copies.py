"""Files that look like something a run may replace, and are the only copy of their data."""

import shutil

import pytest

from mrtool.errors import OutputError
from mrtool.relocation import plans
from mrtool.relocation.api import fetch, relocate
from mrtool.storage.base import StorageError
from tests.relocation.helpers import LABELS, OTHER_ROWS, assert_sound, visible, write_other
from tests.relocation.relay import Answer
from tests.support.files import snapshot, write_set
from tests.support.judge import write_with_mindspore


@pytest.fixture
def half_moved(tmp_path):
    """As a move of data to a.zip leaves things if it is killed between the two folders."""
    write_set(tmp_path / "data/train/a.mr")
    write_other(tmp_path / "data/val/a.mr")
    relocate(tmp_path / "data", tmp_path / "a.zip")
    shutil.rmtree(tmp_path / "data/train")
    return (tmp_path / "a.zip").read_bytes()


@pytest.mark.parametrize("options", [[], ["--overwrite"]])
def test_the_rerun_of_a_move_keeps_what_is_only_in_the_archive(cli, tmp_path, half_moved, options):
    assert "is kept with its train/a.mr" in cli("relocate", "data", "a.zip", "--move", *options).err
    assert snapshot(tmp_path) == {"a.zip": half_moved}


def test_nor_is_the_archive_replaced_for_the_sake_of_an_index(cli, tmp_path, half_moved):
    with (tmp_path / "data/val/a.mr.db").open("r+b") as index:
        # SQLite's count of changes, in which an index that was built again may differ.
        index.seek(24)
        index.write(b"\x7f")
    before = snapshot(tmp_path)
    assert "is not replaced" in cli("relocate", "data", "a.zip", "--move", "--overwrite", code=1).err
    assert snapshot(tmp_path) == before


def test_a_set_written_over_a_download_is_not_taken_for_damage(tmp_path):
    write_set(tmp_path / "data/a.mr", shards=2)
    fetch(tmp_path / "data", tmp_path / "cache")
    write_other(tmp_path / "cache/a.mr", shards=2, overwrite=True)
    with pytest.raises(OutputError, match="--overwrite"):
        fetch(tmp_path / "data", tmp_path / "cache")
    assert_sound(tmp_path / "cache/a.mr0", OTHER_ROWS)
    assert_sound(fetch(tmp_path / "data", tmp_path / "cache", overwrite=True)[0])


def test_what_a_stopped_move_has_deleted_is_no_longer_a_mere_copy(tmp_path, bucket):
    write_set(tmp_path / "data/a.mr", shards=2)
    write_other(tmp_path / "next/a.mr", shards=2)
    bucket.put(snapshot(tmp_path / "data"))
    relay = bucket.relay
    relay.answer = lambda r: (
        Answer.error(400, "Stopped") if (r.method, r.name) == ("DELETE", "a.mr1") else relay.forward(r)
    )
    with pytest.raises(StorageError):
        relocate(bucket.url, tmp_path / "out", move=True)
    relay.answer = relay.forward
    bucket.put(snapshot(tmp_path / "next"))
    with pytest.raises(OutputError, match="--overwrite"):
        relocate(bucket.url, tmp_path / "out", move=True)
    assert visible(tmp_path / "out") == snapshot(tmp_path / "data")


def test_an_old_header_is_not_put_on_a_set_that_was_written_meanwhile(tmp_path, monkeypatch):
    for folder, count in (("data", 2), ("newer", 5)):
        (tmp_path / folder).mkdir()
        write_with_mindspore(tmp_path / folder / "a.mr", LABELS, [{"label": n} for n in range(count)])
    inspect = plans.refuse_faults

    def inspect_and_replace(*arguments, **options):
        inspect(*arguments, **options)
        shutil.copytree(tmp_path / "newer", tmp_path / "data", dirs_exist_ok=True)

    monkeypatch.setattr(plans, "refuse_faults", inspect_and_replace)
    with pytest.raises(StorageError, match="changed while it was read"):
        relocate(tmp_path / "data", tmp_path / "out/b.mr", move=True)
    assert snapshot(tmp_path / "data") == snapshot(tmp_path / "newer")
