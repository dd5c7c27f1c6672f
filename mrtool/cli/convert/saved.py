"""The options that say how files of records were saved."""

from typing import Annotated, Optional

import typer

Encoding = Annotated[
    Optional[str],
    typer.Option("--encoding", metavar="NAME", help="Such as gbk. UTF-8 and UTF-16 are told by content."),
]
Delimiter = Annotated[
    Optional[str],
    typer.Option("--delimiter", metavar="CHAR", help="Of CSV, such as ';' or tab. Default: told by content."),
]
HeaderLine = Annotated[
    Optional[int],
    typer.Option("--header-line", metavar="N", help="The line of CSV that names the columns."),
]
NoHeader = Annotated[
    bool, typer.Option("--no-header", help="The CSV has no header; its columns are column_1, column_2, ...")
]
NoQuotes = Annotated[bool, typer.Option("--no-quotes", help="Quotation marks in CSV are ordinary text.")]
