"""What `convert` and `Writer` use to append: the old sets of an output, checked before any row is read."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Mapping
from pathlib import Path

from mrtool.dataset.meanings import shared_schema
from mrtool.dataset.names import Naming
from mrtool.dataset.writing.appending.agreement import check_meanings, doubts
from mrtool.dataset.writing.appending.old_set import OldSet
from mrtool.dataset.writing.appending.receipts import receipts_in
from mrtool.dataset.writing.layout import Sharding
from mrtool.dataset.writing.overwrites import check_is_no_input, files_to_replace
from mrtool.errors import UsageError
from mrtool.model.metadata import Metadata
from mrtool.model.schema import Schema


class Appender:
    """`old` has the set of each part that exists. Any other part is written as a new set.

    With `again`, rows are added even if a header has their receipt. `history` counts the receipts that the caller's
    own earlier appends account for, and which therefore are no sign of a rerun.
    """

    def __init__(
        self, namings: Mapping[str, Naming], *, again: bool, history: Counter[tuple[Path, str]] | None = None
    ) -> None:
        self.namings, self._again = namings, again
        self._history = Counter() if history is None else history
        self.old = {part: found for part, naming in namings.items() if (found := OldSet.find(naming))}

    def settle(self, schema: Schema, sharding: Sharding) -> Schema:
        """The schema that rows are cast to, if it and the user's choice of geometry fit all old sets."""
        for old in self.old.values():
            if sharding.geometry not in (None, old.header.geometry):
                raise UsageError(
                    f"An append keeps the geometry of {old.path}, which is {old.header.geometry}. "
                    "Leave out --like and --geometry."
                )
        other_way = "write the new rows to a set of their own"
        settled = [shared_schema(old.path, old.header, schema, other_way) for old in self.old.values()]
        return sharding.settle(settled[0] if settled else schema)

    def check(self, metadata: Metadata, inputs: Collection[Path] = ()) -> list[str]:
        """Refuse what can be known to be wrong by now, and return the notes that are due."""
        notes: list[str] = []
        for part, naming in self.namings.items():
            if old := self.old.get(part):
                check_is_no_input(old.paths, inputs)
                check_meanings(old, metadata)
                notes += doubts(old, metadata)
            else:
                files_to_replace(naming, naming.paths(1), overwrite=False, inputs=inputs)
                notes.append(f"There is no set {naming.path} to append to, so a new one is written.")
        return notes

    def is_rerun(self, part: str, receipt: str) -> bool:
        if self._again or part not in self.old:
            return False
        return receipts_in(self.old[part].headers).count(receipt) > self._history[self._key(part, receipt)]

    def record(self, part: str, receipt: str) -> None:
        self._history[self._key(part, receipt)] += 1

    def _key(self, part: str, receipt: str) -> tuple[Path, str]:
        return self.namings[part].path.resolve(), receipt


def wants_append(append: bool, append_again: bool, overwrite: bool) -> bool:
    if overwrite and (append or append_again):
        raise UsageError("Give either --append or --overwrite, not both.")
    return bool(append or append_again)
