"""`mrtool inspect`."""

from typing import Any

import typer

import mrtool
from mrtool.cli import output
from mrtool.cli.options import argument, number, switch, takes, value
from mrtool.cli.shared import BUCKET, JSON


@takes(
    paths=argument("PATH...", "A shard, its .db, a name without its number, a folder or a URL."),
    quick=switch("Read only headers, indexes and file sizes."),
    schema=value("NAME|FILE", "Check fields, values and file names against what a trainer expects."),
    seq_len=number("The seq_len of --schema. Default: the set's own."),
    duplicates=switch("Find samples that occur twice, within a set or across sets."),
    mindspore=switch("Also read the set through MindDataset, and compare."),
    images=switch("Decode every image, and give their sizes and each channel's mean and deviation."),
    html=value("FILE", "Also write a page with charts and samples."),
    tokenizer=value("NAME|PATH", "The model's tokenizer, for --schema and --html. Default: the header's."),
    as_json=JSON,
    **BUCKET,
)
def command(as_json: bool = False, **given: Any) -> None:
    """Measure sets, and find what is wrong with them.

    Each finding comes with its fix. The exit code is 1 if any is an error.

    \b
    Example:
      mrtool inspect data --schema mcore-sft --duplicates
      mrtool inspect train.mindrecord --html report.html
    """
    from mrtool.cli.reports import say_report, say_survey

    survey = mrtool.inspect_all(**given, progress=True)
    is_single = len(survey.sets) == 1
    if as_json:
        output.say_json(survey.sets[0].to_json() if is_single else survey.to_json())
    elif is_single:
        say_report(survey.sets[0])
    else:
        say_survey(survey)
    if "html" in given and not as_json:
        output.say(f"Wrote {given['html']}")
    raise typer.Exit(0 if survey.ok else 1)
