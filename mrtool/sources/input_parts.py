"""The parts of a conversion that has several inputs, each of which may have parts of its own."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TypeVar

from mrtool.errors import UsageError
from mrtool.model.parts import are_parts, in_order_of_use, role_of
from mrtool.pipeline.contract import WHOLE

T = TypeVar("T")


def input_name(path: Path) -> str:
    """`train` for `data/train.tar.gz`."""
    return path.absolute().name.partition(".")[0]


def joined_parts(paths: Sequence[Path], found: Sequence[Mapping[str, Sequence[T]]]) -> dict[str, list[T]]:
    """Inputs are joined part by part, unless they or their folders are named like train and val."""
    names = [input_name(path) if role_of(input_name(path)) else path.absolute().parent.name for path in paths]
    if len(paths) > 1 and are_parts(names) and all(WHOLE in some for some in found):
        found = [{name: some[WHOLE]} for name, some in zip(names, found)]
    order = in_order_of_use({name for some in found for name in some})
    if WHOLE in order and len(order) > 1:
        raise UsageError("Some inputs are divided into parts and some are not. Convert them one by one.")
    return {name: [group for some in found for group in some.get(name, ())] for name in order}
