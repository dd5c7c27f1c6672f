"""Charts made of plain elements, which scale with the page and need no script."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from mrtool.inspection.page.markup import Html, shortened, tag
from mrtool.inspection.spread import Summary


def bars(amounts: Mapping[str, int], describe: Callable[[int], str]) -> Html:
    """A labelled bar for each amount."""
    longest = max(max(amounts.values()), 1)
    rows = (
        (
            tag("span", shortened(name, 40), class_="name"),
            tag("span", tag("i", style=f"width:{amount / longest:.2%}"), class_="track"),
            tag("span", describe(amount), class_="amount"),
        )
        for name, amount in amounts.items()
    )
    return tag("div", rows, class_="bars")


def histogram(title: str, summary: Summary) -> Html:
    tallest = max(count for _, _, count in summary.histogram)
    columns = (
        tag(
            "i",
            style=f"height:{max(count / tallest, 0.01) if count else 0:.2%}",
            title=f"{first:,}{f' to {last:,}' if last > first else ''}: {count:,} rows",
        )
        for first, last, count in summary.histogram
    )
    ticks = (
        f"{summary.min:,}",
        f"median {summary.median:,}; tallest bar {tallest:,} rows",
        f"{summary.max:,}",
    )
    return tag(
        "figure",
        tag("figcaption", title),
        tag("div", columns, class_="histogram"),
        tag("div", (tag("span", tick) for tick in ticks), class_="axis"),
    )
