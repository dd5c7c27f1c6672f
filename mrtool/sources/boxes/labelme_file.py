"""Reading the JSON file of one image in LabelMe's format."""

from __future__ import annotations

import base64
import json
import math
from collections.abc import Iterable
from functools import partial
from typing import Any

from mrtool._util.display import brief
from mrtool._util.files import PathLike
from mrtool._util.text import EncodingError, decode
from mrtool.inputs.trees import Fetch, Listing, Tree, UnreadableError
from mrtool.sources.boxes.drawings import NO_AREA, BadAnnotationError, Drawing, numbers, stated_size

NOT_LABELME = "it has no shapes"
_WITHOUT_AREA = ("point", "points", "line", "linestrip")
_POLYGONS = ("polygon", "oriented_rectangle", "rotation")


def is_json(name: str) -> bool:
    return name.lower().endswith(".json")


def parse_labelme(text: str, keeps_outlines: bool) -> Drawing:
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise BadAnnotationError(f"it is not valid JSON ({error})") from None
    if not (isinstance(document, dict) and isinstance(document.get("shapes"), list)):
        raise BadAnnotationError(NOT_LABELME)
    drawing = Drawing(
        str(document.get("imagePath") or ""),
        stated_size(document.get("imageWidth"), document.get("imageHeight")),
        holds_image=bool(document.get("imageData")),
        outlines=[] if keeps_outlines else None,
    )
    for name, kind, pieces in _objects(document["shapes"]):
        _add_object(drawing, name, kind, pieces)
    return drawing


def _objects(shapes: Iterable[Any]) -> Iterable[tuple[str, str, list[list[float]]]]:
    """The class, the kind and the pieces of each object. Polygons of one class and group are pieces of one object."""
    objects: dict[object, tuple[str, str, list[list[float]]]] = {}
    for place, shape in enumerate(shapes):
        name = (
            str(shape["label"]).strip() if isinstance(shape, dict) and shape.get("label") is not None else ""
        )
        if not name:
            raise BadAnnotationError(f"shape {place + 1} has no label")
        points, kind = shape.get("points"), str(shape.get("shape_type") or "polygon")
        if not (isinstance(points, list) and all(isinstance(p, list) and len(p) == 2 for p in points)):
            raise BadAnnotationError(f"shape {place + 1} has {brief(points)} where pairs of x and y belong")
        group = shape.get("group_id") if kind == "polygon" else None
        *_, pieces = objects.setdefault(place if group is None else (name, str(group)), (name, kind, []))
        pieces.append(numbers([value for point in points for value in point], f"shape {place + 1}"))
    return objects.values()


def _add_object(drawing: Drawing, name: str, kind: str, pieces: list[list[float]]) -> None:
    xs, ys = pieces[0][::2], pieces[0][1::2]
    if name == "__ignore__":
        drawing.remarks.append("shapes of the class __ignore__ left out")
    elif kind in _WITHOUT_AREA:
        drawing.remarks.append(NO_AREA)
    elif kind in _POLYGONS:
        drawing.add_polygons(name, pieces)
    elif kind == "circle" and len(xs) == 2:
        drawing.add_circle(name, xs[0], ys[0], math.hypot(xs[1] - xs[0], ys[1] - ys[0]))
    elif kind in ("rectangle", "mask") and len(xs) in (2, 4):
        # The corners come in the order in which they were drawn.
        drawing.add_box(name, (min(xs), min(ys), max(xs), max(ys)))
    else:
        raise BadAnnotationError(f"it has a {brief(kind)} of {len(xs)} points, which is no shape of LabelMe")


class WithEmbeddedImages:
    """A tree of images in which the name of a JSON file of `annotations` stands for the image inside it."""

    def __init__(self, images: Tree, annotations: Tree) -> None:
        self.path, self._images, self._annotations = images.path, images, annotations
        self.exclusion = images.exclusion

    def listing(self, folder: str) -> Listing:
        return self._images.listing(folder)

    def readable(self, name: str) -> str:
        return self._tree_of(name).readable(name)

    def size_of(self, name: str) -> int | None:
        return self._tree_of(name).size_of(name)

    def fetch(self, name: str) -> Fetch:
        fetch = self._tree_of(name).fetch(name)
        return partial(_embedded_image, fetch) if is_json(name) else fetch

    def inputs(self, names: Iterable[str]) -> Iterable[PathLike]:
        return self._images.inputs(name for name in names if not is_json(name))

    def _tree_of(self, name: str) -> Tree:
        return self._annotations if is_json(name) else self._images


def _embedded_image(fetch: Fetch) -> bytes:
    try:
        text = decode(fetch())
        start = text.index('"', text.index('"imageData"') + len('"imageData"'))
        return base64.b64decode(json.JSONDecoder().raw_decode(text, start)[0])
    except (ValueError, EncodingError):
        raise UnreadableError("its imageData is not Base64") from None
