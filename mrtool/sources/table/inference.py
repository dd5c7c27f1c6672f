"""The type and shape that hold every value of a column unchanged."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from mrtool.errors import Advice, DataError
from mrtool.model.schema import FLOAT_TYPES, INTEGER_TYPES, Field
from mrtool.sources.table.profiles import ABSENT, Kind, Profile, Sighting, TableProfile

_INTEGERS = {Kind.BOOLEAN, Kind.INTEGER, Kind.LARGE}
_FRACTIONS = {
    Kind.FLOAT,
    Kind.NOT_FINITE,
    Kind.POINT,
    Kind.DOTTED,
    Kind.STRAY_DOTTED,
    Kind.COMMA,
    Kind.GROUPED,
}
_NUMBERS = _INTEGERS | _FRACTIONS


@dataclass(frozen=True)
class Inferred:
    type: str
    shape: tuple[int, ...] | None = None
    note: str | None = None
    """A clause on what the user may not expect."""


def has_decimal_commas(survey: TableProfile) -> bool:
    """Whether files of semicolons write 1.5 as 1,5. One clear case settles it for all their columns."""
    numeric = {n: p for n, p in survey.profiles.items() if set(p.kinds) <= _NUMBERS | ABSENT}
    if any(Kind.COMMA in profile.kinds for profile in numeric.values()):
        return True
    for name, profile in numeric.items():
        if seen := profile.kinds.get(Kind.GROUPED):
            raise DataError(
                f"{seen.where}, column {name}: {seen.value} may have a decimal comma or a thousands comma. "
                "Add --decimal , for the first, or --decimal . to keep the column as text."
            )
    _check_points(survey, numeric)
    return False


def _check_points(survey: TableProfile, numeric: Mapping[str, Profile]) -> None:
    """Stop if every point might be a thousands mark, and semicolons or numbers like 1,5 make that likely."""
    if any(profile.count([Kind.POINT, Kind.FLOAT]) for profile in numeric.values()):
        return
    has_commas = any(
        Kind.STRAY_COMMA in profile.kinds and Kind.TEXT not in profile.kinds
        for profile in survey.profiles.values()
    )
    for name, profile in numeric.items():
        if Kind.DOTTED in profile.kinds or (has_commas and Kind.STRAY_DOTTED in profile.kinds):
            raise DataError(
                f"Column {name} has numbers like 1.500, whose point may stand before decimals or between thousands.",
                Advice("If 1.500 is one and a half", decimal="."),
                Advice("If it is fifteen hundred", decimal=","),
            )


def infer(
    name: str, profile: Profile, *, decimal_commas: bool, is_filled_with_fraction: bool
) -> Inferred | None:
    """The type and shape of a column, or None if it holds no value at all."""
    present = set(profile.kinds) - ABSENT
    if Kind.BYTE_STRINGS in present:
        raise DataError(
            f"{profile.kinds[Kind.BYTE_STRINGS].where}: {name} holds several byte strings, which no field can. "
            f"Add --type {name}=json to keep them as JSON text, or --drop {name}."
        )
    if not present:
        return Inferred("string") if set(profile.kinds) - {Kind.MISSING} else None
    if _prevails(Kind.BYTES, profile):
        return Inferred("bytes")
    if Kind.CUT_LIST in present and present <= {Kind.CUT_LIST, Kind.ARRAY}:
        cut = profile.kinds[Kind.CUT_LIST]
        raise DataError(
            f"{cut.where}, column {name}: {cut.value} is an array that NumPy printed without its middle, so values "
            "are lost. Save the table again as Parquet or JSON, or call tolist() on each array first.",
            Advice("To keep the cells as text", types={name: "string"}),
        )
    # An uneven list is no stray value: it is what such a column holds, and the even ones are so by chance.
    is_array = _prevails(Kind.ARRAY, profile) and Kind.UNEVEN not in present
    kinds = profile.inside - ABSENT if is_array else present
    allowed = _NUMBERS - {Kind.POINT} if decimal_commas else _NUMBERS
    if not kinds <= allowed or (kinds == {Kind.NOT_FINITE} and not is_array):
        return Inferred("string", note=_why_text(name, profile, present - allowed))
    integers = _INTEGERS | {Kind.DOTTED} if decimal_commas else _INTEGERS
    is_float = is_filled_with_fraction or not kinds <= integers
    if is_float and Kind.LARGE in kinds:
        return Inferred("string", note="is kept as text, since a float would round its integers above 2**53")
    note = "holds true and false, which are stored as 1 and 0" if Kind.BOOLEAN in kinds else None
    shape = shape_of(name, profile) if is_array else None
    return Inferred(_number_type(profile, kinds, is_float), shape, note)


def holds(old: Field, own: Field, profile: Profile) -> bool:
    """Whether the field of an earlier set takes the values of a column, as one run over both inputs would."""
    present = set(profile.kinds) - ABSENT
    if not present or (present == {Kind.NOT_FINITE} and old.type in FLOAT_TYPES):
        return True
    if old.type == "string":
        return own.type != "bytes"
    if old.shape != own.shape and not (own.is_number and replace(old, type=own.type).holds(own)):
        return False
    if old.type == "float64":
        return own.is_number and Kind.LARGE not in present | profile.inside
    # An integer that int32 cannot hold is refused when its row is cast.
    return old.type == own.type or (old.is_integer and own.is_integer)


def shape_of(name: str, profile: Profile) -> tuple[int, ...] | None:
    """The shape of a column's arrays, if most of its values are arrays."""
    if profile.count([Kind.ARRAY]) <= profile.count(_NUMBERS):
        return None
    shape = profile.shapes[profile.ranks.most_common(1)[0][0]]
    if shape.count(-1) > 1:
        raise DataError(
            f"The arrays of column {name} differ in more than one size ({list(shape)}), and MindRecord allows "
            f"one. Pad them, add --type {name}=json to keep them as JSON text, or --drop {name}."
        )
    return shape


