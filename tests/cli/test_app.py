import io
import sys

import pytest

import mrtool
from scripts.command_reference import commands
from tests.support.files import write_set


@pytest.mark.parametrize("name", dict(commands()))
def test_each_help_has_an_example(cli, name):
    assert f"  {name} " in cli(*name.split()[1:], "--help").out.partition("Example")[2]


@pytest.mark.parametrize(
    ("line", "code", "message"),
    [
        ("convert mindrecord a.mr", 2, "--output"),
        ("convert mindrecord a.mr -o b --map x", 2, "FIELD=COLUMN"),
        ("convert mindrecord a.mr -o b --shards 0", 2, "1 to 1,000"),
        ("convert mindrecord a.mr -o .", 2, "is a folder"),
        ("convert mindrecord a.mr -o obs://bucket/a", 2, "mrtool relocate"),
        ("convert mindrecord a.mr -o a.mr/b", 1, "cannot be written"),
        ("convert mindrecord absent -o b", 1, "There is no MindRecord file"),
        ("schemas absent", 2, "mnist"),
    ],
)
def test_an_error_is_one_message_on_stderr(cli, tmp_path, line, code, message):
    write_set(tmp_path / "a.mr")
    result = cli(*line.split(), code=code)
    assert message in result.err
    assert not result.out
    assert "Traceback" not in result.err


def test_debug_lets_the_error_through(cli):
    with pytest.raises(mrtool.DataError):
        cli("convert", "mindrecord", "absent", "-o", "b", "--debug")


def test_users_text_cannot_act_on_the_terminal(cli):
    assert "\\x1b[2J" in cli("convert", "mindrecord", "\x1b[2J", "-o", "b", code=1).err


def test_a_bar_is_drawn_only_on_a_terminal(cli, tmp_path, monkeypatch):
    write_set(tmp_path / "a.mr")
    assert cli("convert", "mindrecord", "a.mr", "-o", "sub/b").err == ""
    terminal = io.StringIO()
    terminal.isatty = lambda: True
    monkeypatch.setattr(sys, "stderr", terminal)
    cli("convert", "mindrecord", "a.mr", "-o", "sub/c")
    assert "Reading:" in terminal.getvalue()
    assert "Writing:" in terminal.getvalue()


def test_the_summary_and_the_dry_run(cli, tmp_path):
    write_set(tmp_path / "a.mr")
    printed = cli("convert", "mindrecord", "a.mr", "-o", "b.mr", "--dry-run").out
    assert all(part in printed for part in ("int32 [4]", "[50256, 0, -100, 7]", "12 rows"))
    printed = cli("convert", "mindrecord", "a.mr", "-o", "b.mr", "--shards", 2).out
    assert all(
        part in printed for part in ("12 rows in", "b.mr0 to b.mr1", "KiB per sample", 'MindDataset("b.mr0")')
    )


@pytest.mark.parametrize("name", dict(commands()))
def test_each_help_starts_with_a_few_options(cli, name):
    first = cli(*name.split()[1:], "--help").out.partition("\nOptions:\n")[2].partition("\n\n")[0]
    assert 0 < sum(line.startswith("  -") for line in first.splitlines()) <= 13


@pytest.mark.parametrize("group", [[], ["convert"]])
def test_no_line_of_a_list_of_commands_is_cut_in_80_columns(cli, monkeypatch, group):
    monkeypatch.setenv("COLUMNS", "80")
    lines = cli(*group, "--help").out.partition("Commands:")[2].strip().splitlines()
    assert lines
    assert [line for line in lines if line.endswith("...")] == []


def test_the_list_of_commands_starts_with_convert(cli):
    assert cli("--help").out.partition("Commands:")[2].split()[0] == "convert"
