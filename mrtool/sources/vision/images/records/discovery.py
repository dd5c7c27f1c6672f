"""Telling which inputs hold records, and which part each of their files belongs to."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path

import xxhash

from mrtool._util.display import KIB
from mrtool._util.files import PathLike, kind_of
from mrtool.errors import Advice, DataError, UsageError
from mrtool.inputs.archives.contents import Archive
from mrtool.inputs.archives.detection import has_archive_suffix, require_tree
from mrtool.inputs.archives.tar_files import Tar
from mrtool.inputs.detection import format_by_name
from mrtool.inputs.file_parts import files_by_part
from mrtool.inputs.formats.json_stream import array_items
from mrtool.inputs.options import ReadOptions
from mrtool.inputs.reader import Reader
from mrtool.inputs.trees import Folder, files_below, has_image_suffix, stem_of, walk
from mrtool.inputs.workspace import Workspace
from mrtool.pipeline.contract import Request
from mrtool.sources.vision.account import Scope
from mrtool.sources.vision.images.folders import CLASSES_FILE
from mrtool.sources.vision.images.label_files import readable_path
from mrtool.sources.vision.images.lists import ImageList, ListOptions
from mrtool.sources.vision.images.other_formats import has_annotations
from mrtool.sources.vision.images.records.base import EmbeddedRecords, ImageRecords
from mrtool.sources.vision.images.records.samples import SampleRecords, by_key
from mrtool.sources.vision.tree_sample import Sampler, TreeSample

_METADATA = ("metadata.jsonl", "metadata.csv", "metadata.parquet")
_SIDE_FILES = (".cls", ".txt", ".json", ".npy", ".caption", ".gz")
_TABLES = ("parquet", "arrow")
_SAMPLED_IMAGES = 20
_END_BYTES = 64 * KIB


@dataclass(frozen=True)
class RecordFinder:
    sample_of: Sampler
    options: ListOptions
    root: PathLike | None
    request: Request
    is_asked: bool
    """Whether the user wants other columns, so that any list, and any file beside an image, is read for them."""
    is_laid_out: bool
    """Whether the user has said what the folders are, or which files have the labels."""
    scopes: list[Scope] = field(default_factory=list)
    """The folders in which lists or shards were found."""
    _numbers: Iterator[int] = field(default_factory=count)

    def parts(self, paths: Sequence[Path]) -> dict[str, list[ImageRecords]] | None:
        """The records of each part, or None if the inputs are images with classes alone."""
        found = list(self._records(paths))
        if not any(found):
            return None
        if not all(found):
            raise UsageError(f"{paths[found.index([])]} has no columns like the others. Convert it alone.")
        by_path = {records.path: records for some in found for records in some}
        parts = files_by_part(list(by_path), self.request.exclusion, are_asked=True)
        return {name: [by_path[path] for path in some] for name, some in parts.items()}

    def _records(self, paths: Sequence[Path]) -> Iterator[list[ImageRecords]]:
        are_shards = False
        for path in paths:
            # The first shard tells for the rest, each of which is then listed only once.
            if are_shards and has_archive_suffix(path.name):
                yield [self._samples(TreeSample(require_tree(path, self.request)))]
            elif sample := self.sample_of(path):
                yield (found := self._of_tree(sample))
                are_shards = any(isinstance(records, SampleRecords) for records in found)
            else:
                yield self._of_file(path)

    def _of_file(self, path: Path) -> list[ImageRecords]:
        is_metadata = path.name in _METADATA
        if copy := _captions_as_list(path, self.options.encoding, self.request):
            sample = TreeSample(require_tree(Path(self.root or _home_of(path)), self.request))
            source = ImageList(copy, sample, path.name, self._list_options, self.request, shown=path)
            source.files = [path]
            return [source]
        if format_by_name(path) in _TABLES:
            tree = require_tree(Path(self.root or path.parent), self.request)
            reader = Reader(path, default="csv", watch=self.request.watch)
            if (embedded := EmbeddedRecords(reader, tree, self.options.path_column, self.request)).images:
                return [embedded]
        if not (self.is_asked or is_metadata):
            return []
        return [ImageList.given(path, self.root, self._list_options, self.request)]

    def _of_tree(self, sample: TreeSample) -> list[ImageRecords]:
        if self.is_laid_out and sample.images and not self.is_asked:
            return []
        scope = Scope(sample.tree)
        if lists := list(self._metadata(sample, scope)):
            self.scopes.append(scope)
            return lists
        if not sample.images and isinstance(sample.tree, Folder):
            return self._of_shards(sample)
        if self.is_asked or isinstance(sample.tree, Tar):
            return [self._samples(sample)] if _has_side_files(sample, self.is_asked) else []
        return []

    def _metadata(self, sample: TreeSample, scope: Scope) -> Iterator[ImageRecords]:
        """Hugging Face's image folders have these lists. One that `export` wrote has its classes beside it."""
        names = [name for name in sample.files(".jsonl", ".csv", ".parquet") if Path(name).name in _METADATA]
        if not names or (not self.is_asked and any(n.endswith(CLASSES_FILE) for n in sample.files(".json"))):
            return
        for folder, listing in walk(sample.tree, ""):
            for name in (folder + name for name in listing.files if name in _METADATA):
                path = readable_path(sample.tree, name, self.request)
                reader = Reader(path, ReadOptions(encoding=self.options.encoding), default="csv")
                if column := _path_column(reader):
                    options = replace(self._list_options, path_column=self.options.path_column or column)
                    scope.read.append(name)
                    yield ImageList(path, sample, name, options, self.request, sample.tree.path / name)

    def _of_shards(self, sample: TreeSample) -> list[ImageRecords]:
        """A folder that has no images may have tables or tars of them."""
        top = sample.tree.path
        files = [top / name for name in files_below(sample.tree)]
        paths = [path for path in files if has_archive_suffix(path.name) and kind_of(path.name) != ".zip"]
        # img2dataset writes a table of metadata and a file of statistics beside each tar.
        stems = {path.name.partition(".")[0] for path in paths}
        tables = [path for path in files if format_by_name(path) in _TABLES and path.stem not in stems]
        if tables:
            paths = [
                path
                for path in Reader(top, default="csv", exclusion=sample.tree.exclusion).paths
                if format_by_name(path) in _TABLES
            ]
        found = self._records(paths)
        if not (first := next(found, [])):
            return []
        read = [path.absolute().as_posix() for path in paths]
        self.scopes.append(
            Scope(sample.tree, "", read, lambda name: stem_of(name).removesuffix("_stats") in stems)
        )
        return [*first, *(records for some in found for records in some)]

    def _samples(self, sample: TreeSample) -> SampleRecords:
        if isinstance(tree := sample.tree, Archive) and tree.repeated and not self.request.skip_errors:
            raise DataError(
                f"{tree.path} has several files named {tree.repeated}, as when shards are joined. Give the shards "
                "themselves, since one name can stand for only one sample.",
                Advice("To keep only the last of each name", on_error="skip"),
            )
        work_file = self.request.scratch_file(f"samples-{next(self._numbers)}")
        return SampleRecords(sample.tree, work_file, ReadOptions(encoding=self.options.encoding).encoding)

    @property
    def _list_options(self) -> ListOptions:
        return replace(self.options, label_column=None, is_flat=True, as_written=True)


