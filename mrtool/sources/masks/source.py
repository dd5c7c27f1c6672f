"""`mrtool.Masks`."""

from __future__ import annotations

import os
import random
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path

from mrtool._util.display import brief, listed, printable
from mrtool._util.files import PathLike
from mrtool._util.walk import distinct_matches
from mrtool.dataset.classes import ClassesLike, EarlierClasses, files_of, load_classes, parse_classes
from mrtool.errors import UsageError
from mrtool.inputs.archives.detection import require_tree
from mrtool.inputs.trees import Tree, text_of
from mrtool.media.image_check import MAX_PIXELS
from mrtool.media.masks import GREY
from mrtool.media.recipe import Recipe
from mrtool.model.chunks import Count, Task, run_keyed
from mrtool.model.contracts import MASKS
from mrtool.model.metadata import MaskFormat, Metadata, Settings
from mrtool.model.parts import are_parts
from mrtool.model.roles import IGNORED_PIXEL
from mrtool.model.schema_files import contracts
from mrtool.pipeline.contract import WHOLE, Plan, Request
from mrtool.sources.images.image_sets import chosen_sets
from mrtool.sources.images.lists import ListOptions
from mrtool.sources.images.records.discovery import RecordFinder
from mrtool.sources.images.tree_sample import sampler
from mrtool.sources.input_parts import input_name, joined_parts
from mrtool.sources.masks.colour_maps import ColorsLike, load_colours, parse_colours
from mrtool.sources.masks.doubts import MaskSample, sampled_mask
from mrtool.sources.masks.folders import MaskFolders, has_folder
from mrtool.sources.masks.legend import CITYSCAPES, IdsLike, Legend, load_ids
from mrtool.sources.masks.lists import listed_pairs, recorded_pairs
from mrtool.sources.masks.names import is_image_folder, is_mask_column
from mrtool.sources.masks.rows import MaskedImage, MaskGroup, MaskRowMaker
from mrtool.sources.masks.summary import summarize

_COLUMNS = ("image", "mask", "file_name", "width", "height")
_ALIASES = {"data": "image", "label": "mask"}
_SAMPLED_MASKS = 200
# CVAT and CamVid have the files of colours, and LabelMe and Roboflow those of names.
_COLOUR_FILES = ("labelmap.txt", "label_colors.txt", "class_dict.csv")
_CLASS_FILES = ("class_names.txt", "_classes.csv", "train/_classes.csv")


