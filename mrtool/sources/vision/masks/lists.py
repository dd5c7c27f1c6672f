"""Lists and tables that have an image and its mask in each record."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence

from mrtool._util.display import listed
from mrtool.errors import Advice, DataError, UsageError
from mrtool.inputs.trees import last_name
from mrtool.model.chunks import Chunk, Reject
from mrtool.pipeline.account import Account
from mrtool.pipeline.contract import GROUP
from mrtool.sources.vision.images.list_columns import SUFFIX_PATTERN, clean_label
from mrtool.sources.vision.images.lists import ImageList
from mrtool.sources.vision.images.records.base import ImageRecords
from mrtool.sources.vision.masks.names import is_mask_column
from mrtool.sources.vision.sample import Entry, ImageSample, Samples

# A path may hold spaces, so its ending tells where the next one starts.
_PATH = re.compile(rf"\S.*?(?:{SUFFIX_PATTERN})(?=\s|$)", re.IGNORECASE)


def listed_pairs(source: ImageList, dropped: Sequence[str], account: Account) -> Samples:
    """The first path of a record is its image and the other its mask, unless the columns are named otherwise."""
    columns = sorted(_without(source, list(source.first.columns), dropped), key=is_mask_column)

    def paths_in(records: Chunk) -> Iterator[list[str]]:
        for cells in zip(*map(records.values, columns)):
            yield [path for cell in cells if isinstance(cell, str) for path in _PATH.findall(cell)]

    def pairs(records: Chunk) -> Iterator[Entry]:
        rows = zip(paths_in(records), source.parts.of_each(records), records.values(source.group or ""))
        for row, (paths, part, group) in enumerate(rows):
            if len(paths) != 2 or paths[0] == paths[1]:
                reason = f"it must name an image and a mask, but names {len(set(paths))} in all"
                yield Reject(records.where(row), reason)
                continue
            image, mask = map(source.resolver.file, paths)
            image = image._replace(file_name=last_name(image.file_name))
            values = {GROUP: clean_label(group)} if source.group else None
            yield ImageSample(image, records.where(row), part=part, mask=mask, values=values)

    if not any(len(paths) == 2 for paths in paths_in(source.first)):
        _require_two(source, [name for name in source.images if name in columns], dropped)
        raise DataError(
            f"No line of {source.path} has the path of an image and then that of its mask, like a.jpg a_mask.png. "
            "Write the list so, or give the dataset's folder."
        )
    account.set_aside(dropped)
    return _samples(source, pairs)


def recorded_pairs(records: ImageRecords, dropped: Sequence[str], account: Account) -> Samples:
    """The records of a Parquet file, an image folder or a WebDataset shard that have two images each."""
    columns = sorted(_without(records, records.images, dropped), key=is_mask_column)
    _require_two(records, columns, dropped)
    if len(columns) < 2:
        raise DataError(
            f"{records.path} has images in {listed(columns)}. It must have one column of images and one of masks."
        )

    def pairs(chunk: Chunk) -> Iterator[Entry]:
        cells = zip(*(records.cells(chunk, name) for name in columns), records.parts.of_each(chunk))
        for row, (image, mask, part) in enumerate(cells):
            if image and mask:
                yield ImageSample(image, chunk.where(row), part=part, mask=mask)
            else:
                yield Reject(chunk.where(row), f"it has no {'mask' if image else 'image'}")

    others = (name for name in records.first.columns if name not in (*columns, records.parts.name))
    account.set_aside([*dropped, *others])
    return _samples(records, pairs)


def _without(records: ImageRecords, columns: Sequence[str], dropped: Sequence[str]) -> list[str]:
    present = list(dict.fromkeys([*records.images, *records.first.columns]))
    if odd := [name for name in dropped if name not in present]:
        raise UsageError(
            f"--drop names {odd[0]}, but the columns of {records.path} are {listed(present, 20)}."
        )
    return [name for name in columns if name not in dropped]


def _require_two(records: ImageRecords, columns: Sequence[str], dropped: Sequence[str]) -> None:
    """A third column of images may be a second mask, so the user says which one is meant."""
    if len(columns) > 2:
        others = columns[1:]
        ways = (
            Advice(
                f"If the masks are in {name}", drop=[*dropped, *(other for other in others if other != name)]
            )
            for name in reversed(others)
        )
        raise DataError(
            f"{records.path} has images in {listed(columns)}, but a row holds an image and one mask.", *ways
        )


def _samples(records: ImageRecords, pairs: Callable[[Chunk], Iterator[Entry]]) -> Samples:
    def entries() -> Iterator[Entry]:
        return (entry for task in records.tasks(with_images=True) for entry in task.convert(pairs))

    samples = Samples(records.tree, entries, records.inputs())
    samples.notes = records.notes
    return samples
