"""Names that Windows cannot hold are refused everywhere. None is opened here: under Wine it is a real port."""

import os
from pathlib import Path

import pytest

import mrtool
from mrtool.dataset.names import Naming, check_shard_name

DEVICES = ["CON", "prn", "Aux", "NUL", *(f"{port}{n}" for port in ("COM", "lpt") for n in range(1, 10))]


def made(output, count=1, part=None):
    naming = Naming.for_output(output)
    return [path.as_posix() for path in (naming.for_part(part) if part else naming).paths(count)]


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("suffix", ["", ".mr", ".a.mindrecord", " .mr"])
def test_a_device_is_refused_with_any_suffix(suffix):
    for device in DEVICES:
        for check in (check_shard_name, Naming.for_output):
            with pytest.raises(mrtool.UsageError, match=f"keeps {device.upper()} for a device"):
                check(device + suffix)


@pytest.mark.parametrize(
    ("output", "count", "part", "name"),
    [
        ("COM", 2, None, "COM1"),
        ("lpt{shard}.mr", 10, None, "lpt1.mr"),
        ("a.", 1, None, "a."),
        ("a{shard}.", 2, None, "a0."),
        ("{split}.mr", 1, "aux", "aux.mr"),
        ("{split}", 2, "com", "com1"),
        ("{split}/a.mr", 1, "nul", "nul"),
        ("{split}/a.mr", 1, "val.", "val."),
        ("co{split}/b/a.mr", 1, "n", "con"),
        ("a", 1, "val.", "a_val."),
        ("new./a.mr", 1, None, "new."),
    ],
)
def test_every_name_that_would_be_made_is_checked(output, count, part, name):
    with pytest.raises(mrtool.UsageError, match=f"'{name}' cannot name .*Windows"):
        made(output, count, part)


@pytest.mark.parametrize(
    ("output", "count", "part", "last"),
    [
        ("COM", 1, None, "COM"),
        ("COM", 11, None, "COM10"),
        ("a.", 2, None, "a.1"),
        ("console.mr", 1, None, "console.mr"),
        ("a.con", 1, None, "a.con"),
        ("a.mr", 1, "aux", "a_aux.mr"),
        ("new/../a.mr", 1, None, "new/../a.mr"),
    ],
)
def test_names_that_only_look_alike_are_taken(output, count, part, last):
    assert made(output, count, part)[-1] == last


@pytest.mark.skipif(os.name == "nt", reason="Windows cannot have such a folder")
def test_a_folder_that_is_there_may_have_any_name():
    Path("etc.").mkdir()
    assert made("etc./a.mr") == ["etc./a.mr"]


def test_a_writer_refuses_before_it_takes_a_row(tmp_path):
    with pytest.raises(mrtool.UsageError, match="Windows drops a dot"):
        mrtool.Writer("a{shard}.", {"n": {"type": "int32"}}, shards=2)
    assert list(tmp_path.iterdir()) == []
