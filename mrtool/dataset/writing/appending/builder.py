"""From spooled rows to the sets that have grown by them."""

from __future__ import annotations

import os
import shutil
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from mrtool._util.display import counted, listed
from mrtool.dataset.meanings import with_shift
from mrtool.dataset.mindspore_limits import open_files_warning
from mrtool.dataset.writing.appending.appender import (
    Appender,
    check_meanings,
    joint_metadata,
    receipt_for,
    with_receipts,
)
from mrtool.dataset.writing.appending.growth import GrownSet, Growth, grow
from mrtool.dataset.writing.appending.old_set import OldSet
from mrtool.dataset.writing.builder import PageDigests, SetBuilder
from mrtool.dataset.writing.journal import Patch, header_patch, is_linked
from mrtool.dataset.writing.layout import Sharding, ShardLayout, lay_out
from mrtool.dataset.writing.overwrites import files_to_replace
from mrtool.dataset.writing.shard_writer import set_id_of, write_headers
from mrtool.dataset.writing.spool import Span, in_pieces, row_count, spool_all
from mrtool.dataset.writing.staging import Placement, Staging, mark_as_append
from mrtool.dataset.writing.written_set import WrittenSet, neighbours
from mrtool.errors import OutputError
from mrtool.format import checksums, records
from mrtool.format.index import index_path
from mrtool.format.records import Records
from mrtool.format.trailers import index_trailer_size
from mrtool.model.metadata import Metadata
from mrtool.model.ragged import Array
from mrtool.model.schema import Schema


