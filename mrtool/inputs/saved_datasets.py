"""What Hugging Face's `datasets` saves beside its rows: which files hold them, and the names of classes."""

from __future__ import annotations

import json
from collections.abc import Collection
from itertools import chain
from pathlib import Path
from typing import Any

from mrtool._util.files import read_json
from mrtool.errors import DataError

_STATE, _DICT = "state.json", "dataset_dict.json"


def leftovers(read: Collection[Path], unread: Collection[Path]) -> set[Path]:
    """The files of saved datasets that hold none of their rows, such as the caches that `map` leaves."""
    files, lists = {*read, *unread}, {}
    for folder in {file.parent for file in read if file.suffix == ".arrow"}:
        own = _data_files(folder / _STATE)
        # A cache that is given alone is meant.
        if own is not None and not files.isdisjoint(own):
            lists[folder] = own
    for top in {folder.parent for folder in lists if folder.parent / _DICT in files}:
        splits = _splits(top)
        if lost := [name for name in splits if not (top / name).is_dir()]:
            raise DataError(
                f"{top / _DICT} lists the part {lost[0]}, which is not there. Get the folder again."
            )
        # Saving over an earlier DatasetDict leaves the folders of parts that it no longer has.
        lists |= {folder: [] for folder in lists if folder.parent == top and folder.name not in splits}
    settings = {folder.parent / _DICT for folder in lists}
    return {file for file in files if file.parent in lists or file in settings} - set(chain(*lists.values()))


def split_of(file: Path) -> str | None:
    """The name of a file's part in a DatasetDict."""
    name = file.parent.name
    return name if file.suffix == ".arrow" and name in _splits(file.parent.parent) else None


def class_names(opened: object) -> dict[str, list[str]]:
    """The names of the labels of each `ClassLabel` column of a Parquet or Arrow file."""
    entries = getattr(getattr(opened, "schema", None), "metadata", None) or {}
    try:
        features = json.loads(entries[b"huggingface"])["info"]["features"]
        # A list of labels has the type of its items under `feature`.
        features = {name: own.get("feature", own) for name, own in features.items() if isinstance(own, dict)}
        return {
            column: list(map(str, feature["names"]))
            for column, feature in features.items()
            if isinstance(feature, dict) and feature.get("_type") == "ClassLabel" and feature.get("names")
        }
    except (KeyError, TypeError, ValueError, AttributeError, RecursionError):
        return {}


def _data_files(state_file: Path) -> list[Path] | None:
    """The files that a state.json lists, or None if it is absent or another program's."""
    state = _settings(state_file)
    if not isinstance(entries := state.get("_data_files"), list):
        return None
    if state.get("_indices_data_files"):
        raise DataError(
            f"{state_file} selects rows by an index, which is not read. Load the dataset and save it again."
        )
    names = [str(entry.get("filename") if isinstance(entry, dict) else entry) for entry in entries]
    for name in names:
        if Path(name).name != name or not state_file.with_name(name or _STATE).is_file():
            raise DataError(f"{state_file} lists {name}, which is not in its folder. Get the folder again.")
    return [state_file.parent / name for name in names]


def _splits(folder: Path) -> list[str]:
    splits = _settings(folder / _DICT).get("splits")
    return list(map(str, splits)) if isinstance(splits, list) else []


def _settings(path: Path) -> dict[str, Any]:
    """What a JSON file holds. This is empty if there is no such file, or if it holds no object."""
    settings = read_json(path) if path.is_file() else None
    return settings if isinstance(settings, dict) else {}
