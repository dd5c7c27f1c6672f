"""The account of a folder or an archive: each file is used, inert or set aside, or else the run stops."""

from __future__ import annotations

import os
import posixpath
import re
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from glob import escape
from itertools import compress, islice, takewhile
from pathlib import Path

import numpy as np

from mrtool._util.display import counted, listed
from mrtool._util.files import PathLike, kind_of
from mrtool._util.notes import log
from mrtool._util.walk import Walker
from mrtool.checks.pieces import A_FEW, FIGURES_AND_PAPERS, is_known_inert
from mrtool.errors import Advice, DataError
from mrtool.inputs.archives.detection import has_archive_suffix
from mrtool.inputs.exclusion import pattern_for
from mrtool.inputs.trees import IMAGE_SUFFIXES, Folder, Tree, has_image_suffix, last_name, stem_of, walk
from mrtool.model.parts import may_be_part, role_of
from mrtool.pipeline.contract import Request
from mrtool.sources.vision.sample import ImageSample, Parts, Samples

_MOST_NAMED_FILES = 8
_IMAGES_COMPARED = 100
_Key = tuple[str, str]
_LITTER = "hidden"
# A contest's sample submission gives every test image a made-up label.
ABOUT_THE_DATA = re.compile(
    r"submi(ssion|t)|提交|readme|licen[cs]e|credits|attribution|copyright|^notes\.json|\.(cache|config)$",
    re.IGNORECASE,
)


@dataclass
class Scope:
    """A folder of the input, and what a parser knows of the files in it that are no sample's image or mask."""

    tree: Tree
    top: str = ""
    read: list[str] = field(default_factory=list)
    """The lists and annotations that were read."""
    spares: Callable[[str], bool] | None = None
    """This tells the files that the user's choices leave out, as a schema of boxes does masks."""
    ways: Callable[[Sequence[str]], Iterable[Advice]] | None = None
    """This gives the ways to read some files that were not."""


@dataclass
class _Unread:
    """The files of one kind in one folder."""

    folder: str
    kind: str
    names: list[str]
    """The first few."""
    count: int
    ending: str
    """What all their names end in."""
    is_among_used: bool
    """Whether their folder has used files of their kind."""
    lack_a_partner: bool
    """Whether they are images without a label, or the reverse. A further mask is neither."""


class _Use:
    """The files that are used. Each takes 8 bytes here, and the images of a set are never held by name."""

    def __init__(self) -> None:
        self._hashes = array("q")
        self.kinds: defaultdict[str, set[str]] = defaultdict(set)
        """The suffixes of the used files in each folder, by its whole path."""
        self.of_masks: set[str] = set()

    def add(self, tree: Tree, names: Iterable[str], *, are_masks: bool = False) -> None:
        places: dict[str, str] = {}
        for name in names:
            folder, _, own = name.rpartition("/")
            place = places.get(folder) or places.setdefault(folder, _place(tree, folder))
            self.kinds[place].add(own[own.rfind(".") :].lower())
            self._hashes.append(hash((place, os.path.normcase(own))))
        self.of_masks.update(places.values() if are_masks else ())

    def close(self) -> None:
        self._sorted = np.sort(np.append(np.frombuffer(self._hashes, np.int64), np.iinfo(np.int64).max))

    def unused(self, place: str, names: Sequence[str]) -> list[str]:
        hashes = np.array([hash((place, os.path.normcase(name))) for name in names], np.int64)
        return list(compress(names, self._sorted[np.searchsorted(self._sorted, hashes)] != hashes))

    def reaches(self, place: str) -> bool:
        return place in self.kinds or any(used.startswith(place + os.sep) for used in self.kinds)


