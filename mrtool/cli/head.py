"""`mrtool head`."""

from typing import Annotated, Optional

import typer

import mrtool
from mrtool.cli import output
from mrtool.cli.values import parse_names


def command(
    path: Annotated[
        str, typer.Argument(metavar="PATH", help="A shard, its .db, a name without its number, or a folder.")
    ],
    n: Annotated[int, typer.Option("--rows", "-n", metavar="N", help="How many rows.")] = 5,
    fields: Annotated[Optional[str], typer.Option(metavar="A,B", help="Print only these fields.")] = None,
    decode: Annotated[
        bool, typer.Option("--decode", help="Print token ids as text, with masked spans.")
    ] = False,
    tokenizer: Annotated[
        Optional[str],
        typer.Option(metavar="NAME|PATH", help="The tokenizer to decode with. Default: the header's."),
    ] = None,
) -> None:
    """Print the first rows of a set as JSON lines.

    \b
    Example:
      mrtool head train.mindrecord -n 3 --decode
    """
    for row in mrtool.head(path, n, fields=parse_names(fields), decode=decode, tokenizer=tokenizer).to_json():
        output.say_json(row, indent=None)
