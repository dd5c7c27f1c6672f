"""Noticing that an input changed while it was read, which would give a mix of old and new rows."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from mrtool._util.files import PathLike
from mrtool.errors import DataError


class InputWatch:
    """A watch remembers how files looked before they were read."""

    def __init__(self, paths: Iterable[PathLike] = ()) -> None:
        self._versions: dict[str, str] = {}
        self.add(paths)

    def add(self, paths: Iterable[PathLike]) -> None:
        for path in (os.fspath(given) for given in paths):
            self._versions.setdefault(path, version_of(status_of(path)))

    def check(self) -> None:
        """Raise if a file is no longer as it was."""
        for path, version in self._seen():
            if version_of(status_of(path)) != version:
                raise DataError(
                    f"{path} changed during the run. Run the command again, and leave the input as it is until it ends."
                )

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Check after the block, and also if it fails, since a change is then the likely cause."""
        try:
            yield
        except Exception:
            self.check()
            raise
        self.check()

    def _seen(self) -> Iterable[tuple[str, str]]:
        return self._versions.items()


def status_of(path: str, *, follows_links: bool = True) -> os.stat_result | None:
    """The status of a file, if there is one. It takes a string, since a `Path` costs more than the look."""
    try:
        return os.stat(path, follow_symlinks=follows_links)  # noqa: PTH116
    except (OSError, ValueError):
        return None


def version_of(status: os.stat_result | None) -> str:
    """Words that differ once a file is written to or replaced, even if its size and date are kept."""
    if status is None or not stat.S_ISREG(status.st_mode):
        return "no file"
    # Windows has no time of the last change, and mounted buckets renumber their files at will.
    mark = status.st_ino if os.name == "nt" else status.st_ctime_ns
    return f"{status.st_size} {status.st_mtime_ns} {mark}"
