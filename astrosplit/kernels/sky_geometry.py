"""Separations of points and of boxes on the sphere, as haversines. Angles are in degrees.

hav(separation) = hav(dDec) + cos(Dec1) cos(Dec2) hav(dRA), with hav(x) = sin(x / 2)^2, keeps its
precision at milliarcseconds, where a dot product has none left.
"""

from __future__ import annotations

import math

import numpy as np

from astrosplit.kernels.arrays import Array, readonly
from astrosplit.kernels.jit import kernel, step

Box = tuple[float, float, float, float]  # least and greatest RA, least and greatest Dec

# Each cut at least halves one of four box sides, and a float64 can be halved 1,083 times.
DEEPEST_CUT = 4 * 1_100
FEW_PAIRS = 32  # trying this many is cheaper than bounding them


def unit_vectors(ra: Array, dec: Array) -> Array:
    """x, y and z along the first axis."""
    lon, lat = np.radians(ra), np.radians(dec)
    return np.array([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)])


def nearest_separations(points: Array, others: Array) -> Array:
    """From each of a few unit vectors to the nearest of the others."""
    axes = np.ptp(others, axis=1).argsort()[::-1]
    points, others = points[axes], others[axes].take(others[axes[0]].argsort(), axis=1)
    starts, chords = np.searchsorted(others[0], points[0]), np.empty(points.shape[1])
    _search_outwards(readonly(points), readonly(others), starts, chords)
    return np.degrees(2 * np.arcsin(np.minimum(np.sqrt(chords) / 2, 1)))


def _try_all(points: Array, others: Array, starts: Array, chords: Array) -> None:
    for i, (x, y, z) in enumerate(points.T):
        chords[i] = ((x - others[0]) ** 2 + (y - others[1]) ** 2 + (z - others[2]) ** 2).min()


@kernel(python=_try_all)
def _search_outwards(points: Array, others: Array, starts: Array, chords: Array) -> None:
    """The others are sorted along the first axis. Gives the square of each least chord."""
    for i in range(len(chords)):
        least = math.inf
        for way in range(-1, 2, 2):
            j = starts[i] - (way < 0)
            while 0 <= j < others.shape[1] and _square(points[0, i] - others[0, j]) < least:
                chord = _square(points[0, i] - others[0, j]) + _square(points[1, i] - others[1, j])
                least = min(least, chord + _square(points[2, i] - others[2, j]))
                j += way
        chords[i] = least


def farthest_from_first(ra: Array, dec: Array, groups: Array, count: int, least: float) -> Array:
    """For each group, the greatest separation of a row from its first row that has a position.

    Separations below `least` may be given as 0.
    """
    state = np.zeros((count, 3))
    state[:, 1] = np.nan
    _track_farthest(readonly(ra), readonly(dec), readonly(groups), least, state)
    return np.degrees(2 * np.arcsin(np.sqrt(state[:, 2].clip(0, 1))))


@kernel
def _track_farthest(ra: Array, dec: Array, groups: Array, least: float, state: Array) -> None:
    for i in range(len(groups)):
        if groups[i] >= 0 and dec[i] == dec[i]:
            own = state[groups[i]]  # RA and Dec of the first row, and the greatest haversine
            if own[1] != own[1]:
                own[0], own[1] = ra[i], dec[i]
            if abs(own[0] - ra[i]) + abs(own[1] - dec[i]) >= least:
                own[2] = max(own[2], separation_haversine(own[0], own[1], ra[i], dec[i]))


@step
def _square(x: float) -> float:
    return x * x


@step
def haversine(angle: float) -> float:
    return _square(math.sin(math.radians(angle) / 2))


@step
def _cos(angle: float) -> float:
    return math.cos(math.radians(angle))


@step
def separation_haversine(ra_1: float, dec_1: float, ra_2: float, dec_2: float) -> float:
    across = abs(ra_1 - ra_2)
    across = min(across, abs(360.0 - across))
    return haversine(dec_1 - dec_2) + _cos(dec_1) * _cos(dec_2) * haversine(across)


@step
def within(ra: Array, dec: Array, i: int, j: int, radius: float, limit: float) -> bool:
    """Whether two rows are at most `radius` apart; `limit` is its haversine."""
    rise = dec[i] - dec[j]
    if abs(rise) > radius:
        return False
    if _square(rise) + _square(ra[i] - ra[j]) <= _square(radius):  # a flat map never understates
        return True
    return separation_haversine(ra[i], dec[i], ra[j], dec[j]) <= limit


@step
def bounding_box(ra: Array, dec: Array, start: int, stop: int) -> Box:
    west = east = ra[start]
    south = north = dec[start]
    for i in range(start + 1, stop):
        x, y = ra[np.uint64(i)], dec[np.uint64(i)]
        west, east, south, north = min(west, x), max(east, x), min(south, y), max(north, y)
    return west, east, south, north


@step
def least_haversine(a: Box, b: Box) -> float:
    """A lower bound on the separation of any point of `a` from any of `b`; exact for points."""
    around = 360.0 - (max(a[1], b[1]) - min(a[0], b[0]))
    across = max(0.0, min(max(a[0] - b[1], b[0] - a[1]), around))
    rise = max(0.0, max(a[2] - b[3], b[2] - a[3]))
    narrowing = _cos(max(-a[2], a[3])) * _cos(max(-b[2], b[3]))
    return haversine(rise) + narrowing * haversine(across)


@step
def box_width(box: Box) -> float:
    return (box[1] - box[0]) * _cos((box[2] + box[3]) / 2)


@step
def box_size(box: Box) -> float:
    return max(box_width(box), box[3] - box[2])


@step
def put_ranges(stack: Array, at: int, a_start: int, a_stop: int, b_start: int, b_stop: int) -> None:
    stack[at, 0], stack[at, 1], stack[at, 2], stack[at, 3] = a_start, a_stop, b_start, b_stop


@step
def swap_rows(ra: Array, dec: Array, rows: Array, i: int, j: int) -> None:
    a, b = np.uint64(i), np.uint64(j)
    ra[a], dec[a], rows[a], ra[b], dec[b], rows[b] = ra[b], dec[b], rows[b], ra[a], dec[a], rows[a]


@step
def cut_box(ra: Array, dec: Array, rows: Array, start: int, stop: int, box: Box) -> int:
    """Reorder rows so that those in the lower half of the box's longer side come first.

    Returns where the upper half starts. Neither is empty, unless the box is a point.
    """
    by_ra = box_width(box) > box[3] - box[2]
    low, high = (box[0], box[1]) if by_ra else (box[2], box[3])
    middle = (low + high) / 2
    if middle >= high:  # adjacent floats
        middle = low
    for i in range(start, stop):
        lower = (ra[i] if by_ra else dec[i]) <= middle
        swap_rows(ra, dec, rows, i, start)
        start += lower
    return start
