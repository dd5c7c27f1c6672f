"""`mrtool head`."""

import sys
from typing import Any

import mrtool
from mrtool.cli import output
from mrtool.cli.options import names, number, repeated, switch, takes, value
from mrtool.cli.shared import SET


@takes(
    path=SET,
    n=number("How many rows. Default: 5.", "--rows", "-n"),
    start=number("The row to start at, counted from 0."),
    where=repeated("TEST", "Only rows that pass, like label=dog or width<64; repeat it for each test."),
    find=value("TEXT", "Only rows whose strings or decoded ids hold this text, in any case."),
    numbers=switch("Add the number of each row, under the key #."),
    fields=names("Print only these fields. With --decode, the fields of ids."),
    decode=switch("Print token ids as text, with masked spans."),
    tokenizer=value("NAME|PATH", "The tokenizer to decode with. Default: the header's."),
)
def command(**given: Any) -> None:
    """Print rows of a set as JSON lines.

    On a terminal, bytes are described. In a pipe or a file, they are given whole as base64.

    \b
    Examples:
      mrtool head train.mindrecord -n 3 --decode
      mrtool head train.mindrecord --where label=dog --numbers
    """
    for row in mrtool.head(**given).to_json(describe_bytes=sys.stdout.isatty()):
        output.say_json(row, indent=None)
