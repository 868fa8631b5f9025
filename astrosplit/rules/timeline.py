"""The ordered values of all rows, and the sides that edges cut them into."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from astrosplit.columns.clock import SECOND, show_date
from astrosplit.columns.dataset import stacked
from astrosplit.columns.times import Times
from astrosplit.errors import DataError, RequestError, listing
from astrosplit.kernels.arrays import Array
from astrosplit.kernels.threads import blocks, in_parallel
from astrosplit.rules.edges import edge_value, is_plain_number, span_value
from astrosplit.rules.sides import CODES, GAP, NO_KEY, SPANS_CUT, TRAIN

PAUSE_DAYS = 0.4  # a longer pause is taken for daytime
_NEARBY = 0.25  # how far to look for one, as a part of the smallest share


@dataclass(frozen=True)
class Timeline:
    starts: Sequence[Times]  # of each part
    ends: Sequence[Times]  # empty if rows are instants
    descending: bool

    @property
    def dated(self) -> bool:
        return any(times.clock.origin is not None for times in self.starts)

    def comparable(self) -> Array:
        """All rows' values on one scale: MJD if they are dates."""
        return stacked([t.mjd("Comparing inputs") if self.dated else t.values for t in self.starts])

    def sides(self, edges: Mapping[int, str], gap: str | None) -> Array:
        """Each row's code. `edges` has where each side starts, from the least held-out."""
        texts = [*edges.values(), *([gap] if gap and gap != "0" else [])]
        clocks = {(t.clock.origin, t.clock.step): t.clock.name for t in self.starts}
        if len(clocks) > 1 and any(map(is_plain_number, texts)):
            raise RequestError(
                f"The inputs count time differently ({listing(clocks.values())}), "
                "so a bare number could mean either.",
                "Give cuts as dates or as 'MJD 60200', and the gap with a unit.",
            )
        return stacked([self._sides_of_part(i, edges, gap) for i in range(len(self.starts))])

    def before(self, edge: str, *spans: str | None) -> Array:
        """A mask of the rows that start before `edge`, by more than the sum of `spans`."""
        sign, masks = -1 if self.descending else 1, []
        for times in self.starts:
            limit = sign * edge_value(times, edge) - sum(span_value(times, s) for s in spans)
            masks.append(sign * times.values < limit)
        return stacked(masks)

    def edges_near(self, levels: Sequence[float], among: Array | None = None) -> list[str]:
        """Edges that have about these ascending shares of the rows before them.

        Equal values stay together. So do nights, known by the longitude or else by the pauses.
        """
        dated = self.dated
        by_night = dated and all(t.longitude is not None or t.whole_dates for t in self.starts)
        values = (
            stacked([t.count_periods(1) for t in self.starts]) if by_night else self.comparable()
        )
        values = np.sort(values if among is None else values[among])
        values = values[: np.searchsorted(values, np.nan)]
        values = values[::-1] if self.descending else values
        places = np.flatnonzero(values[1:] != values[:-1]) + 1
        if len(places) < len(levels):
            raise DataError(
                f"{self.starts[0].field.name!r} holds {len(places) + (len(values) > 0)} distinct "
                f"{'nights' if by_night else 'values'}, too few for {len(levels) + 1} parts.",
                "Ask for fewer parts, or use another column.",
            )

        reach = _NEARBY * len(values) * np.diff([0, *levels, 1]).min()
        edges, first = [], 0
        for i, level in enumerate(levels):
            target, last = level * len(values), len(places) - (len(levels) - 1 - i)
            low, high = np.searchsorted(places, [target - reach, target + reach])
            near = np.arange(np.clip(low - 1, first, last - 1), np.clip(high + 1, first + 1, last))
            misses = np.abs(places[near] - target)
            pauses = np.abs(values[places[near]] - values[places[near] - 1]) > PAUSE_DAYS
            if dated and (pauses := pauses & (misses <= reach)).any():
                misses = np.where(pauses, misses, np.inf)
            first = int(near[misses.argmin()]) + 1
            before, after = values[places[first - 1] - 1 : places[first - 1] + 1].tolist()
            if self.ends and dated:  # leave the row before room to end
                before = max(before, after - 4 * SECOND)
            edges.append(_edge_text(before, after, dated, by_night and not self.descending))
        return edges

    def describe(self, edges: Mapping[int, str]) -> list[str]:
        times, word = self.starts[0], "up to" if self.descending else "from"
        return [
            f"The {CODES[side]} side has {times.field.name} {word} "
            f"{times.show(edge_value(times, edge))}."
            for side, edge in edges.items()
        ]

    def empty_side(self, side: int, edges: Mapping[int, str], gap: str | None) -> DataError:
        times = self.starts[0]
        cuts = " and ".join(times.show(edge_value(times, edge)) for edge in edges.values())
        spans = listing(dict.fromkeys(times.show_span() for times in self.starts), 3)
        return DataError(
            f"A cut at {cuts}{f', with a gap of {gap},' if gap else ''} leaves no {CODES[side]} "
            f"rows: {times.field.name!r} runs from {spans}.",
            f"Cut inside that range. A number is read in the column's terms ({times.clock.name}).",
        )

    def _sides_of_part(self, i: int, edges: Mapping[int, str], gap: str | None) -> Array:
        times, sign = self.starts[i], -1 if self.descending else 1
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


def _edge_text(before: float, after: float, dated: bool, by_night: bool) -> str:
    """An edge between two values, which survives the rounding of a change of clock."""
    middle = (before + after) / 2
    if by_night:
        return show_date(after)
    if dated:
        return (
            show_date(middle, "us")
            if abs(after - before) < 1e-4
            else show_date(round(middle * 86_400) / 86_400, "us")
        )
    return repr(middle if np.isfinite(middle) and middle != before else after)
