"""One-pass reductions over rows that carry a group number (-1 for none)."""

from __future__ import annotations

import numpy as np

from astrosplit.kernels.arrays import Array, readonly
from astrosplit.kernels.jit import kernel
from astrosplit.kernels.threads import bands, in_parallel


def look_up(table: Array, index: Array) -> Array:
    """`table[index]`, on all cores. An index of -1 gives the last entry."""
    found, bits = np.empty(len(index), table.dtype), f"u{table.itemsize}"
    entries, index = readonly(table).view(bits), readonly(index)
    in_parallel(lambda part: _take(entries, index[part], found[part].view(bits)), bands(len(index)))
    return found


def minimum_per_group(values: Array, groups: Array, count: int, nothing: int) -> Array:
    """The least value of each group, or `nothing`, which must exceed them all."""
    values, groups = readonly(values, np.int64), readonly(groups, np.int32)
    least = np.full(count + 1, nothing, np.int64)  # the last entry takes the rows of no group
    _minimum(values, groups, least)
    return least[:count]


def first_row_per_group(groups: Array, count: int) -> Array:
    """The first row of each group, or -1 if it has none."""
    first = np.full(count + 1, -1, np.int32)
    _first(readonly(groups, np.int32), first)
    return first[:count]


def in_mixed_clumps(groups: Array, clumps: Array, count: int) -> Array:
    """Whether the clump of each row holds several groups."""
    first = look_up(groups, first_row_per_group(clumps, count))
    mixed = np.zeros(count, bool)
    mixed[clumps[groups != look_up(first, clumps)]] = True
    return look_up(mixed, clumps)


def codes_per_group(codes: Array, groups: Array, count: int) -> Array:
    """For each group, a byte in which bit `c` says that one of its rows has code `c`.

    Codes from 7 up share the last bit.
    """
    seen = np.zeros(count + 1, np.uint8)
    _mark(readonly(codes, np.uint8), readonly(groups, np.int32), seen)
    return seen[:count]


def bits_per_group(bits: Array, groups: Array, count: int) -> Array:
    """For each group, the bits that any of its rows has."""
    united = np.zeros(count + 1, bits.dtype)
    _unite(readonly(bits), readonly(groups, np.int32), united)
    return united[:count]


def rows_among(hashes: Array, wanted: Array) -> Array:
    """The rows whose hash is one of those wanted. It is quickest if they are few."""
    sieve, passed = np.zeros(2**16, np.bool_), np.empty(len(hashes), np.bool_)
    sieve[wanted >> np.uint64(48)] = True
    hashes = readonly(hashes)
    in_parallel(lambda part: _sift(hashes[part], sieve, passed[part]), bands(len(hashes)))
    rows = np.flatnonzero(passed)
    return rows[np.isin(hashes[rows], wanted)]


def histogram(codes: Array, size: int) -> Array:
    """How many rows have each code below `size`. Rows of code -1 are left out."""
    codes = readonly(codes)
    if codes.dtype == np.uint8 and size <= 16:  # comparing is vectorised, and counting is not
        return count_each(codes, np.arange(size, dtype=np.uint8))

    def count(part: slice) -> Array:
        counts = np.zeros(size + 1, np.int64)
        _count(codes[part], counts)
        return counts[:size]

    parts = bands(len(codes)) if 0 < size * 64 < len(codes) else [slice(None)]
    return np.sum(in_parallel(count, parts), axis=0)


def rows_by_side(codes: Array, count: int, sides: Array, side_count: int) -> Array:
    """The number of rows of each code on each side. The last line is for the code -1."""
    counts = np.zeros((count + 1, side_count), np.int32)
    _count_pairs(readonly(codes, np.int32), readonly(sides), counts)
    return counts


def count_each(keys: Array, wanted: Array) -> Array:
    """How many rows have each of a few wanted keys."""

    def count(part: slice) -> Array:
        counts = np.zeros(len(wanted), np.int64)
        _count_each(keys[part], wanted, counts)
        return counts

    return np.sum(in_parallel(count, bands(len(keys)) or [slice(None)]), axis=0)


