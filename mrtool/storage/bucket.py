"""A folder of an OBS or S3 bucket as a store."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import closing
from typing import Any

from mrtool._util.progress import Advance
from mrtool.storage.base import Checksum, Content, Entry, StorageError, changed, is_visible
from mrtool.storage.connection import Access
from mrtool.storage.requests import GarbledError, Requests
from mrtool.storage.uploads import CHECKSUM_KEY, Upload
from mrtool.storage.urls import Url


class NotStoredError(StorageError):
    """An upload arrived wrong, so its key now holds nothing."""


class BucketStore:
    def __init__(self, url: Url, access: Access, requests: Requests | None = None) -> None:
        """The store of `url.folder`."""
        self.url = url.folder
        self._access = access
        self._requests = requests or Requests(url, access)

    @property
    def endpoint(self) -> str:
        return self._requests.endpoint

    def below(self, name: str) -> BucketStore:
        """The store of a subfolder."""
        return BucketStore(Url.parse(f"{self.url}{name}/"), self._access, self._requests)

    def locate(self, key: str) -> str:
        return f"{self.url}{key}"

    def has_prefix(self, prefix: str) -> bool:
        """Whether any key, even a hidden one, starts like this."""
        answer = self._requests.send("list_objects", Prefix=self.url.key + prefix, MaxKeys=1)
        return bool(answer.get("Contents"))

    def entries(self, folder: str = "", *, deep: bool = True) -> list[Entry]:
        found = {
            item["Key"][len(self.url.key) :]: item for item in self._listing(self.url.key + folder, deep)
        }
        # Parallel file systems list folders as keys, with or without a slash at the end.
        folders = {key.rpartition("/")[0] for key in found}
        return [
            Entry(key, item["Size"], item.get("ETag", ""))
            for key, item in sorted(found.items())
            if is_visible(key) and (item["Size"] or key not in folders)
        ]

    def read(self, entry: Entry, start: int, stop: int) -> bytes:
        def body(answer: Any) -> bytes:
            with closing(answer["Body"]) as stream:
                if _bare(answer.get("ETag", entry.version)) != _bare(entry.version):
                    raise changed(self.locate(entry.key))
                data: bytes = stream.read() if answer.get("ContentLength", 0) <= stop - start else b""
            if len(data) != stop - start:
                raise GarbledError
            return data

        if start == stop:
            return b""
        key = self.url.key + entry.key
        return self._requests.send_and(body, "get_object", Key=key, Range=f"bytes={start}-{stop - 1}")

    def checksum(self, entry: Entry) -> Checksum | None:
        answer = self._requests.send("head_object", Key=self.url.key + entry.key)
        stored = {name.lower(): value for name, value in answer.get("Metadata", {}).items()}
        if CHECKSUM_KEY in stored:
            return Checksum("xxh3", stored[CHECKSUM_KEY])
        # An ETag can be the MD5 only of an object that came in one piece and is not encrypted.
        tag = _bare(answer.get("ETag", ""))
        is_md5 = re.fullmatch("[0-9a-f]{32}", tag) and not answer.get("ServerSideEncryption")
        return Checksum("md5", tag) if is_md5 else None

    def write(self, key: str, content: Content, advance: Advance) -> None:
        upload = Upload(self._requests, self.url.key + key, content, self._access.workers)
        if not upload.run(advance):
            self.delete(key)
            raise NotStoredError(
                f"{self.locate(key)} was not stored as it was sent, and is removed. Run again."
            )

    def delete(self, key: str) -> None:
        # One at a time, because OBS wants a checksum on batches that boto3 no longer sends.
        self._requests.send("delete_object", Key=self.url.key + key)

    def _listing(self, prefix: str, deep: bool) -> Iterator[Any]:
        """Version 1 of the listing, which is the only one that parallel file systems have."""
        options = {} if deep else {"Delimiter": "/"}
        while True:
            page = self._requests.send("list_objects", Prefix=prefix, **options)
            items = page.get("Contents", [])
            yield from (item for item in items if item["Key"].startswith(prefix))
            if not page.get("IsTruncated"):
                return
            names = [item["Key"] for item in items] + [
                item["Prefix"] for item in page.get("CommonPrefixes", [])
            ]
            marker = page.get("NextMarker") or max(names, default="")
            if marker in ("", options.get("Marker")):
                raise StorageError(f"The listing of {self.url} does not advance. Try a narrower folder.")
            options["Marker"] = marker


def _bare(etag: str) -> str:
    return etag.strip('"').lower()


def open_bucket(url: Url, access: Access) -> tuple[BucketStore, str]:
    """The store that a URL points into, and the name in it, which is empty if the URL is a folder."""
    store = BucketStore(url, access)
    is_folder = url.name and store.has_prefix(f"{url.name}/")
    return (store.below(url.name), "") if is_folder else (store, url.name)
