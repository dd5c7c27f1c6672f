"""How the shards of a set are named."""

from __future__ import annotations

import os
import re
import string
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from mrtool._util.files import PathLike
from mrtool.dataset.mindspore_limits import check_path_length
from mrtool.errors import UsageError
from mrtool.format.geometry import MAX_SHARDS
from mrtool.format.index import INDEX_SUFFIX

_SHARD = re.compile(r"\{shard(?::0([1-9])d?)?\}")
_SPLIT = "{split}"
_NUMBER = re.compile("[0-9]+")
MINDFORMERS_SUFFIX = ".mindrecord"
"""MindFormers' PyNative loader finds only names that end in it."""
_FORBIDDEN = set("\\/:*?\"<>|`&';{}")
# File systems allow 255 bytes; this leaves room for a shard number and for the work folder's name.
_LONGEST_NAME = 235
_DEVICE = re.compile(r"(CON|PRN|AUX|NUL|CONIN\$|CONOUT\$|(?:COM|LPT)[1-9¹²³]) *(?:\..*)?", re.IGNORECASE)


@dataclass(frozen=True)
class Naming:
    """An output path, which may hold `{split}` and, in its last component, `{shard}` or `{shard:05d}`."""

    path: Path
    is_dashed: bool = False
    """Whether the shards of `a.mindrecord` are `a-0.mindrecord` and so on, which keeps their suffix."""

    @classmethod
    def for_output(cls, output: PathLike) -> Naming:
        """The naming of a new set, checked to give names that MindSpore accepts."""
        text = os.fspath(output)
        path = Path(text)
        if re.match(r"\w{2,}://", text):
            raise UsageError(f"{text} is not on a disk. Write the set to a disk, then use mrtool relocate.")
        check_output_path(text)
        if text.endswith(("/", os.sep)) or os.path.isdir(text or os.curdir):  # noqa: PTH112 (Path raises on a long name)
            raise UsageError(
                f"{text or '.'} is a folder. Name the set too, like {path / 'train.mindrecord'}."
            )
        if len(_SHARD.findall(path.name)) > 1 or _SHARD.search(str(path.parent)):
            raise UsageError(f"{text} may hold {{shard}} only once, and not in a folder's name.")
        check_name_piece(_SHARD.sub("0", path.name).replace(_SPLIT, "0"))
        cls(Path(text.replace(_SPLIT, "0")))._check_longest_path()
        return cls(path)

    @property
    def has_split(self) -> bool:
        return _SPLIT in str(self.path)

    @property
    def root(self) -> Path:
        """The innermost folder that holds all parts."""
        return next(folder for folder in self.path.parents if _SPLIT not in str(folder))

    @property
    def stem(self) -> str:
        """The name without its placeholders."""
        return _SHARD.sub("", self.path.name).replace(_SPLIT, "")

    def for_part(self, part: str) -> Naming:
        """The naming of a part such as `train`: it replaces `{split}`, or else goes before the suffix."""
        check_name_piece(part)
        if self.has_split:
            return Naming.for_output(str(self.path).replace(_SPLIT, part))
        naming = Naming(self.path.with_name(f"{self.path.stem}_{part}{self.path.suffix}"))
        naming._check_longest_path()
        return naming

    @property
    def before_part(self) -> str:
        """The text that stands before the name of a part, in the name of a file or folder in `root`."""
        name = self.path.relative_to(self.root).parts[0] if self.has_split else f"{self.path.stem}_"
        return _SHARD.split(name.partition(_SPLIT)[0])[-1]

    def dashed(self) -> Naming:
        naming = replace(self, is_dashed=True)
        naming._check_longest_path()
        return naming

    def folded(self) -> Naming:
        """The naming of the same names in lower case, for disks that take such names for one."""
        return replace(self, path=Path(self.path.name.casefold()))

    def names(self, count: int) -> list[str]:
        """The file names of `count` shards."""
        if count == 1 and not _SHARD.search(self.path.name):
            return [self.path.name]
        before, width, after = self._pieces()
        return [f"{before}{number:0{max(width, len(str(count - 1)))}d}{after}" for number in range(count)]

    def paths(self, count: int) -> list[Path]:
        """Where `count` new shards go. The count decides whether `COM` or `a.` gives names that Windows takes."""
        names = self.names(count)
        for name in names:
            _check_for_windows(name)
        return [self.path.with_name(name) for name in names]

    def fits(self, name: str) -> bool:
        """Whether some shard of some count could have this name."""
        return bool(self._pattern.fullmatch(name))

    def could_grow_to(self, names: Sequence[str]) -> bool:
        """Whether appends could have given a set of this name these shards."""
        counts = {min(count, len(names)) for count in (1, 2, 11, 101)}
        starts = (self.names(count) for count in counts)
        grown = (continued_names(start, self.path.name, len(names)) for start in starts)
        return any(list(map(str.casefold, some)) == list(map(str.casefold, names)) for some in grown)

    def _check_longest_path(self) -> None:
        # The number of shards may not be known until all rows are read.
        check_path_length(self.path.with_name(self.names(MAX_SHARDS)[-1]))

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        before, _, after = self._pieces()
        return re.compile(f"{re.escape(self.path.name)}|{re.escape(before)}[0-9]+{re.escape(after)}")

    def _pieces(self) -> tuple[str, int, str]:
        """The text before a shard's number, its least digits, and the text after it."""
        name = self.path.name
        match = _SHARD.search(name)
        if match:
            return name[: match.start()], int(match[1] or 1), name[match.end() :]
        if self.is_dashed:
            return f"{self.path.stem}-", 1, self.path.suffix
        return name, 1, ""


