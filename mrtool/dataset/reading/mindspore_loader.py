"""Handing a set to MindSpore."""

from __future__ import annotations

import atexit
import os
import shutil
import tempfile
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from mrtool._util.files import PathLike
from mrtool.dataset.discovery import find_set
from mrtool.dataset.mindspore_limits import check_path_length
from mrtool.dataset.names import check_name_piece, check_shard_name
from mrtool.dataset.sets import unreadable
from mrtool.errors import FormatError, UsageError, require
from mrtool.format.header import Header
from mrtool.format.index import IndexReader, index_path, tag_of


def mindspore_dataset(path: PathLike, **options: Any) -> Any:
    """A `mindspore.dataset.MindDataset` over the whole set at `path`. The options go to it unchanged.

    The shards may be unlinked or renamed; their files are not changed.
    """
    found = find_set(path)
    files = [_as_indexed(shard, header) for shard, header in zip(found.paths, found.checked_headers())]
    return require("mindspore.dataset", "mindspore").MindDataset(list(map(str, files)), **options)


def _as_indexed(path: Path, header: Header) -> Path:
    """The shard under the name that its index holds, since MindSpore takes no other."""
    check_path_length(path)
    try:
        with closing(IndexReader(index_path(path))) as index:
            name = index.shard_name() or path.name
            if header.stamp and index.tag() not in (None, tag_of(header.stamp)):
                raise FormatError("its index belongs to other data", "index-mismatch")
    except FormatError as error:
        raise unreadable(path, error) from None
    if name == path.name:
        return path
    with suppress(UsageError, OSError):
        # Elsewhere a link may have a name that only Windows refuses.
        (check_shard_name if os.name == "nt" else check_name_piece)(name)
        link = _lasting_folder() / name
        link.symlink_to(path.resolve())
        index_path(link).symlink_to(index_path(path).resolve())
        return link
    raise FormatError(f"{path} was made under another name. Fix it with mrtool relocate.", "name-mismatch")


def _lasting_folder() -> Path:
    """Removed when this process ends, and not when a forked worker does."""
    folder, owner = Path(tempfile.mkdtemp(prefix="mrtool-")), os.getpid()

    @atexit.register
    def remove() -> None:
        if os.getpid() == owner:
            shutil.rmtree(folder, ignore_errors=True)

    return folder
