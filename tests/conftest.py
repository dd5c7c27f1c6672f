import json
import os
from dataclasses import dataclass

import pytest
from hypothesis import HealthCheck, settings

from mrtool.cli import main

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


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """A lone surrogate in what a test logged would crash xdist."""
    report = yield
    report.sections = [
        (title, text.encode(errors="backslashreplace").decode()) for title, text in report.sections
    ]
    return report
