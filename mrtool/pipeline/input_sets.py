"""The sets that a conversion reads."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from pathlib import Path
from string import digits

from mrtool._util.files import PathLike
from mrtool._util.walk import Walker
from mrtool.dataset.sets import ShardSet
from mrtool.format.index import is_index
from mrtool.pipeline.contract import Request


def not_excluded(sets: Iterable[ShardSet], path: PathLike, request: Request) -> Iterator[ShardSet]:
    """Those of the sets at `path` that `--exclude` leaves. They are watched for changes from now on."""
    top = Path(path) if Path(path).is_dir() else None
    if top:
        files = request.exclusion.among(Walker().files(top), top)
        request.account.saw_files(file for file in files if not is_index(file))
    for found in sets:
        folder = top or found.path.parent
        # A set goes whole, by the name of any shard or by the name that its shards share.
        names = [shard.relative_to(folder) for shard in found.paths]
        names.append(names[0].with_name(names[0].name.rstrip(digits) or names[0].name))
        if not any(request.exclusion.covers(folder, name) for name in names):
            found.watch_with(request.watch)
            yield found
