"""Where a YOLO dataset has its class names, its parts, and the labels of each image."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from mrtool._util.display import listed
from mrtool.errors import Advice, DataError
from mrtool.inputs.archives.detection import open_tree
from mrtool.inputs.trees import (
    Folder,
    Tree,
    files_below,
    folder_of,
    images_in,
    last_name,
    stem_of,
    text_of,
    walk,
)
from mrtool.inputs.workspace import Workspace
from mrtool.sources.boxes.annotations import UNANNOTATED
from mrtool.sources.boxes.places import ImageFolder, Locator
from mrtool.sources.input_parts import by_part

_USUAL_LAYOUT = "Those of images/train/a.jpg belong in labels/train/a.txt, or beside it."
_YAML = (".yaml", ".yml")
_NAMES_FILE = re.compile(r"(classes|predefined_classes|labels)\.txt|.*\.(names|labels)", re.IGNORECASE)
_NO_LABELS = re.compile(r"(readme(\.\w+)?|license|requirements)\.txt", re.IGNORECASE)
_LAST_IMAGES_FOLDER = re.compile(r"(.*/|)(?:jpeg)?images/(.*)", re.IGNORECASE)


class LabelledImage(NamedTuple):
    image: str
    labels: str | None
    """An image with no such file has no box."""
    folder: str
    """Where its `file_name` starts."""


class YoloLayout:
    def __init__(self, path: Path, workspace: Workspace) -> None:
        self.notes: list[str] = []
        self.counts: Counter[str] = Counter()
        self.files: list[str] = []
        """The files that were read, besides the labels."""
        self._workspace = workspace
        tree = open_tree(path, workspace)
        if not tree and path.suffix.lower() not in _YAML:
            raise DataError(f"{path} is no YOLO dataset. Give its YAML file, its folder or an archive of it.")
        self.tree = tree or Folder(path.parent)
        self._yaml = self._find_yaml() if tree else path.name
        self._yaml_path = self.tree.path / (self._yaml or "")
        self._settings = self._read_yaml(self._yaml) if self._yaml else {}
        self.has_keypoints = "kpt_shape" in self._settings
        self.names = self._names()

    def parts(self, images: Tree | None) -> dict[str, list[LabelledImage]]:
        """The parts that the YAML file states, or else those that the folders show."""
        stated = [name for name in ("train", "val", "test") if self._settings.get(name)]
        if images or not stated:
            return self._found_parts(images)
        parts = {name: self._stated_pairs(name) for name in stated}
        if not next(iter(parts.values())):
            raise DataError(
                f"{self.notes[0]} Correct the path there, or put that file into the dataset's folder."
            )
        if not any(pair.labels for pairs in parts.values() for pair in pairs):
            raise DataError(f"No image that {self._yaml_path} leads to has labels. {_USUAL_LAYOUT}")
        return {name: pairs for name, pairs in parts.items() if pairs}

    def _paths(self, key: str) -> list[str]:
        """Nested values are never spelt out, since a few aliases can stand for billions of them."""
        value = self._settings.get(key, [])
        paths = value if isinstance(value, list) else [value]
        if not all(isinstance(path, str) for path in paths):
            raise DataError(f"In {self._yaml_path}, {key} must be a path or a list of paths.")
        return paths

    def _stated_pairs(self, part: str) -> list[LabelledImage]:
        locator = Locator(self.tree, folder_of(self._yaml or ""))
        pairs: list[LabelledImage] = []
        for path in self._paths(part):
            # Roboflow writes ../train/images for what lies beside the file.
            whole = str(Path(*self._paths("path"), path.removeprefix("../")))
            found = list(self._pairs_at(locator, whole)) or list(self._pairs_at(locator, path))
            if not found:
                self.notes.append(f"{self._yaml_path} gives {path} for {part}, but no image is there.")
            pairs += found
        return pairs

    def _pairs_at(self, locator: Locator, path: str) -> Iterator[LabelledImage]:
        if not path.lower().endswith(".txt"):
            if (top := locator.folder(path)) is not None:
                yield from (
                    pair for folder, _ in walk(self.tree, top) for pair in self._pairs_in(folder, top)
                )
        elif self.tree.size_of(name := locator.file(path)) is not None:
            locator = Locator(self.tree, folder_of(name))
            for image in map(locator.file, filter(str.strip, self._text(name).splitlines())):
                folder, stem = folder_of(image), last_name(image).rpartition(".")[0]
                places = (f"{place}{stem}.txt" for place in _label_places(folder))
                labels = next((file for file in places if self.tree.size_of(file) is not None), None)
                yield LabelledImage(image, labels, folder)

    def _found_parts(self, given: Tree | None) -> dict[str, list[LabelledImage]]:
        found: dict[str, list[LabelledImage]] = {}
        for folder, _ in walk(self.tree, ""):
            if not given:
                found[folder] = list(self._pairs_in(folder, folder))
            elif labels := self._labels_in(folder):
                images = ImageFolder(self.tree, folder, given)
                found[folder] = list(self._paired(images.name, images.files, labels, images.name))
        folders = [folder for folder, pairs in found.items() if any(pair.labels for pair in pairs)]
        if not folders:
            raise DataError(
                f"{self.tree.path} has no images with labels. {_USUAL_LAYOUT} If the images are elsewhere, "
                "name their folder with --images.",
                *_dataset_above(self.tree.path),
            )
        self.counts[UNANNOTATED] = sum(len(found[folder]) for folder in found.keys() - folders)
        parts = by_part(self.tree, folders)
        return {name: [pair for folder in some for pair in found[folder]] for name, some in parts.items()}

    def _pairs_in(self, folder: str, top: str) -> Iterator[LabelledImage]:
        if images := images_in(self.tree, folder):
            labels = next(filter(None, map(self._labels_in, _label_places(folder))), {})
            yield from self._paired(folder, images, labels, top)

    def _paired(
        self, folder: str, images: list[str], labels: Mapping[str, str], top: str
    ) -> Iterator[LabelledImage]:
        if orphans := labels.keys() - map(stem_of, images):
            self.counts["label files left out that have no image"] += len(orphans)
        return (LabelledImage(folder + name, labels.get(stem_of(name)), top) for name in images)

    def _labels_in(self, folder: str) -> dict[str, str]:
        """The files by their stem."""
        names = (name for name in self.tree.listing(folder).files if name.lower().endswith(".txt"))
        return {
            stem_of(n): folder + n for n in names if not (_NAMES_FILE.fullmatch(n) or _NO_LABELS.fullmatch(n))
        }

    def _find_yaml(self) -> str | None:
        """The YAML file lies at the top, or in folders that only wrap the dataset."""
        for folder, listing in walk(self.tree, ""):
            names = (folder + name for name in listing.files if name.lower().endswith(_YAML))
            found = [
                name for name in names if re.search(r"^(names|train) *:", self._text(name), re.MULTILINE)
            ]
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
        return {key: value for key, value in settings.items() if value not in ("null", "~")}

    def _names(self) -> list[str]:
        names = self._settings.get("names")
        if isinstance(names, dict) and set(names) == set(map(str, range(len(names)))):
            names = [names[str(number)] for number in range(len(names))]
        if isinstance(names, list) and all(isinstance(name, str) for name in names):
            return names
        if names:
            raise DataError(f"In {self._yaml_path}, names must be a list, or numbered from 0 without gaps.")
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
