"""Labels that lie among the images of a folder or an archive: in lists, or in a small file beside each image."""

from __future__ import annotations

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Union

import xxhash

from mrtool._util.files import kind_of
from mrtool._util.text import ShortTexts
from mrtool.checks.class_doubts import doubt_about_folders
from mrtool.errors import DataError, MrtoolError
from mrtool.inputs.trees import Folder, Tree, content_of, folder_of, has_image_suffix, last_name, walk
from mrtool.inputs.workspace import Workspace
from mrtool.model.parts import are_parts, is_held_out
from mrtool.pipeline.contract import WHOLE, Request
from mrtool.sources.vision.account import ABOUT_THE_DATA, Scope
from mrtool.sources.vision.boxes.labelme_file import flags_in
from mrtool.sources.vision.images.folders import ClassFolders
from mrtool.sources.vision.images.lists import ImageList, ListLines, ListOptions
from mrtool.sources.vision.input_parts import input_name
from mrtool.sources.vision.resolver import Resolver
from mrtool.sources.vision.tree_sample import TreeSample

Group = Union[ClassFolders, ListLines]

_KINDS = (".csv", ".txt", ".tsv", ".jsonl", ".json", ".xlsx", ".lst", ".list", ".parquet")
_MOST_OPENED = 12
LABEL_KINDS = (".txt", ".cls")
FLAGS = ".json"
"""LabelMe gives a whole image its class as a flag in such a file."""
_FILES_JUDGED = 200


class LabelTexts:
    """The files of one suffix in a tree. They are too short to tell their encoding one by one."""

    def __init__(self, sample: TreeSample, kind: str, encoding: str | None = None) -> None:
        self._tree, self._kind = sample.tree, kind
        contents = map(sample.content, islice(sample.files(kind), _FILES_JUDGED))
        self._encoding = encoding
        self._texts = ShortTexts.of(() if encoding else contents, f"The {kind} files in {self._tree.path}")

    def label(self, name: str, image: str) -> str:
        """The text of a file, without the image's name that some put first. Several lines are several labels."""
        try:
            text = self._texts.decode(content_of(self._tree, name), self._encoding)
        except UnicodeError:
            raise DataError(
                f"{self._tree.path / name} is not text in {self._encoding or 'UTF-8 or GBK'}. Save it as UTF-8."
            ) from None
        if self._kind == FLAGS:
            return ";".join(flags_in(text) or ())
        own_name = re.escape(last_name(self._tree.readable(image)))
        lines = re.sub(rf"^\s*{own_name}[\s,;]+", "", text).splitlines()
        return ";".join(filter(None, map(str.strip, lines)))

    def write_list(self, path: Path) -> None:
        """Write each image that has a label as a line of JSON."""
        with path.open("w", encoding="ascii") as file:
            for name, image in self._pairs():
                if label := self.label(name, image):
                    print(json.dumps({"path": image, "label": label}), file=file)

    def names(self) -> Iterator[str]:
        return (name for name, _ in self._pairs())

    def _pairs(self) -> Iterator[tuple[str, str]]:
        for folder, listing in walk(self._tree, ""):
            texts = {name.rpartition(".")[0]: name for name in listing.files if kind_of(name) == self._kind}
            for image in filter(has_image_suffix, listing.files):
                if name := texts.get(image.rpartition(".")[0]) or texts.get(image):
                    yield folder + name, folder + image


