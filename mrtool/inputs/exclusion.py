"""The files that the user has set aside with `--exclude`."""

from __future__ import annotations

import glob
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePath

from mrtool._util.display import listed
from mrtool.errors import Advice, UsageError


@dataclass
class Exclusion:
    """A pattern matches the end of a path, so `*.txt`, `test` and `data/test.csv` all work. A folder goes whole."""

    patterns: Sequence[str] = ()
    matched: set[str] = field(default_factory=set)
    """The patterns that have matched something."""
    _counts: dict[Path, int] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._cleaned = {pattern: _cleaned(pattern) for pattern in self.patterns}

    @property
    def count(self) -> int:
        """The files and folders that were left out of listings."""
        return sum(self._counts.values())

    def covers(self, top: Path, name: str | Path) -> bool:
        """Whether a file below `top` is set aside. The folders above an input are never matched by their names."""
        if not self.patterns:
            return False
        inner = PurePath(name)
        paths = [_absolute(top / step) for step in (inner, *inner.parents) if step.name]
        found = {given for given, own in self._cleaned.items() if any(_matches(path, own) for path in paths)}
        self.matched |= found
        return bool(found)

    def kept(self, top: Path, folder: str, names: Iterable[str]) -> list[str]:
        """The names in a folder below `top` that are not set aside. A folder may be listed many times."""
        names = list(names)
        kept = [name for name in names if not self.covers(top, folder + name)] if self.patterns else names
        if len(kept) < len(names):
            self._counts[top / folder / names[0]] = len(names) - len(kept)
        return kept

    def among(self, paths: Sequence[Path], top: Path | None = None) -> list[Path]:
        """The paths below `top`, or the inputs themselves, that are not set aside. Some must remain."""
        if not (self.patterns and paths):
            return list(paths)
        whole = [_absolute(path) for path in paths]
        above = _absolute(top) if top else _above(whole)
        inner = ((above, path.relative_to(above)) if above else (path.parent, path.name) for path in whole)
        kept = [path for path, place in zip(paths, inner) if not self.covers(*place)]
        self._counts[paths[0]] = len(paths) - len(kept)
        if not kept:
            raise UsageError(f"--exclude leaves nothing of {top or 'the input'}.")
        return kept

    @property
    def unmatched(self) -> list[str]:
        return [pattern for pattern in self.patterns if pattern not in self.matched]

    def refuse_typos(self) -> None:
        """An input may well lack a kind of file, but a name that matches nothing leaves in what was meant."""
        if typos := [pattern for pattern in self.unmatched if not pattern.startswith("*.")]:
            others = [pattern for pattern in self.patterns if pattern not in typos]
            raise UsageError(
                f"--exclude {listed(typos)} matches no file of the input. Check the spelling and the case.",
                Advice("If there is nothing to leave out", exclude=others or None),
            )

    def advice(self, meaning: str, patterns: Iterable[str]) -> Advice:
        return Advice(meaning, exclude=[*self.patterns, *patterns])


def pattern_for(path: Path) -> str:
    """The pattern that matches this file alone."""
    return glob.escape(path.as_posix() if len(path.parts) > 1 else f"./{path}")


def _cleaned(pattern: str) -> tuple[str, ...]:
    """The steps of a pattern. One that starts with a dot or has `..` is taken from the current folder."""
    is_anchored = ".." in PurePath(pattern).parts or pattern.startswith(("./", f".{os.sep}"))
    whole = os.path.normpath(PurePath(glob.escape(str(Path.cwd())), pattern)) if is_anchored else pattern
    if not set(PurePath(pattern).parts) - {"**"}:
        raise UsageError(f'--exclude takes a name or a pattern like "*.txt", not {pattern!r}.')
    return PurePath(whole).parts


def _matches(path: Path, steps: Sequence[str]) -> bool:
    if "**" not in steps:
        return not steps or path.match(str(PurePath(*steps)))
    at = max(place for place, step in enumerate(steps) if step == "**")
    holders = (path, *path.parents)[len(steps) - at - 1 :]
    return _matches(path, steps[at + 1 :]) and any(_matches(holder, steps[:at]) for holder in holders)


def _above(paths: Sequence[Path]) -> Path | None:
    """The folder that holds all of several inputs, if they are on one drive."""
    is_on_one_drive = len({path.anchor for path in paths}) == 1
    return Path(os.path.commonpath([path.parent for path in paths])) if is_on_one_drive else None


def _absolute(path: Path) -> Path:
    return Path(os.path.abspath(path))  # noqa: PTH100
