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
from mrtool.pipeline.contract import GROUP, Request
from mrtool.sources.vision.images.list_columns import SUFFIX_PATTERN, clean_label
from mrtool.sources.vision.images.lists import PartColumn, open_list
from mrtool.sources.vision.images.other_formats import refuse_file_of_polygons
from mrtool.sources.vision.images.records.base import ImageRecords
from mrtool.sources.vision.masks.names import is_mask_column
from mrtool.sources.vision.planner import Parsed
from mrtool.sources.vision.resolver import notes_on_start, require_some_file, start_of
from mrtool.sources.vision.sample import Entry, ImageFile, ImageSample, Samples

# A path may hold spaces, so its ending tells where the next one starts.
_PATH = re.compile(rf"\S.*?(?:{SUFFIX_PATTERN})(?=\s|$)", re.IGNORECASE)
_SAMPLED_LINES = 20


def listed_pairs(path: Path, encoding: str | None, tree: Tree, request: Request, found: Parsed) -> Samples:
    """The paths of the list start at `tree`, or else the folders of another machine stand before them."""
    refuse_file_of_polygons(path)
    reader = open_list(path, encoding)
    parts = (
        PartColumn()
        if reader.format == "text"
        else PartColumn.of(reader, reader.first_records(), request, ())
    )
    group = request.split_by if request.split_by in reader.columns else None
    found.gives_groups = group is not None

    def entries(start: str) -> Iterator[Entry]:
        for task in reader.tasks():
            yield from task.convert(partial(_pairs, start, parts, group))

    first = list(islice(Samples(tree, partial(entries, "")).glance(), _SAMPLED_LINES))
    if not first:
        fault = next((f" {entry}" for entry in entries("") if isinstance(entry, Reject)), "")
        raise DataError(
            f"No line of {path} has the path of an image and then that of its mask, like a.jpg a_mask.png. "
            f"Write the list so, or give the dataset's folder.{fault}"
        )
    start = start_of(tree, "", [pair.image.name for pair in first])
    require_some_file(tree, ((pair.image.name.removeprefix(start), str(pair.origin)) for pair in first))
    found.notes += [*notes_on_start(path, tree, "", start), *reader.notes]
    return Samples(tree, partial(entries, start), [path])


def _pairs(start: str, column: PartColumn, group: str | None, records: Chunk) -> Iterator[Entry]:
    parts = column.of_each(records)
    groups = [{GROUP: clean_label(value)} if group else None for value in records.values(group or "")]
    columns = [records.values(name) for name in sorted(records.columns, key=is_mask_column)]
    for row, cells in enumerate(zip(*columns)):
        found = (path for cell in cells if isinstance(cell, str) for path in _PATH.findall(cell))
        paths = [path.replace("\\", "/").removeprefix(start) for path in found]
        if len(paths) == 2:
            yield ImageSample(
                ImageFile(paths[0], last_name(paths[0])),
                records.where(row),
                part=parts[row],
                mask=ImageFile(paths[1], ""),
                values=groups[row],
            )
        else:
            yield Reject(
                records.where(row), f"it must name an image and a mask, but names {len(paths)} in all"
            )


def recorded_pairs(records: ImageRecords) -> Samples:
    """The records of a Parquet file, an image folder or a WebDataset shard that have two images each."""
    columns = sorted(records.images, key=is_mask_column)
    if len(columns) < 2 or (len(columns) > 2 and sum(map(is_mask_column, columns)) != 1):
        raise DataError(
            f"{records.path} has images in {listed(columns)}. It must have one column of images and one of masks."
        )

    def pairs(chunk: Chunk) -> Iterator[Entry]:
        cells = zip(
            records.cells(chunk, columns[0]), records.cells(chunk, columns[-1]), records.parts.of_each(chunk)
        )
        for row, (image, mask, part) in enumerate(cells):
            if image and mask:
                yield ImageSample(image, chunk.where(row), part=part, mask=mask)
            else:
                yield Reject(chunk.where(row), f"it has no {'mask' if image else 'image'}")

    def entries() -> Iterator[Entry]:
        return (entry for task in records.tasks(with_images=True) for entry in task.convert(pairs))

    return Samples(records.tree, entries, records.inputs())
