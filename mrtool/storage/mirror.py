"""Looking at sets in a bucket without downloading their data. This module is quick to import."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from mrtool._util.files import PathLike
from mrtool.storage.urls import Url, is_remote

__all__ = ["is_remote", "mirror"]


@contextmanager
def mirror(
    url: PathLike, *, endpoint: str | None = None, ca_bundle: PathLike | None = None
) -> Iterator[Path]:
    """A temporary path that stands for `url`, with the indexes, and the headers in files of the true size."""
    from mrtool.storage.bucket import open_bucket
    from mrtool.storage.connection import Access
    from mrtool.storage.stand_in import standing_in

    access = Access(endpoint, ca_bundle)
    store, name = open_bucket(Url.parse(url), access)
    with standing_in(store, store.entries(deep=not name), access.workers) as stand_in:
        stand_in.add_indexes(stand_in.find(name))
        yield stand_in.root / name
