"""A split, a search for repeats and an append act on documents and conversations, whatever rows they lie in."""

import random
from pathlib import Path

import pytest

import mrtool
from mrtool.errors import DataError
from mrtool.pipeline.real_run import Run
from tests.support.text import write_jsonl

RUNNING = ["pretrain", "mcore-pretrain"]
SCHEMAS = [*RUNNING, "text", "gpt2", "mcore-sft-packed"]
SPLIT = {"split": "train=0.7,val=0.3"}


def corpus(name, numbers, schema):
    """Each text is its number over and over, so any piece of it tells whose it is."""
    texts = {n: f"<{n}>" * (6 + n % 17) for n in numbers}
    if "sft" in schema:
        records = [{"instruction": "Q", "output": texts[n], "source": n % 10} for n in numbers]
        return mrtool.Text(write_jsonl(name, records), "bytes", seq_len=256, chat_template="chatml")
    return mrtool.Text(
        write_jsonl(name, [{"text": texts[n], "source": n % 10} for n in numbers]), "bytes", seq_len=37
    )


def convert(numbers, schema, output="o/a.mindrecord", **options):
    return mrtool.convert(
        corpus("in.jsonl", numbers, schema), output, schema=schema, **{"workers": 1, **options}
    )


def rows(path):
    with mrtool.open(path) as data:
        return [[value.tolist() for value in row.values()] for row in data]


def numbers_in(path):
    with mrtool.open(path) as data:
        name = "input_ids" if "input_ids" in data[0] else "target_sos_ids"
        texts = [bytes(n for n in row[name].tolist() if n < 256).decode() for row in data]
    pieces = (piece.partition(">") for text in texts for piece in text.split("<")[1:])
    return {int(number) for number, end, _ in pieces if end and number.isdigit()}


def with_copies(count):
    numbers = [*range(count)] * 3
    random.Random(0).shuffle(numbers)
    return numbers


@pytest.mark.parametrize("schema", SCHEMAS)
@pytest.mark.parametrize("shuffle", [False, True])
def test_no_document_is_in_two_parts(schema, shuffle):
    convert(with_copies(200), schema, **SPLIT, shuffle=shuffle, verify=True)
    train, val = numbers_in("o/a_train.mindrecord"), numbers_in("o/a_val.mindrecord")
    assert not train & val
    assert len(train | val) == 200
    assert 55 <= len(val) <= 65


@pytest.mark.parametrize("schema", SCHEMAS)
def test_no_group_is_in_two_parts(schema):
    convert(range(200), schema, **SPLIT, split_by="source")
    train, val = ({n % 10 for n in numbers_in(f"o/a_{part}.mindrecord")} for part in ("train", "val"))
    assert (len(train), len(val), len(train | val)) == (7, 3, 10)


@pytest.mark.parametrize("schema", SCHEMAS)
def test_without_its_copies_an_input_gives_the_rows_of_one_that_never_had_them(schema):
    numbers = with_copies(100)
    result = convert(numbers, schema, drop_duplicates=True)
    plain = convert(list(dict.fromkeys(numbers)), schema, "b.mindrecord")
    assert rows("o/a.mindrecord") == rows("b.mindrecord")
    assert result.counts["duplicate rows left out"] == 200
    assert result.counts["documents"] == plain.counts["documents"]


@pytest.mark.parametrize("schema", SCHEMAS)
def test_an_append_sends_a_document_to_the_part_that_has_it(schema):
    convert(range(60), schema, **SPLIT)
    for seed, stop in enumerate((130, 270), 1):
        convert(range(stop), schema, **SPLIT, append_again=True, seed=seed)
    train, val = numbers_in("o/a_train.mindrecord"), numbers_in("o/a_val.mindrecord")
    assert not train & val
    assert len(train | val) == 270


@pytest.mark.parametrize("schema", ["mcore-pretrain", "mcore-sft-packed"])
def test_an_append_knows_old_documents_in_other_rows(schema):
    convert(range(60), schema)
    with pytest.raises(DataError, match="of the input's 70 "):
        convert(range(69, -1, -1), schema, append=True)
    result = convert(range(69, -1, -1), schema, append=True, drop_duplicates=True)
    # Running text lacks the end of its last document.
    assert result.counts["duplicate rows left out"] == 60 - (schema in RUNNING)


def test_an_append_does_not_guess_the_documents_of_shuffled_rows():
    convert(range(60), "pretrain", **SPLIT, shuffle=True)
    with pytest.raises(DataError, match="first order"):
        convert(range(130), "pretrain", **SPLIT, append=True)


def test_a_part_that_fills_no_row_stops_the_run(follow):
    Path("a.txt").write_text("".join(f"{n}\n" for n in range(100)))
    given = "a.txt", "--tokenizer", "bytes", "--schema", "pretrain", "--seq-len", 100, "-o", "a.mindrecord"
    assert follow("convert", "text", *given, "--split", "train=0.9,val=0.1", seen="would fill no row")


def test_the_limit_of_a_split_counts_rows():
    assert [written.rows for written in convert(range(200), "pretrain", **SPLIT, limit=10).sets] == [7, 3]


@pytest.mark.parametrize("schema", ["mcore-pretrain", "mcore-sft-packed"])
def test_the_bytes_do_not_depend_on_the_workers(schema, monkeypatch):
    monkeypatch.setattr("mrtool.sources.text.text_plan.TASK_BYTES", 4096)
    monkeypatch.setattr("mrtool.sources.text.text_plan._CHAT_TASK_BYTES", 4096)
    for workers in (1, 2):
        convert(
            with_copies(100),
            schema,
            f"{workers}/a.mindrecord",
            **SPLIT,
            drop_duplicates=True,
            workers=workers,
        )
    for name in ("a_train.mindrecord", "a_val.mindrecord"):
        assert Path("1", name).read_bytes() == Path("2", name).read_bytes()


@pytest.mark.parametrize("schema", ["pretrain", "mcore-sft-packed"])
def test_a_run_that_is_interrupted_while_it_packs_goes_on_to_the_same_rows(schema, monkeypatch):
    source, pack = corpus("in.jsonl", with_copies(100), schema), Run._pack
    options = {"schema": schema, "shuffle": True, "workers": 1, **SPLIT}

    def interrupted(self, rejects, place, *others):
        if place:
            raise KeyboardInterrupt
        return pack(self, rejects, place, *others)

    with monkeypatch.context() as patch:
        patch.setattr(Run, "_pack", interrupted)
        with pytest.raises(KeyboardInterrupt):
            mrtool.convert(source, "1/a.mr", **options)
    resumed, straight = (mrtool.convert(source, f"{folder}/a.mr", **options) for folder in (1, 2))
    assert resumed.counts == straight.counts
    assert [rows(own.paths[0]) for own in resumed.sets] == [rows(own.paths[0]) for own in straight.sets]
