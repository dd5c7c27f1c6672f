"""Rules about files, names and indexes. All but the lost rows follow from headers and sizes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import islice

from mrtool._util.display import counted, format_size, listed
from mrtool.checks.findings import ERROR, MOST_PLACES, Finding, finding
from mrtool.dataset.discovery import read_shard_file
from mrtool.format.index import index_path
from mrtool.inspection.measurements import Facts
from mrtool.inspection.shards import ShardFacts

_FETCH_AGAIN = "Copy the file again from where it came."
_HEADER_FIXES = {
    "encrypted": "Read it with MindSpore after set_enc_key, and write it again without a key.",
    "unsupported-schema": "Read it with the MindSpore release that wrote it, and write it with today's types.",
}


def unreadable_headers(facts: Facts) -> Iterator[Finding]:
    alike: dict[tuple[str, str], list[ShardFacts]] = {}
    for shard in facts.shards:
        for fault in shard.header_faults:
            alike.setdefault((fault.code, str(fault).rstrip(".")), []).append(shard)
    for (code, reason), shards in alike.items():
        if code == "unreadable-mode":
            fix = facts.remedies.make_readable(shard.name for shard in shards)
        elif code in _HEADER_FIXES:
            fix = _HEADER_FIXES[code]
        else:
            fix = facts.remedies.repair("--salvage") if facts.schema else _FETCH_AGAIN
        # Whatever the code, a file that could not be read must not pass.
        message = f"{_names(shards)}: {reason}."
        yield Finding(code, ERROR, message, fix, shard=shards[0].name, rows=_rows(shards))


def missing_shards(facts: Facts) -> Iterator[Finding]:
    found = facts.found
    total = len(found.shards) + len(found.missing)
    if found.missing:
        present = [name for name in found.missing if name and (found.path.parent / name).is_file()]
        other = f" The file now called {present[0]} belongs to another set." if present else ""
        yield finding(
            "shard-missing",
            f"The set lacks {len(found.missing):,} of its {counted(total, 'shard')}: {listed(found.missing)}."
            f"{other} Copy what is lacking into its folder, or drop those rows.",
            facts.remedies.repair("--salvage"),
            shard=found.missing[0],
        )


def foreign_geometry(facts: Facts) -> Iterator[Finding]:
    ours = facts.found.header
    for path in (facts.found.path.parent / name for name in facts.found.missing):
        file = read_shard_file(path) if path.is_file() else None
        if ours and file and file.header and file.header.geometry != ours.geometry:
            yield finding(
                "geometry-mismatch",
                f"{path.name} has {file.header.geometry}, but the set that lists it has {ours.geometry}.",
                f"Put the set's own {path.name} in its place.",
                shard=path.name,
            )
            return


def truncated_shards(facts: Facts) -> Iterator[Finding]:
    for shard in facts.shards:
        if shard.bytes_missing:
            message = f"{shard.name} lacks its last {counted(shard.bytes_missing, 'byte')}."
            yield _lost_rows(facts, shard, "truncated", message)


def damaged_records(facts: Facts) -> Iterator[Finding]:
    for shard in facts.shards:
        first_of_each = {loss.code: loss for loss in reversed(shard.losses) if loss.code != "truncated"}
        for code, loss in first_of_each.items():
            changed = "its data has changed since it was written"
            reason = changed if code == "checksum-mismatch" else loss.reason
            yield _lost_rows(facts, shard, code, f"{shard.name}: {reason}.")


def missing_indexes(facts: Facts) -> Iterator[Finding]:
    if shards := [s for s in facts.shards if s.index_fault and s.index_fault.code == "index-missing"]:
        names = listed(index_path(shard.file.path).name for shard in shards)
        yield finding(
            "index-missing",
            f"MindSpore cannot open a shard without its index. Missing: {names}.",
            facts.remedies.relocate(),
            shard=shards[0].name,
            rows=_rows(shards),
        )


def wrong_indexes(facts: Facts) -> Iterator[Finding]:
    for shard in facts.shards:
        if shard.index_fault and shard.index_fault.code == "index-mismatch":
            yield finding(
                "index-mismatch",
                f"{shard.name}: {shard.index_fault}. MindSpore would fail, or give wrong data.",
                facts.remedies.repair(),
                shard=shard.name,
                rows=_rows([shard]),
            )


def quoted_indexes(facts: Facts) -> Iterator[Finding]:
    shards = [shard for shard in facts.shards if shard.quoted_fields]
    for name in sorted({name for shard in shards for name in shard.quoted_fields}):
        yield finding(
            "index-quoted",
            f"The index holds the strings of field {name} inside JSON quotes, as early releases wrote them. "
            "The rows are right. The quotes show only where values come from the index: when columns_list names "
            "index fields alone, and in the categories of MindPage.",
            facts.remedies.repair(),
            field=name,
            shard=shards[0].name,
        )


def wrong_names(facts: Facts) -> Iterator[Finding]:
    wrong = [(shard, clause) for shard in facts.shards if (clause := _wrong_name(facts, shard))]
    if wrong:
        shards = [shard for shard, _ in wrong]
        yield finding(
            "name-mismatch",
            f"The names stored in {_names(shards)} are not those of the files, so MindSpore refuses the set.",
            facts.remedies.relocate(),
            shard=shards[0].name,
            rows=_rows(shards),
            example=wrong[0][1],
        )


def unlinked_shards(facts: Facts) -> Iterator[Finding]:
    if facts.found.unlinked:
        first = facts.shards[0]
        own = _rows([first]) or 0
        yield finding(
            "shards-unlinked",
            f"Each of the {len(facts.shards):,} shards lists only itself, so MindDataset given {first.name} as "
            f"a string reads {own:,} of {counted(facts.rows, 'row')}.",
            facts.remedies.repair(),
            shard=first.name,
            rows=facts.rows - own,
        )


def stale_shards(facts: Facts) -> Iterator[Finding]:
    if stale := facts.found.stale:
        paths = [path for file in stale for path in (file.path, index_path(file.path)) if path.exists()]
        yield finding(
            "stale-shards",
            f"An earlier, larger set of this name left {listed(file.name for file in stale)} behind. "
            "Loaders that take every file of the folder read those rows too.",
            facts.remedies.remove(path.name for path in paths),
            shard=stale[0].name,
            rows=sum(file.header.rows for file in stale if file.header),
        )


def oversized_files(facts: Facts) -> Iterator[Finding]:
    space = facts.space
    if space.is_padded(len(facts.shards)) and not facts.is_ours:
        yield finding(
            "oversized",
            f"{format_size(space.padding)} of {format_size(space.total)} is padding, which an upload or an "
            f"archive carries in full. Compacted, the set takes about {format_size(space.compacted)}.",
            facts.remedies.repair(),
            shard=facts.shards[0].name,
            rows=facts.rows,
        )


def private_files(facts: Facts) -> Iterator[Finding]:
    names = [name for shard in facts.shards for name in shard.private_files]
    if names and not facts.remedies.url:
        yield finding(
            "unreadable-mode",
            f"Only the owner may read {listed(names)}. A training container often runs as another user.",
            facts.remedies.make_readable(names),
            shard=next(shard.name for shard in facts.shards if shard.private_files),
        )


def hash_trailers(facts: Facts) -> Iterator[Finding]:
    if shards := [shard for shard in facts.shards if shard.trailer_size]:
        yield finding(
            "hash-trailer",
            f"set_hash_mode appended a digest to {_names(shards)}. mrtool does not verify it.",
            "Nothing needs to be done.",
            shard=shards[0].name,
        )


def trailing_bytes(facts: Facts) -> Iterator[Finding]:
    for shard in facts.shards:
        header = shard.header
        if header and header.stamp and shard.size > header.data_end:
            yield finding(
                "trailing-bytes",
                f"{shard.name} goes on for {counted(shard.size - header.data_end, 'byte')} after its last row.",
                facts.remedies.repair(),
                shard=shard.name,
            )


def no_rows(facts: Facts) -> Iterator[Finding]:
    if shards := [shard for shard in facts.shards if shard.header and not shard.header.rows]:
        fix = facts.remedies.repair() if facts.rows else "Write the set again, with its rows."
        yield finding("no-rows", f"There is no row in {_names(shards)}.", fix, shard=shards[0].name)


RULES = (
    unreadable_headers, missing_shards, foreign_geometry, truncated_shards, damaged_records, wrong_names,
    missing_indexes, wrong_indexes, quoted_indexes, unlinked_shards, stale_shards, oversized_files,
    private_files, hash_trailers, trailing_bytes, no_rows,
)  # fmt: skip


def _wrong_name(facts: Facts, shard: ShardFacts) -> str | None:
    header = shard.header
    if header is None:
        return None
    if shard.indexed_name not in (None, shard.name):
        return f"the index of {shard.name} calls it {shard.indexed_name}"
    for other in [shard] if facts.found.unlinked else facts.shards:
        if other.header and (address := header.shard_addresses[other.header.shard_id]) != other.name:
            return f"the header of {shard.name} has {address} for {other.name}"
    return None


def _lost_rows(facts: Facts, shard: ShardFacts, code: str, message: str) -> Finding:
    losses = [loss for loss in shard.losses if loss.code == code and loss.rows]
    rows = (loss.first_row + place for loss in losses for place in range(loss.rows or 0))
    return finding(
        code,
        f"{message} Copy it again from where it came, or keep the rows that are whole.",
        facts.remedies.repair("--salvage"),
        shard=shard.name,
        rows=None if facts.quick else sum(loss.rows or 0 for loss in losses),
        example=listed((loss.describe_rows() for loss in losses), 4) or None,
        places=[(shard.name, row) for row in islice(rows, MOST_PLACES)],
    )


def _names(shards: Sequence[ShardFacts]) -> str:
    return listed((shard.name for shard in shards), 4)


def _rows(shards: Sequence[ShardFacts]) -> int | None:
    headers = [shard.header for shard in shards if shard.header]
    return sum(header.rows for header in headers) if headers else None
