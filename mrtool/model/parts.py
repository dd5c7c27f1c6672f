"""Telling train, val and test by their names."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence

_ROLES = ("train", "val", "dev", "eval", "test", "holdout")
_PART_NAME = re.compile(
    r"(?:[a-z0-9]+[-_ ])?(train|val|dev|eval|test|holdout)(?:ing|id|idation|uation)?"
    r"(?:[-_ ]?(?:\d+|set|data|images?|list|labels))?",
    re.IGNORECASE,
)
_CHINESE_ROLES = {
    "训练": "train",
    "訓練": "train",
    "验证": "val",
    "驗證": "val",
    "开发": "dev",
    "测试": "test",
    "測試": "test",
}
_CHINESE_NAME = re.compile(rf"({'|'.join(_CHINESE_ROLES)})(?:数据|样本|图片|图像|資料)?集?[-_ ]?\d*")
_ROLE_WITHIN = re.compile(
    rf"(?i:train(?:ing)?|test(?:ing)?|eval(?:uation)?|val(?:idation|id)?|dev|holdout)(?:[A-Z](?![a-zA-Z]))?"
    rf"|(?:{'|'.join(_CHINESE_ROLES)})集?"
)
_LIKE_A_PART = re.compile(r"(.*?)[-_ ]?(?:[A-Z]|(?<=[-_ ])[a-z0-9]+)")


def role_of(name: str) -> str | None:
    """`val` for `validation`, `val2017`, `seg_val` or `验证集`."""
    if chinese := _CHINESE_NAME.fullmatch(name):
        return _CHINESE_ROLES[chinese[1]]
    match = _PART_NAME.fullmatch(name)
    return match[1].lower() if match else None


def is_held_out(name: str) -> bool:
    """Whether a word of a file's name says that it is not for training."""
    return any(role_of(word) not in (None, "train") for word in words_of(name))


def words_of(name: str) -> list[str]:
    return re.split(r"[\W_]+", name)


def may_be_part(name: str) -> str | None:
    """The role that a name has or hints at, as `testA`, `train_v2` and `bounding_box_train` do."""
    match = _LIKE_A_PART.fullmatch(name)
    return role_of(name) or role_of(re.split("[-_ ]", name)[-1]) or (role_of(match[1]) if match else None)


def parts_within(name: str) -> Iterator[re.Match[str]]:
    """Each place where a name spells a part, even by chance, as `latest` does."""
    return _ROLE_WITHIN.finditer(name)


def are_parts(names: Sequence[str]) -> bool:
    """Whether each name has a role of its own, as the classes `bullet_train` and `steam_train` have not."""
    roles = set(map(role_of, names))
    return None not in roles and len(roles) == len(names) > 0


def in_order_of_use(names: Iterable[str]) -> list[str]:
    return sorted(names, key=lambda name: ((*_ROLES, None).index(may_be_part(name)), name))
