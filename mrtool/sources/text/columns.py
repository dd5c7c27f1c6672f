"""Choosing the input's columns, and reading text or ready-made ids from them."""

from __future__ import annotations

import json
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from mrtool._util.display import brief
from mrtool.errors import UsageError
from mrtool.inputs.reader import Reader
from mrtool.model.chunks import Chunk
from mrtool.model.ragged import Array, Ragged
from mrtool.model.roles import IGNORED, MASK
from mrtool.sources.text.sequences import RecordError, each
from mrtool.tokens.long_texts import MAX_CHARACTERS, UnbrokenTextError
from mrtool.tokens.tokenizer import MAX_ID, Tokenizer

TEXT_COLUMNS = (
    "text", "content", "document", "sentence", "sentence1", "text_a", "premise", "review",
    "文本", "内容", "句子", "评论",
)  # fmt: skip
PAIR_COLUMNS = ("sentence2", "text_b", "hypothesis", "text_pair")
LABEL_COLUMNS = ("label", "labels", "label_ids", "class", "标签", "类别")

_NO_IDS = np.empty(0, np.int32)


def find_column(given: str | None, usual: Sequence[str], reader: Reader, option: str) -> str | None:
    """The column that the user named, or else the first of the usual ones that is there, in any case."""
    present = reader.columns
    if given is not None:
        if present and not reader.offers(given):
            raise UsageError(f"{option} is {given}, but the input's columns are {reader.shown_columns}.")
        return given
    folded = {name.lower(): name for name in present}
    return next((name if name in present else folded[name] for name in usual if name in folded), None)


def required_column(given: str | None, usual: Sequence[str], reader: Reader, option: str) -> str:
    """Where the input's start shows no column, the first usual name is hoped for."""
    if not reader.columns:
        return given or usual[0]
    found = find_column(given, usual, reader, option)
    if found is None:
        raise UsageError(
            f"The input has no column {usual[0]}. Its columns are {reader.shown_columns}; choose one with {option}."
        )
    return found


def as_text(column: str, value: Any) -> str:
    """A number, true or false is text as JSON writes it. NaN is how pandas writes that there is no value."""
    if isinstance(value, str):
        try:
            value.encode()
        except UnicodeEncodeError as error:
            half = value[error.start]
            raise RecordError(
                f"{column} holds {half!a}, half of a character, which no tokenizer can encode"
            ) from None
        return value
    if value is None or (isinstance(value, float) and np.isnan(value)):
        raise RecordError(f"it has no {column}")
    if isinstance(value, (int, float)):
        return json.dumps(value)
    raise RecordError(f"{column} is {brief(value)}, which is not text{_way_to_text(column, value)}")


def _way_to_text(column: str, value: Any) -> str:
    """Only the user knows whether a list holds words, lines or documents, and so what joins them."""
    if isinstance(value, list) and set(map(type, value)) == {str}:
        return "; join its items in the input first, or make the rows with mrtool.Rows and mrtool.tokenize"
    keys = [key for key, item in value.items() if isinstance(item, str)] if isinstance(value, dict) else []
    return f"; name a column inside it, such as {column}.{keys[0]}" if keys and " " not in column else ""


def encode_column(records: Chunk, column: str, tokenizer: Tokenizer, faults: dict[int, str]) -> Ragged:
    """The ids of each record's text."""
    texts = records.values(column)
    if set(map(type, texts)) == {str}:
        # Looking for a lone surrogate in every text would take longer than failing on one.
        with suppress(UnicodeEncodeError, UnbrokenTextError):
            return tokenizer.encode(texts)
    return tokenizer.encode(each(texts, partial(_encodable, column, tokenizer), "", faults))


def _encodable(column: str, tokenizer: Tokenizer, value: Any) -> str:
    text = as_text(column, value)
    if len(text) > MAX_CHARACTERS:
        try:
            tokenizer.encode([text])
        except UnbrokenTextError as error:
            raise RecordError(error) from None
    return text


def ready_ids(records: Chunk, column: str, faults: dict[int, str], labels: str | None = None) -> list[Ragged]:
    """A column of ids, and that of their labels, without what a record's `attention_mask` calls padding."""
    given = records.columns.get(column)
    # Binary files give arrays, which need no look at each record unless one is at fault.
    if isinstance(given, Ragged) and not labels and MASK not in records.columns and _are_ids(given.values):
        return [Ragged(given.values.astype(np.int32), given.offsets)]
    names = [column, *filter(None, [labels])]
    values = list(zip(records.values(MASK), *map(records.values, names)))
    rows = each(values, partial(_unpadded, names), [_NO_IDS] * len(names), faults)
    return [Ragged.from_arrays(arrays, np.int32) for arrays in zip(*rows)]


def _are_ids(values: Array) -> bool:
    return values.dtype.kind in "iu" and values.min(initial=0) >= 0 and int(values.max(initial=0)) <= MAX_ID


def _unpadded(names: Sequence[str], values: Sequence[Any]) -> list[Array]:
    mask, *given = values
    arrays = [_integers(name, value, are_labels=name != names[0]) for name, value in zip(names, given)]
    is_real = np.ones(len(arrays[0]), bool) if mask is None else _integers(MASK, mask) != 0
    for name, array in ((MASK, is_real), *zip(names, arrays)):
        if len(array) != len(arrays[0]):
            raise RecordError(f"{names[0]} has {len(arrays[0]):,} values, but {name} has {len(array):,}")
    return [array[is_real] for array in arrays]


def _integers(column: str, value: Any, are_labels: bool = False) -> Array:
    if value is None:
        raise RecordError(f"it has no {column}")
    numbers = value
    if isinstance(value, str):
        with suppress(ValueError):
            numbers = list(map(int, value.strip().strip("[]").replace(",", " ").split()))
    if not isinstance(numbers, list) or not set(map(type, numbers)) <= {int}:
        raise RecordError(f"{column} is {brief(value)}, which is not a list of token ids")
    distinct = set(numbers) - {IGNORED} if are_labels else numbers
    for extreme in (min(distinct, default=0), max(distinct, default=0)):
        if not 0 <= extreme <= MAX_ID:
            raise RecordError(f"{column} holds {brief(extreme)}, which is no token id")
    return np.array(numbers, np.int32)
