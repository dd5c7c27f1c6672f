"""Telling images from masks by the names that datasets give their folders and files."""

from __future__ import annotations

import re

_MASK = (
    r"masks?|labels?|annot(?:ation)?s?|anns?|gts?|gtfine|gtcoarse|ground[-_ ]?truths?|seg(?:mentation)?s?|"
    r"(?:1st|2nd)_manual|semantic|(?:tri|seg|label[-_]?)maps?|segmentationclass(?:aug|png|gray|grey|raw)?|标签|标注|掩码|掩膜"
)
_IMAGE = r"images?|image_2|imgs?|jpegimages|photos?|leftimg8bit|rgb|sat|图片|图像|原图"
_PART = r"(?:train|val|test)(?:ing|id|idation)?\d*"
_MASK_FOLDER, _IMAGE_FOLDER = (
    re.compile(rf"(?:({_PART})[-_ ]?)?(?:{words})(?:[-_ ]?(?:dir|({_PART})))?", re.IGNORECASE)
    for words in (_MASK, _IMAGE)
)
_MASK_SUFFIX = re.compile(rf"[-_. ](?:{_MASK}|lab)", re.IGNORECASE)
_IMAGE_SUFFIX = re.compile(rf"(?<=.)[-_](?:{_IMAGE})$|(?<=\d)_(?:training|test)$", re.IGNORECASE)
_PREFIX = re.compile(rf"^(?:{_MASK}|{_IMAGE})[-_ ]?(?=\d)", re.IGNORECASE)


def is_mask_folder(name: str) -> bool:
    return bool(_MASK_FOLDER.fullmatch(name))


def is_image_folder(name: str) -> bool:
    return bool(_IMAGE_FOLDER.fullmatch(name))


def is_mask_column(name: str) -> bool:
    """Whether a column is named like `mask`, `label_path` or `seg_map`."""
    return any(map(is_mask_folder, re.split(r"[\W_]+", name)))


def is_mask_file(stem: str) -> bool:
    """Whether a file is named like `a_mask` or `mask_01`."""
    start = _PREFIX.match(stem)
    if start and is_mask_folder(start[0].rstrip("-_ ")):
        return True
    return any(_MASK_SUFFIX.fullmatch(stem, mark.start()) for mark in re.finditer(r"[-_. ]", stem))


def place_of(folder: str) -> str:
    """What a folder of images and that of its masks share: `train/` for `images/train/` and `train_masks/`."""
    kept = []
    for name in folder.split("/"):
        match = _MASK_FOLDER.fullmatch(name) or _IMAGE_FOLDER.fullmatch(name)
        kept.append(match[1] or match[2] if match else name)
    return "".join(f"{name}/" for name in kept if name)


def key_of(stem: str) -> str:
    """What the name of an image and that of its mask start with: `01` for `img_01` and `01_leftImg8bit`."""
    return _IMAGE_SUFFIX.sub("", _PREFIX.sub("", stem))
