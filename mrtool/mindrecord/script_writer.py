"""`Writer`, fitted to the way in which scripts use FileWriter."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from mrtool._util.display import MIB, format_size
from mrtool.dataset.names import Naming, check_name_piece
from mrtool.dataset.writing.builder import SetBuilder
from mrtool.dataset.writing.layout import Sharding
from mrtool.dataset.writing.row_buffer import RowBuffer
from mrtool.dataset.writing.writer import Writer
from mrtool.dataset.writing.written_set import geometry_warning, layout_warnings
from mrtool.format.geometry import STOCK, Geometry
from mrtool.mindrecord.shapes import cast_reshaped
from mrtool.model.schema import Schema

COMMON = Geometry(1 * MIB, 8 * MIB)
"""The geometry of all sets of all scripts, so that MindSpore loads any of them in one list."""
INTO_LAST_SHARD = Sharding(size=sys.maxsize)
"""MindSpore's append adds no shard, so scripts may go on loading a fixed list of files."""
_STOCK_FOR_ALL = "write them all with mrtool run --geometry stock"

Rows = Sequence[Mapping[str, Any]]


def script_sharding(count: int, choice: str | None, sizes: Mapping[str, int]) -> Sharding:
    """`choice` is that of `mrtool run --geometry`. `sizes` are those that the script set, which outrank it."""
    largest, preferred = replace(STOCK, **sizes), replace(COMMON, **sizes)
    return Sharding(
        count,
        geometry=None if choice == "fit" and not sizes else largest,
        preferred=preferred if choice is None or (choice == "fit" and sizes) else None,
        allows_empty=True,
        remedy="call set_page_size before the first row",
    )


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
        naming = Naming.for_output(path + "{shard}" * is_beside_folder)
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
        return _LenientBuffer(self._schema, cast_reshaped)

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
        elif mismatch := geometry_warning(builder.layouts, _STOCK_FOR_ALL):
            found.append(mismatch)
        return found


class _LenientBuffer(RowBuffer):
    def _check_surplus(self, row: Mapping[str, Any]) -> None:
        """The schema says what a script wants to store, so other keys are no loss."""
