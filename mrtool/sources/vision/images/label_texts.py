"""Labels that lie in a small file beside each image, such as `1.txt` for `1.jpg`, as ModelArts imports them."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from mrtool._util.files import kind_of
from mrtool._util.text import ShortTexts
from mrtool.errors import DataError
from mrtool.inputs.trees import content_of, has_image_suffix, last_name, walk
from mrtool.sources.vision.boxes.labelme_file import flags_in
from mrtool.sources.vision.tree_sample import TreeSample

LABEL_KINDS = (".txt", ".cls")
FLAGS = ".json"
"""LabelMe gives a whole image its class as a flag in such a file."""
_FILES_JUDGED = 200


class LabelTexts:
    """The files of one suffix in a tree. They are too short to tell their encoding one by one."""

    def __init__(self, sample: TreeSample, kind: str, encoding: str | None = None) -> None:
        self._tree, self._kind = sample.tree, kind
        contents = map(sample.content, islice(sample.files(kind), _FILES_JUDGED))
        self._encoding = encoding
        self._texts = ShortTexts.of(() if encoding else contents, f"The {kind} files in {self._tree.path}")

    def label(self, name: str, image: str) -> str:
        """The text of a file, without the image's name that some put first. Several lines are several labels."""
        try:
            text = self._texts.decode(content_of(self._tree, name), self._encoding)
        except UnicodeError:
            raise DataError(
                f"{self._tree.path / name} is not text in {self._encoding or 'UTF-8 or GBK'}. Save it as UTF-8."
            ) from None
        if self._kind == FLAGS:
            return ";".join(flags_in(text) or ())
        own_name = re.escape(last_name(self._tree.readable(image)))
        lines = re.sub(rf"^\s*{own_name}[\s,;]+", "", text).splitlines()
        return ";".join(filter(None, map(str.strip, lines)))

    def write_list(self, path: Path) -> None:
        """Write each image that has a label as a line of JSON."""
        with path.open("w", encoding="ascii") as file:
            for name, image in self._pairs():
                if label := self.label(name, image):
                    print(json.dumps({"path": image, "label": label}), file=file)

    def names(self) -> Iterator[str]:
        return (name for name, _ in self._pairs())

    def _pairs(self) -> Iterator[tuple[str, str]]:
        for folder, listing in walk(self._tree, ""):
            texts = {name.rpartition(".")[0]: name for name in listing.files if kind_of(name) == self._kind}
            for image in filter(has_image_suffix, listing.files):
                if name := texts.get(image.rpartition(".")[0]) or texts.get(image):
                    yield folder + name, folder + image
