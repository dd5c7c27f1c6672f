"""NumPy's npy and npz, with a row along the first axis. Columns stay NumPy arrays."""

from __future__ import annotations

import errno
import math
import zipfile
import zlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import partial
from io import BytesIO
from tokenize import TokenError
from typing import IO, Any, cast

import numpy as np
from numpy.lib import format as npy

from mrtool._util.display import MIB, format_size, listed
from mrtool._util.files import temporary_file
from mrtool.errors import Advice, DataError
from mrtool.inputs.options import MAX_RECORD_BYTES
from mrtool.inputs.records import at_rows, in_order
from mrtool.inputs.streams import ForwardFile, Stream, check_expansion
from mrtool.model.chunks import Chunk, Count, Item, Task
from mrtool.model.parts import role_of, words_of
from mrtool.model.ragged import Array

LONE_COLUMN = "data"
# NumPy itself takes no longer one, but reads it whole to find that out.
_MOST_HEADER_BYTES = 10_000
_MOST_TRAILING_BYTES = MIB
# A row holds 256 MiB of arrays, and as much of strings.
_MOST_ROW_BYTES = 2 * MAX_RECORD_BYTES
# A header is Python source, and a damaged zip file may claim any method or a password.
_SIGNS_OF_DAMAGE = (
    ValueError,
    EOFError,
    SyntaxError,
    TokenError,
    zipfile.BadZipFile,
    zlib.error,
    RuntimeError,
)


@dataclass(frozen=True)
class _StoredArray:
    """An array in a file that has been read up to its first value."""

    file: IO[bytes]
    where: str
    shape: tuple[int, ...]
    is_fortran: bool
    dtype: np.dtype[Any]

    @classmethod
    def read(cls, file: IO[bytes], where: str) -> _StoredArray:
        major, _ = npy.read_magic(file)
        stated = file.read(2 if major == 1 else 4)
        if (length := int.from_bytes(stated, "little")) > _MOST_HEADER_BYTES:
            raise DataError(
                f"{where} declares a header of {length:,} bytes, and the limit is {_MOST_HEADER_BYTES:,}. "
                "If it is sound, save its columns as the arrays of an npz."
            )
        read_header = npy.read_array_header_1_0 if major == 1 else npy.read_array_header_2_0
        shape, is_fortran, dtype = read_header(BytesIO(stated + file.read(length)))
        if dtype.hasobject:
            raise DataError(
                f"{where} holds pickled Python objects, which could run code and are never loaded. "
                "Save rows of unequal length as JSONL or Parquet."
            )
        if dtype.base.kind == "c":
            raise DataError(
                f"{where} holds complex numbers, which no field can. Save their two parts as floats."
            )
        if major > 2 and dtype.names:
            # This version differs only in that the header is UTF-8.
            dtype.names = tuple(name.encode("latin-1").decode() for name in dtype.names)
        stored = cls(file, where, shape, is_fortran, dtype)
        if min(shape, default=0) < 0 or not 0 < stored.row_bytes <= MAX_RECORD_BYTES:
            raise DataError(
                f"{where} has the shape {list(shape)}. A row must hold between a byte and 256 MiB."
            )
        return stored

    @property
    def row_bytes(self) -> int:
        return math.prod(self.shape[1:]) * self.dtype.itemsize

    def parts(self, step: int) -> Iterator[Array]:
        if self.is_fortran:
            yield from self._fortran_parts(step)
            return
        for start in range(0, self.shape[0], step):
            rows = min(step, self.shape[0] - start)
            data = self.file.read(rows * self.row_bytes)
            if len(data) < rows * self.row_bytes:
                raise EOFError(f"it ends at row {start + len(data) // self.row_bytes:,} of {self.shape[0]:,}")
            yield np.frombuffer(data, self.dtype).reshape(rows, *self.shape[1:])

    def whole(self) -> Array:
        """All of an array that is one value."""
        size = math.prod(self.shape) * self.dtype.itemsize
        if size > MAX_RECORD_BYTES:
            raise DataError(f"{self.where} has the shape {list(self.shape)}, and a value may take 256 MiB.")
        data = self.file.read(size)
        if len(data) < size:
            raise EOFError(f"it is shorter than its shape {list(self.shape)} says")
        self.trailing_bytes()
        return np.frombuffer(data, self.dtype).reshape(self.shape, order="F" if self.is_fortran else "C")

    def trailing_bytes(self) -> int:
        """Read what follows the last part, and with it the checksum of a compressed file."""
        rest = self.file.read(_MOST_TRAILING_BYTES + 1)
        if rest.startswith(npy.MAGIC_PREFIX):
            raise DataError(f"{self.where} holds several arrays. Save each in a file of its own.")
        if len(rest) > _MOST_TRAILING_BYTES:
            raise DataError(
                f"{self.where} goes on after its array for over {format_size(_MOST_TRAILING_BYTES)}, "
                "the limit. Save the array again."
            )
        return len(rest)

    def _fortran_parts(self, step: int) -> Iterator[Array]:
        """Each row is spread over the whole array, which a zip file cannot seek in."""
        with temporary_file() as copy:
            while missing := self.shape[0] * self.row_bytes - copy.tell():
                if not copy.write(self.file.read(min(missing, MIB))):
                    raise EOFError("it ends early")
            copy.flush()
            for start in range(0, self.shape[0], step):
                yield np.array(
                    np.memmap(copy, self.dtype, "r", 0, self.shape, "F")[start : start + step], order="C"
                )


