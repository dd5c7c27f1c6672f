"""The files that the user has set aside with `--exclude`."""

from __future__ import annotations

import glob
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePath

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
        paths = [Path(os.path.abspath(top / step)) for step in (inner, *inner.parents) if step.name]  # noqa: PTH100
        found = {given for given, own in self._cleaned.items() if any(path.match(own) for path in paths)}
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
        inner = ((top, path.relative_to(top)) if top else (path.parent, path.name) for path in paths)
        kept = [path for path, place in zip(paths, inner) if not self.covers(*place)]
        self._counts[paths[0]] = len(paths) - len(kept)
        if not kept:
            raise UsageError(f"--exclude leaves nothing of {top or 'the input'}.")
        return kept

    def advice(self, meaning: str, patterns: Iterable[str]) -> Advice:
        return Advice(meaning, exclude=[*self.patterns, *patterns])


def pattern_for(path: Path) -> str:
    """The pattern that matches this file alone."""
    return glob.escape(path.as_posix())


def _cleaned(pattern: str) -> str:
    steps = PurePath(os.path.abspath(pattern) if ".." in PurePath(pattern).parts else pattern).parts  # noqa: PTH100
    if not (steps := tuple(step for step in steps if step != "**")):
        raise UsageError(f'--exclude takes a name or a pattern like "*.txt", not {pattern!r}.')
    return str(PurePath(*steps))
