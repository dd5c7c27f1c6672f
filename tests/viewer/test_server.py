"""What the viewer answers, without a browser."""

import html
import json
import re
import signal
import subprocess
import sys
import time
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import pytest

import mrtool
from tests.support.browser import ask
from tests.support.corpus import copy_case
from tests.support.files import sample_rows, snapshot, write_set
from tests.support.needs import PROJECT, need_posix
from tests.support.shell import shell_words

pytestmark = pytest.mark.windows


def numbers_in(text):
    return list(map(int, re.findall(r'data-row="(\d+)"', text)))


def all_rows(url, query):
    """The rows of a view and of all that follow it, as the script fetches them."""
    found = []
    while query:
        answer = json.loads(ask(url, f"rows{query}&most=99")[1])
        found, query = [*found, *numbers_in(answer["html"])], answer["onward"]
    return found


def finished_summary(url, query=""):
    while not (answer := json.loads(ask(url, f"summary{query}")[1]))["done"]:
        time.sleep(0.02)
    return answer["html"]


def links_in(text):
    return list(map(html.unescape, re.findall(r'href="(\?[^"]+)"', text)))


def test_only_its_own_address_is_answered():
    write_set("x.mr")
    Path("secret.txt").write_text("secret")
    with mrtool.view("x.mr", browser=False) as viewer:
        url, port = viewer.url, urlsplit(viewer.url).port
        root = f"http://127.0.0.1:{port}/"
        assert url.startswith(root)
        assert [ask(url, Host=host)[0] for host in (f"localhost:{port}", "127.0.0.1:9")] == [200, 200]
        assert {ask(url, Host=host)[0] for host in ("example.com", "localhost.example.com", "")} == {403}
        assert {
            ask(root, rest)[0] for rest in ("", "x/", "%E4/", "secret.txt", url[len(root) : -2] + "/")
        } == {403}
        assert ask(root, "marks", "marked=true&row=1")[0] == 403
        assert {ask(url, rest)[0] for rest in ("secret.txt", "../secret.txt", "x.mr")} == {404}
        assert {ask(url, rest)[0] for rest in ("?at=x", "?at=-1", "?set=1", "?row=12", "rows?where=a")} == {
            400
        }
        assert ask(url, "marks", "marked=true&row=12")[0] == 400
        with pytest.raises(mrtool.OutputError, match="--port"):
            mrtool.view("x.mr", port=port, browser=False)
    assert sorted(snapshot(Path())) == ["secret.txt", "x.mr", "x.mr.db"]


@pytest.mark.parametrize(
    ("accepted", "language"), [("", "en"), ("zh-TW,en;q=0.8", "zh-CN"), ("de,zh;q=0.5,en;q=0.7", "en")]
)
def test_the_browser_chooses_the_language(accepted, language):
    write_set("x.mr")
    with mrtool.view("x.mr", browser=False) as viewer:
        page = ask(viewer.url, Accept_Language=accepted)[1]
    assert f'lang="{language}"' in page
    assert ("第 3 行" in page) == (language != "en")


def test_each_order_gives_every_chosen_row_once():
    write_set("x.mr", sample_rows(200), shards=7)
    with mrtool.view("x.mr", browser=False) as viewer:
        assert all_rows(viewer.url, "?at=150") == list(range(150, 200))
        shuffled = all_rows(viewer.url, "?shuffle=5")
        assert sorted(shuffled) == list(range(200)) != shuffled
        assert all_rows(viewer.url, "?shuffle=5&where=label%3D1") == [n for n in shuffled if n % 3 == 1]
        assert sorted(all_rows(viewer.url, "?before=100&where=label%3D1")) == list(range(1, 100, 3))


