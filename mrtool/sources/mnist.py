"""MNIST and its relatives: an idx file of images beside an idx file of labels."""

from __future__ import annotations

import gzip
import math
import re
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np

from mrtool._util.display import MIB, counted, listed
from mrtool._util.files import PathLike
from mrtool._util.walk import Walker, only_match
from mrtool.errors import DataError, UsageError
from mrtool.inputs.exclusion import Exclusion
from mrtool.model.chunks import Task
from mrtool.model.metadata import Metadata, Settings
from mrtool.model.ragged import Array
from mrtool.model.schema import MAX_ARRAY_VALUES, Field
from mrtool.pipeline.contract import Plan, Request
from mrtool.sources.pixels import image_chunks

_IMAGES_NAME = re.compile(r"(.*)images([-._]idx)[34]([-._]?[a-z]*?)(\.gz)?", re.IGNORECASE)
_IDX_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
_GZIP_MARK = b"\x1f\x8b"
_TASK_BYTES = 4 * MIB


@dataclass(frozen=True)
class Mnist:
    """An idx file of images, or a folder of them, flat or with `train/` and `test/`. Gzip is told by content."""

    path: PathLike
    labels: PathLike | None = None
    """The labels of one images file, if they are not beside it under the usual name."""

    def plan(self, request: Request) -> Plan:
        walker = Walker()
        files = self._files(walker, request.exclusion)
        request.watch(path for pair in files.values() for path in pair)
        pairs = {name: _Pair.read(images, labels) for name, (images, labels) in files.items()}
        shapes = {pair.shape for pair in pairs.values()}
        if len(shapes) > 1:
            raise DataError(f"The images in {self.path} differ in size: {listed(map(list, shapes))}.")
        height, width, channels = shapes.pop()
        schema = request.template("mnist").resolve(height=height, width=width, channels=channels)
        image_field = request.fields_by_column(schema, ["image", "label"]).get("image")
        return Plan(
            schema,
            {name: pair.tasks(image_field) for name, pair in pairs.items()},
            inputs=[idx.path for pair in pairs.values() for idx in (pair.images, pair.labels)],
            total=sum(pair.images.count for pair in pairs.values()),
            unit=" images",
            metadata=Metadata(settings=Settings(source="mnist")),
            notes=[*walker.link_notes, *(note for pair in pairs.values() for note in pair.notes)],
        )

    def _files(self, walker: Walker, exclusion: Exclusion) -> Mapping[str, tuple[Path, Path]]:
        path = only_match(self.path)
        if not path.exists():
            raise DataError(f"{path} does not exist. Give an idx file of images, or a folder of them.")
        if not path.is_dir():
            return {_part_name(path): (path, Path(self.labels) if self.labels else _labels_beside(path))}
        if self.labels:
            raise UsageError(f"{path} is a folder, but --labels goes with one file of images.")
        found: dict[str, Path] = {}
        for file in exclusion.among(list(_images_in(path, walker)), path):
            first = found.setdefault(_part_name(file), file)
            if _home(file) != _home(first):
                raise DataError(f"Both {first} and {file} could be the same part. Give one of them.")
        if not found:
            raise DataError(f"{path} holds no idx file of images, named like train-images-idx3-ubyte.gz.")
        ordered = sorted(found, key=lambda name: (name != "train", name))
        return {name: (found[name], _labels_beside(found[name])) for name in ordered}


@dataclass(frozen=True)
class _Idx:
    """An idx file: a type, the size of each dimension, and the values in C order."""

    path: Path
    dtype: np.dtype[Any]
    count: int
    item_shape: tuple[int, ...]

    @classmethod
    def read(cls, path: Path) -> _Idx:
        if path.exists() and not path.is_file():
            raise DataError(f"{path} is a folder or a pipe. Give an idx file, which may be gzipped.")
        with _open(path) as file:
            magic = file.read(4)
            sizes = file.read(4 * magic[3]) if len(magic) == 4 else b""
        if not sizes or magic[:2] != b"\0\0" or magic[2] not in _IDX_TYPES or len(sizes) < 4 * magic[3]:
            raise DataError(f"{path} is not an idx file: it starts with {magic.hex(' ') or 'nothing'}.")
        count, *shape = np.frombuffer(sizes, ">u4").tolist()
        if not 0 < math.prod(shape) <= MAX_ARRAY_VALUES // 8:
            raise DataError(f"{path} claims items of the shape {shape}, which no row can hold.")
        return cls(path, np.dtype(_IDX_TYPES[magic[2]]), count, tuple(shape))

    @property
    def item_bytes(self) -> int:
        return math.prod(self.item_shape) * self.dtype.itemsize

    def items(self, step: int) -> Iterator[Array]:
        """All items, `step` at a time. It is an error if the file holds fewer or more than it promises."""
        with _open(self.path) as file:
            file.read(8 + 4 * len(self.item_shape))
            for start in range(0, self.count, step):
                size = min(step, self.count - start) * self.item_bytes
                data = file.read(size)
                if len(data) < size:
                    raise DataError(
                        f"{self.path} promises {counted(self.count, 'item')} but holds "
                        f"{start + len(data) // self.item_bytes:,}. It is cut short; get it again."
                    )
                yield np.frombuffer(data, self.dtype).reshape(-1, *self.item_shape)
            if file.read(1):
                raise DataError(
                    f"{self.path} holds more than the {counted(self.count, 'item')} that it promises."
                )


