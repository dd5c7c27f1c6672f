"""Whether a trainer would find all shards of a set, and no others with them."""

from __future__ import annotations

from collections.abc import Iterator

from mrtool._util.display import listed
from mrtool.dataset.names import MINDFORMERS_SUFFIX
from mrtool.inspection.findings import Finding, finding
from mrtool.inspection.measurements import Facts
from mrtool.model.contracts import MINDFORMERS, Contract
from mrtool.model.parts import is_held_out
from mrtool.pipeline import detectors, mindformers


def name_findings(facts: Facts, contract: Contract) -> Iterator[Finding]:
    paths = [shard.path for shard in facts.found.shards]
    first, is_sharded = paths[0].name, len(paths) > 1
    if contract.loader == MINDFORMERS:
        name = facts.remedies.stem + ("-{shard}" if is_sharded else "") + MINDFORMERS_SUFFIX
        if missed := mindformers.missed_name(paths):
            yield finding("file-name", missed, facts.remedies.rename(name), shard=first)
        if not is_held_out(first) and (mixed := mindformers.mixed_folder(paths)):
            fix = facts.remedies.rename(f"{facts.remedies.stem}/")
            yield finding(
                "mixed-sets", f"{mixed} Give the trainer a folder with this set alone.", fix, shard=first
            )
    elif unread := contract.unread_shards(len(paths)):
        fix = facts.remedies.as_one_shard(f"{facts.remedies.stem}.mindrecord")
        yield finding("file-name", unread, fix, shard=first)
    elif contract.file_names and first not in contract.file_names:
        name = contract.file_names[-1 if is_held_out(first) else 0]
        message = (
            f"{contract.name} opens only a set whose first shard is named {listed(contract.file_names)}."
        )
        new = detectors.set_name(name, len(paths))
        fix = facts.remedies.rename(new) if new else facts.remedies.as_one_shard(name)
        yield finding("file-name", message, fix, shard=first)
