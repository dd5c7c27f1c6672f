"""`mrtool.Labelme`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from mrtool.errors import Advice, DataError, UsageError
from mrtool.inputs.archives.detection import require_tree
from mrtool.inputs.trees import Tree, files_below, folder_of, stem_of
from mrtool.pipeline.contract import Request
from mrtool.sources.boxes.annotation_files import read_drawings
from mrtool.sources.boxes.annotations import UNANNOTATED, Annotations
from mrtool.sources.boxes.box_plan import BoxPlanner
from mrtool.sources.boxes.box_source import OutlineSource
from mrtool.sources.boxes.drawings import Drawing
from mrtool.sources.boxes.labelme_file import NOT_LABELME, WithEmbeddedImages, is_json, parse_labelme
from mrtool.sources.boxes.places import ImageFolder, stated_folder
from mrtool.sources.images.list_places import require_some_file
from mrtool.sources.input_parts import by_part


@dataclass(frozen=True)
class Labelme(OutlineSource):
    """A folder or an archive with a JSON file of shapes for each image, as LabelMe writes them."""

    def _read(self, path: Path, request: Request, planner: BoxPlanner) -> Mapping[str, Annotations]:
        if is_json(path.name) and path.is_file():
            raise UsageError(
                f"{path} is the file of one image.", Advice("To convert its folder", None, [path.parent])
            )
        tree = require_tree(path, request)
        images = require_tree(Path(self.images), request) if self.images else None
        names = list(filter(is_json, files_below(tree)))
        parse = partial(parse_labelme, keeps_outlines=planner.draws_masks)
        found: dict[str, dict[str, Drawing | str]] = {}
        for name, drawing in zip(names, read_drawings(request, tree, names, parse)):
            if drawing != NOT_LABELME:
                found.setdefault(folder_of(name), {})[name] = drawing
        if not found:
            raise DataError(f"{path} holds no JSON file with shapes, as LabelMe saves one beside each image.")
        parts = {}
        for part_name, folders in by_part(tree, list(found)).items():
            parts[part_name] = part = Annotations(
                WithEmbeddedImages(images or tree, tree), tree.inputs(names)
            )
            if planner.draws_masks:
                part.keep_outlines()
            for folder in folders:
                _add_folder(part, tree, folder, found[folder], images)
            require_some_file(part.tree, part.named_images(), "--images")
        part.counts["JSON files left out that have no shapes"] = len(names) - sum(map(len, found.values()))
        return parts


def _add_folder(
    part: Annotations, tree: Tree, folder: str, drawings: Mapping[str, Drawing | str], given: Tree | None
) -> None:
    stated = next((drawing.file_name for drawing in drawings.values() if isinstance(drawing, Drawing)), "")
    images = ImageFolder(tree, folder, given, stated_folder(tree, folder, stated))
    for name, drawing in drawings.items():
        image = images.image_of(stem_of(name), drawing.file_name if isinstance(drawing, Drawing) else "")
        if isinstance(drawing, Drawing) and drawing.holds_image and images.tree.size_of(image) is None:
            part.counts["images taken from inside their JSON file"] += 1
            part.add(name, str(tree.path / name), drawing, folder)
        else:
            part.add(image, str(tree.path / name), drawing, images.name)
    part.counts[UNANNOTATED] += images.unannotated()
