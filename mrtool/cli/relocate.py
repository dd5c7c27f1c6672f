"""`mrtool relocate`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

import mrtool
from mrtool._util.display import counted, format_size
from mrtool.cli.options import argument, number, switch, takes
from mrtool.cli.output import say, say_json
from mrtool.cli.shared import BUCKET, JSON

if TYPE_CHECKING:
    from mrtool.relocation.job import RelocatedSet, RelocateResult

_DONE = {"mended": "Fixed", "copied": "Copied", "moved": "Moved", "unchanged": "Nothing to do for"}
_PLANNED = {**_DONE, "mended": "Would fix", "copied": "Would copy", "moved": "Would move"}


@takes(
    source=argument("SRC", "A set, a folder, an archive, or an obs:// or s3:// URL."),
    destination=argument(
        "DST", "A new name, a folder/, an archive or a URL. Without it, SRC is fixed in place.", default=None
    ),
    move=switch("Delete the source once the copy is verified."),
    overwrite=switch("Replace another set of the same name."),
    dry_run=switch("Check and report, but change nothing."),
    workers=number("How many parts are transferred at once. Default: 8."),
    as_json=JSON,
    **BUCKET,
)
def command(as_json: bool = False, **given: Any) -> None:
    """Rename, copy, upload, download or pack sets.

    The names inside each set are updated, so that MindSpore opens it in its new place. Files that are already
    there are skipped, so you can finish an interrupted run by running it again.

    \b
    Example:
      mrtool relocate renamed.mindrecord
      mrtool relocate train.mindrecord obs://bucket/v1/
      mrtool relocate obs://bucket/v1/ /cache/data/
      mrtool relocate train.mindrecord train.zip
    """
    result = mrtool.relocate(**given, progress=True)
    if as_json:
        say_json(result.to_json())
    else:
        _say_result(result)


def _say_result(result: "RelocateResult") -> None:
    for found in result.sets:
        say(_headline(found, result.dry_run))
        for change in found.changes:
            say(f"  {change}")
    if result.dry_run:
        say("Dry run: nothing was changed.")
    elif on_disk := [found for found in result.sets if Path(found.paths[0]).is_file()]:
        say("Open it with" if len(on_disk) == 1 else "Open them with")
        for found in on_disk:
            files = found.paths if found.unlinked else found.paths[0]
            say(f"  mindspore.dataset.MindDataset({json.dumps(files, ensure_ascii=False)})")


def _headline(found: "RelocatedSet", is_planned: bool) -> str:
    verb = (_PLANNED if is_planned else _DONE)[found.action]
    route = f"{found.source} to {found.paths[0]}" if found.action in ("copied", "moved") else found.paths[0]
    facts = counted(found.rows, "row"), counted(len(found.paths), "shard"), format_size(found.bytes_on_disk)
    return f"{verb} {route}: {', '.join(facts)}"
