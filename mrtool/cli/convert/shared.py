"""What makes a command of a kind of source, and the options that several kinds have."""

import importlib
import logging
from collections.abc import Callable, Mapping
from typing import Any

import mrtool
from mrtool._util.notes import log
from mrtool._util.shell import command
from mrtool.cli.convert.summary import say_result
from mrtool.cli.options import (
    Option,
    argument,
    group,
    names,
    number,
    pairs,
    repeated,
    switch,
    switch_off,
    takes,
    value,
)
from mrtool.cli.output import say_json
from mrtool.cli.shared import GEOMETRY, JSON, output_option
from mrtool.errors import Advice, MrtoolError

_FIRST = {
    "output": output_option("The set's name. It may hold {shard} and {split}."),
    "schema": value("NAME|FILE", "A built-in schema (see mrtool schemas) or a JSON file."),
}
_LAST = {
    "dry_run": switch("Show the schema, first rows and estimated size; write nothing."),
    "overwrite": switch("Replace an earlier set of this name."),
    "append": switch("Add the rows to the set of this name, unless an earlier run has added them."),
    **group(
        "Rows",
        columns=pairs("FIELD=COLUMN", "Fill a field from a column of another name.", "--map"),
        split=value("SHARES", "Write random parts, like train=0.9,val=0.1."),
        split_by=value("COLUMN", "Keep the rows of each patient, video or the like in one part."),
        merge_parts=switch("Put the input's own parts, such as train and test, into one set."),
        exclude=repeated("GLOB", "Leave out the files or folders that match; repeat it for each."),
        drop_duplicates=switch("Leave out rows that repeat an earlier one, under any name."),
        shuffle=switch("Shuffle the rows of the whole input."),
        seed=number("The seed of --shuffle and --split. Default: 0."),
        limit=number("Keep the first N rows; with --shuffle, N random ones."),
        on_error=value("fail|skip", "Stop at a bad record (default), or skip and count it."),
        rejects=value("FILE", "List the skipped records as JSON lines."),
    ),
    **group(
        "Shards",
        shards=number("Write N shards with equal numbers of rows."),
        shard_size=value("SIZE", "Write shards of about this size. Default: 2GiB."),
        **GEOMETRY,
    ),
    **group(
        "The run",
        workers=number("The number of processes. Default: one per core, up to 16."),
        engine=value("local|ray", "Work on this machine (default) or a Ray cluster."),
        ray_address=value("HOST:PORT", "The cluster, if not the running one."),
        append_again=switch("Like --append, but add the rows even if an earlier run has added them."),
        verify=switch("Read the output back and compare it."),
        verify_with_mindspore=switch("Like --verify, and also read it through MindDataset."),
        as_json=JSON,
    ),
}

