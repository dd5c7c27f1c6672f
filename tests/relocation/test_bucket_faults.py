"""Transfers that are killed, cut, refused or garbled on the way."""

import dataclasses
import subprocess
import sys
import threading
from collections import Counter

import pytest

from mrtool.display import MIB
from mrtool.errors import MrtoolError
from mrtool.relocation.api import fetch, relocate
from mrtool.storage.base import PART_SIZE, StorageError
from tests.relocation.helpers import assert_sound, flip, visible, write_blobs, write_other
from tests.relocation.relay import Answer
from tests.support.corpus import copy_case
from tests.support.files import snapshot, write_set


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """A folder with one shard of three parts, and its rows."""
    folder = tmp_path_factory.mktemp("large")
    return folder, write_blobs(folder / "a.mr", 17, MIB)


def start(*arguments):
    return subprocess.Popen([sys.executable, "-m", "mrtool", "relocate", *map(str, arguments)])


def run_until(relay, is_fatal, *arguments):
    """Run the command, and kill it when it sends a certain request."""

    def answer(request):
        if not is_fatal(request):
            return relay.forward(request)
        child.kill()
        return None

    relay.answer = answer
    with start(*arguments, "--workers", 1) as child:
        assert child.wait() != 0
    relay.answer = relay.forward
    relay.take()


def parts_sent(requests):
    return sorted(int(r.query["partNumber"]) for r in requests if "partNumber" in r.query)


def parts_fetched(requests):
    return sorted(
        r.extent[0] // PART_SIZE + 1 for r in requests if r.name == "a.mr" and r.extent[1] > MIB // 2
    )


