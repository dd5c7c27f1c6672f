"""`mrtool.Coco`."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from mrtool._util.files import PathLike
from mrtool._util.walk import Walker, distinct_matches, without_repeats
from mrtool.dataset.classes import ClassesLike
from mrtool.errors import DataError, UsageError
from mrtool.inputs.archives.detection import has_archive_suffix, require_tree
from mrtool.inputs.trees import Tree
from mrtool.media.image_check import MAX_PIXELS
from mrtool.pipeline.contract import Plan, Request
from mrtool.sources.boxes.box_plan import BoxChoices, BoxPlanner
from mrtool.sources.boxes.coco_file import read_coco
from mrtool.sources.input_parts import named_apart

# The first that matches anything is taken.
_USUAL_PLACES = (
    "annotations/instances_*.json", "instances_*.json", "*/_annotations.coco.json", "annotations/*.json", "*.json",
)  # fmt: skip
_NOT_THE_PART = re.compile(r"^instances_|_?annotations?|(\.coco)?\.json(\.\w+)?$", re.IGNORECASE)


@dataclass(frozen=True)
class Coco:
    """Files of COCO annotations, each of which becomes a part, or a folder that holds them."""

    paths: PathLike | Sequence[PathLike]
    images: PathLike | None = None
    """The folder or archive of the images, if they are not in a usual place."""
    classes: ClassesLike | None = None
    """The classes, in any form that `Images` takes. Boxes of other classes are left out."""
    trainer: str | None = None
    """The trainer whose order of coordinates a schema of one's own takes, such as `ssd`."""
    max_boxes: int | None = None
    overflow: str = "fail"
    skip_crowds: bool = False
    check: str = "decode"
    exif: str = "report"
    max_pixels: int = MAX_PIXELS
    encoding: str | None = None
    evaluation: bool = False
    """Make the set as the trainer's own script makes the one that it is scored on."""
    drop: str | Sequence[str] = ()
    """The classes whose boxes are left out."""

    def __post_init__(self) -> None:
        BoxChoices.of(self)
        if self.evaluation and self.skip_crowds:
            raise UsageError("--evaluation treats crowds as the trainer does. Leave out --skip-crowds.")

    def plan(self, request: Request) -> Plan:
        planner = BoxPlanner(BoxChoices.of(self), request)
        paths = (file for path in distinct_matches(self.paths) for file in _annotation_files(path))
        files = named_apart(request.exclusion.among(without_repeats(paths)), _part_name)
        request.watch(files.values())
        given = require_tree(Path(self.images), request) if self.images else None
        parts = {
            name: read_coco(
                path,
                self.encoding,
                self.skip_crowds,
                planner.draws_masks,
                partial(_find_images, request, path, given),
            )
            for name, path in files.items()
        }
        found = dict.fromkeys(name for part in parts.values() for name in part.classes)
        return planner.plan(parts, list(found))


def _annotation_files(path: Path) -> list[Path]:
    if not path.exists():
        raise DataError(
            f"{path} does not exist. Give a JSON file of COCO annotations, or the dataset's folder."
        )
    if not path.is_dir():
        if not path.is_file() or has_archive_suffix(path.name):
            raise DataError(f"{path} is not a JSON file. Unpack the annotations; the images may stay packed.")
        return [path]
    for pattern in _USUAL_PLACES:
        if files := Walker().matches(path, pattern):
            return files
    raise DataError(f"{path} has no annotations, such as annotations/instances_val2017.json. Name the file.")


def _part_name(path: Path) -> str:
    return _NOT_THE_PART.sub("", path.name).strip("-_. ") or path.absolute().parent.name


def _find_images(request: Request, path: Path, given: Tree | None, names: Sequence[str]) -> tuple[Tree, str]:
    part = _part_name(path)
    for tree in [given] if given else _usual_trees(request, path, part):
        wrappers = tree.listing("").folders if given else []
        tops = ["", *(f"{name}/" for name in wrappers if len(wrappers) == 1)]
        # The part's own folder comes first, since train and val may both have a 1.jpg.
        inner = (f"{part}/", f"images/{part}/", f"{part}/images/", "", "images/", "data/", "JPEGImages/")
        for folder in (top + name for top in tops for name in inner):
            if not names or any(tree.size_of(folder + name) is not None for name in names):
                return tree, folder
    place = f"in {given.path}" if given else "in the usual places"
    raise DataError(
        f"The images of {path}, such as {names[0]}, are not {place}. Name their folder or archive with --images."
    )


def _usual_trees(request: Request, path: Path, part: str) -> Iterator[Tree]:
    above = path.parent.parent if path.parent.name not in ("", "..") else path.parent / ".."
    for place in (path.parent, above, path.parent / f"{part}.zip", above / f"{part}.zip"):
        if place.exists():
            yield require_tree(place, request)