FILES = argument("INPUT...", "Files, folders, globs, or - for stdin.")
CLASSES = value("FILE|SET|A,B", "Number the classes by a list, a label map or an earlier set.")
ENCODING = value("NAME", "The encoding of text, such as gbk. Default: detected.")
COLUMNS = {
    "select": names("Keep only these columns."),
    "drop": names("Leave out these columns."),
    "types": pairs("COLUMN=TYPE", "Use this type, or json, instead of the inferred one.", "--type"),
    "fill": pairs(
        "[COLUMN=]VALUE", "The value of every empty number, or of one column's gaps.", bare_key="*"
    ),
    "save_schema": value("FILE", "Write the schema, to edit and give to --schema."),
}
LABELS = {
    "unlabelled": value("skip|keep", 'What becomes of rows marked as unlabelled, such as "?" or -1.'),
    "trust_labels": switch("Take the labels as classes, even if they look like something else."),
}
SAVED_AS = group(
    "How the files were saved",
    format=value("NAME", "The format, such as text, jsonl, json, csv or tsv. Default: detected."),
    encoding=ENCODING,
    delimiter=value("TEXT", 'The CSV delimiter, such as ";", "::" or tab. Default: detected.'),
    header_line=number("The line of CSV that names the columns."),
    header=switch_off("The CSV has no header; its columns are column_1, column_2 and so on."),
    quotes=switch_off("Quotation marks in CSV are ordinary text."),
    sheet=value("NAME", "The sheet of a workbook that has several."),
    json_key=value("KEY", "The key of the rows in a file that is one JSON object."),
    json_form=value("FORM", "The JSON layout: records, or pandas' columns, index or split."),
)
IMAGES = group(
    "Images",
    check=value("decode|header|none", "How thoroughly each image is checked. Default: decode."),
    exif=value(
        "auto|apply|ignore|report",
        "Turn photos upright: unless their labels say otherwise (default), if in doubt too, or not.",
    ),
    max_pixels=number("Refuse images of more pixels. Default: 128000000."),
    resize=value("N|WxH", "Scale the shorter side to N, or both sides. Boxes and masks follow."),
    crop=value("N|WxH", "Keep the centre, after resizing."),
    quality=number("The quality of re-encoded JPEGs. Default: 95.", metavar="1-100"),
    white=number("Scale 16-bit grey images to 8 bits, with this value as white."),
)
KEEP = names("Also store these columns, such as file_name.")
BOXES = {
    "images": value("FOLDER|ARCHIVE", "Where the images are, if not in a usual place."),
    "classes": CLASSES,
    "keep": KEEP,
    **group(
        "Boxes",
        drop=names("Leave out the boxes of these classes."),
        max_boxes=number("Pad each image to N boxes, for a fixed shape."),
        overflow=value(
            "fail|truncate", "Stop at, or cut, the boxes past --max-boxes or the trainer's limit."
        ),
        trainer=value("NAME", "Lay out the boxes like this built-in schema, without its limits."),
        stated_size=value(
            "scale|ignore", "What to do if an annotation states another size than its image has."
        ),
    ),
    **IMAGES,
}
LISTED_BOXES = {
    "root": value("FOLDER|ARCHIVE", "Where the listed files are, if not beside the list."),
    **{name: option for name, option in BOXES.items() if name != "images"},
}
EVALUATION = switch("Make a set to score on, with its COCO file. For ssd it lacks crowds.")
# The module of each kind adds its options when it is imported.
_OPTIONS_OF: dict[str, dict[str, Option]] = {}


def converter(source: str, text: str, /, **own: Option) -> Callable[..., None]:
    """The command for the public class named `source`, with the help `text` and that class's `own` options."""

    def convert(**given: Any) -> None:
        chosen = {name: given[name] for name in given if name in own}
        shared = {name: given[name] for name in given if name not in (*own, "as_json")}

        def spell_advice(note: logging.LogRecord) -> bool:
            for advice in note.args or ():
                if isinstance(advice, Advice):
                    advice.command = _command_for(advice, source, given)
            return True

        log.addFilter(spell_advice)
        try:
            result = mrtool.convert(getattr(mrtool, source)(**chosen), **shared, progress=True)
        except MrtoolError as error:
            for advice in error.advice:
                advice.command = _command_for(advice, source, given)
            raise
        finally:
            log.removeFilter(spell_advice)
        if given.get("as_json"):
            say_json(result.to_json())
        else:
            say_result(result)

    convert.__doc__ = text
    _OPTIONS_OF[source] = {**_FIRST, **own, **_LAST}
    return takes(**_OPTIONS_OF[source])(convert)


def _command_for(advice: Advice, source: str, given: Mapping[str, Any]) -> str:
    """The user's own command with the advised changes. Another kind keeps the options that it has too."""
    first = next(name for name, option in _OPTIONS_OF[source].items() if option.is_positional)
    words = advice.inputs or _OPTIONS_OF[source][first].words_for(first, given[first])
    kind = advice.source or source
    importlib.import_module(f"mrtool.cli.convert.{kind.lower()}")
    values = dict(given)
    for name, new in advice.options.items():
        values[name] = {**given.get(name, {}), **new} if isinstance(new, Mapping) else new
    for name, chosen in sorted(values.items(), key=lambda item: item[0] != "output"):
        option = _OPTIONS_OF[kind][name] if name in advice.options else _OPTIONS_OF[kind].get(name)
        if option and not option.is_positional and chosen is not None:
            words = [*words, *option.words_for(name, chosen)]
    return command("mrtool", "convert", kind.lower(), *words)
