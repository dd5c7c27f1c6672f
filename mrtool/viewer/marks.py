"""The rows of a set that the user has marked. Their file is the only place where they are kept."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from pathlib import Path

from mrtool._util.files import side_output
from mrtool._util.shell import command
from mrtool.dataset.sets import ShardSet
from mrtool.dataset.writing.overwrites import check_spares_sets
from mrtool.errors import OutputError
from mrtool.format.header import Header
from mrtool.inspection.remedies import Remedies
from mrtool.selection.row_lists import read_row_list, set_tag


class Marks:
    def __init__(
        self, found: ShardSet, shards: Mapping[Path, Header], given: Path | None, *, is_alone: bool
    ) -> None:
        """Several sets cannot share the `given` file, so each then gets one that is named after it."""
        self._found, self._shards, self._stem = found, shards, Remedies(found, None).stem
        self.path = path = given or Path(f"{self._stem}.marks.txt")
        if not (given and is_alone):
            self.path = path.with_name(f"{path.stem}{set_tag(shards)}{path.suffix or '.txt'}")
        if self.path.is_dir() or not self.path.parent.is_dir():
            raise OutputError(f"{self.path} cannot be written. Give --marks a file in a folder that exists.")
        check_spares_sets(self.path, "--marks")
        # A file that holds anything but row numbers is refused here, so it is never written over.
        self.rows()

    def rows(self) -> list[int]:
        return list(read_row_list(self.path, self._shards).tolist()) if self.path.exists() else []

    def change(self, rows: Iterable[int], *, are_marked: bool) -> None:
        marked = {*self.rows(), *rows} if are_marked else set(self.rows()).difference(rows)
        with side_output(self.path) as file:
            file.write("".join(f"{row}\n" for row in sorted(marked)).encode())

    @property
    def command(self) -> str:
        """What writes the set without these rows. Its paths hold in any folder."""
        words = [str(self._found.path.absolute()), "--drop-rows", str(self.path.absolute())]
        return command("mrtool", "convert", "mindrecord", *words, "-o", f"mended/{self._stem}.mindrecord")
