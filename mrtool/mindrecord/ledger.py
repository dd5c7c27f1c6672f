"""What `mrtool run` and the writers in a script's processes tell each other: through variables and a folder."""

from __future__ import annotations

import json
import os
import time
from contextlib import suppress
from pathlib import Path

from mrtool.dataset.writing.written_set import WrittenSet

GEOMETRY_VARIABLE = "MRTOOL_RUN_GEOMETRY"
FOLDER_VARIABLE = "MRTOOL_RUN_LEDGER"


def chosen_geometry() -> str | None:
    return os.environ.get(GEOMETRY_VARIABLE) or None


def note_opening(path: str) -> Path | None:
    """Enter a set as not yet committed, and return the entry. Outside `mrtool run` there is none."""
    if not (folder := os.environ.get(FOLDER_VARIABLE)):
        return None
    entry = Path(folder, f"{time.time_ns()}-{os.urandom(8).hex()}")
    _write(entry, {"paths": [str(Path(path).absolute())]})
    return entry


def note_commit(entry: Path | None, written: WrittenSet) -> None:
    if entry:
        _write(entry, written.to_json())


def read_ledger(folder: Path) -> tuple[tuple[WrittenSet, ...], tuple[Path, ...]]:
    """The sets that were committed and the names of those that were not, in the order of their opening."""
    committed: dict[Path, WrittenSet] = {}
    opened = []
    for path in sorted(folder.glob("*.json")):
        entry = json.loads(path.read_bytes())
        paths = tuple(map(Path, entry["paths"]))
        if "rows" in entry:
            committed[paths[0]] = WrittenSet(
                paths, entry["rows"], entry["bytes_on_disk"], appended=entry["appended"]
            )
        else:
            opened.append(paths[0])
    return tuple(committed.values()), tuple(opened)


def _write(entry: Path, content: object) -> None:
    # A process that outlives the script finds the folder gone, which is no reason for its set to fail.
    with suppress(OSError):
        entry.write_text(json.dumps(content), "ascii")
        entry.replace(entry.with_suffix(".json"))
