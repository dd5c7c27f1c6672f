"""A set as the viewer holds it: its rows, how they are drawn, and the search for those of one page."""

from __future__ import annotations

import time
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from mrtool.checks.findings import Finding
from mrtool.dataset.sets import ShardSet
from mrtool.inspection.api import Checks
from mrtool.inspection.browsing import SetRows, Tour
from mrtool.inspection.page.cards import Cards
from mrtool.inspection.page.gallery import Gallery
from mrtool.inspection.page.samples import cards_for, decoder_at_hand, subjects_of
from mrtool.inspection.report import Report
from mrtool.selection.id_fields import IdDecoder
from mrtool.selection.selector import Selector
from mrtool.selection.subjects import Subjects
from mrtool.viewer.addresses import Address
from mrtool.viewer.inspections import Inspection, Tallies
from mrtool.viewer.marks import Marks

_SAMPLE_SECONDS, _ROWS_JUDGED = 0.08, 8


@dataclass
class Search:
    """A walk along a tour for the rows that a selector chooses. Any request can take it up at its `place`."""

    rows: SetRows
    tour: Tour
    selector: Selector
    place: int
    """The bound between the places that were passed and the rest."""
    is_backwards: bool
    unreadable: int = 0
    """The rows that were passed over because they could not be tested."""

    @property
    def places_left(self) -> range:
        return range(self.place - 1, -1, -1) if self.is_backwards else range(self.place, self.tour.count)

    @property
    def bound(self) -> int:
        """The place as an address has it. In a list that is a row's number, which stays right if marks change."""
        listed = self.tour.listed
        if listed is None or self.tour.seed is not None:
            return self.place
        return int(listed[self.place]) if self.place < len(listed) else self.rows.count

    def hits(self, deadline: float) -> Iterator[int]:
        """The numbers of the chosen rows, until the time is up. It always gets a little further."""
        for place, number in self._steps():
            self.place = place if self.is_backwards else place + 1
            if number is not None:
                yield number
            if time.monotonic() > deadline:
                return

    def _steps(self) -> Iterator[tuple[int, int | None]]:
        """Each place that is reached, with the number of its row if that is chosen."""
        if self.selector.takes_all:
            yield from ((at, int(self.tour.numbers(at, at + 1)[0])) for at in self.places_left)
            return
        for places, numbers, batch in self.rows.visits(self.tour, self.places_left, self.selector.needs):
            if batch is None:
                self.unreadable += 1
            else:
                for at in self.selector.chosen(batch, numbers).tolist():
                    yield places[at], int(numbers[at])
            yield places[-1], None


@dataclass
class ShownSet:
    """Each part is made when a page first needs it. `rows` raises if no header can be read."""

    found: ShardSet
    checks: Checks
    marks_file: Path | None
    is_alone: bool
    inspection: Inspection | None = field(default=None, init=False)

    @cached_property
    def rows(self) -> SetRows:
        return SetRows(self.found)

    @cached_property
    def subjects(self) -> Subjects:
        return subjects_of(self.rows, self.checks.schema.contract if self.checks.schema else None)

    @cached_property
    def decoder(self) -> IdDecoder | None:
        return decoder_at_hand(self.subjects, self.checks.tokenizer)

    @cached_property
    def cards(self) -> Cards:
        return cards_for(self.subjects, self.rows.spread(_ROWS_JUDGED).values(), self.decoder)

    @cached_property
    def marks(self) -> Marks:
        return Marks(self.found, self.rows.shards, self.marks_file, is_alone=self.is_alone)

    @property
    def page_rows(self) -> int:
        return 60 if isinstance(self.cards, Gallery) and self.cards.kind == "grid" else 24

    @property
    def report(self) -> Report | None:
        outcome = self.inspection and self.inspection.outcome
        return outcome if isinstance(outcome, Report) else None

    @property
    def tallies(self) -> Tallies:
        """Those of all rows once the inspection is done, and until then those of a random sample."""
        if self.report and self.inspection and self.inspection.tallies:
            return self.inspection.tallies
        return self._sampled

    def rows_of(self, finding: Finding) -> list[int]:
        starts = self.rows.first_rows
        return sorted({starts[shard] + row for shard, row in finding.places if shard in starts})

    def search(self, address: Address) -> Search:
        listed = self.marks.rows() if address.marked else None
        if address.finding is not None:
            findings = self.report.findings[address.finding :][:1] if self.report else ()
            listed = [row for finding in findings for row in self.rows_of(finding)]
        if listed is None:
            tour = Tour(self.rows.count, address.shuffle)
        else:
            tour = Tour(len(listed), address.shuffle, np.array(listed, np.int64))
        selector = Selector(self.subjects, address.where, address.find, self.decoder)
        place = (address.at or 0) if address.before is None else address.before
        if listed is not None and address.shuffle is None:
            place = bisect_left(listed, place)
        return Search(self.rows, tour, selector, min(place, tour.count), address.before is not None)

    def close(self) -> None:
        if "rows" in vars(self):
            self.rows.close()

    @cached_property
    def _sampled(self) -> Tallies:
        tallies, count = Tallies(self.subjects), self.rows.count
        deadline = time.monotonic() + _SAMPLE_SECONDS
        for visit in self.rows.visits(Tour(count, seed=0), range(count), tallies.needs):
            if visit.batch is not None:
                tallies.add(visit.batch)
            if time.monotonic() > deadline:
                break
        return tallies
