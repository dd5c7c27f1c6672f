"""The images of all inputs of one conversion, part by part."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path

from mrtool._util.files import PathLike, kind_of
from mrtool.errors import Advice, UsageError
from mrtool.inputs.trees import has_image_suffix, stem_of
from mrtool.model.parts import are_parts, role_of
from mrtool.pipeline.account import ColumnAudit
from mrtool.pipeline.contract import Request
from mrtool.sources.vision.boxes.labelme_file import has_only_flags
from mrtool.sources.vision.images import doubts
from mrtool.sources.vision.images.folder_layout import find_parts
from mrtool.sources.vision.images.label_files import FolderInput, Group
from mrtool.sources.vision.images.label_texts import FLAGS
from mrtool.sources.vision.images.lists import ImageList, ListLines, ListOptions
from mrtool.sources.vision.images.other_formats import refuse_other_file, refuse_other_tree
from mrtool.sources.vision.input_parts import joined_parts
from mrtool.sources.vision.planner import Parsed
from mrtool.sources.vision.tree_sample import Sampler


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
        self, paths: Sequence[Path], choices: InputChoices, sample_of: Sampler, workspace: Request
    ) -> None:
        self._choices, self._sample_of, self._workspace = choices, sample_of, workspace
        self._folders: list[FolderInput] = []
        self._unused_files = list(choices.label_files)
        self._has_label_files = bool(choices.label_files)
        found = list(map(self._parts_of, paths))
        if self._unused_files:
            raise UsageError(
                f"--label-files names {self._unused_files[0]}, which is no file inside the input."
            )
        self.parts = joined_parts(paths, found)
        self.groups = list(chain.from_iterable(self.parts.values()))
        self._lists = [group for group in self.groups if isinstance(group, ListLines)]
        if not self._lists and (choices.root or choices.lists.path_column or choices.lists.label_column):
            self.check(skips=False)
            raise UsageError("--root, --path-column and --label-column go with a list, and no input is one.")
        for group in self._lists:
            doubts.require_label_column(group.source)

    def parsed(self) -> Parsed:
        found = Parsed(
            {name: list(some) for name, some in self.parts.items()}, [own.scope for own in self._folders]
        )
        found.gives_groups = all(isinstance(own, ListLines) and own.source.group for own in self.groups)
        return found

    def check(self, skips: bool) -> None:
        """Stop if the labels have another plausible reading."""
        for group in self._lists:
            doubts.check_list(group, skips)
        if not self._has_label_files:
            doubts.check_unread_lists(self._folders, self._choices.lists.encoding)
        doubts.check_folders(self.groups)
        if self._choices.layout == "auto":
            doubts.check_one_class(self.parts)
        doubts.check_shares(self.parts)

    def audit(self) -> None:
        """Stop at a column of a list that matters and is not read. With `--layout flat` none is wanted."""
        for group in self._lists:
            source, account = group.source, self._workspace.account
            others = [
                name for name in source.first.columns if name not in (group.columns or source.first.columns)
            ]
            if source.is_given and not self._choices.lists.is_flat:
                audit = ColumnAudit(
                    group.columns or list(source.first.columns), (), "images", {"keep": "To store"}
                )
                audit.after([source.first], account)
            else:
                account.set_aside(others)

    def _parts_of(self, path: Path) -> Mapping[str, Sequence[Group]]:
        choices = self._choices
        sample = self._sample_of(path)
        if sample is None:
            if not choices.is_trusted:
                refuse_other_file(path)
            lines = ListLines(ImageList.given(path, choices.root, choices.lists, self._workspace))
            return {name: [samples] for name, samples in lines.divided().items()}
        files, repeats = list(choices.label_files), set()
        if not (choices.is_trusted or files):
            if has_only_flags(sample):
                files, self._has_label_files = [FLAGS], True
            else:
                repeats = refuse_other_tree(sample)
        given = FolderInput(sample, find_parts(sample, choices.layout, choices.is_trusted), self._workspace)
        given.scope.spares, given.scope.ways = (
            partial(_is_spared, choices.is_trusted or bool(files), repeats),
            partial(_ways_to_read, given),
        )
        self._folders.append(given)
        names = {file: name for file in files if (name := given.name_of(file))}
        self._unused_files = [file for file in self._unused_files if file not in names]
        return given.labelled_by(list(dict.fromkeys(names.values())), choices.lists)


def _is_spared(is_trusted: bool, repeats: Collection[str], name: str) -> bool:
    """A user who says what the labels are has set aside every other file that could give some."""
    return kind_of(name) in repeats or (is_trusted and not has_image_suffix(name))


def _ways_to_read(given: FolderInput, names: Sequence[str]) -> Iterator[Advice]:
    lists = [
        name for name in [*given.scope.read, *names] if kind_of(name) == ".txt" and role_of(stem_of(name))
    ]
    if len(lists) > 1 and are_parts(list(map(stem_of, lists))):
        yield Advice(
            "If they list the images of each part", label_files=[str(given.tree.path / n) for n in lists]
        )
    if len(names) > 1 and all(name.endswith(".gt.txt") for name in names):
        yield Advice("If they hold the text of each image", keep=["all"])
