"""Which unused pieces of an input cannot change what is learned. Whatever is not known to be inert matters."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from mrtool._util.files import is_paperwork, kind_of
from mrtool.format.index import index_path, is_index
from mrtool.inputs.file_search import is_word_list
from mrtool.inputs.trees import IMAGE_SUFFIXES
from mrtool.model.contracts import CONVERSATIONS, DOCUMENTS, EXAMPLES
from mrtool.model.parts import are_parts, role_of
from mrtool.model.roles import IGNORED

PARTS = "the names of parts"

_PROGRAMS_AND_SETTINGS = re.compile(
    r"\.(py|pyc|ipynb|sh|bat|ps1|r|rmd|rproj|m|jl|js|css|sql|ya?ml|toml|cfg|conf|ini|lock|log|bak|tmp|url|bib|cff"
    r"|md5|sha\d*|crc|dvc|names|info|index|idx|tfindex|pbtxt|dict|vocab|mindrecord\d*)"
)
# A few of these describe a dataset, but many are a part of it.
FIGURES_AND_PAPERS = (
    *IMAGE_SUFFIXES, ".svg", ".md", ".rst", ".pdf", ".html", ".htm", ".doc", ".docx", ".pptx",
)  # fmt: skip
A_FEW = 5
_ABOUT_THE_DATA = re.compile(
    r"features\.json|.*\.labels\.txt|(contributors|authors|notice|notes)(\.txt)?", re.I
)
_ARCHIVES = (".zip", ".tar", ".tgz", ".gz", ".bz2", ".xz", ".7z", ".rar")

_METADATA = re.compile(
    r"(.*[-_. ])?(u?u?id|ids|idx|hash|url|uri|link|path|file(name)?|source|origin|dataset|subset|licen[cs]e"
    r"|copyright|authors?|user(name)?|date|time(stamp)?|at|lang(uage)?|category|categories|topics?|tags?|keywords?"
    r"|domain|genre|location|meta(data)?)"
    r"|来源|作者|时间|日期|类别|分类",
    re.IGNORECASE,
)
_OF_A_DOCUMENT = re.compile(
    r"(.*[-_. ])?(title|headline|name|subject|publisher|venue|info|stats)|标题|题目", re.IGNORECASE
)
# Columns of these names change what is learned even if their values are too short to pass for prose.
_OBEYED = {
    CONVERSATIONS: re.compile(
        r"(image|video|audio)s?(_(path|url|file)s?)?|(chosen|rejected)(_.*)?|kto_tag|chat_template_kwargs|tools"
        r"|(reasoning|thinking|thought|cot)(_content)?|choices|options|input|context|history|system(_.*)?"
        r"|[a-e]|(option|choice)_?\w|schema|code|table|img|passage"
        r"|weight|loss(_(scale|mask|weight))?|train(ing)?(_detail)?",
        re.IGNORECASE,
    ),
    EXAMPLES: re.compile(
        r"aspect|query|question\d?|hypothesis|premise|sentence_?\d|text_?[ab12]", re.IGNORECASE
    ),
}
_CHINESE = "\u3040-\u30ff\u3400-\u9fff"
# Words in capitals are codes and tags. A Chinese character counts as half a word.
_WORD = re.compile(rf"[{_CHINESE}]|\b[^\W\d_{_CHINESE}][^\W\dA-Z_{_CHINESE}]+\b")
_NO_PROSE = re.compile(r"\s*\S+://\S+\s*")
_ENDS = tuple(".?!。？！")
_WORDS_OF_A_PASSAGE, _WORDS_OF_PROSE, _WORDS_OF_A_SENTENCE = 12, 5, 3
_LONGEST_LOOK = 2000
_LONGEST_TEMPLATE = 500


def files_that_matter(unused: Iterable[Path], used: Collection[Path]) -> dict[str, list[Path]]:
    """The files that are not inert, by their kind."""
    by_kind: defaultdict[str, list[Path]] = defaultdict(list)
    stems = {path.with_suffix("") for path in used}
    unpacked = {*used, *stems, *(folder for path in used for folder in path.parents)}
    for path in unused:
        kind = kind_of(path.name)
        is_unpacked = kind in _ARCHIVES and not unpacked.isdisjoint([path.with_suffix(""), _bare(path)])
        if not (is_unpacked or is_known_inert(path)) and path.is_file() and path.stat().st_size:
            by_kind[kind].append(path)

    def are_few(paths: Sequence[Path]) -> bool:
        return len(paths) <= A_FEW and sum(path.with_suffix("") in stems for path in paths) < 2

    return {
        kind: paths for kind, paths in by_kind.items() if not (kind in FIGURES_AND_PAPERS and are_few(paths))
    }


def is_known_inert(path: Path) -> bool:
    """Whether a file is paperwork, a program, a list of classes or a part of a set."""
    is_program = bool(_PROGRAMS_AND_SETTINGS.fullmatch(kind_of(path.name)))
    is_about = is_paperwork(path.name) or bool(_ABOUT_THE_DATA.fullmatch(path.name))
    return is_program or is_about or is_word_list(path) or _is_ours(path)


def why_values_matter(name: str, values: Sequence[Any], used: Sequence[Any], records: str) -> str | None:
    """What an unused column or key holds, unless it is inert. `used` has what each row is made of."""
    given = [(value, held) for value, held in zip(values, used) if not _is_empty(value)]
    kinds = {type(value) for value, _ in given}
    names = sorted({value for value, _ in given}) if kinds == {str} else []
    if len(names) > 1 and are_parts(names) and (name == "split" or "train" in map(role_of, names)):
        return PARTS
    if name in ("labels", "loss_mask") and kinds == {list}:
        masked = IGNORED if name == "labels" else 0
        return "marks on what is learned" if any(masked in value for value, _ in given) else None
    if records == CONVERSATIONS and name == "label" and given and all(value in (0, 1) for value, _ in given):
        return None if all(value for value, _ in given) else "marks on which answers are good"
    new = [value for value, held in given if not _holds(held, value)]
    if new and records in _OBEYED and _OBEYED[records].fullmatch(name):
        return "what some trainers obey"
    if _METADATA.fullmatch(name) or (records == DOCUMENTS and _OF_A_DOCUMENT.fullmatch(name)):
        # Beside a prompt, `source` or `user` may well hold the text that the prompt is about.
        new = [value for value in new if records in _OBEYED and isinstance(value, str) and _is_passage(value)]
    elif bytes in kinds:
        return "files"
    prose = sum(any(map(is_prose, _texts(value))) for value in new)
    return "text that the rows lack" if prose and 3 * prose >= len(given) else None


def is_prose(text: str) -> bool:
    """Whether text is a sentence or more, unlike an id, a tag, a date or an address."""
    words = _word_count(text)
    is_sentence = text.rstrip().endswith(_ENDS) and words >= _WORDS_OF_A_SENTENCE
    has_spaces = " " in text.strip() or not text.isascii()
    return (is_sentence or words >= _WORDS_OF_PROSE) and has_spaces and not _NO_PROSE.fullmatch(text)


def _is_passage(text: str) -> bool:
    """Whether text is more than a name, a title or a list of keywords."""
    least = _WORDS_OF_PROSE if text.rstrip().endswith(_ENDS) else _WORDS_OF_A_PASSAGE
    return _word_count(text) >= max(least, 4 * text[:_LONGEST_LOOK].count(","))


def _word_count(text: str) -> float:
    return sum(1 if len(word) > 1 else 0.5 for word in _WORD.findall(text[:_LONGEST_LOOK]))


def _holds(held: Any, value: Any) -> bool:
    """Whether a value only repeats the text of its row: in part, in another form, or inside a template."""
    theirs, own = [text.strip() for text in _texts(held)], "\n".join(_texts(value))
    if not own:
        return False
    whole = "\n".join(theirs)
    words = _WORD.findall(own[:_LONGEST_LOOK].lower() if own.isupper() else own[:_LONGEST_LOOK])
    sentences = list(filter(is_prose, _texts(value)))
    if own.strip() in whole or (sentences and all(text.strip() in whole for text in sentences)):
        return True
    if len(words) >= _WORDS_OF_PROSE and _are_in_order(words, whole.lower()):
        return True
    long = [text for text in theirs if is_prose(text)]
    return bool(long) and len(own) <= len(whole) + _LONGEST_TEMPLATE and all(text in own for text in long)


def _are_in_order(words: Sequence[str], text: str) -> bool:
    """Whether a text has nearly all these words in this order, as a parse or a tokenized copy has."""
    at = missing = 0
    for word in map(str.lower, words):
        if (place := text.find(word, at)) >= 0:
            at = place + len(word)
        else:
            missing += 1
    return 10 * missing < len(words)


def _texts(value: Any) -> Iterator[str]:
    pending = [value]
    while pending:
        item = pending.pop()
        if isinstance(item, str):
            yield item
        elif isinstance(item, dict):
            pending += (inner for key, inner in item.items() if not _METADATA.fullmatch(str(key)))
        elif isinstance(item, (list, tuple)):
            pending += reversed(item)


def _is_empty(value: Any) -> bool:
    if isinstance(value, str):
        return value.strip() in ("", "[]", "{}")
    return value is None or value != value or (isinstance(value, (list, dict)) and not value)


def _bare(path: Path) -> Path:
    return path.with_name(path.name.partition(".")[0] or path.name)


def _is_ours(path: Path) -> bool:
    """Whether a file belongs to a set, which may well have been written beside its input."""
    return is_index(path) or index_path(path).is_file() or path.name.endswith(".coco.json")
