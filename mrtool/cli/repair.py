"""`mrtool repair`."""

from typing import Annotated, Optional

import typer

import mrtool
from mrtool._util.display import counted
from mrtool.cli.output import say, say_json
from mrtool.cli.values import parse_pairs

_RANGES_SHOWN = 20


def command(
    path: Annotated[
        str, typer.Argument(metavar="PATH", help="A shard, its .db, a name without its number, or a folder.")
    ],
    out: Annotated[
        str, typer.Option("--output", "-o", metavar="OUT", help="The new set's name. It may hold {shard}.")
    ],
    stored_as: Annotated[
        Optional[list[str]],
        typer.Option(metavar="FIELD=DTYPE", help="The dtype that an array field was really written in."),
    ] = None,
    fix_shapes: Annotated[
        bool, typer.Option("--fix-shapes", help="Turn -1 into a fixed size where all rows agree.")
    ] = False,
    salvage: Annotated[
        bool, typer.Option("--salvage", help="Give up the rows that cannot be saved.")
    ] = False,
    images: Annotated[
        bool, typer.Option("--images", help="Count images that do not decode among them.")
    ] = False,
    shards: Annotated[
        Optional[int], typer.Option(metavar="N", help="Write N shards. Default: as many as the source lists.")
    ] = None,
    shard_size: Annotated[
        Optional[str], typer.Option(metavar="SIZE", help="Write shards of about this size.")
    ] = None,
    geometry: Annotated[
        str, typer.Option(metavar="fit|stock", help="Fit page sizes to the data, or use FileWriter's.")
    ] = "fit",
    like: Annotated[
        Optional[str],
        typer.Option(metavar="FILE", help="Take this set's geometry, so that both load in one list."),
    ] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace an earlier set of this name, but never the source.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the result as JSON.")] = False,
) -> None:
    """Write a sound, compact copy of a damaged set.

    The source is left as it is. No row is given up without --salvage, and nothing is changed on weak evidence.

    \b
    Example:
      mrtool repair old/train.mindrecord -o repaired/train.mindrecord
    """
    result = mrtool.repair(
        path,
        out,
        stored_as=parse_pairs(stored_as, "--stored-as", "FIELD=DTYPE"),
        fix_shapes=fix_shapes,
        salvage=salvage,
        images=images,
        shards=shards,
        shard_size=shard_size,
        geometry=geometry,
        like=like,
        overwrite=overwrite,
        progress=True,
    )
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
        counts += [counted(n, "whole shard")] if (n := sum(loss.rows is None for loss in losses)) else []
        say(f"Gave up {' and '.join(counts)}")
        for loss in losses[:_RANGES_SHOWN]:
            say(f"  {loss.shard}, {loss.describe_rows()}: {loss.reason}")
        if len(losses) > _RANGES_SHOWN:
            say(f"  and {len(losses) - _RANGES_SHOWN:,} more ranges, which --json lists")
    say(f"Inspected the new set. {report_text.tally(result.after)}.")
    say_findings(result.after.findings)
