"""Small files that would unpack or parse to far more than memory holds."""

import bz2
import csv
import gzip
import io
import json
import lzma
import os
import struct
import subprocess
import sys
import tarfile
import zipfile
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mrtool.inputs.formats import csv_files, json_values
from mrtool.inputs.formats.csv_layout import Dialect
from tests.support.needs import PROJECT, need_module
from tests.support.tables import column_in, read, save

MIB = 1 << 20
CAPPED = """
import json, resource, sys
resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))
from mrtool.cli import main
sys.exit(main(sys.argv[1:]))
"""
PACKERS = {
    "gz": gzip.compress,
    "bz2": bz2.compress,
    "xz": partial(lzma.compress, preset=0),
    "zst": lambda data: need_module("zstandard").compress(data),
}
needs_cap = pytest.mark.skipif(sys.platform != "linux", reason="needs a cap on the address space")


def flood(name, start, unit, end=b"", mebibytes=200):
    """A packed MiB, repeated, costs nothing to make."""
    pack = PACKERS[name.rpartition(".")[2]]
    return save(name, pack(start) + pack(unit * (MIB // len(unit))) * mebibytes + pack(end))


def capped(*arguments):
    command = [sys.executable, "-c", CAPPED, *map(str, arguments)]
    environment = {**os.environ, "PYTHONPATH": str(PROJECT)}
    return subprocess.run(command, capture_output=True, text=True, env=environment, timeout=100)


def refusal(kind, path, *options):
    done = capped("convert", kind, path, "-o", "t.mr", *options)
    assert (done.returncode, done.stderr.count("error:")) == (1, 1), done.stderr
    assert str(path) in done.stderr
    return done.stderr


def npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def npz(content, method=zipfile.ZIP_DEFLATED):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", method) as archive:
        archive.writestr(zipfile.ZipInfo("x.npy"), content, method)
    return file.getvalue()


SMALL = npy(np.arange(6).reshape(3, 2))
HUGE_HEADER = b"\x93NUMPY\x02\x00\xff\xff\xff\xff"
OBJECTS, CELLS = "5,000,000 lists, objects and strings, the limit", "2,000,000 values, the limit"
EMPTY, TRAILING = "100,000 items in a row, the limit", "for over 1.0 MiB, the limit"
TABLES = {
    "header.csv.gz": (b"", b",", b"\n", "256 KiB, the limit"),
    "row.csv.zst": (b"a,b\n1,2\n", b",", b"\n", f"line 3: the record has over {CELLS}"),
    "quoted.tsv.gz": (b"a\tb\n1\t2\n", b'""\t', b"\n", CELLS),
    "lists.jsonl.gz": (b'{"a":1}\n{"a":[', b"[],", b"[]]}\n", f"line 2: the record has over {OBJECTS}"),
    "bare.jsonl.gz": (b"", b"[],", b"\n", OBJECTS),
    "strings.jsonl.gz": (b'{"a":[', b'"ab",', b'""]}\n', OBJECTS),
    "commas.jsonl.gz": (b"", b",", b"\n", "67,108,864 values, the limit"),
    "deep.jsonl.gz": (b'{"a":', b"[", b"\n", OBJECTS),
    "objects.json.xz": (b'[{"a":[', b"{},", b"{}]}]", OBJECTS),
    "records.json.gz": (b"[", b"{},", b"{}]", EMPTY),
    "items.json.gz": (b'[{"a":1},', b"[],", b"[]]", EMPTY),
    "junk.npy.gz": (SMALL, b"\0", b"", TRAILING, 4096),
    "junk.npy.bz2": (npy(np.ones((3, 2), order="F")), b"\0", b"", TRAILING, 4096),
    "header.npy.gz": (HUGE_HEADER, b" ", b"", "the limit is 10,000", 4096),
    "junk.npz.zst": (npz(SMALL), b"\0", b"", "200 times its size, the limit", 4096),
}


@needs_cap
@pytest.mark.parametrize("name", TABLES)
def test_a_table_past_a_limit_is_refused_within_a_gibibyte(name):
    start, unit, end, message, *size = TABLES[name]
    assert message in refusal("table", flood(name, start, unit, end, *size))


@needs_cap
@pytest.mark.parametrize(
    ("start", "unit", "message"),
    [
        (b'{"annotations":[{"segmentation":[', b"[],", OBJECTS),
        (b'{"licenses":[', b"{},", "100,000 empty items in a row, the limit"),
    ],
)
def test_coco_past_a_limit_is_refused_within_a_gibibyte(start, unit, message):
    assert message in refusal("coco", flood("a.json.gz", start, unit))


@needs_cap
def test_a_tar_that_declares_a_huge_name_is_refused_within_a_gibibyte():
    header = tarfile.TarInfo("a")
    header.type, header.size = tarfile.GNUTYPE_LONGNAME, 4096 * MIB
    path = flood("a.tar.gz", header.tobuf(), b"a", mebibytes=4096)
    assert "16 MiB, the limit" in refusal("images", path)
    assert "16 MiB, the limit" in capped("relocate", path, "out").stderr


@needs_cap
def test_junk_after_an_idx_file_is_refused_within_a_gibibyte():
    save("a-labels-idx1-ubyte", struct.pack(">II", 0x801, 1) + b"\0")
    path = flood("a-images-idx3-ubyte.gz", struct.pack(">4I", 0x803, 1, 2, 2), b"\0", mebibytes=4096)
    assert "more than the 1 item that it promises" in refusal("mnist", path)


@pytest.mark.parametrize("wrap", [bytes, npz])
def test_what_follows_an_array_is_counted_or_refused(table, wrap):
    assert "after an array: 3" in table("a.npy", wrap(SMALL + b"end")).out
    assert "several arrays" in table("a.npy", wrap(SMALL + SMALL), code=1).err
    assert TRAILING in table("a.npy", wrap(SMALL + bytes(2 * MIB)), code=1).err
    assert "4,294,967,295 bytes, and the limit is" in table("a.npy", wrap(HUGE_HEADER), code=1).err


def test_a_list_in_a_cell_has_the_limit_of_json(table, monkeypatch):
    monkeypatch.setattr(json_values, "MOST_OBJECTS", 100)
    cell = f"[{'[1],' * MIB}[1]]"
    content = f'a,b\n"[[1]]",1\n"{cell}",2\n'
    assert "line 3, column a: the list has over 100 lists" in table("a.csv", content, code=1).err
    table("a.csv", content, "--type", "a=string")
    assert column_in("a") == ["[[1]]", cell]


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl", "a.json"])
def test_marks_inside_text_count_towards_no_limit(name, small_steps, monkeypatch):
    for module, limit in (
        (json_values, "MOST_OBJECTS"),
        (json_values, "MOST_VALUES"),
        (csv_files, "_MOST_CELLS"),
    ):
        monkeypatch.setattr(module, limit, 5)
    text = '[],{}, "a" \\\n' * 100
    record, quoted = json.dumps({"n": 1, "text": text}), text.replace('"', '""')
    content = {
        "a.csv": "n,text\n" + "1,a\n" * 40 + f'1,"{quoted}"\n' * 2,
        "a.jsonl": f"{record}\n{record}\n",
        "a.json": f"[{record},{record}]",
    }
    assert read(save(name, content[name]), size=16).texts[-2:] == [text, text]


@given(st.text('a ,"\r\n', max_size=30), st.sampled_from(", "), st.booleans(), st.booleans(), st.booleans())
def test_long_rows_are_split_as_the_csv_module_splits_short_ones(text, delimiter, quotes, is_spaced, strict):
    def rows(limit):
        found, before = [], csv.field_size_limit(limit)
        try:
            lines = [f"{line}\n" for line in text.split("\n")]
            found.extend(Dialect(delimiter, quotes, is_spaced).rows(lines, strict=strict))
        except csv.Error as error:
            found.append("new-line" in str(error))
        finally:
            csv.field_size_limit(before)
        return found

    assert rows(0) == rows(1000)
