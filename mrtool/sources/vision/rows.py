"""From samples to tasks, and from a sample to the fields of a schema."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from mrtool._util.display import MIB, counted, format_size
from mrtool.checks.boxes import have_area, lie_inside
from mrtool.errors import DataError
from mrtool.inputs.trees import Fetch, Folder, UnreadableError, has_image_suffix
from mrtool.media.image_check import read_header
from mrtool.media.image_headers import BadImageError, NotAnImageError, UnclearImageError
from mrtool.media.masks import PALETTE_FILES, Mask, grey_png, is_palette_png, note_values, read_mask
from mrtool.media.recipe import Prepared
from mrtool.model.chunks import Chunk, Count, Item, Reject, Task, gathered
from mrtool.model.contracts import Contract
from mrtool.model.ragged import Array, Ragged, offsets_of
from mrtool.model.roles import BOX_COLUMNS
from mrtool.model.schema import Field
from mrtool.pipeline.contract import GROUP
from mrtool.sources.vision.drawings import Drawing
from mrtool.sources.vision.geometry import Corners, ImageGeometry, PointMap
from mrtool.sources.vision.masks.legend import IMAGES, PIXELS, Legend
from mrtool.sources.vision.outlines import class_mask, mask_of
from mrtool.sources.vision.sample import Entry, ImageSample, Samples

OTHER_FILES = "files left out that are not images"
_TASK_BYTES = 16 * MIB
# Tasks from an archive may carry their images, and several wait at a time.
_ARCHIVE_TASK_BYTES = 4 * MIB
_CHUNK_BYTES = 4 * MIB
# With more small images in a task, the other workers would wait long for the last one.
_TASK_SAMPLES = 500
_FILES_TO_A_SAMPLE = 16
# The masks of one image must leave it room in MindRecord's largest page, of 256 MiB.
_MOST_MASK_BYTES = 240 * MIB
# The values are in the order of `BOX_COLUMNS`. Faster R-CNN passes over crowds, and so over the padding.
_PADDING = (0, 0, 0, 0, -1, 1)
_IS_CROWD = BOX_COLUMNS.index("iscrowd")


class _Fetchable(NamedTuple):
    """A sample with the means to read its files in any process."""

    sample: ImageSample
    image: Fetch
    mask: tuple[str, Fetch] | None
    """The mask comes with its place, for a message."""
    others: Mapping[str, Fetch]


class _Row(NamedTuple):
    sample: ImageSample
    values: dict[str, Any]
    counts: dict[str, int]


class _BadMaskError(Exception):
    """The fault lies in a sample's mask, and not in its image."""


