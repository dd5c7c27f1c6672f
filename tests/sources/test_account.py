"""What every source of records must do with a piece that is added to a sound input: use it, or stop and name it."""

import json
from pathlib import Path

import pytest

import mrtool
from tests.support.files import write_set
from tests.support.judge import mindspore_rows, plain
from tests.support.needs import need_module
from tests.support.tables import save, tfrecord

PROSE = "The key of the locker lies under the mat."
BYTES = "--tokenizer", "bytes", "--seq-len", 200


def as_jsonl(path, rows):
    save(f"{path}.jsonl", "".join(json.dumps(row) + "\n" for row in rows))


def as_csv(path, rows):
    lines = [rows[0], *(row.values() for row in rows)]
    save(f"{path}.csv", "".join(",".join(map(str, line)) + "\n" for line in lines))


def as_parquet(path, rows):
    Path(path).parent.mkdir(exist_ok=True)
    need_module("pyarrow.parquet").write_table(
        need_module("pyarrow").Table.from_pylist(rows), f"{path}.parquet"
    )


def as_tfrecord(path, rows):
    need_module("google_crc32c")
    examples = (
        {key: [value.encode() if isinstance(value, str) else value] for key, value in row.items()}
        for row in rows
    )
    save(f"{path}.tfrecord", tfrecord(*examples))


def as_set(path, rows):
    schema = {
        key: {"type": "string" if isinstance(value, str) else "int32"} for key, value in rows[0].items()
    }
    write_set(Path(f"{path}.mr"), rows, schema)


def document(n):
    return {"text": f"row {n}"}


def example(n):
    return {"text": f"row {n}", "label": n % 2}


def conversation(n):
    return {"instruction": f"row {n}", "output": "yes"}


CHAT = "text", *BYTES, "--schema", "sft", "--chat-template", "chatml"
SOURCES = {
    "documents": (("text", *BYTES), as_jsonl, document),
    "documents-parquet": (("text", *BYTES), as_parquet, document),
    "examples": (("text", *BYTES, "--schema", "bert-classify"), as_csv, example),
    "conversations": (CHAT, as_jsonl, conversation),
    "table": (("table",), as_csv, example),
    "table-jsonl": (("table",), as_jsonl, example),
    "tfrecord": (("tfrecord",), as_tfrecord, example),
    "mindrecord": (("mindrecord",), as_set, example),
}


class Input:
    def __init__(self, cli, name):
        self.cli, (arguments, self._save, self._record) = cli, SOURCES[name]
        self.command = "convert", arguments[0], "in", *arguments[1:], "-o", "out/a.mr", "--workers", 1

    def add(self, name, numbers, **more):
        """`more` gives the value of a further column for each number."""
        Path("in").mkdir(exist_ok=True)
        self._save(
            f"in/{name}", [{**self._record(n), **{k: of(n) for k, of in more.items()}} for n in numbers]
        )

    def parts(self, *options):
        sets = self.cli(*self.command, *options, "--overwrite", "--json").json["sets"]
        return {written["split"]: len(mindspore_rows(written["paths"][0])) for written in sets}


@pytest.fixture(params=SOURCES)
def given(request, cli):
    return Input(cli, request.param)


def test_a_further_part_becomes_a_set_of_its_own(given):
    given.add("train", range(4))
    given.add("test", range(4, 6))
    assert given.parts() == {"train": 4, "test": 2}
    assert given.parts("--merge-parts") == {None: 6}
    assert given.parts("--exclude", "test.*") == {None: 4}


def test_a_column_may_name_the_parts(given):
    given.add("all", range(6), split=lambda n: "train" if n % 3 else "test")
    assert given.parts() == {"train": 4, "test": 2}
    assert given.parts("--merge-parts") == {None: 6}


def test_a_held_out_file_beside_one_of_no_part_stops_the_run(given, follow):
    given.add("reviews", range(4))
    given.add("reviews_test", range(4, 6))
    assert list(map(len, follow(*given.command, seen="reviews_test"))) == [4, 2, 6]


def test_a_word_in_a_name_does_not_make_a_part(given):
    given.add("blood_test", range(4))
    given.add("weather", range(4, 6))
    assert given.parts() == {None: 6}