def flipped(data):
    return data[: len(data) // 20] + bytes([data[len(data) // 20] ^ 1]) + data[len(data) // 20 + 1 :]


def test_killed_transfers_go_on_with_what_is_missing(cli, tmp_path, bucket, large):
    folder, rows = large
    relay, cache = bucket.relay, tmp_path / "cache"
    run_until(relay, lambda request: request.query.get("partNumber") == "3", folder, bucket.url)
    assert bucket.files() == {}
    cli("relocate", folder, bucket.url)
    assert parts_sent(relay.take()) == [3]
    assert not bucket.client.list_multipart_uploads(Bucket="data", Prefix=bucket.prefix).get("Uploads")

    run_until(relay, lambda request: request.extent[0] == 2 * PART_SIZE, bucket.url, cache)
    assert visible(cache) == {}
    (partial,) = cache.glob(".*/data-*")
    flip(partial, PART_SIZE + 5)
    cli("relocate", bucket.url, cache)
    assert parts_fetched(relay.take()) == [2, 3]
    assert_sound(cache / "a.mr", rows)
    assert not partial.parent.exists()


def test_parts_of_other_content_are_not_reused(tmp_path, bucket, large):
    relay = bucket.relay
    relay.answer = lambda r: (
        Answer.error(503, "SlowDown") if r.query.get("partNumber") == "3" else relay.forward(r)
    )
    with pytest.raises(StorageError, match="Run again"):
        relocate(large[0], bucket.url)
    relay.answer = relay.forward
    rows = write_blobs(tmp_path / "other/a.mr", 9, MIB, seed=1)
    relocate(tmp_path / "other", bucket.url)
    assert_sound(fetch(bucket.url, tmp_path / "cache")[0], rows)


def test_an_overwrite_stopped_at_each_request_never_passes_for_a_set(tmp_path, bucket):
    write_set(tmp_path / "new/a.mr", shards=2)
    write_other(tmp_path / "old/a.mr", shards=2)
    old, new, relay = snapshot(tmp_path / "old"), snapshot(tmp_path / "new"), bucket.relay
    bucket.put(old)

    def one_write_only(request):
        is_spent = sum(r.method in ("PUT", "DELETE") for r in relay.requests) > allowed
        return Answer.error(403, "AccessDenied") if is_spent else relay.forward(request)

    for allowed in range(1, 8):
        bucket.put(old)
        relay.take()
        relay.answer = one_write_only
        with pytest.raises(StorageError):
            relocate(tmp_path / "new", bucket.url, overwrite=True, workers=1)
        left = bucket.files()
        assert len(left) < 4
        assert left.items() <= old.items() or left.items() <= new.items()
        relay.answer = relay.forward
        try:
            fetch(bucket.url, tmp_path / f"cache-{allowed}")
        except MrtoolError:
            assert not {"a.mr0", "a.mr1"} <= left.keys()
        else:
            assert visible(tmp_path / f"cache-{allowed}") in (old, new)
        relocate(tmp_path / "new", bucket.url, overwrite=True)
        assert bucket.files() == new


def test_an_interrupted_move_out_of_a_bucket_is_finished(tmp_path, bucket):
    write_set(tmp_path / "data/a.mr", shards=2)
    bucket.put(snapshot(tmp_path / "data"))
    relay = bucket.relay
    relay.answer = lambda r: None if (r.method, r.name) == ("DELETE", "a.mr1") else relay.forward(r)
    with pytest.raises(StorageError, match="kept failing"):
        relocate(bucket.url, tmp_path / "out", move=True)
    relay.answer = relay.forward
    relocate(bucket.url, tmp_path / "out", move=True)
    assert (bucket.files(), visible(tmp_path / "out")) == ({}, snapshot(tmp_path / "data"))


def server_error(relay, request):
    return Answer.error(503, "SlowDown")


def lost_answer(relay, request):
    relay.forward(request)


def cut_body(relay, request):
    answer = relay.forward(request)
    return dataclasses.replace(answer, body=answer.body[: len(answer.body) // 2])


def flipped_byte(relay, request):
    if request.method == "PUT":
        # Where a server does not check the signed SHA-256 of the body, Content-MD5 must do.
        return relay.forward(dataclasses.replace(request, body=flipped(request.body)))
    answer = relay.forward(request)
    return dataclasses.replace(answer, body=flipped(answer.body)) if request.extent[1] else answer


def spoil_first_tries(relay, fault):
    tries = Counter()

    def answer(request):
        tries[request.method, request.target, request.extent] += 1
        is_first = tries[request.method, request.target, request.extent] == 1
        return fault(relay, request) if is_first else relay.forward(request)

    relay.answer = answer
    return tries


@pytest.mark.parametrize("fault", [server_error, lost_answer, cut_body, flipped_byte])
def test_every_request_fails_once(tmp_path, bucket, large, fault):
    tries = spoil_first_tries(bucket.relay, fault)
    relocate(large[0], bucket.url)
    assert bucket.files() == snapshot(large[0])
    tries.clear()
    fetch(bucket.url, tmp_path / "cache")
    assert visible(tmp_path / "cache") == snapshot(large[0])


@pytest.mark.parametrize("by_mrtool", [True, False])
def test_a_flipped_byte_is_noticed_in_a_set_without_checksums(tmp_path, bucket, by_mrtool):
    copy_case("healthy-2-10", tmp_path / "data")
    if by_mrtool:
        relocate(tmp_path / "data", bucket.url)
    else:
        bucket.put(snapshot(tmp_path / "data"))
    spoil_first_tries(bucket.relay, flipped_byte)
    fetch(bucket.url, tmp_path / "cache")
    assert visible(tmp_path / "cache") == snapshot(tmp_path / "data")


def test_a_download_with_no_checksum_at_all_says_so(cli, tmp_path, bucket):
    copy_case("healthy-2-0", tmp_path / "data")
    bucket.put(snapshot(tmp_path / "data"))

    def encrypted(request):
        answer = bucket.relay.forward(request)
        answer.headers["x-amz-server-side-encryption"] = "aws:kms"
        return answer

    bucket.relay.answer = encrypted
    assert "has no checksum" in cli("relocate", bucket.url, "cache").err


def test_damage_in_the_bucket_never_gets_a_name(cli, tmp_path, bucket):
    write_set(tmp_path / "data/a.mr", shards=2)
    flip(tmp_path / "data/a.mr1")
    bucket.put(snapshot(tmp_path / "data"))
    assert (
        f"{bucket.url}a.mr1 does not match its checksum" in cli("relocate", bucket.url, "cache", code=1).err
    )
    assert visible(tmp_path / "cache") == {}


def test_eight_processes_share_one_download_although_the_first_dies(tmp_path, bucket, large):
    relocate(large[0], bucket.url)
    relay, cache = bucket.relay, tmp_path / "cache"
    is_stuck, listings = threading.Event(), threading.Semaphore(0)

    def answer(request):
        if request.extent[0] == PART_SIZE and not is_stuck.is_set():
            is_stuck.set()
            first.wait()
            return None
        if is_stuck.is_set() and request.name == "data":
            listings.release()
        return relay.forward(request)

    relay.take()
    relay.answer = answer
    script = f"from mrtool.relocation.api import fetch; print(*fetch({bucket.url!r}, {str(cache)!r}))"
    first, others = start(bucket.url, cache, "--workers", 1), []
    try:
        assert is_stuck.wait(60)
        others = [
            subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, text=True)
            for _ in range(7)
        ]
        assert all(listings.acquire(timeout=60) for _ in others)
        assert visible(cache) == {}
        first.kill()
        assert [other.communicate()[0] for other in others] == [f"{cache / 'a.mr'}\n"] * 7
    finally:
        for process in (first, *others):
            process.kill()
            process.wait()
    assert parts_fetched(relay.take()) == [1, 2, 2, 3]
    assert visible(cache) == snapshot(large[0])


@pytest.mark.parametrize("name", ["a.mr", "a.mr.db"])
def test_a_flipped_byte_in_a_header_or_an_index_is_noticed_without_an_etag(tmp_path, bucket, name):
    write_blobs(tmp_path / "data/a.mr", 4, 50_000)
    files = snapshot(tmp_path / "data")
    bucket.put(files)
    spoiled = []

    def answer(request):
        reply = bucket.relay.forward(request)
        reply.headers["x-amz-server-side-encryption"] = "aws:kms"
        if (request.name, request.extent) == (name, (0, len(files[name]))) and not spoiled:
            spoiled.append(request)
            return dataclasses.replace(reply, body=reply.body[:75] + b"?" + reply.body[76:])
        return reply

    bucket.relay.answer = answer
    fetch(bucket.url, tmp_path / "cache")
    assert spoiled
    assert visible(tmp_path / "cache") == files