@dataclass(frozen=True)
class BoxLayout:
    """How a set stores boxes."""

    trainer: Contract
    is_integer: bool
    rows: int
    """The number of boxes that each image is padded to, or -1."""
    most: int | None
    """The number of boxes after which the others are cut off."""

    def choose(self, row: _Row, drawing: Drawing, labels: Sequence[int], frame: PointMap) -> None:
        """Give a row the boxes that it keeps. An image has few, for which lists are faster than arrays."""
        moved = frame.boxes(drawing)
        row.counts["boxes left out that lie outside the crop"] = moved.count(None)
        if drawing.outlines is not None:
            moved = self._fill_masks(row, drawing, frame, moved)
        boxes = [(*box, label, crowd) for box, label, crowd in zip(moved, labels, drawing.crowds) if box]
        kept = row.values["annotation"] = boxes[: self.most]
        row.values["box_count"] = len(kept)
        if len(kept) < len(boxes):
            option = "--max-boxes" if self.rows > 0 else "--overflow truncate"
            row.counts[f"boxes cut off by {option}"] = len(boxes) - len(kept)

    def stored(self, rows: Sequence[_Row], sizes: Array) -> tuple[Ragged, dict[str, Array]]:
        """The boxes of some rows as the trainer has them, and what each row adds to the summary."""
        lengths = np.array([row.values["box_count"] for row in rows])
        values = chain.from_iterable(chain.from_iterable(row.values["annotation"] for row in rows))
        exact = np.fromiter(values, np.float64).reshape(-1, len(BOX_COLUMNS))
        table, columns = np.rint(exact) if self.is_integer else exact, self.trainer.box_columns or ()
        marks = {
            "boxes rounded to whole pixels": (table != exact).any(axis=1),
            "boxes with no area": ~have_area(table),
            "boxes that reach outside their image": ~lie_inside(table, np.repeat(sizes, lengths, axis=0)),
        }
        if "iscrowd" not in columns:
            marks["crowds stored as plain boxes (--skip-crowds leaves them out)"] = table[:, _IS_CROWD] > 0
        offsets = offsets_of(lengths)
        counts = {"boxes": lengths, "images that have no box": (lengths == 0).astype(np.int64)}
        counts.update((name, Ragged(marked, offsets).row_sums()) for name, marked in marks.items())
        starts = offsets_of(np.maximum(lengths, max(self.rows, 1)))
        padded = np.tile(np.array(_PADDING, np.float64), (starts[-1], 1))
        padded[starts[:-1]] = self.trainer.no_box or _PADDING
        padded[np.arange(len(table)) + np.repeat((starts - offsets)[:-1], lengths)] = table
        ordered = padded[:, list(map(BOX_COLUMNS.index, columns))]
        return Ragged(ordered.ravel(), starts * len(columns)), counts

    def _fill_masks(self, row: _Row, drawing: Drawing, frame: PointMap, boxes: Corners) -> Corners:
        """Draw a mask for each box, and return the boxes without those whose mask is empty."""
        outlines, (width, height) = drawing.outlines or [], frame.cropped
        if (needed := len(outlines) * width * height) > _MOST_MASK_BYTES:
            raise BadImageError(
                f"its {counted(len(outlines), 'mask')} would take {format_size(needed)}, and a row holds "
                f"{format_size(_MOST_MASK_BYTES)}; scale it down with --resize"
            )
        masks = [frame.mask(mask_of(outline, frame.drawn, drawing.is_relative)) for outline in outlines]
        kept = [box if mask.any() else None for box, mask in zip(boxes, masks)]
        row.counts["instances left out whose mask is empty"] = kept.count(None) - boxes.count(None)
        masks = [mask for mask, box in zip(masks, kept) if box][: self.most]
        # Masks of zeros fill the row up, so that each row of its boxes has one.
        stack = np.zeros((max(self.rows, len(masks), 1), height, width), np.uint8)
        for place, mask in enumerate(masks):
            stack[place] = mask
        row.values.update(mask=stack.tobytes(), mask_shape=list(stack.shape))
        return kept


