"""Things that a test needs from outside the project. One that is absent is a skip, and in CI a failure."""

import importlib
import os
from pathlib import Path

import pytest

PROJECT = Path(__file__).resolve().parents[2]
IS_LOWEST_RUN = bool(os.environ.get("MRTOOL_TEST_LOWEST"))
"""The second run, on the oldest Python and libraries. It has no MindSpore, Ray or transformers."""


def need(is_there, what):
    if not is_there:
        is_required = os.environ.get("CI") == "true" and not IS_LOWEST_RUN
        (pytest.fail if is_required else pytest.skip)(f"needs {what}")


def need_module(name):
    try:
        return importlib.import_module(name)
    except ImportError:
        return need(False, f"the Python module {name}")


def need_path(path, what):
    need(Path(path).exists(), what)
    return Path(path)


def upstream(name):
    """A folder of MindSpore's own public test files."""
    return need_path(PROJECT.parent / "shared" / "upstream" / name, f"MindSpore's test data {name}")


def fashion_mnist():
    drive = "Z:" if os.name == "nt" else ""  # Under Wine, this drive is the host's disk.
    return need_path(f"{drive}/usr/share/datasets/fashion-mnist", "the Debian package dataset-fashion-mnist")
