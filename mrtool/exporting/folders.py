"""Images as files, in a folder for each class. Their names stay inside that folder on every system."""

from __future__ import annotations

import filecmp
import io
import json
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from itertools import chain, count
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from mrtool._util.display import brief, counted, listed
from mrtool._util.files import is_litter
from mrtool.errors import DataError, UsageError
from mrtool.exporting.tables import json_lines, json_values
from mrtool.media.image_headers import image_suffix
from mrtool.model.batch import Batch, values_of
from mrtool.model.metadata import Metadata
from mrtool.model.ragged import Array
from mrtool.model.roles import SURE_LABELS, holds_labels, label_field
from mrtool.model.schema import Field, Schema

_METADATA, _CLASSES = "metadata.jsonl", "classes.json"
_FILE_NAME = "file_name"
_DISPENSABLE = re.compile(r"row-\d+(_\d+)?\.[a-z]+|metadata\.jsonl|classes\.json|\.DS_Store|Thumbs\.db")
_MOST_NUMBERED_CLASSES = 100_000
# What Windows forbids, so that the tree can be copied anywhere.
_FORBIDDEN = re.compile(r'[\x00-\x1f\x7f<>:"/\\|?*]|[. ]\Z')
_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?", re.IGNORECASE)
_LONGEST_NAME_BYTES = 240
_LONGEST_PATH_BYTES = 512


def file_at_risk(old: Path, new: Path) -> Path | None:
    """A file of the folder `old` that `new` does not have byte for byte, and that may be someone's original."""
    for path in old.rglob("*"):
        name = path.relative_to(old)
        if path.is_symlink():
            return name
        is_dispensable = path.is_dir() or _DISPENSABLE.fullmatch(path.name)
        if not (is_dispensable or ((new / name).is_file() and filecmp.cmp(path, new / name, shallow=False))):
            return name
    return None


