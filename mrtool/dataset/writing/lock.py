"""A lock file that keeps processes and threads apart, and that is gone when nobody holds it."""

from __future__ import annotations

import errno
import os
import sys
from contextlib import suppress
from pathlib import Path

# Many NFS and FUSE mounts answer with one of these. A single run should still work there.
_NO_LOCKS = {errno.ENOLCK, errno.ENOSYS, errno.ENOTSUP, errno.EOPNOTSUPP}
_FLAGS = os.O_RDWR | os.O_CREAT | getattr(os, "O_NOFOLLOW", 0)

if sys.platform == "win32":
    import msvcrt

    def _lock(descriptor: int) -> None:
        msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)

    def _give_up(descriptor: int, path: Path) -> None:
        with suppress(OSError):
            msvcrt.locking(descriptor, msvcrt.LK_UNLCK, 1)
        os.close(descriptor)
        # Windows refuses this if somebody has opened the file since, and then it is theirs.
        with suppress(OSError):
            path.unlink()

else:
    import fcntl

    def _lock(descriptor: int) -> None:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)

    def _give_up(descriptor: int, path: Path) -> None:
        try:
            # The name goes first. Afterwards it could already be the lock of the next run.
            with suppress(OSError):
                path.unlink()
        finally:
            os.close(descriptor)


class Lock:
    """The system frees the lock of a process that dies, so a file that is left behind stops nobody."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._descriptor: int | None = None

    def take(self) -> bool:
        """Take the lock unless another holds it, and say whether that worked. A disk without locks grants it."""
        while self._descriptor is None:
            descriptor = os.open(self._path, _FLAGS, 0o666)
            try:
                if self._hold(descriptor):
                    self._descriptor = descriptor
            except (BlockingIOError, PermissionError):
                return False
            finally:
                if self._descriptor is None:
                    os.close(descriptor)
        return True

    def release(self) -> None:
        descriptor, self._descriptor = self._descriptor, None
        if descriptor is not None:
            _give_up(descriptor, self._path)

    def _hold(self, descriptor: int) -> bool:
        """Lock an open file, and say whether it still has the name, which its last holder may have removed."""
        try:
            _lock(descriptor)
            return os.path.samestat(os.fstat(descriptor), self._path.stat())
        except OSError as error:
            if error.errno in (errno.ENOENT, errno.ESTALE):
                return False
            if error.errno in _NO_LOCKS:
                return True
            raise
