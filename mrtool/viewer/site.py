"""What the viewer answers to each request, apart from HTTP."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from contextlib import suppress
from typing import Any
from urllib.parse import parse_qs

from mrtool.errors import FormatError, UsageError
from mrtool.viewer import pages
from mrtool.viewer.addresses import Address, whole
from mrtool.viewer.inspections import Inspection, Tallies
from mrtool.viewer.shown_set import ShownSet

# A small set is inspected in this time, and its first page is then complete.
_FEW_ROWS, _PATIENCE_SECONDS = 20_000, 0.15


class Site:
    """Requests take turns, and only one set is inspected at a time, which bounds the memory."""

    def __init__(self, sets: Sequence[ShownSet]) -> None:
        self._sets, self._turn = sets, threading.Lock()
        self._running: ShownSet | None = None

    def get(self, route: str, query: str) -> str | dict[str, Any] | None:
        """A page, or JSON for the script, or None if there is no such route."""
        address = Address.parse(query)
        if not route and address.set is None and len(self._sets) > 1:
            return pages.sets_page(self._sets)
        shown = self._set_at(address)
        if route == "summary" or not (route or address.row is not None):
            self._inspect(shown, is_urgent=not route)
        with self._turn:
            if route == "rows":
                return pages.more_rows(shown, address, whole(parse_qs(query).get("most", ["1"])[-1]))
            if route == "summary":
                return pages.summary(shown, address)
            if route == "preview":
                return pages.preview(shown, address)
            if route:
                return None
            if address.row is None:
                return pages.set_page(shown, address)
            return pages.row_page(shown, address, address.row)

    def mark(self, query: str, form: str) -> dict[str, Any]:
        shown, given = self._set_at(Address.parse(query)), parse_qs(form)
        rows = list(map(whole, given.get("row", ())))
        with self._turn:
            if max(rows, default=0) >= shown.rows.count:
                raise UsageError(f"The set has no row {max(rows, default=0):,}.")
            shown.marks.change(rows, are_marked=given.get("marked") == ["true"])
            return {"html": pages.marks_text(shown)}

    def close(self) -> None:
        running = self._running and self._running.inspection
        if running:
            running.is_cancelled = True
            running.join()
        with self._turn:
            for shown in self._sets:
                shown.close()

    def _set_at(self, address: Address) -> ShownSet:
        if (address.set or 0) >= len(self._sets):
            raise UsageError(f"There is no set {address.set}.")
        return self._sets[address.set or 0]

    def _inspect(self, shown: ShownSet, *, is_urgent: bool) -> None:
        """A page that is opened takes the inspection from another set. One that only asks for news waits."""
        with self._turn:
            other = self._running
            if shown is other or (shown.inspection and shown.inspection.outcome):
                return
            if other and other.inspection:
                if not (is_urgent or other.inspection.outcome):
                    return
                other.inspection.is_cancelled = True
                other.close()
            tallies = None
            with suppress(FormatError):
                tallies = Tallies(shown.subjects)
            inspection = shown.inspection = Inspection(shown.found, shown.checks, tallies, self._turn)
            self._running = shown
            inspection.start()
        if shown.found.rows <= _FEW_ROWS:
            inspection.join(_PATIENCE_SECONDS)
