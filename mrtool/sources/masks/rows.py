"""From pairs of an image and a mask to rows."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Union

from mrtool._util.files import PathLike
from mrtool.inputs.trees import Fetch, Tree, UnreadableError
from mrtool.media.image_check import read_header
from mrtool.media.image_headers import UPRIGHT, BadImageError, without_rotation
from mrtool.media.masks import Mask, grey_png, read_mask
from mrtool.media.recipe import Prepared
from mrtool.model.chunks import Chunk, Count, Reject
from mrtool.sources.images.rows import Entry, HeldFile, Picture, RowMaker, SizedRow
from mrtool.sources.masks.legend import Legend

PIXELS = "pixels of the id "
IMAGES = "masks with the id "
_UNTURNED = "images whose EXIF rotation was removed, since their masks lie on the stored pixels"


class MaskedImage(NamedTuple):
    image: str
    mask: str
    file_name: str
    origin: str | None = None
    """The line of a list that names them."""
    held: tuple[HeldFile | None, HeldFile | None] = (None, None)
    """The image and the mask, where a table or a shard holds them."""

    def mask_in(self, tree: Tree) -> tuple[str, Fetch]:
        """Where the mask is, for a message, and how to fetch it."""
        if held := self.held[1]:
            return f"{self.origin}, its mask", held.fetch
        origin = f" (from {self.origin})" if self.origin else ""
        return (tree.path / self.mask).as_posix() + origin, tree.fetch(self.mask)


MaskEntry = Union[MaskedImage, Reject, Count]


@dataclass(frozen=True)
class MaskGroup:
    """The images and masks of one list or part."""

    tree: Tree
    mask_tree: Tree
    entries: Callable[[], Iterable[MaskEntry]]
    lists: Sequence[PathLike] = ()

    def __iter__(self) -> Iterator[MaskedImage]:
        return (entry for entry in self.entries() if isinstance(entry, MaskedImage))

    def inputs(self) -> Iterator[PathLike]:
        yield from self.lists
        yield from self.tree.inputs(pair.image for pair in self if not pair.held[0])
        yield from self.mask_tree.inputs(pair.mask for pair in self if not pair.held[1])

    def pictures(self) -> Iterator[Entry]:
        """The values of each picture say where its mask is, and how to fetch it."""
        for entry in self.entries():
            if isinstance(entry, MaskedImage):
                values = dict(zip(("where", "fetch"), entry.mask_in(self.mask_tree)))
                yield Picture(entry.image, entry.file_name, values, entry.origin, held=entry.held[0])
            else:
                yield entry


@dataclass(frozen=True)
class MaskRowMaker(RowMaker):
    """Each mask becomes class ids, and its image must lie under it as it did when the mask was drawn."""

    legend: Legend
    exif: str
    aliases: Mapping[str, str]
    """The column, `image` or `mask`, that each of the trainer's own names stands for."""

    def _row(self, top: str, entry: Picture, fetch: Fetch) -> SizedRow | Reject | Count:
        where = entry.values["where"]
        try:
            mask = read_mask(data := entry.values["fetch"](), self.recipe.max_pixels)
            ids = self.legend.ids_of(mask)
        except (BadImageError, UnreadableError) as error:
            return Reject(where, str(error))
        counts: dict[str, int] = {}
        for value, pixels in mask.pixels.items():
            counts[f"{PIXELS}{ids[value]}"] = counts.get(f"{PIXELS}{ids[value]}", 0) + pixels
            counts[f"{IMAGES}{ids[value]}"] = 1
        if not mask.is_grey_png or any(old != new for old, new in ids.items()):
            data = grey_png(mask.painted(ids))
            counts[f"{mask.kind} masks converted to 8-bit grey PNG of class ids"] = 1
        picture = entry._replace(values={"mask": data}, stated_size=mask.size, counts=counts)
        row = super()._row(top, picture, partial(self._image_under, mask, fetch, counts))
        return (row[0], row[1] + len(data)) if isinstance(row, tuple) else row

    def _image_under(self, mask: Mask, fetch: Fetch, counts: dict[str, int]) -> bytes:
        """OpenCV applies an EXIF rotation and MindSpore does not, so an image keeps one only to be turned."""
        header = read_header(data := fetch())
        stored = header.width, header.height
        upright = stored[::-1] if header.is_sideways else stored
        if mask.size not in (stored, upright):
            raise BadImageError("it is {} x {}, but its mask is {} x {}".format(*upright, *mask.size))
        if header.orientation == UPRIGHT:
            return data
        if stored == upright and self.exif == "report" and not mask.is_turned:
            raise BadImageError(
                "it has an EXIF rotation, and the size of its mask fits either way up; add --exif apply if the "
                "mask was drawn on the photo as a viewer shows it, or --exif ignore if on its stored pixels"
            )
        if mask.size == upright and (stored != upright or self.exif != "ignore"):
            return data
        counts[_UNTURNED] = 1
        return without_rotation(data)

    def _chunk(self, top: str, rows: Sequence[tuple[Picture, Prepared]]) -> Chunk:
        chunk = super()._chunk(top, rows)
        aliased = {alias: chunk.columns[column] for alias, column in self.aliases.items()}
        return replace(chunk, columns={**chunk.columns, **aliased})