def test_each_bar_and_finding_leads_to_its_rows():
    names = ['a,"b"', " 1", "0", "=c"]
    rows = [{"label": n % 4, "text": "字" * (n // 3), "x": np.nan if n in (5, 70) else 0} for n in range(150)]
    schema = {"label": {"type": "int32"}, "text": {"type": "string"}, "x": {"type": "float32"}}
    write_set("x.mr", rows, schema, shards=3, metadata={"classes": names})
    with mrtool.view("x.mr", browser=False) as viewer:
        finding, *bars = (all_rows(viewer.url, link) for link in links_in(finished_summary(viewer.url)))
    assert finding == [5, 70]
    assert bars[:4] == [list(range(label, 150, 4)) for label in range(4)]
    assert bars[4:] == [list(range(first, first + 6)) for first in range(0, 150, 6)]


def test_a_damaged_row_shows_its_error_and_the_rest_show():
    rows = [{"data": bytes([n]) * 400_000, "label": n} for n in range(12)]
    write_set("x.mr", rows, {"data": {"type": "bytes"}, "label": {"type": "int32"}})
    data = bytearray(Path("x.mr").read_bytes())
    data[data.index(rows[6]["data"])] ^= 1
    Path("x.mr").write_bytes(data)
    with mrtool.view("x.mr", browser=False) as viewer:
        (link,) = (link for link in links_in(finished_summary(viewer.url)) if "finding" in link)
        lost = all_rows(viewer.url, link)
        assert 6 in lost
        assert all_rows(viewer.url, "?at=0") == list(range(12))
        assert [n for n in range(12) if "checksum" in ask(viewer.url, f"?row={n}")[1]] == lost
        assert all_rows(viewer.url, "?where=data.size>0") == [n for n in range(12) if n not in lost]


def test_every_set_of_the_corpus_has_pages(tmp_path):
    for folder in (PROJECT / "tests/corpus").iterdir():
        if (folder / "case.json").exists():
            (tmp_path / folder.name).mkdir()
            copy_case(folder.name, tmp_path / folder.name)
    before = snapshot(tmp_path)
    with mrtool.view(".", browser=False) as viewer:
        sets = links_in(ask(viewer.url)[1])
        assert len(sets) > 10
        for link in sets:
            assert [ask(viewer.url, rest)[0] for rest in (link, f"preview{link}")] == [200, 200], link
            assert re.search("No faults|class=.finding", finished_summary(viewer.url, link)), link
    assert snapshot(tmp_path) == before


def test_marks_outlast_the_viewer_and_their_command_removes_the_rows(cli):
    write_set("a/x.mr", shards=2)
    write_set("b/x.mr", sample_rows(12, 100), shards=2)
    with mrtool.view(".", browser=False) as viewer:
        ask(viewer.url, "marks?set=0", "marked=true&row=9&row=2&row=5")
        ask(viewer.url, "marks?set=0", "marked=false&row=5")
        assert all_rows(viewer.url, "?set=1&marked=1") == []
    (marks,) = Path().glob("*.txt")
    assert marks.read_text() == "2\n9\n"
    with mrtool.view("a", browser=False) as viewer:
        assert (all_rows(viewer.url, "?marked=1"), all_rows(viewer.url, "?marked=1&at=3")) == ([2, 9], [9])
        command = re.search("<code>(mrtool convert.*?)</code>", ask(viewer.url)[1])[1]
    cli(*shell_words(html.unescape(command))[1:])
    assert [row["ids"][1] for row in mrtool.head("mended", 99)] == [0, 1, 3, 4, 5, 6, 7, 8, 10, 11]
    for other in ("b", "mended"):
        assert (
            "another set" in cli("convert", "mindrecord", other, "-o", "y", "--drop-rows", marks, code=1).err
        )


def test_marks_never_replace_another_file(cli):
    write_set("x.mr")
    Path("notes.txt").write_text("my notes")
    for target in ("x.mr", "x.mr.db", "notes.txt", "no/marks.txt"):
        assert Path(target).name in cli("view", "x.mr", "--marks", target, code=1).err


def test_the_command_prints_the_address_opens_it_and_ends_on_ctrl_c(monkeypatch):
    need_posix("signals")
    write_set("x.mr")
    monkeypatch.setenv("PYTHONPATH", str(PROJECT))
    monkeypatch.setenv("BROWSER", "echo opened %s")
    command = [sys.executable, "-m", "mrtool", "view", "x.mr"]

    def allow_ctrl_c():
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, preexec_fn=allow_ctrl_c) as process:
        try:
            url, opened = (process.stdout.readline().strip() for _ in range(2))
            assert opened == f"opened {url}"
            assert numbers_in(ask(url)[1])[:1] == [0]
        finally:
            process.send_signal(signal.SIGINT)
    assert process.returncode == 0
