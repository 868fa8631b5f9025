"""Sorts 64-bit keys with their row numbers, and numbers the distinct ones.

numpy sorts plain integers several times faster than it argsorts them. So each row number is
packed below the leading bits of its key, and the few ties that this leaves are put right after.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from astrosplit.kernels.arrays import Array, readonly
from astrosplit.kernels.groupwise import extremes, histogram, look_up
from astrosplit.kernels.jit import kernel, step
from astrosplit.kernels.threads import bands, blocks, in_parallel


class Runs(NamedTuple):
    """Rows in key order: `rows[starts[i]:starts[i + 1]]` all have the `i`-th smallest key."""

    keys: Array
    starts: Array
    rows: Array


def sort_into_runs(keys: Array, key_bits: int = 64) -> Runs:
    """Sort unsigned keys below `2**key_bits`."""
    keys = readonly(keys, np.uint64)
    row_bits = max(1, len(keys).bit_length())
    dropped = np.uint64(max(0, key_bits + row_bits - 64))
    shift = np.uint64(row_bits)
    packed = np.empty(len(keys), np.uint64)
    parts = bands(len(keys))
    in_parallel(lambda part: _pack(keys[part], part.start, dropped, shift, packed[part]), parts)
    sort_in_parallel(packed, parts)

    # Move each cut to the start of its tie, so that no run spans two blocks.
    firsts = packed[[block.start for block in blocks(len(keys))]] >> shift << shift
    cuts = [*dict.fromkeys(np.searchsorted(packed, firsts).tolist()), len(keys)]

    def list_runs(block: slice) -> tuple[Array, Array]:
        ordered = np.empty(block.stop - block.start, np.uint64)
        count = _unpack(keys, dropped, shift, packed[block], ordered)
        distinct, starts = np.empty(count, np.uint64), np.empty(count, np.int32)
        _list_runs(ordered, block.start, distinct, starts)
        return distinct, starts

    found = in_parallel(list_runs, map(slice, cuts, cuts[1:]))
    found.append((np.zeros(0, np.uint64), np.array([len(keys)], np.int32)))
    distinct, starts = map(np.concatenate, zip(*found, strict=True))
    return Runs(distinct, starts, packed.view(np.int64))


def spread_over_rows(runs: Runs, values: Array) -> Array:
    """Give each row the 32-bit value of its run."""
    spread = np.empty(len(runs.rows), np.int32)
    in_parallel(
        lambda part: _spread(runs.starts[part.start :], runs.rows, values[part], spread),
        bands(len(values)),
    )
    return spread


def factorize(keys: Array, missing: Array | None = None) -> tuple[Array, Array]:
    """Each row's rank among the distinct keys (-1 where `missing`), and those keys in order."""
    if missing is not None and missing.any():
        codes = np.full(len(keys), -1, np.int32)
        present = ~missing
        codes[present], distinct = factorize(keys[present])
        return codes, distinct
    runs = sort_into_runs(keys)
    return spread_over_rows(runs, np.arange(len(runs.keys), dtype=np.int32)), runs.keys


def factorize_range(values: Array, size: int) -> tuple[Array, Array]:
    """As `factorize`, for integers below `size`, where -1 is missing. Counts if that is cheaper."""
    if size > max(len(values), 2**17):
        codes, distinct = factorize(values.astype(np.uint64), values < 0)
        return codes, distinct.view(np.int64)
    distinct = np.flatnonzero(histogram(values, size))
    ranks = np.full(size + 1, -1, np.int32)
    ranks[distinct] = np.arange(len(distinct))
    return look_up(ranks, values), distinct


def factorize_whole_floats(values: Array) -> tuple[Array, Array]:
    """As `factorize`, for whole numbers held as floats, where NaN is missing."""
    first, last = np.nan_to_num(extremes(values))
    whole = np.empty(len(values), np.int64 if last - first >= 2**31 else np.int32)

    def from_first(block: slice) -> None:
        whole[block] = np.fmax(values[block] - first, -1)

    in_parallel(from_first, blocks(len(values)))
    codes, distinct = factorize_range(whole, int(last - first) + 1)
    return codes, distinct + int(first)


def count_keys(keys: Array) -> int:
    """How many are distinct. Sorts `keys` in place."""
    if (keys[1:] > keys[:-1]).all():
        return len(keys)
    sort_in_parallel(keys, bands(len(keys)))
    return 1 + int(np.count_nonzero(keys[1:] != keys[:-1]))


def sort_in_parallel(values: Array, parts: list[slice]) -> None:
    """Partition at the cuts between `parts`, halving, then sort each part."""

    def halve(span: list[slice]) -> list[list[slice]]:
        if len(span) == 1:
            return [span]
        middle = len(span) // 2
        values[span[0].start : span[-1].stop].partition(span[middle].start - span[0].start)
        return [span[:middle], span[middle:]]

    spans = [parts]
    while len(spans) < len(parts):
        spans = [half for halves in in_parallel(halve, spans) for half in halves]
    in_parallel(lambda part: values[part].sort(), parts)


@kernel
def _pack(keys: Array, first_row: int, dropped: np.uint64, shift: np.uint64, packed: Array) -> None:
    for i in range(len(keys)):
        packed[i] = keys[i] >> dropped << shift | np.uint64(first_row + i)


@kernel
def _unpack(keys: Array, dropped: np.uint64, shift: np.uint64, rows: Array, ordered: Array) -> int:
    """Turn packed values into row numbers and whole keys, in order. Returns the number of runs."""
    mask = (np.uint64(1) << shift) - np.uint64(1)
    for i in range(len(rows)):
        ordered[i] = keys[rows[i] & mask] if dropped else rows[i] >> shift
        rows[i] &= mask
    i = 1
    while dropped and i < len(rows):
        if ordered[i] < ordered[i - 1]:
            start, lead = i - 1, ordered[i] >> dropped
            while start > 0 and ordered[start - 1] >> dropped == lead:
                start -= 1
            while i < len(rows) and ordered[i] >> dropped == lead:
                i += 1
            _shell_sort(ordered, rows, start, i)
        i += 1
    runs = min(1, len(rows))
    for i in range(1, len(rows)):
        runs += ordered[i] != ordered[i - 1]
    return runs


@step
def _shell_sort(keys: Array, rows: Array, start: int, stop: int) -> None:
    gap = 1
    while gap * 9 < stop - start:
        gap = gap * 9 // 4 + 1
    while gap > 0:
        for i in range(start + gap, stop):
            key, row, at = keys[i], rows[i], i
            while at - gap >= start and keys[at - gap] > key:
                keys[at], rows[at] = keys[at - gap], rows[at - gap]
                at -= gap
            keys[at], rows[at] = key, row
        gap = gap * 4 // 9


@kernel
def _list_runs(ordered: Array, first_row: int, distinct: Array, starts: Array) -> None:
    # Backwards, each row overwrites its run's start: no branch to mispredict.
    run = len(distinct) - 1
    for i in range(len(ordered) - 1, -1, -1):
        distinct[run], starts[run] = ordered[i], first_row + i
        run -= ordered[i] != ordered[max(i - 1, 0)]


@kernel
def _spread(starts: Array, rows: Array, values: Array, spread: Array) -> None:
    run = 0
    for i in range(starts[0], starts[len(values)]):
        run += i == starts[run + 1]
        spread[np.uint64(rows[i])] = values[run]
