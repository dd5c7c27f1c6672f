"""`mrtool convert table`."""

from pathlib import Path
from typing import Annotated, Optional

import typer

import mrtool
from mrtool.cli.convert import columns, saved
from mrtool.cli.convert.shared import converts


@converts
def command(
    paths: columns.Inputs,
    select: columns.Select = None,
    drop: columns.Drop = None,
    types: columns.Types = None,
    fill: columns.Fill = None,
    load: Annotated[
        Optional[list[str]],
        typer.Option(metavar="COLUMN", help="Store the files that this column names, as bytes."),
    ] = None,
    root: Annotated[
        Optional[Path],
        typer.Option(metavar="FOLDER", help="Where those paths start. Default: beside the table."),
    ] = None,
    save_schema: columns.SaveSchema = None,
    file_format: Annotated[
        Optional[str],
        typer.Option(
            "--format", metavar="NAME", help="csv, tsv, jsonl or json, if the file's name misleads."
        ),
    ] = None,
    encoding: saved.Encoding = None,
    delimiter: saved.Delimiter = None,
    decimal: Annotated[
        Optional[str], typer.Option(metavar=".|,", help="The decimal mark in CSV. Default: told by content.")
    ] = None,
    header_line: saved.HeaderLine = None,
    no_header: saved.NoHeader = False,
    no_quotes: saved.NoQuotes = False,
) -> "mrtool.Table":
    """CSV, TSV, JSONL, JSON, Parquet, Arrow, npy and npz.

    Without --schema, each column gets the type that holds all its values unchanged.

    \b
    Example:
      mrtool convert table reviews.csv -o reviews.mindrecord --fill 0
    """
    return mrtool.Table(
        paths,
        select=columns.names(select),
        drop=columns.names(drop),
        types=columns.types(types),
        fill=columns.fills(fill),
        load=columns.names(load),
        root=root,
        save_schema=save_schema,
        format=file_format,
        encoding=encoding,
        delimiter=delimiter,
        decimal=decimal,
        header=not no_header,
        header_line=header_line,
        quotes=not no_quotes,
    )
