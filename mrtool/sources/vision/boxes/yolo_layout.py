"""Where a YOLO dataset has its class names, its parts, and the labels of each image."""

from __future__ import annotations

import posixpath
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from mrtool._util.display import listed
from mrtool._util.files import kind_of
from mrtool.errors import Advice, DataError
from mrtool.inputs.archives.detection import open_tree, require_tree
from mrtool.inputs.exclusion import pattern_for
from mrtool.inputs.trees import (
    Folder,
    Tree,
    files_below,
    folder_of,
    has_image_suffix,
    images_in,
    last_name,
    stem_of,
    text_of,
    walk,
)
from mrtool.inputs.workspace import Workspace
from mrtool.model.parts import in_order_of_use, role_of
from mrtool.sources.vision.account import Scope
from mrtool.sources.vision.boxes.box_source import MOST_CLASSES, is_mask_picture
from mrtool.sources.vision.input_parts import by_part
from mrtool.sources.vision.resolver import PATHS_TRIED, Resolver, find, images_of
from mrtool.sources.vision.sample import ImageFile

_USUAL_LAYOUT = "Those of images/train/a.jpg belong in labels/train/a.txt, or beside it."
# Darknet's obj.data has the same settings as lines of `key = value`.
_SETTINGS = (".yaml", ".yml", ".data")
_IS_OF_A_DATASET = re.compile(r"^(names|train) *[:=]|^ +train_set *:", re.MULTILINE)
# MindYOLO writes train_set for train.
_PART_KEY = re.compile(r"(train|val|valid|validation|test)(_set)?")
_NAMES_FILE = re.compile(r"(classes|predefined_classes|labels)\.txt|.*\.(names|labels)", re.IGNORECASE)
_NO_LABELS = re.compile(r"(readme(\.\w+)?|license|requirements)\.txt", re.IGNORECASE)
_LAST_IMAGES_FOLDER = re.compile(r"(.*/|)(?:jpeg)?images/(.*)", re.IGNORECASE)


class LabelledImage(NamedTuple):
    image: ImageFile
    labels: str | None
    """An image with no such file has no box."""


