"""`mrtool export`."""

from pathlib import Path
from typing import Annotated, Optional

import typer

import mrtool
from mrtool._util.display import counted, format_size
from mrtool.cli import output
from mrtool.cli.values import parse_names


def command(
    path: Annotated[
        Path, typer.Argument(metavar="PATH", help="A shard, its .db, the set's name, or its folder.")
    ],
    out: Annotated[
        str,
        typer.Option(
            "--output", "-o", metavar="OUT", help="A .jsonl, .jsonl.gz or .parquet file, or a folder."
        ),
    ],
    file_format: Annotated[
        Optional[str],
        typer.Option("--format", metavar="jsonl|parquet|images", help="Default: told by the output's name."),
    ] = None,
    fields: Annotated[Optional[str], typer.Option(metavar="A,B", help="Export only these fields.")] = None,
    limit: Annotated[Optional[int], typer.Option(metavar="N", help="Export the first N rows.")] = None,
    image_field: Annotated[
        Optional[str], typer.Option(metavar="FIELD", help="For a folder: the field that holds the images.")
    ] = None,
    label_field: Annotated[
        Optional[str], typer.Option(metavar="FIELD", help="For a folder: the field that holds the classes.")
    ] = None,
    save_schema: Annotated[
        Optional[Path], typer.Option(metavar="FILE", help="Write the schema too, for convert's --schema.")
    ] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace an earlier export of this name.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the result as JSON.")] = False,
) -> None:
    """Write a set as JSONL, as Parquet, or as images in a folder for each class.

    \b
    Example:
      mrtool export train.mindrecord -o train.parquet
    """
    result = mrtool.export(
        path,
        out,
        format=file_format,
        fields=parse_names(fields),
        limit=limit,
        image_field=image_field,
        label_field=label_field,
        save_schema=save_schema,
        overwrite=overwrite,
        progress=True,
    )
    if as_json:
        output.say_json(result.to_json())
    else:
        size = format_size(result.bytes_on_disk)
        output.say(f"Wrote {counted(result.rows, 'row')} to {result.path} ({size}) in {result.seconds:.1f} s")
