"""Segmentation data in VOC's layout, and the script that a user would write for it."""

import io
import zlib
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.inputs import make_jpegs


def make(path, count):
    """JPEGs of 500 x 375, each with a palette mask of a few regions."""
    make_jpegs(path, count)
    top, generator = Path(path), np.random.default_rng(0)
    for name in ("JPEGImages", "SegmentationClass"):
        (top / name).mkdir()
    for photo in list(top.glob("images/*/*")):
        field = Image.fromarray(generator.integers(0, 256, (3, 4), np.uint8)).resize((500, 375))
        mask = Image.fromarray(np.asarray(field) // 64)
        mask.putpalette([0, 0, 0, 128, 0, 0, 0, 128, 0, 128, 128, 0])
        mask.save(top / "SegmentationClass" / f"{photo.stem}.png")
        photo.rename(top / "JPEGImages" / f"{photo.stem}.jpg")


def with_file_writer(output, source):
    """It makes each mask grey with Pillow, and checks nothing."""
    from mindspore.mindrecord import FileWriter

    writer = FileWriter(output)
    writer.add_schema(
        {"file_name": {"type": "string"}, "label": {"type": "bytes"}, "data": {"type": "bytes"}}
    )
    photos = sorted(Path(source).glob("JPEGImages/*"))
    for start in range(0, len(photos), 1000):
        rows = []
        for photo in photos[start : start + 1000]:
            ids = np.asarray(Image.open(Path(source, "SegmentationClass", f"{photo.stem}.png")))
            Image.fromarray(ids).save(grey := io.BytesIO(), "PNG")
            rows.append({"file_name": photo.name, "label": grey.getvalue(), "data": photo.read_bytes()})
        writer.write_raw_data(rows)
    writer.commit()


def have_same_ids(*sets):
    """The two sides compress their masks differently, so the pixels are compared."""
    import mrtool

    first, second = (
        {
            row["file_name"]: zlib.crc32(Image.open(io.BytesIO(row["label"])).tobytes())
            for row in mrtool.open(path)
        }
        for path in sets
    )
    return first == second
