"""Files by name, in a folder or an archive alike."""

from __future__ import annotations

import os
import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import filterfalse
from pathlib import Path
from typing import NamedTuple, Protocol
from weakref import WeakKeyDictionary

from mrtool._util.display import MIB, format_size
from mrtool._util.files import PathLike, is_litter
from mrtool._util.text import UNDECODED, ShortTexts, decode
from mrtool._util.walk import FolderNames, descend
from mrtool.errors import DataError
from mrtool.inputs.exclusion import Exclusion

MAX_FILE_BYTES = 256 * MIB
IMAGE_SUFFIXES = (
    ".jpg", ".png", ".jpeg", ".jpe", ".jfif", ".bmp", ".tif", ".tiff", ".ppm", ".pgm", ".pbm", ".pnm", ".gif",
    ".webp", ".avif", ".jp2", ".j2k", ".heic", ".heif", ".qoi", ".pcx", ".tga",
)  # fmt: skip

# All folders share this room, since a run may have thousands of them as its inputs.
_MOST_KEPT_NAMES = 64_000
_kept_names: WeakKeyDictionary[Folder, int] = WeakKeyDictionary()
_NO_OTHERS = ShortTexts()
_WORK_FOLDER_SUFFIX = ".mrtool.db"
# Without the last, opening a named pipe would wait for a writer.
_OPEN_FLAGS = os.O_RDONLY | getattr(os, "O_BINARY", 0) | getattr(os, "O_NONBLOCK", 0)

Fetch = Callable[[], bytes]
"""It gives the content of one file in any process, or raises `UnreadableError`."""


class UnreadableError(Exception):
    """A file cannot be read. The message is a clause with no full stop."""


class Listing(NamedTuple):
    """The names in one folder, each kind in code-point order."""

    folders: list[str]
    files: list[str]
    litter_folders: list[str]
    litter_files: int

    @classmethod
    def of(cls, folders: Iterable[str], files: list[str]) -> Listing:
        folders = sorted(folders, key=readable)
        kept = list(filterfalse(is_litter, files))
        kept.sort(key=None if all(map(str.isascii, kept)) else readable)
        litter = [name for name in folders if is_litter(name)]
        return cls([name for name in folders if not is_litter(name)], kept, litter, len(files) - len(kept))

    @property
    def litter(self) -> int:
        return len(self.litter_folders) + self.litter_files


class Tree(Protocol):
    """Names have `/` between their parts. A folder's name ends in one, and the top is the empty name."""

    path: Path
    exclusion: Exclusion
    """Listings lack what this sets aside."""

    def listing(self, folder: str) -> Listing: ...

    def readable(self, name: str) -> str:
        """A name as it is stored and shown."""

    def size_of(self, name: str) -> int | None:
        """The size of a file, or None if there is no such file."""

    def fetch(self, name: str) -> Fetch: ...

    def inputs(self, names: Iterable[str]) -> Iterable[PathLike]:
        """The files on disk that hold these."""


class Folder:
    """A tree on disk. Links are followed, as ImageFolderDataset follows them."""

    def __init__(self, path: Path) -> None:
        self.path, self.exclusion = path, Exclusion()
        self._start = os.path.join(path, "")  # noqa: PTH118
        self._names = ShortTexts()
        self._listings: dict[str, Listing] = {}

    def listing(self, folder: str) -> Listing:
        """A plan goes through a folder several times, so listings are kept while there is room."""
        if folder in self._listings:
            return self._listings[folder]
        listing = self._list(folder)
        names = 1 + len(listing.folders) + len(listing.files)
        if names + sum(_kept_names.values()) <= _MOST_KEPT_NAMES:
            self._listings[folder] = listing
            _kept_names[self] = _kept_names.get(self, 0) + names
        return listing

    def _list(self, folder: str) -> Listing:
        path = self.path / folder
        # An annotation may name a folder by its absolute path.
        found = FolderNames.of(path, self.path if path.is_relative_to(self.path) else path)
        if loop := next(filterfalse(is_litter, found.loops), None):
            raise DataError(
                f"{path / loop} is a link to a folder that holds it, which has no end. Remove the link."
            )
        folders = [name for name in found.folders + found.loops if not name.endswith(_WORK_FOLDER_SUFFIX)]
        # A dead link counts as a file, so that the missing image is reported.
        files = found.files + found.dead_links
        if not self._names.has_gbk and (names := list(filter(UNDECODED.search, folders + files))):
            self._names = ShortTexts.of(map(os.fsencode, names), f"The names in {self.path}")
        return Listing.of(*(self.exclusion.kept(self.path, folder, names) for names in (folders, files)))

    def readable(self, name: str) -> str:
        return readable(name, self._names)

    def size_of(self, name: str) -> int | None:
        with suppress(OSError, ValueError):
            status = os.stat(self._path_of(name))  # noqa: PTH116
            return status.st_size if stat.S_ISREG(status.st_mode) else None
        return None

    def fetch(self, name: str) -> Fetch:
        return partial(read_file, self._path_of(name))

    def inputs(self, names: Iterable[str]) -> Iterable[PathLike]:
        return map(self._path_of, names)

    def _path_of(self, name: str) -> str:
        # A `Path` for each of a million files would take longer than reading a small one.
        if name.startswith(("/", "\\")) or ":" in name:
            return os.path.join(self._start, name)  # noqa: PTH118
        return self._start + name


