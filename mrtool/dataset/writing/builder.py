"""From spooled rows to published sets. `convert`, `repair` and `Writer` all come this way."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from mrtool._util.progress import watching_bar
from mrtool.dataset.names import Naming
from mrtool.dataset.writing.drafts import noted_digests
from mrtool.dataset.writing.layout import Sharding, ShardLayout, lay_out
from mrtool.dataset.writing.overwrites import files_to_replace
from mrtool.dataset.writing.shard_writer import StagedShard, draft_of, set_id_of, write_headers
from mrtool.dataset.writing.spool import Span, records_paths
from mrtool.dataset.writing.staging import Placement, Staging
from mrtool.dataset.writing.written_set import WrittenSet, layout_warnings
from mrtool.model.schema import Schema

PageDigests = Sequence[str]


class SetBuilder:
    """The constructor lays the shards out. `write` then writes them, and `publish` gives them their names.

    `namings` has the name of each part, which is empty if there is only one, and `rows` has its rows.
    """

    def __init__(
        self,
        staging: Staging,
        namings: Mapping[str, Naming],
        rows: Sequence[Sequence[Span]],
        schema: Schema,
        sharding: Sharding,
        metadata: Mapping[str, Any],
        *,
        overwrite: bool,
        inputs: Collection[Path] = (),
    ) -> None:
        self._staging, self._namings, self._sharding = staging, namings, sharding
        self._overwrite, self._inputs = overwrite, inputs
        self.layouts = self._lay_out(rows, schema, metadata)
        self._sets = [[self._staged(part, s) for s in shards] for part, shards in enumerate(self.layouts)]
        self.shards = [shard for shards in self._sets for shard in shards]

    def unwritten(self) -> list[StagedShard]:
        """The shards that neither this run nor an interrupted one has written."""
        return [shard for shard in self.shards if not (shard.has_files and self._staging.load(shard.name))]

    def write(
        self,
        run: Callable[[list[Callable[[], PageDigests]]], Iterable[PageDigests]],
        *,
        progress: bool = False,
    ) -> None:
        """Write the shards in the work folder. `run` gives the results of picklable calls, in order."""
        # Whatever is in the way stops the run now, and not after the writing.
        self._replaced_files()
        shards = self.unwritten()
        readers = Counter(path for shard in shards for path in records_paths(shard.layout.spans))
        readers.update(shard.data_path for shard in self.shards)
        total = sum(shard.layout.header.data_end for shard in shards)
        # Drafts are finished last, since that cuts off any rows that other shards copy from them.
        plain = [shard for shard in shards if not shard.is_drafted]
        drafted = [shard for shard in shards if shard.is_drafted]
        with watching_bar("Writing", total, lambda: sum(s.bytes_written() for s in shards), show=progress):
            for some in (plain, drafted):
                for shard, digests in zip(some, run([shard.write for shard in some])):
                    self._staging.save(shard.name, digests)
                    _release(records_paths(shard.layout.spans), readers)
        for part, shards in enumerate(self._sets):
            self._write_headers(part, [self._staging.load(shard.name) for shard in shards])

    def publish(self, check: Callable[[], None] | None = None) -> tuple[WrittenSet, ...]:
        """Put all parts in the place of any earlier sets, which come back if `check` then raises."""
        placements = [Placement(s.data_path, s.index_path, s.layout.path) for s in self.shards]
        self._staging.publish(placements, self._replaced_files(), check)
        return tuple(WrittenSet.of(shards, name or None) for name, shards in zip(self._namings, self.layouts))

    def warnings(self) -> list[str]:
        """Where the published sets differ from what the user may expect."""
        sharding, is_part = self._sharding, len(self.layouts) > 1
        return [
            note for shards in self.layouts for note in layout_warnings(shards, sharding, is_part=is_part)
        ]

    def _staged(self, part: int, layout: ShardLayout) -> StagedShard:
        name, path = f"shard-{part}-{layout.header.shard_id}", self._staging.path
        index = path(f"{name}.index")
        if not (draft := draft_of(layout)):
            return StagedShard(layout, name, path(f"{name}.data"), index)
        known = noted_digests(self._staging, draft)
        return StagedShard(layout, name, draft, index, is_drafted=True, known_digests=known)

    def _lay_out(
        self, rows: Sequence[Sequence[Span]], schema: Schema, metadata: Mapping[str, Any]
    ) -> list[list[ShardLayout]]:
        return lay_out(list(zip(self._namings.values(), rows)), schema, self._sharding, metadata)

    def _write_headers(self, part: int, digests: Sequence[PageDigests]) -> None:
        write_headers(self._sets[part], digests, set_id_of(digests))

    def _replaced_files(self) -> list[Path]:
        """The data files of earlier sets. It is an error if a file that must stay is in the way."""
        old: list[Path] = []
        for naming, shards in zip(self._namings.values(), self.layouts):
            targets = [shard.path for shard in shards]
            old += files_to_replace(naming, targets, overwrite=self._overwrite, inputs=self._inputs)
        return list(dict.fromkeys(old))


def _release(paths: Iterable[Path], readers: Counter[Path]) -> None:
    """Spooled rows go with their last reader, so that the disk never holds much more than one copy of the data."""
    for path in paths:
        readers[path] -= 1
        if not readers[path]:
            path.unlink()
