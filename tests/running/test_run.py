"""`mrtool run`, on scripts in processes of their own."""

import json
import os
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import mrtool
from mrtool.dataset.discovery import find_set
from mrtool.format.geometry import STOCK
from tests.support.judge import mindspore_rows, plain
from tests.support.needs import IS_WINDOWS, PROJECT, need_module, need_posix

WRITE = """
def write(name, FileWriter, commit=True):
    writer = FileWriter(name, 2)
    writer.add_schema({"n": {"type": "int32"}})
    writer.write_raw_data([{"n": n} for n in range(3)])
    return writer.commit() if commit else writer
"""
IMPORT = "from mindspore.mindrecord import FileWriter\n"
COMMAND = [sys.executable, "-c", "import sys; from mrtool.cli import main; sys.exit(main())", "run"]


def save(name, *pieces):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text("".join(map(textwrap.dedent, pieces)), "utf-8")
    return name


def finished(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, encoding="utf-8", **options)
    return done.returncode, done.stdout, done.stderr


@pytest.fixture(autouse=True)
def _environment(monkeypatch, tmp_path):
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(tmp_path / "site"), str(PROJECT)]))
    monkeypatch.setenv("PYTHONIOENCODING", "utf-8")
    monkeypatch.delenv("OPENBLAS_NUM_THREADS", raising=False)


@pytest.fixture
def _no_mindspore():
    """The environment's own `sitecustomize`, which `mrtool run` must still run, hides MindSpore."""
    save(
        "site/sitecustomize.py",
        """
        from importlib.machinery import PathFinder
        find = PathFinder.find_spec
        PathFinder.find_spec = lambda name, *rest: None if name == "mindspore" else find(name, *rest)
        """,
    )


@pytest.mark.windows
def test_a_script_sees_and_does_what_it_would_under_python():
    save("tools/beside.py", "def fail(): raise KeyError('猫')")
    script = save(
        "tools/s.py",
        """
        import os, sys, beside
        print(__name__, __file__, sys.argv, sys.path, input(), os.environ.get("OPENBLAS_NUM_THREADS"))
        beside.fail()
        """,
    )
    words = [script, "--debug", "--geometry", "x", "-h", "--", "~", "*.py", "", "a b", "run"]
    code, out, err = finished(sys.executable, *words, input="typed")
    assert (code, "KeyError" in err) == (1, True)
    assert finished(*COMMAND, *words, input="typed") == (
        code,
        out,
        err + "mrtool run: no FileWriter committed a set.\n",
    )


def test_it_says_what_was_written_and_keeps_the_exit_code(cli):
    save("s.py", IMPORT, WRITE, "write('a', FileWriter); w = write('b', FileWriter, False); exit(7)")
    lines = cli("run", "--geometry", "stock", "s.py", code=7).err.splitlines()
    assert lines[0].startswith("mrtool run: wrote 1 set, 3 rows, 96")
    assert f"{Path('a0').absolute()}: 3 rows, 2 shards" in lines[1]
    assert f"{Path('b').absolute()}: not written" in lines[2]
    assert find_set("a0").header.geometry == STOCK
    assert plain(mindspore_rows("a0")) == [{"n": 0}, {"n": 1}, {"n": 2}]
    assert "fit or stock" in cli("run", "--geometry", "tiny", "s.py", code=2).err


def test_each_run_of_a_script_that_appends_adds_its_rows(cli):
    with mrtool.Writer("a", {"n": {"type": "int32"}}) as writer:
        writer.write({"n": 0})
    save("s.py", IMPORT, "w = FileWriter.open_for_append('a'); w.write_raw_data([{'n': 1}]); w.commit()")
    assert "2 rows (1 appended)" in cli("run", "s.py").err
    assert "3 rows (1 appended)" in cli("run", "s.py").err


@pytest.mark.windows
@pytest.mark.usefixtures("_no_mindspore")
def test_child_processes_need_no_mindspore_either():
    save(
        "s.py",
        IMPORT,
        WRITE,
        """
        import multiprocessing, subprocess, sys
        if __name__ == "__main__" and sys.argv[1:]:
            write(sys.argv[1], FileWriter)
        elif __name__ == "__main__":
            for method in multiprocessing.get_all_start_methods():
                with multiprocessing.get_context(method).Pool(1) as pool:
                    pool.apply(write, (method, FileWriter))
            subprocess.run([sys.executable, "-m", "s", "subprocess"], check=True)
        """,
    )
    result = mrtool.run("s.py")
    names = ["spawn0", "subprocess0"] + ([] if IS_WINDOWS else ["fork0", "forkserver0"])
    assert (result.exit_code, result.uncommitted) == (0, ())
    assert {s.paths[0].name: s.rows for s in result.sets} == dict.fromkeys(names, 3)


