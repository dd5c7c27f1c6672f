"""Small, portable file operations that several layers share."""

from __future__ import annotations

import codecs
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import IO, Union

from mrtool.display import MIB, format_size
from mrtool.errors import DataError

PathLike = Union[str, "os.PathLike[str]"]

# UTF-32 comes first, because its little-endian mark begins with UTF-16's.
BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_WORTH_A_WRITEBACK = 4 * MIB
_LITTER = {"__MACOSX", "Thumbs.db", "desktop.ini", "__pycache__", "$RECYCLE.BIN", "@eaDir"}


def path_list(paths: PathLike | Iterable[PathLike]) -> list[PathLike]:
    """One path or several, as a list."""
    return [paths] if isinstance(paths, (str, os.PathLike)) else list(paths)


def is_litter(name: str) -> bool:
    """Whether a file or folder of this name is hidden, or left by an operating system or an editor."""
    return name.startswith((".", "~$")) or name in _LITTER


def read_small_text(path: Path, limit: int = 64 * MIB) -> str:
    """Read a settings-like file saved as UTF-8, UTF-16 or GBK, with its line ends made `\\n`."""
    with path.open("rb") as file:
        data = file.read(limit + 1)
    if len(data) > limit:
        raise DataError(
            f"{path} is over {format_size(limit)}, the limit for such a file. Is it the right one?"
        )
    marked = [encoding for mark, encoding in BYTE_ORDER_MARKS if data.startswith(mark)]
    if not marked and b"\0" in data:
        marked = ["utf-16-be" if data[::2].count(0) > data[1::2].count(0) else "utf-16-le"]
    for encoding in marked[:1] or ["utf-8", "gb18030"]:
        with suppress(UnicodeDecodeError):
            return data.decode(encoding).replace("\r\n", "\n").replace("\r", "\n")
    raise DataError(f"{path} is not text in UTF-8, UTF-16 or GBK. Save it as UTF-8.")


def sync_file(file: IO[bytes]) -> None:
    """Put what was written on the disk."""
    file.flush()
    os.fsync(file.fileno())


def sync_folder(folder: Path) -> None:
    """Put renames on the disk. Windows and some network disks cannot, which is no error."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def start_writeback(file: IO[bytes], start: int) -> int:
    """Have the disk begin on what was written from `start` on, so that a later `sync_file` waits less.

    Returns the `start` of the next call, which is the same while there is too little to be worth it.
    """
    stop = file.tell()
    if stop - start < _WORTH_A_WRITEBACK or not hasattr(os, "posix_fadvise"):
        return start
    file.flush()
    with suppress(OSError):
        os.posix_fadvise(file.fileno(), start, stop - start, os.POSIX_FADV_DONTNEED)
    return stop
