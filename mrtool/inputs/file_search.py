"""The files that paths, folders and globs stand for."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Container, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from mrtool._util.display import counted, listed
from mrtool._util.files import PathLike, path_list
from mrtool._util.walk import Walker, is_pattern
from mrtool.errors import DataError, UsageError
from mrtool.inputs.saved_datasets import leftovers

STDIN = Path("-")

# What dataset hubs and their libraries put beside the data.
_PAPERWORK = re.compile(
    r"(readme|licen[cs]e)(\.\w+)?|(dataset_(infos?|dict)|state)\.json|_success|_(common_)?metadata",
    re.IGNORECASE,
)


@dataclass
class FoundFiles:
    """Files in the order given, and in order of name within a folder or a glob."""

    files: list[Path] = field(default_factory=list)
    walker: Walker = field(default_factory=Walker)
    others: list[Path] = field(default_factory=list)
    """Files in folders that are not of a wanted kind."""
    repeats: list[Path] = field(default_factory=list)
    caches: list[Path] = field(default_factory=list)
    """The files that a saved dataset does not list as its data."""

    def leave_out(self, companions: Container[Path]) -> None:
        """Forget, with no note, the files that are read along with another."""
        self.files = [path for path in self.files if path not in companions]
        self.others = [path for path in self.others if path not in companions]

    @property
    def notes(self) -> list[str]:
        kinds = (
            (self.walker.litter, "hidden or system file", ""),
            (self.others, "other file", " To read one, name it as an input."),
            (self.caches, "file", " A saved dataset has its rows in the files that its state.json lists."),
            (self.repeats, "repeated file", ""),
        )
        return [
            f"Left out {counted(len(paths), noun)}: {listed(paths, 3)}.{advice}"
            for paths, noun, advice in kinds
            if paths
        ] + self.walker.link_notes


def find_files(
    inputs: PathLike | Iterable[PathLike],
    is_wanted: Callable[[Path], bool],
    kind: str,
    *,
    or_any: bool = False,
) -> FoundFiles:
    """A folder gives its wanted files or, with `or_any`, all if it has none. `kind` names them for a message."""
    given = path_list(inputs)
    if not given or "" in given:
        raise UsageError("Give an input: a file, a folder, a glob, or - for stdin.")
    found = FoundFiles()
    seen: set[str] = set()
    for path in (match for name in given for match in _matches(Path(name), found)):
        is_folder = path != STDIN and path.is_dir()
        for file in _folder_files(path, is_wanted, kind, or_any, found) if is_folder else [path]:
            real = os.path.realpath(file)
            (found.repeats if real in seen else found.files).append(file)
            seen.add(real)
    unlisted = leftovers(found.files, found.others)
    found.caches = sorted(path for path in unlisted if not _PAPERWORK.fullmatch(path.name))
    found.leave_out(unlisted)
    if lost := [link for link in found.walker.dead_links if is_wanted(link)]:
        raise DataError(f"{lost[0]} is a link to nothing. Put back its file, or remove the link.")
    return found


def _matches(path: Path, found: FoundFiles) -> list[Path]:
    if not (path == STDIN or is_pattern(path) or os.path.lexists(path)):
        raise DataError(f"{path} does not exist. Give a file, a folder, a glob, or - for stdin.")
    return found.walker.expand(path)


def _folder_files(
    folder: Path, is_wanted: Callable[[Path], bool], kind: str, or_any: bool, found: FoundFiles
) -> list[Path]:
    files = found.walker.files(folder)
    data = [file for file in files if file.is_file() and not _PAPERWORK.fullmatch(file.name)]
    wanted = [file for file in data if is_wanted(file)] or (data if or_any else [])
    if not wanted:
        others = f" To read {listed((file.name for file in files), 3)}, name it as an input." if files else ""
        raise DataError(" ".join([f"{folder} holds no {kind}.{others}", *found.walker.link_notes]))
    taken = set(wanted)
    found.others += (file for file in files if file not in taken)
    return wanted
