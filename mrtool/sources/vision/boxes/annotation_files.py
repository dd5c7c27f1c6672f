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
from mrtool._util.text import ShortTexts, foreign_phrases
from mrtool.errors import DataError, UsageError
from mrtool.inputs.options import ReadOptions
from mrtool.inputs.reader import Reader
from mrtool.inputs.trees import Fetch, Tree, UnreadableError
from mrtool.inputs.workspace import Workspace
from mrtool.model.chunks import Chunk, Reject
from mrtool.sources.vision.drawings import BadAnnotationError, Drawing

Parser = Callable[[str], Drawing]
"""A parser takes the text of a file in any process, and may raise `BadAnnotationError`."""

_FILES_A_CALL = 500
_DECLARED_ENCODING = re.compile(rb"\s*<\?xml[^>]*encoding=.(?!utf|gb)([-\w]+)", re.IGNORECASE)


class ListLine(NamedTuple):
    where: str
    text: str


def lines_of(path: Path, encoding: str | None, workspace: Workspace) -> Iterator[ListLine | Reject]:
    """The lines that are not blank."""
    if path.is_dir():
        raise DataError(f"{path} is a folder. Give the file that lists the images.")
    workspace.watch([path])
    reader = Reader(path, ReadOptions("text", encoding))
    if reader.format != "text":
        raise DataError(f"{path} is {reader.format}, not lines of text. Give the file that lists the images.")
    for note in reader.notes:
        log.warning("%s", note)
    for item in (item for task in reader.tasks() for item in task.read()):
        if isinstance(item, Chunk):
            lines = enumerate(item.values("text"))
            yield from (ListLine(item.where(row), text) for row, text in lines if text.strip())
        elif isinstance(item, Reject):
            yield item


def read_drawings(
    workspace: Workspace, tree: Tree, names: Sequence[str], parse: Parser
) -> list[Drawing | str]:
    """For each file what it holds, or a clause that says what is wrong with it."""

    def read(texts: ShortTexts) -> list[_Drawings]:
        groups = (names[start : start + _FILES_A_CALL] for start in range(0, len(names), _FILES_A_CALL))
        calls = (partial(_read_all, list(map(tree.fetch, group)), parse, texts) for group in groups)
        return list(workspace.engine.run(calls))

    if not names:
        return []
    workspace.watch(tree.inputs(names))
    found = read(ShortTexts())
    phrases = chain.from_iterable(some.phrases for some in found)
    texts = ShortTexts.of(phrases, f"The annotations in {(tree.path / names[0]).parent}")
    if texts.has_gbk:
        # Some of the files may have passed for UTF-8.
        found = read(texts)
    return [drawing for some in found for drawing in some.drawings]


class _Drawings(NamedTuple):
    drawings: list[Drawing | str]
    phrases: list[bytes]


def _read_all(fetches: Sequence[Fetch], parse: Parser, texts: ShortTexts) -> _Drawings:
    drawings: list[Drawing | str] = []
    phrases: list[bytes] = []
    for fetch in fetches:
        try:
            data = fetch()
            declared = _declared_encoding(data)
            if not declared:
                phrases += foreign_phrases([data])
            drawings.append(parse(texts.decode(data, declared)))
        except UnicodeError:
            drawings.append("it is not text in UTF-8, GBK or the encoding that it declares")
        except (BadAnnotationError, UnreadableError) as error:
            drawings.append(str(error))
    return _Drawings(drawings, foreign_phrases(phrases))


def _declared_encoding(data: bytes) -> str | None:
    """Tools declare Unicode and GBK whether they use them or not, so only other encodings are believed."""
    declared = _DECLARED_ENCODING.match(data)
    with suppress(UsageError):
        return ReadOptions(encoding=declared[1].decode()).encoding if declared else None
    return None
