"""Refusing what is wrong with a set beyond its names, by the rules of `inspect`."""

from __future__ import annotations

from pathlib import Path

from mrtool.dataset.reading.scan import damaged_blocks, scan
from mrtool.dataset.sets import ShardSet
from mrtool.errors import FormatError
from mrtool.format.checksums import BLOCK_SIZE
from mrtool.format.header import Header
from mrtool.format.index import index_path
from mrtool.inspection.api import inspect_set
from mrtool.relocation.job import Relocation
from mrtool.relocation.placeholders import is_placeholder_file, lists_only_itself
from mrtool.relocation.places import FoundSets, incoming

_MENDED_HERE = ("name-mismatch", "index-missing")
_PASSED_ON = ("shards-unlinked", "stale-shards")


def refuse_faults(
    found: ShardSet, source: FoundSets, job: Relocation, *, quick: bool, counts_padding: bool = False
) -> None:
    place = source.locate(found.path)
    findings = inspect_set(found, quick=quick, progress=job.progress and not quick).findings
    for finding in findings:
        # A command for the temporary stand-in of a set would be of no use.
        fix = f" Fix: {finding.fix}" if source.has_data else ""
        if finding.severity == "error" and finding.code not in _MENDED_HERE:
            message = f"{place} is not relocated ({finding.code}). {finding.message}"
            raise FormatError(source.shown(message + (fix or " Replace it from a sound copy.")), finding.code)
        if quick and (finding.code in _PASSED_ON or (counts_padding and finding.code == "oversized")):
            job.warn(source.shown(f"{place}: {finding.message}{fix}"))


def refuse_unfinished(found: ShardSet, source: FoundSets) -> None:
    """Refuse unlinked shards that a run of ours left in part, which building indexes would make look whole."""
    for shard in found.shards:
        place = source.locate(shard.path)
        if is_placeholder_file(shard):
            raise FormatError(
                f"{place} is only a placeholder: an upload or a move of its set has not finished. "
                "Run that command again.",
                "truncated",
            )
        may_be_part = lists_only_itself(shard.header) and not index_path(shard.path).exists()
        if may_be_part and source.has_data and (top := _half_published(shard.path.parent)):
            raise FormatError(
                f"{place} may be only a part of its set: a copy into {top} has not finished. "
                "Run that command again.",
                "shard-missing",
            )


def _half_published(folder: Path) -> Path | None:
    """This folder or one above it, if copies were getting their names there when a run was killed."""
    folder = folder.resolve()
    return next((top for top in (folder, *folder.parents) if incoming(top).is_half_published), None)


def damaged_ranges(path: Path, header: Header) -> list[tuple[int, int]]:
    """The stretches of a data file that fail the checksums in its header, if it has any."""
    with path.open("rb") as file:
        starts = [
            header.geometry.page_offset(page) + n * BLOCK_SIZE for page, n in damaged_blocks(file, header)
        ]
    return [(start, start + BLOCK_SIZE) for start in starts]


def check_records(path: Path, header: Header, place: str) -> None:
    """Walk all records, which checks their lengths and any checksums."""
    try:
        with path.open("rb") as file:
            for _ in scan(file, header):
                pass
    except FormatError as error:
        raise FormatError(f"{place} is damaged: {error}. Replace it from a sound copy.", error.code) from None
