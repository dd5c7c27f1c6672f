"""The options on columns that tables and TFRecord share."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Optional

import typer

from mrtool.cli.values import parse_pairs

Inputs = Annotated[
    list[str], typer.Argument(metavar="INPUT...", help="Files, folders, globs, or - for stdin.")
]
Select = Annotated[
    Optional[list[str]], typer.Option("--select", metavar="A,B", help="Keep only these columns.")
]
Drop = Annotated[Optional[list[str]], typer.Option("--drop", metavar="A,B", help="Leave out these columns.")]
Types = Annotated[
    Optional[list[str]],
    typer.Option(
        "--type", metavar="COLUMN=TYPE", help="Use this type, or json, instead of the inferred one."
    ),
]
Fill = Annotated[
    Optional[list[str]],
    typer.Option(
        "--fill", metavar="[COLUMN=]VALUE", help="The value of every empty number, or of one column's gaps."
    ),
]
SaveSchema = Annotated[
    Optional[Path],
    typer.Option("--save-schema", metavar="FILE", help="Write the schema, to edit and give to --schema."),
]


def names(items: Optional[Iterable[str]]) -> list[str]:
    """The names in an option that is repeated, or lists them with commas."""
    return [name.strip() for item in items or () for name in item.split(",") if name.strip()]


def types(items: Optional[Iterable[str]]) -> dict[str, str]:
    return parse_pairs(items, "--type", "COLUMN=TYPE")


def fills(items: Optional[Iterable[str]]) -> dict[str, str]:
    return parse_pairs((i if "=" in i else f"*={i}" for i in items or ()), "--fill", "VALUE or COLUMN=VALUE")
