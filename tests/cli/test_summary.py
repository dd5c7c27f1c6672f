"""The summary shows what a conversion understood of its input."""

import re
from collections import Counter

import pytest

from tests.support.images import rows_in, write_files
from tests.support.tables import jsonl


def counts_in(result, part=""):
    return {item["label"]: item["counts"][part] for item in result.json["class_counts"]["classes"]}


@pytest.mark.parametrize("options", [[], ["--shuffle", "--limit", 9], ["--drop-duplicates"]])
@pytest.mark.parametrize("spell", [lambda n: 200 * n - 2, "class {}".format])
def test_the_counts_are_those_of_the_rows_in_each_set(cli, tmp_path, options, spell):
    write_files(tmp_path, {"a.jsonl": jsonl(*({"x": n % 20, "label": spell(n * n % 5)} for n in range(40)))})
    done = cli(
        "convert", "table", "a.jsonl", "-o", "{split}.mr", "--split", "a=0.7,b=0.3", *options, "--json"
    )
    for part in "ab":
        assert +Counter(counts_in(done, part)) == Counter(row["label"] for row in rows_in(f"{part}.mr"))


@pytest.mark.parametrize(("options", "scope"), [([], ""), (["--dry-run"], ", counted in the input")])
def test_columns_classes_and_unread_files_are_shown(cli, tmp_path, options, scope):
    rows = jsonl(*({"review": "ok", "mood": mood} for mood in ("好", "bad", "好")))
    write_files(tmp_path / "in", {"a.jsonl": rows, "README.md": "", "LICENSE": ""})
    given = "--tokenizer", "bytes", "--schema", "bert-classify", "--seq-len", 8, "--label-column", "mood"
    printed = cli("convert", "text", "in", "-o", "a.mr", *given, *options).out
    assert re.search(r"input_ids +int32 \[8\] +from column review\n", printed)
    assert (
        f"Classes in label_ids{scope}\n  label  rows  name\n  0      1     bad\n  1      2     好\n"
        in printed
    )
    assert "no suffix (1), .md (1)" in printed


def test_many_classes_take_few_lines_and_long_text_is_no_class(cli, tmp_path):
    write_files(tmp_path, {"a.jsonl": jsonl(*({"y": n % 30, "text": "a" * 300} for n in range(50)))})
    given = "convert", "table", "a.jsonl", "-o", "a.mr", "--overwrite", "--map"
    lines = cli(*given, "label=y").out.splitlines()
    assert len(lines) == 15
    assert lines[-2].endswith("more")
    assert "Classes" not in cli(*given, "label=text").out
