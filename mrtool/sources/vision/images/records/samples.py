"""Files that share a name and make one record together, as in a WebDataset tar or beside an image."""

from __future__ import annotations

import json
import pickle
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

from mrtool._util.display import MIB
from mrtool._util.files import PathLike
from mrtool._util.text import ShortTexts
from mrtool.errors import DataError
from mrtool.inputs.archives.contents import Archive, Member
from mrtool.inputs.archives.tar_files import Tar
from mrtool.inputs.formats.numpy_files import array_of
from mrtool.inputs.records import chunk_of_records
from mrtool.inputs.trees import (
    MAX_FILE_BYTES,
    Fetch,
    Folder,
    Tree,
    UnreadableError,
    files_below,
    folder_of,
    has_image_suffix,
    walk,
)
from mrtool.model.chunks import Chunk, Count, Item, Reject, Task, gathered
from mrtool.model.roles import CLASS
from mrtool.sources.vision.images.lists import PartColumn
from mrtool.sources.vision.images.records.base import TEXT, chunks_of
from mrtool.sources.vision.rows import OTHER_FILES
from mrtool.sources.vision.sample import HeldFile, ImageFile

_IMAGE = "image"
_BATCH_BYTES = 4 * MIB
_JUDGED_BATCHES, _JUDGED_TEXTS = 4, 1000
_TEXTS = {"txt": TEXT, "text": TEXT, "caption": "caption"}
_LABELS = ("cls", "cls2", "class", "label")
_Decode = Callable[[bytes], str]


_Record = tuple[str, dict[str, Any]]


class _KeyFiles(NamedTuple):
    where: str
    files: Mapping[str, tuple[str, Fetch, int]]
    """The name, content and size of each file, under what follows the key in its name, such as `seg.png`."""


class SampleRecords:
    """The samples of a tree. They are read once, all but their images, into a work file."""

    is_embedded, parts = False, PartColumn()

    def __init__(self, tree: Tree, work_file: Path, encoding: str | None) -> None:
        self.path, self._work_file = tree.path, work_file
        self._is_archive, is_tar = isinstance(tree, Archive), isinstance(tree, Tar)
        self.tree: Tree = Folder(tree.path.parent) if self._is_archive else tree
        self.notes: list[str] = []
        self.class_names: Mapping[str, Sequence[str]] = {}
        self._folders: set[str] = set()
        self._starts: list[int] = []
        batches = _batches(_samples_in(tree))
        judged = list(islice(batches, _JUDGED_BATCHES))
        decode = partial(
            (ShortTexts() if encoding else self._short_texts(chain(*judged))).decode, chosen=encoding
        )
        with work_file.open("wb") as file:
            for batch in chain(judged, batches):
                self._starts.append(file.tell())
                records = [_record(sample, is_tar, decode) for sample in batch]
                self._folders.update(
                    folder_of(own[1][_IMAGE][0]) for own in records if isinstance(own, tuple)
                )
                pickle.dump(records, file)
        first = next(chunks_of(self.tasks(with_images=True)), None)
        if first is None:
            items = (item for task in self.tasks(with_images=True) for item in task.read())
            cause = next((item for item in items if isinstance(item, Reject)), "Check the path.")
            raise DataError(f"{self.path} holds no sound image with files of its name. {cause}")
        cells = {name for name in first.columns if tuple in map(type, first.values(name))}
        self.images = sorted(cells, key=lambda name: (name != _IMAGE, name))
        self.first = Chunk({n: first.values(n)[:20] for n in first.columns if n not in cells}, str)

    def tasks(self, *, with_images: bool) -> Iterator[Task]:
        return (Task(partial(_read, self._work_file, start), 0) for start in self._starts)

    def cells(self, records: Chunk, column: str) -> list[ImageFile | None]:
        return [
            ImageFile(cell[0], self.tree.readable(cell[0]), HeldFile(*cell[1:]))
            if isinstance(cell, tuple)
            else None
            for cell in records.values(column)
        ]

    def folders(self) -> set[str]:
        return self._folders

    def inputs(self) -> Iterable[PathLike]:
        return [self.path] if self._is_archive else self.tree.inputs(files_below(self.tree))

    def _short_texts(self, samples: Iterable[_KeyFiles]) -> ShortTexts:
        fetches = (
            fetch for sample in samples for end, (_, fetch, _) in sample.files.items() if end in _TEXTS
        )
        with suppress(UnreadableError):
            return ShortTexts.of(
                (fetch() for fetch in islice(fetches, _JUDGED_TEXTS)), f"The texts in {self.path}"
            )
        return ShortTexts()


def _samples_in(tree: Tree) -> Iterator[_KeyFiles]:
    """An archive keeps its order, in which shards are often shuffled already."""
    top, in_tar = tree.path.as_posix(), isinstance(tree, Tar)
    folders: Iterable[Mapping[str, Any]] = (
        dict.fromkeys(folder + name for name in found.files) for folder, found in walk(tree, "")
    )
    for members in [tree.members()] if isinstance(tree, Archive) else folders:
        for key, own in by_key(members, in_tar=in_tar).items():
            files = {name[len(key) + 1 :].lower(): _file(tree, name, members[name]) for name in own}
            yield _KeyFiles(f"{top}/{key}.*", files)


