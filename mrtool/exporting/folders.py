"""Images as files, in a folder for each class."""

from __future__ import annotations

import io
import json
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from mrtool.batch import Batch, values_of
from mrtool.display import brief, counted, listed
from mrtool.errors import DataError, UsageError
from mrtool.exporting.tables import json_lines, json_values
from mrtool.files import is_litter
from mrtool.ragged import Array
from mrtool.schema import Field, Schema

_METADATA, _CLASSES = "metadata.jsonl", "classes.json"
_IMAGE_NAME = re.compile(r"row-\d+\.[a-z]+")
_MARKS = {
    "jpg": re.compile(rb"\xff\xd8\xff"),
    "png": re.compile(rb"\x89PNG"),
    "bmp": re.compile(rb"BM"),
    "gif": re.compile(rb"GIF8"),
    "tiff": re.compile(rb"II\*\0|MM\0\*"),
    "webp": re.compile(rb"RIFF.{4}WEBP", re.DOTALL),
    "avif": re.compile(rb".{4}ftypavi[fs]", re.DOTALL),
    "ppm": re.compile(rb"P[1-6]\s"),
}
# What Windows forbids, so that the tree can be copied anywhere.
_FORBIDDEN = re.compile(r'[\x00-\x1f\x7f<>:"/\\|?*]|[. ]\Z')
_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?", re.IGNORECASE)
_LONGEST_NAME_BYTES = 200
_MOST_NUMBERED_CLASSES = 100_000


def foreign_file(folder: Path) -> Path | None:
    """Something in a folder that an export would not have put there."""
    for path in sorted(folder.iterdir()):
        if path.name in (_METADATA, _CLASSES) and path.is_file():
            continue
        for file in path.iterdir() if path.is_dir() and not path.is_symlink() else [path]:
            is_ours = _IMAGE_NAME.fullmatch(file.name) or file.name in (".DS_Store", "Thumbs.db")
            if not (is_ours and file.is_file()):
                return file
    return None


class ImageFolders:
    """Files are named by their row, so within a class their order is that of the set."""

    def __init__(
        self, schema: Schema, metadata: Mapping[str, Any], image: str | None, label: str | None
    ) -> None:
        self._schema = schema
        self._image = _choose(schema, image, _holds_images, "image", ("image", "data", "img"))
        self._label = None
        if label or any(name in schema and _holds_labels(schema[name]) for name in ("label", "fine_label")):
            self._label = _choose(schema, label, _holds_labels, "label", ("label", "fine_label"))
        classes = (
            metadata.get("classes") if self._label and self._label.name in ("label", "fine_label") else None
        )
        self._classes = list(map(str, classes)) if isinstance(classes, list) else []
        self._folders: dict[int | str, str] = {}
        self._taken = {_METADATA, _CLASSES}
        self._renamed: list[str] = []
        self._unknown = 0
        self.warnings: list[str] = []

    def find_classes(self, batches: Iterable[Batch]) -> None:
        """The rows are read only if the header names no classes."""
        if self._label and self._label.is_integer and not self._classes:
            self._classes = _numbered_classes(self._label.name, batches)

    def write(self, root: Path, batches: Iterable[Batch], rows: int) -> int:
        """Make the folder `root`, and return the bytes in it."""
        root.mkdir()
        others = [field.name for field in self._schema.fields if field not in (self._image, self._label)]
        if self._label and self._label.is_integer:
            for number in range(len(self._classes)):
                self._folder(root, number)
        first = size = 0
        with ExitStack() as stack:
            listing = stack.enter_context((root / _METADATA).open("wb")) if others else None
            for batch in batches:
                names, written = self._write_images(root, batch, first, len(str(rows)))
                first, size = first + len(batch), size + written
                if listing:
                    columns = {
                        field.name: names
                        if field == self._image
                        else json_values(field, batch.columns[field.name])
                        for field in self._schema.fields
                    }
                    size += listing.write(json_lines(columns))
        if others:
            self.warnings.append(
                f"The other fields ({listed(others)}) are in {_METADATA}, beside each image's path."
            )
        return size + self._finish(root)

    def _write_images(self, root: Path, batch: Batch, first: int, digits: int) -> tuple[list[str], int]:
        labels = (
            np.array(batch.columns[self._label.name], object).reshape(-1).tolist() if self._label else None
        )
        names, size = [], 0
        for row, image in enumerate(values_of(self._image, batch.columns[self._image.name]), first):
            data = (
                image if isinstance(image, bytes) else _png(image, f"Row {row:,}, field {self._image.name}")
            )
            suffix = next((suffix for suffix, mark in _MARKS.items() if mark.match(data)), "bin")
            self._unknown += suffix == "bin"
            folder = f"{self._folder(root, labels[row - first])}/" if labels else ""
            names.append(f"{folder}row-{row:0{digits}}.{suffix}")
            size += (root / names[-1]).write_bytes(data)
        return names, size

    def _folder(self, root: Path, label: int | str) -> str:
        if label not in self._folders:
            is_named = isinstance(label, int) and 0 <= label < len(self._classes)
            name = self._classes[int(label)] if is_named else str(label)
            stem = folder = _safe(name)
            copy = 1
            # Some disks tell neither case nor composed accents apart.
            while (key := unicodedata.normalize("NFC", folder).casefold()) in self._taken:
                copy += 1
                folder = f"{stem}_{copy}"
            self._taken.add(key)
            self._renamed += [f"{brief(name)} to {folder}"] if folder != name else []
            (root / folder).mkdir()
            self._folders[label] = folder
        return self._folders[label]

    def _finish(self, root: Path) -> int:
        if self._unknown:
            self.warnings.append(
                f"{counted(self._unknown, 'value')} in no known image format got the suffix .bin."
            )
        if self._renamed:
            self.warnings.append(
                f"Some class names are unfit for folders, and were changed: {listed(self._renamed)}."
            )
        numbers = {folder: label for label, folder in self._folders.items() if isinstance(label, int)}
        if [numbers[folder] for folder in sorted(numbers)] == list(range(len(numbers))):
            return 0
        self.warnings.append(
            f"Numbering the folders in order of name would change the labels. {_CLASSES} has the right numbers, "
            "for --classes."
        )
        return (root / _CLASSES).write_bytes(
            json.dumps(numbers, ensure_ascii=False, indent=2).encode() + b"\n"
        )


