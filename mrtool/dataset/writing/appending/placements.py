"""The changes to the files of an old set, and the notes that tell a user of them."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator, Sequence

from mrtool._util.display import counted, listed
from mrtool.dataset.writing.appending.growth import GrownSet
from mrtool.dataset.writing.appending.old_set import OldSet
from mrtool.dataset.writing.layout import ShardLayout
from mrtool.dataset.writing.patches import Patch, header_patch, is_linked
from mrtool.dataset.writing.staging import Placement, Staging
from mrtool.errors import OutputError
from mrtool.format import checksums
from mrtool.format.index import index_path
from mrtool.format.trailers import index_trailer_size


def check_names_are_free(old: OldSet, grown: GrownSet) -> None:
    for path in (shard.path for shard in grown.written if shard.path not in old.paths):
        if path.exists() or index_path(path).exists():
            raise OutputError(
                f"{old.path} needs a new shard, but the name {path.name} is taken. Move that file and its .db "
                "away, or rename the set with mrtool relocate."
            )


def placements_for(
    staging: Staging, old: OldSet, grown: GrownSet, written: Sequence[Placement]
) -> list[Placement]:
    """The kept shards that change, and then the `written` ones, which get the file mode of the old."""
    for place in written:
        shutil.copymode(old.paths[-1], place.data)
        shutil.copymode(index_path(old.paths[-1]), place.index)
    changed = [s for s, was in zip(grown.kept, old.headers) if s.header != was or old.has_hash_trailers]
    if grown.kept and not changed:
        # Some index must be away while the last shard is, or a loader that lists the folder would read the rest.
        return [Placement(old.path, index_path(old.path), old.path), *written]
    return [*(_with_new_header(staging, shard) for shard in changed), *written]


def notes_on(old: OldSet, grown: GrownSet) -> Iterator[str]:
    if grown.reason_to_rewrite:
        yield (
            f"{old.path} was rewritten with another geometry, all {counted(old.rows, 'old row')} of it. "
            f"{grown.reason_to_rewrite}."
        )
    if added := [shard.path.name for shard in grown.written if shard.path not in old.paths]:
        yield (
            f"{old.path} has {counted(len(added), 'new shard')}: {listed(added, 3)}. MindDataset finds all shards "
            "when it is given the first as a string, but a list of files must name each."
        )
    if old.is_unlinked:
        yield f"Each shard of {old.path} listed only itself. Now each lists all, and opens the whole set."
    if old.is_one_of_unlinked:
        yield f"{old.path} lists only itself, so the rows went to it and not after the files named like it."
    if old.has_hash_trailers:
        yield f"The digests that set_hash_mode put on {old.path} would no longer hold, and are dropped."
    if old.header.other.get("statistics"):
        yield f"The statistics in the header of {old.path} are kept, and do not count the new rows."


def _with_new_header(staging: Staging, shard: ShardLayout) -> Placement:
    """A file that has other names is copied, so that those stay as they are."""
    data, index = shard.path, index_path(shard.path)
    with index.open("rb") as file:
        trailer = index_trailer_size(file)
    data_patch, index_patch = header_patch(data, shard.header), Patch(b"", index.stat().st_size - trailer)
    if not (is_linked(data) or (trailer and is_linked(index))):
        return Placement(data, index, data, data_patch, index_patch if trailer else None)
    assert data_patch, "The layout has checked that the header has room."
    copies = [staging.path(f"shard-copy-{checksums.digest(os.fsencode(path))}") for path in (data, index)]
    for original, copy, patch in zip((data, index), copies, (data_patch, index_patch)):
        shutil.copy(original, copy)
        patch.apply(copy)
    return Placement(copies[0], copies[1], data)
