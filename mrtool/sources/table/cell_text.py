"""Values as text spells them: numbers and lists in cells of CSV, and what JSON cannot say by itself."""

from __future__ import annotations

import base64
import json
import math
import re
from collections.abc import Iterable
from contextlib import suppress
from decimal import Decimal
from typing import Any

import msgspec
import numpy as np

from mrtool._util.text import NUMBER
from mrtool.inputs.formats.json_values import MINUS_ZERO, CrowdedError, check_first_value, parse
from mrtool.model.ragged import Array

INTEGER = re.compile(r"-?(0|[1-9][0-9]*)")
# A leading zero or plus marks a code, such as a postcode or a telephone number, unless decimals follow.
DECIMAL = re.compile(
    r"[+-]?(((0|[1-9][0-9]*)\.[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?|(0|[1-9][0-9]*)[eE][+-]?[0-9]+)"
)
NOT_FINITE = re.compile(r"[+-]?(inf|Inf|Infinity)|nan|NaN")
MAYBE_GROUPED = re.compile(r"[+-]?[1-9][0-9]{0,2},[0-9]{3}")
"""A thousand and more, or a little over one."""
MAYBE_DOTTED = re.compile(r"[+-]?[1-9][0-9]{0,2}\.[0-9]{3}")
"""The same, where the thousands mark would be a point."""
DOTTED = re.compile(r"[+-]?[1-9][0-9]{0,2}(\.[0-9]{3})+(,[0-9]+)?")
"""A number with points between its thousands, if the decimal mark is a comma."""
NO_VALUE = re.compile(
    r"\s*((NA|N/A|n/a|<NA>|null|NULL|None|\\N|\?|-{1,3}|—{1,2}|暂?无|缺失"
    r"|#(N/A|DIV/0!|VALUE!|REF!|NUM!|NAME\?))\s*)?"
)
"""How a number is left out. Among other text, these are words like any."""
FORMATTED = re.compile(r"[-−(]?[$€£¥]?(\d{1,3}([,.' \xa0\u202f]\d{3})+|(?!0\d)\d+)([.,．]\d+)?([)%-]|\s?€)?")
"""A number as a spreadsheet shows it."""

_WRAPPED_NUMBER = re.compile(r"np\.(?:u?int|float)\d+\(([^()]*)\)")
_PRINTED = re.compile(r"[][\s0-9.,e+\-nafiTruFlsNo]*")
_BARE_POINT = re.compile(r"(?<=[0-9])\.(?![0-9])")
_GAP = re.compile(r"(?<=[^\s\[])\s+(?=[^\s\]])")


class MisspeltError(Exception):
    """Text is not what it should be. The message is a clause that follows the text."""


def parse_number(text: str, decimal: str, *, whole: bool) -> int | float:
    """The number, exact if `whole`. `decimal` holds the marks that may stand before the decimals."""
    text = text.strip()
    if decimal == "," and DOTTED.fullmatch(text):
        text = text.replace(".", "")
    if "," in text and "." not in text and NUMBER.fullmatch(text.replace(",", ".")):
        if "," not in decimal:
            raise MisspeltError("is not a number; if its comma is a decimal comma, add --decimal ,")
        if "." in decimal and MAYBE_GROUPED.fullmatch(text):
            raise MisspeltError(
                "may have a decimal comma or a thousands comma; for the first, add --decimal ,"
            )
        text = text.replace(",", ".")
    elif "." in text and "." not in decimal:
        raise MisspeltError("is not a number with a decimal comma")
    if NOT_FINITE.fullmatch(text):
        return float(text)
    if not NUMBER.fullmatch(text):
        raise MisspeltError("is not a number")
    number = float(text)
    if math.isinf(number):
        raise MisspeltError("is too large for any type of number")
    if not whole or (number == 0 and not text.lower().partition("e")[0].strip("+-0.")):
        return number
    if number == 0 or (exact := Decimal(text)) != exact.to_integral_value():
        raise MisspeltError("is not a whole number; use a float type")
    return int(exact)


def has_decimal_comma(text: str) -> bool:
    """Whether text is a number whose comma can be no thousands mark."""
    if "," not in text or MAYBE_GROUPED.fullmatch(text):
        return False
    return bool(DECIMAL.fullmatch(text.replace(",", ".")) or DOTTED.fullmatch(text))


def parse_list(text: str) -> list[Any] | None:
    """The list that a cell like `[1, 2]` or `[1. 2.]` spells. Raises `CrowdedError` if it has too many parts."""
    if not text.lstrip().startswith("["):
        return None
    for respell in (str, _printed_as_json):
        with suppress(ValueError, RecursionError):
            check_first_value(spelt := respell(text))
            value: list[Any] = parse(spelt)
            return value
    return None


def is_cut_list(text: str) -> bool:
    """Whether NumPy printed only the ends of an array, as it does with over 1,000 values."""
    return "..." in text and parse_list(text.replace("...", "")) is not None


def _printed_as_json(text: str) -> str:
    """NumPy parts values by spaces, writes 1.0 as `1.`, and wraps those in a list as `np.int64(1)`."""
    text = _WRAPPED_NUMBER.sub(r"\1", text)
    if not _PRINTED.fullmatch(text):
        raise ValueError
    text = _BARE_POINT.sub(".0", text.replace("nan", "NaN").replace("inf", "Infinity"))
    text = text.replace("True", "true").replace("False", "false").replace("None", "null")
    # Beside spaces, a comma may be a decimal one, so only one kind of separator may occur.
    return text if "," in text else _GAP.sub(",", text)


def parse_numbers(cells: str) -> Array | None:
    """Cells with commas between them, if all are numbers as JSON spells them. Its parser is the fastest."""
    is_float = any(mark in cells for mark in ".eE")
    if is_float:
        cells = MINUS_ZERO.sub("-0.0", cells)
    elif MINUS_ZERO.search(cells):
        # Among integers alone, only the field tells what -0 is.
        return None
    try:
        values = msgspec.json.decode(f"[{cells}]", type=list[float] if is_float else list[int])
        return np.fromiter(values, np.float64 if is_float else np.int64, len(values))
    except (msgspec.DecodeError, OverflowError):
        return None


def parse_lists(cells: Iterable[str]) -> list[Any] | None:
    """The list in each cell, if all have one."""
    try:
        lists = list(map(parse_list, cells))
    except CrowdedError:
        return None
    return None if None in lists else lists


def is_spelt_bytes(value: object) -> bool:
    return isinstance(value, dict) and len(value) == 1 and isinstance(value.get("base64"), str)


def parse_bytes(value: dict[str, str]) -> bytes:
    try:
        return base64.b64decode(value["base64"], validate=True)
    except ValueError:
        raise MisspeltError("is not valid base64") from None


def json_text(value: object) -> str:
    """How a value that no field type can hold is kept in a string field."""
    return json.dumps(value, ensure_ascii=False, default=_as_json)


def _as_json(value: Any) -> object:
    if isinstance(value, bytes):
        return {"base64": base64.b64encode(value).decode()}
    return value.tolist() if hasattr(value, "tolist") else str(value)