def _file(tree: Tree, name: str, member: Member | None) -> tuple[str, Fetch, int]:
    if member and isinstance(tree, Archive):
        return name, tree.fetch_member(name, member), member.size
    return name, tree.fetch(name), tree.size_of(name) or 0


def by_key(names: Iterable[str], *, in_tar: bool) -> dict[str, list[str]]:
    """The files of each sample. WebDataset ends a key at the first dot of a file's name.

    Elsewhere names may have dots of their own, as they have in a tar with `21.03.jpg` and `21.03.txt`.
    """
    groups = defaultdict(list)
    for name in names:
        end = name.find(".", name.rfind("/") + 1)
        groups[name if end < 0 else name[:end]].append(name)
    samples = defaultdict(list)
    for key, own in groups.items():
        endings = (name[len(key) + 1 :] for name in own)
        if in_tar and not all(ending[:1].isdigit() and "." in ending for ending in endings):
            samples[key] = own
            continue
        stems = {name.rpartition(".")[0] for name in own if has_image_suffix(name)}
        for name in own:
            stem = name if name == key else name.rpartition(".")[0]
            # `a.gt.txt` belongs to `a.png`.
            shorter = stem.rpartition(".")[0]
            samples[shorter if stem not in stems and shorter in stems else stem].append(name)
    return samples


def _batches(samples: Iterable[_KeyFiles]) -> Iterator[list[_KeyFiles]]:
    batch, size = [], 0
    for sample in samples:
        batch.append(sample)
        size += sum(own + 1024 for _, _, own in sample.files.values())
        if size >= _BATCH_BYTES:
            yield batch
            batch, size = [], 0
    yield batch


def _read(work_file: Path, start: int) -> Iterator[Item]:
    with work_file.open("rb") as file:
        file.seek(start)
        records = pickle.load(file)
    return gathered(
        ((own, 0) if isinstance(own, tuple) else own for own in records), chunk_of_records, _BATCH_BYTES
    )


def _record(sample: _KeyFiles, is_tar: bool, decode: _Decode) -> _Record | Reject | Count:
    """An image stays a plain tuple, which is several times quicker to pickle than an `ImageFile`."""
    images = sorted(filter(lambda end: has_image_suffix(f".{end}"), sample.files), key=_rank)
    if not images:
        is_stray = len(sample.files) == 1 and not (is_tar and sample.files.keys() & _LABELS)
        return Count(OTHER_FILES) if is_stray else Reject(sample.where, "the sample has no image")
    record: dict[str, Any] = {_IMAGE: sample.files[images[0]]}
    record |= {end.rpartition(".")[0] or end: sample.files[end] for end in images[1:]}
    # The members of a JSON file give way to files of the same name.
    for end in sorted(sample.files.keys() - images, key=lambda end: (end.endswith("json"), end)):
        _, fetch, _ = sample.files[end]
        try:
            for column, value in _values(end, fetch(), is_tar, decode).items():
                record[f"{end}.{column}" if column in record else column] = value
        except (UnreadableError, DataError, ValueError, RecursionError) as error:
            reason = (
                f"it is not text in {error.encoding}" if isinstance(error, UnicodeDecodeError) else str(error)
            )
            return Reject(sample.where[:-1] + end, f"it cannot be read ({reason.rstrip('.')})")
    return sample.where, record


def _unzipped(data: bytes) -> bytes:
    stream = zlib.decompressobj(zlib.MAX_WBITS | 16)
    with suppress(zlib.error):
        content = stream.decompress(data, MAX_FILE_BYTES)
        if stream.eof and not stream.unused_data:
            return content
    raise UnreadableError("it is not one whole gzip stream of a usual size")


def _rank(ending: str) -> tuple[bool, bool, str]:
    """The row's own image has a plain ending, and beside a PNG it is the JPEG."""
    return "." in ending, not ending.endswith(("jpg", "jpeg")), ending


def _values(ending: str, data: bytes, is_tar: bool, decode: _Decode) -> Mapping[str, Any]:
    """The columns that one file gives. A pickle stays bytes, as does any other unknown kind."""
    name, _, kind = ending.rpartition(".")
    if kind == "gz" and name:
        return _values(name, _unzipped(data), is_tar, decode)
    if kind == "npy":
        return {name or kind: array_of(data, "the array")}
    if kind not in (*_TEXTS, *_LABELS, "json"):
        return {name or kind: data}
    text = decode(data)
    if kind in _LABELS:
        return {name or CLASS: int(text) if text.strip().removeprefix("-").isdecimal() else text.strip()}
    if kind in _TEXTS:
        # An editor ends a file with a line break, which is no part of its caption.
        return {name or _TEXTS[kind]: text if is_tar else text.removesuffix("\n").removesuffix("\r")}
    value = json.loads(text)
    return value if isinstance(value, dict) and not name else {name or kind: value}
