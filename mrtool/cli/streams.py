"""Standard streams that may be absent or closed, for which no command should fail."""

import errno
import io
import os
import sys
from typing import Any, Optional, TextIO

from mrtool._util.processes import fill_standard_descriptors

# Windows reports a pipe without a reader as an invalid argument.
_NOBODY_LISTENS = {errno.EPIPE, errno.EBADF, errno.EINVAL, errno.ECONNRESET}


def make_streams_safe() -> None:
    """Drop output that nobody reads, without a change of the exit code. Call this only in mrtool's own process."""
    fill_standard_descriptors()
    sys.stdout, sys.stderr = _safe(sys.stdout, holds_results=True), _safe(sys.stderr, holds_results=False)


def _safe(stream: Optional[TextIO], *, holds_results: bool) -> TextIO:
    if stream is None:
        return open(os.devnull, "w", encoding="utf-8")  # noqa: PTH123
    # A console of Windows takes Unicode only through Python's own stream.
    if stream.isatty() or all(stream is not own for own in (sys.__stdout__, sys.__stderr__)):
        return stream
    raw = _Descriptor(stream.fileno(), holds_results)
    return io.TextIOWrapper(io.BufferedWriter(raw), stream.encoding, stream.errors, line_buffering=True)


class _Descriptor(io.FileIO):
    def __init__(self, number: int, holds_results: bool) -> None:
        super().__init__(number, "w", closefd=False)
        self._holds_results = holds_results
        self._has_failed = False

    def write(self, data: Any) -> int:
        try:
            return len(data) if self._has_failed else super().write(data)
        except OSError as error:
            self._has_failed = True
            # Results that a full disk did not take are lost to somebody who wanted them.
            if self._holds_results and error.errno not in _NOBODY_LISTENS:
                error.filename = "stdout"
                raise
            return len(data)
