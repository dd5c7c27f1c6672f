"""`mrtool diff`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import typer

import mrtool
from mrtool._util.display import counted, listed
from mrtool._util.shell import command as shell_command
from mrtool.cli.options import argument, number, switch, takes
from mrtool.cli.output import say, say_json
from mrtool.cli.shared import JSON, SET

if TYPE_CHECKING:
    from mrtool.comparison.result import DiffResult, RowDifference

_FIELDS_SHOWN = 8


@takes(
    a=argument("PATH", f"Set A. {SET.text}"),
    b=argument("PATH", "Set B."),
    any_order=switch("Let the rows come in any order."),
    n=number("How many differing rows to show. Default: 5.", "--rows", "-n"),
    as_json=JSON,
)
def command(as_json: bool = False, **given: Any) -> None:
    """Say whether two sets hold the same rows.

    Shards, geometry and writer do not matter. The exit code is 0 if schema and rows are the same, and else 1.

    \b
    Example:
      mrtool diff old/train.mindrecord new/train.mindrecord --any-order
    """
    result = mrtool.diff(**given, progress=True)
    if as_json:
        say_json(result.to_json())
    else:
        for line in _lines(result):
            say(line)
    raise typer.Exit(0 if result.same else 1)


def _lines(result: "DiffResult") -> Iterator[str]:
    yield f"A  {result.a}: {counted(result.rows_a, 'row')}"
    yield f"B  {result.b}: {counted(result.rows_b, 'row')}"
    if result.schema_differences:
        yield "The schemas differ."
    for field in result.schema_differences:
        yield f"  {field.field}: {field.a or 'missing'} in A, {field.b or 'missing'} in B"
    yield from _verdict(result)
    for difference in () if result.reordered else result.first_differences:
        yield from _row_lines(difference)
    yield from result.notes


def _verdict(result: "DiffResult") -> Iterator[str]:
    scope = f" in {listed(result.compared_fields)}" if result.schema_differences else ""
    if not result.compared_fields:
        yield "The rows have no field that can be compared."
    elif result.same_values or result.reordered:
        order = "but in another order" if result.reordered else "and in the same order"
        yield f"The {'values' if scope else 'rows'} are the same{scope}, {order}."
        if not result.same_values:
            first = result.first_differences[:1]
            since = f"They part at row {first[0].row_a:,}. " if first else ""
            yield f"{since}If the order does not matter, run:"
            yield f"  {shell_command('mrtool', 'diff', str(result.a), str(result.b), '--any-order')}"
    else:
        yield "The rows differ."
        if result.differing_rows:
            fields = listed(f"{name} in {rows:,}" for name, rows in result.differing_fields.items())
            yield f"  {counted(result.differing_rows, 'row')} with other values: {fields}"
        for name, rows in (("A", result.only_in_a), ("B", result.only_in_b)):
            if rows:
                yield f"  {counted(rows, 'row')} only in {name}{'' if result.any_order else ', at its end'}"


def _row_lines(difference: "RowDifference") -> Iterator[str]:
    one, other = difference.row_a, difference.row_b
    if one is None or other is None:
        yield f"Row {other:,} of B is not in A" if one is None else f"Row {one:,} of A is not in B"
    else:
        yield f"Row {one:,}" if one == other else f"Row {one:,} of A and row {other:,} of B"
    for value in difference.values[:_FIELDS_SHOWN]:
        if value.a is None or value.b is None:
            yield f"  {value.field}: {value.a or value.b}"
        elif value.position is None:
            yield f"  {value.field}: {value.a} in A, {value.b} in B"
        else:
            yield from (
                f"  {value.field}, from position {value.position:,}",
                f"    A  {value.a}",
                f"    B  {value.b}",
            )
    if (rest := len(difference.values) - _FIELDS_SHOWN) > 0:
        yield f"  and {counted(rest, 'more field')}, which --json lists"
