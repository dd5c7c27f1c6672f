"""Which column of some records has the class, which are kept, and under what names."""

from __future__ import annotations

import re
from collections.abc import Sequence

from mrtool._util.display import listed
from mrtool.errors import UsageError
from mrtool.model.roles import CLASS, SURE_LABELS, holds_labels
from mrtool.pipeline.contract import Request
from mrtool.sources.vision.images.list_columns import clean_label, named_for_labels, place_of_nameless
from mrtool.sources.vision.images.records.base import TEXT, ImageRecords
from mrtool.sources.vision.images.records.group import Renaming
from mrtool.sources.vision.options import ClassOptions
from mrtool.sources.vision.target import IMAGE_COLUMNS, LABEL_COLUMNS

ALL = "all"
_TEXT_COLUMN = re.compile(
    r"(.*[_ .])?(te?xts?|captions?|transcript(ion)?|sentence|words?|prompt|description|question|answer|gt)|文本|描述",
    re.IGNORECASE,
)


def wanted_columns(choices: ClassOptions, request: Request) -> list[str]:
    """The columns that the user's schema takes as they are written, and not from an image or its class."""
    if request.schema is None:
        return []
    filled = {request.column_of(f.name): f for f in request.schema.resolve(height=1, width=1).fields}
    label = filled.get(CLASS)
    is_numbered = (label and label.is_integer and holds_labels(label)) or choices.multi_label
    own = IMAGE_COLUMNS + LABEL_COLUMNS if is_numbered or choices.classes is not None else IMAGE_COLUMNS
    return [column for column in filled if column not in own]


def read_columns(
    records: ImageRecords, choices: ClassOptions, wanted: Sequence[str]
) -> tuple[str | None, Renaming]:
    """The column of the class, if there is one, and the names of the others."""
    others = [name for name in records.first.columns if name not in records.images]
    if choices.label_column not in (None, *others):
        raise UsageError(
            f"There is no column {choices.label_column}. {records.path} has {listed(others, 20)}."
        )
    guess = choices.label_column or _likely_label(records, others, choices.multi_label)
    nameless = [name for name in others if place_of_nameless(name)]
    only = nameless[0] if len(nameless) == len(others) == 1 else None
    names = {name: f"image_{n}" for n, name in enumerate(records.images[1:], 2) if place_of_nameless(name)}
    absent = [name for name in wanted if name not in (*others, *names.values(), *records.images)]
    label = guess
    if choices.multi_label and not guess and len(marks := _marking_columns(records, others)) > 1:
        return None, Renaming(names, [*records.images, *marks], marks)
    if choices.multi_label:
        label, names = None, {**names, guess or (others[0] if len(others) == 1 else CLASS): CLASS}
    elif absent == ["class_name"] and guess in records.class_names:
        pass
    elif len(absent) == 1 and (taken := only or (guess if absent[0] in LABEL_COLUMNS else None)):
        label, names[taken] = None, absent[0]
    elif choices.layout != "auto" or (
        not choices.label_column and _is_kept(records, guess, [*choices.kept_columns, *wanted])
    ):
        label = None
    if only and only != label:
        names.setdefault(only, TEXT)
    has_class = label or choices.layout == "classes" or CLASS in names.values()
    reserved = {"image", CLASS} if has_class else {"image"}
    clashing = reserved.intersection([*others, *records.images[1:]]) - {label, *names}
    names |= {name: f"{name}_2" for name in clashing}
    unwanted = label or (guess if choices.layout == "flat" and not choices.kept_columns else None)
    hidden = [unwanted] if unwanted and unwanted not in (*wanted, *names) else []
    return label, Renaming(names, [*records.images, *hidden])


def is_text_column(name: str) -> bool:
    """Whether a column is text even where every value in it is a number, as in a set of digits for OCR."""
    return bool(_TEXT_COLUMN.fullmatch(name))


def _marking_columns(records: ImageRecords, columns: Sequence[str]) -> list[str]:
    return [name for name in columns if set(map(clean_label, records.first.values(name))) <= {"0", "1"}]


def _is_kept(records: ImageRecords, label: str | None, kept: Sequence[str]) -> bool:
    """Integers that a file gives as labels stay the class, even where all columns are kept."""
    are_integers = {type(value) for value in records.first.values(label or "")} == {int}
    return label in kept or (ALL in kept and not are_integers)


def _likely_label(records: ImageRecords, columns: Sequence[str], may_be_lists: bool) -> str | None:
    single = [
        name
        for name in columns
        if may_be_lists or not any(isinstance(value, (list, dict)) for value in records.first.values(name))
    ]
    with_names = [name for name in single if name in records.class_names]
    sure = next((name for name in SURE_LABELS if name in single), None)
    return sure or named_for_labels(single) or (with_names[0] if len(with_names) == 1 else None)
