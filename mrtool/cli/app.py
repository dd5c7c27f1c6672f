"""The list of commands, and how errors become messages and exit codes."""

import atexit
import functools
import gc
import importlib
import logging
import os
import sys
import tempfile
from collections.abc import Sequence
from itertools import takewhile
from typing import Annotated, Any, Optional

import typer
from typer.core import TyperGroup

from mrtool._util.files import is_disk_full
from mrtool.cli import output
from mrtool.cli.paths import PathCommand
from mrtool.cli.streams import make_streams_safe
from mrtool.errors import MrtoolError, UsageError
from mrtool.version import __version__

COMMANDS = ("inspect", "view", "head", "diff", "repair", "relocate", "export", "run", "schemas")
KINDS = (
    "text",
    "images",
    "mnist",
    "cifar",
    "table",
    "coco",
    "voc",
    "yolo",
    "labelme",
    "boxes",
    "manifest",
    "masks",
    "tfrecord",
    "mindrecord",
)
_CONVERT_HELP = """Write data as a MindRecord set.

Choose the kind of input below. Each kind has a --help of its own, and --dry-run shows what it would write.

\b
Example:
  mrtool convert images flowers/ -o flowers.mindrecord --dry-run
"""
_INTERRUPTED = 130


class MainGroup(TyperGroup):
    def list_commands(self, ctx: Any) -> list[str]:
        """Typer lists groups last, but a new user starts with `convert`."""
        return sorted(self.commands, key=lambda name: name != "convert")


class GroupedCommand(PathCommand):
    """Its help has the few options that matter first, and the rest under titles."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        """Typer draws groups only through rich, which is slow to import."""
        groups: dict[str, list[tuple[str, str]]] = {"Arguments": [], "Options": []}
        for parameter in self.get_params(ctx):
            title = getattr(parameter, "rich_help_panel", None) or "Options"
            if parameter.param_type_name == "argument":
                title = "Arguments"
            if record := parameter.get_help_record(ctx):
                groups.setdefault(title, []).append(record)
        for title, records in groups.items():
            with formatter.section(title):
                formatter.write_dl(records)


@functools.cache
def root_command(only: Optional[str] = None) -> Any:
    """Each name above is a module that has a function `command`. With `only`, the others are not loaded."""
    app = typer.Typer(
        cls=MainGroup,
        no_args_is_help=True,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    )
    app.callback()(_options)
    convert = typer.Typer(no_args_is_help=True, rich_markup_mode=None, help=_CONVERT_HELP)
    app.add_typer(convert, name="convert")
    for group, package, names in ((app, "mrtool.cli", COMMANDS), (convert, "mrtool.cli.convert", KINDS)):
        for name in names:
            if only not in (None, name):
                continue
            module = importlib.import_module(f"{package}.{name}")
            settings = getattr(module, "CONTEXT", None)
            group.command(name, cls=GroupedCommand, context_settings=settings)(module.command)
    return typer.main.get_command(app)


def _command_named(words: Sequence[str]) -> Optional[str]:
    first, second, *_ = (*words, "", "")
    if first == "convert":
        return second if second in KINDS else None
    return first if first in COMMANDS else None


def _print_version(wanted: bool) -> None:
    if wanted:
        output.say(f"mrtool {__version__}")
        raise typer.Exit


def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
    debug: Annotated[
        bool, typer.Option("--debug", help="Show a traceback on errors. Allowed anywhere.")
    ] = False,
) -> None:
    """Convert, inspect, repair and move MindRecord datasets.

    \b
    Example:
      mrtool convert images flowers/ -o flowers.mindrecord
      mrtool inspect flowers.mindrecord
      mrtool relocate flowers.mindrecord obs://bucket/v1/
    """


def main(arguments: Optional[Sequence[str]] = None) -> int:
    """Run a command, and return 0, 1 for a fault in the data or the environment, or 2 for wrong usage."""
    given = list(sys.argv[1:] if arguments is None else arguments)
    own = list(takewhile({"--debug", "run"}.__contains__, given))
    # A script's arguments and its environment are not ours to change.
    if "run" not in own:
        own = given
        # Nothing here multiplies matrices, and NumPy starts sooner without a thread for each core.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if arguments is None:
        make_streams_safe()
        _collect_garbage_seldom()
    handler = output.WarningHandler()
    logging.getLogger("mrtool").addHandler(handler)
    words = [word for word in own if word != "--debug"] + given[len(own) :]
    try:
        root_command(_command_named(words))(words, prog_name="mrtool")
    except SystemExit as done:
        return int(done.code or 0)
    except KeyboardInterrupt:
        return _INTERRUPTED
    except Exception as error:
        if "--debug" in own:
            raise
        message, *ways = error.lines() if isinstance(error, MrtoolError) else [_explain(error)]
        for line in (f"error: {message}", *ways):
            output.complain(line)
        return 2 if isinstance(error, UsageError) else 1
    finally:
        logging.getLogger("mrtool").removeHandler(handler)
    return 0


def _collect_garbage_seldom() -> None:
    """Collections during imports and at the exit slow a quick command. Call this only in mrtool's own process."""
    gc.set_threshold(20_000)
    atexit.register(gc.freeze)


def _explain(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        has_path = isinstance(error.filename, (str, bytes, os.PathLike))
        place = f"{os.fsdecode(error.filename)}: " if has_path else ""
        is_temporary = has_path and error.filename == tempfile.tempdir
        remedy = "set TMPDIR to a folder on another disk" if is_temporary else "write to another disk"
        advice = f" Make room, or {remedy}." if is_disk_full(error) else ""
        return f"{place}{error.strerror}.{advice}"
    if isinstance(error, MemoryError):
        return "There is not enough memory. Try fewer --workers."
    return f"{type(error).__name__}: {error}. This is a bug in mrtool; --debug shows where."