@dataclass(frozen=True)
class Masks:
    """Images with segmentation masks: lists of pairs, a dataset's folder or archive, or two folders."""

    paths: PathLike | Sequence[PathLike]
    masks: PathLike | None = None
    """The folder or archive of the masks, or the name of their folders in the dataset."""
    mask_suffix: str | None = None
    """What follows an image's name in that of its mask, such as `_mask`. By default the names tell."""
    image_sets: str | Sequence[str] | None = None
    """Lists in VOC's `ImageSets/Segmentation`, each of which becomes a part, or `all`."""
    colors: ColorsLike | None = None
    """The colour of each class in the order of the ids: a file, a map from name to colour, or `voc`."""
    ids: IdsLike | None = None
    """New ids for some values: a map, rules like `255=1`, a file of them, or `cityscapes`."""
    classes: ClassesLike | None = None
    """The name of each id. A mask with another id is a bad record."""
    root: PathLike | None = None
    """The folder or archive that a list's paths start from, if not the list's own folder."""
    encoding: str | None = None
    check: str = "decode"
    exif: str = "report"
    """Where a mask fits its photo either way up: `apply` turns the photo, and `ignore` drops its rotation."""
    max_pixels: int = MAX_PIXELS

    def __post_init__(self) -> None:
        if self.exif not in ("report", "apply", "ignore"):
            raise UsageError(f"--exif is report, apply or ignore, not {brief(self.exif)}.")
        self._recipe()

    def plan(self, request: Request) -> Plan:
        schema = request.template("deeplab").resolve()
        offered = request.fields_by_column(schema, [*_COLUMNS, *_ALIASES])
        fields = {_ALIASES.get(column, column): field for column, field in offered.items()}
        if any(name not in fields or fields[name].type != "bytes" for name in _ALIASES.values()):
            raise UsageError("A schema for masks has the image and the mask as bytes, as deeplab has.")
        given = [self.classes, self.colors, self.ids]
        maps = [
            path for choice in given if isinstance(choice, (str, os.PathLike)) for path in files_of(choice)
        ]
        request.watch(maps)
        notes: list[str] = []
        parts, folders = self._parts(request, notes)
        groups = list(chain.from_iterable(parts.values()))
        legend = self._legend(self._sample(groups, request), folders, notes)
        maker = MaskRowMaker(self._recipe(), fields, legend, self.exif, _ALIASES)
        return Plan(
            schema,
            {name: _tasks(maker, some) for name, some in parts.items()},
            inputs=chain(maps, *(group.inputs() for group in groups)),
            total=sum(not isinstance(entry, Count) for group in groups for entry in group.entries()),
            unit=" images",
            metadata=Metadata(
                classes=list(map(printable, legend.names)) or None,
                masks=MaskFormat(field=fields["mask"].name, image_field=fields["image"].name),
                settings=Settings(source="masks", check=self.check, exif=self.exif),
            ),
            notes=notes,
            summarize=partial(summarize, legend.names),
            identity=repr(legend),
            layout=replace(
                contracts(MASKS)["deeplab"], image_field=fields["image"].name, mask_field=fields["mask"].name
            ),
        )

    def _recipe(self) -> Recipe:
        # An image that is not to be turned has lost its rotation before the recipe sees it.
        return Recipe(self.check, "apply", self.max_pixels)

    def _parts(
        self, request: Request, notes: list[str]
    ) -> tuple[dict[str, list[MaskGroup]], MaskFolders | None]:
        """The pairs of each part, and the first input that is no list."""
        paths = request.exclusion.among(distinct_matches(self.paths))
        sample_of, is_laid_out = sampler(request), bool(self.masks or self.mask_suffix or self.image_sets)
        finder = RecordFinder(
            sample_of, ListOptions(encoding=self.encoding), self.root, request, False, is_laid_out
        )
        recorded = None if len(paths) == 2 and all(map(Path.is_dir, paths)) else finder.parts(paths)
        if recorded and all(len(own.images) > 1 or own.is_embedded for own in chain(*recorded.values())):
            return {name: list(map(recorded_pairs, some)) for name, some in recorded.items()}, None
        trees = [sample.tree if sample else None for sample in map(sample_of, paths)]
        masks: PathLike | Tree | None = self.masks
        if len(paths) == 2 and all(trees) and masks is None and _are_images_and_masks(paths):
            masks, paths = trees[1], paths[:1]
        if not paths or (self.root and all(trees)):
            raise UsageError("Give a folder or an archive, or a list, which alone takes --root.")
        if is_laid_out and not any(trees):
            raise UsageError("--masks, --mask-suffix and --image-sets go with a folder, and no input is one.")
        found: list[dict[str, list[MaskGroup]]] = []
        first = None
        for path, tree in zip(paths, trees):
            if tree:
                folders = MaskFolders(tree, _masks_for(tree, masks, request), self.mask_suffix)
                found.append(
                    {name: [own] for name, own in folders.parts(chosen_sets(self.image_sets)).items()}
                )
                first = first or folders
                notes += folders.notes
            else:
                root = require_tree(Path(self.root or path.parent), request)
                found.append({WHOLE: [listed_pairs(path, self.encoding, root, notes)]})
        return joined_parts(paths, found), first

    def _sample(self, groups: Sequence[MaskGroup], request: Request) -> MaskSample:
        """The masks are drawn from the whole input, since neighbours tend to hold the same few classes."""
        chosen: list[tuple[int, Tree, MaskedImage]] = []
        draw = random.Random(0)
        for count, (tree, pair) in enumerate((group.mask_tree, pair) for group in groups for pair in group):
            if count < _SAMPLED_MASKS:
                chosen.append((count, tree, pair))
            elif (place := draw.randrange(count + 1)) < _SAMPLED_MASKS:
                chosen[place] = count, tree, pair
        masks = (pair.mask_in(tree) for _, tree, pair in sorted(chosen))
        calls = ((where, partial(sampled_mask, fetch, self.max_pixels)) for where, fetch in masks)
        return MaskSample.of(run_keyed(request.engine, calls))

    def _legend(self, sample: MaskSample, folders: MaskFolders | None, notes: list[str]) -> Legend:
        """What the user gave counts first, and then what the labelling tool left beside the masks."""
        # Only the user renumbers pixels, so the input's own names must get to be compared with an old set's.
        is_told = self.classes is not None and not isinstance(self.classes, EarlierClasses)
        ids = {} if self.ids is None else load_ids(self.ids)
        colours = None if self.colors is None else load_colours(self.colors)
        names: Mapping[int, str] = (
            CITYSCAPES if self.ids == "cityscapes" else colours.names if colours else {}
        )
        if colours is None and (file := _file_beside(folders, _COLOUR_FILES, notes)):
            found = parse_colours(*file)
            colours, names = None if sample.kinds == {GREY} else found, found.names
        elif not names and (file := _file_beside(folders, _CLASS_FILES, notes)):
            names = dict(enumerate(parse_classes(*file, ()).names))
        named = own = _renumbered(names, ids)
        if self.classes is not None and (is_told or not names):
            named = load_classes(self.classes, own).names[:IGNORED_PIXEL]
        if colours is None and (sample.needs_colours or (sample.clash and not ids)):
            raise sample.doubt_about_colours()
        if colours is None and not ids and (doubt := sample.doubt_about_values(named)):
            raise doubt
        if moved := _moved(own, named):
            ids = moved | {value: moved.get(id, id) for value, id in ids.items()}
        return Legend(colours.values if colours else None, ids, named, {} if sample.clash else sample.palette)


