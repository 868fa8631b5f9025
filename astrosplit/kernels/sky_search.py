"""Looks up a few discs among many that are sorted by `sky_order`, and reads only what lies near."""

from __future__ import annotations

import math

import numpy as np

from astrosplit.kernels.arrays import Array, readonly
from astrosplit.kernels.jit import kernel, step
from astrosplit.kernels.sky_geometry import haversine, separation_haversine
from astrosplit.kernels.sky_grid import ROUNDING_DEG, first_between
from astrosplit.kernels.threads import bands, in_parallel

Sorted = tuple[Array, Array, Array, Array, Array]

# Stored indexes depend on these.
_ZONES = 2**15 - 1  # of 20 arcseconds
_STEPS = 2**24  # of RA in a zone
_LEVEL = 2**39
_LEAST_DEG = 2.0**-22  # the discs of level n are at most 4**n times as large


def sky_order(ra: Array, dec: Array, size: Array | None = None) -> Array:
    """A key of the size's level, then the zone of Dec, then the RA."""
    keys, ra, dec = np.empty(len(ra), np.int64), readonly(ra), readonly(dec)
    in_parallel(lambda part: _order(ra[part], dec[part], keys[part]), bands(len(ra)))
    if size is not None:
        keys += np.ceil(np.log2(np.maximum(size / _LEAST_DEG, 1)) / 2).astype(np.int64) * _LEVEL
    return keys


def rows_near(discs: Sorted, scale: float, ra: Array, dec: Array, reach: Array) -> Array:
    """The rows that lie within a probe's `reach` plus `scale` times their size, some of them twice.

    `discs` has the `sky_order`, RA, Dec, size and skip of the rows. The last two may be empty.
    After a row that it finds, a probe goes on at that row's skip.
    """
    found, done, room = [], 0, 2 * len(ra) + 64
    while done < len(ra):
        rows = np.empty(room, np.int64)
        reached, count = _search(*discs, scale, ra, dec, reach, done, rows)
        found.append(rows[:count])
        room, done = room * (4 if reached == done else 1), reached
    return found[0] if len(found) == 1 else np.concatenate([np.zeros(0, np.int64), *found])


@step
def _zone(dec: float) -> int:
    return int((min(max(dec, -90.0), 90.0) + 90.0) * (_ZONES / 180.0))


@kernel
def _order(ra: Array, dec: Array, keys: Array) -> None:
    for i in range(len(keys)):
        keys[i] = _zone(dec[i]) * _STEPS + min(int(ra[i] / 360 % 1 * _STEPS), _STEPS - 1)


@kernel
def _search(
    keys: Array,
    ra: Array,
    dec: Array,
    size: Array,
    skip: Array,
    scale: float,
    probe_ra: Array,
    probe_dec: Array,
    reach: Array,
    first: int,
    found: Array,
) -> tuple[int, int]:
    """Returns the first probe whose rows did not fit, and the number of rows before it."""
    count = 0
    for p in range(first, len(reach)):
        before, start, middle = count, 0, probe_ra[p] / 360 % 1
        while start < len(keys):  # each level
            level = keys[start] // _LEVEL
            widest = reach[p] + scale * _LEAST_DEG * 4.0 ** float(level) + 1e-9
            poleward = abs(probe_dec[p]) + widest
            turns = 0.5 if poleward >= 90 else widest / math.cos(math.radians(poleward)) / 360
            for zone in range(_zone(probe_dec[p] - widest), _zone(probe_dec[p] + widest) + 1):
                for lap in range(-1, 2):  # the reach may cross RA 0
                    west, east = middle + lap - min(turns, 0.5), middle + lap + min(turns, 0.5)
                    if east < 0 or west > 1:
                        continue
                    origin = level * _LEVEL + zone * _STEPS
                    last = origin + min(int(east * _STEPS), _STEPS - 1)
                    i = first_between(keys, origin + int(max(west, 0.0) * _STEPS), 0, len(keys))
                    while i < len(keys) and keys[i] <= last:
                        most = reach[p] + (scale * size[i] if len(size) else 0.0) + ROUNDING_DEG
                        apart = separation_haversine(ra[i], dec[i], probe_ra[p], probe_dec[p])
                        if apart > haversine(min(most, 180.0)):
                            i += 1
                        elif count == len(found):
                            return p, before
                        else:
                            found[count] = i
                            count += 1
                            i = max(i + 1, skip[i] if len(skip) else 0)
            start = len(keys)
            if keys[len(keys) - 1] // _LEVEL > level:
                start = first_between(keys, (level + 1) * _LEVEL, 0, len(keys))
    return len(reach), count
