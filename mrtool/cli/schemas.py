"""`mrtool schemas`."""

from typing import Annotated, Optional

import typer

from mrtool.cli import output
from mrtool.errors import UsageError


def command(
    name: Annotated[
        Optional[str], typer.Argument(metavar="[NAME]", help="The schema to print as JSON.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the list as JSON.")] = False,
) -> None:
    """List the built-in schemas, or print one to edit.

    \b
    Example:
      mrtool schemas pretrain > my-schema.json
    """
    from mrtool.model.schema_files import builtin_schemas, schemas

    documents = schemas()
    if name is None and as_json:
        output.say_json(documents)
    elif name is None:
        output.say_table([(key, document["description"]) for key, document in documents.items()])
    elif name in documents:
        for line in builtin_schemas()[name].read_text("utf-8").splitlines():
            output.say(line)
    else:
        raise UsageError(f"There is no built-in schema {name}. They are {', '.join(documents)}.")
