"""Finding files, unpacking and decoding them, and plain text and JSON."""

import bz2
import gzip
import json
import lzma
import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mrtool.errors import DataError, UsageError
from mrtool.inputs.options import ReadOptions
from mrtool.inputs.reader import Reader
from tests.support.needs import PROJECT, need_module
from tests.support.tables import jsonl, read, save

LINES = [f"line {number} 第{number}行，中文 😀" for number in range(60)]
TEXT = "\n".join(LINES) + "\n"
PACKERS = {
    "gzip": gzip.compress,
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "zstd": lambda data: need_module("zstandard").compress(data),
}
AWKWARD = st.text('ab ,"\\{}[]\n中', max_size=12)


def test_a_folder_gives_its_data_in_order_and_tells_what_it_left_out():
    for name in ("b.txt", "a/z.txt", "a/.DS_Store", "__MACOSX/._b.txt", "README.md", "logo.png"):
        save(f"in/{name}", name)
    found = read("in")
    assert found.texts == ["a/z.txt", "b.txt"]
    files = Reader("in").found
    assert (files.inert, [path.name for path in files.others]) == ({"hidden": 2}, ["README.md", "logo.png"])


def test_a_folder_with_no_known_suffix_is_all_text_and_a_binary_file_in_it_is_a_reject():
    save("in/wiki_00", "a\n")
    save("in/wiki_01", bytes(range(8)) * 50)
    found = read("in")
    assert found.texts == ["a"]
    assert found.rejects == [f"{Path('in/wiki_01')}: the file is not text."]


def test_globs_are_expanded_and_no_file_is_read_twice():
    for name in ("in/a.txt", "in/deep/b.txt", "in/[c].txt"):
        save(name, name)
    assert read("in/**/*.txt").texts == ["in/[c].txt", "in/a.txt", "in/deep/b.txt"]
    assert read("in/**").texts == read("in").texts
    found = read(["in/[c].txt", "in"])
    assert found.texts == ["in/[c].txt", "in/a.txt", "in/deep/b.txt"]
    assert "1 repeated file" in found.notes[0]


@pytest.mark.skipif(os.name == "nt", reason="links need privileges there")
def test_a_link_that_leads_back_up_is_not_followed():
    save("in/a.txt", "a")
    Path("in/loop").symlink_to(Path("in").absolute())
    assert read("in").texts == ["a"]


@pytest.mark.parametrize(
    ("path", "message"), [("x.txt", "does not exist"), ("*.x", "No file matches"), (".", "holds no")]
)
def test_an_input_that_gives_no_file_is_refused(path, message):
    with pytest.raises(DataError, match=message):
        read(path)


def test_small_files_share_a_task_and_keep_their_own_names():
    for number in range(300):
        save(f"in/{number:03}.txt", f"\nfile {number}\n")
    found = read("in")
    assert (found.tasks, found.texts[299]) == (1, "file 299")
    assert found.places[299] == f"{Path('in/299.txt')}, line 2"


@pytest.mark.parametrize("packer", PACKERS)
def test_compression_is_told_by_content_and_members_may_follow_each_other(packer, small_steps):
    data = TEXT.encode()
    path = save("a.txt", PACKERS[packer](data[:101]) + PACKERS[packer](data[101:]))
    assert read(path, size=64).texts == LINES
    assert sum(task.size for task in Reader(path).tasks(size=64)) == path.stat().st_size


@pytest.mark.parametrize("packer", PACKERS)
def test_data_that_unpacks_to_many_times_its_size_comes_in_pieces(packer):
    found = read(save("a.txt", PACKERS[packer]((b"a" * 999 + b"\n") * 3000)), size=64)
    assert len(found.rows) == 3000
    assert packer == "zstd" or found.tasks > 1


@pytest.mark.parametrize("packer", PACKERS)
def test_a_packed_file_that_is_cut_short_or_damaged_is_refused(packer):
    packed = PACKERS[packer](TEXT.encode())
    with pytest.raises(DataError, match="cut short"):
        read(save("a.txt", packed[:-3]))
    with pytest.raises(DataError, match="damaged"):
        read(save("a.txt", packed + b"this is no member of it"))


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "gb18030"]
)
def test_every_encoding_and_line_end_gives_the_same_lines(encoding, ending, small_steps):
    path = save("a.txt", TEXT.replace("\n", ending).encode(encoding))
    found = read(path, size=64, encoding=encoding if encoding.endswith(("-le", "-be")) else None)
    assert (found.texts, found.lines) == (LINES, list(range(1, 61)))
    assert found.tasks > 10


def test_another_encoding_stops_the_run_and_a_mark_outranks_the_option():
    with pytest.raises(DataError, match=r"a.txt, line 1: .*cp1252"):
        read(save("a.txt", "café\npâté\nété\n".encode("cp1252")))
    assert read(save("a.txt", "你好".encode("utf-8-sig")), encoding="gbk").texts == ["你好"]


@pytest.mark.parametrize(("content", "encoding"), [(b"a\nb\xff\nc\n", None), (b"a\nb\x81\nc\n", "gbk")])
def test_bytes_that_do_not_decode_cost_only_their_line(content, encoding):
    found = read(save("a.txt", content), encoding=encoding)
    assert found.texts == ["a", "c"]
    assert found.rejects[0].startswith("a.txt, line 2: it is not valid")