class NumpyFile:
    """An npz has a column an array, and a structured array a column a field. A plain npy has one: `data`."""

    def __init__(self, stream: Stream) -> None:
        if not stream.is_file:
            raise DataError(
                f"{stream.name} is a NumPy file, which cannot be read from a pipe. Name the file."
            )
        self._stream = stream
        self.notes: list[str] = []
        with self._open() as arrays:
            self.columns = [
                column for name, array in arrays.items() for column in array.dtype.names or [name]
            ]
        if len(set(self.columns)) < len(self.columns):
            raise DataError(f"{stream.name} has two columns of one name among {listed(self.columns)}.")

    def tasks(self, columns: Collection[str] | None, size: int) -> Iterator[Task]:
        name, stored = self._stream.name, self._stream.path.stat().st_size
        with self._open() as found:
            arrays = {
                key: array
                for key, array in found.items()
                if columns is None or any(column in columns for column in array.dtype.names or [key])
            } or found
            if columns is None:
                _check_one_part(name, list(arrays))
            rows = _common_rows(name, arrays)
            row_bytes = sum(array.row_bytes for array in arrays.values())
            if row_bytes > _MOST_ROW_BYTES:
                raise DataError(
                    f"A row of {name} takes {format_size(row_bytes)}, and the limit is "
                    f"{format_size(_MOST_ROW_BYTES)}. Choose fewer arrays with --select."
                )
            step = max(1, size // row_bytes)
            for number, parts in enumerate(zip(*(array.parts(step) for array in arrays.values()))):
                share = stored * len(parts[0]) // rows
                yield Task(partial(_records, dict(zip(arrays, parts)), name, number * step), share)
            if trailing := sum(array.trailing_bytes() for array in arrays.values()):
                yield Task(partial(iter, [Count("bytes left out after an array", trailing)]), 0)

    def whole_arrays(self) -> dict[str, Array]:
        with self._open() as arrays:
            return {name: array.whole() for name, array in arrays.items()}

    @contextmanager
    def _from_start(self) -> Iterator[IO[bytes]]:
        """A compressed file is unpacked only as far as it is read."""
        if self._stream.is_seekable:
            with self._stream.seekable() as file:
                yield file
        else:
            with closing(self._stream.unpacked()) as chunks:
                yield cast(IO[bytes], ForwardFile(chunks))

    @contextmanager
    def _open(self) -> Iterator[dict[str, _StoredArray]]:
        name = self._stream.name
        try:
            with ExitStack() as stack:
                if not self._stream.head.startswith(b"PK"):
                    yield {LONE_COLUMN: _StoredArray.read(stack.enter_context(self._from_start()), name)}
                    return
                archive = stack.enter_context(zipfile.ZipFile(stack.enter_context(self._stream.seekable())))
                for info in archive.infolist():
                    # With other methods than NumPy's own, zipfile unpacks without a bound.
                    if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                        check_expansion(name, info.compress_size, info.file_size)
                members = archive.namelist()
                if not members or not all(member.endswith(".npy") for member in members):
                    raise DataError(f"{name} is a zip file, but not of NumPy arrays. Unpack it.")
                yield {
                    member[:-4]: _StoredArray.read(
                        stack.enter_context(archive.open(member)), f"{name}, {member}"
                    )
                    for member in members
                }
        except DataError:
            raise
        except (*_SIGNS_OF_DAMAGE, OSError) as error:
            # A damaged offset shows as a seek that the system refuses.
            if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
                raise
            raise DataError(f"{name} is not a sound NumPy file ({error}). Get it again.") from None


def array_of(data: bytes, where: str) -> Array:
    """The array of an npy file. `numpy.load` would believe the shape, and make room for it first."""
    try:
        return _StoredArray.read(BytesIO(data), where).whole()
    except DataError:
        raise
    except _SIGNS_OF_DAMAGE as error:
        raise DataError(f"{where} is not a sound NumPy file ({error}).") from None


def _check_one_part(name: str, arrays: Sequence[str]) -> None:
    """`x_train` and `x_test` are no columns of one table, even if they happen to have as many rows."""
    parts: dict[str, list[str]] = {}
    for array in arrays:
        for role in set(map(role_of, words_of(array))) - {None}:
            parts.setdefault(str(role), []).append(array)
    if len(parts) > 1:
        raise DataError(
            f"The arrays of {name} belong to the parts {listed(parts)}. Convert one part at a time.",
            *(Advice(f"For {part}", select=own) for part, own in parts.items()),
        )


def _common_rows(name: str, arrays: Mapping[str, _StoredArray]) -> int:
    lengths = {array.shape[:1] for array in arrays.values()}
    if len(lengths) > 1 or () in lengths:
        shapes = listed(f"{key} {list(array.shape)}" for key, array in arrays.items())
        raise DataError(
            f"The arrays of {name} do not have one number of rows: {shapes}. "
            "Choose those that belong together with --select."
        )
    return lengths.pop()[0]


def _records(arrays: Mapping[str, Array], name: str, first: int) -> Iterator[Item]:
    columns = {}
    for key, array in arrays.items():
        columns.update(
            {field: array[field] for field in array.dtype.names} if array.dtype.names else {key: array}
        )
    rows = len(next(iter(arrays.values())))
    return in_order(Chunk(columns, at_rows(name, first), length=rows), sum(a.nbytes for a in arrays.values()))
