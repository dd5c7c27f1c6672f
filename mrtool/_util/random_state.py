"""The global random generators, which a user's function may draw from."""

from __future__ import annotations

import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np


@contextmanager
def seeded(*key: int) -> Iterator[None]:
    """Within the block, `random` and `numpy.random` follow from the key alone. Afterwards they are as before."""
    before = random.getstate(), np.random.get_state()
    random.seed(repr(key))
    np.random.seed(np.random.SeedSequence(key).generate_state(4))
    try:
        yield
    finally:
        random.setstate(before[0])
        np.random.set_state(before[1])
