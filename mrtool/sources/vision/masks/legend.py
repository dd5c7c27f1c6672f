"""Which class id each value or colour of a mask stands for, and how many pixels each class has."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Union

from mrtool._util.display import brief, counted, listed
from mrtool._util.files import read_small_text
from mrtool.errors import UsageError
from mrtool.media.image_headers import BadImageError
from mrtool.media.masks import COLOUR, GREY, PALETTE, Mask
from mrtool.model.roles import IGNORED_PIXEL

IdsLike = Union[str, "os.PathLike[str]", Mapping[int, int]]

CITYSCAPES = {
    7: "road", 8: "sidewalk", 11: "building", 12: "wall", 13: "fence", 17: "pole", 19: "traffic light",
    20: "traffic sign", 21: "vegetation", 22: "terrain", 23: "sky", 24: "person", 25: "rider", 26: "car",
    27: "truck", 28: "bus", 31: "train", 32: "motorcycle", 33: "bicycle",
}  # fmt: skip
"""The classes that Cityscapes scores, by their values in its `labelIds` files."""
CITYSCAPES_VALUES = range(34)

_RULE = re.compile(r"(-?\d{1,5})(?:-(\d{1,5}))?\s*[=:\s]\s*(\d{1,3})(?:-(\d{1,3}))?")
PIXELS = "pixels of the id "
IMAGES = "masks with the id "
_MOST_LINES = 40


@dataclass(frozen=True)
class Legend:
    colours: Mapping[int, int] | None = None
    """The value of each colour. Without it, a mask's grey levels or palette indexes are its values."""
    ids: Mapping[int, int] = field(default_factory=dict)
    """The id of each value that is not its own id."""
    names: Sequence[str] = ()
    """The class of each id, if the classes are known."""
    palette: Mapping[int, int] = field(default_factory=dict)
    """The colours that other masks give their indexes."""

    def ids_of(self, mask: Mask) -> dict[int, int]:
        """The id of each of the mask's values. A value that has none raises `BadImageError`."""
        ids = {old: self.ids.get(new, new) for old, new in self._values(mask).items()}
        if wrong := [id for id in ids.values() if not 0 <= id <= IGNORED_PIXEL]:
            raise BadImageError(
                f"it holds {listed(wrong)}, but class ids go from 0 to 254; give each an id, like --ids {wrong[0]}=1"
            )
        if self.names and (wrong := [id for id in ids.values() if len(self.names) <= id < IGNORED_PIXEL]):
            raise BadImageError(
                f"it holds the id {listed(wrong)}, but the classes go from 0 to {len(self.names) - 1}; name "
                f"all with --classes, or have the trainer ignore one with --ids {wrong[0]}={IGNORED_PIXEL}"
            )
        return ids

    def _values(self, mask: Mask) -> dict[int, int]:
        if self.colours is not None:
            if unknown := [value for value, colour in mask.colours.items() if colour not in self.colours]:
                unknown.sort(key=mask.pixels.__getitem__, reverse=True)
                shown = listed((f"#{mask.colours[v]:06x} ({mask.pixels[v]:,} pixels)" for v in unknown), 3)
                hint = "; if its grey levels are class ids, leave out --colors" if mask.kind == GREY else ""
                raise BadImageError(f"the colour map lacks {shown}{hint}")
            return {value: self.colours[colour] for value, colour in mask.colours.items()}
        if mask.kind == COLOUR:
            raise BadImageError("it holds colours, not class ids; give the class of each with --colors")
        if clash := palette_clash(self.palette, mask):
            raise BadImageError(f"{clash}; give the class of each colour with --colors")
        return {value: value for value in mask.pixels}


def palette_clash(known: Mapping[int, int], mask: Mask) -> str | None:
    """Programs that shrink a PNG number its colours anew, so that its indexes are no longer class ids."""
    for index, colour in mask.colours.items() if mask.kind == PALETTE else ():
        if index in known and known[index] != colour:
            return f"its index {index} is #{colour:06x}, but #{known[index]:06x} in another mask"
        others = [other for other, seen in known.items() if seen == colour and other not in mask.colours]
        if others and index not in known:
            return f"its colour #{colour:06x} has the index {index}, but {others[0]} in another mask"
    return None


def load_ids(given: IdsLike) -> dict[int, int]:
    """What `--ids` says: `cityscapes`, rules like `0=255,1-150=0-149`, or a file of such rules or of JSON."""
    if given == "cityscapes":
        return dict.fromkeys(CITYSCAPES_VALUES, IGNORED_PIXEL) | {
            old: new for new, old in enumerate(CITYSCAPES)
        }
    if isinstance(given, Mapping):
        text = ",".join(f"{old}={new}" for old, new in given.items())
    else:
        text = read_small_text(Path(given)) if os.path.isfile(given) else str(given)  # noqa: PTH113
    text = re.sub(r"(?m)^\s*(-?\d+)\s*[,;]\s*(\d+)\s*$", r"\1=\2", re.sub(r'[{}"]', "", text))
    ids: dict[int, int] = {}
    for rule in filter(None, map(str.strip, re.split(r"[,;，\n]", text))):
        for old, new in _pairs_of(rule):
            if ids.setdefault(old, new) != new:
                raise UsageError(f"--ids gives the value {old} two ids, {ids[old]} and {new}. Remove one.")
    return ids


def _pairs_of(rule: str) -> list[tuple[int, int]]:
    if match := _RULE.fullmatch(rule):
        old, new = (range(int(match[at]), int(match[at + 1] or match[at]) + 1) for at in (1, 3))
        if old and len(new) in (1, len(old)) and new[-1] <= IGNORED_PIXEL:
            return [(value, new[place % len(new)]) for place, value in enumerate(old)]
    raise UsageError(
        f"--ids takes cityscapes, a file, or rules like 255=1,2-9=0-7 with ids up to 255; {brief(rule)} is none."
    )


def summarize(names: Sequence[str], counts: Mapping[str, int]) -> Iterator[str]:
    for name, amount in counts.items():
        if amount and not name.startswith((PIXELS, IMAGES)):
            yield f"{name}: {amount:,}"
    pixels = {id: amount for id in range(IGNORED_PIXEL + 1) if (amount := counts.get(f"{PIXELS}{id}", 0))}
    classes = [id for id in pixels if id != IGNORED_PIXEL]
    labels = {id: f"{id} {name}" if name != str(id) else name for id, name in enumerate(names)}
    labels[IGNORED_PIXEL] = f"{IGNORED_PIXEL} (ignored)"
    shown = sorted(sorted(pixels, key=pixels.__getitem__)[-_MOST_LINES:])
    yield "Pixels per class"
    for id in shown:
        share, masks = pixels[id] / sum(pixels.values()), counted(counts[f"{IMAGES}{id}"], "mask")
        yield f"  {share:7.2%}  {labels.get(id, id)}: {counted(pixels[id], 'pixel')} in {masks}"
    if len(pixels) > len(shown):
        yield f"  The {len(pixels) - len(shown)} smaller classes are in the counts of the result as JSON."
    count = len(names) or max(classes, default=0) + 1
    if absent := [labels.get(id, id) for id in range(count) if id not in pixels]:
        yield f"  No pixel has the class {listed(absent)}."
    yield f"Train with num_classes: {count} and ignore_label: {IGNORED_PIXEL}."
