"""The ordered values of all rows, and the sides that edges cut them into."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from astrosplit._core.errors import DataError, RequestError, listing
from astrosplit.columns.clock import Clock
from astrosplit.columns.dataset import stacked
from astrosplit.columns.times import Times
from astrosplit.kernels.arrays import Array
from astrosplit.kernels.threads import blocks, in_parallel
from astrosplit.rules.edges import edge_value, is_plain_number, span_value
from astrosplit.rules.future import Order, Runs, choose_edges
from astrosplit.rules.sides import CODES, GAP, NO_KEY, SPANS_CUT, TRAIN


@dataclass(frozen=True)
class Timeline:
    starts: Sequence[Times]  # of each part
    ends: Sequence[Times]  # empty if rows are instants
    descending: bool

    @cached_property
    def filled(self) -> list[Times]:
        return [times for times in self.starts if not times.is_blank]

    @cached_property
    def dated(self) -> bool:
        return any(times.clock.origin is not None for times in self.filled)

    def comparable(self) -> Array:
        """All rows' values on one scale: MJD if they are dates."""
        return stacked([t.mjd("Comparing inputs") if self.dated else t.values for t in self.starts])

    def sides(self, edges: Mapping[int, str], gap: str | None) -> Array:
        """Each row's code. `edges` has where each side starts, from the least held-out."""
        check_clocks((times.clock for times in self.filled), edges, gap)
        return stacked([self._sides_of_part(i, edges, gap) for i in range(len(self.starts))])

    def before(self, edge: str, *spans: str | None) -> Array:
        """A mask of the rows that start before `edge`, by more than the sum of `spans`."""
        sign, masks = -1 if self.descending else 1, []
        for times in self.starts:
            limit = -np.inf
            if not times.is_blank:
                limit = sign * edge_value(times, edge) - sum(span_value(times, s) for s in spans)
            masks.append(sign * times.values < limit)
        return stacked(masks)

    @property
    def order(self) -> Order:
        nightly = all(times.has_nights for times in self.filled)
        return Order(
            self.starts[0].field.name,
            self.dated,
            nightly and (self.dated or not self.filled),
            bool(self.ends),
        )

    def ordered(self, by_night: bool) -> Array:
        """The values between which an edge may fall: nights, or those of `comparable`."""
        return stacked([t.count_periods(1) for t in self.starts]) if by_night else self.comparable()

    def edges_near(self, levels: Sequence[float], among: Array | None = None) -> list[str]:
        """Edges that have about these ascending shares of the rows before them."""
        values = self.ordered(self.order.by_night)
        runs = Runs.near(values if among is None else values[among], levels, self.descending)
        return choose_edges(runs, levels, self.order, self.descending)

    def edges_before(self, levels: Sequence[float], edge: str | None) -> list[str]:
        return self.edges_near(levels, None if edge is None else self.before(edge))

    def describe(self, edges: Mapping[int, str]) -> list[str]:
        word = "up to" if self.descending else "from"
        return [
            f"The {CODES[side]} side has {times.field.name} {word} "
            f"{times.show(edge_value(times, edge))}."
            for times in self.filled[:1]
            for side, edge in edges.items()
        ]

    def empty_side(
        self, side: int, edges: Mapping[int, str], gap: str | None, span: str = ""
    ) -> DataError:
        if not self.filled:
            name = self.starts[0].field.name
            return DataError(
                f"{name!r} holds no values.", "Name a column that does, or check --missing."
            )
        times = self.filled[0]
        cuts = " and ".join(times.show(edge_value(times, edge)) for edge in edges.values())
        spans = span or listing(dict.fromkeys(times.show_span() for times in self.starts), 3)
        return DataError(
            f"A cut at {cuts}{f', with a gap of {gap},' if gap else ''} leaves no {CODES[side]} "
            f"rows: {times.field.name!r} runs from {spans}.",
            f"Cut inside that range. A number is read in the column's terms ({times.clock.name}).",
        )

    def _sides_of_part(self, i: int, edges: Mapping[int, str], gap: str | None) -> Array:
        times, sign = self.starts[i], -1 if self.descending else 1
        if times.is_blank:
            return np.full(len(times.values), NO_KEY, np.uint8)
        cuts = {side: sign * edge_value(times, edge) for side, edge in edges.items()}
        width = span_value(times, gap)
        if (np.diff(list(cuts.values())) <= 0).any():
            raise RequestError(
                f"Validation must start before the test: {' '.join(self.describe(edges))}",
                "Swap the two, or move one.",
            )
        ends = self._ends_in_terms_of(i) if self.ends else None
        codes = np.empty(len(times.values), np.uint8)

        def place(block: slice) -> None:
            start = -times.values[block] if self.descending else times.values[block]
            own = np.full(len(start), TRAIN, np.uint8)
            for side, cut in cuts.items():
                if width:
                    own = _where(start >= cut - width, GAP, own)
                if ends is not None:
                    own = _where((ends[block] > cut - width) & (own != SPANS_CUT), GAP, own)
                    own = _where(ends[block] > cut, SPANS_CUT, own)
                    own = _where(np.isnan(ends[block]), NO_KEY, own)
                own = _where(start >= cut, side, own)
            codes[block] = _where(np.isnan(start), NO_KEY, own)

        in_parallel(place, blocks(len(codes)))
        return codes

    def _ends_in_terms_of(self, i: int) -> Array:
        start, end = self.starts[i], self.ends[i]
        values = end.values
        if None not in (start.clock.origin, end.clock.origin) and start.clock != end.clock:
            values = start.clock.from_mjd(end.mjd("An end time"))
        if (backwards := values < start.values).any():
            raise end.part.refuse(
                end.field,
                backwards,
                f"an end before the start in {start.field.name!r}",
                "Name a column of end times, not of durations.",
            )
        return values


def _where(mask: Array, code: int, codes: Array) -> Array:
    """`np.where` for codes, in arithmetic: it has no branch to mispredict."""
    return codes + mask.view(np.uint8) * (np.uint8(code) - codes)


def check_clocks(clocks: Iterable[Clock], edges: Mapping[int, str], gap: str | None) -> None:
    texts = [*edges.values(), *([gap] if gap and gap != "0" else [])]
    names = {(clock.origin, clock.step): clock.name for clock in clocks}
    if len(names) > 1 and any(map(is_plain_number, texts)):
        raise RequestError(
            f"The inputs count time differently ({listing(names.values())}), "
            "so a bare number could mean either.",
            "Give cuts as dates or as 'MJD 60200', and the gap with a unit.",
        )
