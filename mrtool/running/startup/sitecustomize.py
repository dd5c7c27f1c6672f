"""Each Python that `mrtool run` starts, directly or not, runs this file first. It may be an old Python."""

import importlib
import importlib.util
import os
import sys

_HERE = os.path.dirname(os.path.abspath(__file__))  # noqa: PTH100, PTH120 (pathlib is slow to import)


class _ForeignPythonNotice:
    """Another environment may lack what mrtool needs, so it keeps MindSpore's classes and is told so."""

    def find_spec(self, name: str, *_: object) -> None:
        if name == "mindspore.mindrecord":
            note = "note: {} is not mrtool's Python, so it uses MindSpore's own FileWriter."
            print(note.format(sys.executable), file=sys.stderr)


def _import_mrtool() -> None:
    """Import the copy that holds this file, whether or not it is installed."""
    path = os.path.normpath(os.path.join(_HERE, os.pardir, os.pardir, "__init__.py"))  # noqa: PTH118
    spec = importlib.util.spec_from_file_location("mrtool", path)
    assert spec
    assert spec.loader
    sys.modules["mrtool"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules["mrtool"])


def _run_hidden_namesake() -> None:
    """This file hides any `sitecustomize` that the environment has of its own."""
    sys.path[:] = [entry for entry in sys.path if os.path.normcase(entry) != os.path.normcase(_HERE)]
    ours = sys.modules.pop(__name__)
    if importlib.util.find_spec(__name__):
        importlib.import_module(__name__)
    sys.modules.setdefault(__name__, ours)


if __name__ == "sitecustomize":
    try:
        _run_hidden_namesake()
    finally:
        if os.path.realpath(sys.prefix) == os.environ.get("MRTOOL_RUN_PREFIX"):
            _import_mrtool()
            importlib.import_module("mrtool.running.imports").install()
        else:
            sys.meta_path.insert(0, _ForeignPythonNotice())