@pytest.mark.parametrize("suffix", ["wav", "png", "ann"])
def test_a_file_beside_each_sample_stops_the_run(given, follow, suffix):
    for n in range(3):
        given.add(f"sample{n}", [n])
        save(f"in/sample{n}.{suffix}", "data")
    [rows] = follow(*given.command, seen=f"sample0.{suffix}")
    assert len(rows) == 3


def test_a_column_of_prose_is_in_the_set_or_stops_the_run(given, follow):
    given.add("a", range(4), remark=lambda n: PROSE)
    if given.command[1] == "text":
        assert len(follow(*given.command, seen="remark")[-1]) == 4
    else:
        given.parts()
        assert PROSE in str(plain(mindspore_rows("out/a.mr")))
    assert given.parts("--drop", "remark") == {None: 4}
    assert "remark" not in mindspore_rows("out/a.mr")[0]


def test_litter_ids_and_metadata_stop_nothing(given):
    inert = {
        "id": str,
        "url": "https://example.org/a/{}".format,
        "score": int,
        "source": lambda n: "The Daily News",
    }
    given.add("a", range(4), **inert, topic=lambda n: "Social Science", copy="row {}".format)
    for name in (
        ".DS_Store",
        "README.md",
        "LICENSE",
        "prepare.py",
        "logo.png",
        "classes.txt",
        "sample_submission.csv",
    ):
        save(f"in/{name}", "something\n")
    assert given.parts() == {None: 4}


@pytest.mark.parametrize(
    ("key", "value"),
    [("image_urls", ["a.jpg"]), ("loss_scale", 0.5), ("rejected", "no"), ("choices", ["a", "b"])],
)
@pytest.mark.parametrize("rows_before", [0, 3000])
def test_a_key_that_a_trainer_obeys_stops_the_run_wherever_it_stands(follow, key, value, rows_before):
    as_jsonl("a", [*map(conversation, range(rows_before)), {**conversation(-1), key: value}])
    [rows] = follow(
        "convert", *CHAT[:1], "a.jsonl", *CHAT[1:], "-o", "a.mr", seen=f"line {rows_before + 1}: {key}"
    )
    assert len(rows) == rows_before + 1


def test_a_key_of_a_turn_that_a_trainer_obeys_stops_the_run(follow):
    turns = [
        {"role": "user", "content": "a"},
        {"role": "assistant", "content": "bc", "train_detail": [{"end": 0}]},
    ]
    as_jsonl("a", [{"messages": turns}])
    assert follow("convert", *CHAT[:1], "a.jsonl", *CHAT[1:], "-o", "a.mr", seen="train_detail")


def test_a_column_of_another_form_stops_the_run(follow):
    turns = [{"role": "user", "content": "a"}, {"role": "assistant", "content": "b"}]
    as_jsonl("a", [{"messages": turns, "context": PROSE}])
    assert follow("convert", *CHAT[:1], "a.jsonl", *CHAT[1:], "-o", "a.mr", seen="context")


def test_the_rest_of_a_column_that_is_read_in_part_is_held_to_account(follow):
    as_jsonl(
        "a", [{"instruction": "Sum it up.", "cases": [{"input": "Some text", "output": "yes", "id": 1}]}]
    )
    columns = "--text-column", "instruction", "--answer-column", "cases.0.output"
    assert follow("convert", *CHAT[:1], "a.jsonl", *CHAT[1:], *columns, "-o", "a.mr", seen="cases.0.input")


def test_text_that_the_row_holds_already_is_inert(cli):
    record = {"instruction": "Name the three primary colours.", "output": "They are red, blue and yellow."}
    as_jsonl(
        "a",
        [
            {
                **record,
                "text": "Below is a task. ### Task: {instruction} ### Answer: {output}".format(**record),
            }
        ],
    )
    done = cli("convert", *CHAT[:1], "a.jsonl", *CHAT[1:], "-o", "a.mr", "--json")
    assert done.json["account"]["inert_columns"] == ["text"]


def test_a_later_file_is_held_to_account_too(follow):
    as_csv("in/a", [document(0)])
    as_csv("in/b", [{**document(1), "remark": PROSE}])
    assert follow("convert", "text", "in", *BYTES, "-o", "a.mr", seen="b.csv")


