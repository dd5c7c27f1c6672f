"""`mrtool inspect`."""

from typing import Annotated, Optional

import typer

import mrtool
from mrtool.cli import output


def command(
    paths: Annotated[
        list[str],
        typer.Argument(
            metavar="PATH...", help="A shard, its .db, a name without its number, a folder or a URL."
        ),
    ],
    quick: Annotated[
        bool, typer.Option("--quick", help="Read only headers, indexes and file sizes.")
    ] = False,
    schema: Annotated[
        Optional[str],
        typer.Option(metavar="NAME|FILE", help="Check the set against the schema that a trainer expects."),
    ] = None,
    seq_len: Annotated[
        Optional[int],
        typer.Option(metavar="N", min=1, help="The seq_len of --schema. Default: the set's own."),
    ] = None,
    mindspore: Annotated[
        bool, typer.Option("--mindspore", help="Also read the set through MindDataset, and compare.")
    ] = False,
    images: Annotated[bool, typer.Option("--images", help="Decode every image.")] = False,
    html: Annotated[
        Optional[str], typer.Option(metavar="FILE", help="Also write a page with charts and samples.")
    ] = None,
    tokenizer: Annotated[
        Optional[str],
        typer.Option(metavar="NAME|PATH", help="The tokenizer for the page's text. Default: the header's."),
    ] = None,
    endpoint: Annotated[
        Optional[str], typer.Option(metavar="URL", help="The server of obs:// and s3:// paths.")
    ] = None,
    ca_bundle: Annotated[
        Optional[str], typer.Option(metavar="FILE", help="The certificates to trust for that server.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the report as JSON.")] = False,
) -> None:
    """Measure sets, and find what is wrong with them.

    Each finding comes with its fix. The exit code is 1 if any is an error.

    \b
    Example:
      mrtool inspect train.mindrecord --html report.html
    """
    from mrtool.cli.reports import say_report, say_survey

    survey = mrtool.inspect_all(
        paths,
        quick=quick,
        schema=schema,
        seq_len=seq_len,
        mindspore=mindspore,
        images=images,
        html=html,
        tokenizer=tokenizer,
        endpoint=endpoint,
        ca_bundle=ca_bundle,
        progress=True,
    )
    is_single = len(survey.sets) == 1
    if as_json:
        output.say_json(survey.sets[0].to_json() if is_single else survey.to_json())
    elif is_single:
        say_report(survey.sets[0])
    else:
        say_survey(survey)
    if html and not as_json:
        output.say(f"Wrote {html}")
    raise typer.Exit(0 if survey.ok else 1)
