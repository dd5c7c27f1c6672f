"""A table of integers, written straight into a SQLite file several times faster than `INSERT` can.

The layout is the table b-tree of https://www.sqlite.org/fileformat2.html. Each column of a block of rows has one
width, so the block's cells are a matrix.
"""

from __future__ import annotations

import struct
from itertools import accumulate
from typing import IO

import numpy as np

from mrtool.model.ragged import Array

MAX_COLUMNS = 126
"""With more, the length of a record's header would not fit in one byte."""
PAGE_SIZE = 4096

_RESERVED_BYTES_AT, _PAGE_COUNT_AT = 20, 28
_LEAF, _INTERIOR = 0x0D, 0x05
_PAGE_HEADER = struct.Struct(">BHHHB")
_POINTER_BYTES = 2
# SQLite keeps the page at 1 GiB empty, for its locks.
_LOCK_PAGE = 2**30 // PAGE_SIZE + 1
_CHILDREN_TO_A_PAGE = 256
# Row ids grow by a byte at each power of 128, so blocks end there.
_FIRST_BLOCK_ROWS, _BLOCK_ROWS = 128, 128**2
_NULL_TYPE = 0
_TYPE_OF_WIDTH = {0: 8, 1: 1, 2: 2, 3: 3, 4: 4, 6: 5, 8: 6}

_Child = tuple[int, int]
"""A page's number, and the last row id below it."""


class IntegerTable:
    """This fills an empty table whose first column is its `INTEGER PRIMARY KEY`, which counts from 0.

    The file has pages of `PAGE_SIZE`, and SQLite does not have it open. Its bytes do not depend on how the rows
    are divided among calls.
    """

    def __init__(self, file: IO[bytes], root_page: int) -> None:
        self._file, self._root_page = file, root_page
        file.seek(_RESERVED_BYTES_AT)
        self._usable = PAGE_SIZE - file.read(1)[0]
        self._pages = file.seek(0, 2) // PAGE_SIZE
        self._waiting: list[Array] = []
        self._rows_given = self._rows_written = 0
        self._levels: list[list[_Child]] = [[]]
        """The pages that have no parent yet, from the leaves up."""

    def add(self, columns: Array) -> None:
        """The next rows, as an int64 matrix with a line for each column but the first."""
        self._waiting.append(columns)
        self._rows_given += columns.shape[1]
        while (stop := _end_of_block(self._rows_written)) < self._rows_given:
            block, rest = np.hsplit(np.hstack(self._waiting), [stop - self._rows_written])
            self._waiting = [rest]
            self._append_leaves(self._leaves(block))

    def finish(self) -> None:
        if not self._rows_given:
            return
        leaves = self._leaves(np.hstack(self._waiting))
        if len(leaves) == 1 and not self._rows_written:
            root = leaves[0][0]
        else:
            self._append_leaves(leaves)
            level = 0
            while level < len(self._levels) - 1:
                self._append_parent(level, self._levels[level])
                level += 1
            root = self._interior(self._levels[level])
        self._file.seek((self._root_page - 1) * PAGE_SIZE)
        self._file.write(root)
        self._file.seek(_PAGE_COUNT_AT)
        self._file.write(self._pages.to_bytes(4, "big"))

    def _leaves(self, block: Array) -> list[tuple[bytes, int]]:
        """Each page, and how many rows it holds."""
        cells = _cells(self._rows_written, block)
        size = cells.shape[1]
        most = (self._usable - _PAGE_HEADER.size) // (size + _POINTER_BYTES)
        pointers = (self._usable - size * np.arange(most, 0, -1)).astype(">u2")
        return [
            (self._page(_LEAF, pointers[-len(some) :].tobytes(), some.tobytes()), len(some))
            for some in (cells[start : start + most] for start in range(0, len(cells), most))
        ]

    def _interior(self, children: list[_Child]) -> bytes:
        cells = [page.to_bytes(4, "big") + _varint(row_id) for page, row_id in children[:-1]]
        starts = accumulate(map(len, cells[:-1]), initial=self._usable - sum(map(len, cells)))
        pointers = struct.pack(f">{len(cells)}H", *starts)
        return self._page(_INTERIOR, pointers, b"".join(cells), last_child=children[-1][0].to_bytes(4, "big"))

    def _page(self, kind: int, pointers: bytes, cells: bytes, last_child: bytes = b"") -> bytes:
        start = self._usable - len(cells)
        head = _PAGE_HEADER.pack(kind, 0, len(pointers) // _POINTER_BYTES, start, 0) + last_child + pointers
        return (head.ljust(start, b"\0") + cells).ljust(PAGE_SIZE, b"\0")

    def _append_leaves(self, leaves: list[tuple[bytes, int]]) -> None:
        for page, rows in leaves:
            self._rows_written += rows
            self._append(0, page, self._rows_written - 1)

    def _append_parent(self, level: int, children: list[_Child]) -> None:
        if level + 1 == len(self._levels):
            self._levels.append([])
        self._append(level + 1, self._interior(children), children[-1][1])

    def _append(self, level: int, page: bytes, last_row_id: int) -> None:
        if self._pages + 1 == _LOCK_PAGE:
            self._file.write(bytes(PAGE_SIZE))
            self._pages += 1
        self._file.write(page)
        self._pages += 1
        orphans = self._levels[level]
        orphans.append((self._pages, last_row_id))
        # Two stay behind, since the last parent too must have two children.
        if len(orphans) == _CHILDREN_TO_A_PAGE + 2:
            self._levels[level] = orphans[-2:]
            self._append_parent(level, orphans[:-2])


def _end_of_block(row: int) -> int:
    return _FIRST_BLOCK_ROWS if row < _FIRST_BLOCK_ROWS else (row // _BLOCK_ROWS + 1) * _BLOCK_ROWS


def _cells(first_row: int, block: Array) -> Array:
    """A line of bytes for each row: its record's length, its id, the record's header, and the values."""
    rows, widths = block.shape[1], [_width(column) for column in block]
    header = bytes([len(widths) + 2, _NULL_TYPE, *(_TYPE_OF_WIDTH[width] for width in widths)])
    length, id_size = _varint(len(header) + sum(widths)), len(_varint(first_row))
    form = length + bytes(id_size) + header + bytes(sum(widths))
    cells = np.frombuffer(bytearray(form * rows), np.uint8).reshape(rows, -1)
    ids = first_row + np.arange(rows)
    for place in range(id_size):
        digits_after = id_size - 1 - place
        digits = (ids >> (7 * digits_after)) & 0x7F
        cells[:, len(length) + place] = (digits | 0x80) if digits_after else digits
    for column, width, stop in zip(block, widths, accumulate(widths)):
        value_bytes = np.ascontiguousarray(column, "<i8").view(np.uint8).reshape(rows, 8)
        for byte in range(width):
            cells[:, len(form) - sum(widths) + stop - 1 - byte] = value_bytes[:, byte]
    return cells


def _width(column: Array) -> int:
    low, high = int(column.min()), int(column.max())
    if low == high == 0:
        return 0
    return next(width for width in _TYPE_OF_WIDTH if 8 * width > max(high, ~low).bit_length())


def _varint(number: int) -> bytes:
    """Seven bits a byte, the highest first. Numbers from 2**56 on, which take another form, do not occur."""
    digits = [number & 0x7F]
    while number := number >> 7:
        digits.append(number & 0x7F | 0x80)
    return bytes(reversed(digits))
