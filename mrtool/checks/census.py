"""One count of an input's labels, by which every source judges them and numbers its classes."""

from __future__ import annotations

import unicodedata
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NoReturn

from mrtool._util.display import brief, counted, listed
from mrtool.checks.class_doubts import Doubt, doubt_about_shares, doubt_about_values
from mrtool.dataset.classes import WHOLE_NUMBER, Classes, ClassesLike, load_classes, with_classes
from mrtool.errors import Advice, DataError
from mrtool.model.roles import means_no_label

NO_LABEL = -1
"""The label of each row of a part that has none, such as the test rows of a contest."""

# Few sets have more classes than this unless they have more rows too, so a larger number may be a code.
_USUAL_CLASSES = 1000


@dataclass(frozen=True)
class Census:
    parts: Mapping[str, Mapping[str, int]]
    """The rows of each label in each part."""

    @cached_property
    def rows(self) -> Counter[str]:
        rows: Counter[str] = Counter()
        for part in self.parts.values():
            rows.update(part)
        return rows

    @cached_property
    def marks(self) -> list[str]:
        """The labels that mean no label. Beside `+`, `-` is a class, and so is -1 on a scale around 0."""
        names = self.rows.keys()
        is_scale = "-2" in names or ("1" in names and names <= {"-1", "0", "1"})
        opposites = {"-": "+" in names, "--": "++" in names, "-1": is_scale}
        return [name for name in names if means_no_label(name) and not opposites.get(name)]

    @property
    def are_numbers(self) -> bool:
        return all(map(WHOLE_NUMBER.fullmatch, self.rows))

    def without_marks(self) -> Census:
        return Census(
            {
                name: {label: rows for label, rows in part.items() if label not in self.marks}
                for name, part in self.parts.items()
            }
        )

    def doubt(self) -> Doubt | None:
        """Judge labels that are to become classes."""
        return self.doubt_about_values() or self.doubt_about_marks() or self.doubt_about_classes()

    def doubt_about_values(self) -> Doubt | None:
        return doubt_about_values(self.without_marks().rows)

    def doubt_about_marks(self) -> Doubt | None:
        """A part whose every row has -1 is there to be predicted, and is no mixture of two kinds of row."""
        mixed = Counter[str]()
        for part in self.parts.values():
            if part.keys() != {str(NO_LABEL)}:
                mixed.update(part)
        if marks := [mark for mark in self.marks if mixed[mark]]:
            rows = counted(sum(mixed[mark] for mark in marks), "row")
            return Doubt(
                "marks", f"the label {listed(map(brief, marks))} of {rows} may mean that a row has none"
            )
        return None

    def doubt_about_classes(self) -> Doubt | None:
        """Judge how the classes are spelt, and how they are spread over the rows and the parts."""
        parts = {name: +Counter(part) for name, part in self.without_marks().parts.items()}
        doubt = doubt_about_shares({name: _composed(part) for name, part in parts.items()})
        # Numbers are stored as they are, so they are in doubt only if they look like ids.
        if doubt and self.are_numbers and (doubt.sign != "unique" or self._are_labels):
            return None
        return doubt or self.doubt_about_spelling()

    def doubt_about_spelling(self) -> Doubt | None:
        spelt: dict[str, str] = {}
        for name in _composed(self.rows):
            # Single letters may well be classes of their own, as in a set of characters.
            if len(name) > 1 and (other := spelt.setdefault(_folded(name), name)) != name:
                seen = f"the classes {brief(other)} and {brief(name)} differ only in case or width"
                return Doubt("spelling", f"{seen}; rename one if they are the same")
        return None

    def numbered(self, given: ClassesLike | None = None, *, in_order_found: bool = False) -> Classes:
        """The classes that the user has `given`, or else those found, in sorted order. Both forms of `é` are one."""
        found = list(self.rows) if in_order_found else sorted(self.rows)
        if given is None:
            known = Classes.in_order({_nfc(name): name for name in found}.values())
        else:
            known = load_classes(given, found)
            self._refuse_misspelt(known)
        labels = {_nfc(name): label for name, label in known.labels.items()}
        others = {name: labels[_nfc(name)] for name in found if _nfc(name) in labels}
        return Classes({**known.labels, **others})

    def by_label(self, part: str, classes: Classes) -> Counter[int]:
        """The rows of each label in one part."""
        counts: Counter[int] = Counter()
        for name, rows in self.parts[part].items():
            counts[classes.labels[name]] += rows
        return counts

    @property
    def _are_labels(self) -> bool:
        """Whether numbers that hardly repeat look like a few rows of many classes, and not like ids or codes."""
        most = max(_USUAL_CLASSES, 2 * len(self.rows))
        return all(str(int(name)) == name and int(name) < most for name in self.rows)

    def _refuse_misspelt(self, classes: Classes) -> None:
        found = _composed(self.rows)
        listed_names = set(map(_nfc, classes.labels))
        unlisted = {_folded(name): name for name in found if name not in listed_names}
        meant = {
            n: unlisted[_folded(n)] for n in classes.labels if _nfc(n) not in found and _folded(n) in unlisted
        }
        if typed := next((name for name in meant if len(name) > 1), None):
            raise DataError(
                f"--classes has {brief(typed)}, but the input spells it {brief(meant[typed])}.",
                *with_classes("To spell it as the input does", (meant.get(n, n) for n in classes.names)),
            )


def stop_at(place: object, doubt: Doubt, *ways: Advice) -> NoReturn:
    raise DataError(f"In {place}, {doubt.seen}.", *ways)


def _nfc(name: str) -> str:
    return unicodedata.normalize("NFC", name)


def _folded(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold()


def _composed(rows: Mapping[str, int]) -> Counter[str]:
    composed: Counter[str] = Counter()
    for name, count in rows.items():
        composed[_nfc(name)] += count
    return composed
