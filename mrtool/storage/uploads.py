"""Sending one file to a bucket. The bucket remembers the parts that it has, so a resume needs no local state."""

from __future__ import annotations

import base64
import hashlib
from contextlib import suppress
from typing import Any

from mrtool._util.progress import Advance
from mrtool.storage.base import Content
from mrtool.storage.parallel import in_parallel
from mrtool.storage.requests import RefusedError, Requests

CHECKSUM_KEY = "mrtool-xxh3"
"""The metadata that holds the checksum of the whole object."""


class Upload:
    def __init__(self, requests: Requests, key: str, content: Content, workers: int) -> None:
        self._requests, self._key, self._content, self._workers = requests, key, content, workers
        self._metadata = {CHECKSUM_KEY: content.checksum.digest}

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
            number, extent = numbered
            data = self._content.read(*extent)
            md5, etag = _md5(data), stored.get(number, "")
            if etag.strip('"').lower() != md5.hex():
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
        stored = {name.lower(): value for name, value in answer.get("Metadata", {}).items()}
        digest = self._content.checksum.digest
        return bool(
            answer["ContentLength"] == self._content.size and stored.get(CHECKSUM_KEY, digest) == digest
        )

    def _send(self, operation: str, **parameters: Any) -> Any:
        return self._requests.send(operation, Key=self._key, **parameters)


def _md5(data: bytes) -> bytes:
    return hashlib.md5(data, usedforsecurity=False).digest()


def _base64(digest: bytes) -> str:
    return base64.b64encode(digest).decode()
