"""`mrtool.repair`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from mrtool._util.display import counted
from mrtool._util.files import PathLike
from mrtool._util.input_watch import InputWatch
from mrtool._util.notes import log
from mrtool._util.progress import progress_bar
from mrtool.dataset.discovery import find_set
from mrtool.dataset.names import Naming
from mrtool.dataset.sets import ShardSet
from mrtool.dataset.writing.layout import Sharding
from mrtool.dataset.writing.overwrites import files_to_replace
from mrtool.dataset.writing.writer import Writer
from mrtool.errors import DataError, OutputError, UsageError
from mrtool.format.index import index_path
from mrtool.inspection.api import Checks, examine, inspect_set
from mrtool.inspection.measurements import Facts, measure_files
from mrtool.inspection.tolerant_scan import Loss, add_loss
from mrtool.model.casts import BadValue, cast_rows
from mrtool.model.metadata import Metadata
from mrtool.model.schema import Schema
from mrtool.repairing import decisions
from mrtool.repairing.mender import Mended, Mender
from mrtool.repairing.new_schema import new_schema
from mrtool.repairing.result import RepairResult, field_changes, file_changes
from mrtool.storage.urls import is_remote

_MOST_RANGES = 100_000


def repair(
    path: PathLike,
    output: PathLike,
    *,
    stored_as: Mapping[str, str] | None = None,
    fix_shapes: bool = False,
    salvage: bool = False,
    images: bool = False,
    shards: int | None = None,
    shard_size: int | str | None = None,
    geometry: str = "fit",
    like: PathLike | None = None,
    overwrite: bool = False,
    progress: bool = False,
) -> RepairResult:
    """Write a sound, compact, linked copy of a set, and inspect it. The source is only read.

    The arguments are the options of `mrtool repair`. Where the evidence is weak, or rows would be lost without
    `salvage`, it raises `DataError` and writes nothing.
    """
    if is_remote(path):
        raise UsageError("A set cannot be repaired in a bucket. First download it with any OBS or S3 client.")
    naming, told = Naming.for_output(output), dict(stored_as or {})
    # Wrong options stop the run before the set is read.
    Sharding.chosen(shards, shard_size, geometry, like)
    source, watch = find_set(path), InputWatch()
    source.watch_with(watch.add)
    facts = measure_files(source)
    _check_output(naming, facts.found, overwrite=overwrite)
    if facts.schema:
        decisions.check_choices(facts.schema, told)

    before = examine(facts, Checks(images=images, progress=progress))
    decisions.check_repairable(before, has_rows=facts.schema is not None)
    assert facts.schema
    if not salvage:
        decisions.check_nothing_is_lost(before, told)
    image_fields = [found.field for found in before.findings if found.code == "bad-image" and found.field]
    mender = Mender(facts, facts.schema, decisions.choose_readings(facts, told), image_fields)
    schema = new_schema(facts, facts.schema, mender, told, fix_shapes=fix_shapes)

    if shards is None and shard_size is None:
        shards = max(1, min(len(facts.shards) + len(facts.found.missing), facts.rows))
    writer = Writer(
        output,
        schema,
        shards=shards,
        shard_size=shard_size,
        metadata=_metadata(Metadata.from_json(before.metadata), facts, told),
        geometry=geometry,
        like=like,
        overwrite=overwrite,
    )
    with writer, watch.reading():
        given_up, rows_given_up = _copy(
            mender, schema, writer, facts.rows, salvage=salvage, progress=progress
        )
    written = writer.close()
    # The writer's paths are absolute, and the user's own are shorter.
    written = replace(written, paths=tuple(naming.path.with_name(shard.name) for shard in written.paths))

    after = inspect_set(find_set(written.paths[0]), progress=progress)
    changes = (*field_changes(facts.schema, schema, mender.reread), *file_changes(before, after))
    for name in (s.name for s in facts.shards if s.readable_header and s.header_faults):
        log.warning("The header of %s was changed, so check the field names, types and class names.", name)
    return RepairResult(written, changes, rows_given_up, tuple(given_up), before, after)


def _check_output(naming: Naming, source: ShardSet, *, overwrite: bool) -> None:
    """Refuse any name that a file of the source has, or had, and an earlier output that must stay."""
    own = [shard.path for shard in (*source.shards, *source.stale)]
    files = [*own, *map(index_path, own), *(source.path.parent / name for name in source.missing)]
    folder = naming.path.parent
    for file in (*files, *(path.resolve() for path in files)):
        # Some disks take names that differ only by case for one.
        is_named = naming.folded().fits(file.name.removesuffix(".db").casefold())
        if is_named and folder.is_dir() and file.parent.is_dir() and folder.samefile(file.parent):
            raise OutputError(
                f"{naming.path} could replace {file.name}, and repair never changes its source. "
                "Give -o another name or folder."
            )
    files_to_replace(naming, overwrite=overwrite)


def _metadata(old: Metadata, facts: Facts, told: Mapping[str, str]) -> dict[str, Any]:
    confirmed = sorted({*map(str, old.confirmed_fields or ()), *told}) or old.confirmed_fields
    return replace(old, confirmed_fields=confirmed, copied_from_other_writer=not facts.was_cast).to_json()


def _copy(
    mender: Mender, schema: Schema, writer: Writer, rows: int, *, salvage: bool, progress: bool
) -> tuple[list[Loss], int]:
    """Write every row that can be kept, and return the others and their number."""
    given_up: list[Loss] = []
    count = 0
    with progress_bar("Repairing", rows, unit=" rows", show=progress) as advance:
        for item in mender:
            for loss in [item] if isinstance(item, Loss) else _write(item, schema, writer):
                if not salvage:
                    raise DataError(
                        f"{loss.shard}, {loss.describe_rows()}: {loss.reason}. Rows are dropped only with "
                        "--salvage, so nothing was written."
                    )
                count += loss.rows or 0
                if loss.rows != 0 and len(given_up) < _MOST_RANGES:
                    add_loss(given_up, loss)
            advance(len(item.kept) if isinstance(item, Mended) else item.rows or 0)
    if not writer.rows:
        reason = f" {given_up[0].shard}: {given_up[0].reason}." if given_up else ""
        raise DataError(f"Of {counted(rows, 'row')}, none can be kept, so nothing was written.{reason}")
    return given_up, count


def _write(some: Mended, schema: Schema, writer: Writer) -> Iterator[Loss]:
    """Write some rows, and yield those whose values MindSpore could not read back."""
    for cast in cast_rows(schema, some.columns):
        if isinstance(cast, BadValue):
            row = some.piece.locations.first_row + int(some.kept[cast.row])
            yield Loss(
                some.piece.shard, row, 1, "value-out-of-range", f"in field {cast.field}, {cast.reason}"
            )
        else:
            writer.write_batch(cast.columns)
