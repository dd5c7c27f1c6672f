"""Gathering all that the rules and the report need to know of a set."""

from __future__ import annotations

from collections.abc import Generator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import cached_property
from typing import Protocol

from mrtool._util.progress import progress_bar
from mrtool._util.threads import prefetched
from mrtool.dataset.sets import ShardSet
from mrtool.inspection.contents import ContentMeter
from mrtool.inspection.documents import LengthMeter
from mrtool.inspection.dtypes.evidence import weigh
from mrtool.inspection.dtypes.stored import Stored, stored_arrays
from mrtool.inspection.dtypes.verdicts import Verdict
from mrtool.inspection.fields import FieldMeter
from mrtool.inspection.index_check import IndexCheck
from mrtool.inspection.remedies import Remedies
from mrtool.inspection.shards import ShardFacts, measure_shard
from mrtool.inspection.space import Space, measure_space
from mrtool.inspection.tolerant_scan import Loss, Piece, add_loss, walk
from mrtool.model.contracts import Contract
from mrtool.model.metadata import Metadata
from mrtool.model.roles import Roles
from mrtool.model.schema import Schema

_PIECES_AHEAD = 2


class Meter(Protocol):
    def add(self, piece: Piece, arrays: Mapping[str, Stored]) -> None: ...


@dataclass
class Facts:
    """All that was measured of one set, which the rules then judge."""

    found: ShardSet
    remedies: Remedies
    shards: list[ShardFacts]
    contract: Contract | None = None
    """What the trainer that the user named expects."""
    quick: bool = True
    """Whether the data is still unread, which leaves all below empty."""
    fields: dict[str, FieldMeter] = field(default_factory=dict)
    contents: ContentMeter | None = None
    verdicts: list[Verdict] = field(default_factory=list)

    @property
    def rows(self) -> int:
        return self.found.rows

    @cached_property
    def schema(self) -> Schema | None:
        return next((s.readable_header.schema for s in self.shards if s.readable_header), None)

    @cached_property
    def metadata(self) -> Metadata:
        best = max(self.found.headers, key=lambda header: header.is_intact, default=None)
        return Metadata.from_json(best.metadata if best else {})

    @property
    def roles(self) -> Roles:
        assert self.schema
        return Roles(self.schema, self.metadata, self.contract.box_columns if self.contract else None)

    @property
    def is_ours(self) -> bool:
        """Whether mrtool wrote the files, and so padded them only to give them a geometry that was wanted."""
        return all(header.stamp for header in self.found.headers)

    @property
    def was_cast(self) -> bool:
        """Whether mrtool wrote the rows from values, and so gave each its declared type."""
        recorded = (Metadata.from_json(header.metadata) for header in self.found.headers)
        return self.is_ours and not any(metadata.copied_from_other_writer for metadata in recorded)

    def verdicts_given(self, stated: Mapping[str, str]) -> list[Verdict]:
        """The verdicts on dtypes, if a user vouches for these, beside those that the header says are right."""
        arrays = [meter.evidence for meter in self.fields.values() if meter.field.is_array]
        guessed = (evidence.field for evidence in arrays if evidence.field.is_variable)
        names = self.metadata.confirmed_fields or ()
        confirmed = {field.name: field.type for field in guessed if field.name in names}
        return weigh(arrays, {**confirmed, **stated}, was_cast=self.was_cast)

    @cached_property
    def space(self) -> Space:
        return measure_space(self.shards)


def measure_files(found: ShardSet, url: str | None = None) -> Facts:
    """Look at headers, indexes and file sizes alone. `url` is the remote folder that the files mirror."""
    return Facts(found, Remedies(found, url), list(map(measure_shard, found.shards)))


def measure_data(facts: Facts, extra: Sequence[Meter] = (), *, progress: bool = False) -> None:
    """Read every row once. Decoding, checking the index and measuring each have a thread."""
    facts.quick = False
    schema = facts.schema
    if schema is None:
        return
    is_sole_blob = len(schema.blob_fields) == 1
    facts.fields = {field.name: FieldMeter(field, is_sole_blob=is_sole_blob) for field in schema.fields}
    facts.contents = ContentMeter(facts.roles, LengthMeter(schema, facts.metadata))
    meters: list[Meter] = [*facts.fields.values(), facts.contents, *extra]
    with progress_bar("Inspecting", facts.rows, unit=" rows", show=progress) as advance:
        for shard in facts.shards:
            with closing(prefetched(_checked_pieces(shard), _PIECES_AHEAD)) as pieces:
                for piece in pieces:
                    arrays = stored_arrays(schema.fields, piece)
                    for meter in meters:
                        meter.add(piece, arrays)
                    advance(len(piece))
    facts.verdicts = facts.verdicts_given({})


def _checked_pieces(shard: ShardFacts) -> Generator[Piece, None, None]:
    """The rows that can be read. The others, and any fault of the index, are noted in `shard`."""
    header = shard.readable_header
    if header is None:
        return
    with closing(IndexCheck(shard.file.path, header)) as index:
        index.check_count()
        with closing(prefetched(walk(shard.file.path, header), _PIECES_AHEAD)) as items:
            for item in items:
                if isinstance(item, Loss):
                    add_loss(shard.losses, item)
                else:
                    index.check_rows(item.locations, item.columns)
                    yield item
        shard.index_fault, shard.quoted_fields = index.fault, index.quoted_fields
