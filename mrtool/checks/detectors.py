"""What the model zoo's detectors need beside the rows: a file name, classes, and a file to score against."""

from __future__ import annotations

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mrtool._util.shell import command
from mrtool.checks.boxes import MOST_BOXES
from mrtool.checks.faults import Sightings
from mrtool.model.batch import Batch
from mrtool.model.casts import cast_rows
from mrtool.model.contracts import Contract
from mrtool.model.metadata import Metadata
from mrtool.model.parts import is_held_out, role_of, words_of

# Past this, the number of the first shard is 00.
_MOST_SHARDS = 10


@dataclass(frozen=True)
class Scoring:
    """A detector scores against a COCO file, whose images and categories must be the set's rows and classes."""

    contract: Contract
    coco_file: Path

    @property
    def is_blank(self) -> bool:
        """Whether the rows hold only placeholders beside their images, since the trainer must batch them."""
        return bool(self.contract.instance_masks.evaluation_shape)

    def blanked(self, columns: Mapping[str, str], batch: Batch) -> Batch:
        """`columns` has the source's column for each field of another name."""
        masks = self.contract.instance_masks
        shape = masks.evaluation_shape or []
        blanks: dict[str | None, Any] = {
            "box_count": 0,
            masks.field: bytes(math.prod(shape)),
            masks.shape_field: shape,
        }
        values: dict[str, Any] = dict(batch.columns)
        for field in batch.schema.fields:
            column = columns.get(field.name, field.name)
            if column == "annotation":
                values[field.name] = [[self.contract.no_box] * abs((field.shape or (1,))[0])] * len(batch)
            elif column in blanks:
                values[field.name] = [blanks[column]] * len(batch)
        (blank,) = cast_rows(batch.schema, values)
        assert isinstance(blank, Batch)
        return blank


def is_for_scoring(name: str) -> bool:
    """Whether the name of a set says so. People call any trial `test`, so that word does not count."""
    return any(role_of(word) in ("val", "dev", "eval") for word in words_of(name))


def coco_path(shard: Path) -> Path:
    return shard.with_name(f"{shard.stem.rstrip('-_')}.coco.json")


def config_lines(
    contract: Contract,
    metadata: Metadata,
    sets: Mapping[str, Sequence[Path]],
    coco_files: Mapping[str, Path],
    seen: Sightings,
) -> Iterator[str]:
    """The settings as YAML, and the rest as its comments. `sets` is the shards of each part."""
    yield f"# The settings of the model zoo's {contract.name}"
    if classes := metadata.classes:
        yield f"num_classes: {len(classes)}"
        if contract.classes_setting:
            yield f"{contract.classes_setting}: {json.dumps(classes, ensure_ascii=False)}"
    if seen.peaks[MOST_BOXES] > (contract.most_boxes_used or math.inf):
        yield f"{contract.most_boxes_setting}: {seen.peaks[MOST_BOXES]}"
    if any(fault.code == "padded-boxes" for fault in seen.faults):
        yield "# Its own loader pads the boxes. These are padded already, for a loader that leaves out the class -1."
    if contract.remark:
        yield f"# {contract.remark}"
    for path in coco_files.values():
        yield f"# It scores against {path}, which was written with the set."
    if contract.is_scored and not coco_files:
        yield "# Make the set to score on with --evaluation, which writes the COCO file for it too."
    held_out = [part for part, paths in sets.items() if is_held_out(part) or is_for_scoring(paths[0].name)]
    scored = [sets[part] for part in (coco_files if contract.is_scored else held_out)]
    trained = [paths for paths in sets.values() if paths not in scored]
    if contract.file_names:
        first, last = contract.file_names[0], contract.file_names[-1]
        second = f"{last} in another folder" if first == last else last
        yield f"# It trains on {first} and scores on {second}. If one is absent, it builds its own."
        for paths in trained[:1]:
            yield from _renaming(paths, paths[0].with_name(first))
        for paths in scored[:1]:
            is_taken = first == last and trained and trained[0][0].parent == paths[0].parent
            yield from _renaming(paths, paths[0].parent / ("eval" if is_taken else "") / last)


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
