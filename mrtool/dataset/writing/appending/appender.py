"""Whether new rows may join the old sets of an output, and what the headers then say of both together."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import xxhash

from mrtool._util.display import brief, listed
from mrtool.dataset.meanings import differences, metadata_with_shift, shared_schema
from mrtool.dataset.names import Naming
from mrtool.dataset.writing.appending.old_set import OldSet
from mrtool.dataset.writing.layout import Sharding
from mrtool.dataset.writing.overwrites import check_is_no_input, files_to_replace
from mrtool.dataset.writing.spool import Span, in_pieces
from mrtool.errors import UsageError
from mrtool.format import checksums
from mrtool.format.header import Header
from mrtool.model.metadata import CLASS_NAMES, TOKENIZERS, Metadata, Settings
from mrtool.model.schema import Schema
from mrtool.model.schema_files import contract_of

# These settings change the rows, but a trainer can read rows of both kinds.
_NOTED_SETTINGS = {
    "chat_template_sha256": "chat template",
    "layout": "schema",
    "trainer": "trainer",
    "evaluation": "choice of --evaluation",
    "resize": "--resize",
    "crop": "--crop",
    "exif": "--exif",
}
# A header lists a digest of the rows of each append, by which a rerun knows that its work is done. This key stands
# beside the stamp, which the shards of another writer's set do not get.
_RECEIPTS = "mrtool_appends"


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
                notes += _doubts(old, metadata)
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


def check_meanings(old: OldSet, new: Metadata) -> None:
    """Refuse rows whose numbers mean something else. Classes may be added after the old ones."""
    theirs = metadata_with_shift(old.path, old.header)
    for ours, others in ((new.classes, theirs.classes), (new.coarse_classes, theirs.coarse_classes)):
        for label, (one, other) in enumerate(zip(ours or (), others or ())):
            if one != other:
                raise UsageError(
                    f"The label {label} is the class {brief(other)} in {old.path}, but {brief(one)} in the new "
                    "rows. Number the old classes as they are there, and any new ones after them."
                )
    found = differences({str(old.path): theirs.meanings(), "the new rows": new.meanings()})
    if refusals := [sentence for meaning, sentence in found.items() if meaning != CLASS_NAMES]:
        raise UsageError(
            f"{refusals[0]} Give the tokenizer and the schema that made that set, or write the new rows to a "
            "set of their own."
        )


def _doubts(old: OldSet, new: Metadata) -> Iterator[str]:
    """Notes on what could not be compared, and on differences that a trainer can live with."""
    theirs = old.metadata
    for meaning, noun in ((CLASS_NAMES, "classes"), (TOKENIZERS, "tokenizer")):
        if meaning in new.meanings() and meaning not in theirs.meanings():
            yield f"{old.path} does not record its {noun}, so mrtool cannot check that the new rows agree."
    if theirs.classes and (added := (new.classes or [])[len(theirs.classes) :]):
        yield (
            f"{old.path} gains the classes {listed(map(brief, added))}, and then has "
            f"{len(theirs.classes) + len(added):,}. Tell the trainer that number."
        )
    if len({theirs.tokenizer.pad_id, new.tokenizer.pad_id} - {None}) > 1:
        yield f"{old.path} is padded with {theirs.tokenizer.pad_id}, but the new rows with {new.tokenizer.pad_id}."
    if theirs.settings.source and theirs.settings.source == new.settings.source:
        for name, words in _NOTED_SETTINGS.items():
            if getattr(theirs.settings, name) != getattr(new.settings, name):
                yield f"{old.path} was made with another {words} than the new rows."


def joint_metadata(old: OldSet, new: Metadata, own_keys: Mapping[str, Any]) -> dict[str, Any]:
    """The old set's metadata, less what no longer holds. `own_keys` are a caller's, and replace the old ones."""
    joint = old.metadata
    if joint.classes and new.classes:
        joint = replace(joint, classes=max(joint.classes, new.classes, key=len))
    if joint.settings != Settings():
        joint = replace(joint, settings=_joint_settings(joint.settings, new.settings))
    if (contract := contract_of(joint)) and contract.is_running_text:
        seams = [*(joint.settings.appended_at or ()), old.rows]
        joint = replace(joint, settings=replace(joint.settings, appended_at=seams))
    if new.copied_from_other_writer:
        joint = replace(joint, confirmed_fields=None)
    joint = replace(joint, copied_from_other_writer=old.has_foreign_records or new.copied_from_other_writer)
    ours = {field.name for field in fields(Metadata)}
    return {**joint.to_json(), **{key: value for key, value in own_keys.items() if key not in ours}}


def _joint_settings(old: Settings, new: Settings) -> Settings:
    """A limit and weights count rows. A shuffle or a split of either kind of row still tells that order is lost."""
    seed = old.seed if new.seed in (None, old.seed) else None
    shuffle, split = old.shuffle or new.shuffle, old.split or new.split
    group = old.split_by or new.split_by
    return replace(old, limit=None, weights=None, shuffle=shuffle, split=split, split_by=group, seed=seed)


def receipt_for(rows: Sequence[Span]) -> str:
    """The digest depends on the records and their order, but not on how they were cut into spans."""
    blobs, raws = xxhash.xxh3_128(), xxhash.xxh3_128()
    for stored in map(Span.read, in_pieces(rows)):
        blobs.update(stored.blobs.values.data)
        raws.update(stored.raws.values.data)
    return checksums.digest(blobs.digest() + raws.digest())


def receipts_in(headers: Iterable[Header]) -> list[str]:
    lists = (header.other.get(_RECEIPTS) for header in headers)
    return [receipt for found in lists if isinstance(found, list) for receipt in found]


def with_receipts(header: Header, receipts: Sequence[str]) -> Header:
    other = {key: value for key, value in header.other.items() if key != _RECEIPTS}
    return replace(header, other={**other, _RECEIPTS: list(receipts)} if receipts else other)
