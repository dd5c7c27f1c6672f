"""The images of all inputs of one conversion, part by part."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from mrtool._util.display import listed
from mrtool._util.files import PathLike
from mrtool.errors import UsageError
from mrtool.inputs.archives.detection import require_tree
from mrtool.inputs.workspace import Workspace
from mrtool.pipeline.contract import WHOLE
from mrtool.sources.images import doubts
from mrtool.sources.images.folder_layout import find_parts
from mrtool.sources.images.label_files import FolderInput, Group
from mrtool.sources.images.lists import ImageList, ListedImages, ListOptions
from mrtool.sources.images.other_formats import refuse_other_file, refuse_other_tree
from mrtool.sources.images.tree_sample import Sampler, TreeSample
from mrtool.sources.input_parts import joined_parts


@dataclass(frozen=True)
class InputChoices:
    """What the user said about the inputs."""

    layout: str
    root: PathLike | None
    label_files: Sequence[str]
    lists: ListOptions
    is_trusted: bool


class FoundImages:
    """The groups of images in each part, with the checks that their labels must pass."""

    def __init__(
        self, paths: Sequence[Path], choices: InputChoices, sample_of: Sampler, workspace: Workspace
    ) -> None:
        self._choices, self._sample_of, self._workspace = choices, sample_of, workspace
        self._folders: list[FolderInput] = []
        self._unused_files = list(choices.label_files)
        self.notes: list[str] = []
        found = list(map(self._parts_of, paths))
        if self._unused_files:
            raise UsageError(
                f"--label-files names {self._unused_files[0]}, which is no file inside the input."
            )
        self.parts = joined_parts(paths, found)
        self.groups = list(chain.from_iterable(self.parts.values()))
        self._lists = [group for group in self.groups if isinstance(group, ListedImages)]
        if not self._lists and (choices.root or choices.lists.path_column or choices.lists.label_column):
            self.check(skips=False)
            raise UsageError("--root, --path-column and --label-column go with a list, and no input is one.")
        for group in self._lists:
            doubts.require_label_column(group.source)

    @property
    def origin(self) -> str:
        """Where the labels come from."""
        return listed(dict.fromkeys(group.origin for group in self.groups if group.classes), 3)

    @property
    def left_out(self) -> Mapping[str, int]:
        kinds: Counter[str] = Counter()
        for given in self._folders:
            for part in given.parts.values():
                kinds.update(part.left_out.kinds)
            kinds.subtract(given.kinds_read)
        return +kinds

    def check(self, skips: bool) -> None:
        """Stop if the labels have another plausible reading."""
        for group in self._lists:
            doubts.check_list(group, skips)
        if not self._choices.label_files:
            doubts.check_unread_lists(self._folders, self._choices.lists.encoding)
            self.notes += (note for given in self._folders for note in given.notes())
        doubts.check_folders(self.groups)
        if self._choices.layout == "auto":
            doubts.check_one_class(self.parts)
        doubts.check_shares(self.parts)

    def _parts_of(self, path: Path) -> Mapping[str, Sequence[Group]]:
        choices = self._choices
        sample = self._sample_of(path)
        if sample is None:
            if not choices.is_trusted:
                refuse_other_file(path)
            sample = TreeSample(require_tree(Path(choices.root or path.parent), self._workspace))
            return {WHOLE: [ListedImages(ImageList(path, sample, path.name, choices.lists))]}
        if not (choices.is_trusted or choices.label_files):
            self.notes += refuse_other_tree(sample)
        given = FolderInput(sample, find_parts(sample, choices.layout, choices.is_trusted), self._workspace)
        self._folders.append(given)
        names = {file: name for file in choices.label_files if (name := given.name_of(file))}
        self._unused_files = [file for file in self._unused_files if file not in names]
        return given.labelled_by(list(dict.fromkeys(names.values())), choices.lists)
