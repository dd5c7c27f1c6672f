"""`mrtool.Manifest`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from mrtool._util.display import brief, listed
from mrtool._util.files import PathLike
from mrtool.errors import Advice, DataError, UsageError
from mrtool.inputs.formats.json_values import parse
from mrtool.inputs.trees import Folder, Tree
from mrtool.inputs.workspace import Workspace
from mrtool.model.chunks import Count, Reject
from mrtool.model.parts import in_order_of_use
from mrtool.pipeline.contract import WHOLE, Plan, Request
from mrtool.sources.vision.boxes.annotation_files import ListLine, lines_of, read_drawings
from mrtool.sources.vision.boxes.box_source import inputs_of, joined, keep_annotated
from mrtool.sources.vision.boxes.voc_file import parse_voc
from mrtool.sources.vision.drawings import Drawing
from mrtool.sources.vision.images.doubts import check_labels
from mrtool.sources.vision.options import BoxOptions, Inputs
from mrtool.sources.vision.planner import Parsed, Planner, class_target
from mrtool.sources.vision.resolver import PATHS_TRIED, Resolver, find, find_listed, nothing_found
from mrtool.sources.vision.sample import (
    UNANNOTATED,
    Entry,
    ImageSample,
    Samples,
    drawn,
)
from mrtool.sources.vision.target import box_target

_CLASSIFICATION, _DETECTION = "image_classification", "object_detection"
_USAGES = ("train", "eval", "test", "inference")
_NO_USAGE = "unassigned"


class _Line(NamedTuple):
    where: str
    source: str
    usage: str
    classes: tuple[str, ...]
    boxes_files: tuple[str, ...]


class _Usage(NamedTuple):
    manifest: Path
    images: Resolver
    lines: Sequence[_Line | Reject]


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
        if self._is_detection(request, chain.from_iterable(part.lines for part in parts.values())):
            target, found = box_target(self, request, has_outlines=False), Parsed({})
            keep_annotated(
                found, {name: self._detected(request, *part) for name, part in parts.items()}, request
            )
            return Planner(self, request, target, found).plan()
        if self.trainer or self.max_boxes or self.skip_difficult or self.drop:
            raise UsageError(
                "--trainer, --max-boxes, --drop and --skip-difficult go with boxes, and these are classes."
            )
        found = Parsed({name: [_classified(*part)] for name, part in parts.items()})
        if not (self.trust_labels or self.classes is not None):
            check_labels("the manifest", found.parts, request.skip_errors)
        return Planner(self, request, class_target(self, request, found), found).plan()

    def _parts_of(self, path: Path, request: Request) -> dict[str, _Usage]:
        parts = _by_usage(_lines_in(path, self.encoding, request))
        sources = [line.source for line in chain(*parts.values()) if isinstance(line, _Line)]
        images = find_listed(path, self.root, sources[:: len(sources) // PATHS_TRIED + 1], request)
        return {name: _Usage(path, images, lines) for name, lines in parts.items()}

    def _is_detection(self, request: Request, samples: Iterable[_Line | Reject]) -> bool:
        """A manifest may hold both kinds of annotation, and then the schema chooses."""
        kinds = {(bool(s.classes), bool(s.boxes_files)) for s in samples if isinstance(s, _Line)}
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
        self, request: Request, path: Path, images: Resolver, samples: Sequence[_Line | Reject]
    ) -> Samples:
        stated = [file for line in samples if isinstance(line, _Line) for file in line.boxes_files]
        resolver = _resolver_of_boxes(stated[:PATHS_TRIED], images.tree, path)
        files = [resolver.file(file).name for file in stated]
        parser = partial(parse_voc, skip_difficult=self.skip_difficult)
        drawings = zip(files, read_drawings(request, resolver.tree, files, parser))
        entries: list[Entry] = []
        for line in samples:
            if isinstance(line, Reject):
                entries.append(line)
            elif own := list(islice(drawings, len(line.boxes_files))):
                entries.append(drawn(images.file(line.source), line.where, _merged(resolver, own)))
            else:
                entries.append(Count(UNANNOTATED))
        return Samples.of(images.tree, entries, [path, *resolver.tree.inputs(files)])


def _merged(resolver: Resolver, files: Sequence[tuple[str, Drawing | str]]) -> Drawing | str:
    """All that several files have on one image, or the fault of one."""
    whole = Drawing()
    for file, drawing in files:
        if isinstance(drawing, str):
            return f"{resolver.tree.path / file}: {drawing}"
        whole.size = whole.size or drawing.size
        whole.extend(drawing)
    return whole


def _resolver_of_boxes(files: Sequence[str], root: Tree, manifest: Path) -> Resolver:
    """ModelArts publishes the XML files beside the manifest, which is often far from the images."""
    beside = Folder(manifest.parent)
    trees = (root, beside) if any("://" in file for file in files) else (beside, root)
    found = next(filter(None, (find(tree, files, [""], is_loose=True) for tree in trees)), None)
    if files and not found:
        raise nothing_found(manifest, root, files[0], "--root")
    return found or Resolver(root)


def _lines_in(path: Path, encoding: str | None, workspace: Workspace) -> Iterator[_Line | Reject]:
    first_fault, has_sample = None, False
    for line in lines_of(path, encoding, workspace):
        sample = line if isinstance(line, Reject) else _sample(line)
        has_sample |= isinstance(sample, _Line)
        first_fault = first_fault or (sample if isinstance(sample, Reject) else None)
        yield sample
    if not has_sample:
        raise DataError(
            f"{path} is no manifest of images for classification or detection. {first_fault or 'It is empty.'}"
        )


def _by_usage(samples: Iterable[_Line | Reject]) -> dict[str, list[_Line | Reject]]:
    """A line that cannot be read tells no usage, so it stays with the line before it."""
    parts: dict[str, list[_Line | Reject]] = {}
    current: list[_Line | Reject] = []
    for sample in samples:
        if isinstance(sample, _Line):
            current = parts.setdefault(sample.usage or _NO_USAGE, [] if parts else current)
        current.append(sample)
    if list(parts) == [_NO_USAGE]:
        return {WHOLE: current}
    return {name: parts[name] for name in in_order_of_use(parts)}


def _sample(line: ListLine) -> _Line | Reject:
    try:
        record = parse(line.text)
    except (ValueError, RecursionError) as error:
        return Reject(line.where, f"it is not valid JSON ({error})")
    if not (isinstance(record, dict) and isinstance(record.get("source"), str) and record["source"]):
        return Reject(line.where, "it has no source")
    usage, annotations = str(record.get("usage") or "").strip().lower(), record.get("annotation") or []
    if usage and usage not in _USAGES:
        return Reject(line.where, f"its usage is {brief(record['usage'])}, and not one of {listed(_USAGES)}")
    if not (isinstance(annotations, list) and all(isinstance(item, dict) for item in annotations)):
        return Reject(line.where, "its annotation is not a list of objects")
    found: dict[str, dict[str, None]] = {_CLASSIFICATION: {}, _DETECTION: {}}
    for item in annotations:
        file = item.get("annotation-loc") or item.get("annotation_loc")
        kind = str(item.get("type") or (_DETECTION if file else _CLASSIFICATION)).rpartition("/")[2].lower()
        if kind not in found:
            return Reject(line.where, f"it is annotated for {kind}")
        key, value = ("annotation-loc", file) if kind == _DETECTION else ("name", item.get("name"))
        if value is None or not str(value).strip():
            return Reject(line.where, f"an annotation has no {key}")
        found[kind][str(value).strip()] = None
    return _Line(line.where, record["source"], usage, tuple(found[_CLASSIFICATION]), tuple(found[_DETECTION]))


def _classified(path: Path, resolver: Resolver, lines: Sequence[_Line | Reject]) -> Samples:
    """The lines of one usage, as images with classes."""
    has_classes = any(isinstance(line, _Line) and line.classes for line in lines)

    def entry_of(line: _Line | Reject) -> Entry:
        if isinstance(line, Reject):
            return line
        if len(line.classes) > 1:
            return Reject(line.where, f"it has the classes {listed(line.classes)}, and a row has one label")
        if has_classes and not line.classes:
            return Count(UNANNOTATED)
        return ImageSample(resolver.file(line.source), line.where, "".join(line.classes))

    return Samples.of(resolver.tree, list(map(entry_of, lines)), [path])
