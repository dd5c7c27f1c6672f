"""`mrtool repair`."""

from typing import Any

import typer

import mrtool
from mrtool._util.display import counted
from mrtool.cli.options import group, number, pairs, switch, takes, value
from mrtool.cli.output import say, say_json
from mrtool.cli.shared import GEOMETRY, JSON, SET, output_option

_RANGES_SHOWN = 20


@takes(
    path=SET,
    output=output_option("The new set's name. It may hold {shard}."),
    stored_as=pairs("FIELD=DTYPE", "The dtype that an array field was really written in."),
    fix_shapes=switch("Turn -1 into a fixed size where all rows agree."),
    salvage=switch("Drop the rows that cannot be saved."),
    images=switch("With --salvage, also drop rows whose image does not decode."),
    overwrite=switch("Replace an earlier set of this name, but never the source."),
    as_json=JSON,
    **group(
        "Shards",
        shards=number("Write N shards. Default: as many as the source lists."),
        shard_size=value("SIZE", "Write shards of about this size."),
        **GEOMETRY,
    ),
)
def command(as_json: bool = False, **given: Any) -> None:
    """Write a corrected, compact copy of a damaged set.

    The source is left as it is. No row is dropped without --salvage, and nothing is changed on weak evidence.

    \b
    Example:
      mrtool repair old/train.mindrecord -o repaired/train.mindrecord
    """
    result = mrtool.repair(**given, progress=True)
    if as_json:
        say_json(result.to_json())
    else:
        _say_result(result)
    raise typer.Exit(0 if result.after.ok else 1)


def _say_result(result: "mrtool.RepairResult") -> None:
    from mrtool.cli.reports import say_findings
    from mrtool.inspection import report_text

    say(f"Wrote {result.after.path}: {report_text.headline(result.after)}")
    for change in result.changes:
        say(f"  {change}")
    if not result.changes and not result.given_up:
        say("  Every row was copied as it was.")
    if losses := result.given_up:
        counts = [counted(result.rows_given_up, "row")] if result.rows_given_up else []
        if shards := sum(loss.rows is None for loss in losses):
            counts.append(counted(shards, "whole shard"))
        say(f"Dropped {' and '.join(counts)}")
        for loss in losses[:_RANGES_SHOWN]:
            say(f"  {loss.shard}, {loss.describe_rows()}: {loss.reason}")
        if len(losses) > _RANGES_SHOWN:
            say(f"  and {len(losses) - _RANGES_SHOWN:,} more ranges, which --json lists")
    say(f"Inspected the new set. {report_text.tally(result.after)}.")
    say_findings(result.after.findings)