@dataclass(frozen=True)
class _Pair:
    images: _Idx
    labels: _Idx
    is_one_hot: bool

    @classmethod
    def read(cls, images_path: Path, labels_path: Path) -> _Pair:
        images, labels = _Idx.read(images_path), _Idx.read(labels_path)
        if len(images.item_shape) not in (2, 3):
            raise DataError(
                f"{images_path} does not hold images. Give the file named like *-images-idx3-ubyte."
            )
        if len(labels.item_shape) > 1:
            raise DataError(
                f"{labels_path} holds images, not labels. Give the file named like *-labels-idx1-ubyte."
            )
        if images.count != labels.count:
            raise DataError(
                f"{images_path} promises {counted(images.count, 'image')}, but {labels_path} "
                f"{counted(labels.count, 'label')}. They do not belong together."
            )
        return cls(images, labels, _is_one_hot(labels))

    @property
    def notes(self) -> list[str]:
        if (columns := math.prod(self.labels.item_shape)) == 1:
            return []
        which = "the place of the 1 among them" if self.is_one_hot else "the first, as in QMNIST"
        return [f"{self.labels.path} has {columns:,} numbers for each image. The label is {which}."]

    @property
    def shape(self) -> tuple[int, ...]:
        return (*self.images.item_shape, 1)[:3]

    def tasks(self, image_field: Field | None) -> Iterator[Task]:
        step = max(1, _TASK_BYTES // self.images.item_bytes)
        tables = (items.reshape(len(items), -1) for items in self.labels.items(step))
        labels = (table.argmax(axis=1) if self.is_one_hot else table[:, 0].copy() for table in tables)
        for number, images in enumerate(self.images.items(step)):
            columns = {"image": images.reshape(-1, *self.shape), "label": next(labels)}
            yield Task(
                partial(image_chunks, self.images.path, number * step, columns, image_field), len(images)
            )
        # Drawing past the end checks that nothing follows the last label.
        next(labels, None)


def _is_one_hot(labels: _Idx) -> bool:
    """Whether each image has a column for each class. The first column is then no label."""
    if math.prod(labels.item_shape) == 1:
        return False
    marks: set[int] = set()
    for table in labels.items(max(1, _TASK_BYTES // labels.item_bytes)):
        if not np.isin(table, (0, 1)).all():
            return False
        marks.update(np.count_nonzero(table, axis=1).tolist())
    if marks - {1}:
        raise DataError(
            f"{labels.path} has a 0 or 1 for each class, and not every image has exactly one 1. A row here has "
            "one label, so save both arrays in an .npz file and convert that as a table."
        )
    return True


def _images_in(folder: Path, walker: Walker) -> list[Path]:
    """The files in order of name, which puts a file before the .gz that is often kept beside it."""
    files = (file for pattern in ("*", "*/*", "*/*/*") for file in walker.matches(folder, pattern))
    return [file for file in files if _IMAGES_NAME.fullmatch(file.name) and file.is_file()]


def _home(images: Path) -> Path:
    """The folder of a file, leaving aside one of the file's own name, as some unpackers make."""
    return images.parent.parent if _IMAGES_NAME.fullmatch(images.parent.name) else images.parent


def _part_name(images: Path) -> str:
    match = _IMAGES_NAME.fullmatch(images.name)
    prefix = match[1].strip("-._ ") if match else ""
    return re.sub(r"\bt10k\b", "test", prefix or images.absolute().parent.name)


def _labels_beside(images: Path) -> Path:
    if match := _IMAGES_NAME.fullmatch(images.name):
        wanted = re.compile(rf"{re.escape(match[1])}labels[-._]idx[12][-._]?[a-z]*?(\.gz)?", re.IGNORECASE)
        folder = _home(images)
        for file in (*Walker().matches(folder, "*"), *Walker().matches(folder, "*labels*/*")):
            if wanted.fullmatch(file.name) and file.is_file():
                return file
    if "labels" in images.name:
        raise DataError(
            f"{images} holds labels. Give the file of images, and its labels are found beside it."
        )
    raise DataError(
        f"No labels, named like train-labels-idx1-ubyte, are beside {images}. Name them with --labels."
    )


@contextmanager
def _open(path: Path) -> Iterator[IO[bytes] | gzip.GzipFile]:
    with path.open("rb") as file:
        is_gzip = file.peek(2)[:2] == _GZIP_MARK
        try:
            yield gzip.GzipFile(fileobj=file) if is_gzip else file
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise DataError(f"{path} is a damaged gzip file ({error}). Get it again.") from None
