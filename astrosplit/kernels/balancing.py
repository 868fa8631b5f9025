"""Deals whole keys out so that each class's rows meet given shares.

Keys are taken in the order given, which is hash order. A class's error counts as its squared miss
in rows over its squared size, so that a rare class weighs as much as a common one.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from astrosplit.kernels.arrays import Array
from astrosplit.kernels.groupwise import rows_by_side
from astrosplit.kernels.jit import kernel, step
from astrosplit.kernels.sorting import sort_into_runs
from astrosplit.kernels.text import offsets_of

_IF_IT_FITS, _IF_IT_HELPS, _IF_CLASS_IS_ABSENT = range(3)
_MOST_ROUNDS = 10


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


def tally(
    keys: Array,
    key_count: int,
    classes: Array | None,
    class_count: int = 1,
    weights: Array | None = None,
) -> Tally:
    """Count rows, or add up their `weights`, by key and class. Rows of key -1 are left out."""
    size = key_count * class_count
    if size <= 4 * len(keys) and weights is None:
        counts = rows_by_side(
            keys,
            key_count,
            np.zeros(len(keys), np.uint8) if classes is None else classes,
            class_count,
        )
        starts, room = np.empty(key_count + 1, np.int64), np.count_nonzero(counts[:-1]) + 1
        own_classes, rows = np.empty((2, room), np.int64)
        _list_filled(counts[:-1], starts, own_classes, rows)
        return Tally(starts, own_classes[:-1], rows[:-1], class_count)
    pairs = keys.astype(np.int64) * class_count + (0 if classes is None else classes)
    runs = sort_into_runs(pairs[keys >= 0].astype(np.uint64), size.bit_length())
    before = (
        runs.starts if weights is None else offsets_of(weights[keys >= 0][runs.rows])[runs.starts]
    )
    pairs, rows = runs.keys.view(np.int64), np.diff(before).astype(np.int64)
    starts = offsets_of(np.bincount(pairs // class_count, minlength=key_count))
    return Tally(starts, pairs % class_count, rows, class_count)


def fill_shares(counts: Tally, shares: Sequence[float], placed: Array | None = None) -> Array:
    """For each key, the index of its share; `len(shares)` for the keys that are left over.

    First the keys that fit are taken. Then keys move in or out while that lessens the error. Each
    class keeps a key among the leftovers and, as far as its keys go, gets one in each share.
    `placed` has the rows of each class that each share, and last the leftovers, hold already.
    """
    placed = np.zeros((len(shares) + 1, counts.class_count)) if placed is None else placed
    parts = np.full(len(counts.starts) - 1, len(shares), np.uint8)
    sizes, free = counts.class_rows + placed.sum(axis=0), counts.class_keys
    for part, share in enumerate(shares):
        unfilled = np.count_nonzero(placed[part + 1 :] == 0, axis=0)
        spare = free - np.clip(free - 1, placed[-1] == 0, unfilled)
        before, taken = spare.copy(), placed[part].astype(np.float64)
        left, inside = np.flatnonzero(parts == len(shares)), np.zeros(len(parts), np.bool_)
        state = (counts.starts, counts.classes, counts.rows, sizes, spare, taken, inside, share)
        _move(left, *state, _IF_IT_FITS)
        for _ in range(_MOST_ROUNDS):
            if not _move(left, *state, _IF_IT_HELPS):
                break
        if ((taken == 0) & (spare > 0)).any():
            _move(left[counts.key_rows[left].argsort(kind="stable")], *state, _IF_CLASS_IS_ABSENT)
        parts[inside] = part
        free -= before - spare
    return parts


def fill_folds(counts: Tally, folds: int) -> Array:
    """For each key, the fold with least of its classes so far, then with fewest rows."""
    chosen = np.empty(len(counts.starts) - 1, np.int32)
    taken, totals = np.zeros((counts.class_count, folds)), np.zeros(folds)
    _deal(counts.starts, counts.classes, counts.rows, counts.class_rows, taken, totals, chosen)
    return chosen


@kernel
def _list_filled(counts: Array, starts: Array, classes: Array, rows: Array) -> None:
    at = starts[0] = 0
    for key in range(counts.shape[0]):
        for own in range(counts.shape[1]):
            classes[at], rows[at] = own, counts[key, own]
            at += counts[key, own] > 0
        starts[key + 1] = at


@kernel
def _move(
    candidates: Array,
    starts: Array,
    classes: Array,
    rows: Array,
    sizes: Array,
    spare: Array,
    taken: Array,
    inside: Array,
    share: float,
    when: int,
) -> bool:
    """One pass over the candidates. Returns whether any moved."""
    moved = False
    for key in candidates:
        sign = -1 if inside[key] else 1
        change, allowed, fits, absent = 0.0, starts[key + 1] > starts[key], True, False
        for i in range(starts[key], starts[key + 1]):
            c = classes[i]
            excess = taken[c] - share * sizes[c]
            change += rows[i] * (2 * sign * excess + rows[i]) / sizes[c] ** 2
            allowed &= spare[c] >= sign
            fits &= excess + rows[i] <= 1e-6
            absent |= taken[c] == 0
        wanted = fits if when == _IF_IT_FITS else change < 0 if when == _IF_IT_HELPS else absent
        if allowed and wanted:
            inside[key], moved = sign > 0, True
            for i in range(starts[key], starts[key + 1]):
                taken[classes[i]] += sign * rows[i]
                spare[classes[i]] -= sign
    return moved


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
