"""Imports point down, and the base of the package needs nothing that Windows lacks."""

import ast
import graphlib
import subprocess
import sys
from collections import Counter

import pytest

from tests.support.needs import PROJECT

# Top first. Packages on one line may not import each other.
LAYERS = [
    {"__main__"},
    {"cli"},
    {"__init__"},
    {"repairing", "relocation", "exporting", "comparison", "running", "viewer"},
    {"inspection", "sources", "mindrecord"},
    {"pipeline", "storage"},
    {"checks", "selection"},
    {"inputs"},
    {"media", "tokens"},
    {"dataset"},
    {"format"},
    {"model"},
    {"_util"},
    {"errors", "version"},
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
    assert found, f"{part} has no layer"
    return found[0]


def name_of(path):
    return ".".join(path.relative_to(PROJECT).with_suffix("").parts).removesuffix(".__init__")


def our_imports():
    """The modules of ours that each module imports, at whatever time."""
    modules = {name_of(path): path for path in FILES}
    return {
        name: {m if m in modules else m.rpartition(".")[0] for m in imported(path)} & modules.keys()
        for name, path in modules.items()
    }


def test_imports_point_down():
    pairs = [(name, other) for name, others in our_imports().items() for other in others]
    across = [(name, other) for name, other in pairs if part_of(name) != part_of(other)]
    assert across
    assert [pair for pair in across if depth(part_of(pair[1])) <= depth(part_of(pair[0]))] == []


def test_imports_form_no_circle():
    order = list(graphlib.TopologicalSorter(our_imports()).static_order())
    assert len(order) == len(FILES)


def test_only_the_public_api_names_a_source():
    users = {name for name, others in our_imports().items() if "sources" in map(part_of, others)}
    assert {name for name in users if part_of(name) != "sources"} == {"mrtool"}


def test_no_two_classes_share_a_name():
    nodes = (node for path in FILES for node in ast.walk(ast.parse(path.read_bytes())))
    names = Counter(node.name.lstrip("_") for node in nodes if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []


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
        ("from mrtool.cli.app import root_command; root_command()", {"numpy", "PIL", "tqdm"}),
        ("from mrtool import *", {"mindspore", "pyarrow", "boto3", "tokenizers", "ray", "jinja2"}),
    ],
)
def test_heavy_imports_wait_until_they_are_used(statement, unwanted):
    code = f"import sys; {statement}; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], cwd=PROJECT, capture_output=True, text=True, check=True
    )
    assert unwanted.isdisjoint(loaded.stdout.split())
