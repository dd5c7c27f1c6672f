"""Small, portable file operations that several layers share."""

from __future__ import annotations

import errno
import json
import os
import re
import stat
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any, Union

from mrtool._util.display import MIB, format_size
from mrtool._util.text import decode
from mrtool.errors import AccessError, DataError

PathLike = Union[str, "os.PathLike[str]"]

_LITTER = {"__MACOSX", "Thumbs.db", "desktop.ini", "__pycache__", "$RECYCLE.BIN", "@eaDir"}
_LITTER |= {"lost+found", "System Volume Information"}
# What dataset hubs, contests and repositories put beside the data.
_PAPERWORK = re.compile(
    r"(read[-_ ]?me|licen[cs]e)([-_.].*)?|(copying|citation|changelog|data[-_ ]?description|.*说明)(\.(txt|md|rst))?"
    r"|(dataset[-_](infos?|dict|metadata)|datapackage|state)\.json|_success|_(common_)?metadata|requirements\.txt"
    r"|makefile|dockerfile|((sample|gender)[-_ ]?)?submi(ssion|t)([-_ ]?(sample|example))?\.csv",
    re.IGNORECASE,
)
_DISK_IS_FULL = {errno.ENOSPC, errno.EDQUOT, errno.EFBIG}
_SHARING_VIOLATION = 32


def path_list(paths: PathLike | Iterable[PathLike]) -> list[PathLike]:
    """One path or several, as a list."""
    return [paths] if isinstance(paths, (str, os.PathLike)) else list(paths)


def kind_of(name: str) -> str:
    """A file's suffix in small letters, by which the files that are left out are counted."""
    stem, _, suffix = name.rpartition(".")
    return f".{suffix.lower()}" if stem and suffix[:1].isalpha() and len(suffix) <= 10 else "no suffix"


def is_litter(name: str) -> bool:
    """Whether a file or folder of this name is hidden, or left by an operating system or an editor."""
    return name.startswith((".", "~$")) or name in _LITTER or name.endswith("Zone.Identifier")


def is_paperwork(name: str) -> bool:
    """Whether a file of this name tells about a dataset, and holds none of its rows."""
    return bool(_PAPERWORK.fullmatch(name))


def read_small_text(path: Path, limit: int = 64 * MIB) -> str:
    """Read a settings-like file, with its line ends made `\\n`."""
    with path.open("rb") as file:
        data = file.read(limit + 1)
    if len(data) > limit:
        raise DataError(
            f"{path} is over {format_size(limit)}, the limit for such a file. Is it the right one?"
        )
    text = decode(data, path)
    if "\0" in text:
        raise DataError(
            f"{path} holds NUL characters, as UTF-16 without its byte order mark does. Save it as UTF-8."
        )
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_json(path: Path) -> Any:
    """Read a small file of settings that another program wrote."""
    text = read_small_text(path)
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise DataError(f"{path} is not valid JSON ({error}). Get it again.") from None


def is_disk_full(error: BaseException | None) -> bool:
    return isinstance(error, OSError) and error.errno in _DISK_IS_FULL


@contextmanager
def writing_to(place: PathLike) -> Iterator[None]:
    """Name `place` if the disk fills up, because a failed write does not say where it went."""
    try:
        yield
    except OSError as error:
        if is_disk_full(error) and error.filename is None:
            error.filename = os.fspath(place)
        raise


@contextmanager
def temporary_file() -> Iterator[IO[bytes]]:
    """A file without a name, for which a full disk names the folder of temporary files."""
    with writing_to(tempfile.gettempdir()), tempfile.TemporaryFile() as file:
        yield file


@contextmanager
def whole_file(path: Path) -> Iterator[IO[bytes]]:
    """A file to write, which takes the place of what is at `path` only once it is complete."""
    partial = path.with_name(f".{path.name}.part.db")
    try:
        with writing_to(path), partial.open("wb") as file:
            yield file
            sync_file(file)
        move_file(partial, path)
    except OSError as error:
        # The user knows nothing of the partial file.
        if error.filename == os.fspath(partial):
            error.filename, error.filename2 = os.fspath(path), None
        raise
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def side_output(path: Path) -> Iterator[IO[bytes]]:
    """Like `whole_file`, for a name that the user chose, which may be a link, a pipe or a device."""
    is_device = path.exists() and not path.is_file()
    with writing_to(path), path.open("wb") if is_device else whole_file(path.resolve()) as file:
        yield file


def move_file(source: Path, target: Path) -> None:
    """Rename, in the place of any file at `target`."""
    with _on_windows_too(target):
        try:
            source.replace(target)
        except PermissionError as error:
            if getattr(error, "winerror", None) == _SHARING_VIOLATION:
                raise _in_use(source) from None
            raise


def check_not_open(path: Path) -> None:
    """Refuse a file that Windows would not let go. A rename to its own name tells, and changes nothing."""
    if os.name == "nt":
        try:
            path.rename(path)
        except OSError as error:
            if getattr(error, "winerror", None) == _SHARING_VIOLATION:
                raise _in_use(path) from None


def remove(path: Path) -> None:
    """Delete a file, a link or a whole folder, if it is there."""
    if path.is_dir() and not path.is_symlink():
        for inner in path.iterdir():
            remove(inner)
        path.rmdir()
    else:
        with _on_windows_too(path):
            path.unlink(missing_ok=True)


@contextmanager
def _on_windows_too(doomed: Path) -> Iterator[None]:
    """Windows neither deletes nor replaces a file that is read-only or open, where other systems do."""
    is_guarded = os.name == "nt" and doomed.is_file()
    if is_guarded and not os.access(doomed, os.W_OK):
        doomed.chmod(stat.S_IWRITE)
    try:
        yield
    except PermissionError as error:
        if is_guarded and not isinstance(error, AccessError) and os.access(doomed.parent, os.W_OK):
            raise _in_use(doomed) from None
        raise


def _in_use(path: Path) -> AccessError:
    return AccessError(f"{path} is open in another program, or in this one. Close it there, and try again.")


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
