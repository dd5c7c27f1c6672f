"""The contract that a folder and a bucket both keep."""

import os
import random
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from mrtool._util.display import GIB
from mrtool.storage import requests
from mrtool.storage.base import PART_SIZE, Content, StorageError, content_of, holds
from mrtool.storage.bucket import BucketStore
from mrtool.storage.connection import Access
from mrtool.storage.local import LocalStore
from mrtool.storage.urls import Url


def content(data):
    return Content(len(data), lambda start, stop: data[start:stop])


def write(store, key, data):
    sent = []
    store.write(key, content(data), sent.append)
    assert sum(sent) == len(data)


def keys(entries):
    return [entry.key for entry in entries]


@pytest.fixture(params=["folder", "bucket"])
def store(request, tmp_path):
    if request.param == "folder":
        return LocalStore(tmp_path / "store")
    return BucketStore(Url.parse(request.getfixturevalue("bucket").url), Access())


@pytest.mark.parametrize("size", [0, 1000, PART_SIZE + 1])
def test_what_is_written_is_read(store, size):
    data = random.Random(size).randbytes(size)
    write(store, "a", data)
    (entry,) = store.entries()
    assert (entry.key, entry.size) == ("a", size)
    assert b"".join(content_of(store, entry).chunks()) == data
    assert store.read(entry, size // 3, size // 2) == data[size // 3 : size // 2]
    assert holds(store, entry, content(data))
    assert not holds(store, entry, content(data[:-1] + bytes([data[-1] ^ 1]) if data else b"x"))


def test_listing(store):
    assert store.entries() == []
    names = ["a", "a b+c%20&#.mr", "sub/deep/x", "sub/训练 集", "sub2/x"]
    for name in (*reversed(names), ".hidden", "__MACOSX/a"):
        write(store, name, name.encode())
    assert keys(store.entries()) == names
    assert keys(store.entries(deep=False)) == names[:2]
    assert keys(store.entries("sub/", deep=False)) == ["sub/训练 集"]
    assert store.entries("absent/") == []
    assert [store.read(entry, 0, entry.size).decode() for entry in store.entries()] == names
    assert store.locate("sub/x").replace(os.sep, "/").endswith("/sub/x")


def test_delete_can_be_repeated(store):
    write(store, "a", b"1")
    write(store, "ab", b"2")
    store.delete("a")
    store.delete("a")
    assert keys(store.entries()) == ["ab"]


def test_a_file_that_changed_since_the_listing_is_not_read(store):
    write(store, "a", b"old")
    (entry,) = store.entries()
    write(store, "a", b"newer")
    with pytest.raises(StorageError, match="changed"):
        store.read(entry, 0, 3)
    store.delete("a")
    with pytest.raises(StorageError):
        store.read(entry, 0, 3)


def test_a_failed_write_leaves_the_old_file(store):
    def advance(_size):
        raise KeyboardInterrupt

    write(store, "a", b"old")
    with pytest.raises(KeyboardInterrupt):
        store.write("a", content(bytes(PART_SIZE + 1)), advance)
    (entry,) = store.entries()
    assert holds(store, entry, content(b"old"))


def test_a_listing_of_over_a_thousand_keys(bucket):
    names = [f"图 {number:04d}+" for number in range(1030)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda name: bucket.put({name: b""}), names))
    store = BucketStore(Url.parse(bucket.url), Access())
    assert keys(store.entries()) == keys(store.entries(deep=False)) == names
    assert sum("marker" in request.query for request in bucket.relay.requests) == 2


def test_an_upload_after_an_empty_one_on_the_same_connection(bucket, seaweed, monkeypatch):
    """The server answers an empty upload without a 100 Continue, which the relay would hide."""
    monkeypatch.setattr(requests, "PAUSES", ())
    upload = partial(requests.Requests(Url.parse(bucket.url), Access(seaweed[0])).send, "put_object")
    for name, data in {"a": b"", "b": b"mrtool's"}.items():
        upload(Key=bucket.prefix + name, Body=data)
    bucket.put({"c": b"", "d": b"the test's"})
    assert bucket.files() == {"a": b"", "b": b"mrtool's", "c": b"", "d": b"the test's"}


def test_no_file_has_more_parts_than_a_bucket_takes():
    parts = Content(500 * GIB + 1, None).parts
    assert len(parts) <= 10_000
    assert [start for start, _ in parts] + [500 * GIB + 1] == [0] + [stop for _, stop in parts]
