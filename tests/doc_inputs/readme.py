import numpy as np

from tests.support.files import write_idx


def prepare(folder):
    for prefix in ("train", "t10k"):
        write_idx(folder / f"fashion-mnist/{prefix}-images-idx3-ubyte", np.full((40, 28, 28), 200, np.uint8))
        write_idx(folder / f"fashion-mnist/{prefix}-labels-idx1-ubyte", np.arange(40, dtype=np.uint8) % 2)
