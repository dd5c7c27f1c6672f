"""A folder of an OBS or S3 bucket as a store."""

from __future__ import annotations

import base64
import hashlib
import re
from collections.abc import Iterator
from contextlib import closing, suppress
from typing import Any

from mrtool._util.progress import Advance
from mrtool.storage.base import Checksum, Content, Entry, StorageError, changed, in_parallel, is_visible
from mrtool.storage.connection import Access
from mrtool.storage.requests import GarbledError, RefusedError, Requests
from mrtool.storage.urls import Url

_CHECKSUM_KEY = "mrtool-xxh3"
"""The metadata that holds the checksum of the whole object."""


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
        if (digest := _our_digest(answer)) is not None:
            return Checksum("xxh3", digest)
        # An ETag can be the MD5 only of an object that came in one piece and is not encrypted.
        tag = _bare(answer.get("ETag", ""))
        is_md5 = re.fullmatch("[0-9a-f]{32}", tag) and not answer.get("ServerSideEncryption")
        return Checksum("md5", tag) if is_md5 else None

    def write(self, key: str, content: Content, advance: Advance) -> None:
        upload = _Upload(self._requests, self.url.key + key, content, self._access.workers)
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
            names = [item["Key"] for item in items]
            names += [item["Prefix"] for item in page.get("CommonPrefixes", [])]
            marker = page.get("NextMarker") or max(names, default="")
            if marker in ("", options.get("Marker")):
                raise StorageError(f"The listing of {self.url} does not advance. Try a narrower folder.")
            options["Marker"] = marker


def _our_digest(answer: Any) -> str | None:
    """The checksum that mrtool stored with an object, from the answer to a HEAD request."""
    metadata: dict[str, str] = {name.lower(): value for name, value in answer.get("Metadata", {}).items()}
    return metadata.get(_CHECKSUM_KEY)


def _bare(etag: str) -> str:
    return etag.strip('"').lower()


def open_bucket(url: Url, access: Access) -> tuple[BucketStore, str]:
    """The store that a URL points into, and the name in it, which is empty if the URL is a folder."""
    store = BucketStore(url, access)
    is_folder = url.name and store.has_prefix(f"{url.name}/")
    return (store.below(url.name), "") if is_folder else (store, url.name)


class _Upload:
    """Sending one file. The bucket remembers the parts that it has, so a resume needs no local state."""

    def __init__(self, requests: Requests, key: str, content: Content, workers: int) -> None:
        self._requests, self._key, self._content, self._workers = requests, key, content, workers
        self._metadata = {_CHECKSUM_KEY: content.checksum.digest}

    def run(self, advance: Advance) -> bool:
        """Send what is missing, and tell whether the bucket then has the right size and checksum."""
        if len(self._content.parts) <= 1:
            data = self._content.read(0, self._content.size)
            self._send("put_object", Body=data, ContentMD5=_base64(_md5(data)), Metadata=self._metadata)
            advance(len(data))
            return self._is_stored()
        unfinished = self._unfinished()
        if unfinished and self._resume(unfinished, advance):
            return True
        upload_id = self._send("create_multipart_upload", Metadata=self._metadata)["UploadId"]
        if unfinished:
            self._drop(unfinished)
        self._send_parts(upload_id, {}, advance)
        return self._is_stored()

    def _resume(self, upload_id: str, advance: Advance) -> bool:
        """Finish an earlier upload, and tell whether that stored the content."""
        sizes: list[int] = []

        def count(size: int) -> None:
            sizes.append(size)
            advance(size)

        try:
            self._send_parts(upload_id, self._stored_parts(upload_id), count)
        except RefusedError as error:
            # Listing parts is a right of its own, and the upload may be another user's or have expired.
            if not error.is_lasting:
                raise
        else:
            # If it was begun for other content, it carries that content's checksum.
            if self._is_stored():
                return True
        advance(-sum(sizes))
        return False

    def _drop(self, upload_id: str) -> None:
        with suppress(RefusedError):
            self._send("abort_multipart_upload", UploadId=upload_id)

    def _send_parts(self, upload_id: str, stored: dict[int, str], advance: Advance) -> None:
        def send(numbered: tuple[int, tuple[int, int]]) -> dict[str, Any]:
            number, (start, stop) = numbered
            data = self._content.read(start, stop)
            md5, etag = _md5(data), stored.get(number, "")
            if _bare(etag) != md5.hex():
                part = {"UploadId": upload_id, "PartNumber": number}
                etag = self._send("upload_part", Body=data, ContentMD5=_base64(md5), **part)["ETag"]
            advance(len(data))
            return {"PartNumber": number, "ETag": etag}

        parts = in_parallel(send, enumerate(self._content.parts, 1), self._workers)
        try:
            self._send("complete_multipart_upload", UploadId=upload_id, MultipartUpload={"Parts": parts})
        except RefusedError as error:
            # If the answer to a first try was lost, the second finds the upload gone and the object there.
            if error.status != 404 or not self._is_stored():
                raise

    def _unfinished(self) -> str | None:
        """The newest upload that was begun for this key. Older ones only cost money, and are dropped."""
        try:
            listing = self._requests.send("list_multipart_uploads", Prefix=self._key)
        except RefusedError as error:
            # Keys that may write need not be allowed to list uploads.
            if error.is_lasting:
                return None
            raise
        uploads = [upload for upload in listing.get("Uploads", []) if upload["Key"] == self._key]
        uploads.sort(key=lambda upload: str(upload.get("Initiated")))
        for upload in uploads[:-1]:
            self._drop(upload["UploadId"])
        return uploads[-1]["UploadId"] if uploads else None

    def _stored_parts(self, upload_id: str) -> dict[int, str]:
        stored: dict[int, str] = {}
        while True:
            count = len(stored)
            page = self._send("list_parts", UploadId=upload_id, PartNumberMarker=max(stored, default=0))
            stored.update((part["PartNumber"], part["ETag"]) for part in page.get("Parts", []))
            if not page.get("IsTruncated") or len(stored) == count:
                return stored

    def _is_stored(self) -> bool:
        answer = self._send("head_object")
        is_same = _our_digest(answer) in (None, self._content.checksum.digest)
        return is_same and bool(answer["ContentLength"] == self._content.size)

    def _send(self, operation: str, **parameters: Any) -> Any:
        return self._requests.send(operation, Key=self._key, **parameters)


def _md5(data: bytes) -> bytes:
    return hashlib.md5(data, usedforsecurity=False).digest()


def _base64(digest: bytes) -> str:
    return base64.b64encode(digest).decode()
