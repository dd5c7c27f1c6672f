"""Lists and tables that have an image and its mask in each record."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import partial
from itertools import islice
from pathlib import Path

from mrtool._util.display import listed
from mrtool.errors import DataError
from mrtool.inputs.trees import Tree, last_name
from mrtool.model.chunks import Chunk, Reject
from mrtool.sources.images.list_columns import SUFFIX_PATTERN
from mrtool.sources.images.list_places import notes_on_start, require_some_file, start_of
from mrtool.sources.images.lists import open_list
from mrtool.sources.images.records.base import ImageRecords
from mrtool.sources.masks.names import is_mask_column
from mrtool.sources.masks.rows import MaskedImage, MaskEntry, MaskGroup

# A path may hold spaces, so its ending tells where the next one starts.
_PATH = re.compile(rf"\S.*?(?:{SUFFIX_PATTERN})(?=\s|$)", re.IGNORECASE)
_SAMPLED_LINES = 20


def listed_pairs(path: Path, encoding: str | None, tree: Tree, notes: list[str]) -> MaskGroup:
    """The paths of the list start at `tree`, or else the folders of another machine stand before them."""
    reader = open_list(path, encoding)

    def entries(start: str) -> Iterator[MaskEntry]:
        for task in reader.tasks():
            yield from task.convert(partial(_pairs, start))

    first = list(islice(MaskGroup(tree, tree, partial(entries, "")), _SAMPLED_LINES))
    if not first:
        fault = next((f" {entry}" for entry in entries("") if isinstance(entry, Reject)), "")
        raise DataError(
            f"No line of {path} has the path of an image and then that of its mask, like a.jpg a_mask.png. "
            f"Write the list so, or give the dataset's folder.{fault}"
        )
    start = start_of(tree, "", [pair.image for pair in first])
    require_some_file(tree, ((pair.image.removeprefix(start), str(pair.origin)) for pair in first))
    notes += [*notes_on_start(path, tree, "", start), *reader.notes]
    return MaskGroup(tree, tree, partial(entries, start), [path])


def _pairs(start: str, records: Chunk) -> Iterator[MaskedImage | Reject]:
    columns = [records.values(name) for name in sorted(records.columns, key=is_mask_column)]
    for row, cells in enumerate(zip(*columns)):
        found = (path for cell in cells if isinstance(cell, str) for path in _PATH.findall(cell))
        paths = [path.replace("\\", "/").removeprefix(start) for path in found]
        if len(paths) == 2:
            yield MaskedImage(paths[0], paths[1], last_name(paths[0]), records.where(row))
        else:
            yield Reject(
                records.where(row), f"it must name an image and a mask, but names {len(paths)} in all"
            )


def recorded_pairs(records: ImageRecords) -> MaskGroup:
    """The records of a Parquet file, an image folder or a WebDataset shard that have two images each."""
    columns = sorted(records.images, key=is_mask_column)
    if len(columns) < 2 or (len(columns) > 2 and sum(map(is_mask_column, columns)) != 1):
        raise DataError(
            f"{records.path} has images in {listed(columns)}. It must have one column of images and one of masks."
        )

    def pairs(chunk: Chunk) -> Iterator[MaskedImage | Reject]:
        cells = zip(records.cells(chunk, columns[0]), records.cells(chunk, columns[-1]))
        for row, (image, mask) in enumerate(cells):
            if image and mask:
                yield MaskedImage(
                    image.name, mask.name, image.file_name, chunk.where(row), (image.held, mask.held)
                )
            else:
                yield Reject(chunk.where(row), f"it has no {'mask' if image else 'image'}")

    def entries() -> Iterator[MaskEntry]:
        return (entry for task in records.tasks(with_images=True) for entry in task.convert(pairs))

    return MaskGroup(records.tree, records.tree, entries, list(islice(records.inputs(), 1)))
