"""Things that a test needs from outside the project. One that is absent is a skip, and in CI a failure."""

import importlib
import os
from pathlib import Path

import pytest

PROJECT = Path(__file__).resolve().parents[2]
IS_LOWEST_RUN = bool(os.environ.get("MRTOOL_TEST_LOWEST"))
"""The run on the oldest Python and libraries. It has no MindSpore, Ray or transformers."""
IS_BASE_RUN = bool(os.environ.get("MRTOOL_TEST_BASE"))
"""The run on the newest Python. It has no extras."""
IS_WINDOWS = os.name == "nt"
IS_FULL_RUN = not (IS_LOWEST_RUN or IS_BASE_RUN or IS_WINDOWS)
"""The run that has all that any test needs."""


def need(is_there, what):
    if not is_there:
        is_required = os.environ.get("CI") == "true" and IS_FULL_RUN
        (pytest.fail if is_required else pytest.skip)(f"needs {what}")


def need_module(name):
    try:
        return importlib.import_module(name)
    except ImportError:
        return need(False, f"the Python module {name}")


def need_path(path, what):
    need(Path(path).exists(), what)
    return Path(path)


def need_posix(what):
    """A skip on Windows, which lacks `what`."""
    need(not IS_WINDOWS, f"{what}, which Windows lacks")


def need_symlinks():
    """Windows lets few users make a symbolic link, and Wine reports success without making one."""
    need(not IS_WINDOWS, "symbolic links")


def upstream(name):
    """A folder of MindSpore's own public test files."""
    return need_path(PROJECT.parent / "shared" / "upstream" / name, f"MindSpore's test data {name}")


def debian_data(path, package):
    drive = "Z:" if IS_WINDOWS else ""  # Under Wine, this drive is the host's disk.
    return need_path(f"{drive}/usr/share/{path}", f"the Debian package {package}")


def fashion_mnist():
    return debian_data("datasets/fashion-mnist", "dataset-fashion-mnist")


def need_chinese_names():
    need(not IS_WINDOWS, "a MindSpore that opens files with Chinese names")
