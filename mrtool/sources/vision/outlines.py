"""The outlines of objects, drawn as a mask for each or as one mask of class ids."""

from __future__ import annotations

import base64
import json
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import numpy as np

from mrtool._util.display import brief
from mrtool.errors import require
from mrtool.media.image_headers import BadImageError
from mrtool.media.masks import ids_as_decoded
from mrtool.media.recipe import Size
from mrtool.model.ragged import Array
from mrtool.sources.vision.drawings import Outline


def check_library() -> Any:
    return require("pycocotools.mask", "coco")


def mask_of(outline: Outline, size: Size, is_relative: bool) -> Array:
    """A byte for each pixel, which is 1 inside the outline."""
    if not isinstance(outline, str):
        return outline
    pieces = json.loads(outline)
    masks = [_pasted(p, size) if "png" in p else _runs(p, size) for p in pieces if isinstance(p, dict)]
    if polygons := [piece for piece in pieces if isinstance(piece, list)]:
        tools = check_library()
        if is_relative:
            polygons = [(np.reshape(polygon, (-1, 2)) * size).ravel().tolist() for polygon in polygons]
        masks.append(np.asarray(tools.decode(tools.merge(tools.frPyObjects(polygons, *size[::-1])))))
    return masks[0] if len(masks) == 1 else np.maximum.reduce([np.zeros(size[::-1], np.uint8), *masks])


def class_mask(masks: Iterable[tuple[Array, int]], size: Size) -> Array:
    """Each object's id over a background of 0. A later object covers an earlier one."""
    ids = np.zeros(size[::-1], np.uint8)
    for mask, label in masks:
        ids[mask > 0] = label
    return ids


def _runs(piece: Any, size: Size) -> Array:
    """COCO's run lengths."""
    tools, (width, height), counts = check_library(), size, piece["counts"]
    if (stated := piece.get("size")) != [height, width]:
        raise BadImageError(
            f"it is {height} pixels high and {width} wide, but a mask has the size {brief(stated)}"
        )
    with suppress(ValueError, TypeError, OverflowError):
        if isinstance(counts, str):
            return np.asarray(tools.decode(piece))
        if sum(counts) == width * height:
            return np.asarray(tools.decode(tools.frPyObjects(piece, height, width)))
    raise BadImageError("the run lengths of a mask do not add up to its size")


def _pasted(piece: Any, size: Size) -> Array:
    """LabelMe's mask, which is a small PNG with the place of its first pixel."""
    try:
        rows, columns = np.nonzero(ids_as_decoded(base64.b64decode(piece["png"])))
    except (ValueError, BadImageError):
        raise BadImageError("the mask of a shape is no PNG in Base64") from None
    rows, columns = rows + piece["top"], columns + piece["left"]
    inside = (rows >= 0) & (rows < size[1]) & (columns >= 0) & (columns < size[0])
    mask = np.zeros(size[::-1], np.uint8)
    mask[rows[inside], columns[inside]] = 1
    return mask
