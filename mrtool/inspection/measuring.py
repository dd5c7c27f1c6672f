"""Gathering all that the rules and the report need to know of a set."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

from mrtool.dataset.sets import ShardSet
from mrtool.inspection.remedies import Remedies
from mrtool.inspection.shards import ShardFacts, measure_shard
from mrtool.inspection.space import Space, measure_space
from mrtool.schema import Schema


@dataclass
class Facts:
    """What was measured."""

    found: ShardSet
    remedies: Remedies
    shards: list[ShardFacts]
    quick: bool

    @property
    def rows(self) -> int:
        return sum(shard.header.rows for shard in self.shards if shard.header)

    @cached_property
    def schema(self) -> Schema | None:
        return next((s.readable_header.schema for s in self.shards if s.readable_header), None)

    @cached_property
    def space(self) -> Space:
        return measure_space(self.shards)


def measure(found: ShardSet) -> Facts:
    return Facts(found, Remedies(found), list(map(measure_shard, found.shards)), True)
