"""Writing the data file and the index of one shard."""

from __future__ import annotations

import threading
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path

from mrtool._util.files import sync_file
from mrtool._util.regions import Region, merged, pieces
from mrtool._util.threads import Threads, prefetched
from mrtool._util.writeback import Writeback
from mrtool.dataset.writing.layout import ShardLayout
from mrtool.dataset.writing.spool import Span, cut
from mrtool.format import checksums
from mrtool.format.header import Stamp
from mrtool.format.index import Locations
from mrtool.format.index_writer import IndexWriter
from mrtool.format.pages import RowGroup
from mrtool.format.records import read_raw_columns

_INDEX_ROWS = 1 << 14
_PIECES_AHEAD = 4

_Groups = Sequence[tuple[RowGroup, list[Span]]]


@dataclass(frozen=True)
class StagedShard:
    """A shard's layout, and the work files that it is written to."""

    layout: ShardLayout
    name: str
    data_path: Path
    index_path: Path
    is_drafted: bool = False
    """Whether the data file is a draft that has the blob records already."""
    known_digests: Mapping[Region, str] = field(default_factory=dict)
    """The digests of the draft's pages. A page of the shard that is one of these needs no more work."""

    @property
    def has_files(self) -> bool:
        return self.data_path.is_file() and self.index_path.is_file()

    def bytes_written(self) -> int:
        """How far `write` has come, in whatever process it runs."""
        try:
            return self.data_path.stat().st_size
        except OSError:
            return 0

    def write(self) -> tuple[str, ...]:
        """Write all but the header, and return the digests of the pages."""
        header, groups = self.layout.header, _groups(self.layout)
        fields = [header.schema[name] for name in header.index_fields]
        abandoned = threading.Event()
        # The pages wait on the disk and the index on the processor, so they are made side by side.
        with (
            Threads(1) as pool,
            closing(IndexWriter(self.index_path, self.layout.path.name, fields)) as index,
        ):
            try:
                pages = pool.submit(self._write_pages, groups, abandoned)
                for locations, span in _locations(groups):
                    columns = read_raw_columns(span.read_raws(), header.schema, fields) if fields else {}
                    index.add(locations, list(columns.values()))
                digests = pages.result()
            except BaseException:
                abandoned.set()
                raise
            index.finish(Stamp("", digests, {}))
        return digests

    def _write_pages(self, groups: _Groups, abandoned: threading.Event) -> tuple[str, ...]:
        geometry, digests = self.layout.header.geometry, []
        with (
            self.data_path.open("r+b" if self.is_drafted else "wb") as file,
            closing(Writeback(file)) as writeback,
        ):
            if self.is_drafted:
                # The draft may go on with rows that went to the next shard.
                last = groups[-1][0]
                file.truncate(geometry.page_offset(last.blob_page) + last.blob_size)
            for page_id, regions in sorted(_page_contents(groups).items()):
                page = Region(self.data_path, geometry.page_offset(page_id), sum(r.size for r in regions))
                if page in self.known_digests and merged(regions) == [page]:
                    digests.append(self.known_digests[page])
                    continue
                writeback.seek(page.start)
                hasher = checksums.PageHasher()
                with closing(prefetched(_hashed_pieces(regions, hasher), _PIECES_AHEAD)) as content:
                    for piece in content:
                        if abandoned.is_set():
                            return ()
                        file.write(piece)
                        writeback.follow()
                digests.append(hasher.digests())
            sync_file(file)
            writeback.wait()
        return tuple(digests)


def draft_of(layout: ShardLayout) -> Path | None:
    """The work file that has all blob records of a shard just where the shard is to have them, if one does."""
    if not layout.spans or layout.spans[0].segment.has_own_blobs:
        return None
    path, geometry = layout.spans[0].blob_regions()[0].path, layout.header.geometry
    for place, (group, spans) in enumerate(_groups(layout)):
        found = merged(region for span in spans for region in span.blob_regions())
        if group.blob_page != place or found != [Region(path, geometry.page_offset(place), group.blob_size)]:
            return None
    return path


def set_id_of(page_digests: Sequence[Sequence[str]]) -> str:
    return checksums.digest_json([checksums.digest_json(digests) for digests in page_digests])


def write_headers(shards: Sequence[StagedShard], page_digests: Sequence[Sequence[str]], set_id: str) -> None:
    """Finish the shards of one set. Their headers come last, because the set's id follows from all its data."""
    for shard, digests in zip(shards, page_digests):
        planned = shard.layout.header
        header = replace(planned, stamp=planned.stamp and replace(planned.stamp, page_digests=tuple(digests)))
        with shard.data_path.open("r+b") as file:
            file.write(header.with_set_id(set_id).to_bytes())
            sync_file(file)


def _groups(layout: ShardLayout) -> _Groups:
    groups = layout.header.row_groups
    return list(zip(groups, cut(layout.spans, (group.rows for group in groups))))


def _page_contents(groups: _Groups) -> dict[int, list[Region]]:
    """The regions of work files that hold the records of each page, by page id."""
    contents: dict[int, list[Region]] = {}
    for group, spans in groups:
        for span in spans:
            contents.setdefault(group.blob_page, []).extend(span.blob_regions())
            contents.setdefault(group.raw_page, []).extend(span.raw_regions())
    return contents


def _hashed_pieces(
    regions: Iterable[Region], hasher: checksums.PageHasher
) -> Generator[memoryview, None, None]:
    for piece in pieces(regions):
        hasher.update(piece)
        yield piece


def _locations(groups: _Groups) -> Iterator[tuple[Locations, Span]]:
    for group, spans in groups:
        row, blob_offset, raw_offset = group.start_row, 0, group.raw_start
        for whole in spans:
            for start in range(0, whole.rows, _INDEX_ROWS):
                span = whole.part(start, min(start + _INDEX_ROWS, whole.rows))
                blobs, raws = span.offsets()
                yield Locations(group, row, blobs + blob_offset, raws + raw_offset), span
                row += span.rows
                blob_offset += span.blob_bytes
                raw_offset += span.raw_bytes
