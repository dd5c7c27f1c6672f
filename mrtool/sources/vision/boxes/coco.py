"""`mrtool.Coco`."""

from __future__ import annotations

import fnmatch
import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from mrtool._util.display import brief, listed
from mrtool._util.files import PathLike
from mrtool._util.walk import distinct_matches, without_repeats
from mrtool._util.work_table import WorkTable
from mrtool.dataset.classes import WHOLE_NUMBER
from mrtool.errors import Advice, DataError, UsageError
from mrtool.inputs.archives.detection import has_archive_suffix, require_tree
from mrtool.inputs.formats.json_stream import array_items
from mrtool.inputs.trees import Tree
from mrtool.model.chunks import Count, Reject
from mrtool.pipeline.contract import Plan, Request
from mrtool.sources.vision.account import Scope
from mrtool.sources.vision.boxes.box_source import is_mask_picture, spare_copies
from mrtool.sources.vision.drawings import (
    CROWDS,
    KEYPOINTS,
    BadAnnotationError,
    Drawing,
    Outline,
    checked_segmentation,
    corners_of,
    four_numbers,
    stated_size,
)
from mrtool.sources.vision.input_parts import named_apart
from mrtool.sources.vision.options import BoxOptions, Inputs
from mrtool.sources.vision.planner import Parsed, Planner
from mrtool.sources.vision.resolver import Resolver, find_annotated, folders_of, inner_name, with_slashes
from mrtool.sources.vision.sample import Entry, ImageSample, Samples, drawn
from mrtool.sources.vision.target import box_target

# Each is a folder and a name, and the first that matches anything is taken.
_USUAL_PLACES = (
    ("annotations", "instances_*.json"), ("", "instances_*.json"), ("*", "_annotations.coco.json"),
    ("annotations", "*.json"), ("", "*.json"),
)  # fmt: skip
_OTHER_TASKS = re.compile(r"(^|/)(captions|person_keypoints|panoptic|stuff|image_info)_[^/]*\.json$")
_NOT_THE_PART = re.compile(r"^instances_|_?annotations?|(\.coco)?\.json(\.\w+)?$", re.IGNORECASE)
_TreeAt = Callable[[Path], Tree]
_MASKS_LEFT_OUT = "masks left out (--schema mask-rcnn stores them)"


