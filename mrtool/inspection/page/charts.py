"""Charts made of plain elements, which scale with the page and need no script."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from mrtool.inspection.page.markup import Html, shortened, tag, worded
from mrtool.inspection.spread import Summary


def bars(
    amounts: Mapping[str, int], describe: Callable[[int], str], link: Callable[[str], str] | None = None
) -> Html:
    """A labelled bar for each amount. `link` gives the address that a name leads to."""
    longest = max(max(amounts.values()), 1)
    rows = (
        tag(
            "a",
            tag("span", shortened(name, 40), class_="name"),
            tag("span", tag("i", style=f"width:{amount / longest:.2%}"), class_="track"),
            tag("span", describe(amount), class_="amount"),
            href=link and link(name),
        )
        for name, amount in amounts.items()
    )
    return tag("div", rows, class_="bars")


def histogram(title: str, summary: Summary, link: Callable[[int, int], str] | None = None) -> Html:
    """`link` gives the address that a bar leads to, from its first and last number."""
    tallest = max(count for _, _, count in summary.histogram)
    columns = (
        tag(
            "a",
            tag("i", style=f"height:{max(count / tallest, 0.02) if count else 0:.2%}"),
            title=f"{first:,}{f'–{last:,}' if last > first else ''}: {count:,} {worded('rows', '行')}",
            href=link(first, last) if link and count else None,
        )
        for first, last, count in summary.histogram
    )
    middle = worded(
        f"median {summary.median:,}; tallest bar {tallest:,} rows",
        f"中位数 {summary.median:,}；最高 {tallest:,} 行",
    )
    return tag(
        "figure",
        tag("figcaption", title),
        tag("div", columns, class_="histogram"),
        tag(
            "div",
            (tag("span", tick) for tick in (f"{summary.min:,}", middle, f"{summary.max:,}")),
            class_="axis",
        ),
    )
