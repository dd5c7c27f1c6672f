"""Stopping where the labels of images are in doubt, with the command for each reading.

The census judges the labels, and this module knows the other ways to read them.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any

from mrtool._util.display import brief, listed
from mrtool.checks.census import Census, stop_at
from mrtool.checks.class_doubts import Doubt, doubt_about_column, doubt_about_folders, doubt_about_one_folder
from mrtool.dataset.classes import WHOLE_NUMBER
from mrtool.errors import Advice, DataError, UsageError
from mrtool.inputs.trees import Folder, has_image_suffix
from mrtool.model.parts import are_parts, in_order_of_use, role_of
from mrtool.pipeline.contract import WHOLE
from mrtool.sources.vision.boxes.box_tables import BoxColumns
from mrtool.sources.vision.images.folders import ClassFolders
from mrtool.sources.vision.images.label_files import FolderInput, Group
from mrtool.sources.vision.images.list_columns import labels_in
from mrtool.sources.vision.images.lists import ImageList, ListLines
from mrtool.sources.vision.input_parts import input_name
from mrtool.sources.vision.sample import Parts, Samples, rows_of

_MOST_READINGS = 3
_MOST_INPUTS = 8
_ZOO_BOXES = re.compile(r"([-\d.]+( *, *[-\d.]+){4,5}\s*)+")
_FLAGS = re.compile(r"\W*[01]([^\w.]+[01]){2,}\W*")
_CLASS_THEN_NUMBERS = re.compile(r"[^\s,;|]+( +[-\d.]+)+")
_SEVERAL_COLUMNS = re.compile(r"(^|\s)-?\d*\.\d+\s+\S|\S\s{3,}\S")


def require_label_column(source: ImageList) -> None:
    """Stop at a list that has several columns, of which none is clearly the label."""
    if source.columns.candidates:
        raise UsageError(
            f"The columns of {source.path} are {listed(source.reader.columns, 20)}. "
            "Name the one with the classes with --label-column.",
            *_column_readings(source),
            *_kept(source, "To keep all the columns, as for several labels per image"),
            _flat(),
        )


def check_list(group: ListLines, skips: bool) -> None:
    """Stop at labels that look like something else. With `skips`, rows marked as unlabelled become bad records."""
    source = group.source
    labels = Census({WHOLE: group.rows}).without_marks().rows
    doubt = _doubt_about_list(source, labels)
    doubt = doubt or _two_labels([group]) or _word_among_numbers(labels)
    if doubt:
        trust = [] if _are_objects(labels) else [_trust()]
        stop_at(source.path, doubt, *_list_readings(source, doubt, list(labels)), *trust, _flat())
    _check_marks(source.path, [group], skips)


def check_labels(place: str, parts: Parts, skips: bool, kept: Advice | None = None) -> None:
    """Stop at labels that look like something else. `kept` is the way to store them as a plain column."""
    census, groups = (
        Census({name: rows_of(some) for name, some in parts.items()}),
        list(chain(*parts.values())),
    )
    are_numbers = all(group.labels_are_numbers for group in groups)
    doubt = None if are_numbers else census.doubt_about_values() or census.doubt_about_classes()
    if doubt := doubt or _two_labels(groups):
        ways = [kept] if kept else []
        if kept and doubt.sign == "lists" and not _are_objects(census.rows):
            ways.insert(0, Advice("If each image has several classes", multi_label=True))
        stop_at(place, doubt, *ways, _trust())
    _check_marks(place, groups, skips)


def _check_marks(place: object, groups: Sequence[Samples], skips: bool) -> None:
    """Stop at labels that may mean none. With `skips`, their rows become bad records."""
    census = Census({str(number): group.rows for number, group in enumerate(groups)})
    if (doubt := census.doubt_about_marks()) and census.without_marks().rows:
        if not skips:
            stop_at(
                place, doubt, Advice("To leave out those rows", on_error="skip"), _trust("If it is a class")
            )
        for group in groups:
            group.forget(census.marks)


def check_unread_lists(inputs: Sequence[FolderInput], encoding: str | None) -> None:
    """Stop at files among the images that give them labels, unless the folders give the same."""
    choices = [_choices(lists) for given in inputs for lists in given.unread_lists(encoding).values()]
    has_classes = any(len(part.classes) > 1 for given in inputs for part in given.parts.values())
    has_parts = any(WHOLE not in given.parts for given in inputs) or len(inputs) > 1
    otherwise = _trust("To go by the folders alone") if has_classes or has_parts else _flat()
    if choices:
        readings = []
        for number in range(max(map(len, choices))):
            # A part that has fewer choices than another stays at its last.
            chosen = (some[min(number, len(some) - 1)] for some in choices)
            readings += _label_file_readings(list(chain.from_iterable(chosen)))
        files = listed(
            dict.fromkeys(source.path for some in choices for choice in some for source in choice), 3
        )
        raise DataError(
            f"The images are named, with labels or other values, in {files}, which would not be read.",
            *readings[: _MOST_READINGS + 1],
            otherwise,
        )


def check_folders(groups: Sequence[Group]) -> None:
    """Stop at folders that would be the classes, but look like something else."""
    for folder in _class_folders(groups):
        if doubt := doubt_about_folders(folder.rows, folder.inner_folders):
            readings = _nested_readings(folder) if doubt.sign == "nested" and len(groups) == 1 else [_flat()]
            stop_at(
                folder.tree.path / folder.top,
                doubt,
                *readings,
                _trust("If the outer folders are the classes"),
            )


def check_one_class(parts: Mapping[str, Sequence[Group]]) -> None:
    """Stop at a folder that would be the only class. A list with one label has no other reading."""
    groups = list(chain.from_iterable(parts.values()))
    folders = _class_folders(groups)
    if folders and (doubt := doubt_about_one_folder(rows_of(groups))):
        stop_at(
            folders[0].tree.path / folders[0].top,
            doubt,
            _trust("If that is their class"),
            *(_unwrapped(parts) or [_flat()]),
        )


def check_shares(parts: Mapping[str, Sequence[Group]]) -> None:
    """Stop at classes that are spread oddly over the rows or the parts. Numbers that the user calls labels stand."""
    groups = [group for some in parts.values() for group in some if group.rows]
    lists = [group.source for group in groups if isinstance(group, ListLines)]
    doubt = Census({name: +rows_of(some) for name, some in parts.items()}).doubt_about_classes()
    is_chosen = all(g.labels_are_numbers for g in groups) and all(s.options.label_column for s in lists)
    if doubt and not is_chosen:
        kept = _kept(lists[0], "If they are text or ids") if lists and doubt.sign == "unique" else []
        others = {"unique": [_flat()], "disjoint": _unwrapped(parts)}.get(doubt.sign, [])
        stop_at(lists[0].path if lists else groups[0].tree.path, doubt, *kept, _trust(), *others)


def _are_objects(labels: Iterable[str]) -> bool:
    """Whether labels are JSON, as in the lists for finding text, and so neither one class nor several."""
    return any(label.startswith(('{"', '[{"')) for label in labels)


def _two_labels(groups: Iterable[Samples]) -> Doubt | None:
    return next((Doubt("rows", group.tally.twice) for group in groups if group.tally.twice), None)


def _word_among_numbers(labels: Mapping[str, int]) -> Doubt | None:
    """One or two rows with a word, such as a header, would make names of all the numbers."""
    words = [name for name in labels if not WHOLE_NUMBER.fullmatch(name)]
    are_stray = sum(labels[word] for word in words) < 3 and len(labels) - len(words) > 4 * len(words)
    if not (words and are_stray):
        return None
    return Doubt("text", f"the label {listed(map(brief, words))} stands among numbers, so all would be names")


def _class_folders(groups: Sequence[Group]) -> list[ClassFolders]:
    return [group for group in groups if isinstance(group, ClassFolders) and group.classes]


def _trust(meaning: str = "If they are the classes all the same") -> Advice:
    return Advice(meaning, trust_labels=True)


def _flat() -> Advice:
    return Advice("To take all images as one set without labels", layout="flat")


def _doubt_about_list(source: ImageList, labels: Mapping[str, int]) -> Doubt | None:
    column = "".join(source.columns.labels[:1])
    if len(source.columns.labels) > 1 or not labels:
        return None
    if source.columns.is_text and all(map(_SEVERAL_COLUMNS.search, labels)):
        return Doubt("lists", f"the labels, such as {brief(next(iter(labels)))}, look like several columns")
    by_column = (
        None if source.options.label_column else doubt_about_column(column, labels, source.reader.columns)
    )
    return Census({WHOLE: labels}).doubt_about_values() or by_column


def _list_readings(source: ImageList, doubt: Doubt, labels: Sequence[str]) -> list[Advice]:
    """The other ways to read a list. One that was only found, and not given, becomes the input."""
    if source.is_packed:
        return []
    inputs, more = _as_input(source)
    are_flags = all(map(_FLAGS.fullmatch, labels))
    if doubt.sign == "paths" and any(map(has_image_suffix, labels)):
        masks = Advice("If they are masks", "Masks", inputs, schema=None, **more)
        return [masks, *_kept(source, "To keep the second column, too")]
    if source.columns.is_text and all(map(_ZOO_BOXES.fullmatch, labels)) and not are_flags:
        boxes = Advice("If they are boxes", "Boxes", inputs, schema=None, **more)
        return [boxes, *_kept(source, "If they are several numbers per image")]
    readings = _kept(source, "To keep them as they are, not as classes")
    if BoxColumns.among(source.reader.columns):
        return [Advice("To convert the boxes", "Boxes", inputs, schema=None, **more)]
    if are_flags or (doubt.sign == "lists" and not (source.columns.is_text or _are_objects(labels))):
        how = {"multi_label": True, "label_column": next(iter(source.columns.labels), None)}
        readings[:0] = _kept(source, "If each image has several classes", **how)
    words = labels[0].split() if source.columns.is_text else []
    places = []
    if all(map(_CLASS_THEN_NUMBERS.fullmatch, labels)) and not are_flags:
        places = list(range(len(words) if doubt.sign == "lists" else min(len(words), 1)))
    elif all(map(_SEVERAL_COLUMNS.search, labels)):
        places = [place for place, word in enumerate(words) if word.isalpha()]
    readings[:0] = (
        Advice(f"If the class is {brief(words[n])} in {brief(labels[0])}", label_column=f"column_{n + 2}")
        for n in places
    )
    return readings


def _as_input(source: ImageList) -> tuple[list[object], dict[str, Any]]:
    """The inputs and options with which another reading finds a list and its images."""
    root = source.tree.path / source.found.home if source.found else source.path.parent
    # Images that are spread over several folders have no one root, and are found again without it.
    is_spread = bool(source.found and source.found.further)
    is_moved = root != source.path.parent and isinstance(source.tree, Folder) and not is_spread
    return [] if source.is_given else [source.path], {"root": str(root)} if is_moved else {}


def _kept(source: ImageList, meaning: str, **how: Any) -> list[Advice]:
    if source.is_packed:
        return []
    inputs, more = _as_input(source)
    options = how or {"keep": ["all"], "label_column": None}
    return [Advice(meaning, None, inputs, label_files=None, **options, **more)]


def _column_readings(source: ImageList, **more: Any) -> Iterator[Advice]:
    """Columns of names come first, since those of numbers are often boxes or sizes."""
    values = {column: Counter(labels_in(source.first, column)) for column in source.columns.candidates}
    columns = [name for name, rows in values.items() if not Census({WHOLE: rows}).without_marks().doubt()]
    names = [column for column in columns if not all(map(str.isdecimal, values[column]))]
    for column in (names if names and len(columns) > _MOST_READINGS else columns)[:_MOST_READINGS]:
        meaning = f"If the classes are {listed(map(brief, values[column]), 3)}"
        yield Advice(meaning, **more, label_column=column)


def _choices(lists: Sequence[ImageList]) -> list[Sequence[ImageList]]:
    """The lists of one part go together if they are named like train and val. Otherwise each is a choice."""
    named = {input_name(source.path): source for source in lists if role_of(input_name(source.path))}
    if len(named) > 1 and are_parts(list(named)):
        return [[named[stem] for stem in in_order_of_use(named)]]
    return [[source] for source in sorted(lists, key=lambda source: not source.columns.are_named_labels)]


def _label_file_readings(lists: Sequence[ImageList]) -> list[Advice]:
    """A test list often lacks the column of labels, and is then left out."""
    first = lists[0]
    chosen = first.columns
    if chosen.candidates:
        alike = [source for source in lists if source.reader.columns == first.reader.columns]
        files = list(dict.fromkeys(str(source.path) for source in alike))
        return [*_column_readings(first, label_files=files), *_kept(first, "To keep all its columns")]
    labels = Counter(label for _, label in first.pairs if label)
    doubt = _doubt_about_list(first, labels)
    files = list(dict.fromkeys(str(source.path) for source in lists if not source.columns.candidates))
    if doubt and chosen.is_text and all(map(_CLASS_THEN_NUMBERS.fullmatch, labels)):
        return [Advice("If the class follows each path", label_files=files, label_column="column_2")]
    if doubt:
        return _list_readings(first, doubt, list(labels))
    return [Advice(f"If the classes are {listed(map(brief, labels), 3)}", label_files=files)]


def _nested_readings(folder: ClassFolders) -> list[Advice]:
    inner = sorted(set(chain.from_iterable(folder.inner_folders.values())))
    if any(map(role_of, inner)):
        return [Advice("If each class is divided into those parts", layout="class-splits")]
    readings = [Advice("If the outer folders are parts, such as train and test", layout="splits")]
    if isinstance(folder.tree, Folder):
        names = folder.classes if len(folder.classes) <= _MOST_INPUTS else ["*"]
        inputs = [folder.tree.path / folder.top / name for name in names]
        readings.append(Advice("If the inner folders are the classes of one set", None, inputs))
    return readings


def _unwrapped(parts: Mapping[str, Sequence[Group]]) -> list[Advice]:
    """The reading in which the only folder of a part is no class, if the parts are folders that can be named."""
    groups = list(chain.from_iterable(parts.values()))
    folders = [
        group for group in groups if isinstance(group, ClassFolders) and isinstance(group.tree, Folder)
    ]
    lone = [folder.classes[0] for folder in folders if len(folder.classes) == 1]
    if not (lone and len(folders) == len(groups) == len(parts) > 1 and are_parts(list(parts))):
        return []
    inputs = [f.tree.path / f.top / (f.classes[0] if len(f.classes) == 1 else "") for f in folders]
    return [
        Advice(f"If {brief(lone[0])} only holds the images, which have no label", None, inputs, layout=None)
    ]
