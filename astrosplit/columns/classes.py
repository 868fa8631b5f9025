"""The classes to stratify by: a column's values, or bins of a numeric column."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from astrosplit._core.errors import DataError
from astrosplit.columns.dataset import Dataset, Part, stacked
from astrosplit.columns.keys import read_keys
from astrosplit.columns.names import require_composite
from astrosplit.columns.numbers import as_numbers, declared_missing
from astrosplit.kernels.arrays import Array

MOST_CLASSES = 10_000
DEFAULT_BINS = 10
MISSING = "(missing)"
_MOST_NUMERIC_CLASSES = 50


class Classes(NamedTuple):
    """Rows with no class form one of their own."""

    codes: Array
    names: list[str]


class Spread(NamedTuple):
    """Enough of a numeric column to tell a measurement from a class."""

    has_fractions: bool
    has_gaps: bool
    some: Array  # distinct values: all, or one more than a column of classes has

    @classmethod
    def joined(cls, spreads: Sequence[Spread]) -> Spread:
        fractions, gaps, some = zip(*spreads, strict=True)
        return cls(any(fractions), any(gaps), np.unique(np.concatenate(some)))

    @property
    def is_measured(self) -> bool:
        """If so, its floats need not make good keys."""
        return self.has_fractions and len(self.some) > _MOST_NUMERIC_CLASSES


def spread_of(values: Array) -> Spread:
    gaps = np.isnan(values)
    some = np.unique(values[:1000])
    if len(some) <= _MOST_NUMERIC_CLASSES:
        some = np.union1d(some, values[~np.isin(values, some)])
    some = some[: _MOST_NUMERIC_CLASSES + 1]
    return Spread(bool((values != np.trunc(values))[~gaps].any()), bool(gaps.any()), some)


def read_classes(data: Dataset, name: str, bins: int | Sequence[float] | None) -> Classes:
    """`bins` is a number of equally filled bins, or their inner edges."""
    whole = all(_holds_integers(part, name) for part in data)
    values = None if whole and bins is None else class_numbers(data, name, strict=bins is not None)
    if bins is None and values is not None and spread_of(values).is_measured:
        bins = DEFAULT_BINS
    if bins is not None and values is not None:
        data.notes.used("classes", f"{name} (binned)")
        return _with_unknown(*binned(values, bins))

    keys = read_keys(data, name, None, "classes")
    codes, distinct = keys.numbered
    check_class_count(name, len(distinct))
    return _with_unknown(codes, list(map(keys.label, keys.first_rows)))


def _holds_integers(part: Part, name: str) -> bool:
    values = part.column(require_composite(part.table, name)[0]).values
    return isinstance(values, np.ndarray) and values.dtype.kind in "iub"


def check_class_count(name: str, count: int) -> None:
    if count > MOST_CLASSES:
        raise DataError(
            f"{name!r} has {count:,} classes or more; the limit is {MOST_CLASSES:,}.",
            ("If it is a number, bin it", f"--bins {DEFAULT_BINS}"),
        )


def class_numbers(data: Dataset, name: str, strict: bool) -> Any:
    """The column as floats; None, unless `strict`, if it holds anything else."""
    found = []
    for part in data:
        fields = require_composite(part.table, name)
        column = part.column(fields[0])
        if not strict and (len(fields) > 1 or as_numbers(column[:100]).unreadable is not None):
            return None
        values, unreadable = as_numbers(column, data.missing)
        if unreadable is not None:
            if not strict:
                return None
            raise part.refuse(
                fields[0], unreadable, "text that cannot be binned", "Leave out --bins."
            )
        found.append(np.where(np.isin(values, declared_missing(data.missing)), np.nan, values))
    return stacked(found)


def binned(values: Array, bins: Any) -> tuple[Array, list[str]]:
    known = ~np.isnan(values)
    if isinstance(bins, int):
        levels = np.arange(1, bins) / bins
        bins = np.quantile(values[known], levels, method="higher").tolist() if known.any() else []
    edges = np.unique(bins)
    names = [f"[{low:.6g}, {high:.6g})" for low, high in pairwise([-np.inf, *edges, np.inf])]
    return np.where(known, np.searchsorted(edges, values, side="right"), -1).astype(np.int32), names


def _with_unknown(codes: Array, names: list[str]) -> Classes:
    if codes.min() >= 0:
        return Classes(codes, names)
    return Classes(np.where(codes < 0, np.int32(len(names)), codes), [*names, MISSING])
