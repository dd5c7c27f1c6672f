"""`mrtool.inspect`."""

from __future__ import annotations

from mrtool.dataset.sets import ShardSet
from mrtool.inspection.findings import worst_first
from mrtool.inspection.measuring import measure
from mrtool.inspection.report import Report
from mrtool.inspection.rules import files


def inspect_set(found: ShardSet, *, quick: bool = False, progress: bool = False) -> Report:
    """Judge a set by its headers, indexes and file sizes."""
    facts = measure(found)
    return Report(facts.rows, worst_first(item for rule in files.RULES for item in rule(facts)))
