"""The lines that end a conversion."""

import json
from collections import Counter
from typing import TYPE_CHECKING

from mrtool._util.display import brief, counted, format_size, listed
from mrtool.cli.output import say, say_table

if TYPE_CHECKING:
    from mrtool import ConvertResult, Preview, WrittenSet
    from mrtool.pipeline.result import ClassTable

_VERIFIED = {
    "mrtool": "Every row was read back as given.",
    "mindspore": "MindDataset read every row back as given.",
}
_SCOPES = {
    "output": "",
    "appended": ", counted in the new rows",
    "input": ", counted in the input",
    "start": ", counted in the start of the input only",
}
# The classes of Pascal VOC and their background fit.
_MOST_CLASSES_SHOWN = 24


def say_result(result: "ConvertResult") -> None:
    if result.preview:
        _say_preview(result, result.preview)
        return
    added = [written.appended for written in result.sets if written.appended is not None]
    done = f"Appended {counted(sum(added), 'row')}" if added else f"Wrote {counted(result.rows, 'row')}"
    say(f"{done} in {result.seconds:.1f} s")
    say_table([_set_line(written) for written in result.sets], indent="  ")
    _say_understood(result)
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
        *filter(None, [written.split]),
        str(first) if first == last else f"{first} to {last.name}",
        counted(written.rows, "row") + ("" if written.appended is None else f", {written.appended:,} new"),
        format_size(written.bytes_on_disk),
        f"{format_size(written.bytes_per_sample)} per sample",
    )


def _say_understood(result: "ConvertResult") -> None:
    say("Fields")
    origins = {name: f"from {origin}" for name, origin in result.origins.items()}
    fields = result.schema.items()
    say_table(
        [(name, f"{f['type']} {f.get('shape', '')}".strip(), origins.get(name, "")) for name, f in fields],
        "  ",
    )
    if result.class_counts:
        _say_classes(result.class_counts)
    if kinds := Counter(result.left_out).most_common():
        say(f"Files that were not read: {listed(f'{kind} ({count:,})' for kind, count in kinds)}")


def _say_classes(counts: "ClassTable") -> None:
    classes = counts.classes
    shown = classes if len(classes) <= _MOST_CLASSES_SHOWN else classes[: _MOST_CLASSES_SHOWN // 3]
    say(f"Classes in {counts.field}{_SCOPES[counts.scope]}")
    has_names = any(item.name is not None for item in classes)
    head = ("label", *(part or counts.unit for part in classes[0].counts), "name" if has_names else "")
    lines = [
        (
            str(item.label),
            *(f"{count:,}" for count in item.counts.values()),
            item.name or "(no class)" * has_names,
        )
        for item in shown
    ]
    say_table([head, *lines], indent="  ")
    if totals := [sum(item.counts.values()) for item in classes[len(shown) :]]:
        span = " to ".join(f"{total:,}" for total in sorted({min(totals), max(totals)}))
        say(f"  and {len(totals):,} more, with {span} {counts.unit} each. --json lists all.")


def _say_preview(result: "ConvertResult", preview: "Preview") -> None:
    say(f"Dry run: nothing was written to {', '.join(map(str, preview.outputs))}")
    if any(preview.parts):
        say(f"Parts: {', '.join(preview.parts)}")
    _say_understood(result)
    if result.summary:
        say("In as much of the input as was read")
        say_table([(line,) for line in result.summary], indent="  ")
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
