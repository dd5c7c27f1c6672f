"""The lines that tell how many pixels each class has."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from mrtool._util.display import counted, listed
from mrtool.model.roles import IGNORED_PIXEL

PIXELS = "pixels of the id "
IMAGES = "masks with the id "
_MOST_LINES = 40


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
