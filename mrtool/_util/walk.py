"""Listing folders and matching wildcards, in the same order on every system, with nothing passed over unseen."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatch
from itertools import chain, filterfalse
from pathlib import Path
from typing import NamedTuple, Protocol, TypeVar

from mrtool._util.display import counted, listed
from mrtool._util.files import PathLike, is_litter, path_list
from mrtool._util.notes import log
from mrtool.errors import AccessError, DataError, UsageError

_WILDCARD = re.compile(r"[*?]|\[.+\]")
# Windows says this of a name that no folder can have, and Wine also of a file.
_INVALID_NAME = 123


class _Listed(Protocol):
    @property
    def folders(self) -> list[str]: ...


L = TypeVar("L", bound=_Listed)
P = TypeVar("P", str, Path)


def descend(listing_of: Callable[[str], L], top: str = "") -> Iterator[tuple[str, L]]:
    """Each folder from `top` down, before those inside it. Its name ends in `/`, unless it is empty."""
    pending = [top]
    while pending:
        folder = pending.pop()
        listing = listing_of(folder)
        yield folder, listing
        pending += [f"{folder}{name}/" for name in reversed(listing.folders)]


class FolderNames(NamedTuple):
    """The names in a folder on disk, with links followed, each kind in code-point order."""

    folders: list[str]
    files: list[str]
    dead_links: list[str]
    loops: list[str]
    """These links lead to a folder on the way down to them, or to one above that."""

    @classmethod
    def of(cls, folder: Path, top: Path) -> FolderNames:
        """`top` is where the way down began."""
        names = cls([], [], [], [])
        way: list[Path] = []
        for entry in entries_of(folder):
            if _is_dead_link(entry):
                names.dead_links.append(entry.name)
            elif not entry.is_dir():
                names.files.append(entry.name)
            else:
                way = way or _real_way(top, folder)
                real = Path(entry.path).resolve()
                is_loop = any(above.is_relative_to(real) for above in way)
                (names.loops if is_loop else names.folders).append(entry.name)
        return names


@dataclass
class Walker:
    """A walker follows links, and lists all that it leaves out. A folder that cannot be read is an error."""

    litter: list[Path] = field(default_factory=list)
    dead_links: list[Path] = field(default_factory=list)
    loops: list[Path] = field(default_factory=list)

    @property
    def link_notes(self) -> list[str]:
        kinds = (self.dead_links, "to nothing"), (self.loops, "to a folder that holds it")
        return [
            f"Left out {counted(len(links), 'link')} {kind}: {listed(links, 3)}."
            for links, kind in kinds
            if links
        ]

    def walk(self, top: Path) -> Iterator[tuple[Path, list[str]]]:
        """Each folder from `top` down, before those inside it, with the names of its files."""
        for folder, names in descend(lambda folder: self._names_in(top / folder, top)):
            yield top / folder, names.files

    def files(self, top: Path) -> list[Path]:
        """All that is below `top` and is no folder."""
        return _in_order(folder / name for folder, files in self.walk(top) for name in files)

    def expand(self, path: PathLike) -> list[Path]:
        """The matches of a pattern, at least one, or else the path itself."""
        if not is_pattern(path):
            return [Path(path)]
        known = len(self.dead_links)
        matches = self.matches(Path(), path)
        # A shell that expands the pattern would pass such a link on, as an input that is not there.
        if lost := [link for link in self.dead_links[known:] if _is_named_by(link, Path(path))]:
            raise DataError(f"{lost[0]} is a link to nothing. Put back its file, or remove the link.")
        if not matches:
            raise DataError(" ".join([f"No file matches {path}.", *self.link_notes]))
        return matches

    def matches(self, folder: Path, pattern: PathLike) -> list[Path]:
        """What matches a pattern that starts at `folder`. No match lies inside another."""
        matches = set(self._matches(folder, Path(pattern).parts))
        return _in_order(match for match in matches if matches.isdisjoint(match.parents))

    def _names_in(self, folder: Path, top: Path) -> FolderNames:
        names = FolderNames.of(folder, top)
        self.litter += [folder / name for name in sorted(filter(is_litter, chain.from_iterable(names)))]
        kept = FolderNames(*(list(filterfalse(is_litter, kind)) for kind in names))
        self.dead_links += [folder / name for name in kept.dead_links]
        self.loops += [folder / name for name in kept.loops]
        return kept

    def _matches(self, found: Path, steps: Sequence[str]) -> Iterator[Path]:
        if not steps:
            yield found
            return
        step, *rest = steps
        if not _WILDCARD.search(step):
            ways = [found / step] if _exists(found / step) else []
        elif step == "**" and found.is_dir():
            ways = [folder for folder, _ in self.walk(found)] if rest else [found]
        else:
            ways = list(self._named_like(found, step))
        for way in ways:
            yield from self._matches(way, rest)

    def _named_like(self, folder: Path, pattern: str) -> Iterator[Path]:
        for entry in entries_of(folder):
            if not fnmatch(entry.name, pattern):
                continue
            path = folder / entry.name
            if is_litter(entry.name) and not pattern.startswith("."):
                _add_once(self.litter, path)
            elif _is_dead_link(entry):
                _add_once(self.dead_links, path)
            else:
                yield path


def is_pattern(path: PathLike) -> bool:
    """Whether a path has wildcards and is not a file's real name. The shell of Windows leaves them to us."""
    return bool(_WILDCARD.search(os.fspath(path).removeprefix("\\\\?\\"))) and not os.path.lexists(path)


