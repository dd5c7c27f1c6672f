"""An input that changes during a run stops it, with the file's name, before anything is published."""

import itertools
import os
import time
from pathlib import Path

import pytest

from mrtool.cli.app import KINDS
from tests.sources.test_contract import MAKERS
from tests.support.files import snapshot, write_set
from tests.support.images import jpeg, write_files
from tests.support.needs import IS_WINDOWS, need_module

OUTPUT = ("-o", "out/a.mr", "--overwrite", "--verify", "--workers", 1)


def replace(path):
    """Another file takes the name, with the same size and date."""
    other = path.with_name("other")
    other.write_bytes(path.read_bytes())
    os.utime(other, ns=(path.stat().st_atime_ns, path.stat().st_mtime_ns))
    other.replace(path)


def rewrite(path):
    path.write_bytes(path.read_bytes())


def cut(path):
    os.truncate(path, path.stat().st_size // 2)


# Windows does not let anybody replace a file that is open.
CHANGES = (rewrite, cut) if IS_WINDOWS else (replace, rewrite, cut)


@pytest.fixture
def changing(monkeypatch):
    """Has `change` happen to a file once it has been opened `opens` times. The list that it returns says if it did."""

    def arrange(victim, change, opens=1):
        counter, done = itertools.count(1), []

        def then_changing(real_open):
            def open_file(path, *arguments, **options):
                file = real_open(path, *arguments, **options)
                if not done and Path(path).absolute() == victim.absolute() and next(counter) == opens:
                    done.append(change)
                    # The clock of a disk ticks only every few milliseconds.
                    time.sleep(0.02)
                    change(victim)
                return file

            return open_file

        for owner, real_open in openers.items():
            monkeypatch.setattr(owner, "open", then_changing(real_open))
        return done

    openers = {Path: Path.open, os: os.open}
    return arrange


def largest_file(folder):
    return max((p for p in folder.rglob("*") if p.is_file() and p.suffix != ".db"), key=os.path.getsize)


def last_opening(changing, victim, run):
    """The number of times that a sound run opens a file."""
    opens = next(n for n in itertools.count(1) if not _is_reached(changing, victim, n, run))
    assert opens > 1
    return opens - 1


def _is_reached(changing, victim, opens, run):
    done = changing(victim, lambda _path: None, opens)
    run()
    return bool(done)


def assert_stops(cli, arguments, victim):
    before = snapshot(Path("out"))
    message = cli(*arguments, code=1).err
    assert victim.name in message
    assert "changed" in message
    assert snapshot(Path("out")) == before


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("kind", KINDS)
def test_every_source_stops_and_leaves_the_earlier_set(cli, tmp_path, changing, kind, change):
    arguments = ["convert", kind, *MAKERS[kind](tmp_path / "in", None)[0], *OUTPUT]
    victim = largest_file(tmp_path / "in")
    changing(victim, change, last_opening(changing, victim, lambda: cli(*arguments)))
    assert_stops(cli, [*arguments, "--on-error", "skip"], victim)


@pytest.mark.parametrize("kind", KINDS)
def test_a_change_at_the_very_first_look_counts(cli, tmp_path, changing, kind):
    """What was learnt from the old file, such as its columns, would be applied to the new one."""
    arguments = ["convert", kind, *MAKERS[kind](tmp_path / "in", None)[0], *OUTPUT]
    victim = largest_file(tmp_path / "in")
    changing(victim, rewrite)
    assert_stops(cli, arguments, victim)


SIDE_FILES = {
    "vocab.txt": b"[PAD]\n[UNK]\n[CLS]\n[SEP]\na\n",
    "tokenizer_config.json": b'{"do_lower_case": true}',
    "classes.txt": b"cat\ndog\n",
    "chat.jinja": b"{% for m in messages %}<{{ m.role }}>{{ m.content }}</>{% endfor %}",
    "texts.csv": b"text,label\na,cat\na a,dog\n",
    "chats.jsonl": b'{"messages": [{"role": "user", "content": "a"}, {"role": "assistant", "content": "b"}]}',
    "list.csv": b"path,label\n0.jpg,cat\n",
    "0.jpg": jpeg(0),
}
CLASSIFY = "text texts.csv --schema bert-classify --seq-len 8 --tokenizer vocab.txt --classes classes.txt"
CHAT = "text chats.jsonl --schema sft --seq-len 64 --tokenizer bytes --chat-template chat.jinja"


@pytest.mark.parametrize(
    ("command", "name"),
    [
        (CLASSIFY, "vocab.txt"),
        (CLASSIFY, "tokenizer_config.json"),
        (CLASSIFY, "classes.txt"),
        (CHAT, "chat.jinja"),
        ("images list.csv --classes classes.txt", "classes.txt"),
        ("images list.csv", "list.csv"),
        ("table list.csv --load path", "0.jpg"),
    ],
)
def test_the_files_beside_the_data_count_too(cli, tmp_path, changing, command, name):
    if command.startswith("text"):
        need_module("tokenizers")
        need_module("jinja2")
    write_files(tmp_path, SIDE_FILES)
    arguments, victim, opens = ["convert", *command.split(), *OUTPUT], Path(name), 1
    # The first looks at these only choose a tokenizer's files or give a note, and they are read again afterwards.
    if name in ("tokenizer_config.json", "0.jpg"):
        opens = last_opening(changing, victim, lambda: cli(*arguments))
    changing(victim, rewrite, opens)
    assert_stops(cli, arguments, victim)


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("command", ["export a.mr -o out/a.jsonl", "repair a.mr -o out/a.mr"])
@pytest.mark.parametrize("is_early", [True, False])
def test_export_and_repair_stop_too(cli, changing, command, change, is_early):
    write_set("a.mr", shards=2)
    Path("a.mr0.db").unlink()
    arguments, victim = [*command.split(), "--overwrite"], Path("a.mr1")
    last = last_opening(changing, victim, lambda: cli(*arguments))
    changing(victim, change, 1 if is_early else last)
    assert_stops(cli, arguments, victim)


def test_reading_an_input_or_adding_a_file_beside_it_is_no_change(cli, tmp_path, changing):
    (victim,), _ = MAKERS["table"](tmp_path / "in", None)
    done = changing(victim, lambda path: path.with_name("copy.csv").write_bytes(path.read_bytes()))
    assert cli("convert", "table", victim, *OUTPUT, "--json").json["rows"] == 20
    assert done
