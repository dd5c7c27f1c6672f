"""A source and a destination that are one place under two names."""

import hashlib
import os
import shutil
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest

from mrtool.errors import OutputError
from mrtool.relocation import aliases
from mrtool.relocation.api import relocate
from tests.relocation.helpers import OTHER_ROWS, assert_sound, rename, visible, write_other
from tests.relocation.relay import Answer, running_relay
from tests.support.files import snapshot, write_set
from tests.support.needs import need_module

URL = "obs://data/v1/"


@pytest.fixture
def mount(tmp_path, monkeypatch):
    """A folder that is the bucket `data`, with a set in v1. A server on loopback gives it its other name."""
    need_module("boto3")
    root = tmp_path / "mount"
    write_set(root / "v1/a.mr", shards=2)

    def tag(data):
        return f'"{hashlib.md5(data).hexdigest()}"'

    def answer(request):
        key = unquote(urlsplit(request.target).path).removeprefix("/data").lstrip("/")
        if not key:
            items = "".join(
                f"<Contents><Key>{name}</Key><Size>{len(data)}</Size><ETag>{tag(data)}</ETag></Contents>"
                for name, data in snapshot(root).items()
                if name.startswith(request.query["prefix"])
            )
            return Answer.of(200, f"<ListBucketResult>{items}</ListBucketResult>")
        if request.method == "DELETE":
            (root / key).unlink(missing_ok=True)
            return Answer.of(204, "")
        if request.method == "PUT":
            (root / key).parent.mkdir(exist_ok=True)
            (root / key).write_bytes(request.body)
            return Answer.of(200, "")
        data, (start, length) = (root / key).read_bytes(), request.extent
        body = data[start : start + length] if length else data
        return Answer(200, {"Content-Length": len(body), "ETag": tag(data)}, body)

    with running_relay() as relay:
        relay.answer = answer
        monkeypatch.setenv("OBS_ENDPOINT", relay.endpoint)
        yield root


@pytest.fixture
def as_fuse(tmp_path, monkeypatch):
    """Makes folders pass for FUSE mounts. One that holds a copy of a bucket is like one that caches it."""
    if os.name == "nt":
        pytest.skip("Linux's table of mounts")

    def declare(*folders, kind="fuse.rclone"):
        device = tmp_path.stat().st_dev
        table = tmp_path / "mountinfo"
        table.write_text(f"40 1 {os.major(device)}:{os.minor(device)} / /m rw shared:1 - {kind} remote: rw\n")
        monkeypatch.setattr(aliases, "_MOUNTS", table)
        monkeypatch.setattr(os.path, "ismount", lambda path: Path(path) in folders)

    return declare


@pytest.mark.parametrize("places", [(URL, "mount/v1/"), ("mount/v1/", URL), (URL + "a.mr1", "mount/v1/a.mr")])
def test_a_move_between_a_bucket_and_its_mount_is_refused(cli, mount, places):
    before = visible(mount)
    assert "is a file of the source under another name" in cli("relocate", *places, "--move", code=1).err
    assert visible(mount) == before
    assert not list(mount.rglob(".mrtool-probe*"))


def test_an_earlier_copy_onto_the_mount_does_not_vouch_for_a_move(cli, mount):
    before = visible(mount)
    assert cli("relocate", URL, "mount/v1/").out.startswith("Nothing to do")
    assert "under another name" in cli("relocate", URL, "mount/v1/", "--move", code=1).err
    assert visible(mount) == before


@pytest.mark.parametrize("places", [(URL, "mount/v1/"), ("mount/v1/", URL)])
def test_a_mended_copy_never_replaces_its_own_source(cli, mount, places):
    rename(mount / "v1", "a.mr", "b.mr")
    before = visible(mount)
    assert "under another name" in cli("relocate", *places, "--overwrite", code=1).err
    assert visible(mount) == before


def test_one_set_of_the_source_never_replaces_another(cli, mount):
    write_other(mount / "v1/sub/a.mr", shards=2)
    before = visible(mount)
    assert "under another name" in cli("relocate", "mount/v1", URL + "sub/", "--overwrite", code=1).err
    assert visible(mount) == before


def test_links_into_the_mount_are_no_copy(cli, tmp_path, mount):
    before = visible(mount)
    (tmp_path / "links").mkdir()
    for path in (mount / "v1").iterdir():
        (tmp_path / "links" / path.name).symlink_to(path)
    assert "under another name" in cli("relocate", URL, "links", "--move", code=1).err
    assert visible(mount) == before


def test_a_true_copy_and_another_place_in_the_mount_are_no_aliases(cli, tmp_path, mount):
    shutil.copytree(mount / "v1", tmp_path / "copy")
    cli("relocate", "copy", URL, "--move")
    cli("relocate", URL, "mount/v2/", "--move")
    cli("relocate", "mount/v2/", "obs://data/v2/b.mr", "--move")
    assert snapshot(tmp_path / "copy") == {}
    assert sorted(visible(mount)) == ["v2/b.mr0", "v2/b.mr0.db", "v2/b.mr1", "v2/b.mr1.db"]
    assert_sound(mount / "v2/b.mr0")


@pytest.mark.parametrize(
    "places",
    [
        (URL, "cached/v1/"),
        ("cached/v1/", URL),
        (URL, "stale/v1/"),
        (URL, "stale/"),
        ("cached/v1", "stale/v1"),
    ],
)
@pytest.mark.parametrize("dry_run", [[], ["--dry-run"]])
def test_a_mount_that_may_hide_changes_is_not_trusted(cli, tmp_path, mount, as_fuse, places, dry_run):
    shutil.copytree(mount, tmp_path / "cached")
    (tmp_path / "stale").mkdir()
    as_fuse(tmp_path / "cached", tmp_path / "stale")
    before = visible(tmp_path)
    assert "Copy without --move" in cli("relocate", *places, "--move", *dry_run, code=1).err
    assert visible(tmp_path) == before


def test_a_mount_is_used_where_paths_or_contents_show_another_place(cli, tmp_path, mount, as_fuse):
    write_other(tmp_path / "other/v1/a.mr", shards=2)
    as_fuse(tmp_path / "other")
    cli("relocate", "other/v1", URL, "--overwrite")
    cli("relocate", URL, "other/v2/", "--move")
    cli("relocate", "other/v2", "other/deep/v2/", "--move")
    assert visible(mount) == {}
    assert_sound(tmp_path / "other/deep/v2/a.mr0", OTHER_ROWS)


@pytest.mark.parametrize("kind", ["ext4", "fuseblk"])
def test_a_disk_is_not_taken_for_a_bucket(cli, tmp_path, mount, as_fuse, kind):
    as_fuse(tmp_path / "disk", kind=kind)
    cli("relocate", URL, "disk/v1/", "--move")
    assert_sound(tmp_path / "disk/v1/a.mr0")


def test_a_set_of_the_source_is_not_deleted_as_surplus(tmp_path):
    write_set(tmp_path / "data/data/a.mr", shards=2)
    write_other(tmp_path / "data/a.mr")
    before = snapshot(tmp_path)
    with pytest.raises(OutputError, match="file of the source"):
        relocate(tmp_path / "data", tmp_path, overwrite=True)
    assert snapshot(tmp_path) == before
