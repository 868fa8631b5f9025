"""The classes to stratify by: a column's values, or bins of a numeric column."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from astrosplit._core.errors import DataError
from astrosplit.columns.dataset import Dataset, stacked
from astrosplit.columns.keys import read_keys
from astrosplit.columns.names import require_composite
from astrosplit.columns.numbers import as_numbers, known_numbers
from astrosplit.columns.partitions import Partitions
from astrosplit.kernels.arrays import Array
from astrosplit.kernels.groupwise import histogram, look_up
from astrosplit.parallel.reductions import value_runs

MOST_CLASSES = 10_000
DEFAULT_BINS = 10
MISSING = "(missing)"
_MOST_NUMERIC_CLASSES = 50


class Classes(NamedTuple):
    """The classes of all partitions. The last is that of the rows which have none."""

    column: str
    names: list[str]
    edges: Array | None  # of the bins
    hashes: Array  # of the values
    rows: Array = np.zeros(0)

    @property
    def rarity(self) -> Array:
        """Each class's rank by its rows, from the rarest."""
        return self.rows.argsort(kind="stable").argsort()

    def codes(self, data: Dataset) -> Array:
        if self.edges is not None:
            data.notes.used("classes", f"{self.column} (binned)")
            values = _numbers(data, self.column, strict=True)
            bins = np.searchsorted(self.edges, values, side="right").astype(np.int32)
            return np.where(np.isnan(values), np.int32(len(self.names) - 1), bins)
        labels, distinct = read_keys(data, self.column, None, "classes").numbered
        own = np.append(np.searchsorted(self.hashes, distinct), len(self.names) - 1)
        return look_up(own.astype(np.int32), labels)


def read_classes(rows: Partitions, column: str, bins: int | Sequence[float] | None) -> Classes:
    """`bins` is a number of equally filled bins, or their inner edges."""
    if bins is None and _is_measured(list(rows.map("Finding classes", _spread, column))):
        bins = DEFAULT_BINS
    if bins is None:
        labels: dict[int, str] = {}
        for own in rows.map("Finding classes", _labels, column):
            labels = own | labels
            if len(labels) > MOST_CLASSES:
                raise DataError(
                    f"{column!r} has over {MOST_CLASSES:,} classes, which is the limit.",
                    ("If it is a number, bin it", f"--bins {DEFAULT_BINS}"),
                )
        names = [labels[own] for own in sorted(labels)]
        classes = Classes(column, [*names, MISSING], None, np.array(sorted(labels), np.uint64))
    else:
        edges = np.unique(_quantiles(rows, column, bins) if isinstance(bins, int) else bins)
        names = [f"[{low:.6g}, {high:.6g})" for low, high in pairwise([-np.inf, *edges, np.inf])]
        classes = Classes(column, [*names, MISSING], edges, np.zeros(0))
    counts = rows.map("Finding classes", lambda d: histogram(classes.codes(d), len(names) + 1))
    return classes._replace(rows=counts.total())


def _quantiles(rows: Partitions, column: str, bins: int) -> Array:
    levels = np.arange(1, bins) / bins
    runs = value_runs(
        rows.executor, rows.executor.lazy(_numbers, rows.data, column, True), [*levels]
    )
    ranks = np.ceil(levels * (runs.before[-1] - 1))
    return (
        runs.lows[np.searchsorted(runs.before, ranks, "right") - 1] if len(runs.lows) else runs.lows
    )


def _is_measured(spreads: list[tuple[bool, Array] | None]) -> bool:
    """Whether it has fractions and many values. Its floats then need not make good keys."""
    known = [own for own in spreads if own is not None]
    if len(known) < len(spreads) or not any(fractions for fractions, _ in known):
        return False
    return len(np.unique(np.concatenate([some for _, some in known]))) > _MOST_NUMERIC_CLASSES


def _spread(data: Dataset, column: str) -> tuple[bool, Array] | None:
    """Whether a number has a fraction, and some distinct ones. None if there is other text."""
    stored = (part.column(require_composite(part.table, column)[0]).values for part in data)
    if not data.partial and all(
        isinstance(v, np.ndarray) and v.dtype.kind in "iub" for v in stored
    ):
        return None
    if (values := _numbers(data, column, strict=False)) is None:
        return None
    some = np.unique(values[:1000])
    if len(some) <= _MOST_NUMERIC_CLASSES:
        some = np.union1d(some, values[~np.isin(values, some)])
    return bool((values > np.floor(values)).any()), some[: _MOST_NUMERIC_CLASSES + 1]


def _labels(data: Dataset, column: str) -> dict[int, str]:
    keys = read_keys(data, column, None, "classes")
    some = zip(keys.numbered[1][: MOST_CLASSES + 1].tolist(), keys.first_rows, strict=False)
    return {own: keys.label(row) for own, row in some}


def _numbers(data: Dataset, name: str, strict: bool) -> Any:
    """The column as floats; None, unless `strict`, if it holds anything else."""
    found = []
    for part in data:
        fields = require_composite(part.table, name)
        column = part.column(fields[0])
        if not strict and (len(fields) > 1 or as_numbers(column[:100]).unreadable is not None):
            return None
        values, unreadable = known_numbers(column, data.missing)
        if unreadable is not None:
            if not strict:
                return None
            raise part.refuse(
                fields[0], unreadable, "text that cannot be binned", "Leave out --bins."
            )
        found.append(values)
    return stacked(found)
