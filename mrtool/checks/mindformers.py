"""How MindFormers finds the shards of a set, and the lines of its YAML file that read one."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

from mrtool._util.display import listed
from mrtool.dataset.names import MINDFORMERS_SUFFIX, Naming
from mrtool.model.contracts import CURRENT, Contract
from mrtool.model.parts import is_held_out
from mrtool.model.roles import ENDS
from mrtool.model.schema import Schema

_FOUND_IN_GRAPH_MODE = re.compile(r"mindrecord\d*$")
# The output may lie in a folder as large as a home, which must not hold up a conversion.
_MOST_FOLDERS = 2000
_HOW = "Replace train_dataset, and set the other keys."
_PACKED_ATTENTION = "use_eod_attn_mask_compression: True  # or else packed records attend to each other"


def naming_for(contract: Contract, naming: Naming) -> Naming:
    """The loader of the current models finds a shard only if the suffix comes last."""
    return (
        naming.dashed() if contract.models == CURRENT and naming.path.suffix == MINDFORMERS_SUFFIX else naming
    )


def missed_name(paths: Sequence[Path]) -> str | None:
    """A sentence on a shard of this set that a loader would not find."""
    missed = next((path.name for path in paths if not path.name.endswith(MINDFORMERS_SUFFIX)), None)
    if missed is None:
        return None
    if _FOUND_IN_GRAPH_MODE.search(missed):
        return (
            f"MindFormers' PyNative loader would not find {missed}: names must end in {MINDFORMERS_SUFFIX}."
        )
    return f"MindFormers would not find {missed} in a folder: names must end in {MINDFORMERS_SUFFIX}."


def mixed_folder(paths: Sequence[Path]) -> str | None:
    """A sentence on the shards of other parts that a loader would read with this set."""
    if not _FOUND_IN_GRAPH_MODE.search(paths[0].name):
        return None
    others = [path for path in _others(paths) if _clashes(paths[0], path)]
    if not others:
        return None
    return (
        f"Given the folder {paths[0].absolute().parent}, MindFormers would read {paths[0].name} as one set "
        f"with {listed((path.relative_to(paths[0].parent) for path in others), 3)}."
    )


def config_lines(contract: Contract, schema: Schema, paths: Sequence[Path]) -> list[str]:
    """All the settings that the data decides, with which a trainer reads exactly these shards."""
    # The loaders take the last column for the ends, whatever its name.
    columns = sorted(schema.names, key=ENDS.__eq__)
    field = max((field for field in schema.fields if field.name != ENDS), key=lambda field: field.size)
    # A trainer that shifts the labels itself needs one token more than its length.
    length = field.size if contract.shifted else field.size - 1
    model = [] if field.is_variable else [f"seq_length: {length}"]
    if ENDS in schema:
        model.append(_PACKED_ATTENTION)
    lines = list(_for_graph_mode(contract, columns, model, paths))
    if contract.models != CURRENT:
        return lines
    if not paths[0].name.endswith(MINDFORMERS_SUFFIX):
        return [*lines, f"# For PyNative mode, give the set a name that ends in {MINDFORMERS_SUFFIX}."]
    return [*lines, *_for_pynative_mode(columns, model, paths)]


def _for_graph_mode(
    contract: Contract, columns: list[str], model: list[str], paths: Sequence[Path]
) -> Iterator[str]:
    is_current = contract.models == CURRENT
    key = "dataset_dir" if _FOUND_IN_GRAPH_MODE.search(paths[0].name) else "dataset_files"
    yield f"# MindFormers in graph mode, for a config with use_legacy: {not is_current}. {_HOW}"
    yield "train_dataset: &train_dataset"
    yield "  data_loader:"
    yield "    type: MindDataset"
    yield f"    {key}: {_quoted(paths[0])}"
    yield "    shuffle: True"
    yield f"  input_columns: {json.dumps(columns)}"
    if is_current:
        yield f"  construct_args_key: {json.dumps(columns)}"
    yield "  drop_remainder: True"
    yield "train_dataset_task: {type: CausalLanguageModelDataset, dataset_config: *train_dataset}"
    yield "parallel:"
    yield "  full_batch: False"
    yield f"  dataset_strategy: {[[1, 1]] * len(columns)}  # each pair starts with your data_parallel"
    if ENDS in columns:
        yield "runner_config:"
        yield f"  batch_size: 1  # this loader does not add up {ENDS} over a batch"
    if not contract.shifted:
        model = [*model, "input_sliced_sig: False"]
    if model:
        yield from ("model:", "  model_config:", *(f"    {line}" for line in model))


def _for_pynative_mode(columns: list[str], model: list[str], paths: Sequence[Path]) -> Iterator[str]:
    # This loader reads only the shards that it is given.
    is_alone = len(paths) > 1 and next(_others(paths), None) is None
    yield f"# MindFormers in PyNative mode. {_HOW}"
    yield "train_dataset:"
    yield "  dataloader:"
    yield "    type: MindDataset"
    yield f"    dataset_files: [{', '.join(map(_quoted, [paths[0].parent] if is_alone else paths))}]"
    yield "    shuffle: True"
    yield f"    column_names: {json.dumps(columns)}"
    yield "  drop_remainder: True"
    if model:
        yield from ("model:", *(f"  {line}" for line in model))


def _others(paths: Sequence[Path]) -> Iterator[Path]:
    """What else a loader finds in the folder of a set, and below it."""
    own = set(paths)
    for folder, folders, names in islice(os.walk(paths[0].parent), _MOST_FOLDERS):
        folders.sort()
        found = (Path(folder, name) for name in sorted(names) if _FOUND_IN_GRAPH_MODE.search(name))
        yield from (path for path in found if path not in own)


def _clashes(shard: Path, other: Path) -> bool:
    """Whether only one of two shards is held out from training, or the other is of an earlier set of this name."""
    is_namesake = other.parent == shard.parent and _without_number(other.name) == _without_number(shard.name)
    return is_namesake or is_held_out(shard.name) != is_held_out(str(other.relative_to(shard.parent)))


def _without_number(name: str) -> str:
    return re.sub(r"(?:-0+)?(\.mindrecord)\d*$", r"\1", name)


def _quoted(path: Path) -> str:
    return json.dumps(path.absolute().as_posix(), ensure_ascii=False)
