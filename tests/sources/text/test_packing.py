import itertools
import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import mrtool
from mrtool.inputs.reader import TASK_BYTES, Reader
from mrtool.sources.text.document_packer import DocumentPacker
from mrtool.sources.text.source import Text
from tests.support.faults import each_fault
from tests.support.text import END, GPT2, convert, fortunes, judged, model, stored, write, write_jsonl

PRETRAIN = ["--schema", "pretrain", "--seq-len"]
NUMBERS = [str(number) for number in range(100)]


@pytest.fixture
def small_tasks(monkeypatch):
    """Each file is a task of its own."""
    monkeypatch.setattr(
        Reader,
        "tasks",
        lambda reader, columns=None, size=0, inner=(), tasks=Reader.tasks: tasks(reader, columns, 8, inner),
    )


def write_files(documents, each=10, folder=Path()):
    parts = (documents[start : start + each] for start in range(0, len(documents), each))
    return [write_jsonl(folder / f"{n}.jsonl", ({"text": t} for t in part)) for n, part in enumerate(parts)]


def packed(documents, width):
    """The plain way to do it, with the remainder as the last row."""
    ids = [id_ for text in documents if text for id_ in (*text.encode(), END)]
    return [ids[start : start + width] for start in range(0, len(ids), width)]


def test_the_last_part_row_is_reported_and_kept_on_request(cli):
    result = convert(cli, write("a.txt", "ab\ncdef\ng\n"), *PRETRAIN, 3)
    assert judged() == {"input_ids": [[97, 98, END, 99], [100, 101, 102, END]]}
    assert "3 documents, 8 tokens, 0.0% padding" in result.out
    assert "Left out the last 2 tokens" in result.out
    assert "pad_id" not in mrtool.open("o.mr").metadata["tokenizer"]
    assert "10 tokens, 16.7% padding" in convert(cli, "a.txt", *PRETRAIN, 3, "--keep-remainder").out
    assert judged()["input_ids"][2] == [103, END, 0, 0]


def test_an_input_shorter_than_a_row_says_what_to_do(cli):
    assert "--keep-remainder" in convert(cli, write("a.txt", "ab"), "--schema", "pretrain", code=1).err


@pytest.mark.parametrize(
    ("options", "row"), [(["--no-special-tokens"], [97, 98, 99]), (["--bos-id", 1], [1, 97, END])]
)
def test_what_stands_between_documents_can_be_chosen(cli, options, row):
    convert(cli, write("a.txt", "a\nbc"), *PRETRAIN, 2, *options)
    assert stored()["input_ids"][0] == row


@pytest.mark.usefixtures("small_tasks")
def test_rows_run_on_across_tasks(tmp_path):
    @given(st.lists(st.none() | st.text("ab中", max_size=30), max_size=12), st.integers(2, 90))
    def check(documents, width):
        documents = ["first", *documents]
        source = Text(write_files(documents, 2, tmp_path), "bytes", seq_len=width - 1, keep_remainder=True)
        result = mrtool.convert(
            source, tmp_path / "o.mr", schema="pretrain", workers=1, on_error="skip", overwrite=True
        )
        expected = [row + [0] * (width - len(row)) for row in packed(documents, width)]
        assert stored(tmp_path / "o.mr")["input_ids"] == expected
        assert (result.counts["documents"], result.skipped) == (
            sum(map(bool, documents)),
            documents.count(None),
        )

    check()


@pytest.mark.usefixtures("small_tasks")
@pytest.mark.parametrize("schema", ["pretrain", "text"])
def test_the_output_is_the_same_for_any_number_of_workers(cli, schema):
    files = write_files(NUMBERS)
    outputs = set()
    for workers in (1, 3):
        convert(cli, *files, "--schema", schema, "--seq-len", 6, "--workers", workers)
        outputs.add(Path("o.mr").read_bytes())
    assert len(outputs) == 1
    assert {path.name for path in set(Path().iterdir()) - set(files)} == {"o.mr", "o.mr.db"}


@pytest.mark.usefixtures("small_tasks")
def test_a_limit_stops_before_a_bad_record_that_lies_beyond_it(cli):
    files = write_files([*NUMBERS[:20], None, "z"], 8)
    convert(cli, *files, *PRETRAIN, 4, "--limit", 10, "--workers", 1)
    assert stored()["input_ids"] == packed(NUMBERS[:20], 5)
    assert "2.jsonl, line 5" in convert(cli, *files, *PRETRAIN, 4, "--workers", 1, code=1).err


@pytest.mark.usefixtures("small_tasks")
def test_a_dry_run_shows_the_first_rows(cli):
    preview = convert(cli, *write_files(NUMBERS), *PRETRAIN, 4, "--dry-run", "--json").json["preview"]
    assert [row["input_ids"] for row in preview["first_rows"]] == packed(NUMBERS, 5)[:3]
    assert not Path("o.mr").exists()


@pytest.mark.usefixtures("small_tasks")
@pytest.mark.parametrize("is_damaged", [False, True])
def test_an_interrupted_run_tokenizes_only_what_is_left_or_damaged(cli, monkeypatch, is_damaged):
    options = [*write_files(NUMBERS), *PRETRAIN, 9, "--workers", 1]
    tokenize, seen = DocumentPacker._tokenize, []

    def interrupted_once(self, task, path):
        seen.append(path)
        if len(seen) == 4:
            raise KeyboardInterrupt
        return tokenize(self, task, path)

    monkeypatch.setattr(DocumentPacker, "_tokenize", interrupted_once)
    convert(cli, *options, code=130)
    assert [path.exists() for path in seen] == [False, False, True, False]
    if is_damaged:
        seen[2].write_bytes(bytes(seen[2].stat().st_size))
    assert "Went on" in convert(cli, *options).err
    assert stored()["input_ids"] == packed(NUMBERS, 10)
    assert [seen.count(path) for path in seen[:3]] == [1, 1, 1 + is_damaged]


def test_one_large_file_is_shared_among_workers(cli):
    lines = [" ".join(text.split()) for text in fortunes()[:200]] * 120
    assert Path(write("a.txt", "\n".join(lines))).stat().st_size > TASK_BYTES
    outputs = set()
    for workers in (1, 2):
        result = convert(cli, "a.txt", *PRETRAIN, 1024, "--workers", workers, "--json", tokenizer=model(GPT2))
        assert result.json["counts"]["documents"] == len(lines)
        outputs.add(Path("o.mr").read_bytes())
    assert len(outputs) == 1


def test_a_run_killed_at_any_step_ends_the_same_when_run_again(tmp_path, cli):
    path = write(tmp_path / "a.txt", "\n".join(NUMBERS))
    command = ["convert", "text", path, "--tokenizer", "bytes", *PRETRAIN, 9, "--json", "--overwrite", "-o"]
    expected = cli(*command, "o.mr").json["counts"]

    def prepare(step):
        (tmp_path / str(step)).mkdir()
        return tmp_path / str(step)

    for folder, _ in itertools.islice(each_fault([*command, "o.mr"], prepare, "kill"), 14):
        assert json.loads(cli(*command, folder / "o.mr").out)["counts"] == expected
        assert (folder / "o.mr").read_bytes() == Path("o.mr").read_bytes()
