"""`mrtool.diff`."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from mrtool._util.arguments import whole_number
from mrtool._util.display import listed
from mrtool._util.files import PathLike
from mrtool._util.progress import progress_bar
from mrtool.comparison.examples import Pair, describe, likely_pairs
from mrtool.comparison.matching import A, B, Side, UnmatchedRows, compare_in_order, shared_fields
from mrtool.comparison.result import DiffResult, SchemaDifference
from mrtool.dataset.discovery import find_set
from mrtool.dataset.meanings import differences
from mrtool.dataset.sets import ShardSet
from mrtool.format.header import Header
from mrtool.model.metadata import Metadata
from mrtool.model.row_keys import RowKeys


def diff(
    a: PathLike, b: PathLike, *, any_order: bool = False, n: int = 5, progress: bool = False
) -> DiffResult:
    """Compare the rows of two sets, whatever their shards, geometry and writers. See the result's `same`.

    With `any_order`, each row must only occur equally often in both. The first `n` differences are described.
    """
    n = whole_number(n, "The number of rows to show", 0)
    first, second = find_set(a), find_set(b)
    sets = _counterpart(first, second, a), _counterpart(second, first, b)
    ours, theirs = (found.checked_headers() for found in sets)
    schemas = ours[0].schema, theirs[0].schema
    fields = shared_fields(*schemas)
    names = sorted({*schemas[A].names, *schemas[B].names})
    described = (SchemaDifference(name, *(schema.describe(name) for schema in schemas)) for name in names)
    result = DiffResult(
        a=sets[A].path,
        b=sets[B].path,
        rows_a=sum(header.rows for header in ours),
        rows_b=sum(header.rows for header in theirs),
        any_order=bool(any_order),
        schema_differences=tuple(field for field in described if field.a != field.b),
        compared_fields=tuple(field.name for field in fields),
        notes=tuple(_notes(ours[0], theirs[0])),
    )
    if not fields:
        return result
    with closing(Side(sets[A], fields)) as one, closing(Side(sets[B], fields)) as other:
        return (_in_any_order if any_order else _in_order)(result, one, other, n, progress)


def _counterpart(found: ShardSet, other: ShardSet, path: PathLike) -> ShardSet:
    """A script's numbered sets look like unlinked shards if MindSpore wrote them, but not if we did."""
    namesakes = tuple(shard for shard in found.shards if shard.name == other.path.name == Path(path).name)
    return ShardSet(namesakes) if found.unlinked and namesakes and len(other.shards) == 1 else found


def _in_order(result: DiffResult, a: Side, b: Side, n: int, progress: bool) -> DiffResult:
    shared = min(result.rows_a, result.rows_b)
    with progress_bar("Comparing", 2 * shared, unit="row", show=progress) as advance:
        found = compare_in_order(a, b, n, advance)
    pairs: list[Pair] = [(row, row) for row in found.first]
    pairs += [(row, None) for row in range(shared, result.rows_a)[:n]]
    pairs += [(None, row) for row in range(shared, result.rows_b)[:n]]
    return replace(
        result,
        differing_rows=found.rows,
        differing_fields=dict(found.by_field),
        only_in_a=result.rows_a - shared,
        only_in_b=result.rows_b - shared,
        reordered=bool(found.rows) and result.rows_a == result.rows_b and not found.balance.any(),
        first_differences=describe(a, b, pairs[:n]),
    )


def _in_any_order(result: DiffResult, a: Side, b: Side, n: int, progress: bool) -> DiffResult:
    with progress_bar("Matching", result.rows_a + result.rows_b, unit="row", show=progress) as advance:
        unmatched = UnmatchedRows(a, b, RowKeys.of(a.schema, Metadata()), n, advance)
    return replace(
        result,
        only_in_a=unmatched.counts[A],
        only_in_b=unmatched.counts[B],
        reordered=not (unmatched.has_same_order or any(unmatched.counts)),
        first_differences=describe(a, b, likely_pairs(a, b, unmatched, n)),
    )


def _notes(ours: Header, theirs: Header) -> Iterator[str]:
    meanings = (Metadata.from_json(header.metadata).meanings() for header in (ours, theirs))
    yield from differences(dict(zip("AB", meanings))).values()
    if set(ours.index_fields) != set(theirs.index_fields):
        one, other = (listed(sorted(header.index_fields)) or "none" for header in (ours, theirs))
        yield f"The index fields, which PKSampler and MindPage select by, differ. A has {one}; B has {other}."