def _home_of(captions: Path) -> Path:
    """COCO has its images beside the folder of its annotations."""
    return (
        captions.absolute().parent.parent
        if captions.absolute().parent.name == "annotations"
        else captions.parent
    )


def _path_column(metadata: Reader) -> str | None:
    """Hugging Face names it like `file_name`. Beside that, `export` writes where it has put each `image`."""
    columns = [name for name in metadata.columns if name.endswith("file_name")]
    if columns and any(
        has_image_suffix(str(value)) for value in metadata.first_records()[:1].values("image")
    ):
        return "image"
    return "file_name" if "file_name" in columns else next(iter(columns), None)


def _has_side_files(sample: TreeSample, is_asked: bool) -> bool:
    """Whether most images have a file of their name. Boxes in such files are for other commands."""
    in_tar, images = isinstance(sample.tree, Tar), sample.image_names[:_SAMPLED_IMAGES]
    names = [*images, *(name for kind in _SIDE_FILES for name in sample.files(kind))]
    keys = {name: key for key, own in by_key(names, in_tar=in_tar).items() for name in own}
    beside = {key for name, key in keys.items() if not has_image_suffix(name)}
    having = sum(
        keys[name] in beside or any(sample.tree.size_of(keys[name] + end) is not None for end in _SIDE_FILES)
        for name in images
    )
    is_found = 2 * having > len(images) or (
        in_tar and _are_samples_of_several(images, [keys[n] for n in images])
    )
    return is_found and (is_asked or not has_annotations(sample))


def _are_samples_of_several(images: Sequence[str], keys: Sequence[str]) -> bool:
    """Whether keys share words as in `1.left.jpg` and `1.right.jpg`. The dots in `cat.1.jpg` mean nothing."""
    endings = {name[len(key) :] for name, key in zip(images, keys)}
    are_words = all(ending[1:2].isalpha() for ending in endings)
    return are_words and 0 < 2 * max(len(set(keys)), len(endings)) <= len(images)


def _captions_as_list(path: Path, encoding: str | None, workspace: Workspace) -> Path | None:
    """A work file with the columns `path` and `text`, if `path` is such a file."""
    if kind_of(path.name) != ".json" or not _has_captions(path):
        return None
    workspace.watch([path])
    images = (item for key, item in array_items(path, encoding) if key == "images" and isinstance(item, dict))
    names = {str(item.get("id")): item.get("file_name") for item in images}
    if not names:
        return None
    copy = workspace.scratch_file(f"captions-{xxhash.xxh3_64_hexdigest(ascii(path).encode())}.jsonl")
    with copy.open("w", encoding="ascii") as file:
        for key, item in array_items(path, encoding):
            if key == "annotations" and isinstance(item, dict):
                row = {"path": names.get(str(item.get("image_id"))), "text": item.get("caption")}
                print(json.dumps(row), file=file)
    return copy


def _has_captions(path: Path) -> bool:
    """The annotations come first or last, so the two ends of a file tell."""
    with path.open("rb") as file:
        ends = file.read(_END_BYTES)
        file.seek(max(0, path.stat().st_size - _END_BYTES))
        ends += file.read()
    is_coco = b'"image_id"' in ends and (b'"images"' in ends or b'"annotations"' in ends)
    return is_coco and b'"caption"' in ends and b'"bbox"' not in ends
