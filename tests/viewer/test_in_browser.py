"""The viewer in Chromium, used with the mouse and the keys."""

import io
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import mrtool
from mrtool.viewer import pages
from tests.support.browser import browser_tab
from tests.support.files import write_set

MARKUP = '"><script>alert(1)</script><img src=x>'
ROWS = "[...document.querySelectorAll('main [data-row]')].map(card => Number(card.dataset.row))"


@pytest.fixture(scope="module")
def shared_tab(tmp_path_factory):
    with browser_tab(tmp_path_factory.mktemp("profile")) as tab:
        yield tab


@pytest.fixture
def tab(shared_tab):
    shared_tab.open("about:blank")
    shared_tab.events.clear()
    shared_tab.resize(1280, 800)
    yield shared_tab
    assert shared_tab.seen("Runtime.exceptionThrown") == []
    assert [
        entry for entry in shared_tab.seen("Log.entryAdded") if entry["entry"]["source"] == "security"
    ] == []
    asked = [request["request"]["url"] for request in shared_tab.seen("Network.requestWillBeSent")]
    assert all(url.startswith(("http://127.0.0.1:", "data:")) for url in asked)


def rows(tab):
    tab.until("document.getElementById('pager').dataset.wanted == 0")
    return tab.value(ROWS)


def pictures(path, count):
    data = io.BytesIO()
    Image.new("RGB", (32, 32), (255, 0, 255)).save(data, "PNG")
    some = [{"image": data.getvalue(), "label": n % 2} for n in range(count)]
    write_set(
        path,
        some,
        {"image": {"type": "bytes"}, "label": {"type": "int32"}},
        metadata={"classes": ["a", MARKUP]},
    )


def texts(count):
    some = [{"text": f"{MARKUP} Needle" if n % 100 == 7 else "hay " * 50} for n in range(count)]
    write_set("x.mr", some, {"text": {"type": "string"}})


def test_from_a_folder_to_a_class_and_its_pages(tab):
    pictures("a.mr", 2)
    pictures("b.mr", 300)
    with mrtool.view(".", browser=False) as viewer:
        tab.open(viewer.url)
        tab.until("document.images.length == 6")
        with tab.turning():
            tab.click("section + section h2 a")
        tab.until("!document.querySelector('[data-pending]')")
        with tab.turning():
            tab.click(".bars a + a .name")
        assert rows(tab) == list(range(1, 120, 2))
        assert MARKUP in tab.value("document.body.innerText")
        assert tab.value("[document.scripts.length, document.images.length]") == [1, 60]
        pixels = np.asarray(Image.open(io.BytesIO(tab.screenshot())).convert("RGB"))
        assert (pixels == (255, 0, 255)).all(axis=2).mean() > 0.1
        for turn, first in (
            (lambda: tab.press("n"), 121),
            (lambda: tab.call("Page.reload"), 121),
            (lambda: tab.click("#previous"), 1),
        ):
            with tab.turning():
                turn()
            assert rows(tab) == list(range(first, first + 119, 2))
        tab.submit("#jump [name=at]", "298")
        assert rows(tab) == [298, 299]
        tab.submit("#filter [type=search]", "lable=1")
        assert "image, label" in tab.value("document.querySelector('main').innerText")


def test_marking_with_keys_and_mouse(tab):
    pictures("x.mr", 5)
    with mrtool.view("x.mr", browser=False, marks="marks.txt") as viewer:
        tab.open(viewer.url)
        rows(tab)
        tab.press("ArrowRight", "x", "ArrowRight", "x", "x", "ArrowRight", "x")
        tab.click("[data-row='4'] input")
        tab.until("/^3 rows.*--drop-rows/.test(document.querySelector('footer').innerText)")
        assert Path("marks.txt").read_text() == "0\n2\n4\n"
        with tab.turning():
            tab.click("[data-row='3'] img")
        assert "PNG 32×32" in tab.value("document.querySelector('dl').innerText")
        tab.press("x")
        tab.until("/^4 rows/.test(document.querySelector('footer').innerText)")
        tab.open(f"{viewer.url}?marked=1")
        assert rows(tab) == [0, 2, 3, 4]
    tab.press("a")
    tab.until("!document.getElementById('alert').hidden && document.querySelectorAll('.marked').length == 4")


def test_a_search_shows_rows_as_it_goes_and_can_be_stopped(tab, monkeypatch):
    texts(3000)
    monkeypatch.setattr(pages, "_SLICE_SECONDS", 0)
    with mrtool.view("x.mr", browser=False) as viewer:
        tab.open(viewer.url)
        tab.submit("#filter [name=find]", "needle")
        tab.until(f"{ROWS}.length")
        tab.click("#stop")
        found = rows(tab)
        assert 0 < len(found) < 24
        assert found == list(range(7, 100 * len(found), 100))
        monkeypatch.undo()
        with tab.turning():
            tab.click("#next")
        assert rows(tab)[0] == found[-1] + 100
        assert tab.value("[document.scripts.length, document.images.length]") == [1, 0]


@pytest.mark.parametrize("rest", ["", "?row=7"])
def test_nothing_sticks_out_of_a_narrow_window(tab, rest):
    texts(30)
    pictures("y.mr", 30)
    tab.resize(360, 700)
    for name in ("x.mr", "y.mr"):
        with mrtool.view(name, browser=False) as viewer:
            tab.open(viewer.url + rest)
            assert tab.value("document.documentElement.scrollWidth") <= 360
