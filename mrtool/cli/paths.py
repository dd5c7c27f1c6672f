"""`~` and wildcards in a command's paths. Windows' shells pass them on as they are, and so does any shell after `=`."""

import os
import re
from pathlib import Path
from typing import Any

from typer.core import TyperCommand

from mrtool._util.walk import Walker, is_pattern, only_match

_NAMES_A_PATH = re.compile(r"\b(INPUT|PATH|SRC|DST|OUT|FILE|FOLDER)\b")
# The library matches the patterns of inputs and sets itself. A pattern never chooses a file to write over.
_READ_ONE_PATH = {
    "--ca-bundle", "--chat-template", "--classes", "--images", "--labels", "--root", "--schema", "--tokenizer",
}  # fmt: skip


class PathCommand(TyperCommand):
    """A command in which each value whose help calls it a path may start with `~`."""

    def invoke(self, ctx: Any) -> Any:
        for parameter in self.params:
            if parameter.name in ctx.params and _NAMES_A_PATH.search(parameter.metavar or ""):
                value = _at_home(ctx.params[parameter.name])
                ctx.params[parameter.name] = _matched(value) if parameter.opts[0] in _READ_ONE_PATH else value
        return super().invoke(ctx)


def _matched(value: Any) -> Any:
    """What matches nothing stays as it is, since it may be a name or JSON."""
    is_matched = isinstance(value, str) and is_pattern(value) and _has_match(value)
    return str(only_match(value)) if is_matched else value


def _has_match(pattern: str) -> bool:
    try:
        return bool(Walker().matches(Path(), pattern))
    except (OSError, ValueError):
        return False


def _at_home(value: Any) -> Any:
    if isinstance(value, (list, tuple)):
        return [_at_home(item) for item in value]
    if isinstance(value, (str, Path)) and Path(value).parts[:1] == ("~",):
        # A `Path` would drop the slash at the end, which tells a folder from a name.
        return type(value)(os.path.expanduser(value))  # noqa: PTH111
    return value
