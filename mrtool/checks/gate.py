"""The rules as a conversion applies them: an error stops the run, with a command for each way on."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass

import numpy as np

from mrtool.checks.faults import CheckedRows, Sightings
from mrtool.checks.findings import ERROR, Finding
from mrtool.checks.rules import Rules
from mrtool.errors import Advice, DataError
from mrtool.model.batch import Batch
from mrtool.model.contracts import Contract

# These are faults of single records. Any other is a sign that all rows were made wrongly, so it is never skipped.
_OF_A_RECORD = ("too-many-boxes", "no-boxes", "class-out-of-range", "mask-size")
_OF_A_TRAINER = ("too-many-boxes", "no-boxes")
# These depend on shares, which the start of an input may not show.
_OF_ALL_ROWS = ("no-labels", "box-outside", "box-order", "no-foreground", "unknown-tokens")


@dataclass(frozen=True)
class Gate:
    rules: Rules
    trainer: Contract | None
    """The contract of the schema that the user named."""
    options: Collection[str]
    """The options that this kind of input has. A way on that needs another is not offered."""

    def look_at(self, batch: Batch, where: Callable[[int], str]) -> CheckedRows:
        return self.rules.look_at(CheckedRows(len(batch), batch.flat, where))

    @staticmethod
    def bad_records(rows: CheckedRows) -> dict[int, str]:
        """The reason against each row that `--on-error skip` may leave out."""
        return {
            row: fault.seen.partition(". ")[0].removesuffix(".")
            for fault, is_bad in rows.marked
            if fault.code in _OF_A_RECORD
            for row in np.flatnonzero(is_bad).tolist()
        }

    def judge(self, seen: Sightings, rows: int, *, is_all: bool) -> None:
        """Raise if the `rows` that were read so far have an error."""
        errors = [found for found in self.rules.findings(seen, rows) if found.severity == ERROR]
        if errors := [found for found in errors if is_all or found.code not in _OF_ALL_ROWS]:
            raise DataError(" ".join(map(_described, errors)), *self._ways(errors, rows))

    def _ways(self, errors: list[Finding], rows: int) -> Iterator[Advice]:
        """Each way gets past all the errors."""
        codes = {found.code for found in errors}
        if codes == {"too-many-boxes"} and "overflow" in self.options:
            yield Advice("To keep the first boxes of each image", overflow="truncate", max_boxes=None)
        if codes <= set(_OF_A_RECORD) and sum(found.rows or rows for found in errors) < rows:
            yield Advice("To leave out such rows", on_error="skip")
        if self.trainer and codes <= set(_OF_A_TRAINER) and "trainer" in self.options:
            yield Advice("If your trainer has no such limit", schema=None, trainer=self.trainer.name)
        if codes == {"unknown-tokens"} and "tokenizer" in self.options:
            yield Advice("For a new model, which needs no vocabulary", tokenizer="bytes", lowercase=None)


def _described(found: Finding) -> str:
    example = f"Example: {found.example}." if found.example else ""
    return " ".join(filter(None, [f"{found.code}: {found.message}", example, found.fix]))
