"""`mrtool.Cifar`."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from mrtool._util.display import brief, listed
from mrtool._util.files import PathLike
from mrtool._util.walk import only_match
from mrtool.errors import DataError
from mrtool.inputs.archives.detection import open_tree
from mrtool.inputs.trees import Folder, Tree, content_of, text_of, walk
from mrtool.model.chunks import Item, Reject, Task
from mrtool.model.metadata import Metadata, Settings
from mrtool.model.ragged import Array
from mrtool.model.schema import Field
from mrtool.pipeline.contract import Plan, Request
from mrtool.sources.cifar.pickles import array_of, as_text, unpickle
from mrtool.sources.pixels import image_chunks

_PIXELS = 32 * 32 * 3
_TASK_IMAGES = 1024


@dataclass(frozen=True)
class _CifarLabel:
    """One label of an image, and where each edition keeps it."""

    column: str
    count: int
    key: str
    names_key: str
    names_file: str


@dataclass(frozen=True)
class _CifarKind:
    schema: str
    labels: tuple[_CifarLabel, ...]
    """The labels in the order of the binary edition. The last is the class."""
    batch_name: re.Pattern[str]
    meta_file: str


_KINDS = (
    _CifarKind(
        "cifar10",
        (_CifarLabel("label", 10, "labels", "label_names", "batches.meta.txt"),),
        re.compile(r"(data_batch_\d+|test_batch)(\.bin)?"),
        "batches.meta",
    ),
    _CifarKind(
        "cifar100",
        (
            _CifarLabel("coarse_label", 20, "coarse_labels", "coarse_label_names", "coarse_label_names.txt"),
            _CifarLabel("fine_label", 100, "fine_labels", "fine_label_names", "fine_label_names.txt"),
        ),
        re.compile(r"(train|test)(\.bin)?"),
        "meta",
    ),
)


@dataclass(frozen=True)
class Cifar:
    """A folder or an archive of CIFAR-10 or CIFAR-100, or one of their batch files."""

    path: PathLike

    def plan(self, request: Request) -> Plan:
        tree, folder, kind, names = _find(only_match(self.path), request)
        schema = request.template(kind.schema).resolve()
        fields = request.fields_by_column(
            schema, dict.fromkeys(["image", *(x.column for x in kind.labels), "label"])
        )
        parts: dict[str, list[str]] = {}
        for name in sorted(names, key=lambda name: (name.startswith("test"), len(name), name)):
            parts.setdefault("test" if name.startswith("test") else "train", []).append(folder + name)
        *coarse, fine = (_class_names(tree, folder, kind, label) or None for label in kind.labels)
        of_class = fields.get(kind.labels[-1].column)
        return Plan(
            schema,
            {part: _tasks(tree, batches, kind, fields.get("image")) for part, batches in parts.items()},
            inputs=tree.inputs(folder + name for name in names),
            total=sum(tree.size_of(folder + name) or 0 for name in names),
            metadata=Metadata(
                coarse_classes=coarse[0] if coarse else None,
                classes=fine,
                settings=Settings(source=kind.schema),
            ),
            label_field=of_class.name if of_class else None,
            notes=list(_missing_batches(tree, folder, names)),
        )


def _find(path: Path, request: Request) -> tuple[Tree, str, _CifarKind, list[str]]:
    """The folder that holds the batches, their kind and their names."""
    tree = open_tree(path, request)
    places = ((folder, listing.files) for folder, listing in walk(tree, "")) if tree else [("", [path.name])]
    found = [
        (folder, kind, names)
        for folder, files in places
        for kind in _KINDS
        for suffix in (".bin", None)
        if (names := [m[0] for m in map(kind.batch_name.fullmatch, files) if m and m[2] == suffix])
    ]
    if not found:
        raise DataError(
            f"{path} has no CIFAR batch, named like data_batch_1, test_batch.bin or train.bin. "
            "Give the archive as it was published, or its folder."
        )
    if len(found) > 1:
        firsts = listed(folder + names[0] for folder, _, names in found)
        raise DataError(f"{path} holds more than one CIFAR set ({firsts}). Give the folder of one.")
    return tree or Folder(path.parent), *found[0]


def _missing_batches(tree: Tree, folder: str, names: Sequence[str]) -> Iterator[str]:
    numbers = {int(match[1]) for name in names if (match := re.match(r"data_batch_(\d+)", name))}
    if len(names) > 1 and numbers and (missing := sorted({1, 2, 3, 4, 5} - numbers)):
        yield f"{tree.path / folder} lacks the training batch {listed(missing)} of CIFAR-10's five."


def _class_names(tree: Tree, folder: str, kind: _CifarKind, label: _CifarLabel) -> list[str]:
    if tree.size_of(name := folder + label.names_file):
        return text_of(tree, name).split()
    if tree.size_of(name := folder + kind.meta_file):
        names = unpickle(content_of(tree, name), tree.path / name).get(label.names_key)
        return list(map(as_text, names)) if isinstance(names, list) else []
    return []


def _tasks(tree: Tree, names: Sequence[str], kind: _CifarKind, image: Field | None) -> Iterator[Task]:
    for name in names:
        path, read = tree.path / name, _read_binary if name.endswith(".bin") else _read_pickled
        pixels, labels = read(content_of(tree, name), path, kind)
        size, count = tree.size_of(name) or 0, len(labels)
        for start in range(0, count, _TASK_IMAGES):
            stop = min(start + _TASK_IMAGES, count)
            planes = pixels[start:stop].copy()
            items = partial(_items, path, start, planes, labels[start:stop], kind, image)
            yield Task(items, size * stop // count - size * start // count)


def _items(
    path: Path, first: int, pixels: Array, labels: Array, kind: _CifarKind, image: Field | None
) -> Iterator[Item]:
    images = pixels.reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1)
    columns = {label.column: labels[:, place] for place, label in enumerate(kind.labels)}
    for chunk in image_chunks(path, first, {"image": images, "label": labels[:, -1], **columns}, image):
        rejects: dict[int, Reject] = {}
        for label in kind.labels:
            given = chunk.columns[label.column]
            for row in np.flatnonzero((given < 0) | (given >= label.count)).tolist():
                reason = f"{given[row]} is not from 0 to {label.count - 1}, so the file is damaged"
                rejects.setdefault(row, Reject(chunk.where(row), reason, label.column))
        yield from chunk.without(rejects)


def _read_binary(content: bytes, path: Path, kind: _CifarKind) -> tuple[Array, Array]:
    """Each image is its labels, a byte each, and then its red, green and blue planes."""
    count, size = len(kind.labels), len(content)
    if not size or size % (count + _PIXELS):
        raise DataError(
            f"{path} has {size:,} bytes, which make no whole number of images of {count + _PIXELS:,}. "
            "It is cut short or not CIFAR; get it again."
        )
    records = np.frombuffer(content, np.uint8).reshape(-1, count + _PIXELS)
    return records[:, count:], records[:, :count]


def _read_pickled(content: bytes, path: Path, kind: _CifarKind) -> tuple[Array, Array]:
    batch = unpickle(content, path)
    keys = ["data", *(label.key for label in kind.labels)]
    if lacking := [key for key in keys if key not in batch]:
        raise DataError(
            f"{path} is not a CIFAR batch: it has no {listed(lacking)}, but {listed(map(brief, batch)) or 'nothing'}."
        )
    pixels, *labels = (_array(batch, key, path) for key in keys)
    if pixels.shape[1:] != (_PIXELS,):
        raise DataError(
            f"{path} holds {pixels.dtype} {list(pixels.shape)}, not CIFAR's uint8 [n, {_PIXELS}]."
        )
    if pixels.dtype != np.uint8 and (pixels.dtype.kind not in "iu" or ((pixels < 0) | (pixels > 255)).any()):
        raise DataError(f"{path} holds {pixels.dtype} pixels, not CIFAR's uint8 from 0 to 255.")
    if any(column.dtype.kind not in "iu" or column.shape != (len(pixels),) for column in labels):
        raise DataError(f"{path} does not have one whole number as the label of each of its images.")
    table = np.stack([column.astype(np.int64) for column in labels], axis=1)
    return pixels.astype(np.uint8, copy=False), table


def _array(batch: Mapping[str, Any], key: str, path: Path) -> Array:
    try:
        return array_of(batch[key])
    except DataError as error:
        raise DataError(f"{path}, {key}: {error}. Save it as an array of integers.") from None