def settle(
    scopes: Sequence[Scope], found: Sequence[Samples], given: Iterable[PathLike], request: Request
) -> None:
    """Raise if a file of the scopes matters and no sample uses it. The others are counted.

    `given` are the files that options name.
    """
    if not scopes:
        return
    use = _Use()
    for samples in found:
        use.add(samples.tree, samples.image_names())
        if samples.has_masks:
            use.add(samples.mask_tree, samples.mask_names(), are_masks=True)
        for bad in samples.bad_samples():
            use.add(samples.tree, bad.images)
            use.add(samples.mask_tree, bad.masks, are_masks=True)
    archives = {
        own.path
        for samples in found
        for own in (samples.tree, samples.mask_tree)
        if not isinstance(own, Folder)
    }
    use.add(Folder(Path()), (Path(path).absolute().as_posix() for path in (*archives, *given)))
    for scope in scopes:
        use.add(scope.tree, scope.read)
    use.close()
    for scope in scopes:
        unread = list(_unread(scope, use, request))
        figures = [some for some in unread if _may_be_figures(some)]
        are_few = sum(some.count for some in figures) <= A_FEW
        mattering = []
        for some in unread:
            if (are_few and some in figures) or (some.lack_a_partner and request.skip_errors):
                request.account.inert_files[some.kind] += some.count
            else:
                mattering.append(some)
        if mattering:
            raise _error(scope, mattering, use)


def require_own_images(parts: Parts) -> None:
    """Raise if a part took the images of another, as happens where both number their files from 1."""
    for some in parts.values():
        _require_one_drawing(some)
    roles = {name: may_be_part(name) for name in parts}
    picks: dict[str, dict[_Key, ImageSample]] = {}
    for name in list(parts)[1:]:
        # Lists that are sorted by class start alike, so the images are taken from all over the part.
        step = sum(samples.tally.records for samples in parts[name]) // _IMAGES_COMPARED + 1
        picks[name] = dict(islice(_named_images(parts[name]), 0, None, step))
    for name, some in parts.items():
        others = {
            other: pick for other, pick in picks.items() if pick and roles[other] not in (None, roles[name])
        }
        shared: dict[str, dict[_Key, ImageSample]] = {other: {} for other in others}
        for key, sample in _named_images(some) if others and roles[name] else ():
            for other, pick in others.items():
                if key in pick:
                    shared[other][key] = sample
        for other, pick in others.items():
            unlike = [key for key, sample in shared[other].items() if _facts(sample) != _facts(pick[key])]
            if unlike and len(shared[other]) > max(1, len(pick) / 2):
                key = unlike[0]
                raise DataError(
                    f"The parts {name} and {other} would have the same images with other labels: both "
                    f"{shared[other][key].origin} and {pick[key].origin} lead to {Path(*key)}. Keep the images of "
                    "each part in a folder of its name, and give --images or --root the folder above those."
                )


def _require_one_drawing(some: Iterable[Samples]) -> None:
    """Raise if two folders of annotations lead to one image, as where the images of one of them are missing."""
    seen: dict[_Key, ImageSample] = {}
    for key, sample in takewhile(lambda named: named[1].drawing, _named_images(some)):
        first = seen.setdefault(key, sample)
        if first is sample or _facts(first) == _facts(sample):
            continue
        folder, other = (Path(str(own.origin)).parent for own in (first, sample))
        if folder != other:
            raise DataError(
                f"Both {first.origin} and {sample.origin} lead to {Path(*key)}, and they differ. Keep the images "
                "of each in a folder named like its own, or set one of the two folders aside with --exclude."
            )


def _named_images(some: Iterable[Samples]) -> Iterator[tuple[_Key, ImageSample]]:
    """The samples that a list or an annotation names, each with its tree and its name there."""
    for samples in some:
        top = os.path.realpath(samples.tree.path)
        named = takewhile(lambda sample: sample.origin and not sample.image.held, samples.glance())
        yield from (((top, sample.image.name), sample) for sample in named)


def _facts(sample: ImageSample) -> object:
    drawing = sample.drawing
    return sample.label, sample.mask, drawing and (drawing.names, drawing.corners.tolist())


def _place(tree: Tree, folder: str) -> str:
    return os.path.realpath(tree.path / folder)


