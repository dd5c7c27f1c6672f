"""pytest runs this only when it is named, as `make test-windows` does."""

import pytest

from tests.platforms.main_job import WINDOWS, check_main_job
from tests.support.needs import need


@pytest.mark.timeout(900)
def test_windows_writes_the_bytes_that_linux_does_and_mindspore_reads_them():
    need(WINDOWS.is_installed, "Wine and `make install-windows`")
    check_main_job(WINDOWS)
