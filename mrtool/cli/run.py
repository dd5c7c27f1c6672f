"""`mrtool run`."""

from typing import Any

import typer

import mrtool
from mrtool._util.display import counted, format_size
from mrtool._util.processes import describe_exit
from mrtool.cli import output
from mrtool.cli.options import argument, takes, value

# What follows the script is the script's, even if it looks like an option of ours.
CONTEXT = {"allow_interspersed_args": False, "ignore_unknown_options": True}
_SETS_SHOWN = 20


@takes(
    script=argument("SCRIPT", "A Python file, or -m and a module."),
    arguments=argument("[ARGS]...", "The script's own arguments.", default=None),
    geometry=value(
        "fit|stock", "Fit pages to each set, or use FileWriter's. Default: a small one for all sets."
    ),
)
def command(**given: Any) -> None:
    """Run a FileWriter script, unedited, on mrtool's writer.

    \b
    Example:
      mrtool run create_data.py --output_file train.mindrecord
    """
    result = mrtool.run(**given)
    for line in _summary(result):
        output.complain(line)
    # A shell reports a signal in the same way.
    raise typer.Exit(result.exit_code if result.exit_code >= 0 else 128 - result.exit_code)


def _summary(result: "mrtool.RunResult") -> list[str]:
    sets = result.sets
    lines = []
    if result.exit_code < 0:
        lines.append(f"mrtool run: the script {describe_exit(result.exit_code)}.")
    if sets:
        rows, size = sum(s.rows for s in sets), sum(s.bytes_on_disk for s in sets)
        lines.append(
            f"mrtool run: wrote {counted(len(sets), 'set')}, {counted(rows, 'row')}, {format_size(size)}."
        )
    else:
        lines.append("mrtool run: no FileWriter committed a set.")
    lines += map(_line, sets[:_SETS_SHOWN])
    if len(sets) > _SETS_SHOWN:
        lines.append(f"  and {len(sets) - _SETS_SHOWN:,} more")
    return lines + [f"  {path}: not written, since no commit() succeeded" for path in result.uncommitted]


def _line(written: "mrtool.WrittenSet") -> str:
    rows = counted(written.rows, "row") + (f" ({written.appended:,} appended)" if written.appended else "")
    return f"  {written.paths[0]}: {rows}, {counted(len(written.paths), 'shard')}, {format_size(written.bytes_on_disk)}"
