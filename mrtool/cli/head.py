"""`mrtool head`."""

from typing import Any

import mrtool
from mrtool.cli import output
from mrtool.cli.options import names, number, switch, takes, value
from mrtool.cli.shared import SET


@takes(
    path=SET,
    n=number("How many rows. Default: 5.", "--rows", "-n"),
    fields=names("Print only these fields."),
    decode=switch("Print token ids as text, with masked spans."),
    tokenizer=value("NAME|PATH", "The tokenizer to decode with. Default: the header's."),
)
def command(**given: Any) -> None:
    """Print the first rows of a set as JSON lines.

    \b
    Example:
      mrtool head train.mindrecord -n 3 --decode
    """
    for row in mrtool.head(**given).to_json():
        output.say_json(row, indent=None)