def readable(name: str, others: ShortTexts = _NO_OTHERS) -> str:
    """A path as text. Unpacking leaves names in GBK on the disk, perhaps among others in UTF-8."""
    if name.isascii() or not (others.has_gbk or UNDECODED.search(name)):
        return name
    with suppress(UnicodeError):
        return others.name(name.encode(errors="surrogateescape"))
    return name


def walk(tree: Tree, top: str) -> Iterator[tuple[str, Listing]]:
    """Each folder from `top` down, before those inside it. Litter is not entered."""
    return descend(tree.listing, top)


def files_below(tree: Tree, top: str = "") -> Iterator[str]:
    """The whole name of each file from `top` down."""
    return (folder + name for folder, listing in walk(tree, top) for name in listing.files)


def images_in(tree: Tree, folder: str) -> list[str]:
    return list(filter(has_image_suffix, tree.listing(folder).files))


def is_output_folder(path: Path) -> bool:
    """Whether a folder holds no image, but a MindRecord set or the work on one."""
    pending, has_set = [path], False
    while pending:
        with os.scandir(pending.pop()) as entries:
            for entry in entries:
                if has_image_suffix(entry.name):
                    return False
                if entry.name.endswith(".db"):
                    has_set |= entry.name.endswith(_WORK_FOLDER_SUFFIX) or Path(entry.path[:-3]).is_file()
                elif entry.is_dir(follow_symlinks=False):
                    pending.append(Path(entry.path))
    return has_set


def content_of(tree: Tree, name: str) -> bytes:
    """A file without which the whole input is of no use."""
    try:
        return tree.fetch(name)()
    except UnreadableError as error:
        raise DataError(f"{tree.path / name}: {error}.") from None


def text_of(tree: Tree, name: str) -> str:
    """The text of such a file, in Unicode or GBK."""
    return decode(content_of(tree, name), tree.path / name)


def shown_path(tree: Tree, name: str) -> str:
    """The path of a file for a message. It is made for each sample, so a `Path` would take too long."""
    return os.path.normpath(os.path.join(tree.path, name))  # noqa: PTH118


def folder_of(name: str) -> str:
    """`a/b/` for `a/b/c.jpg`."""
    return name[: name.rfind("/") + 1]


def last_name(name: str) -> str:
    """`c.jpg` for `a/b/c.jpg`."""
    return name.rpartition("/")[2]


def stem_of(name: str) -> str:
    """`c` for `a/b/c.jpg`. Files are paired by it, so it is text even if the name is in GBK."""
    return readable(last_name(name)).rpartition(".")[0]


def is_jpeg(name: str) -> bool:
    return name.lower().endswith((".jpg", ".jpeg"))


def has_image_suffix(name: str) -> bool:
    return name.lower().endswith(IMAGE_SUFFIXES)


def check_size(size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise UnreadableError(f"it is {format_size(size)}, over the limit of {format_size(MAX_FILE_BYTES)}")


def read_file(path: str) -> bytes:
    """A file is read with the fewest system calls, which decide the speed on small images."""
    try:
        descriptor = os.open(path, _OPEN_FLAGS)
        try:
            status = os.fstat(descriptor)
            if not stat.S_ISREG(status.st_mode):
                raise UnreadableError("it is not a regular file")
            check_size(status.st_size)
            data = os.read(descriptor, status.st_size)
            while len(data) < status.st_size and (more := os.read(descriptor, status.st_size - len(data))):
                data += more
            return data
        finally:
            os.close(descriptor)
    except (FileNotFoundError, ValueError):
        raise UnreadableError("there is no such file") from None
    except OSError as error:
        raise UnreadableError(f"it cannot be read ({error.strerror})") from None
