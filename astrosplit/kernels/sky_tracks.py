"""Finds the rows that lie within a radius of the track of a moving star.

A star moves on a straight line in space, so its track is an arc of a great circle. Only the grid
cells within the track's reach are looked at, and of those only the ones of other groups.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from astrosplit.kernels.arrays import Array, Index, readonly
from astrosplit.kernels.components import Labeling, connect
from astrosplit.kernels.groupwise import look_up
from astrosplit.kernels.jit import kernel, step
from astrosplit.kernels.sky_grid import Grid, build_grid, columns_in_zone, first_between
from astrosplit.kernels.threads import blocks, in_parallel

Span = tuple[float, float]  # the first and the last Julian year
Vector = tuple[float, float, float]
NO_SPAN = (math.nan, math.nan)


class Tracks(NamedTuple):
    groups: Array = np.zeros(0, np.int32)
    ra: Array = np.zeros(0)
    dec: Array = np.zeros(0)
    east: Array = np.zeros(0)  # degrees a year, along a great circle
    north: Array = np.zeros(0)
    epoch: Array = np.zeros(0)  # Julian year

    def regrouped(self, groups: Array) -> Tracks:
        """`groups` has the new group of each old one."""
        return self._replace(groups=look_up(groups, self.groups))


def joined_spans(*spans: Span) -> Span:
    return float(np.fmin.reduce(spans, axis=None)), float(np.fmax.reduce(spans, axis=None))


def join_along_tracks(
    ra: Array, dec: Array, labeling: Labeling, tracks: Tracks, span: Span, radius_deg: float
) -> Labeling:
    """For each group, the larger group that the tracks make it part of.

    Rows within the radius of each other must already be in one group.
    """
    labels, count = labeling
    if not (len(tracks.groups) and span[1] > span[0]):
        return np.arange(count, dtype=np.int32), count
    grid = build_grid(ra, dec, radius_deg)
    owners = look_up(labels, grid.runs.rows[grid.runs.starts[: len(grid.cells)]])
    order = build_grid(tracks.ra, tracks.dec, radius_deg).runs.rows  # neighbours share the cache
    links = in_parallel(
        lambda block: _links_of(
            grid, owners, Tracks(*(look_up(a, order[block]) for a in tracks)), span
        ),
        blocks(len(order)),
    )
    return connect(count, *np.concatenate(links).T)


def _links_of(grid: Grid, owners: Array, tracks: Tracks, span: Span) -> Array:
    cells = grid.cells, grid.runs.starts, readonly(owners, np.int32), grid.ra, grid.dec
    years = span[0] - tracks.epoch, span[1] - tracks.epoch
    room, found, done = 2**16, [], 0
    while done < len(tracks.groups):
        links = np.empty((room, 2), np.int32)
        reached, count = _follow(
            *cells, grid.radius, grid.side, grid.column_bits, *tracks[:5], *years, done, links
        )
        found.append(np.unique(links[:count].view(np.int64)).view(np.int32).reshape(-1, 2))
        room, done = room * (2 if reached == done else 1), reached
    return np.concatenate(found)


@step
def _axes(ra: float, dec: float) -> tuple[Vector, Vector, Vector]:
    """The unit vectors to a position, and from there to the east and the north."""
    sin_ra, cos_ra = math.sin(math.radians(ra)), math.cos(math.radians(ra))
    sin_dec, cos_dec = math.sin(math.radians(dec)), math.cos(math.radians(dec))
    up = cos_dec * cos_ra, cos_dec * sin_ra, sin_dec
    return up, (-sin_ra, cos_ra, 0.0), (-sin_dec * cos_ra, -sin_dec * sin_ra, cos_dec)


@step
def _blend(a: Vector, of_a: float, b: Vector, of_b: float) -> Vector:
    return a[0] * of_a + b[0] * of_b, a[1] * of_a + b[1] * of_b, a[2] * of_a + b[2] * of_b


@step
def _dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@step
def _distance(point: Vector, start: Vector, ahead: Vector, first: float, last: float) -> float:
    """Degrees to the arc from `first` to `last` radians past `start`, in the direction `ahead`."""
    along = min(max(math.atan2(_dot(point, ahead), _dot(point, start)), first), last)
    gap = _blend(point, 1.0, _blend(start, math.cos(along), ahead, math.sin(along)), -1.0)
    return math.degrees(2 * math.asin(min(1.0, math.sqrt(_dot(gap, gap)) / 2)))


@step
def _first_near(cells: Array, guess: int, key: int) -> int:
    """The first cell from `key` on, sought in growing steps from a guess."""
    low, high, stride = guess, guess, 1
    while low > 0 and cells[low - 1] >= key:
        low, high, stride = max(0, low - stride), low, 2 * stride
    while high < len(cells) and cells[high] < key:
        low, high, stride = high, min(len(cells), high + stride), 2 * stride
    return first_between(cells, key, low, high)


@kernel
def _follow(
    cells: Array,
    starts: Array,
    owners: Array,
    cell_ra: Array,
    cell_dec: Array,
    radius: float,
    side: float,
    column_bits: int,
    groups: Array,
    ra: Array,
    dec: Array,
    east: Array,
    north: Array,
    years_before: Array,
    years_after: Array,
    first_track: int,
    links: Array,
) -> tuple[int, int]:
    """Fill `links` with pairs of groups. Returns the first unfinished track, and their number."""
    count: Index = np.int64(0)
    cell: Index = np.int64(0)
    for k in range(first_track, len(groups)):
        speed = np.hypot(east[k], north[k])
        reach = speed * max(-years_before[k], years_after[k]) + radius * (1 + 1e-5)
        poleward = abs(dec[k]) + reach
        turns = 0.5 if poleward >= 90 else min(0.5, reach / math.cos(math.radians(poleward)) / 360)
        zone, last_zone = (
            int(max(0.0, dec[k] - reach + 90) / side),
            int((dec[k] + reach + 90) / side),
        )
        while zone <= last_zone:
            columns, origin, following = columns_in_zone(zone, side), zone << column_bits, zone + 1
            for lap in range(-1, 2):  # the reach may cross RA 0
                middle = ra[k] / 360 % 1 + lap
                if middle + turns < 0 or middle - turns > 1:
                    continue
                cell = _first_near(cells, cell, origin + int(max(middle - turns, 0.0) * columns))
                last_key = origin + int(min((middle + turns) * columns, columns - 1))
                while cell < len(cells) and cells[cell] <= last_key:
                    known = count > 0 and links[count - 1, 0] == groups[k]
                    known = known and links[count - 1, 1] == owners[cell]
                    if owners[cell] != groups[k] and not known:
                        start, to_east, to_north = _axes(ra[k], dec[k])
                        ahead = _blend(to_east, east[k] / speed, to_north, north[k] / speed)
                        first = math.atan(math.radians(speed * years_before[k]))
                        last = math.atan(math.radians(speed * years_after[k]))
                        for row in range(starts[cell], starts[cell + 1]):
                            point = _axes(cell_ra[row], cell_dec[row])[0]
                            distance = _distance(point, start, ahead, first, last)
                            if distance <= radius:
                                if count == len(links):
                                    return k, int(count)
                                links[count, 0], links[count, 1] = groups[k], owners[cell]
                                count += 1
                            if not radius < distance <= 2 * radius:  # a cell is a radius across
                                break
                    cell += 1
            if last_zone - zone > 8:  # skip the zones that hold nothing
                cell = _first_near(cells, cell, following << column_bits)
                following = int(cells[cell] >> column_bits) if cell < len(cells) else last_zone + 1
            zone = following
    return len(groups), int(count)
