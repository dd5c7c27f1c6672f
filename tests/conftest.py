import json
import os
import re
import sys
from dataclasses import dataclass

import pytest
from hypothesis import HealthCheck, settings

from mrtool.cli import main
from tests.support.needs import IS_WINDOWS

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

# On Windows these names mean the console, a port or a printer, in any folder and with any suffix.
_DEVICE = re.compile(r"(^|[\\/:])(aux|con|prn|com\d|lpt\d) *([.:][^\\/]*)?$", re.IGNORECASE)


def _refuse_devices(event, details):
    if event == "open" and not isinstance(details[0], int) and _DEVICE.search(os.fsdecode(details[0])):
        pytest.fail(f"The test was about to open the device {details[0]}.")


if IS_WINDOWS:
    sys.addaudithook(_refuse_devices)


@dataclass
class Finished:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Runs `mrtool ARGUMENTS...` in this process, in `tmp_path`, and checks its exit code."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, code=0):
        capsys.readouterr()
        finished = Finished(main([str(argument) for argument in arguments]), *capsys.readouterr())
        assert "This is a bug" not in finished.err, finished.err
        assert code is None or finished.code == code, finished.err or finished.out
        return finished

    return run


def pytest_collection_modifyitems(items):
    """Wine would start the S3 server, which is a Linux program, but could not stop it."""
    for item in items:
        if IS_WINDOWS and "seaweed" in item.fixturenames:
            item.add_marker(pytest.mark.skip("needs the S3 server, which is a Linux program"))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """A lone surrogate in what a test logged would crash xdist."""
    report = yield
    report.sections = [
        (title, text.encode(errors="backslashreplace").decode()) for title, text in report.sections
    ]
    return report
