"""What becomes of workers whose parent is killed."""

import subprocess
import sys
import time

from mrtool._util.processes import python_command
from mrtool.pipeline.local_engine import LocalEngine


def work_for_ever():
    print("working", file=sys.stderr, flush=True)
    time.sleep(600)


def answer_at_length():
    """The answer is more than a pipe holds, so the parent dies while it is being sent."""
    print("working", file=sys.stderr, flush=True)
    return bytes(1 << 24)


def be_a_parent():
    engine = LocalEngine(2)
    while True:
        list(engine.run([work_for_ever, *[answer_at_length] * 4]))


def test_busy_and_answering_workers_end_silently_with_their_parent():
    with subprocess.Popen(python_command(__name__, "be_a_parent"), stderr=subprocess.PIPE) as parent:
        try:
            started = [parent.stderr.readline() for _ in range(2)]
        finally:
            parent.kill()
        # The pipe closes only when the workers have ended too.
        printed = b"".join([*started, parent.communicate(timeout=120)[1]])
    assert printed.count(b"working") >= 2
    assert not printed.replace(b"working", b"").strip()
