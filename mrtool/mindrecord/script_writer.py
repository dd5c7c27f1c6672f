"""`Writer`, fitted to the way in which scripts use FileWriter."""

from __future__ import annotations

import math
import operator
import os
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np

from mrtool._util.display import MIB, format_size
from mrtool.dataset.names import Naming, check_name_piece
from mrtool.dataset.writing.builder import SetBuilder
from mrtool.dataset.writing.layout import Sharding
from mrtool.dataset.writing.row_buffer import RowBuffer
from mrtool.dataset.writing.writer import Writer
from mrtool.dataset.writing.written_set import layout_warnings
from mrtool.format.geometry import STOCK, Geometry
from mrtool.model.casts import cast_value
from mrtool.model.schema import Field, Schema

COMMON = Geometry(1 * MIB, 8 * MIB)
"""The geometry of all sets of all scripts, so that MindSpore loads any of them in one list."""
INTO_LAST_SHARD = Sharding(size=sys.maxsize)
"""MindSpore's append adds no shard, so scripts may go on loading a fixed list of files."""
_STOCK_FOR_ALL = "write them all with mrtool run --geometry stock"

Rows = Sequence[Mapping[str, Any]]


def script_sharding(count: int, choice: str | None, sizes: Mapping[str, int]) -> Sharding:
    """`choice` is that of `mrtool run --geometry`. `sizes` are those that the script set, which outrank it."""
    sharding = Sharding(count, allows_empty=True, remedy="call set_page_size before the first row")
    if choice == "fit" and not sizes:
        return sharding
    sharding = replace(sharding, geometry=replace(STOCK, **sizes))
    return sharding if choice == "stock" else replace(sharding, preferred=replace(COMMON, **sizes))


class ScriptWriter(Writer):
    """This writer takes a list of rows at a time, and overlooks extra keys."""

    _REMINDER = "A FileWriter's files appear only at commit()."

    def __init__(
        self, path: str, schema: Schema | None, sharding: Sharding, *, overwrite: bool = False
    ) -> None:
        """Without a schema, it appends to the set at `path`, even rows that an earlier run appended too."""
        check_name_piece(Path(path).name)
        # Numbered shards can stand beside a folder of the set's own name.
        is_beside_folder = sharding.count != 1 and os.path.isdir(path)  # noqa: PTH112 (Path raises on a long name)
        naming = Naming.for_output(path + "{shard}" if is_beside_folder else path)
        indexed = schema and schema.with_default_index(every_raw_field=True)
        self._start(naming.path, indexed, sharding, {}, overwrite=overwrite, append=not schema, again=True)

    def write_rows(self, rows: Rows) -> None:
        """Add all of the rows or none."""
        # Once a child has written, the parent's rows go the same way, which keeps all calls in order.
        if self._forked.is_used or self._forked.is_child:
            self._send_rows(rows)
            return
        with self._lock:
            before = self.rows
            try:
                for row in rows:
                    self.write(row)
            except BaseException:
                if self._is_open and self.rows > before:
                    with self._spooling():
                        self._add(self._buffer.take())
                        self._queue.truncate(before)
                raise

    def _new_buffer(self) -> RowBuffer:
        return _LenientBuffer(self._schema, _cast_reshaped)

    def _warnings(self, builder: SetBuilder) -> list[str]:
        if self._appender:
            return builder.warnings()
        (shards,) = builder.layouts
        name, geometry, preferred = shards[0].path.name, shards[0].header.geometry, self._sharding.preferred
        found = layout_warnings(shards, self._sharding, is_part=False)
        if not self.rows:
            found.append(f"{name} was committed without a row.")
        if preferred and geometry != preferred:
            largest = max(span.segment.largest_record for shard in shards for span in shard.spans)
            cause = (
                f"a row of {format_size(largest)}" if largest > preferred.page_size else "a long page list"
            )
            found.append(
                f"{name} has {cause}, so it got MindSpore's own geometry ({geometry}). "
                f"If you need to load it in one list with other sets, {_STOCK_FOR_ALL}."
            )
        return found


class _LenientBuffer(RowBuffer):
    def _check_surplus(self, row: Mapping[str, Any]) -> None:
        """The schema says what a script wants to store, so other keys are no loss."""


def _cast_reshaped(schema: Schema, field: Field, value: Any) -> Any:
    """As `cast_value`, but the axes of a value may be joined or split to fit its field.

    MindSpore reshapes any value of the right size, even where that scrambles it.
    """
    if type(value) is np.ndarray and value.dtype == field.dtype and field.shape:
        if _fitted_shape(value.shape, field.shape):
            return value
    elif field.is_number:
        # A ragged list is left to the cast.
        with suppress(ValueError, TypeError):
            found = np.shape(value)
            shape = _fitted_shape(found, field.shape or ())
            if shape is not None and shape != found:
                # NumPy's own choice of a dtype for a list could round large integers.
                dtype = object if isinstance(value, (list, tuple)) else None
                value = np.asanyarray(value, dtype).reshape(shape)
    return cast_value(schema, field, value)


@lru_cache(maxsize=1 << 12)
def _fitted_shape(found: tuple[int, ...], declared: tuple[int, ...]) -> tuple[int, ...] | None:
    """The declared shape with its -1 filled in, if `found` becomes it by only joining axes or only splitting them.

    So (1, n) fits [-1] and (784,) fits [28, 28], but (2, 3) does not fit [3, 2], which needs a transposition.
    """
    size = math.prod(found)
    shape = tuple(size // -math.prod(declared) if length == -1 else length for length in declared)
    if not size or size != math.prod(shape):
        return None
    ours, theirs = (set(accumulate(lengths, operator.mul, initial=1)) for lengths in (found, shape))
    return shape if ours <= theirs or theirs <= ours else None
