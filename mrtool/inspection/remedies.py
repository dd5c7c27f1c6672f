"""The commands that findings offer, ready to paste."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from mrtool._util.shell import command
from mrtool.dataset.names import check_shard_name, family
from mrtool.dataset.sets import ShardSet
from mrtool.errors import UsageError


@dataclass(frozen=True)
class Remedies:
    """Commands for one set."""

    found: ShardSet
    url: str | None = None
    """The remote folder that the set's files mirror."""

    def shown(self, name: str) -> str:
        """A file of the set's folder, as the user would name it."""
        if self.url:
            return f"{self.url.rstrip('/')}/{name}"
        path = str(self.found.path.parent / name)
        return f".{os.sep}{path}" if path.startswith("-") else path

    @property
    def path(self) -> str:
        return self.shown(self.found.path.name)

    @property
    def stem(self) -> str:
        """The set's name without its suffix and the number of a shard."""
        return self._output_name.replace("{shard}", "").rsplit(".", 1)[0].strip("-_.") or "data"

    def repair(self, *options: str) -> str:
        return self._on_disk(["repair"], "-o", self._output_in("repaired"), *options)

    def make_like(self, model: str) -> str:
        return self._on_disk(["convert", "mindrecord"], "-o", self._output_in("matched"), "--like", model)

    def without_duplicates(self) -> str:
        return self._on_disk(["convert", "mindrecord"], "-o", self._output_in("unique"), "--drop-duplicates")

    def relocate(self) -> str:
        return command("mrtool", "relocate", self.path, *(["downloaded/"] if self.url else []))

    def rename(self, name: str) -> str:
        """`name` is a new name or a subfolder, in the set's folder."""
        new = self.shown(name)
        return command(
            "mrtool", "relocate", self.path, f"{new.rstrip('/')}/" if name.endswith("/") else new, "--move"
        )

    def as_one_shard(self, name: str) -> str:
        return self._on_disk(["convert", "mindrecord"], "-o", f"joined/{name}", "--shards", "1")

    def remove(self, names: Iterable[str]) -> str:
        paths = list(map(self.shown, names))
        if self.url:
            return f"Delete {', '.join(paths)}."
        return command("del" if os.name == "nt" else "rm", *paths)

    def make_readable(self, names: Iterable[str]) -> str:
        return command("chmod", "a+r", *map(self.shown, names))

    def _on_disk(self, verb: Sequence[str], *options: str) -> str:
        """A command that needs the set's data on a disk."""
        if not self.url:
            return command("mrtool", *verb, self.path, *options)
        # relocate refuses to copy a damaged set.
        local = command("mrtool", *verb, self.found.path.name, *options)
        return f"Download the set's files from {self.url} with any OBS or S3 client, then run: {local}"

    def _output_in(self, folder: str) -> str:
        """A place for a copy. The set may itself be the output of an earlier fix."""
        is_taken = self.found.path.parent.resolve() == Path(folder).resolve()
        return f"{folder}{'-again' if is_taken else ''}/{self._output_name}"

    @property
    def _output_name(self) -> str:
        """The name under which a copy keeps its style of numbering."""
        name = self.found.path.name
        try:
            check_shard_name(name)
        except UsageError:
            return "data.mindrecord"
        if len(self.found.shards) + len(self.found.missing) == 1:
            return name
        before, after = family(name)
        return f"{before}{{shard}}{after}" if after or not before else before
