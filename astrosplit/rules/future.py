"""Where to cut so that given shares of the rows lie before the cuts."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from astrosplit._core.errors import DataError
from astrosplit.columns.clock import SECOND, show_date
from astrosplit.kernels.arrays import Array
from astrosplit.kernels.threads import blocks, in_parallel

PAUSE_DAYS = 0.4  # a longer pause is taken for daytime
_SAMPLE = 20_000
_NEARBY = 0.25  # how far to look for one, as a part of the smallest share


class Order(NamedTuple):
    """What kind of values are cut."""

    name: str
    dated: bool
    by_night: bool
    has_ends: bool


class Runs(NamedTuple):
    """Ascending values, in runs between which an edge may fall."""

    lows: Array
    highs: Array
    before: Array  # the rows before each run, and last the total

    @classmethod
    def of(cls, values: Array) -> Runs:
        """A run for each distinct value but NaN."""
        values = np.sort(values)
        values = values[: np.searchsorted(values, np.nan)]
        firsts = np.flatnonzero(np.append(len(values) > 0, values[1:] != values[:-1]))
        distinct = values[firsts]
        return cls(distinct, distinct, np.append(firsts, len(values)))

    @classmethod
    def near(cls, values: Array, levels: Sequence[float], descending: bool) -> Runs:
        """The same near these shares of the values, and one run each for all below and above."""
        reach = _reach(levels)
        ends = np.array([levels[0] - reach, levels[-1] + reach])
        ends = 1 - ends[::-1] if descending else ends
        some = values[:: len(values) // _SAMPLE + 1]
        if len(some) == len(values) or np.isnan(some).all():
            return cls.of(values)
        low, high = np.nanquantile(some, np.add(ends, [-0.02, 0.02]).clip(0, 1), method="nearest")
        parts = in_parallel(lambda block: _cut_at(values[block], low, high), blocks(len(values)))
        below, middle, above = zip(*parts, strict=True)
        own = cls.of(np.concatenate(middle))
        before = np.concatenate(
            [[0], sum(below) + own.before, [sum(below) + own.before[-1] + sum(above)]]
        )
        wanted = ends * before[-1]
        if (
            len(own.lows) < len(levels) + 4
            or not 0 < before[2] < wanted[0] < wanted[1] < before[-3]
            or not sum(below) * sum(above)
        ):
            return cls.of(values)
        # No edge can fall beside the outer runs, so their ends need not be known.
        lows = np.concatenate([own.lows[:1], own.lows, own.lows[-1:]])
        return cls(lows, lows, before)

    def reversed(self) -> Runs:
        return Runs(self.highs[::-1], self.lows[::-1], self.before[-1] - self.before[::-1])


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
    reach = total * _reach(levels)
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
        edges.append(_edge_text(earlier, later, order.dated, order.by_night and not descending))
    return edges


def _reach(levels: Sequence[float]) -> float:
    return float(_NEARBY * np.diff([0, *levels, 1]).min())


def _cut_at(values: Array, low: float, high: float) -> tuple[int, Array, int]:
    """How many lie below, those between, and how many above."""
    middle = values.compress((values >= low) & (values <= high))
    return int(np.count_nonzero(values < low)), middle, int(np.count_nonzero(values > high))


def _edge_text(before: float, after: float, dated: bool, by_night: bool) -> str:
    """An edge between two values, which survives the rounding of a change of clock."""
    middle = (before + after) / 2
    if by_night:
        return show_date(after)
    if dated:
        close = abs(after - before) < 1e-4
        return show_date(middle if close else round(middle * 86_400) / 86_400, "us")
    return repr(middle if np.isfinite(middle) and middle != before else after)
