import io
import sys

import pytest

from mrtool.sources.reading import blocks, streams
from tests.tables.support import save


@pytest.fixture(autouse=True)
def _in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def small_steps(monkeypatch):
    """Files are read a few bytes at a time, so that small ones are cut in many places."""
    monkeypatch.setattr(streams, "_READ_STEP", 16)
    for module in (streams, blocks):
        monkeypatch.setattr(module, "HEAD_BYTES", 128)


@pytest.fixture
def pipe_in(monkeypatch):
    return lambda data: monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))


@pytest.fixture
def table(cli):
    """Saves a file and converts it to t.mr."""

    def convert(name, content, *options, code=0):
        return cli("convert", "table", save(name, content), "-o", "t.mr", "--overwrite", *options, code=code)

    return convert