class YoloLayout:
    def __init__(self, path: Path, workspace: Workspace) -> None:
        self.notes: list[str] = []
        self.files: list[str] = []
        """The files that were read, besides the labels."""
        self._workspace, self._tops = workspace, set[tuple[str, str]]()
        tree = open_tree(path, workspace)
        if not tree and path.suffix.lower() not in _SETTINGS:
            raise DataError(f"{path} is no YOLO dataset. Give its YAML file, its folder or an archive of it.")
        self.tree, self._is_whole = tree or require_tree(path.parent, workspace), tree is not None
        self._yaml = self._find_yaml() if tree else path.name
        self._yaml_path = self.tree.path / (self._yaml or "")
        self._settings = self._read_yaml(self._yaml) if self._yaml else {}
        self.has_keypoints = "kpt_shape" in self._settings
        self.names = self._names()

    def parts(self, images: Tree | None) -> dict[str, list[LabelledImage]]:
        """The parts that the YAML file states, or else those that the folders show."""
        keys = (_PART_KEY.fullmatch(key) for key, value in self._settings.items() if value)
        stated = {key[1]: key[0] for key in keys if key}
        if images or not stated:
            return self._found_parts(images)
        parts = {name: self._stated_pairs(stated[name]) for name in in_order_of_use(stated)}
        if not next(iter(parts.values())):
            raise DataError(
                f"{self.notes[0]} Correct the path there, or name the folder of the images with --images."
            )
        if not any(pair.labels for pairs in parts.values() for pair in pairs):
            raise DataError(f"No image that {self._yaml_path} leads to has labels. {_USUAL_LAYOUT}")
        return {name: pairs for name, pairs in parts.items() if pairs}

    def scope(self, pairs: Sequence[LabelledImage]) -> Scope:
        """A file of settings may lie among much else, and then only the folder of its data is accounted for."""
        read = [*self.files, *(pair.labels for pair in pairs if pair.labels)]
        folders = {folder_of(name) for pair in pairs for name in (pair.image.name, pair.labels) if name}
        inner = {name for name in folders if not name.startswith(("/", "..")) and ":" not in name}
        # The settings may take a part from another dataset in place of this one's own.
        elsewhere = _roles_in(folders - inner) - _roles_in(inner)

        # The choice among several files of settings is one among the folders too.
        settings = (
            n for n in self.tree.listing("").files if n.lower().endswith(_SETTINGS) and not self._is_whole
        )
        is_chosen = sum(bool(_IS_OF_A_DATASET.search(text_of(self.tree, name))) for name in settings) > 1

        def spares(name: str) -> bool:
            is_sample = has_image_suffix(name) or ("/" in name and kind_of(name) == ".txt")
            is_replaced = (is_chosen and folder_of(name) not in folders) or bool(
                elsewhere & _roles_in([name])
            )
            return is_mask_picture(name) or is_replaced or not (is_sample or self._is_whole)

        if self._is_whole:
            return Scope(self.tree, "", read, spares)
        if not inner:
            return Scope(self.tree, "", read, lambda _name: True)
        steps = posixpath.commonpath(inner).split("/")
        top = "".join(f"{step}/" for step in (steps[:-1] if role_of(steps[-1]) else steps) if step)
        return Scope(self.tree, top, read, spares)

    def _paths(self, key: str) -> list[str]:
        """Nested values are never spelt out, since a few aliases can stand for billions of them."""
        value = self._settings.get(key, [])
        paths = value if isinstance(value, list) else [value]
        if not all(isinstance(path, str) for path in paths):
            raise DataError(f"In {self._yaml_path}, {key} must be a path or a list of paths.")
        return paths

    def _stated_pairs(self, key: str) -> list[LabelledImage]:
        pairs: list[LabelledImage] = []
        for path in self._paths(key):
            found = next(filter(None, (list(self._pairs_at(key, own)) for own in self._readings(path))), [])
            found = found or self._pairs_of_role(key.removesuffix("_set"))
            if not found:
                self.notes.append(f"{self._yaml_path} gives {path} for {key}, but no image is there.")
            pairs += found
        return pairs

    def _readings(self, path: str) -> list[str]:
        """Ultralytics tries a path as it is written, and then without the `../` that Roboflow puts before it."""
        path, start = path.replace("\\", "/"), self._paths("path")
        written, cut = (Path(*start, own).as_posix() for own in (path, path.removeprefix("../")))
        home = self._yaml_path.parent
        there = [own for own in dict.fromkeys((written, cut)) if (home / own).exists()]
        left = [own for own in there if not self.tree.exclusion.covers(home, own)]
        if len(left) == 2 and not (home / written).samefile(home / cut):
            raise DataError(
                f"{self._yaml_path} gives {path}, and both {home / written} and {home / cut} exist.",
                *(
                    self.tree.exclusion.advice(
                        f"If it means {home / own}", [pattern_for((home / other).resolve())]
                    )
                    for own, other in (left[::-1], left)
                ),
            )
        return left[:1] if there else [cut, path]

    def _pairs_at(self, key: str, path: str) -> Iterator[LabelledImage]:
        home = folder_of(self._yaml or "")
        if not path.lower().endswith(".txt"):
            if (top := Resolver(self.tree, home).folder(path)) is None:
                return
            if (key, top) in self._tops:
                raise DataError(
                    f"Two paths for {key} in {self._yaml_path} would be {self.tree.path / top}. Correct {path}."
                )
            self._tops.add((key, top))
            yield from (pair for folder, _ in walk(self.tree, top) for pair in self._pairs_in(folder, top))
        elif found := find(self.tree, [path], [home], is_loose=True):
            name = found.file(path).name
            lines = list(filter(str.strip, self._text(name).splitlines()))
            # The paths start beside the list, or else beside the settings.
            starts = [folder_of(name), home]
            resolver = find(self.tree, lines[:PATHS_TRIED], starts, is_loose=True)
            resolver = resolver or Resolver(self.tree, starts[0])
            for image in (resolver.file(line).name for line in lines):
                folder, own = folder_of(image), last_name(image)
                stems = own.rpartition(".")[0], own
                places = (f"{place}{stem}.txt" for place in _label_places(folder) for stem in stems)
                yield LabelledImage(
                    ImageFile(image, self.tree.readable(own)), next(filter(resolver.has, places), None)
                )

    def _pairs_of_role(self, part: str) -> list[LabelledImage]:
        """The settings may say `valid` of a folder that is named `val`."""
        home = folder_of(self._yaml or "")
        tops = [
            f"{folder}{name}/"
            for folder in (home, f"{home}images/")
            if folder == home or "images" in self.tree.listing(home).folders
            for name in self.tree.listing(folder).folders
            if role_of(name) == role_of(part) != "train"
        ]
        if len(tops) != 1 or any(top.startswith(tops[0]) for _, top in self._tops):
            return []
        self._tops.add((part, tops[0]))
        return [pair for folder, _ in walk(self.tree, tops[0]) for pair in self._pairs_in(folder, folder)]

    def _found_parts(self, given: Tree | None) -> dict[str, list[LabelledImage]]:
        every = [folder for folder, _ in walk(self.tree, "")]
        found = (
            self._pairs_among(every, given)
            if given
            else {own: list(self._pairs_in(own, own)) for own in every}
        )
        folders = [folder for folder, pairs in found.items() if any(pair.labels for pair in pairs)]
        if not folders:
            raise DataError(
                f"{self.tree.path} has no images with labels. {_USUAL_LAYOUT} If the images are elsewhere, "
                "name their folder with --images.",
                *_dataset_above(self.tree.path),
            )
        parts = by_part(self.tree, folders)
        return {name: [pair for folder in some for pair in found[folder]] for name, some in parts.items()}

    def _pairs_among(self, folders: Sequence[str], given: Tree) -> dict[str, list[LabelledImage]]:
        """Where parts share one folder of images, an image without labels tells no part, and is left out."""
        labels = {folder: own for folder in folders if (own := self._labels_in(folder))}
        homes = {
            folder: images_of(self.tree, folder, dict.fromkeys(own, ""), given)[0].home
            for folder, own in labels.items()
        }
        found = {folder: list(_paired(given, home, labels[folder], home)) for folder, home in homes.items()}
        for home, count in Counter(homes.values()).items():
            if count > 1:
                self.notes.append(
                    f"Several folders of labels share {given.path / home}, so only its labelled images are taken."
                )
                found.update(
                    (own, [pair for pair in found[own] if pair.labels]) for own in homes if homes[own] == home
                )
        return found

    def _pairs_in(self, folder: str, top: str) -> Iterator[LabelledImage]:
        if images_in(self.tree, folder):
            labels = next(filter(None, map(self._labels_in, _label_places(folder))), {})
            yield from _paired(self.tree, folder, labels, top)

    def _labels_in(self, folder: str) -> dict[str, str]:
        """The files by their stem."""
        names = (name for name in self.tree.listing(folder).files if name.lower().endswith(".txt"))
        return {
            stem_of(n): folder + n for n in names if not (_NAMES_FILE.fullmatch(n) or _NO_LABELS.fullmatch(n))
        }

    def _find_yaml(self) -> str | None:
        """The YAML file lies at the top, or in folders that only wrap the dataset."""
        for folder, listing in walk(self.tree, ""):
            names = (folder + name for name in listing.files if name.lower().endswith(_SETTINGS))
            found = [name for name in names if _IS_OF_A_DATASET.search(self._text(name))]
            if len(found) > 1:
                paths = [self.tree.path / name for name in found if isinstance(self.tree, Folder)]
                ways = (Advice(f"To use {path.name}", None, [path]) for path in paths)
                raise DataError(
                    f"{self.tree.path} has the YAML files {listed(found)}. Give one of them.", *ways
                )
            if found or len(listing.folders) != 1:
                return next(iter(found), None)
        return None

    def _read_yaml(self, name: str) -> dict[str, Any]:
        if kind_of(name) == ".data":
            lines = (line.partition("=") for line in self._text(name).splitlines())
            return {key.strip(): value.strip() for key, _, value in lines if key.strip() != "names"}
        import yaml

        try:
            # This loader leaves all values as text, so the classes no and 007 keep their names.
            settings = yaml.load(self._text(name), yaml.BaseLoader)
        except (yaml.YAMLError, RecursionError) as error:
            raise DataError(
                f"{self.tree.path / name} is not valid YAML: {' '.join(str(error).split())}"
            ) from None
        if not isinstance(settings, dict):
            raise DataError(
                f"{self.tree.path / name} has no keys such as train and names. Is it the dataset's?"
            )
        # MindYOLO keeps the dataset's settings under `data`.
        settings = settings["data"] if isinstance(settings.get("data"), dict) else settings
        return {key: value for key, value in settings.items() if value not in ("null", "~")}

    def _names(self) -> list[str]:
        names = self._settings.get("names")
        if isinstance(names, dict) and all(key.isdecimal() and int(key) < MOST_CLASSES for key in names):
            # A number that has no name keeps its place, so that no later class moves.
            last = max(map(int, names), default=-1)
            names = [names.get(str(number), str(number)) for number in range(last + 1)]
        if isinstance(names, list) and all(isinstance(name, str) for name in names):
            return names
        if names:
            raise DataError(f"In {self._yaml_path}, names must be a list, or a map from numbers to names.")
        files = (name for name in files_below(self.tree) if _NAMES_FILE.fullmatch(last_name(name)))
        lists = {tuple(map(str.strip, self._text(name).strip().splitlines())): name for name in files}
        # A labelling tool adds names as they are first used, so an earlier list may be shorter.
        longest: tuple[str, ...] = max(lists, key=len, default=())
        if others := [name for some, name in lists.items() if some != longest[: len(some)]]:
            raise DataError(
                f"{self.tree.path / lists[longest]} and {others[0]} name the classes differently. Remove one."
            )
        return list(longest)

    def _text(self, name: str) -> str:
        self.files.append(name)
        self._workspace.watch(self.tree.inputs([name]))
        return text_of(self.tree, name)


def _paired(tree: Tree, folder: str, labels: Mapping[str, str], top: str) -> Iterator[LabelledImage]:
    """The images of a folder, whose `file_name` starts at `top`."""
    for name in images_in(tree, folder):
        image = ImageFile(folder + name, tree.readable(folder.removeprefix(top) + name))
        yield LabelledImage(image, labels.get(stem_of(name)) or labels.get(name))


def _roles_in(paths: Iterable[str]) -> set[str]:
    return {role for path in paths for role in map(role_of, path.split("/")[-3:]) if role}


def _dataset_above(path: Path) -> Iterator[Advice]:
    """The input may be the images or the labels of a dataset, or one part of them."""
    for folder in (path.absolute(), path.absolute().parent):
        if folder.name in ("images", "labels") and all(
            (folder.parent / n).is_dir() for n in ("images", "labels")
        ):
            yield Advice("To convert the dataset that it belongs to", None, [folder.parent])


def _label_places(folder: str) -> list[str]:
    """Where the labels of a folder of images may be."""
    match = _LAST_IMAGES_FOLDER.fullmatch(folder)
    return [*(f"{match[1]}{name}/{match[2]}" for name in ("labels", "Labels") if match), folder]
