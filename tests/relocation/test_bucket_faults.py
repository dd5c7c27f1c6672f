"""Transfers that are killed, cut, refused or garbled on the way."""

import dataclasses
import hashlib
import re
import subprocess
import sys
import threading
from collections import Counter

import pytest

from mrtool._util.display import MIB
from mrtool.errors import MrtoolError
from mrtool.relocation.api import fetch, relocate
from mrtool.storage.base import PART_SIZE, StorageError
from mrtool.storage.bucket import BucketStore
from mrtool.storage.connection import Access
from mrtool.storage.local import file_content
from mrtool.storage.urls import Url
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


def step(request):
    """The name of a request that belongs to an upload in parts."""
    if "uploads" in request.query:
        return {"GET": "list-uploads", "POST": "create"}[request.method]
    names = {"GET": "list-parts", "PUT": "part", "POST": "complete", "DELETE": "abort"}
    return names[request.method] if "uploadId" in request.query else None


def begun_upload(bucket):
    return bucket.client.create_multipart_upload(Bucket="data", Key=bucket.prefix + "a.mr")["UploadId"]


def unfinished_uploads(bucket):
    listing = bucket.client.list_multipart_uploads(Bucket="data", Prefix=bucket.prefix)
    return [upload["UploadId"] for upload in listing.get("Uploads", [])]


@pytest.mark.parametrize(
    ("refused", "status", "code"),
    [
        (["list-uploads"], 403, "AccessDenied"),
        (["list-parts"], 403, "AccessDenied"),
        (["list-parts", "abort"], 403, "AccessDenied"),
        (["list-parts"], 501, "NotImplemented"),
        (["part"], 404, "NoSuchUpload"),
        (["complete"], 400, "InvalidPart"),
    ],
)
def test_an_upload_that_cannot_be_resumed_starts_afresh(bucket, large, refused, status, code):
    old, relay, sizes = begun_upload(bucket), bucket.relay, []

    def answer(request):
        is_refused = step(request) in refused and request.query.get("uploadId", old) == old
        return Answer.error(status, code) if is_refused else relay.forward(request)

    relay.answer = answer
    content = file_content(large[0] / "a.mr")
    BucketStore(Url.parse(bucket.url), Access()).write("a.mr", content, sizes.append)
    assert bucket.files() == {"a.mr": (large[0] / "a.mr").read_bytes()}
    assert sum(sizes) == content.size
    assert parts_sent(r for r in relay.requests if r.query.get("uploadId") != old) == [1, 2, 3]
    assert unfinished_uploads(bucket) == ([old] if {"list-uploads", "abort"} & set(refused) else [])


@pytest.mark.parametrize(
    ("refused", "status"), [(["list-parts"], 503), (["list-uploads"], 503), (["list-parts", "create"], 403)]
)
def test_parts_are_kept_if_the_server_is_busy_or_takes_no_new_upload(bucket, large, refused, status):
    old, relay = begun_upload(bucket), bucket.relay
    relay.answer = lambda r: Answer.error(status, "Refused") if step(r) in refused else relay.forward(r)
    with pytest.raises(StorageError, match="Refused"):
        relocate(large[0], bucket.url)
    assert unfinished_uploads(bucket) == [old]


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


def give_other_etags(relay):
    """Every ETag still has 32 hex digits, as that of an object that was appended to."""
    forward = relay.forward

    def other(match):
        return hashlib.md5(match[0].encode()).hexdigest()

    def answer(request):
        reply = forward(request)
        for name in [name for name in reply.headers if name.lower() == "etag"]:
            reply.headers[name] = re.sub("[0-9a-f]{32}", other, reply.headers[name])
        if request.name == "data":
            reply.body = re.sub("[0-9a-f]{32}(?=[^<>/]*</ETag>)", other, reply.body.decode()).encode()
        return reply

    relay.answer = relay.forward = answer


@pytest.mark.parametrize("is_garbled", [False, True])
@pytest.mark.parametrize("has_checksums", [False, True])
def test_an_etag_that_is_no_md5_is_no_damage(cli, tmp_path, bucket, has_checksums, is_garbled):
    if has_checksums:
        write_set(tmp_path / "data/a.mr")
    else:
        copy_case("healthy-2-10", tmp_path / "data")
    files = snapshot(tmp_path / "data")
    bucket.put(files)
    give_other_etags(bucket.relay)
    if is_garbled:
        spoil_first_tries(bucket.relay, flipped_byte)
    notes = cli("relocate", bucket.url, "cache").err
    assert visible(tmp_path / "cache") == files
    assert all(f"The ETag of {bucket.url}{name} is not its MD5" in notes for name in files)
    assert relocate(tmp_path / "data", bucket.url).sets[0].action == "unchanged"


def test_true_etags_cost_one_read_and_no_warning(cli, tmp_path, bucket):
    write_blobs(tmp_path / "data/a.mr", 1, MIB)
    bucket.put(snapshot(tmp_path / "data"))
    assert "ETag" not in cli("relocate", bucket.url, "cache").err
    assert parts_fetched(bucket.relay.take()) == [1]


def test_other_etags_hide_neither_damage_nor_a_difference(cli, tmp_path, bucket):
    write_set(tmp_path / "data/a.mr")
    bucket.put({"a.mr.db": (tmp_path / "data/a.mr.db").read_bytes()})
    damaged = bytearray((tmp_path / "data/a.mr").read_bytes())
    damaged[-3] ^= 0xFF
    bucket.put({"a.mr": bytes(damaged)})
    give_other_etags(bucket.relay)
    assert "does not match its checksum" in cli("relocate", bucket.url, "cache", code=1).err
    assert "exists and differs" in cli("relocate", "data", bucket.url, code=1).err


@pytest.mark.parametrize("is_ours", [False, True])
def test_reads_that_never_match_are_refused(tmp_path, bucket, is_ours):
    """Reads that agree stand in for an ETag, but never for the checksum that mrtool stored."""
    write_blobs(tmp_path / "data/a.mr", 1, MIB)
    if is_ours:
        relocate(tmp_path / "data", bucket.url)
    else:
        bucket.put(snapshot(tmp_path / "data"))

    def answer(request):
        reply = bucket.relay.forward(request)
        if request.name == "a.mr.db" and request.method == "GET":
            flipped_bits = 255 if is_ours else len(bucket.relay.requests)
            reply.body = reply.body[:-1] + bytes([reply.body[-1] ^ flipped_bits])
        return reply

    bucket.relay.answer = answer
    with pytest.raises(StorageError, match=r"a\.mr\.db does not match its checksum"):
        fetch(bucket.url, tmp_path / "cache")


@pytest.mark.parametrize("name", ["a.mr1", "a.mr0.db"])
def test_an_archived_file_is_to_be_restored(cli, tmp_path, bucket, name):
    write_set(tmp_path / "data/a.mr", shards=2)
    bucket.put(snapshot(tmp_path / "data"))
    relay = bucket.relay
    relay.answer = lambda r: (
        Answer.error(403, "InvalidObjectState") if (r.method, r.name) == ("GET", name) else relay.forward(r)
    )
    for arguments in (["relocate", bucket.url, "cache", "--move"], ["inspect", "--quick", bucket.url]):
        done = cli(*arguments, code=1)
        assert f"{bucket.url}{name} is archived, so it cannot be read. Restore it" in done.err + done.out
        assert [(r.method, r.name) for r in relay.take()].count(("GET", name)) == 1
    assert bucket.files() == snapshot(tmp_path / "data")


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
