"""`mrtool.Coco`."""

from __future__ import annotations

import fnmatch
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

from mrtool._util.display import listed
from mrtool._util.files import PathLike
from mrtool._util.walk import distinct_matches, without_repeats
from mrtool.errors import DataError, UsageError
from mrtool.inputs.archives.detection import has_archive_suffix, require_tree
from mrtool.inputs.trees import Tree
from mrtool.pipeline.contract import Plan, Request
from mrtool.sources.vision.account import Scope
from mrtool.sources.vision.boxes.box_source import is_mask_picture
from mrtool.sources.vision.boxes.coco_file import CocoFile
from mrtool.sources.vision.boxes.copies import spare_copies
from mrtool.sources.vision.input_parts import named_apart
from mrtool.sources.vision.options import BoxOptions, Inputs
from mrtool.sources.vision.planner import Parsed, Planner
from mrtool.sources.vision.resolver import Resolver, find_annotated, folders_of
from mrtool.sources.vision.target import box_target

# Each is a folder and a name, and the first that matches anything is taken.
_USUAL_PLACES = (
    ("annotations", "instances_*.json"), ("", "instances_*.json"), ("*", "_annotations.coco.json"),
    ("annotations", "*.json"), ("", "*.json"),
)  # fmt: skip
_OTHER_TASKS = re.compile(r"(^|/)(captions|person_keypoints|panoptic|stuff|image_info)_[^/]*\.json$")
_NOT_THE_PART = re.compile(r"^instances_|_?annotations?|(\.coco)?\.json(\.\w+)?$", re.IGNORECASE)
_TreeAt = Callable[[Path], Tree]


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
            file = CocoFile(path, self.encoding, self.skip_crowds, bool(target.outlines))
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
        if found := find_annotated(tree, names, own, others, f"{part}/{path.name}"):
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
