"""The ordered values of all rows, and the sides that edges cut them into."""

from __future__ import annotations

import datetime
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from astrosplit._core.errors import DataError, RequestError, listing
from astrosplit.columns.angles import amount_text, split_amount
from astrosplit.columns.clock import (
    CLOCKS,
    SECOND,
    Clock,
    days_in,
    parse_duration,
    scale_in,
    show_date,
)
from astrosplit.columns.dataset import stacked
from astrosplit.columns.dates import parse_dates
from astrosplit.columns.times import Times
from astrosplit.io.table import is_instance
from astrosplit.kernels.arrays import Array
from astrosplit.kernels.text import Text
from astrosplit.kernels.threads import blocks, in_parallel
from astrosplit.parallel.reductions import Runs
from astrosplit.rules.sides import CODES, GAP, NO_KEY, SPANS_CUT, TRAIN

PAUSE_DAYS = 0.4  # a longer pause is taken for daytime
_NEARBY = 0.25  # how far to look for one, as a part of the smallest share
_NAMED_NUMBER = re.compile(rf"({'|'.join(CLOCKS)}) ?([+-]?[\d.]+(?:e[+-]?\d+)?)( [a-z]+)?", re.I)


class Order(NamedTuple):
    """What kind of values are cut."""

    name: str
    dated: bool
    by_night: bool
    has_ends: bool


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

    def describe(self, edges: Mapping[int, str]) -> list[str]:
        word = "up to" if self.descending else "from"
        return [
            f"The {CODES[side]} side has {times.field.name} {word} "
            f"{times.show(edge_value(times, edge))}."
            for times in self.filled[:1]
            for side, edge in edges.items()
        ]

    def empty_side(
        self, side: int, edges: Mapping[int, str], gap: str | None, spans: Mapping[Clock, Any]
    ) -> DataError | None:
        """`spans` has the extremes of all partitions. None if this one has no values."""
        for times in self.filled[:1]:
            cuts = " and ".join(times.show(edge_value(times, edge)) for edge in edges.values())
            span = " to ".join(map(times.show, spans[times.clock]))
            return DataError(
                f"A cut at {cuts}{f', with a gap of {gap},' if gap else ''} leaves no "
                f"{CODES[side]} rows: {times.field.name!r} runs from {span}.",
                "Cut inside that range. "
                f"A number is read in the column's terms ({times.clock.name}).",
            )
        return None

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


def is_plain_number(text: str) -> bool:
    amount = split_amount(text)
    return amount is not None and not amount[1]


def edge_value(times: Times, text: str) -> float:
    """From a number, a date, or a number with its clock such as `MJD 60200`."""
    if is_plain_number(text):
        return _as_stored(times, float(text))
    if (named := _NAMED_NUMBER.fullmatch(text)) and is_plain_number(named[2]):
        times.require_origin(f"A cut at {text}")
        clock = CLOCKS[named[1].lower()]
        clock = replace(clock, scale=scale_in(named[3] or "") or clock.scale)
        if replace(clock, name=times.clock.name) == times.clock:
            return float(named[2])
        return times.clock.from_mjd(float(clock.to_mjd(np.array([float(named[2])]))[0]))
    mjd = float(parse_dates(Text.of([text]))[0][0])
    if not np.isnan(mjd):
        times.require_origin(f"A cut at {text}")
        return times.clock.from_mjd(mjd if ":" in text else mjd + times.noon)
    if (value := _in_unit_of(times, text)) is None:
        raise RequestError(
            f"{text!r} is neither a value of {times.field.name!r} nor a date. "
            f"The column runs from {times.show_span()}.",
            "Give a number, or a date as 2023-09-13 or 2023-09-13T12:00:00.",
        )
    return _as_stored(times, value)


def span_value(times: Times, text: str | None) -> float:
    """From a duration such as `30d`, or a number."""
    if text is None or is_plain_number(text):
        return float(text or 0)
    if times.clock.origin is None and (value := _in_unit_of(times, text)) is not None:
        return value
    days = parse_duration(text, "gap")
    if days and times.clock.step is None:
        times.require_origin(f"A span of {text}")
    return days / (times.clock.step or 1)


def _in_unit_of(times: Times, text: str) -> float | None:
    """A quantity such as `5000K` in the column's unit, if it has one that fits."""
    amount = split_amount(text)
    if amount is None or not times.field.unit or (times.clock.step and days_in(amount[1])):
        return None
    from astropy.units import Unit

    try:
        return float(Unit(amount[1]).to(times.field.unit, float(amount[0])))
    except (ValueError, TypeError):
        return None


def _as_stored(times: Times, value: float) -> float:
    """Rounded as the column was, so that a float32 0.7 is not below 0.7."""
    stored = times.part.column(times.field).values
    if isinstance(stored, Text) or stored.dtype != np.float32 or abs(value) > 1e38:
        return value
    return float(np.float32(value))


def as_text(value: Any) -> str | None:
    """A number, Quantity, date or Time as text that reads back exactly."""
    if value is None:
        return None
    if is_instance(value, "astropy.time", "Time"):
        return f"MJD {float(value.mjd)!r} {value.scale}"
    if isinstance(value, datetime.timedelta):
        return f"{value.total_seconds()!r}s"
    if isinstance(value, np.timedelta64):
        return f"{float(value / np.timedelta64(1, 's'))!r}s"
    if is_instance(value, "astropy.time", "TimeDelta"):
        return f"{float(value.jd)!r}d"
    return value.isoformat() if isinstance(value, datetime.date) else amount_text(value)


def choose_edges(runs: Runs, levels: Sequence[float], order: Order, descending: bool) -> list[str]:
    """Equal values stay together. So do nights, known by the longitude or else by the pauses."""
    firsts, lasts, before = runs.reversed() if descending else runs
    places, total = before[1:-1], before[-1]
    if len(places) < len(levels):
        raise DataError(
            f"{order.name!r} holds {len(firsts)} distinct "
            f"{'nights' if order.by_night else 'values'}, too few for {len(levels) + 1} parts.",
            "Ask for fewer parts, or use another column.",
        )
    reach = total * pause_reach(levels)
    edges, first = [], 0
    for i, level in enumerate(levels):
        target, last = level * total, len(places) - (len(levels) - 1 - i)
        low, high = np.searchsorted(places, [target - reach, target + reach])
        near = np.arange(np.clip(low - 1, first, last - 1), np.clip(high + 1, first + 1, last))
        misses = np.abs(places[near] - target)
        pauses = np.abs(firsts[near + 1] - lasts[near]) > PAUSE_DAYS
        if order.dated and (pauses := pauses & (misses <= reach)).any():
            misses = np.where(pauses, misses, np.inf)
        first = int(near[misses.argmin()]) + 1
        earlier, later = float(lasts[first - 1]), float(firsts[first])
        if order.has_ends and order.dated:  # leave the row before room to end
            earlier = max(earlier, later - 4 * SECOND)
        edges.append(edge_text(earlier, later, order.dated, order.by_night and not descending))
    return edges


def pause_reach(levels: Sequence[float]) -> float:
    """How far from each of these shares an edge may move, to fall in a pause."""
    return float(_NEARBY * np.diff([0, *levels, 1]).min())


def edge_text(before: float, after: float, dated: bool, by_night: bool) -> str:
    """An edge between two values, which survives the rounding of a change of clock."""
    middle = (before + after) / 2
    if by_night:
        return show_date(after)
    if dated:
        close = abs(after - before) < 1e-4
        return show_date(middle if close else round(middle * 86_400) / 86_400, "us")
    return repr(middle if np.isfinite(middle) and middle != before else after)
