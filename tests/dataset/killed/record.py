"""Records what a release leaves on the disk when it is killed at each step of publishing.

Run it from another folder, with a checkout of that release on PYTHONPATH: python record.py 0.1.0.json.xz
"""

import json
import lzma
import shutil
import sys
import tempfile
from pathlib import Path

import mrtool
from tests.support.faults import each_fault

COMMANDS = {
    "convert": "convert mindrecord in/a.mr0 -o out/b.mr --shards 2 --workers 1 --overwrite",
    "writer": "repair in/a.mr0 -o out/b.mr --overwrite",
    "mend": "relocate renamed",
    "rename": "relocate in/a.mr in/d.mr --move",
    "copy": "relocate in/a.mr out/b.mr --overwrite",
    "move": "relocate in/a.mr out/deep/ --move",
    "export": "export in/a.mr0 -o images --overwrite",
}
SCHEMA = {"image": {"type": "bytes"}, "label": {"type": "int32"}}
SIGNS_OF_PUBLISHING = ("journal.db", "undo.db", "replaced.db")


def prepare(folder):
    for name, rows in (("in/a.mr", 2), ("out/b.mr", 3)):
        with mrtool.Writer(folder / name, SCHEMA, shards=rows) as writer:
            for row in range(rows):
                writer.write({"image": b"BM%d" % (rows + row), "label": row % 2})
    mrtool.export(folder / "out/b.mr0", folder / "images")
    (folder / "renamed").mkdir()
    for suffix in ("0", "0.db", "1"):
        shutil.copy(folder / f"in/a.mr{suffix}", folder / f"renamed/c.mr{suffix}")


def record(top):
    contents = {}

    def state(folder):
        """Each file has the number of its content, and its time, by which a journal knows it."""
        return {
            path.relative_to(folder).as_posix(): [
                contents.setdefault(path.read_bytes().decode("latin-1"), len(contents)),
                path.stat().st_mtime_ns,
            ]
            for path in sorted(folder.rglob("*"))
            if path.is_file()
        }

    def fresh(_step):
        shutil.rmtree(top / "run", ignore_errors=True)
        return shutil.copytree(top / "start", top / "run")

    prepare(top / "start")
    runs = {}
    for name, command in COMMANDS.items():
        kills = each_fault(command.split(), fresh, "kill")
        killed = [state(f) for f, _ in kills if any(any(f.rglob(sign)) for sign in SIGNS_OF_PUBLISHING)]
        runs[name] = {"command": command.split(), "killed": killed, "finished": state(top / "run")}
    return {"start": state(top / "start"), "runs": runs, "contents": list(contents)}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        Path(sys.argv[1]).write_bytes(lzma.compress(json.dumps(record(Path(scratch))).encode()))