def extremes(values: Array) -> tuple[float, float]:
    """The least and the greatest value that is not NaN; NaN if there is none."""
    ends = in_parallel(
        lambda part: (np.fmin.reduce(values[part]), np.fmax.reduce(values[part])),
        bands(len(values)),
    )
    return float(np.fmin.reduce(ends, axis=None)), float(np.fmax.reduce(ends, axis=None))


def range_per_side(values: Array, sides: Array, count: int) -> Array:
    """The least and greatest value on each side, leaving out NaN; infinities if there is none."""
    values, sides = readonly(values, np.float64), readonly(sides, np.uint8)

    def measure(part: slice) -> Array:
        ranges = np.tile([np.inf, -np.inf], (count, 1))
        _widen(values[part], sides[part], ranges)
        return ranges

    found = np.array(in_parallel(measure, bands(len(values))))
    return np.column_stack([found[:, :, 0].min(axis=0), found[:, :, 1].max(axis=0)])


def majority(keys: Array) -> Array | None:
    """A mask of the rows that share one key, if they are over half of all rows."""
    # Such a key wins the vote in at least one band.
    keys = readonly(keys)
    parts = bands(len(keys))
    votes = in_parallel(lambda part: _vote(keys[part]), parts)
    for part, (row, lead) in zip(parts, votes, strict=True):
        if lead > 0 and 2 * np.count_nonzero(mask := keys == keys[part][row]) > len(keys):
            return mask
    return None


@kernel
def _take(entries: Array, index: Array, found: Array) -> None:
    for i in range(len(index)):
        found[i] = entries[index[i]]


@kernel
def _minimum(values: Array, groups: Array, least: Array) -> None:
    for i in range(len(groups)):
        least[groups[i]] = min(least[groups[i]], values[i])


@kernel
def _first(groups: Array, first: Array) -> None:
    for i in range(len(groups) - 1, -1, -1):
        first[groups[i]] = i


@kernel
def _mark(codes: Array, groups: Array, seen: Array) -> None:
    for i in range(len(groups)):
        seen[groups[i]] |= 1 << min(codes[i], 7)


@kernel
def _unite(bits: Array, groups: Array, united: Array) -> None:
    for i in range(len(groups)):
        united[groups[i]] |= bits[i]


@kernel
def _sift(hashes: Array, sieve: Array, passed: Array) -> None:
    for i in range(len(hashes)):
        passed[i] = sieve[hashes[i] >> np.uint64(48)]


@kernel
def _count(codes: Array, counts: Array) -> None:
    for i in range(len(codes)):
        counts[codes[i]] += 1


@kernel
def _count_pairs(codes: Array, sides: Array, counts: Array) -> None:
    for i in range(len(codes)):
        counts[codes[i], sides[i]] += 1


def _count_each_at_once(keys: Array, wanted: Array, counts: Array) -> None:
    for k, key in enumerate(wanted):
        counts[k] += np.count_nonzero(keys == key)


@kernel(python=_count_each_at_once)
def _count_each(keys: Array, wanted: Array, counts: Array) -> None:
    for start in range(0, len(keys), 2048):  # a stretch that stays in the nearest cache
        stretch = keys[start : start + 2048]
        for k in range(len(wanted)):
            key, count = wanted[k], np.int16(0)
            for i in range(len(stretch)):
                count = np.int16(count + (stretch[i] == key))
            counts[k] += count


@kernel
def _widen(values: Array, sides: Array, ranges: Array) -> None:
    for i in range(len(values)):
        if values[i] < ranges[sides[i], 0]:
            ranges[sides[i], 0] = values[i]
        if values[i] > ranges[sides[i], 1]:
            ranges[sides[i], 1] = values[i]


@kernel
def _vote(keys: Array) -> tuple[int, int]:
    """Boyer and Moore's vote: a row of the only key that can have a majority, and its lead."""
    candidate, row, lead = keys[0], 0, 0
    for i in range(len(keys)):
        candidate = keys[i] if lead == 0 else candidate
        row = i if lead == 0 else row
        lead += 1 if keys[i] == candidate else -1
    return row, lead
