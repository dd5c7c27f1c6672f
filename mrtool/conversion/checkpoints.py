"""What lets a killed conversion go on: a fingerprint of the run, and notes of finished steps."""

from __future__ import annotations

import json
import os
import stat
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import xxhash

from mrtool.dataset.staging import Staging
from mrtool.files import PathLike
from mrtool.version import __version__


class InputSurvey:
    """One look at every input file."""

    def __init__(
        self, inputs: Iterable[PathLike], may_be_output: Callable[[str], bool], rejects: Path | None
    ) -> None:
        self._hash = xxhash.xxh3_128()
        self._is_repeatable = True
        self.at_risk: set[Path] = set()
        """The resolved paths of those inputs whose names an output might take."""
        self.holds_rejects = False
        """Whether the file for the rejects is an input, under whatever name."""
        rejects_status = rejects.stat() if rejects and rejects.is_file() else None
        # As strings, since a `Path` for each of a million images would take longer than the look.
        for path in (os.fspath(given) for given in inputs):
            try:
                status = os.lstat(path)
                is_link = stat.S_ISLNK(status.st_mode)
                status = os.stat(path) if is_link else status  # noqa: PTH116
            except (OSError, ValueError):
                # The source reports a file that is not there, at its place among the rows.
                self._hash.update(f"{path!a} absent".encode())
                self._is_repeatable &= path != "-"
                continue
            self._is_repeatable &= stat.S_ISREG(status.st_mode)
            self._hash.update(f"{path!a} {status.st_size} {status.st_mtime_ns} {status.st_ino}".encode())
            if rejects_status and os.path.samestat(status, rejects_status):
                self.holds_rejects = True
            if is_link or may_be_output(os.path.basename(path)):  # noqa: PTH119
                self.at_risk.add(Path(path).resolve())

    def fingerprint(self, *settings: object) -> str | None:
        """Equal for runs that give the same bytes. None if an input, such as a pipe, cannot be read twice."""
        digest = self._hash.copy()
        digest.update(ascii((__version__, settings)).encode())
        return digest.hexdigest() if self._is_repeatable else None


class Checkpoints:
    """Small JSON files in the work folder. One that was cut off counts as absent."""

    def __init__(self, staging: Staging) -> None:
        self._staging = staging

    def save(self, name: str, value: object) -> None:
        self._path(name).write_text(json.dumps(value), "ascii")

    def load(self, name: str) -> Any:
        try:
            return json.loads(self._path(name).read_bytes())
        except (FileNotFoundError, ValueError):
            return None

    def _path(self, name: str) -> Path:
        return self._staging.path(f"{name}.done")