@dataclass(frozen=True)
class Coco(BoxOptions, Inputs):
    """Files of COCO annotations, each of which becomes a part, or a folder that holds them."""

    images: PathLike | None = None
    """The folder or archive of the images, if they are not in a usual place."""
    skip_crowds: bool = False
    encoding: str | None = None
    evaluation: bool = False
    """Make the set as the trainer's own script makes the one that it is scored on."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.evaluation and self.skip_crowds:
            raise UsageError("--evaluation treats crowds as the trainer does. Leave out --skip-crowds.")

    def plan(self, request: Request) -> Plan:
        target, inputs = box_target(self, request, has_outlines=True), distinct_matches(self.paths)
        tree_at = cache(partial(require_tree, workspace=request))
        paths = (file for path in inputs for file in _annotation_files(path, tree_at))
        files = named_apart(request.exclusion.among(without_repeats(paths)), _part_name)
        request.watch(files.values())
        given = tree_at(Path(self.images)) if self.images else None
        parts, classes, notes = {}, [], []
        for name, path in files.items():
            file = _CocoFile(path, self.encoding, self.skip_crowds, bool(target.outlines))
            resolver = _find_images(tree_at, path, given, list(file.file_names()))
            parts[name] = [file.samples(resolver)]
            classes += file.classes
            if shared := [name for name, count in Counter(file.classes).items() if count > 1]:
                notes.append(f"Categories of one name become one class: {listed(map(repr, shared))}.")
        read = [path.absolute().as_posix() for path in files.values()]
        scopes = [Scope(tree_at(path), "", read, _holds_no_boxes) for path in inputs if path.is_dir()]
        found = Parsed(parts, scopes, notes=notes, classes=classes)
        spare_copies(found)
        return Planner(self, request, target, found).plan()


def _holds_no_boxes(name: str) -> bool:
    return is_mask_picture(name) or bool(_OTHER_TASKS.search(name))


def _annotation_files(path: Path, tree_at: _TreeAt) -> list[Path]:
    if not path.exists():
        raise DataError(
            f"{path} does not exist. Give a JSON file of COCO annotations, or the dataset's folder."
        )
    if not path.is_dir():
        if not path.is_file() or has_archive_suffix(path.name):
            raise DataError(f"{path} is not a JSON file. Unpack the annotations; the images may stay packed.")
        return [path]
    tree = tree_at(path)
    for folder, pattern in _USUAL_PLACES:
        folders = (
            [f"{name}/" for name in fnmatch.filter(tree.listing("").folders, folder)] if folder else [""]
        )
        if files := [
            path / own / name for own in folders for name in fnmatch.filter(tree.listing(own).files, pattern)
        ]:
            return files
    raise DataError(f"{path} has no annotations, such as annotations/instances_val2017.json. Name the file.")


def _part_name(path: Path) -> str:
    return _NOT_THE_PART.sub("", path.name).strip("-_. ") or path.absolute().parent.name


def _find_images(tree_at: _TreeAt, path: Path, given: Tree | None, names: Sequence[str]) -> Resolver:
    part = _part_name(path)
    # The part's own folder comes first, since train and val may both have a 1.jpg.
    own = (f"{part}/", f"images/{part}/", f"{part}/images/", "")
    for tree in [given] if given else map(tree_at, _usual_roots(path, part)):
        others = folders_of(given) if given else ("images/", "data/", "JPEGImages/")
        if found := find_annotated(tree, names, own, others, f"{part}/{path.name}", bool(given)):
            return found
        if not names:
            return Resolver(tree)
    place = f"in {given.path}" if given else "in the usual places"
    raise DataError(
        f"The images of {path}, such as {names[0]}, are not {place}. Name their folder or archive with --images."
    )


def _usual_roots(path: Path, part: str) -> Iterator[Path]:
    above = path.parent.parent if path.parent.name not in ("", "..") else path.parent / ".."
    return filter(Path.exists, (path.parent, above, path.parent / f"{part}.zip", above / f"{part}.zip"))


class _CocoFile:
    """COCO lists boxes in no order, so all are held. Outlines are most of a file, and wait on the disk."""

    def __init__(self, path: Path, encoding: str | None, skip_crowds: bool, keeps_outlines: bool) -> None:
        self.path, self._skip_crowds = path, skip_crowds
        self._outlines = (
            WorkTable("CREATE TABLE outlines (id INTEGER PRIMARY KEY, json)") if keeps_outlines else None
        )
        self._rows: dict[int | str, list[int]] = {}
        """The rows of each image in the table of outlines."""
        self._drawings: dict[int | str, Drawing] = {}
        self._images: dict[int | str, None] = {}
        self._cut_paths: dict[str, str] = {}
        self._faults: dict[int | str, str] = {}
        self._names: dict[int | str, str] = {}
        self._counts: Counter[str] = Counter()
        self._boxes = 0
        adders = {"images": self._add_image, "annotations": self._add_box, "categories": self._add_category}
        for key, item in array_items(path, encoding):
            if isinstance(key, str) and key in adders:
                if not isinstance(item, dict):
                    raise DataError(f"{path} has {brief(item)} among its {key}, where COCO has objects.")
                adders[key](item)
        if not self._images or not self._names:
            raise DataError(f"{path} lists no {'categories' if self._images else 'images'}. Is it COCO?")
        self.classes = [
            self._names[key] for key in sorted(self._names, key=lambda key: (isinstance(key, str), key))
        ]
        self._name_classes()

    def file_names(self) -> Iterator[str]:
        return filter(None, (self._drawings[key].file_name for key in self._images))

    def samples(self, images: Resolver) -> Samples:
        entries = list(self._entries(images))
        return Samples(images.tree, partial(self._with_outlines, entries), [self.path], entries.__iter__)

    def _entries(self, images: Resolver) -> Iterator[Entry]:
        yield from (Count(name, amount) for name, amount in self._counts.items())
        for key in self._images:
            drawing = self._drawings[key]
            yield drawn(
                images.file(drawing.file_name), f"{self.path}, image {key}", self._faults.get(key, drawing)
            )
        for key in self._drawings:
            if key not in self._images:
                yield Reject(f"{self.path}, image {key}", "it has annotations, but is not among the images")

    def _with_outlines(self, entries: Iterable[Entry]) -> Iterator[Entry]:
        query = "SELECT json FROM outlines WHERE id = ?"
        for entry in entries:
            if self._outlines and isinstance(entry, ImageSample) and (drawing := entry.drawing):
                rows = self._rows.get("" if drawing.id is None else drawing.id, ())
                outlines: list[Outline] = [
                    text for row in rows for (text,) in self._outlines.rows(query, row)
                ]
                entry = entry._replace(drawing=replace(drawing, outlines=outlines))
            yield entry

    def _drawing(self, key: int | str) -> Drawing:
        return self._drawings.get(key) or self._drawings.setdefault(key, Drawing(id=key))

    def _add_image(self, item: Mapping[str, Any]) -> None:
        key, given = self._id(item, "id", "an image"), item.get("file_name")
        if key in self._images:
            raise DataError(f"{self.path} has two images with the id {key}. Give each its own.")
        self._images[key], drawing = None, self._drawing(key)
        path = with_slashes(given) if isinstance(given, str) else ""
        drawing.file_name = inner_name(path)
        if (
            path != drawing.file_name
            and (other := self._cut_paths.setdefault(drawing.file_name, path)) != path
        ):
            raise DataError(
                f"In {self.path}, both {other} and {path} would be {drawing.file_name}. Let each path start in the "
                "folder of the images."
            )
        drawing.size = stated_size(item.get("width"), item.get("height"))
        if not drawing.file_name:
            self._faults[key] = "it has no file_name"

    def _add_box(self, item: Mapping[str, Any]) -> None:
        key = self._id(item, "image_id", "an annotation")
        if "caption" in item and "bbox" not in item:
            way = Advice("To convert the images with their captions", "Images", [self.path], schema=None)
            raise DataError(f"{self.path} holds captions. For boxes, give the instances file.", way)
        if "segments_info" in item:
            raise DataError(f"{self.path} holds panoptic masks. Give the instances file.")
        drawing, is_crowd = self._drawing(key), item.get("iscrowd") in (1, "1")
        if is_crowd and self._skip_crowds:
            self._counts[CROWDS] += 1
            return
        try:
            # The categories may come later in the file, so a box has the id of its own until the end.
            category = str(self._id(item, "category_id", "an annotation"))
            drawing.add_box(category, corners_of(four_numbers(item.get("bbox")), "xywh"), is_crowd)
            self._keep_outline(key, item.get("segmentation"))
        except BadAnnotationError as error:
            self._faults.setdefault(key, f"in annotation {brief(item.get('id'))}, {error}")
        if item.get("keypoints"):
            self._counts[KEYPOINTS] += 1

    def _keep_outline(self, image: int | str, segmentation: Any) -> None:
        if self._outlines:
            text = json.dumps(checked_segmentation(segmentation))
            self._boxes += 1
            self._outlines.change("INSERT INTO outlines VALUES (?, ?)", self._boxes, text)
            self._rows.setdefault(image, []).append(self._boxes)
        elif segmentation:
            self._counts[_MASKS_LEFT_OUT] += 1

    def _add_category(self, item: Mapping[str, Any]) -> None:
        key = self._id(item, "id", "a category")
        name = str(item.get("name") or key).strip()
        if self._names.setdefault(key, name) != name:
            raise DataError(f"{self.path} has two categories with the id {key}. Give each its own.")

    def _name_classes(self) -> None:
        names = {str(key): name for key, name in self._names.items()}
        for key, drawing in self._drawings.items():
            if unknown := [id for id in drawing.names if id not in names]:
                self._faults.setdefault(
                    key, f"a box has the category {unknown[0]}, which the file does not list"
                )
            else:
                drawing.names = [names[id] for id in drawing.names]

    def _id(self, item: Mapping[str, Any], name: str, what: str) -> int | str:
        """Some tools write the same id as 7 in one place and as "7" or 7.0 in another."""
        value = item.get(name)
        if type(value) is int:
            return value
        if isinstance(value, str):
            return int(value) if WHOLE_NUMBER.fullmatch(value) else value
        if isinstance(value, int) or (isinstance(value, float) and value.is_integer()):
            return int(value)
        raise DataError(f"{self.path} has {what} with no usable {name}: {brief(item)}. Fix it there.")
