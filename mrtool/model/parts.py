"""Telling train, val and test by their names."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

_ROLES = ("train", "val", "dev", "eval", "test")
_PART_NAME = re.compile(
    r"(?:[a-z0-9]+[-_ ])?(train|val|dev|eval|test)(?:ing|id|idation|uation)?"
    r"(?:[-_ ]?(?:\d+|set|data|images?|list|labels))?",
    re.IGNORECASE,
)


def role_of(name: str) -> str | None:
    """`val` for `validation`, `val2017` or `seg_val`."""
    match = _PART_NAME.fullmatch(name)
    return match[1].lower() if match else None


def is_held_out(name: str) -> bool:
    """Whether a word of a file's name says that it is not for training."""
    return any(role_of(word) not in (None, "train") for word in re.split(r"[\W_]+", name))


def are_parts(names: Sequence[str]) -> bool:
    """Whether each name has a role of its own, as the classes `bullet_train` and `steam_train` have not."""
    roles = set(map(role_of, names))
    return None not in roles and len(roles) == len(names) > 0


def in_order_of_use(names: Iterable[str]) -> list[str]:
    return sorted(names, key=lambda name: ((*_ROLES, None).index(role_of(name)), name))
