import os

import pytest

from mrtool._util.display import MIB
from mrtool._util.files import start_writeback


@pytest.mark.skipif(not hasattr(os, "posix_fadvise"), reason="This system takes no advice on its cache.")
@pytest.mark.parametrize(
    ("start", "uncache", "first"), [(100, True, 100), (300, True, 256), (300, False, 300)]
)
def test_only_a_long_file_that_is_not_read_again_leaves_the_cache(
    tmp_path, monkeypatch, start, uncache, first
):
    advised = []
    monkeypatch.setattr(os, "posix_fadvise", lambda _file, at, size, _advice: advised.append((at, at + size)))
    with (tmp_path / "data").open("wb") as file:
        stop = file.seek((start + 8) * MIB)
        assert start_writeback(file, start * MIB, uncache=uncache) == stop
    assert advised == [(first * MIB, stop)]
