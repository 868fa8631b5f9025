"""The range that each side covers, and how far test rows lie from development rows."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from astrosplit.columns.clock import show_date
from astrosplit.columns.dataset import Dataset
from astrosplit.columns.positions import Positions
from astrosplit.kernels.arrays import Array
from astrosplit.kernels.groupwise import range_per_side
from astrosplit.kernels.sky_geometry import nearest_separations, unit_vectors
from astrosplit.rules.sides import SIDES, TEST

MOST_EXAMPLES = 20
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
    ranges = range_per_side(values, sides, len(SIDES))[: TEST + 1]
    outside = (values < ranges[:TEST, 0].min()) | (values > ranges[:TEST, 1].max())
    rows = np.flatnonzero(outside & (sides == TEST))
    held = {
        SIDES[side]: tuple(ends)
        for side, ends in enumerate(ranges.tolist())
        if np.isfinite(ends).all()
    }
    show = show_date if dated else "{:.6g}".format
    shown = {side: " to ".join(map(show, ends)) for side, ends in held.items()}
    return Coverage(name, held, shown, len(rows), places(data, rows[:MOST_EXAMPLES]))


def measure_neighbours(positions: Positions, sides: Array) -> Neighbours | None:
    """Exact for a small table. A large one gives a sample: test rows amid a band of Dec."""
    ra, dec = positions
    rows, stride = np.arange(0), -(-len(dec) // _MOST_NEIGHBOURS)
    some = dec[::stride]
    if stride > 1 and (placed := some[~np.isnan(some)]).size:
        low, high = np.quantile(placed, [0.5 - 0.5 / stride, 0.5 + 0.5 / stride])
        rows = np.flatnonzero((dec >= low) & (dec <= high))[: 10 * _MOST_NEIGHBOURS]
    elif stride == 1:
        rows = np.flatnonzero(~np.isnan(dec))
    development, test = rows[sides[rows] < TEST], rows[sides[rows] == TEST]
    if not (len(development) and len(test)):
        return None
    most = _MOST_PAIRS // len(development)
    if stride > 1:  # far from the band's edges, beyond which neighbours are not seen
        chosen = test[
            np.abs(dec[test] - (low + high) / 2).argsort()[: min(most, len(test) // 2 + 1)]
        ]
    else:
        chosen = test[:: -(-len(test) // most)]
    arcsec = 3600 * nearest_separations(
        unit_vectors(ra[chosen], dec[chosen]), unit_vectors(ra[development], dec[development])
    )
    sample = stride > 1 or len(chosen) < len(test)
    return Neighbours(float(arcsec.min()), float(np.median(arcsec)), len(chosen), sample)


def places(data: Dataset, rows: Array) -> list[dict[str, object]]:
    return [dict(zip(("file", "row"), data.place(row), strict=True)) for row in rows.tolist()]
