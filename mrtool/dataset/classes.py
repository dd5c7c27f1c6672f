"""Which label each class has."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Union

from mrtool._util.display import brief, listed
from mrtool._util.files import read_small_text
from mrtool.dataset.discovery import find_set, read_shard_file
from mrtool.errors import Advice, DataError, UsageError
from mrtool.model.metadata import CLASS_NAMES, Metadata

ClassesLike = Union[str, "os.PathLike[str]", Sequence[str], Mapping[str, int]]

WHOLE_NUMBER = re.compile(r"-?[0-9]{1,10}")
# Labels this far apart are codes, and a list of names with gaps for them would be of no use.
_MOST_NAMED_LABELS = 100_000
_LONGEST_TYPED_LIST = 2000
_COMMENT = re.compile(r"(#|//)\s*\S")
_HEADER = re.compile(
    r"((class|label|category)[-_ ]?)?(names?|class(es)?|labels?|categor(y|ies)):?|类别|标签|名称", re.I
)
_NAME_THEN_LABEL = re.compile(r"(?P<name>.*?\S)\s*[\s,;:=]\s*(?P<label>[0-9]{1,10})")
_LABEL_THEN_NAME = re.compile(r"(?P<label>[0-9]{1,10})\s*[\s,;:=]\s*(?P<name>.+)")


@dataclass(frozen=True)
class Classes:
    labels: Mapping[str, int]

    @classmethod
    def in_order(cls, names: Iterable[str]) -> Classes:
        return cls({name: label for label, name in enumerate(names)})

    def or_numbered(self, found: Collection[str]) -> Classes:
        """An input may have the labels themselves, and these be their names."""
        if not all(WHOLE_NUMBER.fullmatch(name) and name not in self.labels for name in found):
            return self
        used = set(self.labels.values())
        return Classes({**self.labels, **{name: int(name) for name in found if int(name) in used}})

    @property
    def names(self) -> list[str]:
        """The name of each label. The first class of a label names it, and an unused label is named by its number."""
        first = {label: name for name, label in reversed(list(self.labels.items()))}
        count = max(first, default=-1) + 1
        return (
            [first.get(i, str(i)) for i in range(count)] if count <= len(first) + _MOST_NAMED_LABELS else []
        )

    @property
    def metadata(self) -> Metadata:
        # JSON can spell half of a character, which a header cannot hold.
        names = [name.encode(errors="backslashreplace").decode() for name in self.names]
        return Metadata(classes=names or None)


class EarlierClasses(list[str]):
    """The class names of the set that is appended to, by label. They stand in for a `--classes` that is not given."""

    def numbered(self, found: Collection[str]) -> Classes:
        """A class that the set lacks may be new or misspelt, which only the user knows."""
        classes = _from_value(self, "The set that is appended to")
        # Where the old names are numbers too, another number is another class and no label.
        is_numbered = any(WHOLE_NUMBER.fullmatch(name) and int(name) != n for n, name in enumerate(self))
        known = (classes if is_numbered else classes.or_numbered(found)).labels
        if new := [name for name in found if name not in known]:
            message = (
                f"The set that is appended to has no class {listed(map(repr, new))}; "
                f"it has {listed(map(repr, self))}."
            )
            ways = with_classes("If they are new classes, which get the next labels", [*self, *new])
            fix = "" if ways else " To add them, give --classes a file of the old names and then the new."
            raise DataError(f"{message} If a name is misspelt, correct it in the input.{fix}", *ways)
        return classes


def with_classes(meaning: str, names: Iterable[str]) -> list[Advice]:
    """The advice to give `--classes` these names, if they can be typed."""
    names = list(names)
    text = ",".join(names)
    can_be_typed = len(text) <= _LONGEST_TYPED_LIST and [name.strip() for name in text.split(",")] == names
    return [Advice(meaning, classes=text if len(names) > 1 else f"{text},")] if can_be_typed else []


def load_classes(given: ClassesLike, found: Collection[str]) -> Classes:
    """What `--classes` names. The classes `found` in the input tell `Boeing 737` from a name and its label."""
    if isinstance(given, EarlierClasses):
        return given.numbered(found)
    if not isinstance(given, (str, os.PathLike)):
        return _from_value(given, "classes")
    if not str(given).strip(", "):
        raise UsageError("--classes is empty. Give a file, an earlier set or names like cat,dog.")
    path = Path(given)
    if os.path.isfile(path) and path.suffix != ".db" and not read_shard_file(path):  # noqa: PTH113
        return parse_classes(read_small_text(path), str(path), found)
    if isinstance(given, str) and "," in given and not os.path.exists(path):  # noqa: PTH110
        return _from_value([name.strip() for name in given.split(",") if name.strip()], "--classes")
    if not path.parent.is_dir() or not any(p.name.startswith(path.name) for p in path.parent.iterdir()):
        raise UsageError(f"--classes takes a file, an earlier set or names like cat,dog; {path} is none.")
    metadata = Metadata.from_json(find_set(path).checked_headers()[0].metadata)
    names = metadata.meanings().get(CLASS_NAMES)
    if not names:
        raise DataError(f"{path} does not record its classes. Give --classes a file with a name a line.")
    return _from_value(names, str(path))


def files_of(given: ClassesLike | None) -> list[Path]:
    """The file that `--classes` names, if it names one."""
    is_file = isinstance(given, (str, os.PathLike)) and os.path.isfile(given)  # noqa: PTH113
    return [Path(str(given))] if is_file else []


def require_known(classes: Classes, found: Collection[str]) -> None:
    if unknown := [name for name in found if name not in classes.labels]:
        skip = ", or leave such images out with --on-error skip" if len(unknown) < len(found) else ""
        raise DataError(
            f"--classes lacks {listed(map(repr, unknown))}; it has {listed(map(repr, classes.labels))}. "
            f"Add what is missing{skip}."
        )


def parse_classes(text: str, origin: str, found: Collection[str]) -> Classes:
    if text.lstrip().startswith(("{", "[")):
        try:
            return _from_value(json.loads(text), origin)
        except (json.JSONDecodeError, RecursionError) as error:
            raise DataError(f"{origin} is not valid JSON: {error}. Fix it there.") from None
    lines = [line for line in (line.strip(" \t\u3000\xa0\ufeff") for line in text.split("\n")) if line]
    lines = [line for line in lines if line in found or not _COMMENT.match(line)]
    if len(lines) > 1 and _unquoted(lines[0]) not in found and _HEADER.fullmatch(_unquoted(lines[0])):
        del lines[0]
    readings = [[(_unquoted(line), label) for label, line in enumerate(lines)]]
    for pattern in (_NAME_THEN_LABEL, _LABEL_THEN_NAME):
        matches = [pattern.fullmatch(line.replace('"', "").rstrip(",;")) for line in lines]
        # The first line may be a header.
        if any(matches) and all(matches[1:]):
            readings.append([(match["name"], int(match["label"])) for match in matches if match])
    # ImageNet's own list has a description after each name.
    readings.append([(line.split()[0], label) for label, line in enumerate(lines)])
    known = set(found)
    best = max(readings, key=lambda pairs: len(known.intersection(name for name, _ in pairs)))
    if known.isdisjoint(name for name, _ in best):
        # In `Boeing 737` and `Boeing 747` the numbers belong to the names, which would otherwise be the same.
        is_numbered = len(readings) > 2 and len(dict(readings[1])) == len(readings[1])
        best = readings[1] if is_numbered else readings[0]
    return _from_pairs(best, origin)


def _from_value(value: Any, origin: str) -> Classes:
    if not isinstance(value, Mapping):
        return _from_pairs([(name, label) for label, name in enumerate(value)], origin)
    if all(type(label) is int for label in value.values()):
        return _from_pairs(list(value.items()), origin)
    if not all(WHOLE_NUMBER.fullmatch(str(label)) for label in value):
        raise DataError(f'{origin} must map names to labels, like {{"cat": 0}}, or labels to names.')
    # Keras' ImageNet index has a name and a description for each label.
    names = [name[0] if isinstance(name, list) and name else name for name in value.values()]
    return _from_pairs(list(zip(names, map(int, value))), origin)


def _from_pairs(pairs: Sequence[tuple[Any, int]], origin: str) -> Classes:
    labels: dict[str, int] = {}
    for name, label in pairs:
        if not isinstance(name, (str, int)) or not 0 <= label < 2**31:
            raise DataError(f"{origin} gives {brief(name)} the label {label}. Use text, and labels from 0.")
        if labels.setdefault(str(name), label) != label:
            raise DataError(f"{origin} has the class {brief(name)} twice. Remove or rename one.")
    if not labels:
        raise DataError(f"{origin} names no class. Write a name a line.")
    return Classes(labels)


def _unquoted(line: str) -> str:
    return line[1:-1] if len(line) > 2 and line[0] == line[-1] == '"' else line
