"""From the paths that a user gave to the sets to inspect, however little is left of them."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from mrtool._util.display import listed
from mrtool._util.files import PathLike
from mrtool._util.notes import log
from mrtool.dataset.discovery import find_sets
from mrtool.dataset.sets import ShardFile, ShardSet
from mrtool.errors import DataError, FormatError
from mrtool.format.index import INDEX_SUFFIX, index_path
from mrtool.storage.urls import Url, is_remote


@dataclass(frozen=True)
class Located:
    found: ShardSet
    url: str | None = None
    """The remote folder that its files mirror."""


@contextmanager
def locate(
    paths: Sequence[PathLike], *, endpoint: str | None = None, ca_bundle: PathLike | None = None
) -> Iterator[list[Located]]:
    """Find each set once. Files that are not MindRecord are passed over, unless there is nothing else."""
    sets: dict[str, Located] = {}
    strangers = []
    with ExitStack() as stack:
        for path in paths:
            if is_remote(path):
                # Sets on a disk should not wait for this import.
                from mrtool.storage.stand_in import mirror

                local = stack.enter_context(mirror(path, endpoint=endpoint, ca_bundle=ca_bundle))
                for item in _mirrored(Url.parse(path), local):
                    sets.setdefault(f"{item.url}{item.found.path.name}", item)
                continue
            try:
                for found in find_sets(path):
                    sets.setdefault(str(found.path.parent.resolve() / found.path.name), Located(found))
            except DataError:
                data = Path(os.fspath(path).removesuffix(INDEX_SUFFIX))
                if not (data.is_file() or index_path(data).is_file()):
                    raise
                strangers.append(data)
        if sets and strangers:
            log.warning("Passed over what is not MindRecord: %s.", listed(dict.fromkeys(strangers)))
        yield list(sets.values()) or [Located(_wreck(path)) for path in dict.fromkeys(strangers)]


def _mirrored(url: Url, local: Path) -> Iterator[Located]:
    top, base = (local, str(url).rstrip("/") + "/") if local.is_dir() else (local.parent, str(url.folder))
    for found in find_sets(local):
        steps = found.path.parent.relative_to(top).parts
        yield Located(found, base + "".join(f"{step}/" for step in steps))


def _wreck(path: Path) -> ShardSet:
    if path.is_file():
        reason = FormatError("it is not a MindRecord file, or has lost both its header and its index")
    else:
        reason = FormatError("only its index is there", "shard-missing")
    return ShardSet((ShardFile(path, None, reason),))
