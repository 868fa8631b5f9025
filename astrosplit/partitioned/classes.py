"""The classes of a column, agreed on by all partitions."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from astrosplit.columns.classes import (
    DEFAULT_BINS,
    MISSING,
    MOST_CLASSES,
    Spread,
    binned,
    check_class_count,
    class_numbers,
    spread_of,
)
from astrosplit.columns.dataset import Dataset
from astrosplit.columns.keys import read_keys
from astrosplit.kernels.arrays import Array
from astrosplit.partitioned.job import Job
from astrosplit.partitioned.ranking import exact_runs, put_sorted


class ClassPlan(NamedTuple):
    """It numbers the classes as `read_classes` would on all rows at once."""

    column: str
    names: list[str]
    edges: Array | None
    hashes: Array | None

    def codes(self, data: Dataset) -> Array:
        if self.hashes is None:
            data.notes.used("classes", f"{self.column} (binned)")
            codes = binned(class_numbers(data, self.column, strict=True), self.edges)[0]
        else:
            keys = read_keys(data, self.column, None, "classes")
            codes = np.where(keys.missing, -1, np.searchsorted(self.hashes, keys.positions))
        return np.where(codes < 0, len(self.names) - 1, codes).astype(np.int32)


def plan_classes(job: Job, column: str, bins: int | Sequence[float] | None) -> ClassPlan:
    spreads: list[Any] = job.over_partitions("Finding classes", _spread, column, bins is not None)
    if bins is None and None not in spreads and Spread.joined(spreads).is_measured:
        bins = DEFAULT_BINS
    if bins is None:
        labels: dict[int, str] = {}
        found = job.over_partitions("Finding classes", _labels, column)
        for own, _ in reversed(found):
            labels |= own
        check_class_count(column, len(labels))
        names = [labels[own] for own in sorted(labels)] + [MISSING] * any(gaps for _, gaps in found)
        return ClassPlan(column, names, None, np.array(sorted(labels), np.uint64))
    if isinstance(bins, int):
        levels = np.arange(1, bins) / bins

        def ranks_of(total: int) -> list[float]:
            return [math.ceil(level * (total - 1)) for level in levels] if total else []

        runs = exact_runs(job, ranks_of, None)
        bins = runs.lows[
            np.searchsorted(runs.before, ranks_of(runs.before[-1]), "right") - 1
        ].tolist()
    names = binned(np.zeros(0), bins)[1] + [MISSING] * any(own.has_gaps for own in spreads)
    return ClassPlan(column, names, np.array(bins), None)


def _spread(job: Job, column: str, strict: bool, partition: int) -> Spread | None:
    values = class_numbers(job.plan.read(partition), column, strict)
    if values is not None:
        put_sorted(job, partition, values)
    return None if values is None else spread_of(values)


def _labels(job: Job, column: str, partition: int) -> tuple[dict[int, str], bool]:
    keys = read_keys(job.plan.read(partition), column, None, "classes")
    some = zip(keys.numbered[1].tolist(), keys.first_rows[: MOST_CLASSES + 1], strict=False)
    return {own: keys.label(row) for own, row in some}, bool(keys.missing.any())
