"""`mrtool schemas`."""

from typing import Optional

from mrtool.cli import output
from mrtool.cli.options import argument, takes
from mrtool.cli.shared import JSON
from mrtool.errors import UsageError


@takes(name=argument("[NAME]", "The schema to print as JSON.", default=None), as_json=JSON)
def command(name: Optional[str] = None, as_json: bool = False) -> None:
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
