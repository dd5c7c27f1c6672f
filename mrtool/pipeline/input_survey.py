"""One look at every input file, which tells later whether any has changed."""

from __future__ import annotations

import json
import os
import stat
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from pathlib import Path

import xxhash

from mrtool._util.files import PathLike
from mrtool._util.input_watch import InputWatch, status_of, version_of
from mrtool.version import __version__

_FILES_A_LINE = 1000


class InputSurvey(InputWatch):
    """The files that a source reads while it plans are added first. The rest may be millions, and go to `log`."""

    def __init__(self, log: Path) -> None:
        super().__init__()
        self.log = log
        self._is_complete = False
        self._hash = xxhash.xxh3_128()
        self._is_repeatable = True
        self.at_risk: set[Path] = set()
        """The resolved paths of those inputs whose names an output might take."""
        self.side_outputs: set[Path] = set()
        """Those of the other files that the run would write which are inputs, under whatever name."""

    def complete(
        self, inputs: Iterable[PathLike], may_be_output: Callable[[str], bool], side_outputs: Iterable[Path]
    ) -> None:
        """Look at all inputs of a plan."""
        existing = {path: status for path in side_outputs if (status := status_of(str(path)))}

        def look(path: str) -> tuple[str, str]:
            status = status_of(path)
            version = version_of(status)
            self._hash.update(f"{path!a} {version}".encode())
            # The source reports a file that is not there, at its place among the rows.
            self._is_repeatable &= stat.S_ISREG(status.st_mode) if status else path != "-"
            if status and existing:
                self.side_outputs.update(
                    p for p, other in existing.items() if os.path.samestat(status, other)
                )
            if status and (may_be_output(os.path.basename(path)) or os.path.islink(path)):  # noqa: PTH114, PTH119
                self.at_risk.add(Path(path).resolve())
            return path, version

        looks = (look(os.fspath(path)) for path in inputs)
        with self.log.open("w", encoding="ascii") as log:
            while some := list(islice(looks, _FILES_A_LINE)):
                print(json.dumps(some), file=log)
        self._is_complete = True

    def fingerprint(self, *settings: object) -> str | None:
        """Equal for runs that give the same bytes. None if an input, such as a pipe, cannot be read twice."""
        digest = self._hash.copy()
        digest.update(ascii((__version__, settings)).encode())
        return digest.hexdigest() if self._is_repeatable else None

    def _seen(self) -> Iterator[tuple[str, str]]:
        yield from super()._seen()
        if self._is_complete:
            with self.log.open(encoding="ascii") as log:
                for line in log:
                    yield from json.loads(line)