def _unread(scope: Scope, use: _Use, request: Request) -> Iterator[_Unread]:
    tree, inert = scope.tree, request.account.inert_files
    for folder, listing in walk(tree, scope.top):
        place = _place(tree, folder)
        inert.update({_LITTER: listing.litter} if listing.litter else {})
        by_kind, unused = defaultdict(list), use.unused(place, listing.files)
        # A link to nothing may have been a class or a part.
        paths = (tree.path / folder / name for name in unused if isinstance(tree, Folder))
        for note in Walker(dead_links=[path for path in paths if not os.path.exists(path)]).link_notes:  # noqa: PTH110
            log.warning("%s", note)
        for name in unused:
            if _is_inert(tree, folder + name, listing.folders) or (
                scope.spares and scope.spares(folder + name)
            ):
                inert[kind_of(name)] += 1
            else:
                by_kind[kind_of(name)].append(name)
        used = use.kinds.get(place, set())
        for kind, names in by_kind.items():
            ending = posixpath.commonprefix([name[::-1] for name in names])[::-1]
            is_among = kind in used or (kind in IMAGE_SUFFIXES and not used.isdisjoint(IMAGE_SUFFIXES))
            lack_a_partner = is_among and place not in use.of_masks
            first = names[: _MOST_NAMED_FILES + 1]
            yield _Unread(folder, kind, first, len(names), ending, is_among, lack_a_partner)


def _is_inert(tree: Tree, name: str, folders: Sequence[str]) -> bool:
    is_unpacked = has_archive_suffix(name) and stem_of(name).partition(".")[0] in folders
    is_about = not has_image_suffix(name) and ABOUT_THE_DATA.search(last_name(name))
    return bool(is_about or is_unpacked or is_known_inert(tree.path / name) or not tree.size_of(name))


def _may_be_figures(unread: _Unread) -> bool:
    """A few pictures describe a dataset, unless they lie among its samples or in a part."""
    if unread.kind not in IMAGE_SUFFIXES:
        return unread.kind in FIGURES_AND_PAPERS
    return not (unread.is_among_used or any(map(role_of, unread.folder.split("/"))))


def _error(scope: Scope, unread: Sequence[_Unread], use: _Use) -> DataError:
    tree = scope.tree
    names = [some.folder + name for some in unread for name in some.names]
    patterns: dict[str, None] = {}
    skips = {}
    for some in unread:
        if own := _patterns(scope, some, use):
            patterns.update(dict.fromkeys(own))
        else:
            skips = {"on_error": "skip"}
    exclude = {"exclude": [*tree.exclusion.patterns, *patterns]} if patterns else {}
    are_unnamed = all(some.lack_a_partner and has_image_suffix(some.kind) for some in unread)
    examples = listed(dict.fromkeys(tree.path / some.folder / some.names[0] for some in unread), 3)
    return DataError(
        f"{tree.path / scope.top} has {counted(sum(some.count for some in unread), 'file')} that "
        f"{'no list or annotation names' if are_unnamed else 'would not be read'}, such as {examples}.",
        *(scope.ways(names) if scope.ways else ()),
        Advice("If they are no part of the data", **exclude, **skips),
    )


def _patterns(scope: Scope, unread: _Unread, use: _Use) -> list[str]:
    """What `--exclude` needs to set these files aside, and no used one. It is empty if that would take too many."""
    tree, steps = scope.tree, unread.folder.split("/")[:-1]
    for depth in range(scope.top.count("/") + 1, len(steps) + 1):
        if not use.reaches(_place(tree, folder := "/".join(steps[:depth]))):
            return [pattern_for(tree.path / folder)]
    is_kind_used = any(unread.kind in kinds for kinds in use.kinds.values())
    if unread.count > 1 and unread.kind.startswith(".") and not is_kind_used and "." in unread.ending:
        return [f"*{escape(unread.ending[unread.ending.rfind('.') :])}"]
    if unread.count <= _MOST_NAMED_FILES:
        return [pattern_for(tree.path / unread.folder / name) for name in unread.names]
    if unread.lack_a_partner:
        return []
    return [posixpath.join(pattern_for(tree.path / unread.folder), f"*{escape(unread.ending)}")]