def test_parts_in_a_pipe_that_is_read_once_stop_the_run(cli, pipe_in):
    pipe_in(b'{"text": "a", "split": "train"}\n{"text": "b", "split": "test"}\n')
    assert "--merge-parts" in cli("convert", "text", "-", *BYTES, "-o", "a.mr", code=1).err


def test_a_test_part_without_labels_is_kept_for_predictions(cli):
    as_csv("in/train", [{"text": "a", "label": "good"}, {"text": "b", "label": "bad"}])
    as_csv("in/test", [{"id": 1, "text": "c"}])
    cli("convert", "text", "in", *BYTES, "--schema", "bert-classify", "-o", "a.mr")
    assert [
        [row["label_ids"] for row in plain(mrtool.open(f"a_{part}.mr"))] for part in ("train", "test")
    ] == [
        [[1], [0]],
        [[-1]],
    ]


def test_a_table_whose_test_part_lacks_a_column_says_so(follow):
    as_csv("in/train", [{"x": 1, "price": 5}, {"x": "", "price": 6}])
    as_csv("in/test", [{"x": 2}])
    filled, alone = follow("convert", "table", "in", "-o", "a.mr", seen="price")
    assert str(filled) == str(alone)
    assert [(str(row["x"]), row["price"]) for row in filled] == [("1.0", 5), ("nan", 6)]


def test_a_named_column_of_labels_makes_a_table_of_a_text_file(cli):
    save("a.txt", "words\tmood\nfine\tgood\nawful\tbad\n")
    columns = "--text-column", "words", "--label-column", "mood"
    cli("convert", "text", "a.txt", *BYTES, "--schema", "bert-classify", *columns, "-o", "a.mr")
    assert mrtool.open("a.mr").metadata["classes"] == ["bad", "good"]


def test_a_pattern_leaves_the_folders_above_the_input_alone(cli):
    as_csv("old/in/a", [document(0)])
    as_csv("old/in/old/b", [document(1)])
    done = cli("convert", "table", "old/in", "-o", "a.mr", "--exclude", "old", "--exclude", "*.bak", "--json")
    assert (done.json["rows"], done.json["account"]["set_aside_files"]) == (1, 1)
    assert "*.bak" in done.err


@pytest.mark.parametrize(
    "beside",
    [
        {"source": "The mayor said on Monday that the bridge would be closed."},
        {"A": "iron", "B": "oxygen"},
        {"schema": "CREATE TABLE head (age INTEGER)"},
        {"again": "How do I quickly learn to play the guitar well?"},
    ],
    ids=lambda beside: next(iter(beside)),
)
def test_what_a_prompt_is_about_stops_the_run_under_any_name(follow, beside):
    as_jsonl(
        "a", [{"prompt": "How do I learn to play the guitar well quickly?", "answer": "Play.", **beside}]
    )
    assert follow("convert", *CHAT[:1], "a.jsonl", *CHAT[1:], "-o", "a.mr", seen=next(iter(beside)))


@pytest.mark.parametrize(
    ("pattern", "rows"), [("old", 1), ("in/**/x/a.csv", 2), ("**/old/**", 1), ("./in/a.csv", 2)]
)
@pytest.mark.parametrize("given", ["in", "in/**/*.csv"])
def test_a_pattern_means_the_same_for_a_folder_and_a_glob(cli, given, pattern, rows):
    for n, name in enumerate(["in/a", "in/old/in/a", "in/old/x/a"]):
        as_csv(name, [document(n)])
    assert cli("convert", "table", given, "-o", "a.mr", "--exclude", pattern, "--json").json["rows"] == rows


def test_a_name_that_excludes_nothing_stops_the_run(follow):
    as_csv("in/a", [document(0)])
    assert follow("convert", "table", "in", "-o", "a.mr", "--exclude", "b.cvs", seen="b.cvs")


def test_a_set_is_excluded_whole_by_the_name_of_its_shards(cli):
    as_set("in/a", [document(0)])
    as_csv("b", [document(1), document(2)])
    cli("convert", "table", "b.csv", "-o", "in/b.mr", "--shards", 2)
    assert cli("convert", "mindrecord", "in", "-o", "a.mr", "--exclude", "b.mr", "--json").json["rows"] == 1
