"""The range that each side covers, and how far test rows lie from development rows."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from astrosplit.columns.clock import show_date
from astrosplit.columns.dataset import Dataset
from astrosplit.columns.positions import Positions
from astrosplit.kernels.arrays import Array
from astrosplit.kernels.groupwise import range_per_side
from astrosplit.kernels.sky_geometry import nearest_separations, unit_vectors
from astrosplit.rules.sides import SIDES, TEST

Band = tuple[float, float]
Places = Callable[[Array], list[dict[str, object]]]  # the file and row of some rows

MOST_EXAMPLES = 20
MOST_IN_BAND = 1_000_000
_MOST_NEIGHBOURS = 100_000
_MOST_PAIRS = 10**8


@dataclass(frozen=True)
class Coverage:
    """Test rows outside the development range are predicted by extrapolation."""

    name: str
    ranges: dict[str, tuple[float, float]]
    shown: dict[str, str]
    test_rows_outside: int
    examples: list[dict[str, object]]


@dataclass(frozen=True)
class Neighbours:
    """The separation from a test row to its nearest development row."""

    least_arcsec: float
    median_arcsec: float
    test_rows_measured: int
    sample: bool


def measure_coverage(
    data: Dataset, name: str, values: Array, dated: bool, sides: Array
) -> Coverage:
    ranges = range_per_side(values, sides, len(SIDES))
    rows = rows_outside(values, sides, ranges)
    return describe_coverage(name, dated, ranges, len(rows), places(data, rows[:MOST_EXAMPLES]))


def rows_outside(values: Array, sides: Array, ranges: Array) -> Array:
    outside = (values < ranges[:TEST, 0].min()) | (values > ranges[:TEST, 1].max())
    return np.flatnonzero(outside & (sides == TEST))


def describe_coverage(
    name: str, dated: bool, ranges: Array, outside: int, examples: list[dict[str, object]]
) -> Coverage:
    by_side = zip(SIDES, ranges[: TEST + 1].tolist(), strict=False)
    held = {side: tuple(ends) for side, ends in by_side if np.isfinite(ends).all()}
    show = show_date if dated else "{:.6g}".format
    shown = {side: " to ".join(map(show, ends)) for side, ends in held.items()}
    return Coverage(name, held, shown, outside, examples)


def measure_neighbours(positions: Positions, sides: Array) -> Neighbours | None:
    """Exact for a small table. A large one gives a sample: test rows amid a band of Dec."""
    ra, dec = positions
    band = neighbour_band(dec[:: -(-len(dec) // _MOST_NEIGHBOURS)], len(dec))
    rows = rows_in_band(dec, band)
    return neighbours_in_band(ra[rows], dec[rows], sides[rows], band)


def neighbour_band(some_decs: Array, rows: int) -> Band | None:
    """The middle band of Dec that holds enough of so many rows; None if it takes all."""
    stride, placed = -(-rows // _MOST_NEIGHBOURS), some_decs[~np.isnan(some_decs)]
    if stride == 1 or not len(placed):
        return None
    low, high = np.quantile(placed, [0.5 - 0.5 / stride, 0.5 + 0.5 / stride])
    return low, high


def rows_in_band(dec: Array, band: Band | None) -> Array:
    low, high = band or (-90, 90)
    return np.flatnonzero((dec >= low) & (dec <= high))[:MOST_IN_BAND]


def neighbours_in_band(ra: Array, dec: Array, sides: Array, band: Band | None) -> Neighbours | None:
    development, test = np.flatnonzero(sides < TEST), np.flatnonzero(sides == TEST)
    if not (len(development) and len(test)):
        return None
    most = _MOST_PAIRS // len(development)
    if band:  # far from the band's edges, beyond which neighbours are not seen
        central = np.abs(dec[test] - sum(band) / 2).argsort()
        chosen = test[central[: min(most, len(test) // 2 + 1)]]
    else:
        chosen = test[:: -(-len(test) // most)]
    arcsec = 3600 * nearest_separations(
        unit_vectors(ra[chosen], dec[chosen]), unit_vectors(ra[development], dec[development])
    )
    sample = band is not None or len(chosen) < len(test)
    return Neighbours(float(arcsec.min()), float(np.median(arcsec)), len(chosen), sample)


def places(data: Dataset, rows: Array) -> list[dict[str, object]]:
    return [dict(zip(("file", "row"), data.place(row), strict=True)) for row in rows.tolist()]
