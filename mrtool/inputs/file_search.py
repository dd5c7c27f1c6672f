"""The files that paths, folders and globs stand for."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Callable, Container, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from mrtool._util.display import KIB, counted, listed
from mrtool._util.files import PathLike, is_paperwork, kind_of, path_list
from mrtool._util.walk import Walker, is_pattern
from mrtool.errors import DataError, UsageError
from mrtool.inputs.exclusion import Exclusion
from mrtool.inputs.saved_datasets import leftovers

STDIN = Path("-")

_WORD_LIST = re.compile(
    r"(class(es)?|categories|mapping|vocab|stop[-_]?words|id2label|(label|class)[-_]?(names|list|map|2id|index))"
    r"\.(txt|json)",
    re.IGNORECASE,
)
_LARGEST_CLASS_LIST = 64 * KIB


@dataclass
class FoundFiles:
    """Files in the order given, and in order of name within a folder or a glob."""

    files: list[Path] = field(default_factory=list)
    walker: Walker = field(default_factory=Walker)
    others: list[Path] = field(default_factory=list)
    """Files in folders that are not of a wanted kind."""
    repeats: list[Path] = field(default_factory=list)
    inert: Counter[str] = field(default_factory=Counter)
    """The number of files of each kind that are known to hold no rows, such as the caches of a saved dataset."""

    def leave_out(self, companions: Container[Path]) -> None:
        """Forget, with no note, the files that are read along with another."""
        self.files = [path for path in self.files if path not in companions]
        self.others = [path for path in self.others if path not in companions]

    @property
    def notes(self) -> list[str]:
        repeats = [f"Left out {counted(len(self.repeats), 'repeated file')}: {listed(self.repeats, 3)}."]
        return (repeats if self.repeats else []) + self.walker.link_notes


def find_files(
    inputs: PathLike | Iterable[PathLike],
    is_wanted: Callable[[Path], bool],
    kind: str,
    exclusion: Exclusion,
    *,
    or_any: bool = False,
) -> FoundFiles:
    """A folder gives its wanted files or, with `or_any`, all if it has none. `kind` names them for a message."""
    given = path_list(inputs)
    if not given or "" in given:
        raise UsageError("Give an input: a file, a folder, a glob, or - for stdin.")
    found = FoundFiles()
    seen: set[str] = set()
    for path in exclusion.among([match for name in given for match in _matches(Path(name), found)]):
        is_folder = path != STDIN and path.is_dir()
        files = exclusion.among(found.walker.files(path), path) if is_folder else []
        for file in _folder_files(path, files, is_wanted, kind, or_any, found) if is_folder else [path]:
            real = os.path.realpath(file)
            (found.repeats if real in seen else found.files).append(file)
            seen.add(real)
    unlisted = leftovers(found.files, found.others)
    found.inert.update(kind_of(path.name) for path in unlisted)
    found.inert.update("hidden" for _ in found.walker.litter)
    found.leave_out(unlisted)
    if lost := [link for link in found.walker.dead_links if is_wanted(link)]:
        raise DataError(f"{lost[0]} is a link to nothing. Put back its file, or remove the link.")
    return found


def _matches(path: Path, found: FoundFiles) -> list[Path]:
    if not (path == STDIN or is_pattern(path) or os.path.lexists(path)):
        raise DataError(f"{path} does not exist. Give a file, a folder, a glob, or - for stdin.")
    return found.walker.expand(path)


def is_word_list(file: Path) -> bool:
    """Whether a file only lists classes or words. One with a label for each sample repeats its lines."""
    if file.name.lower() not in ("label.txt", "labels.txt"):
        return bool(_WORD_LIST.fullmatch(file.name))
    if not file.is_file() or file.stat().st_size > _LARGEST_CLASS_LIST:
        return False
    lines = file.read_bytes().splitlines()
    return len(set(lines)) == len(lines)


def _folder_files(
    folder: Path,
    files: list[Path],
    is_wanted: Callable[[Path], bool],
    kind: str,
    or_any: bool,
    found: FoundFiles,
) -> list[Path]:
    if lists := set(filter(is_word_list, files if len(files) > 1 else ())):
        found.inert.update(kind_of(file.name) for file in sorted(lists))
        files = [file for file in files if file not in lists]
    data = [file for file in files if file.is_file() and not is_paperwork(file.name)]
    wanted = [file for file in data if is_wanted(file)] or (data if or_any else [])
    if not wanted:
        others = f" To read {listed((file.name for file in files), 3)}, name it as an input." if files else ""
        raise DataError(" ".join([f"{folder} holds no {kind}.{others}", *found.walker.link_notes]))
    taken = set(wanted)
    found.others += (file for file in files if file not in taken)
    return wanted
