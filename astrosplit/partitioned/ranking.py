"""Exact quantiles and pauses of values that lie in many partitions."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from astrosplit.kernels.arrays import Array
from astrosplit.kernels.text import offsets_of
from astrosplit.partitioned.job import Job
from astrosplit.rules.future import Runs

SORTED = "sorted"  # each partition's values on the shelf, without NaN
_FINER = 64
_BESIDE = 2


def put_sorted(job: Job, partition: int, values: Array) -> None:
    job.shelf.put(SORTED, partition, np.sort(values[~np.isnan(values)]))


def exact_runs(job: Job, ranks_of: Callable[[int], Sequence[float]], widest: float | None) -> Runs:
    """Runs of one value each at and beside some ranks, which `ranks_of` gives from the total.

    Elsewhere a run may hold many values, though it spans no more than `widest`.
    """
    spans, starts = np.array([[-np.inf, np.inf]]), np.zeros(0)
    while len(spans):
        proposed = job.over_partitions("Ranking", _propose, spans, None if len(starts) else widest)
        starts = np.unique(np.concatenate([starts, *proposed]))
        lows, highs = np.full(len(starts), np.inf), np.full(len(starts), -np.inf)
        rows = np.zeros(len(starts), np.int64)
        for filled, low, high, count in job.over_partitions("Ranking", _count, starts):
            lows[filled], highs[filled] = (
                np.minimum(lows[filled], low),
                np.maximum(highs[filled], high),
            )
            rows[filled] += count
        runs = Runs(lows[rows > 0], highs[rows > 0], offsets_of(rows[rows > 0]))
        at = np.searchsorted(runs.before, ranks_of(int(runs.before[-1])), side="right") - 1
        near = np.intersect1d(
            at[:, None] + np.arange(-_BESIDE, _BESIDE + 1), np.arange(len(runs.lows))
        )
        spans = np.column_stack([runs.lows, runs.highs])[near[runs.lows[near] < runs.highs[near]]]
    return runs


def _propose(job: Job, spans: Array, widest: float | None, partition: int) -> Array:
    """Values at which to start further runs: some evenly through each span, and its last."""
    values = job.shelf.get(SORTED, partition)
    found = [np.unique(np.floor(values / widest)) * widest] if widest else []
    for low, high in spans:
        own = values[np.searchsorted(values, low) : np.searchsorted(values, high, side="right")]
        found += [own[:: len(own) // _FINER + 1], own[-1:]]
    return np.unique(np.concatenate(found))


def _count(job: Job, starts: Array, partition: int) -> tuple[Array, Array, Array, Array]:
    """Which runs have values here, and the least, the greatest and the number of those."""
    values = job.shelf.get(SORTED, partition)
    ends = np.append(np.searchsorted(values, starts), len(values))
    filled = np.flatnonzero(np.diff(ends))
    return filled, values[ends[filled]], values[ends[filled + 1] - 1], np.diff(ends)[filled]
