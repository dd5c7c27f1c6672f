"""`python stopwatch.py RESULT COMMAND...` runs the command, and writes what it took to the file RESULT.

A child inherits its parent's peak of memory, so this small process stands between the harness and each side.
"""

import json
import os
import sys
import time
from pathlib import Path

if __name__ == "__main__":
    result, *command = sys.argv[1:]
    started = time.perf_counter()
    _, status, usage = os.wait4(os.posix_spawn(command[0], command, os.environ), 0)
    figures = {
        "seconds": time.perf_counter() - started,
        "cpu": usage.ru_utime + usage.ru_stime,
        "peak": usage.ru_maxrss * 1024,
    }
    Path(result).write_text(json.dumps(figures))
    sys.exit(os.waitstatus_to_exitcode(status))
