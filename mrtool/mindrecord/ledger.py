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
_FIGURES = ("rows", "bytes_on_disk", "appended", "minddataset_bytes")


def chosen_geometry() -> str | None:
    return os.environ.get(GEOMETRY_VARIABLE) or None


class LedgerEntry:
    """This enters a set as not yet committed. Outside `mrtool run` it does nothing."""

    def __init__(self, path: str) -> None:
        self._name, self._folder = str(Path(path).absolute()), os.environ.get(FOLDER_VARIABLE)
        self._stem = f"{time.time_ns()}-{os.urandom(8).hex()}"
        self._save(None)

    def note_commit(self, written: WrittenSet) -> None:
        self._save(written.to_json())

    def _save(self, written: object) -> None:
        if self._folder:
            entry = Path(self._folder, self._stem)
            # A process that outlives the script finds the folder gone, which is no reason for its set to fail.
            with suppress(OSError):
                entry.write_text(json.dumps({"name": self._name, "written": written}), "ascii")
                entry.replace(entry.with_suffix(".json"))


def read_ledger(folder: Path) -> tuple[tuple[WrittenSet, ...], tuple[Path, ...]]:
    """The sets that were committed and the names of those that were not, in the order of their opening.

    A writer does not count if a later one has made a new set of the same name.
    """
    committed: dict[Path, WrittenSet] = {}
    uncommitted: dict[Path, None] = {}
    for path in sorted(folder.glob("*.json")):
        entry = json.loads(path.read_bytes())
        name = Path(entry["name"])
        if written := entry["written"]:
            paths = tuple(map(Path, written["paths"]))
            committed[paths[0]] = WrittenSet(paths, **{key: written[key] for key in _FIGURES})
            if not written["appended"]:
                uncommitted.pop(name, None)
        else:
            uncommitted[name] = None
    return tuple(committed.values()), tuple(uncommitted)
