"""Finds quickly the few rows that may lie near a row with another id.

Each row is put in every coarse cell that its surroundings touch, with the number of its id.
Sorting those plain numbers shows the cells that hold several ids.
"""

from __future__ import annotations

import math
from functools import cache

import numpy as np

from astrosplit.kernels.arrays import Array, readonly
from astrosplit.kernels.groupwise import look_up
from astrosplit.kernels.jit import kernel, step
from astrosplit.kernels.sorting import sort_in_parallel
from astrosplit.kernels.threads import bands, blocks, in_parallel

REACH_DEG = 1.001 / 3600
_ZONES = 2**15 - 1  # of 20 arcseconds
_COLUMNS = 2**16  # at the equator
_ID_BITS = 32
_SIEVE_BITS = 24


def near_other_ids(ra: Array, dec: Array, ids: Array) -> Array:
    """Some rows, among them all that lie within an arcsecond of a row with another id.

    The ids are numbered from 0.
    """
    ra, dec, ids, columns = readonly(ra), readonly(dec), readonly(ids), _columns_in_zones()
    latest = np.full(ids.max(initial=0) + 1, -1, np.int32)

    def tag(part: slice) -> Array:
        keys = np.empty(4 * (part.stop - part.start), np.uint64)
        return keys[: _tag(ra[part], dec[part], ids[part], columns, latest, keys)].copy()

    keys = np.concatenate([np.zeros(0, np.uint64), *in_parallel(tag, blocks(len(ra)))])
    sort_in_parallel(keys, bands(len(keys)))
    sieve, suspects = np.zeros(2**_SIEVE_BITS // 8, np.uint8), np.zeros(len(latest), np.bool_)
    _mark_mixed(keys, sieve, suspects)
    passed = look_up(suspects, ids)
    in_parallel(
        lambda part: _sift(ra[part], dec[part], columns, sieve, passed[part]), bands(len(ra))
    )
    return np.flatnonzero(passed)


@cache
def _columns_in_zones() -> Array:
    """Each zone's columns, and the reach in those. At a pole a zone is one cell."""
    edges = np.linspace(-90, 90, _ZONES + 1)
    farthest = np.minimum(np.maximum(-edges[:-1], edges[1:]) + 2 * REACH_DEG, 90)
    width = np.cos(np.radians(farthest))
    columns = np.maximum(np.floor(_COLUMNS * width), 1)
    return np.column_stack([columns, np.minimum(REACH_DEG / 360 * columns / width, 0.49)])


@step
def _zone(dec: float) -> int:
    return min(int((dec + 90.0) * (_ZONES / 180.0)), _ZONES - 1)


@step
def _cell(ra: float, zone: int, columns: Array, east: float) -> np.uint64:
    """The cell of a zone that lies so many reaches east of an RA."""
    count = columns[zone, 0]
    column = math.floor(ra * (count / 360.0) + east * columns[zone, 1])
    if not 0 <= column < count:
        column %= int(count)
    return np.uint64(zone * _COLUMNS + column)


@step
def _slot(cell: np.uint64) -> np.uint64:
    return cell * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(64 - _SIEVE_BITS)


@kernel
def _tag(ra: Array, dec: Array, ids: Array, columns: Array, latest: Array, keys: Array) -> int:
    """Of two near rows, the southern or western one is also put in the cell of the other.

    `latest` has a cell that each id is in already, by this thread or another.
    """
    count, shift = 0, np.uint64(_ID_BITS)
    for i in range(len(ra)):
        tag, zone, above = np.uint64(ids[i]), _zone(dec[i]), _zone(dec[i] + REACH_DEG)
        own, east = _cell(ra[i], zone, columns, 0.0), _cell(ra[i], zone, columns, 1.0)
        keys[np.uint64(count)] = east << shift | tag
        count += east != own
        if above != zone:
            west, east = _cell(ra[i], above, columns, -1.0), _cell(ra[i], above, columns, 1.0)
            keys[count], keys[count + 1] = west << shift | tag, east << shift | tag
            count += 1 + (east != west)
        keys[len(keys) - len(ra) + i] = own
    for i in range(len(ra)):  # a short loop, so that many reads from memory overlap
        tag, own = np.uint64(ids[i]), keys[len(keys) - len(ra) + i]
        keys[np.uint64(count)] = own << shift | tag
        count += latest[tag] != np.int32(own)
        latest[tag] = np.int32(own)
    return count


@kernel
def _mark_mixed(keys: Array, sieve: Array, suspects: Array) -> None:
    shift = np.uint64(_ID_BITS)
    for i in range(1, len(keys)):
        if (keys[i] != keys[i - 1]) & (keys[i] >> shift == keys[i - 1] >> shift):
            slot = _slot(keys[i] >> shift)
            sieve[slot >> np.uint64(3)] |= 1 << int(slot & np.uint64(7))
            suspects[np.uint32(keys[i])] = suspects[np.uint32(keys[i - 1])] = True


@step
def _is_marked(cell: np.uint64, sieve: Array) -> bool:
    slot = _slot(cell)
    return int(sieve[slot >> np.uint64(3)]) >> int(slot & np.uint64(7)) & 1 > 0


@kernel
def _sift(ra: Array, dec: Array, columns: Array, sieve: Array, passed: Array) -> None:
    for i in range(len(ra)):
        if not passed[i]:
            continue
        zone, above = _zone(dec[i]), _zone(dec[i] + REACH_DEG)
        found = _is_marked(_cell(ra[i], zone, columns, 0.0), sieve)
        found |= _is_marked(_cell(ra[i], zone, columns, 1.0), sieve)
        if above != zone:
            found |= _is_marked(_cell(ra[i], above, columns, -1.0), sieve)
            found |= _is_marked(_cell(ra[i], above, columns, 1.0), sieve)
        passed[i] = found
