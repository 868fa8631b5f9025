"""Cuts the sphere into cells so small that any two rows of a cell are within the radius.

Declination zones are `side = radius / sqrt(2)` high. Each is cut in RA into columns that are at
most `side` wide on the sky, so the straight path in (RA, Dec) between two points of a cell is no
longer than the radius, and nor is their separation. Only cells that hold rows exist, in order of
their key, `zone << column_bits | column`. All angles are in degrees.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from astrosplit.kernels.arrays import Array, Index, readonly
from astrosplit.kernels.jit import kernel, step
from astrosplit.kernels.sky_geometry import DEEPEST_CUT
from astrosplit.kernels.sorting import Runs, sort_into_runs
from astrosplit.kernels.threads import bands, in_parallel

MIN_RADIUS_DEG = 0.0005 / 3600  # below this, a cell's key would not fit 63 bits
MAX_RADIUS_DEG = 180.0
ROUNDING_DEG = 2e-13  # a few float64 steps at RA 360: rows exactly a radius apart must link

_PAIRS_AT_ONCE = 32_768
_MOST_NEIGHBOURS = 512  # of one cell; beside a pole, three whole zones of under 50 cells


class Grid(NamedTuple):
    """Rows sorted into cells. Rows with no position form a last run that is not among `cells`."""

    runs: Runs
    cells: Array
    ra: Array  # in the order of `runs.rows`, from 0 to 360
    dec: Array
    radius: float
    side: float
    column_bits: int


def build_grid(ra_deg: Array, dec_deg: Array, radius_deg: float) -> Grid:
    """Sort positions into cells. A row whose Dec is NaN has no position."""
    ra_deg, dec_deg = readonly(ra_deg, np.float64), readonly(dec_deg, np.float64)
    side = radius_deg / math.sqrt(2) * (1 - 1e-5)  # the margin absorbs rounding at cell edges
    column_bits = math.ceil(360 / side).bit_length()
    nowhere = (int(180 / side) + 2) << column_bits
    parts = bands(len(ra_deg))

    keys = np.empty(len(ra_deg), np.int64)
    in_parallel(
        lambda p: _find_cells(ra_deg[p], dec_deg[p], side, column_bits, nowhere, keys[p]), parts
    )
    runs = sort_into_runs(keys.view(np.uint64), nowhere.bit_length())
    ra, dec = keys.view(np.float64), np.empty(len(keys))  # the keys are spent: reuse their memory
    in_parallel(lambda p: _gather(ra_deg, dec_deg, runs.rows[p], ra[p], dec[p]), parts)
    cells = runs.keys.view(np.int64)
    cells = cells[: np.searchsorted(cells, nowhere)]
    return Grid(runs, cells, ra, dec, radius_deg + ROUNDING_DEG, side, column_bits)


def visit_neighbours(grid: Grid, visit: Callable[[Array, Array], None]) -> None:
    """Call `visit` with blocks of the pairs of cells that may hold rows within the radius.

    A cell has about a dozen such neighbours however many rows it holds. No two threads touch one
    cell: each takes a band of cells, and pairs that leave their band wait until all have finished.
    `visit` also gets a stack for its search.
    """

    def sweep(band: slice) -> list[Array]:
        pairs = np.empty((_PAIRS_AT_ONCE + _MOST_NEIGHBOURS, 2), np.int32)
        stack, cell, seams = np.empty((DEEPEST_CUT, 4), np.int64), band.start, []
        while cell < band.stop:
            cell, count = _list_neighbours(
                grid.cells, cell, band.stop, grid.radius, grid.side, grid.column_bits, pairs
            )
            inside = pairs[:count]
            if (leaving := inside[:, 1] >= band.stop).any():
                seams.append(inside[leaving])
                inside = inside[~leaving]
            visit(inside, stack)
        return seams

    for seams in in_parallel(sweep, bands(len(grid.cells))):
        for pairs in seams:
            visit(pairs, np.empty((DEEPEST_CUT, 4), np.int64))


@step
def columns_in_zone(zone: int, side: float) -> float:
    # The colatitude in radians bounds cos(Dec) from above, and costs no trigonometry.
    colatitude = min((zone + 1) * side, 180.0 - zone * side)
    return max(1.0, np.ceil(360.0 / side * min(1.0, math.radians(colatitude))))


@step
def _wrapped(ra: float) -> float:
    return ra + 360.0 if ra < 0.0 else ra


@kernel
def _find_cells(
    ra: Array, dec: Array, side: float, column_bits: int, nowhere: int, keys: Array
) -> None:
    for i in range(len(keys)):
        known = dec[i] == dec[i]
        zone = int((dec[i] + 90.0) / side if known else 0.0)
        columns = columns_in_zone(zone, side)
        column = int(min(_wrapped(ra[i]) * (columns / 360.0), columns - 1.0) if known else 0.0)
        keys[i] = zone << column_bits | column if known else nowhere


@kernel
def _gather(ra: Array, dec: Array, rows: Array, sorted_ra: Array, sorted_dec: Array) -> None:
    for i in range(len(rows)):
        sorted_ra[i] = _wrapped(ra[np.uint64(rows[i])])
    for i in range(len(rows)):
        sorted_dec[i] = dec[np.uint64(rows[i])]


@step
def _reach_in_turns(zone: int, radius: float, side: float) -> float:
    """The most RA, as a share of the circle, that a path of one radius from this zone can gain."""
    farthest = max(90.0 - zone * side, (zone + 1) * side - 90.0) + radius
    if farthest >= 90.0:
        return 0.5
    return min(0.5, radius * (1 + 1e-5) / math.cos(math.radians(farthest)) / 360.0)


@step
def first_between(cells: Array, key: int, low: int, high: int) -> int:
    """The first cell from `key` on, which is known to be from `low` to `high`."""
    while low < high:
        middle = (low + high) >> 1
        if cells[middle] < key:
            low = middle + 1
        else:
            high = middle
    return low


@step
def _add_pairs(cells: Array, a: int, b: int, last_key: int, pairs: Array, count: int) -> int:
    while b < len(cells) and cells[b] <= last_key:
        pairs[count, 0], pairs[count, 1] = a, b
        count += 1
        b += 1
    return count


@step
def _add_zone(
    cells: Array,
    a: int,
    cursor: int,
    origin: int,
    columns: float,
    west: float,
    east: float,
    pairs: Array,
    count: int,
) -> tuple[int, int]:
    """Pair `a` with one zone's cells from `west` to `east`, in turns. Cursors only move on."""
    last = origin + int(columns) - 1
    first_key = origin + int(max(west, 0.0) * columns)
    while cursor < len(cells) and cells[cursor] < first_key:
        cursor += 1
    last_key = min(origin + int(east * columns), last)
    count = _add_pairs(cells, a, max(cursor, a + 1), last_key, pairs, count)
    if west < 0.0 or east > 1.0:  # across RA 0
        first_key = origin + int((west + 1.0) * columns) if west < 0.0 else origin
        last_key = last if west < 0.0 else origin + int((east - 1.0) * columns)
        if west < 0.0 and east > 1.0:
            first_key = origin
        b = max(first_between(cells, first_key, 0, len(cells)), a + 1)
        count = _add_pairs(cells, a, b, min(last_key, last), pairs, count)
    return cursor, count


