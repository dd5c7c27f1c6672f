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
from mrtool.model.chunks import Count, Reject
from mrtool.pipeline.contract import Plan, Request
from mrtool.sources.vision.boxes.annotation_files import read_drawings
from mrtool.sources.vision.boxes.box_source import inputs_of, joined, keep_annotated
from mrtool.sources.vision.boxes.manifest_file import ManifestLine, by_usage, classified, samples_in
from mrtool.sources.vision.boxes.voc_file import parse_voc
from mrtool.sources.vision.drawings import Drawing
from mrtool.sources.vision.images.doubts import check_marks
from mrtool.sources.vision.options import BoxOptions, Inputs
from mrtool.sources.vision.planner import Parsed, Planner, class_target
from mrtool.sources.vision.resolver import Resolver, require_some_file
from mrtool.sources.vision.sample import (
    UNANNOTATED,
    Entry,
    Samples,
    drawn,
    rows_of,
)
from mrtool.sources.vision.target import box_target


class _Usage(NamedTuple):
    manifest: Path
    images: Resolver
    samples: Sequence[ManifestLine | Reject]


@dataclass(frozen=True)
class Manifest(BoxOptions, Inputs):
    """A manifest of ModelArts, for classification or for detection. Each `usage` becomes a part."""

    root: PathLike | None = None
    """The folder or archive that holds the files of the bucket, if not the manifest's own folder."""
    skip_difficult: bool = False
    encoding: str | None = None
    trust_labels: bool = False
    """Whether the labels are classes even where they look like something else."""

    def plan(self, request: Request) -> Plan:
        parts = joined(
            {name: self._parts_of(path, request) for name, path in inputs_of(self, request).items()}
        )
        if self._is_detection(request, chain.from_iterable(part.samples for part in parts.values())):
            target, found = box_target(self, request, has_outlines=False), Parsed({})
            keep_annotated(
                found, {name: self._detected(request, *part) for name, part in parts.items()}, request
            )
            return Planner(self, request, target, found).plan()
        if self.trainer or self.max_boxes or self.skip_difficult or self.drop:
            raise UsageError(
                "--trainer, --max-boxes, --drop and --skip-difficult go with boxes, and these are classes."
            )
        found = Parsed({name: [classified(*part)] for name, part in parts.items()})
        if not (self.trust_labels or self.classes is not None):
            _judge_labels(found.parts, request.skip_errors)
        return Planner(self, request, class_target(self, request, found), found).plan()

    def _parts_of(self, path: Path, request: Request) -> dict[str, _Usage]:
        parts = by_usage(samples_in(path, self.encoding, request))
        images = Resolver.of_list(path, self.root, request)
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
        self, request: Request, path: Path, images: Resolver, samples: Sequence[ManifestLine | Reject]
    ) -> Samples:
        stated = [(file, s.where) for s in samples if isinstance(s, ManifestLine) for file in s.boxes_files]
        resolver = _resolver_of_boxes([file for file, _ in stated], images, path)
        files = [resolver.file(file) for file, _ in stated]
        require_some_file(resolver.tree, zip(files, (where for _, where in stated)))
        parse = partial(parse_voc, skip_difficult=self.skip_difficult)
        drawings = zip(files, read_drawings(request, resolver.tree, files, parse))
        entries: list[Entry] = []
        for line in samples:
            if isinstance(line, Reject):
                entries.append(line)
            elif own := list(islice(drawings, len(line.boxes_files))):
                entries.append(
                    drawn(images.tree, images.file(line.source), line.where, _merged(resolver, own))
                )
            else:
                entries.append(Count(UNANNOTATED))
        found = Samples.of(images.tree, entries, [path, *resolver.tree.inputs(files)])
        require_some_file(found.tree, found.named_images())
        return found


def _merged(resolver: Resolver, files: Sequence[tuple[str, Drawing | str]]) -> Drawing | str:
    """All that several files have on one image, or the fault of one."""
    whole = Drawing()
    for file, drawing in files:
        if isinstance(drawing, str):
            return f"{resolver.tree.path / file}: {drawing}"
        whole.size = whole.size or drawing.size
        whole.extend(drawing)
    return whole


def _judge_labels(parts: Mapping[str, Sequence[Samples]], skips: bool) -> None:
    census = Census({name: rows_of(some) for name, some in parts.items()})
    if doubt := census.doubt_about_values() or census.doubt_about_classes():
        stop_at("the manifest", doubt, Advice("If they are the classes all the same", trust_labels=True))
    check_marks("the manifest", list(chain(*parts.values())), skips)


def _resolver_of_boxes(files: Sequence[str], images: Resolver, manifest: Path) -> Resolver:
    """ModelArts publishes the XML files beside the manifest, which is often far from the images."""
    beside = Resolver(Folder(manifest.parent))
    for file in files:
        for resolver in (images, beside) if "://" in file else (beside, images):
            if resolver.tree.size_of(resolver.file(file)) is not None:
                return resolver
    return images
