"""Sound and damaged sets written by several MindSpore releases, with the right answers."""

import json
import shutil
import tarfile
from dataclasses import dataclass
from pathlib import Path

CORPUS = Path(__file__).resolve().parents[1] / "corpus"


@dataclass
class Case:
    path: Path
    """The file to open."""
    facts: dict
    rows: list
    """What the writer meant to store, with bytes as hex."""


def case_names(*patterns):
    return sorted(
        path.parent.name for pattern in patterns or "*" for path in CORPUS.glob(f"{pattern}/case.json")
    )


def copy_case(name, folder):
    """Put a copy of a case's files in `folder`."""
    source = CORPUS / name
    if (source / "data").is_dir():
        shutil.copytree(source / "data", folder, dirs_exist_ok=True)
    else:
        folder.mkdir(parents=True, exist_ok=True)
        with tarfile.open(source / "data.tar.gz") as archive:
            for member in filter(tarfile.TarInfo.isfile, archive):
                (folder / Path(member.name).name).write_bytes(archive.extractfile(member).read())
    facts = json.loads((source / "case.json").read_bytes())
    rows = [json.loads(line) for line in (source / "rows.jsonl").read_bytes().splitlines()]
    return Case(folder / facts["open"], facts, rows)


def unordered(rows):
    """Rows in a form that compares with `Case.rows`. FileWriter deals rows out across shards."""

    def simple(value):
        return (
            value.hex() if isinstance(value, bytes) else value.tolist() if hasattr(value, "tolist") else value
        )

    return sorted(
        json.dumps({name: simple(value) for name, value in row.items()}, sort_keys=True) for row in rows
    )
