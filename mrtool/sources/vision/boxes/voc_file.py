"""Reading the XML file of one image in Pascal VOC's format, with the shapes that ModelArts adds to it."""

from __future__ import annotations

import re
from itertools import zip_longest
from xml.etree import ElementTree

from mrtool.model.roles import BOX_COLUMNS
from mrtool.sources.vision.drawings import (
    NO_AREA,
    BadAnnotationError,
    Drawing,
    circle,
    four_numbers,
    numbers,
    stated_size,
)

_WITHOUT_AREA = ("point", "line", "dashed", "polyline")


def parse_voc(text: str, skip_difficult: bool = False, zero_based: bool = False) -> Drawing:
    if "<!ENTITY" in text:
        raise BadAnnotationError("it defines XML entities, which no annotation needs")
    try:
        root = ElementTree.fromstring(text.strip())
    except ElementTree.ParseError as error:
        raise BadAnnotationError(f"it is not valid XML ({error})") from None
    if root.tag != "annotation":
        raise BadAnnotationError(f"it is XML of the kind <{root.tag}>, not a VOC <annotation>")
    size = stated_size(root.findtext("size/width"), root.findtext("size/height"))
    drawing = Drawing(root.findtext("filename", ""), size)
    # An object's <part>, such as a person's hand, has a box too, but is not an object.
    for element in root.findall("object"):
        name = element.findtext("name", "").strip()
        if not name:
            raise BadAnnotationError("an <object> has no <name>")
        if skip_difficult and element.findtext("difficult", "").strip().lower() in ("1", "true"):
            drawing.leave_out(name, "difficult boxes left out")
        else:
            _add_shape(drawing, name, element, int(zero_based))
    return drawing


def _add_shape(drawing: Drawing, name: str, element: ElementTree.Element, first: int) -> None:
    """`first` is the number of the first pixel."""
    if (box := element.find("bndbox")) is not None:
        xmin, ymin, xmax, ymax = four_numbers(list(map(box.findtext, BOX_COLUMNS[:4])))
        drawing.add_box(name, (xmin - first, ymin - first, xmax - first, ymax - first))
    elif (polygon := element.find("polygon")) is not None:
        texts = [
            [tag.text for tag in polygon.iter() if re.fullmatch(rf"{axis}\d*", tag.tag)] for axis in "xy"
        ]
        values = numbers([text for point in zip_longest(*texts) for text in point], "a <polygon>")
        drawing.add_polygons(name, [[value - first for value in values]])
    elif (disc := element.find("circle")) is not None:
        x, y, radius = numbers([disc.findtext(tag) for tag in ("cx", "cy", "r")], "a <circle>")
        drawing.add_polygons(name, [circle(x - first, y - first, radius)])
    elif any(element.find(tag) is not None for tag in _WITHOUT_AREA):
        drawing.remarks.append(NO_AREA)
    else:
        raise BadAnnotationError(f"the <object> {name} has no <bndbox>")
