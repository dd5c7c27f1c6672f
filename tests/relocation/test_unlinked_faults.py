"""No header counts unlinked shards, and yet no stopped run may leave a part that passes for the set."""

import itertools
import os
import re
import shutil
from contextlib import suppress

import pytest

import mrtool
from mrtool.errors import MrtoolError
from mrtool.relocation.api import fetch, relocate
from mrtool.storage.base import StorageError
from tests.relocation.helpers import LABELS, errors, labels, visible, write_unlinked
from tests.relocation.relay import Answer
from tests.support.faults import each_fault
from tests.support.files import snapshot, write_set
from tests.support.judge import mindspore_rows

OLD_SETS = {
    "nothing": [],
    "first-the-same": [0, 60, 70, 80],
    "a-part": [0],
    "more-of-the-same": [0, 10, 20, 30, 40],
}


@pytest.fixture(scope="module")
def sets(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unlinked")
    for name, firsts in {"new": [0, 10, 20], **OLD_SETS}.items():
        write_unlinked(folder / name, firsts)
    write_set(folder / "linked/x.mr", [{"label": number} for number in range(90, 98)], LABELS, shards=2)
    return folder


def stopped_runs(bucket, files, run):
    """Yield after `run` was stopped at each of its writes in turn, in a bucket that held `files`."""
    relay = bucket.relay

    def answer(request):
        is_spent = sum(r.method in ("PUT", "DELETE") for r in relay.requests) > allowed
        return Answer.error(400, "Stopped") if is_spent else relay.forward(request)

    for allowed in itertools.count():
        bucket.prefix = f"{bucket.prefix[:32]}-{allowed}/"
        bucket.put(files)
        relay.take()
        relay.answer = answer
        with suppress(StorageError):
            run(allowed)
            assert allowed > 1
            return
        relay.answer = relay.forward
        yield allowed


def assert_whole_or_refused(files, folder, wholes):
    """As another tool would download them, and by whatever name they are then opened."""
    folder.mkdir()
    for name, data in files.items():
        (folder / name).write_bytes(data)
    for path in (folder, folder / "x.mr", *(folder / name for name in files if not name.endswith(".db"))):
        with suppress(MrtoolError):
            assert labels(mrtool.open(path)) in wholes, sorted(files)


def labels_in(folder):
    return labels(mrtool.open(folder)) if snapshot(folder) else None


@pytest.mark.parametrize(
    ("old", "new"), [*((old, "new") for old in (*OLD_SETS, "linked")), ("first-the-same", "linked")]
)
def test_an_upload_stopped_at_each_write(tmp_path, bucket, sets, old, new):
    wholes = [labels_in(sets / old), labels_in(sets / new)]

    def upload(_step):
        relocate(sets / new, bucket.url, overwrite=old not in ("nothing", "a-part"), workers=1)

    for step in stopped_runs(bucket, snapshot(sets / old), upload):
        assert_whole_or_refused(bucket.files(), tmp_path / f"raw-{step}", wholes)
        with suppress(MrtoolError):
            assert labels(mrtool.open(fetch(bucket.url, tmp_path / f"cache-{step}")[0])) in wholes
        upload(step)
        assert bucket.files() == snapshot(sets / new)


def test_every_reader_refuses_a_placeholder(cli, tmp_path, bucket, sets):
    relay = bucket.relay

    def answer(request):
        is_last_shard = request.name == "x.mr2" and len(request.body) == (sets / "new/x.mr2").stat().st_size
        return Answer.error(400, "Stopped") if is_last_shard else relay.forward(request)

    relay.answer = answer
    cli("relocate", sets / "new", bucket.url, code=1)
    assert "x.mr2 is only a placeholder" in cli("relocate", bucket.url + "x.mr0", "cache/", code=1).err
    assert "truncated" in cli("inspect", "--quick", bucket.url, code=1).out
    assert_whole_or_refused(bucket.files(), tmp_path / "raw", [])
    with pytest.raises((RuntimeError, ValueError)):
        mindspore_rows(sorted((tmp_path / "raw").iterdir()))


def test_a_shard_that_arrives_wrong_leaves_its_placeholder(tmp_path, bucket, sets):
    size = (sets / "new/x.mr2").stat().st_size

    def answer(request):
        reply = bucket.relay.forward(request)
        if (request.method, request.name, int(reply.headers["Content-Length"])) == ("HEAD", "x.mr2", size):
            reply.headers["Content-Length"] = size - 1
        return reply

    bucket.relay.answer = answer
    with pytest.raises(StorageError, match="not stored as it was sent"):
        relocate(sets / "new", bucket.url, workers=1)
    assert_whole_or_refused(bucket.files(), tmp_path / "raw", [])


def test_a_move_out_of_a_bucket_stopped_at_each_write(tmp_path, bucket, sets):
    def move(step):
        relocate(bucket.url, tmp_path / f"out-{step}", move=True)

    for step in stopped_runs(bucket, snapshot(sets / "new"), move):
        assert_whole_or_refused(bucket.files(), tmp_path / f"raw-{step}", [labels_in(sets / "new")])
        move(step)
        assert (bucket.files(), visible(tmp_path / f"out-{step}")) == ({}, snapshot(sets / "new"))


def test_a_move_out_of_a_bucket_needs_no_right_to_write(tmp_path, bucket, sets):
    bucket.put(snapshot(sets / "new"))
    relay = bucket.relay
    relay.answer = lambda r: Answer.error(403, "AccessDenied") if r.method == "PUT" else relay.forward(r)
    relocate(bucket.url, tmp_path / "out", move=True)
    assert (bucket.files(), visible(tmp_path / "out")) == ({}, snapshot(sets / "new"))


@pytest.mark.skipif(os.name == "nt", reason="faults are injected in a forked child")
@pytest.mark.parametrize("old", ["nothing", "first-the-same"])
def test_a_copy_between_folders_killed_at_each_step(tmp_path, sets, old):
    wholes = [labels_in(sets / old), labels_in(sets / "new")]
    arguments = ["relocate", sets / "new", ".", "--overwrite"]
    for folder, _ in each_fault(arguments, lambda n: shutil.copytree(sets / old, tmp_path / str(n)), "kill"):
        if "x.mr0" in visible(folder):
            assert errors(folder / "x.mr0") or labels(mrtool.open(folder / "x.mr0")) in wholes
        with suppress(MrtoolError):
            (found,) = relocate(folder, f"{folder}-onward").sets
            assert labels(mrtool.open(found.paths[0])) in wholes
        relocate(sets / "new", folder, overwrite=True)
        assert snapshot(folder) == snapshot(sets / "new")


@pytest.mark.skipif(os.name == "nt", reason="faults are injected in a forked child")
def test_a_killed_copy_beside_a_source_without_indexes_is_finished(tmp_path, sets):
    def prepare(step):
        return shutil.copytree(sets / "new", tmp_path / str(step), ignore=shutil.ignore_patterns("*.db"))

    for folder, _ in each_fault(["relocate", "x.mr", "y.mr"], prepare, "kill"):
        relocate(folder / "x.mr", folder / "y.mr")
        assert labels(mrtool.open(folder / "y.mr0")) == labels_in(sets / "new")
        assert not [name for name in snapshot(folder) if not re.match("[xy].mr", name)]