class ImageFolders:
    """A file is named by the field `file_name`, or else by its row."""

    def __init__(self, schema: Schema, metadata: Metadata, image: str | None, label: str | None) -> None:
        self._schema = schema
        self._image = _choose(schema, image, _holds_images, "image", ("image", "data", "img"))
        found = label_field(schema)
        label = label or (found.name if found and found.name in SURE_LABELS else None)
        self._label = _choose(schema, label, holds_labels, "label", ()) if label else None
        self._classes = metadata.class_names(label) if label else []
        self._has_names = _FILE_NAME in schema and schema[_FILE_NAME].type == "string"
        self._folders: dict[int | str, str] = {}
        self._taken = {_METADATA, _CLASSES}
        self._renamed_classes: list[str] = []
        self._renamed_files = self._unknown_formats = 0
        self.warnings: list[str] = []

    def find_classes(self, batches: Iterable[Batch]) -> None:
        """The rows are read only if the header names no classes."""
        if self._label and self._label.is_integer and not self._classes:
            self._classes = _numbered_classes(self._label.name, batches)

    def write(self, root: Path, batches: Iterable[Batch], rows: int) -> int:
        """Make the folder `root`, and return the bytes in it."""
        root.mkdir()
        if self._label and self._label.is_integer:
            for number in range(len(self._classes)):
                self._folder(root, number)
        first = size = 0
        with (root / _METADATA).open("wb") as listing:
            for batch in batches:
                paths, written = self._write_images(root, batch, first, len(str(rows)))
                first, size = first + len(batch), size + written
                columns = {
                    f.name: paths if f == self._image else json_values(f, batch.columns[f.name])
                    for f in self._schema.fields
                }
                listing.write(json_lines(columns))
        if self._unknown_formats:
            self.warnings.append(f"{counted(self._unknown_formats, 'value')} had no known image format.")
        return size + self._settle_metadata(root) + self._settle_classes(root)

    def _write_images(self, root: Path, batch: Batch, first: int, digits: int) -> tuple[list[str], int]:
        nothing = [None] * len(batch)
        labels = np.array(batch.columns[self._label.name], object).reshape(-1) if self._label else nothing
        names: Iterable[Any] = batch.columns[_FILE_NAME] if self._has_names else nothing
        images = values_of(self._image, batch.columns[self._image.name])
        paths, size = [], 0
        for row, image, label, name in zip(count(first), images, labels, names):
            is_encoded = isinstance(image, bytes)
            data = image if is_encoded else _png(image, f"Row {row:,}, field {self._image.name}")
            suffix = image_suffix(data)
            self._unknown_formats += suffix is None
            folder = "" if label is None else f"{self._folder(root, label)}/"
            own = _path_in_class(name or "", None if label is None else self._class_name(label))
            own = str(PurePosixPath(own).with_suffix(".png")) if own and not is_encoded else own
            paths.append(_save(root, folder, own, f"row-{row:0{digits}}", suffix or "bin", data))
            self._renamed_files += name not in (None, paths[-1])
            size += len(data)
        return paths, size

    def _class_name(self, label: int | str) -> str:
        is_named = isinstance(label, int) and 0 <= label < len(self._classes)
        return self._classes[int(label)] if is_named else str(label)

    def _folder(self, root: Path, label: int | str) -> str:
        if label not in self._folders:
            name = self._class_name(label)
            folder = self._folders[label] = _unlike(_safe_name(name), self._taken)
            if folder != name:
                self._renamed_classes.append(f"{brief(name)} to {folder}")
            (root / folder).mkdir()
        return self._folders[label]

    def _settle_metadata(self, root: Path) -> int:
        """Keep the table of all fields only if the paths do not tell them."""
        told = {self._image.name, self._label.name if self._label else None}
        if self._has_names and not self._renamed_files:
            told.add(_FILE_NAME)
        others = [name for name in self._schema.names if name not in told]
        if not others:
            (root / _METADATA).unlink()
            return 0
        self.warnings.append(f"What the paths do not tell ({listed(others)}) is in {_METADATA}.")
        return (root / _METADATA).stat().st_size

    def _settle_classes(self, root: Path) -> int:
        """Write the number of each folder down if its place in the order of names does not tell it."""
        if self._renamed_classes:
            self.warnings.append(
                f"Some class names are unfit for folders, and were changed: {listed(self._renamed_classes)}."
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


def _save(root: Path, folder: str, own: str, stem: str, suffix: str, data: bytes) -> str:
    """Write to the first free path: the file's own, or else one made of `stem`. The disk knows which are taken."""
    numbered = (f"{stem}{f'_{copy}' if copy > 1 else ''}.{suffix}" for copy in count(1))
    names = chain([own] if own and own.lower() not in (_METADATA, _CLASSES) else [], numbered)
    while True:
        path = folder + next(names)
        with suppress(FileExistsError, NotADirectoryError):
            (root / path).parent.mkdir(parents=True, exist_ok=True)
            with (root / path).open("xb") as file:
                file.write(data)
            return path


def _numbered_classes(label: str, batches: Iterable[Batch]) -> list[str]:
    """Every number up to the largest, padded with zeros, so that a loader that counts folders finds the same labels."""
    largest = max((int(batch.flat(label).values.max()) for batch in batches), default=-1)
    count = largest + 1 if largest < _MOST_NUMBERED_CLASSES else 0
    return [str(number).zfill(len(str(largest))) for number in range(count)]


def _holds_images(field: Field) -> bool:
    shape = field.shape or ()
    is_pixels = field.is_integer and (len(shape) == 2 or (len(shape) == 3 and 1 <= shape[2] <= 4))
    return is_pixels or field.type == "bytes"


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


def _png(pixels: Array, where: str) -> bytes:
    from PIL import Image

    if pixels.min() < 0 or pixels.max() > 255:
        raise DataError(f"{where}: its values go beyond 0 to 255, so it is no image. Export to .parquet.")
    file = io.BytesIO()
    is_grey = pixels.ndim == 3 and pixels.shape[2] == 1
    Image.fromarray((pixels[..., 0] if is_grey else pixels).astype(np.uint8)).save(file, "PNG")
    return file.getvalue()


def _safe_name(name: str) -> str:
    """One step of a path, which no loader takes for litter."""
    safe = _FORBIDDEN.sub("_", name.encode(errors="replace")[:_LONGEST_NAME_BYTES].decode(errors="ignore"))
    return f"_{safe}" if not safe or is_litter(safe) or _DEVICE.fullmatch(safe) else safe


def _path_in_class(file_name: str, class_name: str | None) -> str:
    """Where a row's file goes below the folder of its class. Empty if `file_name` does not say."""
    steps = [step for step in re.split(r"[/\\]", file_name) if step not in ("", ".")]
    is_foreign = re.match(r"[/\\]|[A-Za-z]:", file_name) or ".." in steps
    if is_foreign or len(file_name.encode()) > _LONGEST_PATH_BYTES:
        steps = steps[-1:]
    elif class_name is not None:
        steps = steps[1:] if len(steps) > 1 and steps[0] == class_name else steps[-1:]
    return "/".join(map(_safe_name, steps))


def _unlike(name: str, taken: set[str]) -> str:
    """`name`, numbered if it is taken, and now added. Some disks tell neither case nor composed accents apart."""
    free, copy = name, 1
    while (key := unicodedata.normalize("NFC", free).casefold()) in taken:
        copy += 1
        free = f"{name}_{copy}"
    taken.add(key)
    return free
