"""`mrtool.Images`."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path

from mrtool._util.files import kind_of, path_list
from mrtool._util.walk import Walker, without_repeats
from mrtool.dataset.classes import (
    EarlierClasses,
    load_classes,
)
from mrtool.errors import Advice, UsageError
from mrtool.inputs.trees import has_image_suffix, stem_of
from mrtool.model.parts import are_parts, role_of
from mrtool.pipeline.account import ColumnAudit
from mrtool.pipeline.contract import Plan, Request
from mrtool.sources.table.choices import names_in
from mrtool.sources.vision.boxes.labelme_file import has_only_flags
from mrtool.sources.vision.images import doubts
from mrtool.sources.vision.images.folders import CLASSES_FILE, ClassFolders, find_parts
from mrtool.sources.vision.images.label_files import FLAGS, FolderInput, Group
from mrtool.sources.vision.images.lists import ImageList, ListLines, ListOptions
from mrtool.sources.vision.images.other_formats import refuse_other_file, refuse_other_tree
from mrtool.sources.vision.images.records.columns import wanted_columns
from mrtool.sources.vision.images.records.discovery import RecordFinder
from mrtool.sources.vision.images.records.planning import RecordPlanner
from mrtool.sources.vision.input_parts import joined_parts
from mrtool.sources.vision.options import OWN_COLUMNS, ClassOptions, Inputs
from mrtool.sources.vision.planner import Parsed, Planner, class_target
from mrtool.sources.vision.tree_sample import Sampler, sampler

_SIZES = ("width", "height")


@dataclass(frozen=True)
class Images(ClassOptions, Inputs):
    """Image files in folders, in zip or tar archives, or named by lists of path and label."""

    def plan(self, request: Request) -> Plan:
        walker = Walker()
        paths, sample_of = request.exclusion.among(self._paths(walker)), sampler(request)
        own = [name for name in names_in(self.keep) if name in OWN_COLUMNS]
        if plan := self._plan_records(paths, sample_of, request, list(walker.link_notes), own):
            return plan
        found = _FoundImages(paths, self, sample_of, request).parsed()
        found.notes += walker.link_notes
        (only, *others), is_numbered = found.samples, self.classes is not None or self.numeric_labels
        if (
            isinstance(only, ClassFolders)
            and not (others or is_numbered)
            and (labels := only.exported_labels())
        ):
            found.labels = labels
            found.notes.append(f"The labels are those in {only.tree.path / only.top / CLASSES_FILE}.")
        is_given = self.classes is not None and not isinstance(self.classes, EarlierClasses)
        if is_given and self.layout == "auto" and not any(samples.rows for samples in found.samples):
            found.notes.append(
                "The input has no classes, so --classes labels no image. If an archive's only folder is "
                "a class, add --layout classes."
            )
        return Planner(self, request, class_target(self, request, found), found).plan()

    def _paths(self, walker: Walker) -> list[Path]:
        paths = without_repeats(match for path in path_list(self.paths) for match in walker.expand(path))
        if not paths:
            raise UsageError("Give a folder of images, an archive or a list.")
        return paths

    def _plan_records(
        self, paths: Sequence[Path], sample_of: Sampler, request: Request, notes: list[str], own: list[str]
    ) -> Plan | None:
        """The plan for images that have more than a class, or None if these have not.

        `own` are the kept columns that come from an image and its class.
        """
        is_asked = self.name_columns or bool(wanted_columns(self, request))
        is_laid_out = self.layout != "auto" or bool(self.label_files)
        finder = RecordFinder(sample_of, ListOptions.of(self), self.root, request, is_asked, is_laid_out)
        found = finder.parts(paths)
        stated = {name for records in chain(*(found or {}).values()) for name in records.first.columns}
        if sizes := [name for name in self.kept_columns if name in _SIZES and name not in stated]:
            without = replace(self, keep=[name for name in names_in(self.keep) if name not in sizes])
            return without._plan_records(paths, sample_of, request, notes, [*own, *sizes])
        if found is None and self.name_columns:
            raise UsageError(
                f"{paths[0]} has no metadata.csv, and no file beside each image, to take columns from. "
                "Give a list of the images, with --root if they lie elsewhere."
            )
        if found is None:
            return None
        planner = RecordPlanner(found, self, request)
        parsed = planner.parsed(notes)
        parsed.scopes = finder.scopes
        options = (
            replace(self, classes=None, numeric_labels=False) if parsed.labels or self.multi_label else self
        )
        options = replace(options, keep=own)
        target = class_target(options, planner.request, parsed, planner.offered)
        return planner.completed(Planner(options, planner.request, target, parsed).plan())


class _FoundImages:
    """The groups of images in each part, with the checks that their labels must pass."""

    def __init__(
        self, paths: Sequence[Path], options: ClassOptions, sample_of: Sampler, request: Request
    ) -> None:
        self._options, self._sample_of, self._request = options, sample_of, request
        self._folders: list[FolderInput] = []
        self._label_files = self._unused_files = list(map(str, path_list(options.label_files or [])))
        self._has_label_files = bool(self._label_files)
        found = list(map(self._parts_of, paths))
        if self._unused_files:
            raise UsageError(
                f"--label-files names {self._unused_files[0]}, which is no file inside the input."
            )
        self.parts = joined_parts(paths, found)
        self.groups = list(chain.from_iterable(self.parts.values()))
        self._lists = [group for group in self.groups if isinstance(group, ListLines)]
        if not self._lists and (options.root or options.path_column or options.label_column):
            self._check(skips=False)
            raise UsageError("--root, --path-column and --label-column go with a list, and no input is one.")
        for group in self._lists:
            doubts.require_label_column(group.source)
        names = {name for group in self.groups for name in group.rows}
        # A user who names every class has looked at them, so they are not in doubt.
        given = {} if options.classes is None or not names else load_classes(options.classes, names).labels
        if not (options.is_trusted or (names and names <= given.keys())):
            self._check(request.skip_errors)
        self._audit()

    def parsed(self) -> Parsed:
        found = Parsed(
            {name: list(some) for name, some in self.parts.items()}, [own.scope for own in self._folders]
        )
        found.gives_groups = all(isinstance(own, ListLines) and own.source.group for own in self.groups)
        return found

    def _check(self, skips: bool) -> None:
        """Stop if the labels have another plausible reading."""
        for group in self._lists:
            doubts.check_list(group, skips)
        if not self._has_label_files:
            doubts.check_unread_lists(self._folders, self._options.encoding)
        doubts.check_folders(self.groups)
        if self._options.layout == "auto":
            doubts.check_one_class(self.parts)
        doubts.check_shares(self.parts)

    def _audit(self) -> None:
        """Stop at a column of a list that matters and is not read. With `--layout flat` none is wanted."""
        for group in self._lists:
            source, account = group.source, self._request.account
            used = group.columns or list(source.first.columns)
            if source.is_given and self._options.layout != "flat":
                ColumnAudit(used, (), "images", {"keep": "To store"}).after([source.first], account)
            else:
                account.set_aside(name for name in source.first.columns if name not in used)

    def _parts_of(self, path: Path) -> Mapping[str, Sequence[Group]]:
        options = self._options
        sample = self._sample_of(path)
        if sample is None:
            if not options.is_trusted:
                refuse_other_file(path)
            lines = ListLines(ImageList.given(path, options.root, ListOptions.of(options), self._request))
            return {name: [samples] for name, samples in lines.divided().items()}
        files, repeats = self._label_files, set()
        if not (options.is_trusted or files):
            if has_only_flags(sample):
                files, self._has_label_files = [FLAGS], True
            else:
                repeats = refuse_other_tree(sample)
        given = FolderInput(sample, find_parts(sample, options.layout, options.is_trusted), self._request)
        given.scope.spares = partial(_is_spared, options.is_trusted or bool(files), repeats)
        given.scope.ways = partial(_ways_to_read, given)
        self._folders.append(given)
        names = {file: name for file in files if (name := given.name_of(file))}
        self._unused_files = [file for file in self._unused_files if file not in names]
        return given.labelled_by(list(dict.fromkeys(names.values())), ListOptions.of(options))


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
