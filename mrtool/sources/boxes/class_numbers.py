"""Naming the classes of formats that have only a number for each box."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

import numpy as np

from mrtool._util.display import counted, listed
from mrtool.dataset.classes import ClassesLike, load_classes
from mrtool.errors import DataError
from mrtool.sources.boxes.annotations import CLASS, Annotations

_MOST_CLASSES = 100_000


def is_background(name: str) -> bool:
    return name.lower() in ("background", "__background__", "_background_")


def names_for(parts: Sequence[Annotations], given: ClassesLike | None, first: int = 0) -> list[str]:
    """The names of the numbers from `first` on: those of `--classes`, or else the numbers themselves."""
    last = max((int(name) for part in parts for name in part.classes), default=0)
    if last > _MOST_CLASSES:
        raise DataError(f"A box has the class {last:,}, which cannot be a label. Are the columns in order?")
    plain = list(map(str, range(first, last + 1)))
    if given is None:
        return plain
    labels = load_classes(given, plain)
    names = labels.names[1:] if labels.names and is_background(labels.names[0]) else labels.names
    # Where --classes lists the numbers themselves, it chooses among them as it does among names.
    if all(name.isdecimal() for name in labels.labels if not is_background(name)):
        return plain
    return names if 0 in labels.labels.values() else names[1:]


def name_classes(part: Annotations, names: Sequence[str], first: int = 0) -> None:
    """Replace the numbers from `first` on by `names`. A box of another number makes a bad record."""
    if shared := [name for name, count in Counter(names).items() if count > 1]:
        part.notes.append(f"Classes of one name become one, and the later ones move up: {listed(shared)}.")
    column = part.table[:, CLASS]
    column[:] = np.array([int(name) - first for name in part.classes], np.float64)[column.astype(np.intp)]
    for box in np.flatnonzero((column < 0) | (column >= len(names))).tolist():
        known = f"{counted(len(names), 'class', 'classes')}, from {first}: {listed(names, 4)}"
        part.reject(part.owners[box], f"a box has the class {column[box] + first:.0f}, but there are {known}")
        column[box] = -1
    part.classes = list(names)
