"""The summary shows what a conversion understood of its input."""

from collections import Counter

import pytest

from tests.support.images import rows_in, write_cifar, write_files
from tests.support.needs import need_module
from tests.support.tables import jsonl


def counts_in(result, part=""):
    return {item["label"]: item["counts"][part] for item in result.json["class_counts"]["classes"]}


@pytest.mark.parametrize("options", [[], ["--shuffle", "--limit", 9], ["--drop-duplicates"]])
@pytest.mark.parametrize("spell", [lambda n: 200 * n - 1, "class {}".format])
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
    assert "  input_ids    int32 [8]  from column review\n" in printed
    assert (
        f"from column mood\nClasses in label_ids{scope}\n  label  rows  name\n  0      1     bad\n  1      2     好\n"
        "Files that were not read: no suffix (1), .md (1)\n"
    ) in printed


def test_a_column_is_named_once(cli, tmp_path):
    need_module("jinja2")
    write_files(tmp_path, {"a.jsonl": jsonl({"instruction": "Add.", "input": "2 3", "output": "5"})})
    given = "--tokenizer", "bytes", "--schema", "sft", "--chat-template", "chatml"
    printed = cli("convert", "text", "a.jsonl", "-o", "a.mindrecord", *given).out
    assert "from columns instruction, output, input\n" in printed


def test_a_dry_run_names_the_parts(cli, tmp_path):
    write_cifar(tmp_path)
    assert "Parts: train, test\n" in cli("convert", "cifar", ".", "-o", "a.mr", "--dry-run").out


def test_many_classes_take_few_lines_and_long_text_is_no_class(cli, tmp_path):
    write_files(tmp_path, {"a.jsonl": jsonl(*({"y": n % 30, "text": "a" * 300} for n in range(50)))})
    given = "convert", "table", "a.jsonl", "-o", "a.mr", "--overwrite", "--map"
    assert "  7      2\n  and 22 more, with 1 to 2 rows each." in cli(*given, "label=y").out
    assert "Classes" not in cli(*given, "label=text").out
