"""The options that every kind of conversion takes."""

import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any, Optional

import typer

import mrtool
from mrtool.cli import output
from mrtool.cli.convert.summary import say_result
from mrtool.cli.values import parse_pairs

if TYPE_CHECKING:
    from mrtool.pipeline.contract import Source


def _option(name: str, metavar: Optional[str], text: str, *aliases: str) -> Any:
    return typer.Option(name, *aliases, metavar=metavar, help=text, show_default=False)


def _convert(
    source: "Source",
    *,
    out: Annotated[str, _option("--output", "OUT", "The set's name. It may hold {shard} and {split}.", "-o")],
    schema: Annotated[
        Optional[str],
        _option("--schema", "NAME|FILE", "A built-in schema (see mrtool schemas) or a JSON file."),
    ] = None,
    columns: Annotated[
        Optional[list[str]], _option("--map", "FIELD=COLUMN", "Fill a field from a column of another name.")
    ] = None,
    shards: Annotated[Optional[int], _option("--shards", "N", "Write N shards of equal rows.")] = None,
    shard_size: Annotated[
        Optional[str], _option("--shard-size", "SIZE", "Write shards of about this size. Default: 2GiB.")
    ] = None,
    geometry: Annotated[
        str, _option("--geometry", "fit|stock", "Fit page sizes to the data (default), or use FileWriter's.")
    ] = "fit",
    like: Annotated[
        Optional[str], _option("--like", "FILE", "Take this set's geometry, so that both load in one list.")
    ] = None,
    limit: Annotated[
        Optional[int], _option("--limit", "N", "Keep the first N rows; with --shuffle, N random ones.")
    ] = None,
    shuffle: Annotated[bool, _option("--shuffle", None, "Shuffle the rows of the whole input.")] = False,
    seed: Annotated[int, _option("--seed", "N", "The seed of --shuffle and --split. Default: 0.")] = 0,
    split: Annotated[
        Optional[str], _option("--split", "SHARES", "Write random parts, like train=0.9,val=0.1.")
    ] = None,
    on_error: Annotated[
        str, _option("--on-error", "fail|skip", "Stop at a bad record (default), or skip and count it.")
    ] = "fail",
    rejects: Annotated[
        Optional[str], _option("--rejects", "FILE", "List the skipped records as JSON lines.")
    ] = None,
    workers: Annotated[
        Optional[int], _option("--workers", "N", "Processes. Default: one a core, up to 16.")
    ] = None,
    engine: Annotated[
        str, _option("--engine", "local|ray", "Work on this machine (default) or a Ray cluster.")
    ] = "local",
    ray_address: Annotated[
        Optional[str], _option("--ray-address", "HOST:PORT", "The cluster, if not the running one.")
    ] = None,
    verify: Annotated[bool, _option("--verify", None, "Read the output back and compare it.")] = False,
    verify_with_mindspore: Annotated[
        bool, _option("--verify-with-mindspore", None, "Do that through MindDataset too.")
    ] = False,
    overwrite: Annotated[bool, _option("--overwrite", None, "Replace an earlier set of this name.")] = False,
    dry_run: Annotated[
        bool, _option("--dry-run", None, "Show the schema, first rows and estimated size; write nothing.")
    ] = False,
    as_json: Annotated[bool, _option("--json", None, "Print the result as JSON.")] = False,
) -> None:
    result = mrtool.convert(
        source,
        out,
        schema=schema,
        columns=parse_pairs(columns, "--map", "FIELD=COLUMN"),
        shards=shards,
        shard_size=shard_size,
        geometry=geometry,
        like=like,
        limit=limit,
        shuffle=shuffle,
        seed=seed,
        split=split,
        on_error=on_error,
        rejects=rejects,
        workers=workers,
        engine=engine,
        ray_address=ray_address,
        verify=verify,
        verify_with_mindspore=verify_with_mindspore,
        overwrite=overwrite,
        dry_run=dry_run,
        progress=True,
    )
    if as_json:
        output.say_json(result.to_json())
    else:
        say_result(result)


def converts(make_source: Callable[..., "Source"]) -> Callable[..., None]:
    """Make a command of a function that turns its own options into a source."""
    own = inspect.signature(make_source).parameters
    _, out, *shared = inspect.signature(_convert).parameters.values()

    def command(**options: Any) -> None:
        _convert(make_source(**{name: options.pop(name) for name in own}), **options)

    parameters = [
        parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in (out, *own.values(), *shared)
    ]
    command.__doc__ = make_source.__doc__
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return command
