"""The signs that what an input seems to give as classes is something else."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Mapping
from typing import NamedTuple

from mrtool._util.display import brief, counted, listed
from mrtool.model.parts import are_parts

_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?"
_WHOLE = re.compile(r"-?[0-9]{1,10}")
_SEPARATORS = re.compile(r"[\s,;|，、；]+")
_SHAPES = {
    "paths": (
        r".*\.(jpe?g|png|bmp|tiff?|gif|webp|p[pgb]m|txt|xml|json|npy|npz|mat|nii|gz)",
        "names of files",
    ),
    "boxes": (rf"(.*[\s,;])?({_NUMBER}[\s,;]+){{3}}{_NUMBER}([\s,;].*)?", "boxes, or several numbers a row"),
    "lists": (
        rf"[\[{{].*[\]}}]|.*(\w[;|，、；]\s*|\w,(?!_))\w.*|{_NUMBER}([\s,;]+{_NUMBER})+",
        "several values per row",
    ),
    "scores": (r"[-+]?\d*\.\d+(e[-+]?\d+)?", "measurements"),
}
# Fewer rows than this may each have a class of their own by chance.
_ENOUGH_ROWS = 20
_WORDS_OF_A_SENTENCE = 5
_WRAPPER = re.compile(
    r"(all[-_ ]?)?(images?|imgs?|jpegimages|photos|pictures|pics|data|unlabell?ed|unknown)|all|图片|图像|照片|数据",
    re.IGNORECASE,
)
_BATCH = re.compile(
    r"(.*[-_ ])?(images?|imgs?|part|batch|shard|chunk|fold|split)[-_ ]?\d+|第.{1,3}批|[hl]r|gt|inputs?|targets?",
    re.IGNORECASE,
)
_BOX_COLUMNS = ({"xmin", "ymin", "xmax", "ymax"}, {"x1", "y1", "x2", "y2"}, {"x", "y", "w", "h"}, {"bbox"})
_TEXT_COLUMN = re.compile(r"caption|text|prompt|description|transcript(ion)?|描述|文本", re.IGNORECASE)


class Doubt(NamedTuple):
    sign: str
    """A word for the kind of doubt, such as `lists` or `unique`, by which a source chooses its advice."""
    seen: str
    """A clause with no full stop that starts with "the labels" or the like."""


def doubt_about_values(rows: Mapping[str, int]) -> Doubt | None:
    """Judge the labels of a list or a column, each given with the number of its rows."""
    if all(map(_WHOLE.fullmatch, rows)):
        by_number: dict[int, str] = {}
        for name in rows:
            if (other := by_number.setdefault(int(name), name)) != name:
                return Doubt("text", f"the labels {other!r} and {name!r} are one number, but differ as text")
        return None
    for sign, (pattern, meaning) in _SHAPES.items():
        alike = [name for name in rows if re.fullmatch(pattern, name[:1000], re.IGNORECASE | re.DOTALL)]
        if 4 * len(alike) > len(rows):
            return Doubt(sign, f"the labels, such as {_examples(alike)}, look like {meaning}")
    pieces = {name: _SEPARATORS.split(name) for name in rows}
    if combined := _combinations(pieces):
        return Doubt("lists", f"the labels, such as {_examples(combined)}, look like several values per row")
    words = [word for some in pieces.values() for word in some]
    # Long names, such as those of cars, have more capitalised words than a sentence has.
    are_names = 2 * sum(word.istitle() or word.isdecimal() for word in words) > len(words)
    if max(rows.values()) == 1 and len(words) >= _WORDS_OF_A_SENTENCE * len(rows) and not are_names:
        return Doubt("text", f"the labels, such as {_examples(rows)}, look like sentences")
    return None


def doubt_about_shares(parts: Mapping[str, Mapping[str, int]]) -> Doubt | None:
    """Judge how the rows of each part are spread over classes that are to be numbered."""
    rows: Counter[str] = Counter()
    for part in parts.values():
        rows.update(part)
    total = sum(rows.values())
    if total >= _ENOUGH_ROWS and len(+rows) >= 0.9 * total:
        seen = f"{counted(total, 'row')} have {counted(len(+rows), 'class', 'classes')}, such as {_examples(rows)}"
        return Doubt("unique", f"nearly every row has a class of its own: {seen}")
    labelled = {name: part for name, part in parts.items() if part}
    first = next(iter(labelled), "")
    for name, part in labelled.items():
        if labelled[first].keys().isdisjoint(part):
            seen = f"{first} has {_examples(labelled[first])}, and {name} has {_examples(part)}"
            return Doubt("disjoint", f"the parts share no class: {seen}")
        lacking = {_spelling(other): other for other in labelled[first] if other not in part}
        for own in part:
            if own not in labelled[first] and _spelling(own) in lacking:
                seen = f"{first} has {lacking[_spelling(own)]!r} and {name} has {own!r}"
                return Doubt(
                    "spelling", f"{seen}, which would be two classes; rename one if they are the same"
                )
    return None


def doubt_about_column(name: str, labels: Collection[str], others: Collection[str]) -> Doubt | None:
    """Judge a column of labels that nobody chose, by its name and by the `others` beside it."""
    spelled = set(map(_spelling, others))
    if any(names <= spelled for names in _BOX_COLUMNS):
        return Doubt("boxes", f"the columns beside {name} hold boxes")
    if len(labels) > 1 and are_parts(list(labels)):
        return Doubt("parts", f"the labels {_examples(labels)} look like parts")
    if _TEXT_COLUMN.fullmatch(name):
        return Doubt("text", f"the labels would come from the column {name}, which is named like text")
    return None


def doubt_about_folders(rows: Mapping[str, int], inner: Mapping[str, Collection[str]]) -> Doubt | None:
    """Judge class folders by their images, and by the `inner` folders of those that have no image of their own."""
    names = [name for name, count in rows.items() if count]
    if len(names) < 2:
        return None
    if all(_BATCH.fullmatch(name) or only_wraps(name) for name in names):
        return Doubt("batches", f"the folders {_examples(names)} are not named like classes")
    held = Counter(folder for name in names for folder in inner.get(name, ()) if not only_wraps(folder))
    shared = [folder for folder, count in held.items() if 2 * count > len(names)]
    if len(held) > 1 and 2 * len(shared) >= len(held):
        return Doubt("nested", f"the folders {_examples(names)} hold the same folders, {_examples(shared)}")
    return None


def doubt_about_one_folder(rows: Mapping[str, int]) -> Doubt | None:
    """Judge the images of each class folder in all parts together."""
    names = [name for name, count in rows.items() if count]
    if len(names) == 1 and rows[names[0]] > 1:
        return Doubt("single", f"every image with a class would have the same one, {_examples(names)}")
    return None


def only_wraps(name: str) -> bool:
    """Whether a folder is named for what it holds, such as `images`, and so for no class."""
    return bool(_WRAPPER.fullmatch(name))


def _combinations(pieces: Mapping[str, list[str]]) -> list[str]:
    """The names that are made of other classes, or of a few words that are mixed in many ways."""
    words = {word for some in pieces.values() for word in some}
    # Names of one pattern, such as `ace of spades`, have one length, but for an odd `joker`.
    of_usual_length = max(Counter(map(len, pieces.values())).values())
    are_tags = 2 * len(words) <= len(pieces) and of_usual_length < 0.9 * len(pieces)
    combined = [
        name for name, some in pieces.items() if len(some) > 1 and (are_tags or pieces.keys() >= set(some))
    ]
    return combined if 5 * len(combined) >= len(pieces) else []


def _spelling(name: str) -> str:
    return re.sub(r"(?<=[^\W\d])[-_ ]+|\s+", "", name.lower())


def _examples(names: Collection[str]) -> str:
    return listed((brief(name) for name, _ in zip(names, range(3))))
