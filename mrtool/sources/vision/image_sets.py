"""Pascal VOC's lists in `ImageSets`, which name the images of each part for boxes and for masks."""

from __future__ import annotations

from collections.abc import Sequence

from mrtool.inputs.trees import Tree, has_image_suffix, stem_of, text_of
from mrtool.sources.vision.images.list_columns import clean_path


def chosen_sets(given: str | Sequence[str] | None) -> list[str]:
    """The names that `--image-sets` gives."""
    return list(filter(None, map(str.strip, given.split(",") if isinstance(given, str) else given or ())))


def listed_stems(tree: Tree, name: str) -> list[str]:
    """The lines of a list. Some tools write the path of a file where VOC has its stem."""
    lines = filter(None, map(clean_path, text_of(tree, name).splitlines()))
    return [
        stem_of(line) if has_image_suffix(line) or line.lower().endswith(".xml") else line for line in lines
    ]