def _numbered_classes(label: str, batches: Iterable[Batch]) -> list[str]:
    """Every number up to the largest, padded with zeros, so that a loader that counts folders finds the same labels."""
    largest = max((int(batch.flat(label).values.max()) for batch in batches), default=-1)
    count = largest + 1 if largest < _MOST_NUMBERED_CLASSES else 0
    return [str(number).zfill(len(str(largest))) for number in range(count)]


def _holds_images(field: Field) -> bool:
    shape = field.shape or ()
    is_pixels = field.is_integer and (len(shape) == 2 or (len(shape) == 3 and 1 <= shape[2] <= 4))
    return is_pixels or field.type == "bytes"


def _holds_labels(field: Field) -> bool:
    return field.type == "string" or (field.is_integer and field.shape in (None, (1,)))


def _choose(
    schema: Schema, chosen: str | None, fits: Callable[[Field], bool], role: str, usual: Sequence[str]
) -> Field:
    fitting = [field.name for field in schema.fields if fits(field)]
    blobs = [name for name in fitting if schema[name].type == "bytes"]
    name = chosen or next((name for name in usual if name in fitting), blobs[0] if len(blobs) == 1 else None)
    if name in fitting:
        return schema[name]
    problem = (
        f"Field {chosen} cannot be the {role}" if chosen else f"It is not clear which field is the {role}"
    )
    if fitting:
        raise UsageError(f"{problem}. Choose among {listed(fitting, 20)} with --{role}-field.")
    raise UsageError(
        f"No field can be the {role} ({listed(schema.names, 20)}). Export to .jsonl or .parquet."
    )


def _safe(name: str) -> str:
    """One step of a path, which no loader takes for litter."""
    safe = _FORBIDDEN.sub("_", name.encode(errors="replace")[:_LONGEST_NAME_BYTES].decode(errors="ignore"))
    return f"_{safe}" if not safe or is_litter(safe) or _DEVICE.fullmatch(safe) else safe


def _png(pixels: Array, where: str) -> bytes:
    from PIL import Image

    if pixels.min() < 0 or pixels.max() > 255:
        raise DataError(f"{where}: its values go beyond 0 to 255, so it is no image. Export to .parquet.")
    file = io.BytesIO()
    is_grey = pixels.ndim == 3 and pixels.shape[2] == 1
    Image.fromarray((pixels[..., 0] if is_grey else pixels).astype(np.uint8)).save(file, "PNG")
    return file.getvalue()
