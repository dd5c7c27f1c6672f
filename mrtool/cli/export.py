"""`mrtool export`."""

import json
from typing import Any

import mrtool
from mrtool._util.display import counted, format_size
from mrtool.cli import output
from mrtool.cli.options import names, number, switch, takes, value
from mrtool.cli.shared import JSON, SET, output_option


@takes(
    path=SET,
    output=output_option("A .jsonl, .jsonl.gz or .parquet file, a folder, or a prefix."),
    format=value("jsonl|parquet|images|megatron|coco", "The format. Default: chosen by the output's name."),
    fields=names("Export only these fields."),
    limit=number("Export the first N rows."),
    image_field=value("FIELD", "For a folder: the field that holds the images."),
    label_field=value("FIELD", "For a folder: the field that holds the classes."),
    save_schema=value("FILE", "Write the schema too, for convert's --schema."),
    overwrite=switch("Replace an earlier export of this name."),
    as_json=JSON,
)
def command(as_json: bool = False, **given: Any) -> None:
    """Write a set as JSONL, Parquet, images, Megatron or COCO files.

    \b
    Examples:
      mrtool export train.mindrecord -o train.parquet
      mrtool export wiki.mindrecord -o wiki --format megatron
      mrtool export val.mindrecord -o val.json --format coco
    """
    result = mrtool.export(**given, progress=True)
    if as_json:
        output.say_json(result.to_json())
    else:
        size = format_size(result.bytes_on_disk)
        output.say(f"Wrote {counted(result.rows, 'row')} to {result.path} ({size}) in {result.seconds:.1f} s")
        if result.documents:
            output.say(
                f"Its .bin and .idx hold {counted(result.documents, 'document')}. In MindFormers' YAML:"
            )
            output.say(
                f"  data_path: {json.dumps(['1', result.path.absolute().as_posix()], ensure_ascii=False)}"
            )
