"""Signs, in a sample of the masks, that their values are not the class ids that their user means."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from mrtool._util.display import listed
from mrtool.errors import Advice, DataError
from mrtool.inputs.trees import Fetch, UnreadableError
from mrtool.media.image_headers import BadImageError
from mrtool.media.masks import COLOUR, GREY, PALETTE, WHITE, Mask, read_mask, voc_colour
from mrtool.model.roles import IGNORED_PIXEL
from mrtool.sources.vision.masks.legend import CITYSCAPES_VALUES, palette_clash

# Class ids start near 0, and grey levels that are meant to be seen lie at least this far from it.
_VISIBLE_LEVEL = 29
_MOST_ADVISED_COLOURS = 40
_SHARE_OF_BLACK_AND_WHITE = 0.8


@dataclass
class MaskSample:
    """What some of the masks hold."""

    kinds: set[str] = field(default_factory=set)
    values: Counter[int] = field(default_factory=Counter)
    """The pixels of each grey level or palette index."""
    colours: set[int] = field(default_factory=set)
    palette: dict[int, int] = field(default_factory=dict)
    clash: str | None = None
    """How the palette of one mask contradicts that of another."""
    is_cityscapes: bool = False

    @classmethod
    def of(cls, masks: Iterable[tuple[str, Mask | None]]) -> MaskSample:
        sample = cls()
        for where, mask in masks:
            if mask is None:
                continue
            sample.kinds.add(mask.kind)
            sample.colours.update(mask.colours.values())
            sample.values.update(mask.pixels if mask.kind != COLOUR else {})
            sample.is_cityscapes |= "_labelIds.png" in where
            if clash := palette_clash(sample.palette, mask):
                sample.clash = sample.clash or f"{where}: {clash}"
            elif mask.kind == PALETTE:
                sample.palette.update(mask.colours)
        return sample

    @property
    def needs_colours(self) -> bool:
        return COLOUR in self.kinds

    def doubt_about_colours(self) -> DataError:
        ways = []
        # Any round colour is somewhere in that palette, so only its start is a sign.
        if self.colours <= set(map(voc_colour, [*range(_MOST_ADVISED_COLOURS), IGNORED_PIXEL])):
            ways.append(Advice("If they are the colours of Pascal VOC, as LabelMe writes them", colors="voc"))
        if len(self.colours) <= _MOST_ADVISED_COLOURS:
            found = ",".join(f"{colour:06x}" for colour in sorted(self.colours))
            ways.append(Advice("To number the colours that were seen from 0, in this order", colors=found))
        if self.clash and not self.needs_colours:
            same = f"{min(self.values)}={min(self.values)}"
            ways.append(Advice("If the indexes are the class ids all the same", ids=same))
            return DataError(f"{self.clash}, so the indexes may not be class ids.", *ways)
        blended = f" As many as {len(self.colours):,} may come from smoothed edges." if not ways else ""
        return DataError(
            f"The masks hold colours, not class ids.{blended} "
            "Give --colors a file with a line like road 128 64 128 for each class.",
            *ways,
        )

    def doubt_about_values(self, names: Sequence[str]) -> DataError | None:
        values = sorted(self.values)
        others = [value for value in values if value]
        if not others:
            way = Advice("If they are all background", ids="0=0")
            return (
                DataError("The masks hold only 0, so a model could learn nothing.", way) if values else None
            )
        keep = Advice(
            f"If these are the class ids, and {IGNORED_PIXEL} is to be ignored",
            ids=f"{others[-1]}={others[-1]}",
        )
        # With no id but 0 and the ignored one, there would be nothing to learn.
        has_class = any(0 < value < IGNORED_PIXEL for value in values)
        keeps = [keep] if has_class and values[0] >= 0 and values[-1] <= IGNORED_PIXEL else []
        if self.is_cityscapes and values[-1] in CITYSCAPES_VALUES:
            return DataError(
                "The masks are named like those of Cityscapes, which scores only 19 of its 34 ids.",
                Advice("To number those 19 from 0 and ignore the others", ids="cityscapes"),
                *keeps,
            )
        if self._is_smoothed(len(names)):
            return DataError(
                "The masks are black and white with shades of grey between, as smoothing or JPEG leaves them.",
                Advice(
                    "To take the dark pixels as class 0 and the light ones as class 1",
                    ids="0-127=0,128-255=1",
                ),
                *keeps,
            )
        is_grey = GREY in self.kinds or all(colour % (WHITE // 255) == 0 for colour in self.colours)
        are_named = others[0] < len(names)
        if others == [IGNORED_PIXEL] or (is_grey and others[0] >= _VISIBLE_LEVEL and not are_named):
            rules = ",".join(f"{old}={new}" for new, old in enumerate(others, 1))
            ways = (
                [Advice("If each level is a class", ids=rules)]
                if len(others) <= _MOST_ADVISED_COLOURS
                else []
            )
            return DataError(
                f"The masks hold {listed(values)}, which look like grey levels and not like class ids. "
                f"The trainer would take them as they are, and ignore {IGNORED_PIXEL}.",
                *ways,
                *keeps,
            )
        return None

    def _is_smoothed(self, classes: int) -> bool:
        ends = self.values[0], self.values[IGNORED_PIXEL]
        light = [value for value in self.values if max(classes, 200) <= value < IGNORED_PIXEL]
        return (
            len(light) > 1
            and all(ends)
            and sum(ends) >= _SHARE_OF_BLACK_AND_WHITE * sum(self.values.values())
        )


def sampled_mask(fetch: Fetch, max_pixels: int) -> Mask | None:
    """A bad mask gives None, and is reported when its row is made."""
    try:
        return read_mask(fetch(), max_pixels).without_pixels()
    except (BadImageError, UnreadableError):
        return None
