"""An export that is stopped at any step leaves the earlier output or the whole new one."""

import os
import shutil
from pathlib import Path

import pytest

import mrtool
from tests.support.faults import FAULTS, each_fault
from tests.support.files import snapshot, write_set
from tests.support.images import jpeg, write_images
from tests.support.needs import need_module

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="Faults are injected in forked processes.")

SCHEMA = {"image": {"type": "bytes"}, "label": {"type": "int32"}}


def content(path):
    return snapshot(path) if path.is_dir() else path.read_bytes() if path.exists() else None


def stopped_exports(tmp_path, name, fault, has_old):
    """Yields the output's path after each stopped run, with its earlier and its finished content."""
    (tmp_path / "old").mkdir()
    for seed, folder in enumerate(["old", "new"]):
        source = tmp_path / f"{folder}.mr"
        write_set(source, [{"image": jpeg(seed), "label": label} for label in (0, 1)], SCHEMA)
        if has_old or folder == "new":
            mrtool.export(source, tmp_path / folder / name)
    old, new = content(tmp_path / "old" / name), content(tmp_path / "new" / name)
    command = ["export", tmp_path / "new.mr", "-o", name, "--overwrite"]
    for folder, _ in each_fault(
        command, lambda n: shutil.copytree(tmp_path / "old", tmp_path / str(n)), fault
    ):
        yield Path(folder, name), old, new


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize(
    ("name", "has_old"), [("a.jsonl", False), ("a.jsonl.gz", True), ("a.parquet", False), ("a", False)]
)
def test_no_part_of_an_export_gets_its_name(tmp_path, fault, name, has_old):
    if name.endswith(".parquet"):
        need_module("pyarrow")
    for path, old, new in stopped_exports(tmp_path, name, fault, has_old):
        assert content(path) in (old, new)
        mrtool.export(tmp_path / "new.mr", path, overwrite=True)
        assert (list(path.parent.iterdir()), content(path)) == ([path], new)


@pytest.mark.parametrize("fault", FAULTS)
def test_a_folder_that_made_way_is_not_lost_to_a_later_run_that_fails(tmp_path, fault):
    write_set(tmp_path / "bad.mr", [{"image": [[256]]}], {"image": {"type": "int32", "shape": [1, 1]}})
    for path, old, new in stopped_exports(tmp_path, "a", fault, has_old=True):
        assert content(path) in (old, new) or (fault == "kill" and not path.exists())
        with pytest.raises(mrtool.DataError, match="beyond 0 to 255"):
            mrtool.export(tmp_path / "bad.mr", path, overwrite=True)
        assert content(path) in (old, new)


def test_the_originals_of_resized_images_are_not_replaced(cli, tmp_path):
    before = snapshot(write_images(tmp_path / "photos", "cat/1.jpg", "dog/2.jpg"))
    cli("convert", "images", "photos", "-o", "a.mr", "--resize", 16)
    assert "would change" in cli("export", "a.mr", "-o", "photos", "--overwrite", code=1).err
    assert snapshot(tmp_path / "photos") == before
