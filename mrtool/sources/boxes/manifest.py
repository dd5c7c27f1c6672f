"""`mrtool.Manifest`."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from mrtool._util.files import PathLike
from mrtool.checks.census import Census, stop_at
from mrtool.errors import Advice, UsageError
from mrtool.inputs.trees import Folder
from mrtool.model.chunks import Reject
from mrtool.pipeline.contract import Plan, Request
from mrtool.sources.boxes.annotation_files import read_drawings
from mrtool.sources.boxes.annotations import UNANNOTATED, Annotations
from mrtool.sources.boxes.box_plan import BoxChoices, BoxPlanner
from mrtool.sources.boxes.box_source import BoxInputs, joined
from mrtool.sources.boxes.drawings import Drawing, merged
from mrtool.sources.boxes.manifest_file import ClassifiedSamples, ManifestLine, by_usage, samples_in
from mrtool.sources.boxes.places import Locator
from mrtool.sources.boxes.voc_file import parse_voc
from mrtool.sources.images.doubts import check_marks, rows_of
from mrtool.sources.images.list_places import require_some_file
from mrtool.sources.images.source import Images


class _Usage(NamedTuple):
    manifest: Path
    images: Locator
    samples: Sequence[ManifestLine | Reject]


@dataclass(frozen=True)
class Manifest(BoxInputs):
    """A manifest of ModelArts, for classification or for detection. Each `usage` becomes a part."""

    root: PathLike | None = None
    """The folder or archive that holds the files of the bucket, if not the manifest's own folder."""
    skip_difficult: bool = False
    resize: int | str | None = None
    """`resize`, `crop` and `quality` mean what they mean in `Images`, and go with classification."""
    crop: int | str | None = None
    quality: int = 95
    encoding: str | None = None
    trust_labels: bool = False
    """Whether the labels are classes even where they look like something else."""

    def plan(self, request: Request) -> Plan:
        parts = joined({name: self._parts_of(path, request) for name, path in self._inputs(request).items()})
        if self._is_detection(request, chain.from_iterable(part.samples for part in parts.values())):
            if self.resize or self.crop:
                raise UsageError("--resize and --crop would part an image from its boxes. Leave them out.")
            planner = BoxPlanner(BoxChoices.of(self), request)
            return self._planned(
                {name: self._detected(request, *part) for name, part in parts.items()}, planner
            )
        if self.trainer or self.max_boxes or self.skip_difficult:
            raise UsageError(
                "--trainer, --max-boxes and --skip-difficult go with boxes, and these are classes."
            )
        groups = {name: [ClassifiedSamples(*part)] for name, part in parts.items()}
        if not (self.trust_labels or self.classes is not None):
            _judge_labels(groups, request.skip_errors)
        images = Images(
            self.paths, classes=self.classes, check=self.check, exif=self.exif, max_pixels=self.max_pixels,
            resize=self.resize, crop=self.crop, quality=self.quality,
        )  # fmt: skip
        return images.plan_groups(request, groups, source="manifest")

    def _parts_of(self, path: Path, request: Request) -> dict[str, _Usage]:
        parts = by_usage(samples_in(path, self.encoding, request))
        images = Locator.of_list(path, self.root, request)
        return {name: _Usage(path, images, samples) for name, samples in parts.items()}

    def _is_detection(self, request: Request, samples: Iterable[ManifestLine | Reject]) -> bool:
        """A manifest may hold both kinds of annotation, and then the schema chooses."""
        kinds = {(bool(s.classes), bool(s.boxes_files)) for s in samples if isinstance(s, ManifestLine)}
        has_classes, has_boxes = (any(kind[place] for kind in kinds) for place in (0, 1))
        wants_boxes = self.trainer or (
            request.schema and "annotation" in map(request.column_of, request.schema.fields)
        )
        if has_classes and has_boxes and not (request.schema or wants_boxes):
            raise UsageError(
                "The manifest has both classes and boxes.",
                Advice("To convert the classes", schema="images"),
                Advice("To convert the boxes", schema="yolov3"),
            )
        if wants_boxes and not has_boxes:
            raise UsageError(
                "The manifest has no boxes.", Advice("To convert its images", schema=None, trainer=None)
            )
        return has_boxes and (bool(wants_boxes) or not has_classes)

    def _detected(
        self, request: Request, path: Path, images: Locator, samples: Sequence[ManifestLine | Reject]
    ) -> Annotations:
        stated = [(file, s.where) for s in samples if isinstance(s, ManifestLine) for file in s.boxes_files]
        locator = _locator_of_boxes([file for file, _ in stated], images, path)
        files = [locator.file(file) for file, _ in stated]
        require_some_file(locator.tree, zip(files, (where for _, where in stated)))
        parse = partial(parse_voc, skip_difficult=self.skip_difficult)
        drawings = zip(files, read_drawings(request, locator.tree, files, parse))
        part = Annotations(images.tree, [path, *locator.tree.inputs(files)])
        for sample in samples:
            if isinstance(sample, Reject):
                part.images.append(sample)
            elif own := dict(islice(drawings, len(sample.boxes_files))):
                faults = [f"{locator.tree.path / file}: {d}" for file, d in own.items() if isinstance(d, str)]
                whole = faults[0] if faults else merged([d for d in own.values() if isinstance(d, Drawing)])
                part.add(images.file(sample.source), sample.where, whole)
            else:
                part.counts[UNANNOTATED] += 1
        require_some_file(part.tree, part.named_images())
        return part


def _judge_labels(parts: Mapping[str, Sequence[ClassifiedSamples]], skips: bool) -> None:
    census = Census({name: rows_of(some) for name, some in parts.items()})
    if doubt := census.doubt_about_values() or census.doubt_about_classes():
        stop_at("the manifest", doubt, Advice("If they are the classes all the same", trust_labels=True))
    check_marks("the manifest", list(chain(*parts.values())), skips)


def _locator_of_boxes(files: Sequence[str], images: Locator, manifest: Path) -> Locator:
    """ModelArts publishes the XML files beside the manifest, which is often far from the images."""
    beside = Locator(Folder(manifest.parent))
    for file in files:
        for locator in (images, beside) if "://" in file else (beside, images):
            if locator.tree.size_of(locator.file(file)) is not None:
                return locator
    return images
