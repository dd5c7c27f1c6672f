"""Bad records: the list of those that a task skips, and what to say when one stops a run."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

from mrtool._util.regions import Region, digest_of, pieces
from mrtool.errors import DataError, MrtoolError
from mrtool.model.chunks import Reject

EXAMPLES = 3

_ENOUGH_ROWS = 20
_ENOUGH_FAULTS = 1000
_MANY_FAULTS = 10


@dataclass
class Skipped:
    """The records that a task skipped. There may be millions, so they are lines of JSON in a work file."""

    path: Path
    count: int = 0
    examples: list[str] = field(default_factory=list)
    size: int = 0
    digest: str | None = None

    @contextmanager
    def listing(self) -> Iterator[Callable[[Reject], None]]:
        """Give the function that adds a record. Most tasks skip nothing, and get no file."""
        file: IO[bytes] | None = None

        def add(reject: Reject) -> None:
            nonlocal file
            file = file or stack.enter_context(self.path.open("wb"))
            line = json.dumps(vars(reject), ensure_ascii=False) + "\n"
            self.size += file.write(line.encode(errors="backslashreplace"))
            self.count += 1
            if len(self.examples) < EXAMPLES:
                self.examples.append(str(reject))

        with ExitStack() as stack:
            yield add
        self.digest = digest_of(self._regions())

    def is_intact(self) -> bool:
        return digest_of(self._regions()) == self.digest

    def copy_to(self, file: IO[bytes]) -> None:
        file.writelines(pieces(self._regions()))

    def to_json(self) -> dict[str, Any]:
        return {**vars(self), "path": self.path.name}

    @classmethod
    def from_json(cls, entry: Mapping[str, Any], folder: Path) -> Skipped:
        return cls(**{**entry, "path": folder / Path(entry["path"]).name})

    def _regions(self) -> list[Region]:
        return [Region(self.path, 0, self.size)]


@dataclass
class Outlook:
    """The first bad record, and how many good and bad records were seen around it.

    Skipping is advised only where it would leave some rows.
    """

    first: Reject
    rows: int = 0
    faults: int = 1

    def look_at(self, following: Iterable[int | Reject]) -> None:
        """Count bad records and runs of good rows until the picture is clear."""
        enough = self.rows + _ENOUGH_ROWS
        # A later fault of another kind must not hide this one.
        with suppress(MrtoolError):
            for item in following:
                if isinstance(item, Reject):
                    self.faults += 1
                else:
                    self.rows += item
                if self.rows >= enough or self.faults >= _ENOUGH_FAULTS:
                    return

    def error(self) -> DataError:
        if not self.rows:
            more = f" None of the first {self.faults:,} records gives a row." if self.faults > 1 else ""
            return DataError(f"{self.first}{more}")
        are_many = self.faults >= max(_MANY_FAULTS, self.rows)
        warning = f" At least {self.faults:,} records are bad, so look for the cause first." * are_many
        return DataError(f"{self.first}{warning} To leave out such records, add --on-error skip.")
