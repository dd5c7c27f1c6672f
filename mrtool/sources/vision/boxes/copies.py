"""Datasets often have their boxes in several formats, of which the user has chosen one."""

from __future__ import annotations

import csv
from collections.abc import Callable
from functools import cached_property, partial

from mrtool._util.files import kind_of
from mrtool.inputs.trees import has_image_suffix, stem_of
from mrtool.sources.vision.boxes.box_tables import BoxColumns
from mrtool.sources.vision.images.other_formats import holds_boxes
from mrtool.sources.vision.planner import Parsed
from mrtool.sources.vision.resolver import inner_name
from mrtool.sources.vision.tree_sample import TreeSample


def spare_copies(found: Parsed) -> None:
    """Let the account pass over the files that only repeat the boxes of `found`."""
    copies = _BoxCopies(found)
    for scope in found.scopes:
        scope.spares = partial(copies.spares, scope.spares, TreeSample(scope.tree))


class _BoxCopies:
    def __init__(self, found: Parsed) -> None:
        self._found = found

    def spares(self, others: Callable[[str], bool] | None, files: TreeSample, name: str) -> bool:
        if others and others(name):
            return True
        if kind_of(name) == ".csv":
            # A table of only some images may be a part, which would be lost.
            return _stems_in_table(files.content(name)) in filter(None, (self._stems, *self._of_parts))
        is_paired = not has_image_suffix(name) and stem_of(name) in self._stems
        return is_paired and holds_boxes(name, files.content(name))

    @cached_property
    def _of_parts(self) -> list[set[str]]:
        """The stems of the images that have a box."""
        return [
            {stem_of(own.image.name) for own in samples.glance() if own.drawing and own.drawing.names}
            for samples in self._found.samples
        ]

    @cached_property
    def _stems(self) -> set[str]:
        return set().union(*self._of_parts)


def _stems_in_table(content: bytes) -> set[str]:
    """The stems of the images in a table of boxes. Any other file has none."""
    rows = csv.reader(content.decode("utf-8-sig", "replace").splitlines())
    try:
        cells = (cell for row in rows for cell in row) if BoxColumns.among(next(rows, [])) else ()
        return {stem_of(inner_name(cell)) for cell in cells if has_image_suffix(cell)}
    except csv.Error:
        return set()
