"""`mrtool view`."""

from contextlib import suppress
from typing import Any

import mrtool
from mrtool.cli import output
from mrtool.cli.options import number, switch, switch_off, takes, value
from mrtool.cli.shared import SET


@takes(
    path=SET,
    port=number("The port on this machine. Default: a free one."),
    browser=switch_off("Only print the address."),
    marks=value("FILE", "Where marked rows are listed. Default: a file in the current folder."),
    schema=value("NAME|FILE", "Draw and check the rows as this trainer reads them."),
    tokenizer=value("NAME|PATH", "The tokenizer to decode with. Default: the header's."),
    images=switch("Also decode every image, to find the bad ones."),
)
def command(browser: bool = True, **given: Any) -> None:
    """Browse, search and mark the rows of sets in a browser.

    The pages are served to this machine alone, and no set is changed.

    \b
    Example:
      mrtool view train.mindrecord
    """
    with mrtool.view(**given, browser=False) as viewer, suppress(KeyboardInterrupt):
        output.say(viewer.url)
        output.complain("Open this address in a browser. Ctrl-C stops the viewer.")
        # A browser may print too, and the address must be the first line.
        if browser:
            viewer.open_browser()
        viewer.wait()
