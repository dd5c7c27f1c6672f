"""`mrtool.Masks`."""

from __future__ import annotations

import os
import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path

from mrtool._util.display import listed
from mrtool._util.files import PathLike
from mrtool._util.walk import distinct_matches
from mrtool.dataset.classes import EarlierClasses, files_of, load_classes, parse_classes
from mrtool.errors import UsageError
from mrtool.inputs.archives.detection import require_tree
from mrtool.inputs.trees import Tree, text_of
from mrtool.media.masks import GREY
from mrtool.model.chunks import run_keyed
from mrtool.model.parts import are_parts
from mrtool.model.roles import IGNORED_PIXEL
from mrtool.pipeline.contract import Plan, Request
from mrtool.sources.table.choices import Names, names_in
from mrtool.sources.vision.images.lists import ImageList, ListOptions
from mrtool.sources.vision.images.other_formats import refuse_file_of_polygons
from mrtool.sources.vision.images.records.discovery import RecordFinder
from mrtool.sources.vision.input_parts import input_name, joined_parts
from mrtool.sources.vision.masks.colour_maps import ColorsLike, load_colours, parse_colours
from mrtool.sources.vision.masks.doubts import MaskSample, sampled_mask
from mrtool.sources.vision.masks.folders import CLASS_FILES, COLOUR_FILES, MaskFolders, has_folder
from mrtool.sources.vision.masks.legend import CITYSCAPES, IdsLike, Legend, load_ids
from mrtool.sources.vision.masks.lists import listed_pairs, recorded_pairs
from mrtool.sources.vision.masks.names import is_image_folder, is_mask_column
from mrtool.sources.vision.options import ImageOptions, Inputs
from mrtool.sources.vision.planner import Parsed, Planner
from mrtool.sources.vision.sample import ImageFile, Samples
from mrtool.sources.vision.target import RowTarget
from mrtool.sources.vision.tree_sample import sampler

_SAMPLED_MASKS = 200


@dataclass(frozen=True)
class Masks(ImageOptions, Inputs):
    """Images with segmentation masks: lists of pairs, a dataset's folder or archive, or two folders.

    `classes` is the name of each id. A mask with another id is a bad record.
    """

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
    root: PathLike | None = None
    """The folder or archive that a list's paths start from, if not the list's own folder."""
    encoding: str | None = None
    drop: Names = ()
    """Columns of a table or a shard to leave out, such as a second mask."""

    def plan(self, request: Request) -> Plan:
        target, found = RowTarget(self, request, request.template("deeplab"), ["mask"]), Parsed({})
        given = (choice for choice in (self.colors, self.ids) if isinstance(choice, (str, os.PathLike)))
        found.files += (path for choice in given for path in files_of(choice))
        request.watch(found.files)
        folders = self._find(request, found)
        for samples in found.samples:
            samples.has_masks = True
        found.legend = (
            self._legend(self._sample(found.samples, request), folders, found.notes)
            if target.has_ids
            else Legend()
        )
        return Planner(self, request, target, found).plan()

    def _find(self, request: Request, found: Parsed) -> MaskFolders | None:
        """Put the pairs of each part into `found`, and return the first input that is no list."""
        paths = request.exclusion.among(distinct_matches(self.paths))
        sample_of, is_laid_out = sampler(request), bool(self.masks or self.mask_suffix or self.image_sets)
        options, dropped = ListOptions(encoding=self.encoding, is_flat=True), names_in(self.drop)
        finder = RecordFinder(sample_of, options, self.root, request, False, is_laid_out)
        recorded = None if len(paths) == 2 and all(map(Path.is_dir, paths)) else finder.parts(paths)
        if recorded and all(len(own.images) > 1 or own.is_embedded for own in chain(*recorded.values())):
            found.parts = {
                name: [recorded_pairs(own, dropped, request.account) for own in some]
                for name, some in recorded.items()
            }
            found.scopes = finder.scopes
            return None
        trees = [sample.tree if sample else None for sample in map(sample_of, paths)]
        masks: PathLike | Tree | None = self.masks
        if len(paths) == 2 and all(trees) and masks is None and _are_images_and_masks(paths):
            masks, paths = trees[1], paths[:1]
        if not paths:
            raise UsageError("Give a folder, an archive or a list.")
        if (self.root or dropped) and all(trees):
            raise UsageError("--root and --drop go with a list or a table, and no input is one.")
        if is_laid_out and not any(trees):
            raise UsageError("--masks, --mask-suffix and --image-sets go with a folder, and no input is one.")
        parts: list[dict[str, Samples]] = []
        first = None
        for path, tree in zip(paths, trees):
            if tree:
                folders = MaskFolders(tree, _masks_for(tree, masks, request), self.mask_suffix)
                parts.append(folders.parts(self.image_sets))
                first = first or folders
                found.notes += folders.notes
                found.scopes += folders.scopes()
            else:
                refuse_file_of_polygons(path)
                source = ImageList.given(path, self.root, options, request)
                parts.append(listed_pairs(source, dropped, request.account).divided())
                found.gives_groups = source.group is not None
        found.parts = joined_parts(paths, [{name: [own] for name, own in some.items()} for some in parts])
        return first

    def _sample(self, found: Sequence[Samples], request: Request) -> MaskSample:
        """The masks are drawn from the whole input, since neighbours tend to hold the same few classes."""
        chosen: list[tuple[int, Tree, ImageFile]] = []
        draw = random.Random(0)
        masks = ((samples.mask_tree, own.mask) for samples in found for own in samples.glance() if own.mask)
        for count, (tree, mask) in enumerate(masks):
            if count < _SAMPLED_MASKS:
                chosen.append((count, tree, mask))
            elif (place := draw.randrange(count + 1)) < _SAMPLED_MASKS:
                chosen[place] = count, tree, mask
        calls = (
            (
                (tree.path / mask.name).as_posix(),
                partial(sampled_mask, mask.fetch_from(tree), self.max_pixels),
            )
            for _, tree, mask in sorted(chosen)
        )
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
        if colours is None and (file := _file_beside(folders, COLOUR_FILES, notes)):
            found = parse_colours(*file)
            colours, names = None if sample.kinds == {GREY} else found, found.names
        elif not names and (file := _file_beside(folders, CLASS_FILES, notes)):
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