@pytest.mark.usefixtures("_no_mindspore")
def test_without_mindspore_each_spelling_works_and_the_rest_is_explained():
    save(
        "s.py",
        """
        import mindspore as ms
        assert ms.FileWriter is ms.mindrecord.FileWriter
        from mindspore.mindrecord import *
        from mindspore.mindrecord.filewriter import FileWriter as Other
        from mindspore.mindrecord.common.exceptions import ParamValueError
        assert Other is FileWriter is ms.FileWriter and FileReader and SUCCESS != FAILED
        from mindspore import dataset
        """,
    )
    assert "needs mindspore.dataset, but MindSpore is not installed" in finished(*COMMAND, "-m", "s")[2]


def test_an_installed_mindspore_is_imported_only_when_it_is_needed():
    need_module("mindspore")
    save(
        "s.py",
        IMPORT,
        WRITE,
        """
        import json, sys
        write("a", FileWriter)
        assert "mindspore" not in sys.modules
        from mindspore.mindrecord.common.exceptions import ParamValueError
        from mindspore.mindrecord import MindPage, FileReader
        import mindspore as ms
        assert ms.FileWriter is ms.mindrecord.FileWriter is FileWriter and ms.mindrecord.MindPage is MindPage
        assert ms.mindrecord.ParamValueError is ParamValueError and FileReader.__module__.startswith("mrtool")
        try:
            FileWriter("")
        except ParamValueError:
            print(json.dumps([int(n) for n, in ms.dataset.MindDataset("a0", num_parallel_workers=1, shuffle=False)]))
        """,
    )
    code, out, err = finished(*COMMAND, "s.py")
    assert (code, json.loads(out or "null")) == (0, [0, 1, 2]), err


def test_the_converters_of_an_older_release_get_the_status_that_they_check():
    save("site/mindspore/__init__.py", "from mindspore import mindrecord")
    save("site/mindspore/version.py", "__version__ = '2.0.0rc1'")
    save(
        "site/mindspore/mindrecord/__init__.py",
        "from .filewriter import FileWriter\nSUCCESS, Tool = 0, FileWriter",
    )
    save(
        "s.py",
        "from mindspore.mindrecord.filewriter import FileWriter\nfrom mindspore.mindrecord import Tool\n",
        WRITE,
        "assert write('a', Tool) == 0",
    )
    result = mrtool.run("s.py")
    assert (result.exit_code, len(result.sets)) == (0, 1)


def test_another_environments_python_keeps_its_mindspore_and_says_so():
    save("site/mindspore/__init__.py")
    save("site/mindspore/mindrecord.py", "FileWriter = 'theirs'")
    save(
        "s.py",
        f"""
        import os, subprocess, sys
        os.environ["MRTOOL_RUN_PREFIX"] = "elsewhere"
        subprocess.run([sys.executable, "-c", {IMPORT + "print(FileWriter)"!r}])
        """,
    )
    _, out, err = finished(*COMMAND, "s.py")
    assert (out, "uses MindSpore's own FileWriter" in err) == ("theirs\n", True)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_reaches_the_script(number):
    need_posix("signals")
    save(
        "s.py",
        "import signal, time; signal.signal(signal.SIGINT, signal.SIG_DFL); print(flush=True); time.sleep(60)",
    )
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([*COMMAND, "s.py"], text=True, **pipes) as process:
        process.stdout.readline()
        process.send_signal(number)
        assert f"was killed by {number.name}" in process.communicate()[1]
    assert process.returncode == 128 + number


def test_a_thread_that_is_never_joined_writes_its_set():
    late = "threading.Thread(target=lambda: (threading.main_thread().join(), write('a', FileWriter))).start()"
    result = mrtool.run(save("s.py", "import threading\n", IMPORT, WRITE, late))
    assert (result.exit_code, [written.rows for written in result.sets]) == (0, [3])


def test_a_set_that_is_never_committed_fails_the_run_unless_it_is_written_again(cli):
    forgetful = save("s.py", IMPORT, WRITE, "write('a', FileWriter, False)\n")
    assert "not written" in cli("run", forgetful, code=1).err
    cli("run", save("t.py", Path(forgetful).read_text("utf-8"), "write('a', FileWriter)"))
    assert len(mrtool.open("a")) == 3
