"""Running a command that is killed, interrupted or out of disk space at its Nth change to the disk.

A server process imports mrtool once and forks for each run, so that trying every step stays quick.
Windows cannot fork, so there each run is a new Python.
"""

import errno
import functools
import importlib
import itertools
import json
import os
import pkgutil
import signal
import subprocess
import sys
import tempfile
from dataclasses import dataclass

from mrtool._util.processes import python_command

FAULTS = ("kill", "interrupt", "disk-full")
_CHANGES = {"os.rename", "os.remove", "os.mkdir", "os.rmdir", "os.truncate", "os.link", "os.chmod"}
# A full disk still lets files be removed and renamed.
_NEED_SPACE = {"open", "os.mkdir", "fsync"}


@dataclass
class Faulted:
    code: int
    err: str
    was_hit: bool
    """False if the command ended before the step was reached."""


def die():
    """End this process with no chance to clean up. On Windows, SIGTERM does that."""
    os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))


def run_with_fault(arguments, folder, fault, step):
    """Run `mrtool ARGUMENTS...` in `folder`, with `fault` just before change number `step`, from 0."""
    request = [list(map(str, arguments)), str(folder), fault, step, dict(os.environ)]
    if not hasattr(os, "fork"):
        command = python_command(__name__, "_run_once")
        done = subprocess.run(command, input=json.dumps(request).encode(), capture_output=True)
        return Faulted(done.returncode, done.stderr.decode(errors="replace"), bool(done.stdout))
    server = _server()
    server.stdin.write(json.dumps(request) + "\n")
    server.stdin.flush()
    return Faulted(**json.loads(server.stdout.readline()))


def each_fault(arguments, prepare, fault):
    """Yield (folder, result) for a fault at each step in turn. `prepare(step)` returns a fresh folder."""
    for step in itertools.count():
        folder = prepare(step)
        result = run_with_fault(arguments, folder, fault, step)
        if not result.was_hit:
            assert result.code == 0, result.err
            assert step > 0
            return
        assert "Traceback" not in result.err, result.err
        assert "This is a bug" not in result.err, result.err
        yield folder, result


@functools.cache
def _server():
    pipe = subprocess.PIPE
    environment = {**os.environ, "OPENBLAS_NUM_THREADS": "1"}
    return subprocess.Popen(
        python_command(__name__, "_serve"), stdin=pipe, stdout=pipe, text=True, env=environment
    )


def _serve():
    import mrtool

    for module in pkgutil.walk_packages(mrtool.__path__, "mrtool."):
        if not module.name.endswith("__main__"):
            importlib.import_module(module.name)
    sys.dont_write_bytecode = True
    for line in sys.stdin:
        with tempfile.TemporaryFile() as err, tempfile.TemporaryFile() as hit:
            child = os.fork()
            if child == 0:
                _run(*json.loads(line), err.fileno(), hit.fileno())
            code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
            err.seek(0)
            answer = {"code": code, "err": err.read().decode(errors="replace"), "was_hit": hit.seek(0, 2) > 0}
        print(json.dumps(answer), flush=True)


def _run_once():
    sys.dont_write_bytecode = True
    _run(*json.load(sys.stdin), err=2, hit=os.dup(1))


def _run(arguments, folder, fault, step, environment, err, hit):
    from mrtool.cli import main

    os.dup2(os.open(os.devnull, os.O_RDWR), 0)
    os.dup2(0, 1)
    os.dup2(err, 2)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    steps = itertools.count()

    def before(change):
        if fault == "disk-full" and change not in _NEED_SPACE:
            return
        number = next(steps)
        if number == step or (fault == "disk-full" and number > step):
            os.write(hit, b"!")
            if fault == "disk-full":
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            if fault == "kill":
                die()
            signal.raise_signal(signal.SIGINT)

    def audit(event, details):
        is_write = (
            event == "open" and not isinstance(details[0], int) and details[2] & (os.O_WRONLY | os.O_RDWR)
        )
        if is_write or event in _CHANGES:
            before(event)

    def fsync(_descriptor):
        before("fsync")

    os.fsync = fsync
    sys.addaudithook(audit)
    try:
        os._exit(main(arguments))
    finally:
        os._exit(70)
