"""Reading the XML file of one image in Pascal VOC's format."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple
from xml.etree import ElementTree

from mrtool._util.files import BYTE_ORDER_MARKS
from mrtool.inputs.gbk_names import decode
from mrtool.inputs.trees import Fetch, UnreadableError
from mrtool.media.recipe import Size
from mrtool.sources.boxes.annotations import (
    COLUMNS,
    BadAnnotationError,
    checked_corners,
    four_numbers,
    inner_name,
    stated_size,
)

_DECLARED_ENCODING = re.compile(rb"\s*<\?xml[^>]*encoding=.([-\w]+)")


class VocObject(NamedTuple):
    name: str
    corners: tuple[float, ...]
    is_difficult: bool


class VocFile(NamedTuple):
    file_name: str
    size: Size | None
    objects: list[VocObject]


def read_voc_files(fetches: Sequence[Fetch]) -> list[VocFile | str]:
    """For each file its content, or a clause that says what is wrong with it."""
    return list(map(_read, fetches))


def _read(fetch: Fetch) -> VocFile | str:
    try:
        text = decoded(fetch())
        if "<!ENTITY" in text:
            return "it defines XML entities, which no annotation needs"
        root = ElementTree.fromstring(text.strip())
        if root.tag != "annotation":
            return f"it is XML of the kind <{root.tag}>, not a VOC <annotation>"
        size = stated_size(root.findtext("size/width"), root.findtext("size/height"))
        # An object's <part>, such as a person's hand, has a box too, but is not an object.
        return VocFile(
            inner_name(root.findtext("filename", "")), size, list(map(_object, root.findall("object")))
        )
    except ElementTree.ParseError as error:
        return f"it is not valid XML ({error})"
    except (BadAnnotationError, UnreadableError) as error:
        return str(error)


def _object(element: ElementTree.Element) -> VocObject:
    name = element.findtext("name", "").strip()
    if not name:
        raise BadAnnotationError("an <object> has no <name>")
    if element.find("bndbox") is None:
        raise BadAnnotationError(f"the <object> {name} has no <bndbox>")
    corners = four_numbers([element.findtext(f"bndbox/{side}") for side in COLUMNS[:4]])
    is_difficult = element.findtext("difficult", "").strip().lower() in ("1", "true")
    return VocObject(name, checked_corners(*corners), is_difficult)


def decoded(data: bytes) -> str:
    """The XML parser knows no GBK, which tools on Chinese Windows write with or without saying so."""
    marked = [encoding for mark, encoding in BYTE_ORDER_MARKS if data.startswith(mark)]
    declared = _DECLARED_ENCODING.match(data)
    encoding = marked[0] if marked else declared[1].decode().lower() if declared else "utf-8"
    try:
        is_chinese = encoding.startswith("gb")
        return decode(data, is_chinese) if is_chinese or encoding == "utf-8" else data.decode(encoding)
    except (UnicodeError, LookupError):
        raise BadAnnotationError("it is not text in UTF-8, GBK or the encoding that it declares") from None
