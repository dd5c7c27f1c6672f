"""What to say when a bad record stops a run. Skipping is advised only where it would leave some rows."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

from mrtool.errors import DataError, MrtoolError
from mrtool.model.chunks import Reject

_ENOUGH_ROWS = 20
_ENOUGH_FAULTS = 1000
_MANY_FAULTS = 10


@dataclass
class Outlook:
    """The first bad record, and how many good and bad records were seen around it."""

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
