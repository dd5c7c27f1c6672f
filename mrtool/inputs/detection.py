"""Telling the format of a file: by its content where that is certain, and otherwise by its name."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from mrtool.errors import DataError
from mrtool.inputs.blocks import TextStream
from mrtool.inputs.formats.arrow_files import ARROW_FILE_MARK, ArrowFile, ParquetFile
from mrtool.inputs.formats.csv_files import CsvFile
from mrtool.inputs.formats.excel_files import SheetStream
from mrtool.inputs.formats.json_files import looks_like_json
from mrtool.inputs.formats.json_tables import open_json
from mrtool.inputs.formats.megatron_files import MARK, MegatronFile
from mrtool.inputs.formats.numpy_files import NumpyFile
from mrtool.inputs.formats.plain_files import PlainFile
from mrtool.inputs.formats.tfrecord_files import TFRecordFile, tfrecord_compression
from mrtool.inputs.options import ReadOptions
from mrtool.inputs.records import Opened
from mrtool.inputs.streams import Stream, compression_of, suffix_of

_SUFFIXES = {
    **dict.fromkeys((".txt", ".text", ".md"), "text"),
    **dict.fromkeys((".jsonl", ".ndjson"), "jsonl"),
    **dict.fromkeys((".tsv", ".tab"), "tsv"),
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
    **dict.fromkeys((".arrow", ".arrows", ".feather", ".ipc"), "arrow"),
    **{f".{name}": name for name in ("json", "csv", "npy", "npz")},
    **dict.fromkeys((".xlsx", ".xlsm"), "xlsx"),
}
_TFRECORD_SUFFIX = re.compile(r"\.(tfrecords?|tfrec|tfr|records?)([-_]?\d.*)?")
_MARKS = {
    "parquet": re.compile(rb"PAR1[\x00-\x1f]"),
    "arrow": re.compile(ARROW_FILE_MARK + rb"\0|\xff{4}"),
    "megatron": re.compile(re.escape(MARK)),
    "npy": re.compile(rb"\x93NUMPY"),
    "npz": re.compile(rb"PK\x03\x04.{26}[^\0]{1,200}\.npy", re.DOTALL),
}
_WORKBOOK = re.compile(rb"PK\x03\x04(.*PK\x03\x04)?.{26}xl/", re.DOTALL)
_FOREIGN = {
    rb"PK\x03\x04.{26}(\[Content_Types|_rels/|docProps/|mimetype)|\xd0\xcf\x11\xe0": (
        "an office document other than a workbook in xlsx, or one with a password. Save it as xlsx, CSV or text"
    ),
    rb"PK\x03\x04|Rar!\x1a|7z\xbc\xaf|.{257}ustar[\0 ]": "an archive. Unpack it, and give the folder",
    rb"version https://git-lfs": "a Git LFS pointer, not the data. Run git lfs pull",
    rb".{4}\0{4}\{\"": "a MindRecord file. Use convert mindrecord",
}
_BINARY: dict[str, Callable[[Stream], Opened]] = {
    "parquet": ParquetFile,
    "arrow": ArrowFile,
    "megatron": MegatronFile,
    "npy": NumpyFile,
    "npz": NumpyFile,
    "tfrecord": TFRecordFile,
}


def format_by_name(path: Path) -> str | None:
    suffix = suffix_of(path)
    return "tfrecord" if _TFRECORD_SUFFIX.fullmatch(suffix) else _SUFFIXES.get(suffix)


def stream_of(path: Path, options: ReadOptions) -> Stream:
    is_tfrecord = (options.format or format_by_name(path)) == "tfrecord"
    return Stream(path, detect=tfrecord_compression if is_tfrecord else compression_of)


def open_records(
    stream: Stream, options: ReadOptions, default: str, is_one_of_many: bool = False
) -> tuple[str, Opened]:
    """The format and the file. `default` is the format of text that neither its name nor its start tells."""
    if options.format == "tfrecord":
        return options.format, TFRecordFile(stream)
    marked = next((name for name, mark in _MARKS.items() if mark.match(stream.head)), None)
    if not marked and _WORKBOOK.match(stream.head):
        as_csv = replace(options, encoding="utf-8", delimiter=",", quotes=True)
        return "xlsx", CsvFile(TextStream(SheetStream(stream, options), as_csv), as_csv, ",")
    if not marked:
        for mark, what in _FOREIGN.items():
            if re.match(mark, stream.head, re.DOTALL):
                raise DataError(f"{stream.name} is {what}.")
    named = format_by_name(Path(stream.name))
    if named == "text" and default != "text":
        # A table may be saved as .txt, in any format.
        named = None
    kind = marked or options.format or named
    if kind in _BINARY:
        return kind, _BINARY[kind](stream)
    text = TextStream(stream, options)
    is_lines = kind == "jsonl"
    # Some programs export CSV under the name of a workbook.
    if kind in (None, "xlsx"):
        kind = _format_of_text(text, options, default)
    if kind != "text" or options.document != "file":
        text.check_encoding()
    if kind == "text":
        return kind, PlainFile(text, options.document)
    if kind in ("json", "jsonl"):
        return kind, open_json(text, options, is_lines=is_lines, is_one_of_many=is_one_of_many)
    return kind, CsvFile(text, options, "\t" if kind == "tsv" else ",")


def _format_of_text(text: TextStream, options: ReadOptions, default: str) -> str:
    if looks_like_json(text.head):
        return "jsonl"
    return "csv" if options.delimiter else default
