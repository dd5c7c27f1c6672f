"""What a shard's header, index and file sizes tell, without a look at its data."""

from __future__ import annotations

import os
import stat
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from mrtool.dataset.sets import ShardFile
from mrtool.errors import FormatError
from mrtool.format.header import Header
from mrtool.format.index import index_path
from mrtool.format.trailers import hash_trailer_size
from mrtool.inspection.index_check import IndexCheck
from mrtool.inspection.tolerant_scan import Loss


@dataclass
class ShardFacts:
    """One data file and its index."""

    file: ShardFile
    size: int
    index_size: int
    private_files: list[str]
    """The names of the data file and the index, if only their owner may read them."""
    header_faults: list[FormatError] = field(default_factory=list)
    index_fault: FormatError | None = None
    indexed_name: str | None = None
    """The data file's name, as its index has it."""
    quoted_fields: set[str] = field(default_factory=set)
    """The fields whose strings the index holds inside JSON quotes. Only a full inspection fills this."""
    trailer_size: int = 0
    losses: list[Loss] = field(default_factory=list)
    """The rows that could not be read. Only a full inspection fills this."""

    @property
    def name(self) -> str:
        return self.file.name

    @property
    def header(self) -> Header | None:
        return self.file.header

    @property
    def readable_header(self) -> Header | None:
        """The header, if rows can be read by it."""
        is_readable = all(fault.code == "checksum-mismatch" for fault in self.header_faults)
        return self.header if is_readable else None

    @property
    def bytes_missing(self) -> int:
        return max(self.header.data_end - self.size, 0) if self.header else 0


def measure_shard(file: ShardFile) -> ShardFacts:
    paths = (file.path, index_path(file.path))
    data_size, index_size = (path.stat().st_size if path.is_file() else 0 for path in paths)
    private = [path.name for path in paths if path.is_file() and _is_private(path)]
    facts = ShardFacts(file, data_size, index_size, private)
    header = file.header
    if header is None:
        facts.header_faults.append(file.error or FormatError("it has no header"))
        return facts
    if not header.is_intact:
        facts.header_faults.append(FormatError("its header does not match its checksum", "checksum-mismatch"))
    try:
        _ = header.schema
    except FormatError as error:
        facts.header_faults.append(error)
    with closing(IndexCheck(file.path, header)) as index:
        facts.index_fault, facts.indexed_name = index.fault, index.shard_name
    if data_size > header.data_end:
        with file.path.open("rb") as data:
            trailer = hash_trailer_size(data)
        facts.trailer_size = trailer if data_size - trailer >= header.data_end else 0
    return facts


def _is_private(path: Path) -> bool:
    return os.name == "posix" and not path.stat().st_mode & (stat.S_IRGRP | stat.S_IROTH)
