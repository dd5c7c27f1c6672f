"""Reading annotations that come in a small file for each image, or in a line for each."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from mrtool._util.notes import log
from mrtool._util.text import UNICODE, Candidates, EncodingError, decode, foreign_words
from mrtool.errors import DataError
from mrtool.inputs.options import ReadOptions
from mrtool.inputs.reader import Reader
from mrtool.inputs.trees import Fetch, Tree, UnreadableError
from mrtool.inputs.workspace import Workspace
from mrtool.model.chunks import Chunk, Reject
from mrtool.sources.boxes.drawings import BadAnnotationError, Drawing
from mrtool.sources.images.text_encodings import NOT_UNICODE, list_encoding

Parser = Callable[[str], Drawing]
"""A parser takes the text of a file in any process, and may raise `BadAnnotationError`."""

_FILES_A_CALL = 500
_DECLARED_ENCODING = re.compile(rb"\s*<\?xml[^>]*encoding=.(?!utf-?8)([-\w]+)", re.IGNORECASE)


class ListLine(NamedTuple):
    where: str
    text: str


def lines_of(path: Path, encoding: str | None, workspace: Workspace) -> Iterator[ListLine | Reject]:
    """The lines that are not blank."""
    if path.is_dir():
        raise DataError(f"{path} is a folder. Give the file that lists the images.")
    workspace.watch([path])
    notes: list[str] = []
    reader = Reader(path, ReadOptions("text", list_encoding(path, encoding, notes)))
    if reader.format != "text":
        raise DataError(f"{path} is {reader.format}, not lines of text. Give the file that lists the images.")
    for note in (*notes, *reader.notes):
        log.warning("%s", note)
    for item in (item for task in reader.tasks() for item in task.read()):
        if isinstance(item, Chunk):
            lines = enumerate(item.values("text"))
            yield from (ListLine(item.where(row), text) for row, text in lines if text.strip())
        elif isinstance(item, Reject):
            yield item


def read_drawings(
    workspace: Workspace, tree: Tree, names: Sequence[str], parse: Parser, encoding: str | None = None
) -> list[Drawing | str]:
    """For each file what it holds, or a clause that says what is wrong with it.

    If some files are not Unicode, their `encoding` is judged from all of them, and the files are read again.
    """
    workspace.watch(tree.inputs(names))
    calls = (
        partial(_read_all, list(map(tree.fetch, names[start : start + _FILES_A_CALL])), parse, encoding)
        for start in range(0, len(names), _FILES_A_CALL)
    )
    found = list(chain.from_iterable(workspace.engine.run(calls)))
    undecoded = dict.fromkeys(words for words in found if isinstance(words, bytes))
    if not undecoded:
        return [drawing for drawing in found if not isinstance(drawing, bytes)]
    encoding = "utf-8"
    with suppress(EncodingError):
        origin = f"annotations in {(tree.path / names[0]).parent}"
        encoding = decode(foreign_words(undecoded), NOT_UNICODE, origin).encoding
    return read_drawings(workspace, tree, names, parse, encoding)


def _read_all(fetches: Sequence[Fetch], parse: Parser, encoding: str | None) -> list[Drawing | str | bytes]:
    return [_read(fetch, parse, encoding) for fetch in fetches]


def _read(fetch: Fetch, parse: Parser, encoding: str | None) -> Drawing | str | bytes:
    """Until the encoding is known, a file that is not Unicode gives its foreign words."""
    try:
        data = fetch()
        return parse(_text_of(data, encoding))
    except EncodingError:
        if encoding or _DECLARED_ENCODING.match(data):
            return "it is not text in UTF-8, GBK or the encoding that it declares"
        return foreign_words([data])
    except (BadAnnotationError, UnreadableError) as error:
        return str(error)


def _text_of(data: bytes, encoding: str | None) -> str:
    """A set may mix files in UTF-8 with others, and tools declare encodings that they do not use."""
    if data.isascii():
        return data.decode()
    if declared := _DECLARED_ENCODING.match(data):
        encoding = declared[1].decode().lower()
        encoding = "gb18030" if encoding.startswith("gb") else encoding
    # A file that starts with a byte order mark needs no judging.
    if encoding and data.lstrip()[:2].isascii():
        with suppress(EncodingError, UnicodeError):
            words = decode(foreign_words([data]), Candidates(("utf_8", encoding)))
            return data.decode(words.encoding)
    return decode(data, UNICODE).text
