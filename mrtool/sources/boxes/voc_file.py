"""Reading the XML file of one image in Pascal VOC's format."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple
from xml.etree import ElementTree

from mrtool._util.text import UNICODE, Candidates, EncodingError, decode, foreign_words
from mrtool.inputs.trees import Fetch, UnreadableError
from mrtool.media.recipe import Size
from mrtool.model.roles import BOX_COLUMNS
from mrtool.sources.boxes.annotations import (
    BadAnnotationError,
    checked_corners,
    four_numbers,
    inner_name,
    stated_size,
)

_DECLARED_ENCODING = re.compile(rb"\s*<\?xml[^>]*encoding=.(?!utf-?8)([-\w]+)", re.IGNORECASE)


class VocObject(NamedTuple):
    name: str
    corners: tuple[float, ...]
    is_difficult: bool


class VocFile(NamedTuple):
    file_name: str
    size: Size | None
    objects: list[VocObject]


def read_voc_files(fetches: Sequence[Fetch], encoding: str | None) -> list[VocFile | str | bytes]:
    """For each file its content, or a clause that says what is wrong with it.

    `encoding` is that of the set's files that are not Unicode. Until it is known, they give their foreign words.
    """
    return [_read(fetch, encoding) for fetch in fetches]


def _read(fetch: Fetch, encoding: str | None) -> VocFile | str | bytes:
    try:
        data = fetch()
        text = _text_of(data, encoding)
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
    except EncodingError:
        is_final = encoding or _DECLARED_ENCODING.match(data)
        return (
            "it is not text in UTF-8, GBK or the encoding that it declares"
            if is_final
            else foreign_words([data])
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
    corners = four_numbers([element.findtext(f"bndbox/{side}") for side in BOX_COLUMNS[:4]])
    is_difficult = element.findtext("difficult", "").strip().lower() in ("1", "true")
    return VocObject(name, checked_corners(*corners), is_difficult)


def _text_of(data: bytes, encoding: str | None) -> str:
    """A set may mix files in UTF-8 with others, and tools declare encodings that they do not use."""
    if declared := _DECLARED_ENCODING.match(data):
        encoding = declared[1].decode().lower()
        encoding = "gb18030" if encoding.startswith("gb") else encoding
    # A file that starts with a byte order mark needs no judging.
    if encoding and data.lstrip()[:2].isascii():
        with suppress(EncodingError, UnicodeError):
            words = decode(foreign_words([data]), Candidates(("utf_8", encoding)))
            return data.decode(words.encoding)
    return decode(data, UNICODE).text
