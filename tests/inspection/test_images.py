"""The sizes and channels that `inspect --images` gives."""

import io

import numpy as np
import pytest
from PIL import Image

import mrtool
from tests.support.files import write_set
from tests.support.needs import need_module


def test_the_line_for_normalize_centres_what_mindspore_decodes(cli):
    vision = need_module("mindspore.dataset.vision")
    random, files = np.random.default_rng(0), []
    for shape, kind in (((9, 30, 3), "PNG"), ((20, 10), "PNG"), ((16, 16, 4), "PNG"), ((24, 40), "JPEG")):
        files.append(io.BytesIO())
        Image.fromarray(random.integers(0, 4 * shape[1], shape).astype(np.uint8)).save(files[-1], kind)
    files = [file.getvalue() for file in files]
    write_set("x.mr", [{"image": data} for data in (*files, b"bad")], {"image": {"type": "bytes"}})
    printed = cli("inspect", "x.mr", "--images", code=1).out
    normalize = eval(next(line for line in printed.splitlines() if "Normalize" in line))
    decoded = [vision.Decode()(np.frombuffer(data, np.uint8)) for data in files]
    pixels = np.concatenate([normalize(image).reshape(-1, 3) for image in decoded])
    assert [*pixels.mean(axis=0), *pixels.std(axis=0)] == pytest.approx([0, 0, 0, 1, 1, 1], abs=0.002)
    found = cli("inspect", "x.mr", "--images", "--json", code=1).json["images"]["image"]
    assert [found[side][end] for side in ("widths", "heights") for end in ("min", "max")] == [10, 40, 9, 24]


@pytest.mark.parametrize(("shape", "axes"), [((5, 6, 3), (0, 1, 2)), ((3, 5, 6), (0, 2, 3))])
def test_arrays_of_pixels(shape, axes):
    images = np.random.default_rng(0).integers(0, 256, (7, *shape))
    write_set("x.mr", [{"image": image} for image in images], {"image": {"type": "int32", "shape": shape}})
    found = mrtool.inspect("x.mr", images=True).images["image"]
    assert (found.widths.max, found.heights.max) == (6, 5)
    assert [*found.mean, *found.std] == pytest.approx([*images.mean(axes), *images.std(axes)])
