"""The signs that the first row of a table is no header, or only half of one."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import zip_longest
from statistics import median
from typing import NamedTuple

from mrtool._util.display import brief
from mrtool.errors import Advice, DataError
from mrtool.inputs.options import ReadOptions

_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|\.\d+)([eE][+-]?\d+)?")
_YEAR = re.compile(r"(19|20)\d\d")
_NO_VALUE = re.compile(
    r"|[-?.*/–—]+|#.*|n/?a|nan|null|none|nil|missing|unknown|[+-]?inf(inity)?|无|未知|缺失", re.IGNORECASE
)
_USUAL_NAME = re.compile(
    r"(\w+_)?(id|index|name|text|title|content|sentence|review|word|question|answer|prompt|label|class|category"
    r"|target|type|score|value|date|time|path|file|image|url)s?([_ ]?[0-9ab])?"
    r"|编号|序号|名称|姓名|文本|标题|内容|句子|评论|问题|答案|标签|类别|分类|类型|日期|时间",
    re.IGNORECASE,
)
_PHRASE = re.compile(r"\S+ [a-z]\S* .+|.*[\u4e00-\u9fff]{5}.*", re.DOTALL)
# A name of a column may have one of these shapes too, but then the values below it have another.
_SHAPES = {
    "a sentence": r".*[，。！？；].*|(\S+ ){2,}.*[.!?]|(\S+ ){5,}.*|.*[\u4e00-\u9fff]{12}.*",
    "a number": r"(?!(19|20)\d\d$)[+-]?\d+([.,]\d+)?",
    "a path or an address": r"\w+://\S+|\S+@\S+\.\w+|.*\.(jpe?g|png|bmp|tiff?|wav|mp[34]|flac|txt|npy|xml|json)",
    "a date": r"\d{1,4}[-/.年]\d\d?[-/.月]\d{1,4}.*",
    "a list": r"\[[-+.,\d\se]+\]",
}


class HeaderError(DataError):
    """It is unclear which line names the columns. Each piece of advice is one answer."""


class SampledRow(NamedTuple):
    line: int
    last_line: int
    cells: list[str]
    """Stripped, and without the empty ones at the end."""
    width: int

    @property
    def numbers(self) -> list[str]:
        return [cell for cell in self.cells if _NUMBER.fullmatch(cell) and not _YEAR.fullmatch(cell)]


def check_header(name: str, rows: Sequence[SampledRow], options: ReadOptions) -> list[str]:
    """Raise if taking the first row for the header might lose data, or make data of names. Returns notes."""
    top, *below = [rows[0], *(row for row in rows[1:] if row.cells != rows[0].cells)]
    numbers = top.numbers
    is_numbering = len(numbers) > 2 and numbers == [str(number) for number in range(len(numbers))]
    is_numeric = 2 * len(numbers) >= len(top.cells) and not is_numbering
    is_open = options.may_ask and not is_numeric
    if is_open and _is_second_header(top, below):
        second = below[0]
        raise HeaderError(
            f"{name}, line {second.line}: {brief(second.cells)} looks like a second row of the header. "
            "--header-line says which line names the columns.",
            Advice("To take the names from it, and leave out what is above", header_line=second.line),
            Advice("If it is data", header_line=top.line),
        )
    is_open = is_open and not is_numbering and options.named_columns.isdisjoint(top.cells)
    sign = "it holds numbers" if is_numeric else is_open and _sign_of_data(top, below)
    if sign:
        fix = "" if options.may_ask else " Put a line of names above it."
        raise HeaderError(
            f"{name}, line {top.line}: {brief(top.cells)} looks like data, not like names of columns: {sign}.{fix}",
            *(
                [Advice("If it is data", header=False), Advice("If it is the header", header_line=top.line)]
                if options.may_ask
                else []
            ),
        )
    note = f"{name}: took line {top.line} as the header, though it holds numbers. If it is data, add --no-header."
    return [note] if numbers else []


def _sign_of_data(top: SampledRow, below: Sequence[SampledRow]) -> str | None:
    columns = list(zip(top.cells, _columns(below)))
    names_numbers = any(
        cell and not _NUMBER.fullmatch(cell) and _are_numbers(values) for cell, values in columns
    )
    if names_numbers or 2 * sum(bool(_USUAL_NAME.fullmatch(cell[:40])) for cell in top.cells) >= len(
        top.cells
    ):
        return None
    for cell, values in columns:
        if cell and cell in values:
            return f"{brief(cell)} is also a value of its column"
    for cell, values in columns:
        for meaning, pattern in _SHAPES.items():
            shape = re.compile(pattern, re.IGNORECASE | re.DOTALL)
            if shape.fullmatch(cell[:300]) and 2 * sum(bool(shape.fullmatch(v[:300])) for v in values) >= len(
                values
            ):
                return f"{brief(cell)} is {meaning}, like the values below it"
    phrases = [cell for cell, values in columns if _is_phrase_like_the_rest(cell, values)]
    if phrases and not any(_USUAL_NAME.fullmatch(cell[:40]) for cell in top.cells):
        return f"{brief(phrases[0])} is a phrase, like the values below it"
    return None


def _is_phrase_like_the_rest(cell: str, values: Sequence[str]) -> bool:
    is_phrase = _PHRASE.fullmatch(cell[:300]) and 2 * sum(
        bool(_PHRASE.fullmatch(v[:300])) for v in values
    ) >= len(values)
    return bool(is_phrase) and 2 * len(cell) >= median(map(len, values))


def _is_second_header(top: SampledRow, below: Sequence[SampledRow]) -> bool:
    """Whether the first row below has words, such as units, wherever the rest have numbers, or fills out the top."""
    if len(below) < 2:
        return False
    second, *rest = below
    above_numbers = [
        cell
        for cell, values in zip_longest(second.cells, _columns(rest), fillvalue="")
        if _are_numbers(values)
    ]
    if not above_numbers:
        later = {cell for row in rest for cell in row.cells}
        are_names = len(second.cells) > 1 and later.isdisjoint(filter(None, second.cells))
        # A cell that spans several columns is saved once with gaps after it, or else again and again.
        upper = top.cells + [""] * (len(second.cells) - len(top.cells))
        has_spans = any(a and a == b for a, b in zip(upper, upper[1:])) or (
            "" in upper[1:] and "" in second.cells
        )
        return are_names and (has_spans or all(_USUAL_NAME.fullmatch(cell[:40]) for cell in second.cells))
    words = [cell for cell in above_numbers if not _NO_VALUE.fullmatch(cell)]
    # Over a single column, a word with a digit is more likely a code than a name.
    unlike_names = _NUMBER.match if len(words) > 1 else re.compile(r"\d").search
    return bool(words) and not any(map(unlike_names, words))


def _columns(rows: Sequence[SampledRow]) -> list[tuple[str, ...]]:
    return list(zip_longest(*(row.cells for row in rows), fillvalue=""))


def _are_numbers(cells: Sequence[str]) -> bool:
    return any(cells) and all(map(_NUMBER.fullmatch, filter(None, cells)))