@dataclass(frozen=True)
class RowMaker:
    """A row maker turns samples into the columns of one schema."""

    geometry: ImageGeometry
    fields: Mapping[str, Field]
    """Each field stands under the column that fills it."""
    skips: bool
    group: str | None = None
    """The column of `--split-by`, if no field holds it."""
    labels: Mapping[str, int] = field(default_factory=dict)
    """The label of each class of a drawing."""
    boxes: BoxLayout | None = None
    legend: Legend | None = None
    """It is set if the schema has a mask of class ids."""

    def tasks(self, samples: Samples, entries: Iterable[Entry]) -> Iterator[Task]:
        """The size of each task is the number of its samples and rejects."""
        tree = samples.tree
        is_folder, top = isinstance(tree, Folder), tree.path.as_posix()
        most = _TASK_BYTES if is_folder else _ARCHIVE_TASK_BYTES
        held: list[_Fetchable | Reject | Count] = []
        images = records = cost = size = 0
        for entry in entries:
            records += not isinstance(entry, Count)
            if isinstance(entry, ImageSample):
                if entry.image.held:
                    size, most = entry.image.held.size, _ARCHIVE_TASK_BYTES
                # Neighbours are much alike in size, and asking the disk for each takes time.
                elif not is_folder or images % _FILES_TO_A_SAMPLE == 0:
                    size = tree.size_of(entry.image.name) or 0
                images += 1
                cost += size
            held.append(_fetchable(samples, entry) if isinstance(entry, ImageSample) else entry)
            if cost >= most or len(held) >= _TASK_SAMPLES:
                yield Task(partial(self._items, top, held), records)
                held, images, records, cost = [], 0, 0, 0
        if held:
            yield Task(partial(self._items, top, held), records)

    def _items(self, top: str, entries: Iterable[_Fetchable | Reject | Count]) -> Iterator[Item]:
        rows = (self._sized(top, entry) if isinstance(entry, _Fetchable) else entry for entry in entries)
        return gathered(rows, partial(self._chunk, top), _CHUNK_BYTES)

    def _sized(self, top: str, files: _Fetchable) -> tuple[_Row, int] | Reject | Count:
        sample = files.sample
        is_meant = sample.origin is not None or has_image_suffix(sample.image.name)
        try:
            row = self._row(files, is_meant)
        except _BadMaskError as error:
            return Reject(*error.args)
        except (BadImageError, UnreadableError) as error:
            if isinstance(error, UnclearImageError) and not self.skips:
                raise DataError(f"{_where(top, sample)}: {error}.", *error.ways) from None
            if is_meant or not isinstance(error, (NotAnImageError, UnreadableError)):
                return Reject(_where(top, sample), str(error))
            return Count(OTHER_FILES)
        if self.boxes and self.boxes.trainer.no_box is None and not row.values["box_count"]:
            return Count(f"images left out that have no box, as {self.boxes.trainer.name} expects")
        image = row.values["image"]
        size = sum(len(value) for value in row.values.values() if type(value) is bytes)
        return row, size if isinstance(image, bytes) else size + 4 * image.size

    def _row(self, files: _Fetchable, is_meant: bool) -> _Row:
        sample = files.sample
        mask, ids, stored = self._mask(*files.mask) if files.mask and self.legend else (None, {}, b"")
        drawing = sample.drawing if self.boxes or self.legend else None
        prepared, frame = self._image(files.image(), drawing, mask, is_meant)
        width, height = prepared.size
        own = {"image": prepared.image, "file_name": sample.image.file_name, "width": width, "height": height}
        row = _Row(sample, own, dict.fromkeys(prepared.changes, 1))
        row.values.update(sample.values or ())
        row.counts.update(sample.counts or ())
        for column, fetch in files.others.items():
            self._fill_other(row, column, fetch)
        if mask:
            self._fill_mask(row, mask, ids, stored, frame)
        elif drawing:
            labels = [self.labels[name] for name in drawing.names]
            if self.boxes:
                self.boxes.choose(row, drawing, labels, frame)
            else:
                self._fill_ids(row, frame.mask(_painted(drawing, labels, frame)))
        return row

    def _image(
        self, data: bytes, drawing: Drawing | None, mask: Mask | None, is_meant: bool
    ) -> tuple[Prepared, PointMap]:
        needs_size = mask or (drawing and (drawing.is_relative or drawing.outlines is not None))
        if not needs_size and self.geometry.copies(data):
            size = (drawing and drawing.size) or (0, 0)
            if not (is_meant and data) or "width" in self.fields or "height" in self.fields:
                size = read_header(data).size
            return Prepared(data, size), PointMap(size, size, size)
        prepared, frame = self.geometry.apply(data, drawing, mask)
        if self.geometry.recipe.channels:
            (height, width, *_), size = self.fields["image"].shape or (), prepared.size
            if width not in (-1, size[0]) or height not in (-1, size[1]):
                raise BadImageError(
                    f"it is {size[0]} x {size[1]}, but the schema holds {width} x {height} pixels; "
                    "give all one size with --resize WIDTHxHEIGHT or --crop"
                )
        return prepared, frame

    def _fill_other(self, row: _Row, column: str, fetch: Fetch) -> None:
        """A further image is checked and changed as the row's own is, but always stays a file."""
        geometry = ImageGeometry(replace(self.geometry.recipe, channels=None))
        try:
            data = fetch()
            prepared = (
                Prepared(data, (0, 0)) if geometry.copies(data) else geometry.apply(data, None, None)[0]
            )
        except UnclearImageError:
            raise
        except (BadImageError, UnreadableError) as error:
            raise BadImageError(f"its {column} is bad: {error}") from None
        row.values[column] = prepared.image
        for name in (*prepared.changes, *([PALETTE_FILES] if is_palette_png(data) else [])):
            row.counts[name] = row.counts.get(name, 0) + 1

    def _mask(self, where: str, fetch: Fetch) -> tuple[Mask, dict[int, int], bytes]:
        """A mask, the id of each of its values, and its file."""
        assert self.legend
        try:
            mask = read_mask(data := fetch(), self.geometry.recipe.max_pixels)
            return mask, self.legend.ids_of(mask), data
        except (BadImageError, UnreadableError) as error:
            raise _BadMaskError(where, str(error)) from None

    def _fill_mask(self, row: _Row, mask: Mask, ids: Mapping[int, int], data: bytes, frame: PointMap) -> None:
        is_right = mask.is_grey_png and all(old == new for old, new in ids.items())
        if not is_right:
            row.counts[f"{mask.kind} masks converted to 8-bit grey PNG of class ids"] = 1
        if len(set(frame)) > 1:
            self._fill_ids(row, frame.mask(mask.painted(ids)))
            return
        pixels: Counter[int] = Counter()
        for value, count in mask.pixels.items():
            pixels[ids[value]] += count
        _store_mask(row, data if is_right else grey_png(mask.painted(ids)), pixels)

    def _fill_ids(self, row: _Row, ids: Array) -> None:
        counts = np.bincount(ids.ravel())
        _store_mask(row, grey_png(ids), {id: int(counts[id]) for id in np.flatnonzero(counts).tolist()})

    def _chunk(self, top: str, rows: Sequence[_Row]) -> Chunk:
        counts: defaultdict[str, Array] = defaultdict(partial(np.zeros, len(rows), np.int64))
        for place, row in enumerate(rows):
            for name, amount in row.counts.items():
                if amount:
                    counts[name][place] = amount
        columns: dict[str, Any] = {column: self._column(column, rows) for column in self.fields}
        if self.boxes:
            # An image that is copied unseen has the size 0, and any box may fit it.
            sizes = np.array(
                [(row.values["width"] or np.inf, row.values["height"] or np.inf) for row in rows]
            )
            columns["annotation"], amounts = self.boxes.stored(rows, sizes)
            counts.update((name, own) for name, own in amounts.items() if own.any())
        if self.group:
            columns[GROUP] = [str(row.values[self.group]) for row in rows]
        return Chunk(columns, lambda place: _where(top, rows[place].sample), counts)

    def _column(self, column: str, rows: Sequence[_Row]) -> list[Any]:
        shape, values = self.fields[column].shape, [row.values[column] for row in rows]
        if column == "image":
            return [pixels[..., 0] for pixels in values] if shape and len(shape) == 2 else values
        return [value if np.ndim(value) else [value] for value in values] if shape == (1,) else values


