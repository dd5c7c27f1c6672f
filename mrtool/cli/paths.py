"""`~` in the paths of a command. Windows' shells pass it on as it is, and so does any shell after `=`."""

import os
import re
from pathlib import Path
from typing import Any

from typer.core import TyperCommand

_NAMES_A_PATH = re.compile(r"\b(INPUT|PATH|SRC|DST|OUT|FILE|FOLDER)\b")


class PathCommand(TyperCommand):
    """A command in which each value whose help calls it a path may start with `~`."""

    def invoke(self, ctx: Any) -> Any:
        for parameter in self.params:
            if parameter.name in ctx.params and _NAMES_A_PATH.search(parameter.metavar or ""):
                ctx.params[parameter.name] = _at_home(ctx.params[parameter.name])
        return super().invoke(ctx)


def _at_home(value: Any) -> Any:
    if isinstance(value, (list, tuple)):
        return [_at_home(item) for item in value]
    if isinstance(value, (str, Path)) and Path(value).parts[:1] == ("~",):
        # A `Path` would drop the slash at the end, which tells a folder from a name.
        return type(value)(os.path.expanduser(value))  # noqa: PTH111
    return value
