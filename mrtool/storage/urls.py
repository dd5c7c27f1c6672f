"""`obs://` and `s3://` URLs."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass

from mrtool._util.files import PathLike
from mrtool.errors import UsageError

# `Path` turns the two slashes into one.
_URL = re.compile(r"(obs|s3)://?([^/]*)/?(.*)", re.IGNORECASE | re.DOTALL)
_BUCKET = re.compile(r"[A-Za-z0-9][\w.-]{1,254}", re.ASCII)


def is_remote(path: PathLike) -> bool:
    """Whether a path is an `obs://` or `s3://` URL."""
    return bool(_URL.fullmatch(os.fspath(path)))


@dataclass(frozen=True)
class Url:
    scheme: str
    bucket: str
    key: str

    @classmethod
    def parse(cls, path: PathLike) -> Url:
        match = _URL.fullmatch(os.fspath(path))
        # The URL is not quoted, because what stands in place of the bucket may be a key.
        if not match or not _BUCKET.fullmatch(match[2]):
            raise UsageError("A URL needs a bucket's name and no keys, like obs://bucket/folder/.")
        url = cls(match[1].lower(), match[2], match[3])
        if url.key and not (url.key.isprintable() and _has_plain_steps(url.key)):
            raise UsageError(f"{url} has an empty, relative or unprintable step. Write the path out.")
        return url

    @property
    def folder(self) -> Url:
        """Everything up to the last slash."""
        return Url(self.scheme, self.bucket, self.key[: self.key.rfind("/") + 1])

    @property
    def name(self) -> str:
        """What follows the last slash."""
        return self.key.rpartition("/")[2]

    def __str__(self) -> str:
        return f"{self.scheme}://{self.bucket}/{self.key}"


def _has_plain_steps(key: str) -> bool:
    return not {"", ".", ".."} & set(key.removesuffix("/").split("/"))
