"""Up and down, against a real S3 server."""

import json
import subprocess
import sys

import pytest

from mrtool._util.display import KIB
from mrtool.errors import OutputError
from mrtool.relocation.api import fetch, relocate
from tests.relocation.helpers import OTHER_ROWS, ROWS, assert_sound, flip, visible, write_blobs, write_other
from tests.relocation.relay import Answer
from tests.relocation.seaweed import KEY, SECRET
from tests.support.corpus import copy_case, unordered
from tests.support.files import snapshot, write_set
from tests.support.judge import mindspore_rows, plain
from tests.support.needs import PROJECT, need_chinese_names, need_module


@pytest.fixture
def files(tmp_path):
    write_set(tmp_path / "data/训练 集.mr", shards=2)
    return snapshot(tmp_path / "data")


def writes(requests):
    return [(request.method, request.name) for request in requests if request.method not in ("GET", "HEAD")]


def test_up_and_down(cli, tmp_path, bucket, files):
    assert cli("relocate", "data/训练 集.mr", bucket.url, "--dry-run").out.startswith("Would copy")
    assert writes(bucket.relay.take()) == []
    cli("relocate", "data/训练 集.mr", bucket.url)
    assert bucket.files() == files
    assert [name.endswith(".db") for _, name in writes(bucket.relay.take())] == [False, False, True, True]

    assert cli("relocate", "data", bucket.url.rstrip("/")).out.startswith("Nothing to do")
    assert writes(bucket.relay.take()) == []

    cli("relocate", bucket.url, "cache", "--dry-run")
    assert not (tmp_path / "cache").exists()
    cli("relocate", bucket.url.replace("obs:", "s3:"), "cache")
    assert visible(tmp_path / "cache") == files
    cli("relocate", bucket.url + "训练 集.mr1", "other/new.mr")
    assert_sound(tmp_path / "other/new.mr0")


@pytest.mark.parametrize("name", ["renamed-set", "windows-paths", "index-missing", "healthy-hash-trailer"])
def test_names_are_mended_in_both_directions(cli, tmp_path, bucket, name):
    case = copy_case(name, tmp_path / "data")
    before = snapshot(tmp_path / "data")
    cli("relocate", case.path, bucket.url + "ours/new.mr")
    assert snapshot(tmp_path / "data") == before
    (tmp_path / "raw").mkdir()
    for key, data in bucket.files().items():
        (tmp_path / "raw" / key.removeprefix("ours/")).write_bytes(data)
    assert unordered(mindspore_rows(min((tmp_path / "raw").iterdir()))) == unordered(case.rows)

    bucket.put({f"by-hand/{key}": data for key, data in before.items()})
    assert unordered(mindspore_rows(fetch(bucket.url + "by-hand", tmp_path / "cache"))) == unordered(
        case.rows
    )
    (tmp_path / "cache/.mrtool-cache.db").unlink()
    assert relocate(bucket.url + "by-hand", tmp_path / "cache").sets[0].action == "unchanged"


@pytest.mark.parametrize("name", ["interleaved-fixed-shape", "truncated"])
def test_a_set_with_errors_is_not_uploaded(cli, tmp_path, bucket, name):
    case = copy_case(name, tmp_path / "data")
    assert case.facts["findings"][0] in cli("relocate", case.path, bucket.url, code=1).err
    assert writes(bucket.relay.requests) == []


def test_a_set_with_errors_is_not_downloaded(cli, tmp_path, bucket):
    copy_case("shard-missing", tmp_path / "data")
    bucket.put(snapshot(tmp_path / "data"))
    message = cli("relocate", bucket.url, "cache", code=1).err
    assert message.startswith(f"error: {bucket.url}")
    assert "shard-missing" in message
    assert visible(tmp_path / "cache") == {}


def test_padding_is_pointed_out(cli, tmp_path, bucket):
    case = copy_case("oversized", tmp_path / "data")
    note = cli("relocate", case.path, bucket.url, "--dry-run").err
    assert "padding" in note
    assert "mrtool repair" in note


