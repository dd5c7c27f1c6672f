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
from mrtool.model.roles import means_no_label

_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|\.\d+)([eE][+-]?\d+)?")
_YEAR = re.compile(r"(19|20)\d\d")
_NO_VALUE = re.compile(
    r"|[-?.*/–—]+|#.*|n/?a|nan|null|none|nil|missing|unknown|tbd|[+-]?inf(inity)?|暂?无|未知|待定|缺[失考]",
    re.IGNORECASE,
)
_CHINESE_NAMES = (
    "编号", "序号", "名称", "姓名", "文本", "标题", "内容", "句子", "评论", "问题", "答案",
    "标签", "类别", "分类", "类型", "日期", "时间", "描述", "情感", "题目", "回答",
)  # fmt: skip
_USUAL_NAME = re.compile(
    r"(\w{1,30}_)?(id|index|name|text|title|content|sentence|review|word|question|answer|prompt|label|class|category"
    r"|target|type|score|value|date|time|path|file|image|url)s?([_ ]?[0-9ab])?|" + "|".join(_CHINESE_NAMES),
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
    """The cells are stripped, and the empty ones at the end are left out."""
    width: int

    @property
    def numbers(self) -> list[str]:
        return [cell for cell in self.cells if _NUMBER.fullmatch(cell) and not _YEAR.fullmatch(cell)]


def check_header(name: str, rows: Sequence[SampledRow], options: ReadOptions) -> list[str]:
    """Raise if taking the first row for the header might lose data, or make data of names. Return any notes."""
    top, *below = [rows[0], *(row for row in rows[1:] if row.cells != rows[0].cells)]
    numbers = top.numbers
    is_numbering = len(numbers) > 2 and numbers == [str(number) for number in range(len(numbers))]
    is_numeric = 2 * len(numbers) >= len(top.cells) and not is_numbering
    if options.may_ask and not is_numeric and _is_second_header(top, below):
        second = below[0]
        raise HeaderError(
            f"{name}, line {second.line}: {brief(second.cells)} looks like a second row of the header. "
            "--header-line says which line names the columns.",
            Advice("To take the names from it, and leave out what is above", header_line=second.line),
            Advice("If it is data", header_line=top.line),
        )
    is_surely_header = (
        is_numbering or not options.named_columns.isdisjoint(top.cells) or has_names(top, below)
    )
    is_in_doubt = options.may_ask and not is_surely_header
    sign = None
    if is_numeric:
        sign = "it holds numbers"
    elif is_in_doubt:
        sign = _sign_of_data(top, below)
    if sign:
        problem = (
            f"{name}, line {top.line}: {brief(top.cells)} looks like data, not like names of columns: {sign}."
        )
        if not options.may_ask:
            raise HeaderError(f"{problem} Put a line of names above it.")
        raise HeaderError(
            problem,
            Advice("If it is data", header=False),
            Advice("If it is the header", header_line=top.line),
        )
    if numbers or (is_in_doubt and not all(cell.isascii() and cell.isidentifier() for cell in top.cells)):
        why = "it holds numbers" if numbers else "nothing sets it apart from the rows below"
        return [f"{name}: took line {top.line} as the header, though {why}. If it is data, add --no-header."]
    return []


def has_names(top: SampledRow, below: Sequence[SampledRow]) -> bool:
    """Whether a row is surely a header: it has usual names, or no number where the rows below it have numbers."""
    usual = sum(bool(_USUAL_NAME.fullmatch(cell)) for cell in top.cells)
    columns = list(zip(top.cells, _columns(below)))
    # pandas leaves the column of its row numbers without a name.
    is_over_index = any(not cell and values[:2] == ("0", "1") for cell, values in columns[:1])
    is_over_numbers = any(
        cell and not _NUMBER.fullmatch(cell) and _are_numbers(values) for cell, values in columns
    )
    return usual > 1 or 2 * usual >= len(top.cells) or is_over_index or is_over_numbers


def _sign_of_data(top: SampledRow, below: Sequence[SampledRow]) -> str | None:
    columns = list(zip(top.cells, _columns(below)))
    for cell, values in columns:
        if cell and cell in values:
            return f"{brief(cell)} is also a value of its column"
    for cell, values in columns:
        for meaning, pattern in _SHAPES.items():
            if _share_shape(re.compile(pattern, re.IGNORECASE | re.DOTALL), cell, values):
                return f"{brief(cell)} is {meaning}, like the values below it"
    if not any(_USUAL_NAME.fullmatch(cell) or cell.endswith(_CHINESE_NAMES) for cell in top.cells):
        for cell, values in columns:
            if _share_shape(_PHRASE, cell, values) and 2 * len(cell) >= median(map(len, values)):
                return f"{brief(cell)} is a phrase, like the values below it"
    return None


def _share_shape(shape: re.Pattern[str], cell: str, values: Sequence[str]) -> bool:
    """Whether a cell and at least half of the values below it have a shape."""
    own, *others = (bool(shape.fullmatch(text[:300])) for text in (cell, *values))
    return own and 2 * sum(others) >= len(others)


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
        return _completes_header(top, second, rest)
    words = [cell for cell in above_numbers if not (_NO_VALUE.fullmatch(cell) or means_no_label(cell))]
    # Over a single column, a word with a digit is more likely a code than a name.
    unlike_names = _NUMBER.match if len(words) > 1 else re.compile(r"\d").search
    recurs = any(cell and cell in values for cell, values in zip(second.cells, _columns(rest)))
    return bool(words) and not any(map(unlike_names, words)) and not (recurs and len(words) == 1)


def _completes_header(top: SampledRow, second: SampledRow, rest: Sequence[SampledRow]) -> bool:
    """Whether the second row of a table of text has usual names, or names the columns under merged cells."""
    later = {cell for row in rest for cell in row.cells}
    if len(second.cells) < 2 or not later.isdisjoint(filter(None, second.cells)):
        return False
    # A cell that spans several columns is saved once with gaps after it, or else again and again.
    upper = top.cells + [""] * (len(second.cells) - len(top.cells))
    has_repeats = any(cell and cell == following for cell, following in zip(upper, upper[1:]))
    has_gaps = "" in upper[1:] and any(cell in ("", above) for above, cell in zip(upper, second.cells))
    return has_repeats or has_gaps or all(map(_USUAL_NAME.fullmatch, second.cells))


def _columns(rows: Sequence[SampledRow]) -> list[tuple[str, ...]]:
    return list(zip_longest(*(row.cells for row in rows), fillvalue=""))


def _are_numbers(cells: Sequence[str]) -> bool:
    return any(cells) and all(map(_NUMBER.fullmatch, filter(None, cells)))
