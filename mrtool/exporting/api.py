"""`mrtool.export`."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from mrtool._util.arguments import whole_number
from mrtool._util.display import listed
from mrtool._util.files import PathLike, sync_file
from mrtool._util.input_watch import InputWatch
from mrtool._util.notes import log
from mrtool._util.progress import Advance, progress_bar
from mrtool.dataset.discovery import find_set
from mrtool.dataset.reading.data_file import DataFile
from mrtool.dataset.reading.reader import read_groups
from mrtool.dataset.sets import ShardSet
from mrtool.dataset.writing.overwrites import check_spares_sets
from mrtool.dataset.writing.staging import Staging
from mrtool.errors import OutputError, UsageError
from mrtool.exporting.folders import ImageFolders, file_at_risk
from mrtool.exporting.megatron import MegatronWriter, pair_of
from mrtool.exporting.tables import write_jsonl, write_parquet
from mrtool.format.header import Header
from mrtool.format.index import index_path
from mrtool.inputs import saved_schema
from mrtool.media.coco_writer import CocoWriter
from mrtool.model.batch import Batch
from mrtool.model.metadata import Metadata
from mrtool.model.schema import Schema

FORMATS = ("jsonl", "parquet", "images", "megatron", "coco")
_ENDINGS = {
    ".jsonl": "jsonl",
    ".jsonl.gz": "jsonl",
    ".ndjson": "jsonl",
    ".parquet": "parquet",
    ".pq": "parquet",
    ".idx": "megatron",
}


@dataclass(frozen=True)
class ExportResult:
    """What was exported."""

    path: Path
    format: str
    rows: int
    bytes_on_disk: int
    schema: dict[str, dict[str, Any]]
    seconds: float
    warnings: tuple[str, ...] = ()
    documents: int | None = None
    """The sequences of Megatron files, whose `path` is their prefix."""

    def to_json(self) -> dict[str, Any]:
        return {**vars(self), "path": str(self.path), "warnings": list(self.warnings)}


def export(
    path: PathLike,
    output: PathLike,
    *,
    format: str | None = None,
    fields: Sequence[str] | None = None,
    limit: int | None = None,
    image_field: str | None = None,
    label_field: str | None = None,
    save_schema: PathLike | None = None,
    overwrite: bool = False,
    progress: bool = False,
) -> ExportResult:
    """Write the rows of a set to a `.jsonl`, `.jsonl.gz` or `.parquet` file, to a folder for each class,
    to Megatron's `.bin` and `.idx`, or to a COCO file.

    The arguments are the options of `mrtool export`.
    """
    started = time.perf_counter()
    kind = _format_of(os.fspath(output), format)
    limit = None if limit is None else whole_number(limit, "The limit", 1)
    if kind != "images" and (image_field or label_field):
        raise UsageError("--image-field and --label-field go with a folder of images as the output.")
    found, watch = find_set(path), InputWatch()
    found.watch_with(watch.add)
    headers = found.checked_headers()
    schema, metadata = _with_fields(headers[0].schema, fields), headers[0].metadata
    target, typed = Path(output), Metadata.from_json(metadata)
    schema_file = None if save_schema is None else Path(save_schema)
    folders = ImageFolders(schema, typed, image_field, label_field) if kind == "images" else None
    megatron = MegatronWriter(schema, typed) if kind == "megatron" else None
    coco = CocoWriter(schema, typed) if kind == "coco" else None
    targets = pair_of(target) if megatron else [target]
    _check_outputs(found, targets, schema_file, kind, overwrite)
    rows = sum(header.rows for header in headers)
    rows = min(rows, limit or rows)

    # A link stays, and what it leads to is replaced.
    final = targets[-1].resolve()
    with (
        Staging(final.parent, final.name) as staging,
        progress_bar("Exporting", rows, unit=" rows", show=progress) as advance,
    ):
        unfinished, spare = staging.path("export"), staging.path("export-tokens")
        staging.resume(None)
        wanted = schema.with_strings_as_bytes() if kind == "parquet" else schema
        batches = _batches(found, wanted, rows, advance, watch)
        if folders:
            folders.find_classes(_batches(found, schema, rows, lambda _rows: None, watch))
            size = folders.write(unfinished, batches, rows)
        elif megatron:
            size = megatron.write(spare, unfinished, batches)
        elif coco:
            size = coco.write(unfinished, spare, batches)
        else:
            size = _write_table(
                unfinished, batches, kind, target, saved_schema.SavedSchema(schema, metadata), headers
            )
        _check_outputs(found, targets, schema_file, kind, overwrite)
        if folders and final.is_dir() and (name := file_at_risk(final, unfinished)):
            raise OutputError(
                f"{target} holds {name}, which this export lacks or would change. Name a new folder."
            )
        if schema_file:
            saved_schema.save_schema(schema, schema_file, overwrite=overwrite)
        if megatron:
            staging.replace_together({spare: targets[0].resolve(), unfinished: final})
        else:
            staging.replace(unfinished, final)
    writer = folders or megatron or coco
    warnings = tuple(writer.warnings) if writer else ()
    for warning in warnings:
        log.warning("%s", warning)
    result = ExportResult(target, kind, rows, size, schema.to_json(), time.perf_counter() - started, warnings)
    return (
        replace(result, path=targets[0].with_suffix(""), documents=megatron.documents) if megatron else result
    )


def _write_table(
    path: Path,
    batches: Iterator[Batch],
    kind: str,
    target: Path,
    schema: saved_schema.SavedSchema,
    headers: Sequence[Header],
) -> int:
    with path.open("wb") as file:
        if kind == "parquet":
            groups = (group for header in headers for group in header.row_groups)
            sizes = ((g.blob_size + g.raw_end - g.raw_start) / g.rows for g in groups)
            write_parquet(file, batches, schema, max(sizes, default=0))
        else:
            write_jsonl(file, batches, compress=target.name.lower().endswith(".gz"))
        sync_file(file)
        return file.tell()


def _format_of(output: str, chosen: str | None) -> str:
    if output in ("", "-"):
        raise UsageError("Give the output a name. To print rows, use mrtool head.")
    if chosen is not None:
        if chosen not in FORMATS:
            raise UsageError(f"There is no format {chosen!r}. They are {listed(FORMATS)}.")
        if chosen == "megatron" and (output.endswith(("/", os.sep)) or Path(output).name in ("", "..")):
            raise UsageError(
                f"{output} is a folder. Name the files' prefix too, like {Path(output, 'corpus')}."
            )
        return chosen
    for ending, kind in _ENDINGS.items():
        if output.lower().endswith(ending):
            return kind
    if not Path(output).suffix or output.endswith(("/", os.sep)) or Path(output).is_dir():
        return "images"
    raise UsageError(
        f"The name {output} does not tell the format. End it in .jsonl or .parquet, or in / for a folder of "
        "images; or give --format, such as --format coco for boxes."
    )


def _with_fields(schema: Schema, names: Sequence[str] | None) -> Schema:
    if names is None:
        return schema
    kept = dict.fromkeys([names] if isinstance(names, str) else names)
    if not kept:
        raise UsageError(f"--fields names no field. Choose among {listed(schema.names, 20)}.")
    if unknown := [name for name in kept if name not in schema]:
        raise UsageError(f"The set has no field {unknown[0]!r}. Its fields are {listed(schema.names, 20)}.")
    index_fields = tuple(name for name in schema.index_fields or () if name in kept)
    return replace(schema, fields=tuple(schema[name] for name in kept), index_fields=index_fields)


def _check_outputs(
    found: ShardSet, targets: Sequence[Path], schema_file: Path | None, kind: str, overwrite: bool
) -> None:
    inputs = {file.resolve() for shard in found.paths for file in (shard, index_path(shard))}
    for path in filter(None, (*targets, schema_file)):
        if path.resolve() in inputs:
            raise OutputError(f"{path} belongs to the set, which is never replaced. Give another name.")
        check_spares_sets(path, "export")
    for target in targets:
        _check_free(target, kind, overwrite)
        if schema_file and target.resolve() in (schema_file.resolve(), *schema_file.resolve().parents):
            raise UsageError(f"--save-schema needs a name outside {target}.")
    if len({target.resolve().parent for target in targets}) > 1:
        raise OutputError(f"{listed(targets)} lead to different folders. Give another name.")
    if schema_file:
        _check_free(schema_file, "schema", overwrite)


def _check_free(target: Path, kind: str, overwrite: bool) -> None:
    if not target.exists():
        return
    if not (target.is_dir() if kind == "images" else target.is_file()):
        raise OutputError(
            f"{target} exists and is not a {'folder' if kind == 'images' else 'file'}. Give another name."
        )
    if kind == "images":
        if target.resolve() in (Path.cwd(), *Path.cwd().parents):
            raise OutputError(f"{target} holds the current folder. Name a new folder for the images.")
        if not any(target.iterdir()):
            return
    if not overwrite:
        raise OutputError(f"{target} exists. Give another name, or replace it with --overwrite.")


def _batches(
    found: ShardSet, schema: Schema, rows: int, advance: Advance, watch: InputWatch
) -> Iterator[Batch]:
    with watch.reading():
        for path, header in zip(found.paths, found.checked_headers()):
            for batch in read_groups(DataFile(path, header), header.row_groups, schema):
                kept = batch[:rows] if rows < len(batch) else batch
                yield kept
                advance(len(kept))
                rows -= len(kept)
                if not rows:
                    return