def test_overwrite_in_a_bucket(cli, tmp_path, bucket, files):
    write_other(tmp_path / "old/训练 集.mr", shards=3)
    bucket.put({**snapshot(tmp_path / "old"), "notes.txt": b"mine"})
    assert "--overwrite" in cli("relocate", "data", bucket.url, code=1).err
    assert writes(bucket.relay.take()) == []

    cli("relocate", "data", bucket.url, "--overwrite")

    assert bucket.files() == {**files, "notes.txt": b"mine"}
    steps = [(method, name.endswith(".db")) for method, name in writes(bucket.relay.take())]
    assert (
        steps == [("DELETE", True)] * 3 + [("DELETE", False)] * 3 + [("PUT", False)] * 2 + [("PUT", True)] * 2
    )


def test_moves_through_a_bucket(cli, tmp_path, bucket, files):
    cli("relocate", "data", "a.zip", "--move")
    cli("relocate", "a.zip", bucket.url + "v1/", "--move")
    assert snapshot(tmp_path) == {}
    for same in ("v1/", "v1/训练 集.mr"):
        assert (
            "replace the source"
            in cli("relocate", bucket.url + "v1/", bucket.url + same, "--move", code=1).err
        )
    cli("relocate", bucket.url + "v1/", bucket.url + "v2/b.mr", "--move")
    assert sorted(bucket.files()) == ["v2/b.mr0", "v2/b.mr0.db", "v2/b.mr1", "v2/b.mr1.db"]
    cli("relocate", bucket.url + "v2/", "back", "--move")
    assert bucket.files() == {}
    assert "Nothing was moved" in cli("relocate", bucket.url + "v2/", "back", "--move", code=1).err
    assert_sound(tmp_path / "back/b.mr0")


def test_a_warm_cache_costs_one_listing(tmp_path, bucket, files):
    bucket.put(files)
    paths = fetch(bucket.url, tmp_path / "cache")
    assert plain(mindspore_rows(paths)) == ROWS
    bucket.put({"train.log": b"written since"})
    bucket.relay.take()
    assert fetch(bucket.url, tmp_path / "cache") == paths
    assert [(request.method, request.name) for request in bucket.relay.take()] == [("GET", "data")]


@pytest.mark.parametrize("harm", [flip, lambda path: path.unlink(), lambda path: path.write_bytes(b"?")])
@pytest.mark.parametrize("name", ["训练 集.mr1", "训练 集.mr0.db"])
def test_a_damaged_cache_is_replaced(cli, tmp_path, bucket, files, harm, name):
    bucket.put(files)
    relocate(bucket.url, tmp_path / "cache")
    inode = (tmp_path / "cache/训练 集.mr0").stat().st_ino
    harm(tmp_path / "cache" / name)
    relocate(bucket.url, tmp_path / "cache")
    assert visible(tmp_path / "cache") == files
    assert (tmp_path / "cache/训练 集.mr0").stat().st_ino == inode


def test_a_stale_cache_is_replaced(tmp_path, bucket, files):
    write_other(tmp_path / "other/训练 集.mr")
    for source, version in (("data", "v1/"), ("data", "v2/")):
        relocate(tmp_path / source, bucket.url + version)
    relocate(bucket.url + "v1/", tmp_path / "cache")
    relocate(tmp_path / "other", bucket.url + "v1/", overwrite=True)

    relocate(bucket.url + "v1/", tmp_path / "cache")
    assert visible(tmp_path / "cache") == snapshot(tmp_path / "other")
    with pytest.raises(OutputError, match="--overwrite"):
        relocate(bucket.url + "v2/", tmp_path / "cache")
    assert_sound(fetch(bucket.url + "v2/", tmp_path / "cache")[0], ROWS)
    assert_sound(fetch(bucket.url + "v1/", tmp_path / "cache")[0], OTHER_ROWS)


def test_a_wrong_url_names_what_is_there(cli, tmp_path, bucket, files):
    bucket.put(files)
    message = cli("relocate", bucket.url + "typo.mr", "cache", code=1).err
    assert f"{bucket.url}typo.mr" in message
    assert "训练 集.mr0" in message
    assert (
        f"{bucket.url}empty/ holds no MindRecord"
        in cli("relocate", bucket.url + "empty/", "cache", code=1).err
    )
    assert "edited in place" in cli("relocate", bucket.url, code=2).err