def all_matches(path: PathLike) -> list[Path]:
    """What a path or a pattern stands for. Links that were left out on the way are logged."""
    walker = Walker()
    matches = walker.expand(path)
    for note in walker.link_notes:
        log.warning("%s", note)
    return matches


def distinct_matches(paths: PathLike | Iterable[PathLike]) -> list[Path]:
    """What some paths and patterns stand for, each once."""
    return without_repeats(match for path in path_list(paths) for match in all_matches(path))


def without_repeats(paths: Iterable[P]) -> list[P]:
    """The first of each set of paths that lead to one place. The others are logged."""
    first: dict[str, P] = {}
    repeats = []
    for path in paths:
        if (real := os.path.realpath(path)) in first:
            repeats.append(path)
        first.setdefault(real, path)
    if repeats:
        log.warning("%s", repeats_note(repeats))
    return list(first.values())


def repeats_note(repeats: Sequence[PathLike]) -> str:
    return f"Left out {counted(len(repeats), 'repeated input')}: {listed(repeats, 3)}."


def only_match(path: PathLike) -> Path:
    """The one file or folder that a path or a pattern stands for."""
    first, *others = all_matches(path)
    if others:
        raise UsageError(f"{path} matches {listed([first, *others], 3)}. Name one of them.")
    return first


def entries_of(folder: Path) -> list[os.DirEntry[str]]:
    """What is in a folder, in code-point order. It is nothing if there is no such folder."""
    try:
        with os.scandir(folder) as entries:
            return sorted(entries, key=lambda entry: entry.name)
    except (FileNotFoundError, NotADirectoryError):
        return []
    except PermissionError:
        raise _no_access(folder) from None
    except OSError as error:
        if getattr(error, "winerror", None) == _INVALID_NAME:
            return []
        raise


def is_behind_link(folder: Path, top: Path) -> bool:
    """Whether the way from `top` down to a folder passes a link."""
    return folder.resolve() != top.resolve() / folder.relative_to(top)


def _real_way(top: Path, folder: Path) -> list[Path]:
    """Where each folder from `top` down to this one really is."""
    inner = folder.relative_to(top)
    return [(top / step).resolve() for step in (inner, *inner.parents)]


def _add_once(paths: list[Path], path: Path) -> None:
    """`**` has been through a folder before the pattern's next step looks at it."""
    if path not in paths:
        paths.append(path)


def _is_dead_link(entry: os.DirEntry[str]) -> bool:
    return entry.is_symlink() and not os.path.exists(entry.path)  # noqa: PTH110


def _is_named_by(link: Path, pattern: Path) -> bool:
    """Whether a link that was met on the way stands where a match would, and not where its folder would."""
    is_deep_enough = len(link.parts) >= len([step for step in pattern.parts if step != "**"])
    return is_deep_enough and pattern.name != "**" and fnmatch(link.name, pattern.name)


def _exists(path: Path) -> bool:
    try:
        path.lstat()
    except PermissionError:
        raise _no_access(path.parent) from None
    except (OSError, ValueError):
        return False
    return True


def _in_order(paths: Iterator[Path]) -> list[Path]:
    # Paths themselves compare without case on Windows.
    return sorted(paths, key=lambda path: path.parts)


def _no_access(folder: Path) -> AccessError:
    return AccessError(
        f"{folder} may hold data, but permission to read it is denied. Get that right, or name the other "
        "folders one by one."
    )
