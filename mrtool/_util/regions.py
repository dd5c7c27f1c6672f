"""Regions of files. Several of them are read as one run of bytes."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import xxhash
from numpy.typing import NDArray

from mrtool._util.display import MIB
from mrtool.errors import DataError, OutputError


class Region(NamedTuple):
    """These are `size` bytes of a file, from `start` on."""

    path: Path
    start: int
    size: int

    def __bytes__(self) -> bytes:
        """A worker reads a region of an input for itself, so that the bytes need not be sent to it."""
        with self.path.open("rb") as file:
            file.seek(self.start)
            data = file.read(self.size)
        if len(data) < self.size:
            raise DataError(f"{self.path} changed while it was read. Run the command again.")
        return data


def merged(regions: Iterable[Region]) -> list[Region]:
    """The same bytes, with neighbours in one file made one."""
    result: list[Region] = []
    for region in regions:
        last = result[-1] if result else None
        if last and (last.path, last.start + last.size) == (region.path, region.start):
            result[-1] = last._replace(size=last.size + region.size)
        else:
            result.append(region)
    return result


def stretch(regions: Iterable[Region], start: int, size: int) -> Iterator[Region]:
    """Where `size` of their bytes lie, from `start` on."""
    for region in regions:
        first, stop = max(start, 0), min(start + size, region.size)
        if first < stop:
            yield Region(region.path, region.start + first, stop - first)
        start -= region.size


def pieces(regions: Iterable[Region]) -> Iterator[memoryview]:
    """Their bytes, at most a MiB at a time."""
    for path, start, size in regions:
        for done in range(0, size, MIB):
            yield read([Region(path, start + done, min(MIB, size - done))]).data


def read(regions: Sequence[Region]) -> NDArray[np.uint8]:
    data = np.empty(sum(region.size for region in regions), np.uint8)
    unfilled = data.data
    for path, start, size in regions:
        with path.open("rb") as file:
            file.seek(start)
            if file.readinto(unfilled[:size]) < size:
                raise OutputError(f"The work file {path} was cut short during the run. Run it again.")
        unfilled = unfilled[size:]
    return data


def digest_of(regions: Iterable[Region]) -> str | None:
    """The digest of their bytes, or None if some are gone."""
    digest = xxhash.xxh3_64()
    try:
        for piece in pieces(regions):
            digest.update(piece)
    except (FileNotFoundError, OutputError):
        return None
    return digest.hexdigest()
