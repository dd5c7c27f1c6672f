"""`mrtool.Images`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from mrtool._util.display import brief, listed
from mrtool._util.files import PathLike, path_list
from mrtool._util.walk import Walker, without_repeats
from mrtool.dataset.classes import (
    EarlierClasses,
    load_classes,
)
from mrtool.errors import UsageError
from mrtool.pipeline.contract import Plan, Request
from mrtool.sources.table.choices import Fill, Names, names_in
from mrtool.sources.vision.images.folder_layout import LAYOUTS
from mrtool.sources.vision.images.folders import CLASSES_FILE, ClassFolders
from mrtool.sources.vision.images.found_images import FoundImages, InputChoices
from mrtool.sources.vision.images.lists import ListOptions
from mrtool.sources.vision.images.records.columns import OWN_COLUMNS, ColumnChoices, wanted_columns
from mrtool.sources.vision.images.records.discovery import RecordFinder
from mrtool.sources.vision.images.records.planning import RecordPlanner
from mrtool.sources.vision.options import ImageOptions, Inputs
from mrtool.sources.vision.planner import Planner, class_target
from mrtool.sources.vision.tree_sample import Sampler, sampler

_IMAGES_TRIED_FOR_A_SIZE = 100
# A packed value takes two bits, and one byte below 128 or two from there on.
_BYTES_A_VALUE = (1.25, 2.25)


@dataclass(frozen=True)
class Images(ImageOptions, Inputs):
    """Image files in folders, in zip or tar archives, or named by lists of path and label."""

    layout: str = "auto"
    """What the top folders are: `classes`, `splits`, `class-splits`, or `flat` for no labels."""
    numeric_labels: bool = False
    """Give a class named `10` the label 10."""
    root: PathLike | None = None
    """The folder or archive that a list's paths start from, if not the list's own folder."""
    path_column: str | None = None
    label_column: str | None = None
    encoding: str | None = None
    label_files: PathLike | Sequence[PathLike] | None = None
    """Lists inside a folder or an archive that give its labels; or `.txt` or `.cls`, for a file beside each image."""
    trust_labels: bool = False
    """Take the labels as classes even where they look like something else."""
    multi_label: bool = False
    """Read several classes per image, and store the label as an array with a 1 for each."""
    drop: Names = ()
    types: Mapping[str, str] | None = None
    fill: Fill = None
    """`drop`, `types` and `fill` mean what they mean in `Table`."""

    def __post_init__(self) -> None:
        if self.layout not in LAYOUTS:
            raise UsageError(f"--layout is one of {listed(LAYOUTS)}, not {brief(self.layout)}.")
        if self.numeric_labels and self.classes is not None:
            raise UsageError("--numeric-labels and --classes both set the labels. Give one of them.")
        super().__post_init__()

    def plan(self, request: Request) -> Plan:
        walker = Walker()
        paths, sample_of = request.exclusion.among(self._paths(walker)), sampler(request)
        if plan := self._plan_records(paths, sample_of, request, list(walker.link_notes)):
            return plan
        found = self._find(paths, sample_of, request).parsed()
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

    @property
    def _list_options(self) -> ListOptions:
        return ListOptions(self.path_column, self.label_column, self.encoding, self.layout == "flat")

    def _plan_records(
        self, paths: Sequence[Path], sample_of: Sampler, request: Request, notes: list[str]
    ) -> Plan | None:
        """The plan for images that have more than a class, or None if these have not."""
        choices = ColumnChoices.of(self)
        is_asked = choices.name_columns or bool(wanted_columns(choices, request))
        is_laid_out = self.layout != "auto" or bool(self.label_files)
        finder = RecordFinder(sample_of, self._list_options, self.root, request, is_asked, is_laid_out)
        found = finder.parts(paths)
        if found is None and choices.name_columns:
            raise UsageError(
                f"{paths[0]} has no metadata.csv, and no file beside each image, to take columns from. "
                "Give a list of the images, with --root if they lie elsewhere."
            )
        if found is None:
            return None
        planner = RecordPlanner(found, choices, self.recipe(), request)
        parsed = planner.parsed(notes)
        parsed.scopes = finder.scopes
        options = (
            replace(self, classes=None, numeric_labels=False) if parsed.labels or self.multi_label else self
        )
        options = replace(options, keep=[name for name in names_in(self.keep) if name in OWN_COLUMNS])
        target = class_target(options, planner.request, parsed, planner.offered)
        return planner.completed(Planner(options, planner.request, target, parsed).plan())

    def _find(self, paths: Sequence[Path], sample_of: Sampler, request: Request) -> FoundImages:
        is_trusted = self.trust_labels or self.layout in ("classes", "flat")
        label_files = list(map(str, path_list(self.label_files or [])))
        found = FoundImages(
            paths,
            InputChoices(self.layout, self.root, label_files, self._list_options, is_trusted),
            sample_of,
            request,
        )
        names = {name for group in found.groups for name in group.rows}
        # A user who names every class has looked at them, so they are not in doubt.
        are_named = (
            names and self.classes is not None and names <= load_classes(self.classes, names).labels.keys()
        )
        if not (is_trusted or are_named):
            found.check(request.skip_errors)
        found.audit()
        return found
