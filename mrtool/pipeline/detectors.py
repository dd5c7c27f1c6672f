"""What the model zoo's detectors need beside the rows: a file name, classes, and a file to score against."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from mrtool._util.display import listed
from mrtool._util.shell import command
from mrtool.model.contracts import BOXES, Contract
from mrtool.model.metadata import Metadata
from mrtool.model.parts import is_held_out, role_of
from mrtool.model.schema_files import contracts

# Past this, the number of the first shard is 00.
_MOST_SHARDS = 10


def detector_of(metadata: Metadata) -> Contract | None:
    return contracts(BOXES).get(metadata.settings.trainer) if metadata.settings.trainer else None


def pairing_warnings(contract: Contract | None, causes: Mapping[str, object]) -> Iterator[str]:
    """`causes` is what may have moved or removed rows, each with whether it did."""
    found = [cause for cause, happened in causes.items() if happened]
    if found and contract and contract.scored_by_position:
        yield (
            f"{contract.name} scores row i against the i-th image of a COCO file. Because of {listed(found)}, "
            "the rows no longer match the input's images, so scores against its annotations would be wrong. "
            "Training is not affected. To score on such a set, use the file that this writes: "
            "mrtool export SET -o FILE.json --format coco"
        )


def append_warnings(contract: Contract | None) -> Iterator[str]:
    """Ids are not moved past the old ones, since they are the input's own, or else would differ on a rerun."""
    if contract and contract.scored_by_id:
        yield (
            f"{contract.name} scores by img_id, and the new rows may repeat ids of the old ones. Training is not "
            "affected. For a set to score on, convert all its images in one run."
        )


def config_lines(contract: Contract, metadata: Metadata, sets: Mapping[str, Sequence[Path]]) -> Iterator[str]:
    """The settings as YAML, and the rest as its comments. `sets` is the shards of each part."""
    if classes := metadata.classes:
        yield f"# The settings of the model zoo's {contract.name}"
        yield f"num_classes: {len(classes)}"
        if contract.classes_setting:
            yield f"{contract.classes_setting}: {json.dumps(classes, ensure_ascii=False)}"
    if most := contract.most_boxes or contract.most_boxes_used:
        yield f"# It takes {most} boxes per image, unless you raise {contract.most_boxes_setting}."
    if contract.remark:
        yield f"# {contract.remark}"
    held_out = [paths for part, paths in sets.items() if is_held_out(part) or is_held_out(paths[0].name)]
    scored = held_out or (list(sets.values()) if metadata.settings.evaluation else [])
    trained = [paths for paths in sets.values() if paths not in scored]
    if contract.scored_by_position or contract.scored_by_id:
        if scored or not all(_is_for_training(contract, part, paths[0]) for part, paths in sets.items()):
            yield from _scoring(contract, metadata, (scored or trained)[0][0])
        else:
            yield "# It scores against a COCO file that must match the evaluation set."
    if contract.file_names:
        first, last = contract.file_names[0], contract.file_names[-1]
        second = f"{last} in another folder" if first == last else last
        yield f"# It trains on {first} and scores on {second}. If one is absent, it builds its own."
        for paths in trained[:1]:
            yield from _renaming(paths, paths[0].with_name(first))
        for paths in scored[:1]:
            is_taken = first == last and trained and trained[0][0].parent == paths[0].parent
            yield from _renaming(paths, paths[0].parent / ("eval" if is_taken else "") / last)


def _is_for_training(contract: Contract, part: str, shard: Path) -> bool:
    return role_of(part) == "train" or [shard.name] == (contract.file_names or [])[:1]


def _scoring(contract: Contract, metadata: Metadata, shard: Path) -> Iterator[str]:
    if metadata.settings.source == "coco":
        yield "# It scores against the input's COCO file, unless a note says that the set no longer matches that."
    else:
        yield "# It scores against a COCO file that must match the set."
    if metadata.settings.evaluation and contract.instance_masks.evaluation_shape:
        yield "# For a matching one, convert the same without --evaluation, and export that set as coco."
    else:
        output = f"{shard.with_suffix('')}.json"
        yield "# To write a matching one:"
        yield f"#   {command('mrtool', 'export', str(shard), '-o', output, '--format', 'coco')}"


def set_name(first_shard: str, shards: int) -> str | None:
    """The name to give a set so that its first shard is `first_shard`, if there is one."""
    if shards == 1:
        return first_shard
    return first_shard[:-1] + "{shard}" if first_shard.endswith("0") and shards <= _MOST_SHARDS else None


def _renaming(paths: Sequence[Path], wanted: Path) -> Iterator[str]:
    if paths[0] == wanted:
        return
    target = set_name(str(wanted), len(paths))
    if target is None:
        most = f"at most {_MOST_SHARDS} shards" if wanted.name.endswith("0") else "one shard"
        yield f"# {wanted.name} can be the name only of a set of {most}. Convert with a smaller --shards."
        return
    yield f"# To give {paths[0].name} its name:"
    yield f"#   {command('mrtool', 'relocate', str(paths[0]), target, '--move')}"
