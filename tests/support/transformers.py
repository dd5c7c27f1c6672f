"""`transformers` as the judge of ids and labels.

It needs tokenizers 0.2x, so both are installed under .tools/ and run in a process of their own.
"""

import functools
import json
import os
import subprocess
import sys

from filelock import FileLock

from tests.support.needs import PROJECT, need


class RaisedError(Exception):
    """The library raised an error."""


@functools.cache
def environment():
    """The variables under which Python finds transformers and tokenizers 0.2x first."""
    folder = PROJECT / ".tools" / f"transformers-{sys.implementation.cache_tag}"
    folder.parent.mkdir(exist_ok=True)
    with FileLock(f"{folder}.lock"):
        if not (folder / "installed").exists():
            install = [
                sys.executable,
                "-m",
                "pip",
                "install",
                "-q",
                "--no-compile",
                "--upgrade",
                "--target",
                folder,
            ]
            done = subprocess.run([*install, "transformers", "tokenizers<1"], capture_output=True, text=True)
            need(done.returncode == 0, f"transformers from the package index: {done.stderr[-300:]}")
            (folder / "installed").touch()
    return {**os.environ, "PYTHONPATH": f"{folder}{os.pathsep}{PROJECT}", "TRANSFORMERS_VERBOSITY": "error"}


def ask(folder, method, *arguments, **options):
    """What a method of the model's `AutoTokenizer` returns."""
    server = _server()
    print(json.dumps([str(folder), method, arguments, options]), file=server.stdin, flush=True)
    result, error = json.loads(server.stdout.readline())
    if error:
        raise RaisedError(error)
    return result


@functools.cache
def _server():
    pipe = subprocess.PIPE
    command = [sys.executable, "-m", __name__]
    return subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, env=environment())


def _serve():
    from transformers import AutoTokenizer

    load = functools.cache(AutoTokenizer.from_pretrained)
    for line in sys.stdin:
        folder, method, arguments, options = json.loads(line)
        try:
            reply = getattr(load(folder), method)(*arguments, **options), None
        except Exception as error:
            reply = None, repr(error)
        print(json.dumps(reply, default=dict), flush=True)


if __name__ == "__main__":
    _serve()
