"""Reading the JSON file of one image in LabelMe's format."""

from __future__ import annotations

import base64
import json
import math
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice
from typing import Any, NamedTuple

from mrtool._util.display import brief
from mrtool._util.text import EncodingError, decode
from mrtool.inputs.formats.json_values import parse
from mrtool.inputs.trees import Fetch, UnreadableError
from mrtool.sources.vision.drawings import (
    CLASS_MASK,
    IGNORE,
    NO_AREA,
    BadAnnotationError,
    Drawing,
    box_around,
    checked_segmentation,
    circle,
    numbers,
    stated_size,
)
from mrtool.sources.vision.tree_sample import TreeSample

NOT_LABELME = "it has no shapes"
_WITHOUT_AREA = ("point", "points", "line", "linestrip")
_POLYGONS = ("polygon", "oriented_rectangle", "rotation", "quadrilateral")
_FRAMED = ("rectangle", "mask")
_BACKGROUND = "_background_"
_FILES_JUDGED = 20


class _LabelmeShape(NamedTuple):
    kind: str
    points: list[float]
    """x, y, x, y and so on."""
    png: object


def is_json(name: str) -> bool:
    return name.lower().endswith(".json")


def parse_labelme(text: str, outlines: str | None) -> Drawing:
    try:
        document = parse(text)
    except (ValueError, RecursionError) as error:
        raise BadAnnotationError(f"it is not valid JSON ({error})") from None
    if not (isinstance(document, dict) and isinstance(document.get("shapes"), list)):
        raise BadAnnotationError(NOT_LABELME)
    drawing = Drawing(
        str(document.get("imagePath") or ""),
        stated_size(document.get("imageWidth"), document.get("imageHeight")),
        holds_image=bool(document.get("imageData")),
        outlines=[] if outlines else None,
        is_upright=True,
        is_layered=True,
    )
    for name, shapes in _objects(document["shapes"], are_grouped=outlines != CLASS_MASK):
        if name in (IGNORE, _BACKGROUND) and outlines != CLASS_MASK:
            drawing.remarks.append(f"shapes of the class {name} left out")
        else:
            _add_object(drawing, name, shapes)
    return drawing


def flags_in(text: str) -> list[str] | None:
    """The flags that are set, if this is a file of LabelMe that has no shape."""
    with suppress(ValueError, RecursionError):
        document = json.loads(text)
        if (
            isinstance(document, dict)
            and document.get("shapes") == []
            and isinstance(document.get("flags"), dict)
        ):
            return [name for name, is_set in document["flags"].items() if is_set and name != IGNORE]
    return None


def has_only_flags(sample: TreeSample) -> bool:
    """Whether LabelMe was used to give whole images a class."""
    contents = map(sample.content, islice(sample.files(".json"), _FILES_JUDGED))
    found = [flags_in(content.decode(errors="replace")) for content in contents if b'"shapes"' in content]
    return any(found) and None not in found


def _objects(shapes: Iterable[Any], *, are_grouped: bool) -> Iterable[tuple[str, list[_LabelmeShape]]]:
    """The class and the shapes of each object. Shapes of one class and group are pieces of one object."""
    objects: dict[object, tuple[str, list[_LabelmeShape]]] = {}
    for place, shape in enumerate(shapes):
        name = (
            str(shape["label"]).strip() if isinstance(shape, dict) and shape.get("label") is not None else ""
        )
        if not name:
            raise BadAnnotationError(f"shape {place + 1} has no label")
        points, kind = shape.get("points"), str(shape.get("shape_type") or "polygon")
        if not (isinstance(points, list) and all(isinstance(p, list) and len(p) == 2 for p in points)):
            raise BadAnnotationError(f"shape {place + 1} has {brief(points)} where pairs of x and y belong")
        group = shape.get("group_id") if are_grouped else None
        values = numbers([value for point in points for value in point], f"shape {place + 1}")
        key = place if group is None else (name, str(group))
        objects.setdefault(key, (name, []))[1].append(_LabelmeShape(kind, values, shape.get("mask")))
    return objects.values()


def _add_object(drawing: Drawing, name: str, shapes: list[_LabelmeShape]) -> None:
    areas = [shape for shape in shapes if shape.kind not in _WITHOUT_AREA]
    drawing.remarks += [NO_AREA] * (len(shapes) - len(areas))
    polygons = list(map(_polygon, areas))
    if any(shape.kind in _FRAMED for shape in areas):
        outline = None
        if drawing.outlines is not None:
            outline = json.dumps([piece for pair in zip(areas, polygons) for piece in _pieces(*pair)])
        drawing.add_box(name, box_around(polygons), outline=outline)
    elif areas:
        drawing.add_polygons(name, polygons)


def _polygon(shape: _LabelmeShape) -> list[float]:
    """The outline of a shape, or for a mask its frame."""
    xs, ys = shape.points[::2], shape.points[1::2]
    if shape.kind in _POLYGONS:
        return shape.points
    if shape.kind == "circle" and len(xs) == 2:
        return circle(xs[0], ys[0], math.hypot(xs[1] - xs[0], ys[1] - ys[0]))
    if shape.kind in _FRAMED and len(xs) in (2, 4):
        # The corners come in the order in which they were drawn.
        left, top, right, bottom = min(xs), min(ys), max(xs), max(ys)
        return [left, top, right, top, right, bottom, left, bottom]
    raise BadAnnotationError(
        f"it has a {brief(shape.kind)} of {len(xs)} points, which is no shape of LabelMe"
    )


def _pieces(shape: _LabelmeShape, polygon: list[float]) -> list[Any]:
    pieces = checked_segmentation([polygon])
    if shape.kind == "mask":
        return [{"png": str(shape.png), "left": int(polygon[0]), "top": int(polygon[1])}]
    return pieces


def embedded_image(fetch: Fetch) -> bytes:
    try:
        text = decode(fetch())
        start = text.index('"', text.index('"imageData"') + len('"imageData"'))
        return base64.b64decode(json.JSONDecoder().raw_decode(text, start)[0])
    except (ValueError, EncodingError):
        raise UnreadableError("its imageData is not Base64") from None
