"""Reading the lines of a ModelArts manifest."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from mrtool._util.display import brief, listed
from mrtool.errors import DataError
from mrtool.inputs.workspace import Workspace
from mrtool.model.chunks import Count, Reject
from mrtool.model.parts import in_order_of_use
from mrtool.pipeline.contract import WHOLE
from mrtool.sources.vision.boxes.annotation_files import ListLine, lines_of
from mrtool.sources.vision.resolver import Resolver, require_some_file
from mrtool.sources.vision.sample import UNANNOTATED, Entry, ImageFile, ImageSample, Samples

_CLASSIFICATION, _DETECTION = "image_classification", "object_detection"
_USAGES = ("train", "eval", "test", "inference")
_NO_USAGE = "unassigned"


class ManifestLine(NamedTuple):
    where: str
    source: str
    usage: str
    classes: tuple[str, ...]
    boxes_files: tuple[str, ...]


def samples_in(path: Path, encoding: str | None, workspace: Workspace) -> Iterator[ManifestLine | Reject]:
    first_fault, has_sample = None, False
    for line in lines_of(path, encoding, workspace):
        sample = line if isinstance(line, Reject) else _sample(line)
        has_sample |= isinstance(sample, ManifestLine)
        first_fault = first_fault or (sample if isinstance(sample, Reject) else None)
        yield sample
    if not has_sample:
        raise DataError(
            f"{path} is no manifest of images for classification or detection. {first_fault or 'It is empty.'}"
        )


def by_usage(samples: Iterable[ManifestLine | Reject]) -> dict[str, list[ManifestLine | Reject]]:
    """A line that cannot be read tells no usage, so it stays with the line before it."""
    parts: dict[str, list[ManifestLine | Reject]] = {}
    current: list[ManifestLine | Reject] = []
    for sample in samples:
        if isinstance(sample, ManifestLine):
            current = parts.setdefault(sample.usage or _NO_USAGE, [] if parts else current)
        current.append(sample)
    if list(parts) == [_NO_USAGE]:
        return {WHOLE: current}
    return {name: parts[name] for name in in_order_of_use(parts)}


def _sample(line: ListLine) -> ManifestLine | Reject:
    try:
        record = json.loads(line.text)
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
    return ManifestLine(
        line.where, record["source"], usage, tuple(found[_CLASSIFICATION]), tuple(found[_DETECTION])
    )


def classified(path: Path, resolver: Resolver, lines: Sequence[ManifestLine | Reject]) -> Samples:
    """The lines of one usage, as images with classes."""
    tree, has_classes = resolver.tree, any(isinstance(line, ManifestLine) and line.classes for line in lines)

    def entry_of(line: ManifestLine | Reject) -> Entry:
        if isinstance(line, Reject):
            return line
        if len(line.classes) > 1:
            return Reject(line.where, f"it has the classes {listed(line.classes)}, and a row has one label")
        if has_classes and not line.classes:
            return Count(UNANNOTATED)
        name = resolver.file(line.source)
        return ImageSample(ImageFile(name, tree.readable(name)), line.where, "".join(line.classes))

    samples = Samples(tree, lambda: map(entry_of, lines), [path])
    require_some_file(tree, samples.named_images())
    return samples
