"""The pages of the viewer, and the parts of them that its script asks for."""

from __future__ import annotations

import base64
import hashlib
import random
import time
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

from mrtool._util.display import counted, listed
from mrtool.errors import FormatError, MrtoolError, UsageError
from mrtool.inspection.page import markup
from mrtool.inspection.page.cards import Cards
from mrtool.inspection.page.markup import Content, Html, asset, joined, row_name, tag, worded
from mrtool.selection.id_fields import id_fields
from mrtool.selection.subjects import CLASSES, ROW, Subjects
from mrtool.viewer.addresses import Address
from mrtool.viewer.shown_set import Search, ShownSet
from mrtool.viewer.sidebar import findings, sidebar

_STYLE = Html(asset(markup.__file__, "style.css") + asset(__file__, "viewer.css"))
_SCRIPT = asset(__file__, "viewer.js")
_SCRIPT_HASH = base64.b64encode(hashlib.sha256(_SCRIPT.encode()).digest()).decode()
POLICY = (
    f"default-src 'none'; script-src 'sha256-{_SCRIPT_HASH}'; style-src 'unsafe-inline'; img-src data:; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
"""Should some text ever slip through unescaped, the browser still runs only our script, and fetches nothing."""
_SLICE_SECONDS = 0.25
_PREVIEW_ROWS = 4


def document(title: str, *body: Content) -> str:
    head = [
        tag("meta", charset="utf-8"),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("link", rel="icon", href="data:,"),
        tag("title", f"{title} · mrtool"),
        tag("style", _STYLE),
    ]
    lost = worded("mrtool view has stopped. Start it again.", "mrtool view 已停止，请重新启动。")
    alert = tag("p", id="alert", role="alert", hidden="", data_lost=lost)
    page = tag(
        "html",
        tag("head", head),
        tag("body", alert, body, tag("script", _SCRIPT)),
        lang=worded("en", "zh-CN"),
    )
    return f"<!doctype html>{page}"


def error_page(message: str) -> str:
    return document(message, tag("p", message, class_="unsound"), tag("a", worded("Back", "返回"), href="./"))


def sets_page(sets: Sequence[ShownSet]) -> str:
    """The script fills in the rows of each set as it comes into sight."""
    panels = []
    for place, shown in enumerate(sets):
        link = tag("a", str(shown.found.path), href=Address(place))
        preview = tag("div", data_preview=Address(place))
        panels.append(tag("section", tag("h2", link), tag("p", _size(shown), class_="quiet"), preview))
    title = worded(counted(len(sets), "set"), f"{len(sets):,} 个数据集")
    return document(title, tag("h1", title), tag("div", panels, class_="sets"))


def preview(shown: ShownSet, address: Address) -> dict[str, Any]:
    try:
        rows = shown.rows.spread(_PREVIEW_ROWS)
        cards = [shown.cards.card(n, row, _row_link(n, address)) for n, row in rows.items()]
        return {"html": joined(shown.cards.frame(cards))}
    except MrtoolError as error:
        return {"html": tag("p", str(error), class_="unsound")}
    finally:
        shown.close()


def set_page(shown: ShownSet, address: Address) -> str:
    try:
        cards = shown.cards
    except FormatError as error:
        content: Content = tag("p", str(error), class_="unsound")
    else:
        content = [
            _toolbar(shown, address),
            _tokenizer_hint(shown, cards),
            _rows(shown, address),
            _marks_bar(shown),
        ]
    beside = summary(shown, address)
    overview = tag("div", beside["html"], id="summary", data_pending=None if beside["done"] else "")
    aside = tag("details", tag("summary", worded("Overview", "概览")), overview, id="overview", open="")
    return document(
        shown.found.path.name,
        _heading(shown, address),
        tag("div", aside, tag("main", content), class_="columns"),
    )


def summary(shown: ShownSet, address: Address) -> dict[str, Any]:
    is_done = bool(shown.inspection and shown.inspection.outcome)
    try:
        return {"html": joined(sidebar(shown, address)), "done": is_done}
    except FormatError:
        return {"html": joined(findings(shown, Address(address.set))), "done": is_done}


def more_rows(shown: ShownSet, address: Address, most: int) -> dict[str, Any]:
    """Up to `most` rows from a place on, as far as they are found in a moment, and how the search stands."""
    search, marked = shown.search(address), set(shown.marks.rows())
    cards = [
        shown.cards.card(number, shown.rows.row(number), _handle(number, number in marked, address))
        for number in islice(search.hits(time.monotonic() + _SLICE_SECONDS), min(most, shown.page_rows))
    ]
    return {
        "html": joined(cards[::-1] if search.is_backwards else cards),
        "wanted": most - len(cards) if search.places_left else 0,
        "onward": _onward(search, address),
        "status": _status(search, address),
        "unreadable": search.unreadable,
    }


def row_page(shown: ShownSet, address: Address, number: int) -> str:
    if number >= shown.rows.count:
        raise UsageError(_no_such_row(number, shown))
    row, home = shown.rows.row(number), Address(address.set)
    steps = [
        _button(worded("← Previous", "← 上一行"), home.but(row=number - 1) if number else None, "previous"),
        _button(
            worded("Next →", "下一行 →"),
            home.but(row=number + 1) if number + 1 < shown.rows.count else None,
            "next",
        ),
        _button(worded("Rows from here", "从此行开始浏览"), home.but(at=number), "from-here"),
    ]
    title = tag("h2", _handle(number, number in shown.marks.rows(), address))
    content = tag("p", str(row), class_="unsound") if isinstance(row, FormatError) else shown.cards.whole(row)
    main = tag("main", tag("nav", title, steps, data_row=number), content, _marks_bar(shown))
    return document(f"{row_name(number)} · {shown.found.path.name}", _heading(shown, address), main)


def marks_text(shown: ShownSet) -> Html:
    count = len(shown.marks.rows())
    if not count:
        keys = worded(
            "Keys: arrows move, X marks, A marks the page, Enter opens, N and P turn pages, / searches.",
            "按键：方向键移动，X 标记，A 标记整页，Enter 打开，N 和 P 翻页，/ 搜索。",
        )
        return tag("span", keys, class_="quiet")
    words = worded(
        f"{counted(count, 'row')} marked. For a set without them: ",
        f"已标记 {count:,} 行。生成不含这些行的数据集：",
    )
    return joined([words, tag("code", shown.marks.command)])


def _size(shown: ShownSet) -> str:
    header, shards, rows = shown.found.header, len(shown.found.shards), shown.found.rows
    fields = header.schema_entry.get("schema") if header else None
    size = worded(f"{counted(rows, 'row')} in {counted(shards, 'shard')}", f"{rows:,} 行，{shards:,} 个分片")
    return f"{size} · {listed(fields)}" if isinstance(fields, dict) else size


def _heading(shown: ShownSet, address: Address) -> Html:
    up = None if shown.is_alone else [tag("a", worded("All sets", "全部数据集"), href="./"), " / "]
    name = tag("a", str(shown.found.path), href=Address(address.set))
    return tag("header", tag("h1", up, name), tag("p", _size(shown), class_="quiet"))


def _toolbar(shown: ShownSet, address: Address) -> Content:
    example = _example(shown.subjects)
    boxes = [_box("where", worded(f"Test, like {example}", f"条件，如 {example}"), None)]
    if shown.decoder or shown.cards.text_fields:
        boxes.append(_box("find", worded("Search the text", "搜索文本"), address.find))
    is_shuffled = address.shuffle is not None
    tools = [
        _form(address.but(find=None), boxes, worded("Filter", "筛选"), "filter"),
        _form(Address(address.set), _box("at", worded("Row", "行号"), None), worded("Go", "跳转"), "jump"),
        _button(
            worded("Shuffle", "打乱"), address.but(shuffle=random.SystemRandom().randrange(10**6)), "shuffle"
        ),
        _button(worded("Marked", "已标记"), Address(address.set, marked=1), "marked"),
    ]
    chips = [
        (test, address.but(where=tuple(t for t in address.where if t != test))) for test in address.where
    ]
    others = {
        "find": f"“{address.find}”" if address.find else None,
        "marked": worded("marked", "已标记") if address.marked else None,
        "finding": None if address.finding is None else worded("rows of a finding", "检查发现的行"),
        "shuffle": worded("shuffled", "已打乱") if is_shuffled else None,
    }
    chips += [(text, address.but(**{name: None})) for name, text in others.items() if text]
    links = (tag("a", text, " ×", href=without, class_="chip") for text, without in chips)
    return [tag("nav", tools), tag("nav", links) if chips else None]


def _example(subjects: Subjects) -> str:
    if CLASSES in subjects.derived:
        return f"{CLASSES}={next(iter(subjects.roles.class_names), 1)}"
    return f"{next(iter(subjects.derived), ROW)}>100"


def _form(kept: Address, boxes: Content, action: str, name: str) -> Html:
    hidden = (tag("input", type="hidden", name=key, value=value) for key, value in kept.pairs)
    return tag("form", hidden, boxes, tag("button", action), id=name)


def _box(name: str, hint: str, value: str | None) -> Html:
    return tag("input", type="search", name=name, value=value, placeholder=hint, aria_label=hint)


def _button(text: str, address: Address | str | None, name: str) -> Html:
    return tag("a", text, href=address, id=name, class_="button")


def _tokenizer_hint(shown: ShownSet, cards: Cards) -> Html | None:
    hint = worded(
        "To read the ids as text, start with --tokenizer.",
        "要把词元 id 显示为文本，请加上 --tokenizer 启动。",
    )
    return tag("p", hint, class_="quiet") if type(cards) is Cards and id_fields(shown.subjects) else None


def _rows(shown: ShownSet, address: Address) -> Iterator[Content]:
    try:
        first = more_rows(shown, address, shown.page_rows)
    except UsageError as error:
        yield tag("p", str(error), class_="unsound")
        return
    is_backwards = address.before is not None
    if is_backwards:
        previous, following = first["onward"], address.but(at=address.before)
    else:
        previous, following = address.but(before=address.at) if address.at else None, first["onward"]
    unreadable = worded("Unreadable rows that were passed over: ", "已跳过无法读取的行：")
    yield tag(
        "nav",
        _button(worded("← Previous", "← 上一页"), previous, "previous"),
        _button(worded("Next →", "下一页 →"), following, "next"),
        tag("button", worded("Stop", "停止"), id="stop", hidden=""),
        tag("span", first["status"], id="status", role="status", class_="quiet"),
        tag(
            "span",
            unreadable,
            tag("b", str(first["unreadable"])),
            id="unreadable",
            hidden="",
            class_="unsound",
        ),
        id="pager",
        data_wanted=first["wanted"],
        data_onward="previous" if is_backwards else "next",
    )
    yield shown.cards.frame(first["html"])
    yield tag("p", worded("No more rows.", "没有更多的行。"), id="empty", hidden="", class_="lead")


def _onward(search: Search, address: Address) -> str | None:
    if not search.places_left:
        return None
    return str(address.but(before=search.bound) if search.is_backwards else address.but(at=search.bound))


def _status(search: Search, address: Address) -> str:
    start, count = address.before if search.is_backwards else address.at, search.tour.count
    if not search.selector.takes_all:
        return worded(f"Searched to {search.place:,} of {count:,}", f"已搜索到 {search.place:,} / {count:,}")
    if search.tour.listed is None and (start or 0) > count:
        return worded(f"There are only {count:,} rows.", f"只有 {count:,} 行。")
    return f"{search.place:,} / {count:,}"


def _no_such_row(number: int, shown: ShownSet) -> str:
    return worded(
        f"There is no row {number:,} among {shown.rows.count:,}.",
        f"共 {shown.rows.count:,} 行，没有第 {number:,} 行。",
    )


def _row_link(number: int, address: Address) -> Html:
    return tag("a", row_name(number), href=Address(address.set, row=number), class_="open")


def _handle(number: int, is_marked: bool, address: Address) -> Html:
    name = worded(f"Mark row {number:,}", f"标记第 {number:,} 行")
    box = tag(
        "input",
        type="checkbox",
        checked="" if is_marked else None,
        aria_label=name,
        title=name,
        autocomplete="off",
    )
    return tag("span", box, _row_link(number, address), class_="handle")


def _marks_bar(shown: ShownSet) -> Html:
    return tag("footer", marks_text(shown), id="marks")
