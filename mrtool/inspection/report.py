"""What an inspection returns."""

from __future__ import annotations

import json
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from mrtool._util.notebook import ShownInNotebooks
from mrtool.checks.findings import ERROR, Finding, worst_first
from mrtool.dataset.mindspore_limits import minddataset_bytes_of
from mrtool.format.geometry import Geometry
from mrtool.inspection.contents import ClassCounts, Tokens
from mrtool.inspection.fields import FieldMeter, FieldReport
from mrtool.inspection.images import ImageStatistics
from mrtool.inspection.measurements import Facts
from mrtool.inspection.shards import ShardFacts
from mrtool.inspection.space import Space

# A length, and a checksum each of it and of the record.
_TFRECORD_FRAME = 16


@dataclass(frozen=True)
class ShardReport:
    """One data file. `rows` is None if its header cannot be read."""

    name: str
    rows: int | None
    bytes: int
    index_bytes: int

    def to_json(self) -> dict[str, Any]:
        return dict(vars(self))


@dataclass(frozen=True)
class Report(ShownInNotebooks):
    """One set: what it holds, where its bytes go, and what is wrong with it."""

    path: str
    """The first shard."""
    rows: int
    """The rows that the readable headers list."""
    schema: Mapping[str, Any]
    """The fields in MindSpore's form. There are none if no header can be read."""
    index_fields: tuple[str, ...]
    version: str | None
    geometry: Geometry | None
    shards: tuple[ShardReport, ...]
    space: Space
    fields: Mapping[str, FieldReport]
    tokens: Tokens | None
    classes: ClassCounts | None
    metadata: Mapping[str, Any]
    findings: tuple[Finding, ...]
    """Errors come first, then warnings, then notes."""
    quick: bool
    """Whether the data was left unread."""
    checked: tuple[str, ...]
    unchecked: tuple[str, ...]
    images: Mapping[str, ImageStatistics] = field(default_factory=dict)
    """The sizes and the channels of each field of images, if those were decoded."""
    minddataset_bytes: int | None = None
    """About how much memory MindDataset needs on each rank to shuffle the set, if its schema is known."""
    _source: tuple[str, str] = field(default=("", ""), repr=False, compare=False)
    """Where a notebook finds rows to show, and the name of the contract to draw them by."""

    @property
    def ok(self) -> bool:
        """Whether no finding is an error."""
        return all(found.severity != ERROR for found in self.findings)

    @property
    def bytes_on_disk(self) -> int:
        """Data files and indexes together."""
        return self.space.total

    @property
    def bytes_per_sample(self) -> float | None:
        return self.bytes_on_disk / self.rows if self.rows else None

    def to_json(self) -> dict[str, Any]:
        return {
            "path": self.path,
            "ok": self.ok,
            "findings": [found.to_json() for found in self.findings],
            "rows": self.rows,
            "schema": self.schema,
            "index_fields": list(self.index_fields),
            "version": self.version,
            "geometry": dict(vars(self.geometry)) if self.geometry else None,
            "shards": [shard.to_json() for shard in self.shards],
            "bytes_on_disk": self.bytes_on_disk,
            "bytes_per_sample": self.bytes_per_sample,
            "minddataset_bytes": self.minddataset_bytes,
            "space": self.space.to_json(),
            "fields": {name: found.to_json() for name, found in self.fields.items()},
            "tokens": self.tokens.to_json() if self.tokens else None,
            "classes": self.classes.to_json() if self.classes else None,
            "images": {name: found.to_json() for name, found in self.images.items()},
            "metadata": self.metadata,
            "quick": self.quick,
            "checked": list(self.checked),
            "unchecked": list(self.unchecked),
        }


def report_of(
    facts: Facts,
    findings: Iterable[Finding],
    checks: Mapping[str, bool],
    images: Mapping[str, ImageStatistics],
) -> Report:
    """`checks` says of each check whether it was made."""
    header, meters = facts.found.header, facts.fields
    schema = header.schema_entry.get("schema") if header else None
    tokens = facts.contents.tokens() if facts.contents else None
    # Interleaved zeros would pass for padding.
    misread = {verdict.field.name for verdict in facts.verdicts}
    return Report(
        path=facts.remedies.path,
        rows=facts.rows,
        schema=_strict(schema) if isinstance(schema, dict) else {},
        index_fields=header.index_fields if header else (),
        version=header.version if header else None,
        geometry=header.geometry if header else None,
        shards=tuple(map(_shard_report, facts.shards)),
        space=replace(facts.space, as_tfrecord=_tfrecord_bytes(list(meters.values()))),
        fields={
            f.name: meters[f.name].report(facts.space.total) if meters else FieldReport(f.type, f.shape)
            for f in (facts.schema.fields if facts.schema else ())
        },
        tokens=None if tokens and tokens.field in misread else tokens,
        classes=facts.contents.classes() if facts.contents else None,
        metadata=_strict(facts.metadata.to_json()),
        findings=worst_first(findings),
        quick=facts.quick,
        checked=tuple(name for name, was_made in checks.items() if was_made),
        unchecked=tuple(name for name, was_made in checks.items() if not was_made),
        images={name: found for name, found in images.items() if name not in misread},
        minddataset_bytes=minddataset_bytes_of(facts.schema, facts.found.headers) if facts.schema else None,
        _source=(
            str(facts.found.path.absolute()) if meters else "",
            facts.contract.name if facts.contract else "",
        ),
    )


def _shard_report(shard: ShardFacts) -> ShardReport:
    return ShardReport(shard.name, shard.header.rows if shard.header else None, shard.size, shard.index_size)


def _strict(value: Mapping[str, Any]) -> dict[str, Any]:
    """A part of a header without the NaN and Infinity that Python's JSON reader lets through."""
    return dict(json.loads(json.dumps(value), parse_constant=str))


def _tfrecord_bytes(meters: Sequence[FieldMeter]) -> int | None:
    """Each field as a list in a `tf.train.Example`, framed as if every row had the mean size."""
    rows = meters[0].sizes.count if meters else 0
    if not rows:
        return None
    features = 0.0
    for meter in meters:
        values = _framed(_framed(_framed(meter.tfrecord_bytes / rows)))
        features += _framed(_framed(len(meter.field.name)) + values)
    return round(rows * (_framed(features) + _TFRECORD_FRAME))


def _framed(size: float) -> float:
    """The size with Protobuf's tag and length added."""
    return size + 1 + max(1, math.ceil(int(size).bit_length() / 7))
