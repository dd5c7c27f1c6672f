"""The set that rows are added to: finding it, and refusing one that is not sound."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path

from mrtool._util.display import listed
from mrtool._util.shell import command
from mrtool._util.walk import entries_of
from mrtool.dataset.discovery import find_set, read_shard_file
from mrtool.dataset.names import Naming, continued_names
from mrtool.dataset.reading.data_file import DataFile
from mrtool.dataset.reading.reader import scanned
from mrtool.dataset.sets import ShardSet, check_is_whole, unreadable
from mrtool.dataset.writing.overwrites import sets_named
from mrtool.dataset.writing.spool import Span, spool_all
from mrtool.errors import FormatError, OutputError, UsageError
from mrtool.format import records
from mrtool.format.header import Header
from mrtool.format.index import IndexReader, index_path, tag_of
from mrtool.format.records import Records
from mrtool.format.trailers import index_trailer_size
from mrtool.model.metadata import Metadata
from mrtool.model.parts import in_order_of_use, role_of
from mrtool.model.ragged import Array


class OldSet:
    """The constructor checks the headers, the file sizes and the indexes of a set, but reads no row."""

    def __init__(self, found: ShardSet, naming: Naming) -> None:
        self.is_one_of_unlinked = found.unlinked and naming.path.is_file()
        """Whether one shard was named that lists only itself, and which MindSpore takes for a whole set."""
        if self.is_one_of_unlinked:
            found = ShardSet(tuple(shard for shard in found.shards if shard.path.samefile(naming.path)))
        self.paths, self.headers, self.is_unlinked = found.paths, found.checked_headers(), found.unlinked
        self.path, self.header = self.paths[0], self.headers[0]
        self.metadata = Metadata.from_json(self.header.metadata)
        self._output_name = naming.path.name
        for path, header in zip(self.paths, self.headers):
            self._check(path, header)
        with index_path(self.paths[-1]).open("rb") as file:
            self.has_hash_trailers = bool(index_trailer_size(file))

    @classmethod
    def find(cls, naming: Naming) -> OldSet | None:
        """The set that was written under this name, or that has a shard of this name."""
        if naming.path.is_file():
            return cls(find_set(naming.path), naming)
        sets = sets_named(naming) or sets_named(naming.dashed())
        if len(sets) > 1:
            names = listed(found.path for found in sets)
            raise UsageError(
                f"{naming.path} stands for {len(sets)} sets. Name the one to append to: {names}."
            )
        return cls(sets[0], naming) if sets else None

    @classmethod
    def find_any_part(cls, naming: Naming, parts: Sequence[str]) -> OldSet | None:
        """A set of this output, for a time when the parts of the input may not be known yet."""
        whole = None if naming.has_split else cls.find(naming)
        if whole and not parts:
            return whole
        others = (cls.find(naming.for_part(part)) for part in (*parts, *_likely_parts(naming)))
        return next(filter(None, others), whole)

    @property
    def rows(self) -> int:
        return sum(header.rows for header in self.headers)

    @property
    def record_bytes(self) -> list[int]:
        """The bytes of the records of each shard."""
        return [sum(page.page_size for page in header.pages) for header in self.headers]

    @property
    def has_foreign_records(self) -> bool:
        return not self.header.stamp or self.metadata.copied_from_other_writer

    def grown_paths(self, count: int) -> list[Path]:
        """The data files of the set when it has `count` shards."""
        names = continued_names([path.name for path in self.paths], self._output_name, count)
        return [self.path.with_name(name) for name in names]

    def spooled(self, place: int, stem: Path, *, with_digests: bool) -> list[Span]:
        """The records of one shard as they are. Those without checksums are decoded, which checks their form."""
        header = self.headers[place]

        def checked(stored: Records) -> tuple[Records, Array | None]:
            if header.stamp and not with_digests:
                return stored, None
            batch = records.decode(stored, header.schema, packed=header.packed)
            return stored, batch.digests() if with_digests else None

        return spool_all(stem, scanned(DataFile(self.paths[place], header), header.row_groups, checked))

    def check_unchanged(self) -> None:
        """Refuse a set that has changed. The lock does not stop a run that names the set in another way."""
        for path, header in zip(self.paths, self.headers):
            now = read_shard_file(path)
            if now is None or now.header != header:
                raise OutputError(f"{path} changed during the run, so no row was added. Run it again.")

    def _check(self, path: Path, header: Header) -> None:
        check_is_whole(path, header)
        try:
            with closing(IndexReader(index_path(path))) as index:
                name, tag = index.shard_name(), index.tag()
                ends = index.rows(header.rows - 1, header.rows + 1)
            if len(ends) != bool(header.rows) or (header.stamp and tag not in (None, tag_of(header.stamp))):
                raise FormatError("its index was made for other data", "index-mismatch")
        except FormatError as error:
            raise unreadable(path, error) from None
        names = (path.name,) if self.is_unlinked else tuple(shard.name for shard in self.paths)
        if header.shard_addresses != names or name not in (None, path.name):
            raise FormatError(
                f"The names stored in {path} are not those of the files, so MindSpore refuses the set. "
                f"Fix it first with: {command('mrtool', 'relocate', str(path))}",
                "name-mismatch",
            )
        if not os.access(path, os.W_OK):
            raise OutputError(f"{path} is read-only. Allow writing to it, or append to a copy of the set.")


def _likely_parts(naming: Naming) -> list[str]:
    """The words like `train` that stand where this output has the name of a part."""
    lead = naming.before_part

    def words(name: str) -> Iterator[str]:
        rest = name.partition(lead)[2] if lead else name
        return filter(role_of, (rest[:end] for end in range(1, len(rest) + 1)))

    return in_order_of_use({word for entry in entries_of(naming.root) for word in words(entry.name)})