class FolderInput:
    """One folder or archive with its parts, and the lists in it."""

    def __init__(self, sample: TreeSample, parts: Mapping[str, ClassFolders], request: Request) -> None:
        self.sample, self.tree, self.parts, self._request = sample, sample.tree, parts, request
        self.scope = Scope(self.tree)

    def name_of(self, given: str) -> str | None:
        """A file's name in the tree, from that name or from its whole path. A suffix stands for itself."""
        if given in (*LABEL_KINDS, FLAGS):
            return given if next(self.sample.files(given), None) else None
        names = [Path(given)]
        with suppress(ValueError):
            names.insert(0, Path(given).absolute().relative_to(self.tree.path.absolute()))
        inner = (name.as_posix() for name in names if not name.is_absolute())
        return next((name for name in inner if self.tree.size_of(name) is not None), None)

    def labelled_by(self, names: Sequence[str], options: ListOptions) -> dict[str, list[Group]]:
        """The parts, with the rows of these lists in place of the folders whose images they name."""
        lists = [
            (self._gather if name in (*LABEL_KINDS, FLAGS) else self._open)(name, options) for name in names
        ]
        self.scope.read += (source.name for source in lists)
        homes = [(source, source.resolver) for source in lists]
        parts: dict[str, list[Group]] = defaultdict(list)
        for part, folder in self.parts.items():
            found = (
                ListLines(source, self._top_of(part), None if folder.is_flat else folder.top)
                for source, resolver in homes
                if part in self._parts_of(resolver)
            )
            groups = [group for group in found if group.tally.records]
            if not groups:
                parts[part].append(folder)
                continue
            stems = [input_name(group.source.path) for group in groups]
            for stem, group in zip(stems, groups):
                name = stem if len(groups) > 1 and are_parts(stems) else part
                for own, samples in ({name: group} if name else group.divided()).items():
                    parts[own].append(samples)
        return parts

    def unread_lists(self, encoding: str | None) -> dict[str, list[ImageList]]:
        """For each part, the lists with labels that its folders do not give."""
        adding: dict[str, list[ImageList]] = defaultdict(list)
        agreeing: dict[str, list[ImageList]] = defaultdict(list)
        for name in islice(self._candidates(), _MOST_OPENED):
            try:
                source = self._open(name, ListOptions(encoding=encoding))
            except MrtoolError:
                continue
            for part in self._parts_of(source.found):
                labels = self._labels_by_folder(source, self.parts[part])
                # A list of held-out images divides a folder that has no parts of its own.
                if labels and not (part == WHOLE and is_held_out(last_name(name))):
                    self.scope.read.append(name)
                if labels and (source.columns.candidates or any(labels.values())):
                    is_adding = _adds_labels(source, self.parts[part], labels)
                    (adding if is_adding else agreeing)[part].append(source)
        # Numbers in the list of one part mean nothing beside the names of another part's folders.
        added = [label for lists in adding.values() for source in lists for _, label in source.pairs]
        return (
            {**agreeing, **adding}
            if added and all(label and label.isdecimal() for label in added)
            else adding
        )

    def _candidates(self) -> Iterator[str]:
        """Of many files of one kind in a folder, each belongs to one image."""
        names = [name for name in self.sample.files(*_KINDS) if not ABOUT_THE_DATA.search(last_name(name))]
        kinds = [(folder_of(name), kind_of(name)) for name in names]
        counts = Counter(kinds)
        return (name for name, kind in zip(names, kinds) if counts[kind] <= _MOST_OPENED)

    def _open(self, name: str, options: ListOptions) -> ImageList:
        path = readable_path(self.tree, name, self._request)
        return ImageList(path, self.sample, name, options, self._request, shown=self.tree.path / name)

    def _gather(self, kind: str, options: ListOptions) -> ImageList:
        """One list, made of the file of this suffix beside each image."""
        shown = self.tree.path / f"*{kind}"
        path = _scratch_file(self._request, shown, ".jsonl")
        texts = LabelTexts(self.sample, kind, options.encoding)
        texts.write_list(path)
        self.scope.read += texts.names()
        source = ImageList(
            path, self.sample, "", ListOptions(is_flat=options.is_flat), self._request, shown=shown
        )
        source.files = self.tree.inputs(texts.names())
        return source

    def _top_of(self, part: str) -> str:
        return self.parts[part].top if len(self.parts) > 1 else ""

    def _parts_of(self, resolver: Resolver | None) -> list[str]:
        """The parts that a list may have rows of. Paths that start above the parts may lead into any."""
        folders = (resolver.home, *resolver.further) if resolver else ()
        tops = {part: self._top_of(part) for part in self.parts}
        return [
            part for part, top in tops.items() if any(f.startswith(top) or top.startswith(f) for f in folders)
        ]

    def _labels_by_folder(self, source: ImageList, part: ClassFolders) -> dict[str, set[str]]:
        """The labels that the first rows of a list give to the images in each top folder of a part."""
        assert source.found
        found: dict[str, set[str]] = defaultdict(set)
        for path, label in source.pairs:
            name = source.found.file(path).name
            if name.startswith(part.top):
                found[name[len(part.top) :].partition("/")[0]].update(filter(None, [label]))
        return found


def _adds_labels(source: ImageList, part: ClassFolders, by_folder: Mapping[str, set[str]]) -> bool:
    """Whether the folders give no classes, or the list has several labels for the images of one folder."""
    if (
        source.parts.name
        or sum(map(bool, part.rows.values())) < 2
        or doubt_about_folders(part.rows, part.inner_folders)
    ):
        return True
    # A list of bare names may repeat the folders, in the first of which its images were then found.
    is_bare = source.found and source.found.home.removeprefix(part.top).rstrip("/") in part.rows
    if is_bare and part.rows.keys() >= set().union(*by_folder.values()):
        return False
    is_in_a_class = source.name.startswith(part.top) and "/" in source.name[len(part.top) :]
    is_sure = source.columns.are_named_labels or (source.columns.is_text and not is_in_a_class)
    return is_sure and any(len(labels) > 1 for labels in by_folder.values())


def readable_path(tree: Tree, name: str, workspace: Workspace) -> Path:
    """The path of a list in a folder, or of a copy of one that lies in an archive."""
    path = tree.path / name
    if isinstance(tree, Folder):
        workspace.watch([path])
        return path
    copy = _scratch_file(workspace, path, kind_of(name) if kind_of(name) in _KINDS else "")
    copy.write_bytes(content_of(tree, name))
    return copy


def _scratch_file(workspace: Workspace, shown: Path, suffix: str) -> Path:
    return workspace.scratch_file(f"list-{xxhash.xxh3_64_hexdigest(ascii(shown).encode())}{suffix}")
