"""Naming the classes of formats that have only a number for each box."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence

from mrtool._util.display import counted, listed
from mrtool.dataset.classes import ClassesLike, load_classes
from mrtool.errors import DataError
from mrtool.sources.vision.drawings import is_background
from mrtool.sources.vision.sample import BadSample, Entry, ImageSample

MOST_CLASSES = 100_000


def numbers_in(entries: Iterable[Entry]) -> set[int]:
    drawings = (entry.drawing for entry in entries if isinstance(entry, ImageSample) and entry.drawing)
    return set(map(int, {name for own in drawings for name in (*own.names, *own.unused_classes)}))


def names_for(numbers: Iterable[int], given: ClassesLike | None, first: int = 0) -> list[str]:
    """The names of the numbers from `first` on: those of `--classes`, or else the numbers themselves."""
    last = max(numbers, default=0)
    if last > MOST_CLASSES:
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


def name_classes(entries: list[Entry], names: Sequence[str], notes: list[str], first: int = 0) -> None:
    """Replace the numbers from `first` on by `names`. A box of another number makes a bad record."""
    if shared := [name for name, count in Counter(names).items() if count > 1]:
        notes.append(f"Classes of one name become one, and the later ones move up: {listed(shared)}.")
    by_number = {str(number): name for number, name in enumerate(names, first)}
    for place, entry in enumerate(entries):
        if not (isinstance(entry, ImageSample) and (drawing := entry.drawing)):
            continue
        if unknown := [number for number in drawing.names if number not in by_number]:
            known = f"{counted(len(names), 'class', 'classes')}, from {first}: {listed(names, 4)}"
            reason = f"a box has the class {unknown[0]}, but there are {known}"
            entries[place] = BadSample(str(entry.origin), reason, images=[entry.image.name])
        else:
            drawing.names, drawing.unused_classes = [by_number[number] for number in drawing.names], []
