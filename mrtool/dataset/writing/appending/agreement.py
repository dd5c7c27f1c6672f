"""Whether new rows may join an old set, and what the header says of both together."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import fields, replace
from typing import Any

from mrtool._util.display import brief, listed
from mrtool.dataset.meanings import differences, metadata_with_shift
from mrtool.dataset.writing.appending.old_set import OldSet
from mrtool.errors import UsageError
from mrtool.model.metadata import CLASS_NAMES, TOKENIZERS, Metadata, Settings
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


def doubts(old: OldSet, new: Metadata) -> Iterator[str]:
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
