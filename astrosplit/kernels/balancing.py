"""Deals whole keys out so that each class's rows meet given shares.

Keys are taken in the order given, which is hash order. A class's error counts as its squared miss
in rows over its squared size, so that a rare class weighs as much as a common one.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from astrosplit.kernels.arrays import Array
from astrosplit.kernels.groupwise import histogram
from astrosplit.kernels.jit import kernel, step
from astrosplit.kernels.sorting import sort_into_runs
from astrosplit.kernels.text import offsets_of


class Tally(NamedTuple):
    """Key `k` has `rows[i]` rows of class `classes[i]`, for `i` from `starts[k]` to the next."""

    starts: Array
    classes: Array
    rows: Array
    class_count: int

    @property
    def class_rows(self) -> Array:
        return np.bincount(self.classes, self.rows, self.class_count)

    @property
    def class_keys(self) -> Array:
        return np.bincount(self.classes, minlength=self.class_count)

    @property
    def key_rows(self) -> Array:
        return np.diff(offsets_of(self.rows)[self.starts])


def tally(keys: Array, key_count: int, classes: Array | None, class_count: int = 1) -> Tally:
    """Count rows by key and class. Rows of key -1 are left out."""
    pairs = (
        keys if classes is None else np.where(keys < 0, -1, keys * np.int64(class_count) + classes)
    )
    size = key_count * class_count
    if size <= 4 * len(keys):
        rows = histogram(pairs, size)
        pairs = np.flatnonzero(rows)
        rows = rows[pairs]
    else:
        runs = sort_into_runs(pairs[pairs >= 0].astype(np.uint64), size.bit_length())
        pairs, rows = runs.keys.view(np.int64), np.diff(runs.starts).astype(np.int64)
    starts = offsets_of(np.bincount(pairs // class_count, minlength=key_count))
    return Tally(starts, pairs % class_count, rows, class_count)


def fill_shares(counts: Tally, shares: Sequence[float]) -> Array:
    """For each key, the index of its share; `len(shares)` for the keys that are left over.

    A key is taken if that lessens the error. Each class keeps a key among the leftovers and, as
    far as its keys go, gets one in each share.
    """
    parts = np.full(len(counts.starts) - 1, len(shares), np.uint8)
    sizes, free = counts.class_rows, counts.class_keys
    for part, share in enumerate(shares):
        spare = free - np.clip(free - 1, 1, len(shares) - part)
        before, taken = spare.copy(), np.zeros(counts.class_count)
        arrays = (counts.starts, counts.classes, counts.rows, sizes, spare, taken, parts)
        _take(np.flatnonzero(parts == len(shares)), *arrays, part, share, False)
        if ((taken == 0) & (spare > 0)).any():
            left = np.flatnonzero(parts == len(shares))
            _take(left[counts.key_rows[left].argsort(kind="stable")], *arrays, part, share, True)
        free -= before - spare
    return parts


def fill_folds(counts: Tally, folds: int) -> Array:
    """For each key, the fold that has least of its classes so far; then the one with fewest rows."""
    chosen = np.empty(len(counts.starts) - 1, np.int32)
    taken, totals = np.zeros((counts.class_count, folds)), np.zeros(folds)
    _deal(counts.starts, counts.classes, counts.rows, counts.class_rows, taken, totals, chosen)
    return chosen


@kernel
def _take(
    candidates: Array,
    starts: Array,
    classes: Array,
    rows: Array,
    sizes: Array,
    spare: Array,
    taken: Array,
    parts: Array,
    part: int,
    share: float,
    only_absent: bool,
) -> None:
    """Take the keys that lessen the error or, with `only_absent`, that bring a class not yet in."""
    for key in candidates:
        change, allowed, brings_new = 0.0, starts[key + 1] > starts[key], False
        for i in range(starts[key], starts[key + 1]):
            c = classes[i]
            change += rows[i] * (2 * (taken[c] - share * sizes[c]) + rows[i]) / sizes[c] ** 2
            allowed &= spare[c] > 0
            brings_new |= taken[c] == 0
        if allowed and (brings_new if only_absent else change < 0):
            parts[key] = part
            for i in range(starts[key], starts[key + 1]):
                taken[classes[i]] += rows[i]
                spare[classes[i]] -= 1


@step
def _crowding(
    start: int, stop: int, classes: Array, rows: Array, sizes: Array, taken: Array, fold: int
) -> float:
    crowding = 0.0
    for i in range(start, stop):
        crowding += rows[i] * taken[classes[i], fold] / sizes[classes[i]] ** 2
    return crowding


@kernel
def _deal(
    starts: Array,
    classes: Array,
    rows: Array,
    sizes: Array,
    taken: Array,
    totals: Array,
    chosen: Array,
) -> None:
    for key in range(len(chosen)):
        best, least = 0, np.inf
        for fold in range(len(totals)):
            crowding = _crowding(starts[key], starts[key + 1], classes, rows, sizes, taken, fold)
            if crowding < least or (crowding == least and totals[fold] < totals[best]):
                best, least = fold, crowding
        chosen[key] = best
        for i in range(starts[key], starts[key + 1]):
            taken[classes[i], best] += rows[i]
            totals[best] += rows[i]