class AppendBuilder(SetBuilder):
    """This builder lays out only the shards that it writes. The other shards get at most a new header.

    `own_keys` are the keys of the metadata that a caller chose. `with_digests` tells whether the rows have those.
    """

    def __init__(
        self,
        staging: Staging,
        appender: Appender,
        rows: Sequence[Sequence[Span]],
        schema: Schema,
        sharding: Sharding,
        metadata: Mapping[str, Any],
        *,
        own_keys: Mapping[str, Any] | None = None,
        with_digests: bool = False,
        inputs: Collection[Path] = (),
    ) -> None:
        self._appender, self._own_keys, self._with_digests = appender, own_keys or {}, with_digests
        given = dict(zip(appender.namings, rows))
        self._receipts = {part: receipt_for(spans) for part, spans in given.items()}
        reruns = [part for part in given if appender.is_rerun(part, self._receipts[part])]
        self._added = {part: spans for part, spans in given.items() if spans and part not in reruns}
        self._notes = [
            f"An earlier run appended these {counted(row_count(given[part]), 'row')} to {appender.old[part].path}, "
            "so they are not added twice. To add them all the same, give --append-again."
            for part in reruns
        ]
        super().__init__(
            staging, appender.namings, rows, schema, sharding, metadata, overwrite=False, inputs=inputs
        )

    def publish(self, check: Callable[[], None] | None = None) -> tuple[WrittenSet, ...]:
        """Change all parts, which become the old sets again if `check` then raises."""
        placements, replaced = [], self._replaced_files()
        for (part, grown), shards in zip(self._grown.items(), self._sets):
            places = [Placement(shard.data_path, shard.index_path, shard.layout.path) for shard in shards]
            if old := self._appender.old.get(part):
                old.check_unchanged()
                for place in places:
                    shutil.copymode(old.paths[-1], place.data)
                    shutil.copymode(index_path(old.paths[-1]), place.index)
                kept = _kept_placements(self._staging, old, grown)
                # The copy of a linked shard takes the place of that shard.
                replaced += [place.final for place in kept if place.data != place.final]
                placements += kept
                self._notes += _notes_on(old, grown)
            placements += places
        if placements:
            mark_as_append(self._staging)
            self._staging.publish(placements, replaced, check)
        for part, receipt in self._receipts.items():
            self._appender.record(part, receipt)
        return tuple(map(self._written_set, self._namings))

    def warnings(self) -> list[str]:
        sets = [grown.shards for grown in self._grown.values()]
        too_many = [open_files_warning(shards[0].path.name, len(shards)) for shards in sets]
        return [*self._notes, *filter(None, too_many)]

    def _lay_out(
        self, _rows: Sequence[Sequence[Span]], schema: Schema, metadata: Mapping[str, Any]
    ) -> list[list[ShardLayout]]:
        old, new = self._appender.old, Metadata.from_json(metadata)
        growths = {part: self._growth(part, schema, new) for part in self._added if part in old}
        grown = grow(growths, self._shares_geometry)
        if fresh := [part for part in self._added if part not in old]:
            parts = [(self._namings[part], self._added[part]) for part in fresh]
            for part, (*first, last) in zip(fresh, lay_out(parts, schema, self._sharding, metadata)):
                header = with_receipts(last.header, [self._receipts[part]])
                if len(header.to_bytes()) > header.geometry.header_size:
                    raise OutputError(f"The header of {last.path} would be full. Write it without --append.")
                grown[part] = GrownSet([], [*first, replace(last, header=header)])
        self._grown = {part: grown[part] for part in self._added}
        return [list(grown.written) for grown in self._grown.values()]

    def _growth(self, part: str, schema: Schema, new: Metadata) -> Growth:
        old, rows = self._appender.old[part], self._added[part]
        folder, stem = self._staging.folder, f"earlier-{list(self._namings).index(part)}"
        # Rows whose source does not say whether their labels are shifted show it only now.
        check_meanings(
            old, with_shift(new, schema, (records.decode(span.read(), schema) for span in in_pieces(rows)))
        )

        def unpacked(span: Span) -> tuple[Records, Array | None]:
            stored = records.encode(records.decode(span.read(), schema), packed=False)
            return stored, span.read_digests() if self._with_digests else None

        # All shards of a set must have one format, so a set of format 2.0 stays in it.
        if not old.header.packed:
            rows = spool_all(folder / f"{stem}-new", map(unpacked, in_pieces(rows)))

        def spool(place: int) -> list[Span]:
            return old.spooled(place, folder / f"{stem}-{place}", with_digests=self._with_digests)

        metadata = joint_metadata(old, new, self._own_keys)
        return Growth(old, rows, self._receipts[part], metadata, self._sharding, spool)

    def _shares_geometry(self, old: OldSet) -> bool:
        growing = (found for part, found in self._appender.old.items() if part in self._added)
        own = {path.name for found in growing for path in found.paths}
        return any(
            header.loading_key == old.header.loading_key for _, header in neighbours(old.path.parent, own)
        )

    def _write_headers(self, part: int, digests: Sequence[PageDigests]) -> None:
        name, grown = list(self._grown.items())[part]
        stamps = [shard.header.stamp for shard in grown.kept if shard.header.stamp]
        set_id = set_id_of([*(stamp.page_digests for stamp in stamps), *digests])
        # While only the last shard changes, the others keep their id and so need not be touched or uploaded again.
        if stamps and len(stamps) + len(digests) == len(self._appender.old[name].paths):
            set_id = stamps[0].set_id
        write_headers(self._sets[part], digests, set_id)
        kept = [replace(shard, header=shard.header.with_set_id(set_id)) for shard in grown.kept]
        self._grown[name] = replace(grown, kept=kept)

    def _replaced_files(self) -> list[Path]:
        replaced = []
        for part, grown in self._grown.items():
            if old := self._appender.old.get(part):
                _check_names_are_free(old, grown)
                replaced += old.paths[len(grown.kept) :]
            else:
                targets = [shard.path for shard in grown.written]
                files_to_replace(self._namings[part], targets, overwrite=False, inputs=self._inputs)
        return replaced

    def _written_set(self, part: str) -> WrittenSet:
        if grown := self._grown.get(part):
            shards = grown.shards
        else:
            old = self._appender.old[part]
            shards = [ShardLayout(path, header, ()) for path, header in zip(old.paths, old.headers)]
        return replace(WrittenSet.of(shards, part or None), appended=row_count(self._added.get(part, ())))


def _check_names_are_free(old: OldSet, grown: GrownSet) -> None:
    for path in (shard.path for shard in grown.written if shard.path not in old.paths):
        if path.exists() or index_path(path).exists():
            raise OutputError(
                f"{old.path} needs a new shard, but the name {path.name} is taken. Move that file and its .db "
                "away, or rename the set with mrtool relocate."
            )


def _kept_placements(staging: Staging, old: OldSet, grown: GrownSet) -> list[Placement]:
    """The kept shards that change."""
    changed = [s for s, was in zip(grown.kept, old.headers) if s.header != was or old.has_hash_trailers]
    if grown.kept and not changed:
        # Some index must be away while the last shard is, or a loader that lists the folder would read the rest.
        return [Placement(old.path, index_path(old.path), old.path)]
    return [_with_new_header(staging, shard) for shard in changed]


def _notes_on(old: OldSet, grown: GrownSet) -> Iterator[str]:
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
