"""Imports point down, and the base of the package needs nothing that Windows lacks."""

import ast
import subprocess
import sys

import pytest

from tests.support.needs import PROJECT

# Top first. Packages on one line may not import each other. Single modules lie below all of them.
LAYERS = [
    {"__main__"},
    {"cli"},
    {"__init__"},
    {"repairing", "relocation", "exporting"},
    {"inspection", "conversion"},
    {"sources", "storage"},
    {"dataset"},
    {"format"},
]
POSIX_MODULES = {"fcntl", "pwd", "grp", "resource", "termios", "pty", "posix"}
POSIX_CALLS = {
    "fork",
    "pread",
    "pwrite",
    "getuid",
    "geteuid",
    "chown",
    "fchmod",
    "statvfs",
    "killpg",
    "mkfifo",
    "sync",
}
POSIX_CALLS |= {
    "fdatasync",
    "posix_fadvise",
    "posix_fallocate",
    "sched_getaffinity",
    "sendfile",
    "copy_file_range",
}
PARTS = {path.name for path in (PROJECT / "mrtool").iterdir()}
FILES = sorted((PROJECT / "mrtool").rglob("*.py"))


def imported(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def part_of(module):
    name = [*module.split("."), ""][1]
    return name if {name, f"{name}.py"} & PARTS else "__init__"


def depth(part):
    found = [place for place, layer in enumerate(LAYERS) if part in layer]
    assert found or f"{part}.py" in PARTS, f"{part} has no layer"
    return found[0] if found else len(LAYERS)


def test_imports_point_down():
    wrong = []
    for path in FILES:
        own = path.relative_to(PROJECT / "mrtool").parts[0].removesuffix(".py")
        for module in imported(path):
            other = part_of(module) if module.partition(".")[0] == "mrtool" else own
            if other != own and depth(other) <= min(depth(own), len(LAYERS) - 1):
                wrong.append(f"{path.relative_to(PROJECT)} imports {module}")
    assert wrong == []


def test_no_call_is_posix_only_unless_it_is_guarded():
    wrong = []
    for path in FILES:
        source = path.read_text("utf-8")
        if 'sys.platform == "win32"' not in source and 'sys.platform != "win32"' not in source:
            wrong += [f"{path}: {name}" for name in imported(path) if name.partition(".")[0] in POSIX_MODULES]
        used = [name for name in POSIX_CALLS if f"os.{name}(" in source]
        wrong += [f"{path}: os.{name}" for name in used if f'hasattr(os, "{name}")' not in source]
    assert wrong == []


@pytest.mark.parametrize(
    ("statement", "unwanted"),
    [
        ("from mrtool.cli.app import build_app; build_app()", {"numpy", "PIL", "tqdm"}),
        ("from mrtool import *", {"mindspore", "pyarrow", "boto3", "tokenizers", "ray", "jinja2"}),
    ],
)
def test_heavy_imports_wait_until_they_are_used(statement, unwanted):
    code = f"import sys; {statement}; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], cwd=PROJECT, capture_output=True, text=True, check=True
    )
    assert unwanted.isdisjoint(loaded.stdout.split())
