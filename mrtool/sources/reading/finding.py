"""The files that paths, folders and globs stand for."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from mrtool.display import counted, listed
from mrtool.errors import DataError, UsageError
from mrtool.files import PathLike, is_litter, path_list

STDIN = Path("-")

# What dataset hubs and their libraries put beside the data.
_PAPERWORK = re.compile(
    r"(readme|licen[cs]e)(\.\w+)?|(dataset_(infos?|dict)|state)\.json|_success|_(common_)?metadata",
    re.IGNORECASE,
)


@dataclass
class Found:
    """Files in the order given, and in order of name within a folder or a glob."""

    files: list[Path] = field(default_factory=list)
    litter: list[Path] = field(default_factory=list)
    others: list[Path] = field(default_factory=list)
    """Files in folders that are not of a wanted kind."""
    repeats: list[Path] = field(default_factory=list)

    @property
    def notes(self) -> list[str]:
        kinds = (
            (self.litter, "hidden or system file", ""),
            (self.others, "other file", " To read one, name it as an input."),
            (self.repeats, "repeated file", ""),
        )
        return [
            f"Left out {counted(len(paths), noun)}: {listed(paths, 3)}.{advice}"
            for paths, noun, advice in kinds
            if paths
        ]


def find_files(
    inputs: PathLike | Iterable[PathLike],
    is_wanted: Callable[[Path], bool],
    kind: str,
    *,
    or_any: bool = False,
) -> Found:
    """A folder gives its wanted files or, with `or_any`, all if it has none. `kind` names them for a message."""
    given = path_list(inputs)
    if not given or "" in given:
        raise UsageError("Give an input: a file, a folder, a glob, or - for stdin.")
    found = Found()
    seen: set[str] = set()
    for path in (match for name in given for match in _matches(Path(name), found)):
        is_folder = path != STDIN and path.is_dir()
        for file in _folder_files(path, is_wanted, kind, or_any, found) if is_folder else [path]:
            real = os.path.realpath(file)
            (found.repeats if real in seen else found.files).append(file)
            seen.add(real)
    return found


def _matches(path: Path, found: Found) -> list[Path]:
    if path == STDIN or os.path.lexists(path):
        return [path]
    if not re.search(r"[*?[]", str(path)):
        raise DataError(f"{path} does not exist. Give a file, a folder, a glob, or - for stdin.")
    matches: list[Path] = []
    for match in sorted(map(Path, glob.glob(str(path), recursive=True))):  # noqa: PTH207
        is_spurned = any(is_litter(part) for part in match.parts if part not in path.parts)
        (found.litter if is_spurned else matches).append(match)
    if not matches:
        raise DataError(f"No file matches {path}.")
    # `**` gives a folder and also all that is in it.
    folders = {match for match in matches if match.is_dir()}
    return [match for match in matches if folders.isdisjoint(match.parents)]


def _folder_files(
    folder: Path, is_wanted: Callable[[Path], bool], kind: str, or_any: bool, found: Found
) -> list[Path]:
    files = list(_walk(folder, found, ()))
    data = [file for file in files if not _PAPERWORK.fullmatch(file.name)]
    wanted = [file for file in data if is_wanted(file)] or (data if or_any else [])
    if not wanted:
        others = f" To read {listed((file.name for file in files), 3)}, name it as an input." if files else ""
        raise DataError(f"{folder} holds no {kind}.{others}")
    found.others += sorted(set(files) - set(wanted))
    return wanted


def _walk(folder: Path, found: Found, above: tuple[str, ...]) -> Iterator[Path]:
    """Links are followed, except those that lead back up."""
    real = os.path.realpath(folder)
    if real in above:
        return
    with os.scandir(folder) as listing:
        entries = sorted(listing, key=lambda entry: entry.name)
    for entry in entries:
        path = folder / entry.name
        if is_litter(entry.name):
            found.litter.append(path)
        elif entry.is_dir():
            yield from _walk(path, found, (*above, real))
        elif entry.is_file() or entry.is_symlink():
            yield path
        else:
            found.others.append(path)