def _prevails(kind: Kind, profile: Profile) -> bool:
    """A few stray values should be reported, not turn a column into text. But a cell of CSV is text anyway."""
    others = profile.count(set(profile.kinds) - ABSENT - {kind})
    return profile.count([kind]) >= max(others, 1) and not (profile.is_cells and others)


def _number_type(profile: Profile, kinds: set[Kind], is_float: bool) -> str:
    narrow, wide = FLOAT_TYPES if is_float else INTEGER_TYPES
    return narrow if profile.dtypes == {narrow} or (kinds == {Kind.BOOLEAN} and not is_float) else wide


def _why_text(name: str, profile: Profile, culprits: set[Kind]) -> str | None:
    """Why a column is kept as text, or None if it is plainly text."""
    if culprits == {Kind.STRAY_COMMA}:
        seen = _first(profile, culprits)
        return f"is kept as text; if {seen.value} ({seen.where}) has a decimal comma, add --decimal ,"
    if Kind.FORMATTED in culprits and Kind.TEXT not in culprits:
        seen = profile.kinds[Kind.FORMATTED]
        return f"is kept as text because of {seen.value} ({seen.where}); for numbers, save them unformatted"
    if not profile.is_cells and culprits & {Kind.NESTED, Kind.UNEVEN, Kind.ARRAY}:
        return "holds objects or lists that no field type can, so those are kept as JSON text"
    numbers = profile.count((_NUMBERS - {Kind.NOT_FINITE}) | {Kind.HUGE, Kind.ARRAY})
    is_surprise = (
        numbers >= profile.count([Kind.TEXT, Kind.NESTED, Kind.UNEVEN]) if profile.is_cells else numbers
    )
    if not (is_surprise and culprits):
        return None
    seen = _first(profile, culprits - {Kind.ARRAY} or culprits)
    return f"is kept as text because of {seen.value} ({seen.where}); --type {name}=TYPE sets another type"


def _first(profile: Profile, kinds: Iterable[Kind]) -> Sighting:
    return next(seen for kind, seen in profile.kinds.items() if kind in set(kinds))