def _fetchable(samples: Samples, sample: ImageSample) -> _Fetchable:
    mask = None
    if file := sample.mask:
        origin = f" (from {sample.origin})" if sample.origin else ""
        path = (samples.mask_tree.path / file.name).as_posix()
        mask = (
            f"{sample.origin}, its mask" if file.held else path + origin,
            file.fetch_from(samples.mask_tree),
        )
    others = (
        {key: file.fetch_from(samples.tree) for key, file in sample.others.items()} if sample.others else {}
    )
    return _Fetchable(sample, sample.image.fetch_from(samples.tree), mask, others)


def _painted(drawing: Drawing, labels: Sequence[int], frame: PointMap) -> Array:
    """Where a format gives its objects no order, the smaller lie on top, so that none is hidden."""
    outlines, corners = drawing.outlines or [], drawing.corners
    areas = (corners[:, 2:] - corners[:, :2]).prod(axis=1)
    order = range(len(labels)) if drawing.is_layered else np.argsort(-areas, kind="stable").tolist()
    masks = ((mask_of(outlines[n], frame.drawn, drawing.is_relative), labels[n]) for n in order)
    return class_mask(masks, frame.drawn)


def _store_mask(row: _Row, png: bytes, pixels: Mapping[int, int]) -> None:
    """DeepLabV3 calls the image `data` and the mask `label`."""
    note_values(png, (row.values["width"], row.values["height"]), pixels)
    row.values.update(mask=png, label=png, data=row.values["image"])
    for id, count in pixels.items():
        row.counts[f"{PIXELS}{id}"], row.counts[f"{IMAGES}{id}"] = count, 1


def _where(top: str, sample: ImageSample) -> str:
    name = sample.image.name
    if sample.image.held and sample.origin:
        return sample.origin
    path = name if top == "." or name.startswith("/") else f"{top}/{name}"
    return f"{path} (from {sample.origin})" if sample.origin else path
