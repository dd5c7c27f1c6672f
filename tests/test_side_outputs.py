"""No side output takes the place of a shard, an index or an input."""

import os
from pathlib import Path

import pytest

from tests.support.files import snapshot, write_set
from tests.support.needs import need_posix, need_symlinks

CONVERT = "convert table in.csv -o new.mr --shards 2 --on-error skip --overwrite"
COMMANDS = {
    "rejects": f"{CONVERT} --rejects",
    "table's schema": f"{CONVERT} --save-schema",
    "dry run's schema": f"{CONVERT} --dry-run --save-schema",
    "export's schema": "export in.mr -o new.jsonl --overwrite --save-schema",
    "export": "export in.mr --format jsonl --overwrite -o",
    "report": "inspect in.mr --html",
}
each_command = pytest.mark.parametrize("command", COMMANDS.values(), ids=COMMANDS)


@pytest.fixture(autouse=True)
def _files():
    Path("in.csv").write_bytes(b"n,x\n1,a\n,b\n3,c\n")
    write_set("in.mr")
    write_set("s/a.mr", shards=3)
    Path("s/a.mr1.db").unlink()
    Path("s/a.mr2").unlink()


@pytest.fixture
def refused(cli, tmp_path):
    def run(command, name):
        before = snapshot(tmp_path)
        finished = cli(*command.split(), name, code=None)
        assert finished.code
        assert Path(name).name in finished.err
        assert snapshot(tmp_path) == before

    return run


@each_command
def test_the_files_of_a_set_are_spared_and_so_are_the_names_of_those_that_it_has_lost(refused, command):
    for name in ("s/a.mr0", "s/a.mr0.db", "s/a.mr1", "s/a.mr1.db", "s/a.mr2", "in.mr", "s/../in.mr.db"):
        refused(command, name)


@each_command
@pytest.mark.parametrize("link", [os.link, os.symlink])
def test_a_link_does_not_hide_a_shard(refused, command, link):
    if link is os.symlink:
        need_symlinks()
    link("s/a.mr0", "side.json")
    refused(command, "side.json")


@pytest.mark.parametrize("option", ["--rejects", "--save-schema"])
def test_the_input_and_the_names_of_the_output_are_spared(refused, option):
    os.link("in.csv", "twin.csv")
    for name in ("in.csv", "twin.csv", "new.mr0", "new.mr1.db", "NEW.mr1"):
        refused(f"{CONVERT} {option}", name)


def test_the_files_that_options_name_are_spared(refused):
    Path("schema.json").write_bytes(b'{"n": {"type": "int32"}}')
    refused(f"{CONVERT} --schema schema.json --rejects", "schema.json")
    refused(f"{CONVERT} --schema schema.json --save-schema", "schema.json")
    refused("inspect in.mr --schema schema.json --html", "schema.json")


def test_two_outputs_do_not_share_a_name(refused):
    refused(f"{CONVERT} --rejects side.json --save-schema", "side.json")
    refused(COMMANDS["export's schema"], "new.jsonl")


@each_command
def test_a_free_name_beside_a_set_is_taken(cli, tmp_path, command):
    before = snapshot(tmp_path / "s")
    cli(*command.split(), "s/a.mr0.json")
    after = snapshot(tmp_path / "s")
    assert after.pop("a.mr0.json")
    assert after == before


@pytest.mark.parametrize("option", ["--rejects", "--save-schema"])
def test_a_folder_that_is_not_there_is_named_as_the_user_wrote_it(cli, option):
    assert f"{Path('absent/side.json')}" in cli(*CONVERT.split(), option, "absent/side.json", code=1).err


def test_a_device_is_written_to_and_stays_one(cli):
    need_posix("named pipes")
    os.mkfifo("pipe")
    with os.fdopen(os.open("pipe", os.O_RDONLY | os.O_NONBLOCK), "rb") as pipe:
        cli(*CONVERT.split(), "--rejects", "pipe")
        assert b"in.csv" in pipe.read()
    assert Path("pipe").is_fifo()