def test_only_line_feeds_end_lines_and_blank_ones_are_counted():
    found = read(save("a.txt", " a\x0cb\u2028c \n\n \t\nd"))
    assert (found.texts, found.lines, found.counts) == ([" a\x0cb\u2028c ", "d"], [1, 4], {"blank lines": 2})


def test_paragraphs_and_files_as_records(small_steps):
    path = save("a.txt", "\r\none\r\n  two\r\n \r\n\r\n" * 30)
    found = read(path, size=32, document="paragraph")
    assert (found.texts, found.lines) == (["one\n  two"] * 30, list(range(2, 150, 5)))
    assert read(path, size=32, document="file").texts == ["\none\n  two\n \n\n" * 30]


def test_a_record_past_the_limit_is_refused(small_steps):
    with pytest.raises(DataError, match="line 2: the record is over 200 B"):
        read(save("a.txt", "a\n" + "b" * 1000 + "\n"), size=32, max_record_bytes=200)


def test_stdin_streams_once_or_is_kept(pipe_in, small_steps):
    pipe_in(gzip.compress(jsonl(*[{"a": 1}] * 50).encode()))
    found = read("-", size=32)
    assert (found.rows, found.places[-1]) == ([{"a": 1}] * 50, "stdin, line 50")
    pipe_in(b"a\n")
    reader = Reader("-", keep=Path)
    assert [len(list(reader.tasks())) for _ in range(2)] == [1, 1]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"PK\x03\x04" + bytes(26) + b"[Content_Types].xml", "office document"),
        (b"PK\x03\x04" + bytes(26) + b"a.txt", "archive"),
        (b"version https://git-lfs.github.com/spec/v1\n", "LFS pointer"),
        (b"\x40" + bytes(7) + b'{"header_size":16384}', "convert mindrecord"),
        (bytes(range(8)) * 50, "not text"),
    ],
)
def test_other_kinds_of_file_are_named(content, message):
    with pytest.raises(DataError, match=message):
        read(save("a.csv", content))


@pytest.mark.parametrize(
    "options",
    [
        {"encoding": "x"},
        {"encoding": "hex"},
        {"delimiter": 'a"'},
        {"format": "xml"},
        {"document": "page"},
        {"header_line": 0},
    ],
)
def test_wrong_options_are_refused(options):
    with pytest.raises(UsageError):
        ReadOptions(**options)


def test_a_bad_line_of_jsonl_is_a_reject_between_its_neighbours():
    found = read(
        save("a.jsonl", '{"a": 1}\n{"a": \n\n[1]\n{"a": 1} x\n' + "[" * 100_000 + '\n\ufeff{"b": 2}')
    )
    assert (found.rows, found.lines) == ([{"a": 1}, {"b": 2}], [1, 7])
    assert [reject.partition(":")[0] for reject in found.rejects] == [
        f"a.jsonl, line {n}" for n in (2, 4, 5, 6)
    ]


def test_a_first_line_that_is_broken_does_not_spoil_the_rest():
    for first in ("[1, 2]", "{", "oops"):
        found = read(save("a.jsonl", f'{first}\n{{"a": 1}}\n{{"a": 2}}\n'))
        assert (found.rows, len(found.rejects)) == ([{"a": 1}, {"a": 2}], 1), first


@given(
    records=st.lists(
        st.dictionaries(AWKWARD, AWKWARD | st.lists(AWKWARD, max_size=2), min_size=1), min_size=1
    ),
    form=st.sampled_from(["array", "indented array", "indented", "lines"]),
)
def test_json_gives_the_same_records_wherever_it_is_cut(records, form, small_steps):
    text = {
        "array": json.dumps(records, ensure_ascii=False),
        "indented array": json.dumps(records, indent=1),
        "indented": "\n".join(json.dumps(record, indent=2) for record in records),
        "lines": jsonl(*records),
    }[form]
    whole, cut = read(save("a.json", text)), read("a.json", size=8)
    assert whole.rows == cut.rows == records
    assert whole.places == cut.places


def test_records_of_an_array_have_their_own_lines_and_strings_are_text():
    assert read(save("a.json", '\n[\n{"a":\n1},\n\n{"a": 2}]')).lines == [3, 6]
    assert read(save("a.json", '["one", "two"]')).texts == ["one", "two"]
    assert read(save("a.jsonl", '"one"\n"two"\n')).texts == ["one", "two"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[{"a": 1},\n{"a": 2}', "line 2: the array is cut short"),
        ('[{"a": 1},\n{"a": x}]', "line 2: it is not valid JSON"),
        ('[{"a": 1}]\n[{"a": 2}]', "more follows"),
    ],
)
def test_a_broken_array_is_refused(text, message):
    with pytest.raises(DataError, match=message):
        read(save("a.json", text))


def test_text_formats_need_no_extra():
    files = [save("a.csv", "a,b\nx,y\n"), save("a.jsonl", '{"a": "x", "b": "y"}')]
    script = (
        "import sys; sys.modules.update(dict.fromkeys(['pyarrow', 'zstandard', 'google', 'google_crc32c']));"
        "from mrtool.cli import main; sys.exit(main(sys.argv[1:]))"
    )
    command = [sys.executable, "-c", script, "convert", "table", *files, "-o", "t.mr"]
    done = subprocess.run(
        command, env={**os.environ, "PYTHONPATH": str(PROJECT)}, capture_output=True, text=True
    )
    assert "Wrote 2 rows" in done.stdout, done.stderr
