import io
import json
import os
import re
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import mrtool
from mrtool.cli import main
from mrtool.inputs import blocks, streams
from tests.support.judge import plain
from tests.support.needs import IS_WINDOWS, need_symlinks
from tests.support.shell import shell_words
from tests.support.tables import save

os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
# Reports wrap at the width of the terminal.
os.environ["COLUMNS"] = "200"

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=50,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

_LONG_FILE = re.compile(r"test_(examples|install|ray|raw_files|mindformers|repair|docs|.*faults)\.py")

# On Windows these names mean the console, a port or a printer, in any folder and with any suffix.
_DEVICE = re.compile(r"(^|[\\/:])(aux|con|prn|com\d|lpt\d) *([.:][^\\/]*)?$", re.IGNORECASE)


def _guard_windows(event, details):
    # pytest makes links of its own to the newest temporary folders, and can do without them.
    if event == "os.symlink" and not os.fsdecode(details[1]).endswith("current"):
        need_symlinks()
    if event == "open" and not isinstance(details[0], int) and _DEVICE.search(os.fsdecode(details[0])):
        pytest.fail(f"The test was about to open the device {details[0]}.")


if IS_WINDOWS:
    sys.addaudithook(_guard_windows)
    # The Hub's cache then holds copies, as it does for most users of Windows.
    os.environ["HF_HUB_DISABLE_SYMLINKS"] = "1"


@dataclass
class Finished:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def cli(capsys):
    """Runs `mrtool ARGUMENTS...` in this process, in `tmp_path`, and checks its exit code."""

    def run(*arguments, code=0):
        capsys.readouterr()
        finished = Finished(main([str(argument) for argument in arguments]), *capsys.readouterr())
        assert "This is a bug" not in finished.err, finished.err
        assert code is None or finished.code == code, finished.err or finished.out
        return finished

    return run


@pytest.fixture
def follow(cli):
    """Runs a command that must stop, then each command that it advises, and gives `look()` after each.

    The sets of one are removed before the next runs. By default `look` gives the rows of the first set.
    """

    def run(*arguments, look=None, seen=""):
        stopped = cli(*arguments, code=None)
        assert stopped.code in (1, 2), stopped.out
        assert seen in stopped.err
        found = []
        for line in re.findall(r"^  mrtool (.*)$", stopped.err, re.MULTILINE):
            sets = cli(*shell_words(line), "--json").json["sets"]
            with mrtool.open(sets[0]["paths"][0]) as data:
                found.append(look() if look else plain(data))
            for path in (path for written in sets for path in written["paths"]):
                Path(path).unlink()
                Path(f"{path}.db").unlink()
        assert found, stopped.err
        return found

    return run


@pytest.fixture(autouse=True)
def _in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def _no_syncing(monkeypatch):
    """No test can cut the power, and waiting for the disk took a quarter of the time. Child processes still sync."""
    monkeypatch.setattr(os, "fsync", lambda _descriptor: None)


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


def pytest_configure(config):
    # xdist would start with the files that have the most tests, and so end on those with a few long ones.
    config.option.loadscopereorder = False


def pytest_collection_modifyitems(items):
    """The long files go first, so that no process is left alone with one at the end."""
    items.sort(key=lambda item: not _LONG_FILE.search(item.path.name))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """A lone surrogate in what a test logged would crash xdist."""
    report = yield
    report.sections = [
        (title, text.encode(errors="backslashreplace").decode()) for title, text in report.sections
    ]
    return report
