"""The quick form of what `make trainers` does with MindFormers."""

import os
import subprocess
import sys

from mrtool.model.contracts import CONVERSATIONS, DOCUMENTS
from mrtool.model.schema_files import contracts
from tests.support.needs import IS_FULL_RUN, PROJECT, need


def test_mindformers_reads_every_schema_as_it_is_meant():
    need(IS_FULL_RUN, "the run that has MindSpore")
    options = {"cwd": PROJECT, "capture_output": True, "text": True}
    install = subprocess.run(["sh", "scripts/install-trainers.sh", sys.executable], **options)
    need(install.returncode == 0, f"MindFormers from the package index: {install.stderr[-300:]}")
    path = os.pathsep.join(map(str, [PROJECT, PROJECT / ".tools" / "trainers-quick"]))
    command = [sys.executable, "-m", "tests.trainers.run", "--quick"]
    done = subprocess.run(command, env={**os.environ, "PYTHONPATH": path}, **options)
    assert done.returncode == 0, done.stderr[-3000:]
    assert [name for name in contracts(DOCUMENTS, CONVERSATIONS) if f"| `{name}` |" not in done.stdout] == []