@kernel
def _list_neighbours(
    cells: Array, a: int, stop: int, radius: float, side: float, column_bits: int, pairs: Array
) -> tuple[int, int]:
    """Fill `pairs`, from cell `a` on. Returns the next cell and the number of pairs."""
    count: Index = np.int64(0)
    next_up = two_up = first_between(
        cells, ((cells[a] >> column_bits) + 1) << column_bits, a, len(cells)
    )
    while a < stop and count < _PAIRS_AT_ONCE:
        zone = cells[a] >> column_bits
        origin, height = zone << column_bits, 1 << column_bits
        reach = _reach_in_turns(zone, radius, side)
        columns = columns_in_zone(zone, side)
        columns_1, columns_2 = columns_in_zone(zone + 1, side), columns_in_zone(zone + 2, side)
        width = 1.0 / columns
        while a < stop and cells[a] < origin + height and count < _PAIRS_AT_ONCE:
            west = (cells[a] - origin) * width - reach
            east = west + width + 2.0 * reach
            # The radius is 1.41 zones, so it reaches into the next two.
            _, count = _add_zone(cells, a, a, origin, columns, west, east, pairs, count)
            next_up, count = _add_zone(
                cells, a, next_up, origin + height, columns_1, west, east, pairs, count
            )
            two_up, count = _add_zone(
                cells, a, two_up, origin + 2 * height, columns_2, west, east, pairs, count
            )
            a += 1
    return a, int(count)
