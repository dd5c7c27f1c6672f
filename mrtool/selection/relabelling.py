"""Renaming and merging the classes of labels, boxes and masks."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Union

import numpy as np

from mrtool._util.display import brief, listed
from mrtool.errors import UsageError
from mrtool.media.image_headers import BadImageError
from mrtool.media.masks import grey_png, ids_as_decoded
from mrtool.model.batch import Batch, Column
from mrtool.model.ragged import Array, Ragged
from mrtool.model.roles import IGNORED_PIXEL
from mrtool.selection.subjects import Subjects, are_numerals

Pairs = Union[Mapping[str, str], Mapping[int, int], Sequence[str]]
"""The new class for each old one, as a mapping or as texts like `OLD=NEW`."""


@dataclass(frozen=True)
class Relabelling:
    """What becomes of each stored label that changes, and the names of the classes afterwards."""

    labels: Mapping[int, int] | Mapping[str, str]
    class_names: Sequence[str]

    @classmethod
    def of(cls, subjects: Subjects, given: Pairs) -> Relabelling:
        """All pairs apply at once, so two classes can change places."""
        field, names = subjects.class_field, subjects.roles.class_names
        pairs = _parsed(given, names)
        if field is None:
            raise UsageError(
                f"--relabel finds no labels, boxes or masks among the fields {listed(subjects.schema.names, 20)}. "
                "For another writer's boxes or masks, name their trainer with --schema."
            )
        if not all(new.strip() for new in pairs.values()):
            raise UsageError("--relabel takes OLD=NEW. To leave out the rows of a class, use --where.")
        if field.type == "string":
            return cls(pairs, names)
        if names:
            found = _by_names(names, pairs, has_masks=subjects.mask is not None)
        else:
            limits = np.iinfo(np.uint8 if subjects.mask else np.int32)
            allowed = range(limits.min, limits.max + 1)
            found = cls({_label(old, allowed): _label(new, allowed) for old, new in pairs.items()}, ())
        if subjects.multi_hot and found.labels:
            raise UsageError(f"{field.name} has a place for each class, so --relabel can only rename them.")
        has_background = subjects.roles.boxes and subjects.contract and subjects.contract.background
        if has_background and 0 in (*found.labels, *found.labels.values()):
            raise UsageError(
                "Class 0 is the background, which no box can have. --relabel can only rename it."
            )
        return found

    def column(self, subjects: Subjects, batch: Batch) -> tuple[Column, dict[int, str]]:
        """The field of classes with its new labels, and the reason against each row whose mask is unreadable."""
        assert subjects.class_field
        name, roles = subjects.class_field.name, subjects.roles
        stored = batch.columns[name]
        if isinstance(stored, list):
            return [str(self.labels.get(label, label)) for label in stored], {}  # type: ignore[call-overload]
        if subjects.mask and not roles.boxes:
            return self._masks(batch.flat(name).to_bytes())
        rows = batch.flat(name)
        if roles.boxes:
            table = rows.values.reshape(-1, len(roles.box_columns)).copy()
            real = roles.are_boxes(table), roles.box_columns.index("class")
            table[real] = self._changed(table[real])
            values = table.reshape(-1)
        else:
            values = self._changed(rows.values)
        if isinstance(stored, Ragged):
            return Ragged(values, rows.offsets), {}
        return values.reshape(stored.shape), {}

    def _changed(self, labels: Array) -> Array:
        distinct, places = np.unique(labels, return_inverse=True)
        return np.array([self.labels.get(label, label) for label in distinct.tolist()], labels.dtype)[places]

    def _masks(self, files: list[bytes]) -> tuple[Ragged, dict[int, str]]:
        table, reasons = self._changed(np.arange(256)).astype(np.uint8), {}
        for row, data in enumerate(files):
            try:
                ids = ids_as_decoded(data)
            except BadImageError as error:
                reasons[row] = f"its mask cannot be relabelled, since {error}"
                continue
            if not np.array_equal(new := table[ids], ids):
                files[row] = grey_png(new)
        return Ragged.from_bytes(files), reasons


def _parsed(given: Pairs, names: Sequence[str]) -> dict[str, str]:
    if isinstance(given, Mapping):
        return {str(old): str(new) for old, new in given.items()}
    pairs: dict[str, str] = {}
    for text in [given] if isinstance(given, str) else given:
        old, new = _pair_in(text, names)
        if old in pairs:
            raise UsageError(f"--relabel names {old} twice. Remove one.")
        pairs[old] = new
    return pairs


def _pair_in(text: str, names: Sequence[str]) -> tuple[str, str]:
    """A class may hold an `=` itself, so the pair is parted after the longest class that starts it."""
    readings = [(text[:at], text[at + 1 :]) for at in range(len(text) - 1, 0, -1) if text[at] == "="]
    if not readings:
        raise UsageError(f"--relabel takes OLD=NEW, not {text!r}.")
    old, new = next((pair for pair in readings if pair[0] in names), readings[0])
    if re.search("=.*,.+=", text) and not (old in names and ("=" not in new or new in names)):
        raise UsageError("--relabel takes one OLD=NEW. Repeat the option for each pair.")
    return old, new


def _by_names(names: Sequence[str], pairs: Mapping[str, str], *, has_masks: bool) -> Relabelling:
    """A class keeps its place, and a new name takes that of its first class. Gaps close, as trainers need."""
    by_label = {} if are_numerals(names) else {str(label): name for label, name in enumerate(names)}
    by_label |= {name: name for name in names}
    if unknown := [old for old in pairs if old not in by_label]:
        raise UsageError(f"--relabel names {brief(unknown[0])}, but the classes are {listed(names, 20)}.")
    changes = {by_label[old]: by_label.get(new, new) for old, new in pairs.items()}
    ignored = str(IGNORED_PIXEL) if has_masks and str(IGNORED_PIXEL) not in by_label else None
    becomes = [changes.get(name, name) for name in names]
    staying = set(names) & set(becomes)
    new_names: list[str] = []
    new_labels: dict[str | None, int] = {ignored: IGNORED_PIXEL}
    labels = {}
    for label, (old, new) in enumerate(zip(names, becomes)):
        # Two classes may share a name, as the two cranes of ImageNet do, and stay two.
        if old == new:
            labels[label] = len(new_names)
        if old in staying or (new not in staying and new not in new_labels):
            new_names.append(old if old in staying else new)
            new_labels.setdefault(new_names[-1], len(new_names) - 1)
    labels = {label: labels.get(label, new_labels[new]) for label, new in enumerate(becomes)}
    return Relabelling({old: new for old, new in labels.items() if old != new}, new_names)


def _label(text: str, allowed: range) -> int:
    if not (text.removeprefix("-").isdecimal() and int(text) in allowed):
        raise UsageError(
            f"The set records no class names, so --relabel takes numbers up to {allowed[-1]:,}, not {brief(text)}."
        )
    return int(text)