def _are_images_and_masks(paths: Sequence[Path]) -> bool:
    """Two folders are that unless they are two datasets, as `train` and `val` are."""
    first, second = map(input_name, paths)
    if is_mask_column(first) and is_image_folder(second):
        raise UsageError(f"Give the images first and the masks second, not {listed(paths)}.")
    return not are_parts([first, second])


def _masks_for(tree: Tree, masks: PathLike | Tree | None, request: Request) -> Tree | str | None:
    if not isinstance(masks, (str, os.PathLike)):
        return masks
    return str(masks) if has_folder(tree, str(masks)) else require_tree(Path(masks), request)


def _file_beside(
    folders: MaskFolders | None, names: Sequence[str], notes: list[str]
) -> tuple[str, str] | None:
    """The text and the path of the first of these files that the dataset has."""
    for name in names:
        if folders and folders.tree.size_of(folders.top + name):
            path = folders.tree.path / folders.top / name
            notes.append(f"The classes are those in {path}.")
            return text_of(folders.tree, folders.top + name), str(path)
    return None


def _renumbered(names: Mapping[int, str], ids: Mapping[int, int]) -> list[str]:
    """The names of values as names of ids. Of values that share an id the first gives the name."""
    first = {ids.get(value, value): name for value, name in sorted(names.items(), reverse=True)}
    first.pop(IGNORED_PIXEL, None)
    return [first.get(id, str(id)) for id in range(max(first, default=-1) + 1)]


def _moved(own: Sequence[str], given: list[str]) -> dict[int, int]:
    """The new id of each class that `--classes` has in another place than the input's own list."""
    moved = {
        id: given.index(name) for id, name in enumerate(own) if name in given and given[id : id + 1] != [name]
    }
    if moved and (lacking := [name for name in own if name not in given]):
        raise UsageError(
            f"--classes reorders the input's classes, but lacks {listed(lacking)}. Add what is missing."
        )
    return moved


def _tasks(maker: MaskRowMaker, groups: Sequence[MaskGroup]) -> Iterator[Task]:
    for group in groups:
        yield from maker.tasks(group.tree, group.pictures())
