"""`mrtool convert mindrecord`."""

from pathlib import Path
from typing import Annotated, Optional

import typer

import mrtool
from mrtool.cli.convert.shared import converts
from mrtool.cli.values import parse_names


@converts
def command(
    paths: Annotated[list[Path], typer.Argument(metavar="INPUT...", help="Sets, or folders of sets.")],
    fields: Annotated[
        Optional[str], typer.Option(metavar="A,B", help="Keep only these fields, by their old names.")
    ] = None,
) -> "mrtool.MindRecord":
    """Merge, reshard, compact, shuffle or split existing sets.

    --map NEW=OLD renames a field, and --schema gives fields other types.

    \b
    Example:
      mrtool convert mindrecord 2024.mr0 2025.mr0 -o all.mr --shards 8 --shuffle
    """
    return mrtool.MindRecord(paths, parse_names(fields))
