"""`mrtool.Labelme`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path

from mrtool.errors import Advice, DataError, UsageError
from mrtool.inputs.archives.detection import require_tree
from mrtool.inputs.trees import Tree, files_below, folder_of, shown_path, stem_of
from mrtool.pipeline.contract import Request
from mrtool.sources.vision.account import Scope
from mrtool.sources.vision.boxes.annotation_files import read_drawings
from mrtool.sources.vision.boxes.box_source import (
    OutlineSource,
    is_mask_picture,
    joined,
)
from mrtool.sources.vision.boxes.labelme_file import (
    NOT_LABELME,
    embedded_image,
    has_only_flags,
    is_json,
    parse_labelme,
)
from mrtool.sources.vision.drawings import Drawing
from mrtool.sources.vision.input_parts import by_part
from mrtool.sources.vision.planner import Parsed
from mrtool.sources.vision.resolver import images_of, require_some_image
from mrtool.sources.vision.sample import Entry, HeldFile, ImageFile, ImageSample, Samples, drawn
from mrtool.sources.vision.target import RowTarget
from mrtool.sources.vision.tree_sample import TreeSample


@dataclass(frozen=True)
class Labelme(OutlineSource):
    """A folder or an archive with a JSON file of shapes for each image, as LabelMe writes them."""

    def _parts(
        self, inputs: Mapping[str, Path], request: Request, target: RowTarget, found: Parsed
    ) -> Mapping[str, Samples]:
        return joined({name: self._read(path, request, target, found) for name, path in inputs.items()})

    def _read(self, path: Path, request: Request, target: RowTarget, found: Parsed) -> dict[str, Samples]:
        if is_json(path.name) and path.is_file():
            raise UsageError(
                f"{path} is the file of one image.", Advice("To convert its folder", None, [path.parent])
            )
        tree = require_tree(path, request)
        images = require_tree(Path(self.images), request) if self.images else None
        names = list(filter(is_json, files_below(tree)))
        parse = partial(parse_labelme, outlines=target.outlines)
        by_folder: dict[str, dict[str, Drawing | str]] = {}
        for name, drawing in zip(names, read_drawings(request, tree, names, parse)):
            if drawing != NOT_LABELME:
                by_folder.setdefault(folder_of(name), {})[name] = drawing
        if not by_folder:
            raise DataError(f"{path} holds no JSON file with shapes, as LabelMe saves one beside each image.")
        parts = {}
        for part, folders in by_part(tree, list(by_folder)).items():
            entries = [
                entry for folder in folders for entry in _entries(tree, folder, by_folder[folder], images)
            ]
            parts[part] = samples = Samples.of(images or tree, entries, tree.inputs(names))
            require_some_image(samples)
        if not any(samples.tally.boxes for samples in parts.values()) and has_only_flags(TreeSample(tree)):
            way = Advice("To take the flag of each image as its class", "Images", schema=None)
            raise DataError(f"The files in {path} have flags, but no shapes.", way)
        found.scopes.append(Scope(tree, "", list(chain.from_iterable(by_folder.values())), is_mask_picture))
        return parts


def _entries(
    tree: Tree, folder: str, drawings: Mapping[str, Drawing | str], given: Tree | None
) -> Iterator[Entry]:
    stated = {
        stem_of(name): own.file_name if isinstance(own, Drawing) else "" for name, own in drawings.items()
    }
    resolver, images = images_of(tree, folder, stated, given)
    for name, drawing in drawings.items():
        origin, image = shown_path(tree, name), images[stem_of(name)]
        if isinstance(drawing, Drawing) and drawing.holds_image and not resolver.has(image.name):
            held = HeldFile(partial(embedded_image, tree.fetch(name)), tree.size_of(name) or 0)
            file = ImageFile(name, tree.readable(name.removeprefix(folder)), held)
            yield ImageSample(
                file, origin, drawing=drawing, counts={"images taken from inside their JSON file": 1}
            )
        else:
            yield drawn(image, origin, drawing)