def continued_names(names: Sequence[str], output_name: str, count: int) -> list[str]:
    """The names of a set that grows to `count` shards. Old names stay, since trainers have been given them.

    `x9` is followed by `x10`, a lone `a.mr` by `a.mr1`, and `a.mindrecord` by `a-1.mindrecord`, because
    MindFormers finds shards by that suffix.
    """
    last = names[-1]
    previous = names[-2] if len(names) > 1 else output_name
    shared = os.path.commonprefix([previous, last]).rstrip(string.digits)  # noqa: RUF071 (these are no paths)
    number = _NUMBER.search(last, len(shared))
    if number and previous != last:
        before, digits, after = last[: number.start()], number[0], last[number.end() :]
    elif last.endswith(MINDFORMERS_SUFFIX):
        before, digits, after = f"{last.removesuffix(MINDFORMERS_SUFFIX)}-", "0", MINDFORMERS_SUFFIX
    else:
        before, digits, after = last, "0", ""
    numbers = range(int(digits) + 1, int(digits) + 1 + count - len(names))
    return [*names, *(f"{before}{number:0{len(digits)}d}{after}" for number in numbers)]


def check_shard_name(name: str) -> None:
    """Refuse a file name that MindSpore, Windows or a search for sets would not accept."""
    check_name_piece(name)
    _check_for_windows(name)


def check_name_piece(name: str) -> None:
    """The same for text that may become only a piece of a name, as the part `aux` does in `a_aux.mr`."""
    if bad := sorted(char for char in set(name) if char in _FORBIDDEN or not char.isprintable()):
        problem = f"it holds {bad[0]!r}"
    elif not name or name != name.strip():
        problem = "it is empty, or starts or ends with a space"
    elif name.startswith("."):
        problem = "it starts with a dot, which would hide it"
    elif name.endswith(INDEX_SUFFIX):
        problem = f"{INDEX_SUFFIX} marks an index"
    elif len(name.encode()) > _LONGEST_NAME:
        problem = f"it is longer than {_LONGEST_NAME} bytes"
    else:
        return
    raise UsageError(f"{name!r} cannot name a MindRecord file: {problem}. Choose another name.")


def _check_for_windows(name: str, what: str = "a MindRecord file") -> None:
    """This holds on every platform, since a set that is made on one is copied to another."""
    if device := _DEVICE.fullmatch(name):
        problem = f"Windows keeps {device[1].upper()} for a device"
    elif name.endswith((".", " ")):
        problem = "Windows drops a dot or a space at the end"
    else:
        return
    raise UsageError(f"{name!r} cannot name {what}: {problem}. Choose another name.")


def check_output_path(text: str) -> None:
    """Refuse what Windows cannot make. Call this first, since there even a look at a path may go to a device."""
    path = Path(text)
    if _DEVICE.fullmatch(path.name):
        _check_for_windows(path.name)
    for folder in [path, *path.parents] if text.endswith(("/", os.sep)) else path.parents:
        # A folder that is there already was not named by us. On Windows, none of these names can be.
        if folder.name != os.pardir and (os.name == "nt" or not os.path.isdir(folder)):  # noqa: PTH112 (as above)
            _check_for_windows(folder.name, "a folder")


def family(name: str) -> tuple[str, str]:
    """What stands before and after the last number in a name. Numbered shards share it."""
    match = re.fullmatch(r"(.*?)[0-9]+([^0-9]*)", name, re.DOTALL)
    return (match[1], match[2]) if match else (name, "")
