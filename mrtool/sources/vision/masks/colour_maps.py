"""The files and words in which people give each class a colour."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple, Union

from mrtool._util.display import brief
from mrtool._util.files import read_small_text
from mrtool.errors import DataError, UsageError
from mrtool.media.masks import voc_colour

ColorsLike = Union[str, "os.PathLike[str]", Mapping[str, Any], Sequence[Any]]

_GAP = r"""[\s,;:=|"'()\[\]，：]"""
_WORD = re.compile(rf"(?:(?!{_GAP}).)+")
_HEX = re.compile(r"#?([0-9a-fA-F]{6})")


@dataclass(frozen=True)
class ColourMap:
    values: Mapping[int, int]
    """The value of each colour."""
    names: Mapping[int, str]
    """The class of each value that has a name."""


class _ColourLine(NamedTuple):
    name: str
    numbers: list[int]
    """Red, green and blue, perhaps with the class's id before or after them."""


def load_colours(given: ColorsLike) -> ColourMap:
    """What `--colors` names: `voc`, a file, or classes like `background=000000,road=ff0000`."""
    if given == "voc":
        return ColourMap({voc_colour(index): index for index in range(256)}, {})
    if not isinstance(given, (str, os.PathLike)):
        return _numbered(_lines_of_value(given), "colors")
    if os.path.isfile(given):  # noqa: PTH113
        return parse_colours(read_small_text(Path(given)), str(given))
    items = re.split("[,，]", str(given))
    if not all(_HEX.fullmatch(item.rpartition("=")[2].strip()) for item in items):
        raise UsageError(
            f"--colors takes voc, a file, or classes like sky=000000,road=ff0000; {given} is none."
        )
    return _numbered(items, "--colors")


def parse_colours(text: str, origin: str) -> ColourMap:
    """A class a line, as CamVid, CVAT and spreadsheets write them, or JSON."""
    try:
        return _numbered(_lines_of_value(json.loads(text)), origin)
    except (json.JSONDecodeError, RecursionError):
        lines = [
            line.strip() for line in text.splitlines() if _WORD.search(line) and not line.startswith("# ")
        ]
    headers = list(takewhile(lambda line: not _parse(line).numbers, lines))
    if any(re.search(r"\bb(lue)?\W+g(reen)?\W+r(ed)?\b", line, re.IGNORECASE) for line in headers):
        raise DataError(f"{origin} has its colours as blue, green, red. Put red first.")
    return _numbered(lines[len(headers) :], origin)


def _lines_of_value(value: Any) -> Iterator[str]:
    """Names with colours in either order, or a list of colours or of objects with a name and a colour."""
    items = value.items() if isinstance(value, Mapping) else value if isinstance(value, Sequence) else [value]
    for item in items:
        if isinstance(item, Mapping):
            item = [item.get("name", item.get("label", "")), item.get("color", item.get("colour", ""))]
        yield str(item)


def _parse(line: str) -> _ColourLine:
    words = _WORD.findall(line)
    numbers: list[int] = []
    name: list[str] = []
    # A name such as `facade` is hexadecimal too, so the colour is the word with a mark, or else the last.
    colours = sorted(
        (at for at, word in enumerate(words) if _HEX.fullmatch(word)), key=lambda at: "#" in words[at]
    )
    has_numbers = sum(word.isdecimal() and len(word) <= 3 for word in words) >= 3
    for at, word in enumerate(words):
        if colours and at == colours[-1] and ("#" in word or not has_numbers):
            numbers += bytes.fromhex(word.lstrip("#"))
        elif word.isdecimal() and len(word) <= 3:
            numbers.append(int(word))
        elif not name or words[at - 1] == name[-1]:
            name.append(word)
    return _ColourLine(" ".join(name), numbers)


def _numbered(texts: Iterable[str], origin: str) -> ColourMap:
    """Classes count from 0 in their order, unless each line states an id. Lines of one name share an id."""
    lines = []
    for text in texts:
        lines.append(line := _parse(text))
        if (
            len(line.numbers) != len(lines[0].numbers)
            or len(line.numbers) not in (3, 4)
            or max(line.numbers) > 255
        ):
            raise DataError(
                f"{origin} has {brief(text)}. Give each class a line like road 128 64 128 or road #804080."
            )
    if not lines:
        raise DataError(f"{origin} names no colour. Give each class a line like road 128 64 128.")
    stated = _stated_ids(lines, origin)
    values: dict[int, int] = {}
    by_name: dict[object, int] = {}
    names: dict[int, str] = {}
    for place, (name, numbers) in enumerate(lines):
        value = by_name.setdefault(name or place, len(by_name)) if stated is None else numbers.pop(stated)
        colour = int.from_bytes(bytes(numbers), "big")
        if values.setdefault(colour, value) != value:
            raise DataError(f"{origin} gives the colour #{colour:06x} to two classes. Remove or change one.")
        if name:
            names.setdefault(value, name)
    return ColourMap(values, names)


def _stated_ids(lines: Sequence[_ColourLine], origin: str) -> int | None:
    """Which of four numbers is the id. It is the one whose values are small, as an alpha channel's are not."""
    if len(lines[0].numbers) == 3:
        return None
    fitting = [at for at in (0, 3) if _are_ids([line.numbers[at] for line in lines])]
    if len(fitting) != 1:
        raise DataError(
            f"{origin} has four numbers for each class, and it is not clear which is the id. "
            "Leave only red, green and blue, with the classes in the order of their ids."
        )
    return fitting[0]


def _are_ids(numbers: Sequence[int]) -> bool:
    classes = set(numbers) - {255}
    return len(classes) > 1 and max(classes) <= 2 * len(classes) and 2 * len(set(numbers)) > len(numbers)
