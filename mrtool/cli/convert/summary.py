"""The lines that end a conversion. They fit a glance, and `--json` has the rest."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from mrtool._util.display import brief, counted, format_size, listed
from mrtool.cli.output import say, table_lines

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
_MOST_LINES = 15


@dataclass
class _Section:
    """A table whose last rows give way to one line that names them, where the summary would be too long."""

    title: Sequence[str]
    rows: Sequence[Sequence[str]] = ()
    names: Sequence[str] = ()
    head: Sequence[Sequence[str]] = ()
    room: int = 0

    def __post_init__(self) -> None:
        self.room = min(len(self.rows), _MOST_LINES)

    def lines(self) -> list[str]:
        shown = self.rows if self.room == len(self.rows) else self.rows[: self.room - 1]
        lines = table_lines([*self.head, *shown]) if shown else []
        if rest := self.names[len(shown) :]:
            lines.append(f"{'and ' if shown else ''}{listed(rest, 10)}")
        return [*self.title, *(f"  {line}" for line in lines)] if self.title else lines


def say_result(result: "ConvertResult") -> None:
    from mrtool.pipeline.result import MOST_NOTES_SHOWN

    sections = _of_preview(result, result.preview) if result.preview else _of_sets(result)
    notes = min(len(result.warnings), MOST_NOTES_SHOWN + bool(result.skipped))
    if more := len(result.warnings) - notes:
        sections.insert(-1, _Section([f"--json has {counted(more, 'more note')}."]))
    # A dry run is there to be read closely.
    room = 4 * _MOST_LINES if result.preview else _MOST_LINES - notes
    while sum(len(section.lines()) for section in sections) > room:
        if (longest := max(sections, key=lambda section: section.room)).room < 2:
            break
        longest.room -= 1
    for line in (*(line for section in sections for line in section.lines()), *result.trainer_config):
        say(line)


def _of_sets(result: "ConvertResult") -> list[_Section]:
    from mrtool.dataset.mindspore_limits import is_worth_saving, memory_line

    added = [written.appended for written in result.sets if written.appended is not None]
    done = f"Appended {counted(sum(added), 'row')}" if added else f"Wrote {counted(result.rows, 'row')}"
    checked = f". {_VERIFIED[result.verified]}" if result.verified else ""
    names = [f"{written.paths[0]} ({counted(written.rows, 'row')})" for written in result.sets]
    first = json.dumps(str(result.sets[0].paths[0]), ensure_ascii=False)
    opening = f"Open {'it' if len(names) == 1 else 'the first'} with mindspore.dataset.MindDataset({first})"
    memory = max(written.minddataset_bytes for written in result.sets)
    return [
        _Section([f"{done} in {result.seconds:.1f} s{checked}"], list(map(_set_line, result.sets)), names),
        *_understood(result),
        _Section([], [(line,) for line in result.summary], result.summary),
        _Section([memory_line(memory), opening] if is_worth_saving(memory) else [opening]),
    ]


def _set_line(written: "WrittenSet") -> tuple[str, ...]:
    first, last = written.paths[0], written.paths[-1]
    return (
        *filter(None, [written.split]),
        str(first) if first == last else f"{first} to {last.name}",
        counted(written.rows, "row") + ("" if written.appended is None else f", {written.appended:,} new"),
        format_size(written.bytes_on_disk),
        f"{format_size(written.bytes_per_sample)} per sample",
    )


def _understood(result: "ConvertResult") -> list[_Section]:
    origins = {name: f"from {origin}" for name, origin in result.origins.items()}
    fields = [
        (name, f"{field['type']} {field.get('shape', '')}".strip(), origins.get(name, ""))
        for name, field in result.schema.items()
    ]
    classes = [_classes(result.class_counts)] if result.class_counts else []
    return [_Section(["Fields"], fields, list(result.schema)), *classes, _Section(_account(result))]


def _classes(counts: "ClassTable") -> _Section:
    classes = counts.classes
    has_names = any(item.name is not None for item in classes)
    head = ("label", *(part or counts.unit for part in classes[0].counts), "name" if has_names else "")
    rows = [
        (
            str(item.label),
            *(f"{count:,}" for count in item.counts.values()),
            item.name or ("(no class)" if has_names else ""),
        )
        for item in classes
    ]
    names = [
        f"{' '.join(filter(None, [str(c.label), c.name]))} ({sum(c.counts.values()):,})" for c in classes
    ]
    return _Section([f"Classes in {counts.field}{_SCOPES[counts.scope]}"], rows, names, [head])


def _account(result: "ConvertResult") -> list[str]:
    """One line on what the input has and the set has not."""
    account = result.account
    kinds = listed(f"{kind} ({count:,})" for kind, count in Counter(result.left_out).most_common())
    excluded, columns = account["set_aside_files"], [*account["set_aside_columns"], *account["inert_columns"]]
    pieces = [f"files {kinds}"] if kinds else []
    if excluded:
        pieces.append(counted(excluded, "excluded file or folder", "excluded files or folders"))
    if columns:
        pieces.append(f"{'column' if len(columns) == 1 else 'columns'} {listed(columns)}")
    return [f"Not read: {'; '.join(pieces)}."] if pieces else []


def _of_preview(result: "ConvertResult", preview: "Preview") -> list[_Section]:
    from mrtool.dataset.mindspore_limits import memory_line

    title = [f"Dry run: nothing was written to {', '.join(map(str, preview.outputs))}"]
    if any(preview.parts):
        title.append(f"Parts: {', '.join(preview.parts)}")
    read = ["In as much of the input as was read", *(f"  {line}" for line in result.summary)]
    if result.lengths:
        read.append(f"  Lengths: {result.lengths}")
    rows = (
        "  ".join(f"{name}={brief(_flat(value))}" for name, value in row.items())
        for row in preview.first_rows
    )
    if preview.estimated_rows is None or preview.estimated_bytes is None:
        estimate = "The size cannot be estimated from the start of this input."
    else:
        count, size = counted(preview.estimated_rows, "row"), format_size(preview.estimated_bytes)
        estimate = f"Estimated from the start of the input: {count}, {size}"
    return [
        _Section(title),
        *_understood(result),
        _Section(read if result.summary else []),
        _Section(["First rows", *(f"  {row}" for row in rows), estimate]),
        _Section([memory_line(preview.minddataset_bytes)] if preview.minddataset_bytes else []),
    ]


def _flat(value: object) -> object:
    return value.reshape(-1) if getattr(value, "ndim", 0) > 1 and hasattr(value, "reshape") else value