def test_quick_inspection_leaves_the_data_in_the_bucket(cli, tmp_path, bucket):
    write_blobs(tmp_path / "data/a.mr", 20, 100_000, shards=2)
    relocate(tmp_path / "data", bucket.url + "sound/")
    bucket.put(
        {f"renamed/{name.replace('a.', 'b.')}": data for name, data in snapshot(tmp_path / "data").items()}
    )
    bucket.relay.take()

    remote, local = (
        cli("inspect", "--quick", "--json", at).json for at in (bucket.url + "sound/a.mr", "data")
    )

    for fact in ("rows", "schema", "bytes_on_disk", "findings"):
        assert remote[fact] == local[fact]
    assert max(sum(r.extent) for r in bucket.relay.take() if not r.name.endswith(".db")) <= 16 * KIB
    report = cli("inspect", "--quick", bucket.url + "renamed/", code=1).out
    assert f"mrtool relocate {bucket.url}renamed/b.mr0" in report


def test_mindspore_reads_straight_from_the_bucket(tmp_path, bucket, seaweed):
    need_module("obs")
    need_module("mindspore")
    write_set(tmp_path / "data/a.mr", shards=2)
    (found,) = relocate(tmp_path / "data", bucket.url + "train.mr").sets
    endpoint = seaweed[0]
    script = f"""
import json, os
os.environ.update(WORKING_PATH={str(tmp_path)!r}, DATASET_LOCAL_PATH={str(tmp_path / "local")!r},
                  WARMINGUP_TIME="1", RETRY_DELTA_TIME="0", DISK_THRESHOLD="1.0")
from mindspore.dataset import OBSMindDataset
data = OBSMindDataset({[path.replace("obs://", "s3://") for path in found.paths]!r}, {endpoint!r},
                      {KEY!r}, {SECRET!r}, "s3://data/", shuffle=False, num_shards=1, shard_id=0)
rows = data.create_dict_iterator(num_epochs=1, output_numpy=True)
print(json.dumps([{{name: value.tolist() for name, value in row.items()}} for row in rows]))
"""
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, timeout=120
    )
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout.splitlines()[-1]) == ROWS


def test_the_example_job_on_a_mounted_folder(tmp_path, files):
    need_module("mindspore")
    need_chinese_names()
    command = [
        sys.executable,
        PROJECT / "examples/modelarts_job.py",
        "--data_url",
        "data",
        "--cache",
        "cache",
    ]
    done = subprocess.run([*command, "--train_url", "out"], cwd=tmp_path, capture_output=True, text=True)
    assert "Rank 0 of 1 read 12 rows" in done.stdout, done.stderr
    assert visible(tmp_path / "cache") == files


def test_another_file_with_a_name_that_no_disk_takes_does_no_harm(tmp_path, bucket, files):
    bucket.put({**files, "stranger": b"a log"})

    def answer(request):
        if request.name == "x" * 300:
            return Answer.of(206, "a log")
        reply = bucket.relay.forward(request)
        is_listing = request.name == "data"
        return Answer.of(200, reply.body.decode().replace("stranger", "x" * 300)) if is_listing else reply

    bucket.relay.answer = answer
    assert_sound(fetch(bucket.url, tmp_path / "cache")[0])


def test_a_move_from_a_mount_of_the_bucket_keeps_the_source(cli, tmp_path, bucket, files):
    bucket.put(files)

    def as_mounted(request):
        if not (tmp_path / "data/训练 集.mr0").exists():
            bucket.client.delete_object(Bucket="data", Key=bucket.prefix + "训练 集.mr0")
        return bucket.relay.forward(request)

    bucket.relay.answer = as_mounted
    assert "under another name" in cli("relocate", "data", bucket.url, "--move", code=1).err
    assert snapshot(tmp_path / "data") == files


@pytest.mark.parametrize("destination", ["b.zip", "{url}v2/b.mr"])
def test_a_set_goes_from_a_bucket_to_any_place_under_new_names(tmp_path, bucket, destination):
    write_set(tmp_path / "data/v1/a.mr", shards=2)
    for path in (tmp_path / "data/v1").iterdir():
        path.rename(path.with_name(path.name.replace("a.mr", "c.mr")))
    (tmp_path / "data/v1/c.mr1.db").unlink()
    bucket.put(snapshot(tmp_path / "data"))
    destination = destination.format(url=bucket.url)
    (moved,) = relocate(bucket.url + "v1/", destination, move=True).sets
    assert (moved.source, moved.action, len(moved.changes)) == (bucket.url + "v1/c.mr0", "moved", 2)
    assert not [key for key in bucket.files() if key.startswith("v1/")]
    assert_sound(fetch(destination, tmp_path / "cache")[0])
