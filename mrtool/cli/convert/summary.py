"""The lines that end a conversion."""

import json
from typing import TYPE_CHECKING

from mrtool._util.display import brief, counted, format_size
from mrtool.cli.output import say, say_table

if TYPE_CHECKING:
    from mrtool import ConvertResult, Preview, WrittenSet

_VERIFIED = {
    "mrtool": "Every row was read back as given.",
    "mindspore": "MindDataset read every row back as given.",
}


def say_result(result: "ConvertResult") -> None:
    if result.preview:
        _say_preview(result, result.preview)
        return
    say(f"Wrote {counted(result.rows, 'row')} in {result.seconds:.1f} s")
    say_table([_set_line(written) for written in result.sets], indent="  ")
    _say_fields(result)
    for line in result.summary:
        say(line)
    if result.verified:
        say(_VERIFIED[result.verified])
    say("Open it with" if len(result.sets) == 1 else "Open them with")
    for written in result.sets:
        say(f"  mindspore.dataset.MindDataset({json.dumps(str(written.paths[0]), ensure_ascii=False)})")
    for line in result.trainer_config:
        say(line)


def _set_line(written: "WrittenSet") -> tuple[str, ...]:
    first, last = written.paths[0], written.paths[-1]
    return (
        str(first) if first == last else f"{first} to {last.name}",
        counted(written.rows, "row"),
        format_size(written.bytes_on_disk),
        f"{format_size(written.bytes_per_sample)} a sample",
    )


def _say_fields(result: "ConvertResult") -> None:
    say("Fields")
    say_table([(name, f"{f['type']} {f.get('shape', '')}") for name, f in result.schema.items()], indent="  ")


def _say_preview(result: "ConvertResult", preview: "Preview") -> None:
    say(f"Dry run: nothing was written to {', '.join(map(str, preview.outputs))}")
    _say_fields(result)
    say("First rows")
    for row in preview.first_rows:
        say("  " + "  ".join(f"{name}={brief(_flat(value))}" for name, value in row.items()))
    if preview.estimated_rows is None or preview.estimated_bytes is None:
        say("The size cannot be estimated from the start of this input.")
    else:
        rows, size = counted(preview.estimated_rows, "row"), format_size(preview.estimated_bytes)
        say(f"Estimated from the start of the input: {rows}, {size}")


def _flat(value: object) -> object:
    return value.reshape(-1) if getattr(value, "ndim", 0) > 1 and hasattr(value, "reshape") else value
