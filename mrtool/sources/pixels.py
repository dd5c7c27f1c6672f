"""Images that a file holds as an array of pixels, as those of MNIST and CIFAR do."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from mrtool._util.display import MIB
from mrtool.errors import DataError
from mrtool.model.chunks import Chunk
from mrtool.model.ragged import Array
from mrtool.model.schema import Field

_CHUNK_BYTES = MIB // 4


def image_chunks(
    path: Path, first: int, columns: Mapping[str, Array], field: Field | None
) -> Iterator[Chunk]:
    """Chunks in which the column `image`, of height by width by channels, has the form of its field."""
    whole = Chunk(columns, lambda row: f"{path}, image {first + row:,}")
    for chunk in whole.pieces(max(1, _CHUNK_BYTES // columns["image"][0].nbytes)):
        yield replace(
            chunk, columns={**chunk.columns, "image": _as_field(path, chunk.columns["image"], field)}
        )


def _as_field(path: Path, images: Array, field: Field | None) -> Any:
    """PNG for a bytes field; otherwise pixels, flat or with the channels where the field's shape has them."""
    channels, shape = images.shape[-1], (field.shape if field else None) or ()
    plain = images[..., 0] if channels == 1 else images
    if field and field.type == "bytes":
        from PIL import Image

        from mrtool.media.transforms import png_of

        if images.dtype != np.uint8 or channels > 4:
            raise DataError(
                f"PNG cannot hold the {images.dtype.name} images of {path}. Use a schema of arrays."
            )
        return [png_of(Image.fromarray(image)) for image in plain]
    if shape == (3, 32, 32) and images.shape[1:] == (32, 32, 3):
        return images.transpose(0, 3, 1, 2)
    if len(shape) == 1:
        return images.reshape(len(images), -1)
    return np.ascontiguousarray(plain if len(shape) == 2 else images)
