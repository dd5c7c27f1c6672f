"""The logger through which the library tells of what is no error."""

import logging
from collections.abc import Sequence

from mrtool._util.display import listed

log = logging.getLogger("mrtool")

_MOST_NOTES = 20


def merged_by_file(notes: Sequence[str]) -> list[str]:
    """Each note starts with a file's name. Those that say the same name their files together, with one sample."""
    files: dict[str, list[str]] = {}
    first_said: dict[str, str] = {}
    for note in notes:
        name, _, said = note.partition(": ")
        said = first_said.setdefault(said.partition(", which gives ")[0], said)
        files.setdefault(said, []).append(name)
    merged = [f"{listed(names, 20)}: {said}" for said, names in files.items()]
    rest = dict.fromkeys(name for names in list(files.values())[_MOST_NOTES:] for name in names)
    return merged[:_MOST_NOTES] + ([f"There are notes like these on {listed(rest, 20)}."] if rest else [])
