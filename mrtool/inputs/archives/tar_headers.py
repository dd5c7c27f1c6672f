"""The headers of a tar archive, read more strictly than `tarfile` does."""

from __future__ import annotations

import tarfile
from typing import Any

from mrtool._util.display import MIB

_MOST_EXTENSION_BYTES = 16 * MIB
_EXTENSIONS = (
    tarfile.GNUTYPE_LONGNAME,
    tarfile.GNUTYPE_LONGLINK,
    tarfile.XHDTYPE,
    tarfile.XGLTYPE,
    tarfile.SOLARIS_XHDTYPE,
)


class LongHeaderError(tarfile.TarError):
    """A header is past the limit. The message is a clause that lacks its subject."""


class StrictTarInfo(tarfile.TarInfo):
    """`tarfile` takes a missing or damaged header for the end of the archive, which would lose the rest."""

    @classmethod
    def fromtarfile(cls, archive: tarfile.TarFile) -> Any:
        try:
            return super().fromtarfile(archive)
        except tarfile.HeaderError as error:
            if isinstance(error, tarfile.EOFHeaderError):  # type: ignore[attr-defined]
                raise
            raise tarfile.ReadError(str(error)) from None

    def _proc_member(self, archive: tarfile.TarFile) -> Any:
        """The hook that `tarfile` gives subclasses. It would read a long name whole, whatever its size."""
        if self.type in _EXTENSIONS and self.size > _MOST_EXTENSION_BYTES:
            raise LongHeaderError(f"has a header of over {_MOST_EXTENSION_BYTES // MIB} MiB, the limit")
        return super()._proc_member(archive)  # type: ignore[misc]
