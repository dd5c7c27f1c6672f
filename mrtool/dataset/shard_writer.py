"""Writing the data file and the index of one shard."""

from __future__ import annotations

import threading
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

from mrtool._util.files import start_writeback, sync_file
from mrtool._util.threads import prefetched
from mrtool.dataset.layout import ShardLayout
from mrtool.dataset.spool import Span, cut
from mrtool.format import checksums
from mrtool.format.header import Stamp
from mrtool.format.index import Locations
from mrtool.format.index_writer import IndexWriter
from mrtool.format.pages import RowGroup
from mrtool.format.records import read_own_index_values

_INDEX_ROWS = 1 << 14
_BLOCKS_AHEAD = 4

_Reader = Callable[[], Iterator[bytes]]
_Groups = Sequence[tuple[RowGroup, list[Span]]]


@dataclass(frozen=True)
class StagedShard:
    """A shard's layout, and the work files that it is written to."""

    layout: ShardLayout
    name: str
    data_path: Path
    index_path: Path

    def bytes_written(self) -> int:
        """How far `write` has come, in whatever process it runs."""
        try:
            return self.data_path.stat().st_size
        except OSError:
            return 0

    def write(self) -> tuple[str, ...]:
        """Write all but the header, and return the digests of the pages."""
        header = self.layout.header
        groups = list(zip(header.row_groups, cut(self.layout.spans, (g.rows for g in header.row_groups))))
        fields = [header.schema[name] for name in header.index_fields]
        abandoned = threading.Event()
        # The pages wait on the disk and the index on the processor, so they are made side by side.
        with (
            ThreadPoolExecutor(1) as pool,
            closing(IndexWriter(self.index_path, self.layout.path.name, fields)) as index,
        ):
            try:
                pages = pool.submit(self._write_pages, groups, abandoned)
                for locations, span in _locations(groups):
                    index.add(
                        locations, read_own_index_values(span.read_raws(), header.schema) if fields else []
                    )
                digests = pages.result()
            except BaseException:
                abandoned.set()
                raise
            index.finish(Stamp("", digests, {}))
        return digests

    def _write_pages(self, groups: _Groups, abandoned: threading.Event) -> tuple[str, ...]:
        geometry, digests = self.layout.header.geometry, []
        with self.data_path.open("wb") as file:
            for page_id, readers in sorted(_page_contents(groups).items()):
                unsynced = file.seek(geometry.page_offset(page_id))
                block_digests = []
                with closing(prefetched(_hashed_blocks(readers), _BLOCKS_AHEAD)) as blocks:
                    for block, digest in blocks:
                        if abandoned.is_set():
                            return ()
                        file.write(block)
                        block_digests.append(digest)
                        unsynced = start_writeback(file, unsynced)
                digests.append("".join(block_digests))
            sync_file(file)
        return tuple(digests)


def write_headers(shards: Sequence[StagedShard], page_digests: Sequence[Sequence[str]]) -> None:
    """Finish the shards of one set. Their headers come last, because the set's id follows from all its data."""
    set_id = checksums.digest_json([checksums.digest_json(digests) for digests in page_digests])
    for shard, digests in zip(shards, page_digests):
        planned = shard.layout.header
        header = replace(planned, stamp=Stamp(set_id, tuple(digests), planned.metadata)).sealed()
        with shard.data_path.open("r+b") as file:
            file.write(header.to_bytes())
            sync_file(file)


def _page_contents(groups: _Groups) -> dict[int, list[_Reader]]:
    """By page id, what reads the share of each span in that page."""
    contents: dict[int, list[_Reader]] = {}
    for group, spans in groups:
        contents.setdefault(group.blob_page, []).extend(span.blob_pieces for span in spans)
        contents.setdefault(group.raw_page, []).extend(span.raw_pieces for span in spans)
    return contents


def _hashed_blocks(readers: Iterable[_Reader]) -> Generator[tuple[bytes, str], None, None]:
    for block in checksums.blocks(piece for read in readers for piece in read()):
        yield block, checksums.digest(block)


def _locations(groups: _Groups) -> Iterator[tuple[Locations, Span]]:
    for group, spans in groups:
        row, blob_offset, raw_offset = group.start_row, 0, group.raw_start
        for whole in spans:
            for start in range(0, whole.rows, _INDEX_ROWS):
                span = whole.part(start, min(start + _INDEX_ROWS, whole.rows))
                blobs, raws = span.offsets()
                yield Locations(group, row, blobs + blob_offset, raws + raw_offset), span
                row, blob_offset, raw_offset = (
                    row + span.rows,
                    blob_offset + span.blob_bytes,
                    raw_offset + span.raw_bytes,
                )
