"""The sides of a Dask frame, and the values of its rows, as lazy frames and series."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from astrosplit.output.run import RowValues
from astrosplit.partitioned.shelf import Shelf
from astrosplit.partitioned.side_writing import check_same_rows
from astrosplit.rules.recipe import Recipe
from astrosplit.rules.sides import sides_of

_NO_ROWS = RowValues(np.zeros(0, np.uint8), lambda: np.zeros(0, np.int64), np.zeros(0, np.int32))


@dataclass(frozen=True)
class LazyFrame:
    """`shelf` has each unit's outcomes, groups and folds, and the fingerprint of its keys."""

    frame: Any
    units: Sequence[tuple[int, Any]]  # the number of each, and the task that gives its rows
    shelf: Shelf
    recipe: Recipe

    def side(self, side: int) -> Any:
        return self._built(partial(_side, self.shelf, self.recipe, side), self.frame._meta)

    def per_row(self, convert: Callable[[RowValues], Any]) -> Any:
        return self._built(
            partial(_per_row, self.shelf, self.recipe, convert),
            _series(self.frame._meta, convert(_NO_ROWS)),
        )

    def _built(self, step: Callable[[Any, int], Any], meta: Any) -> Any:
        import dask
        import dask.dataframe as dd

        lazy_step = dask.delayed(step, pure=False, traverse=False)
        tasks = [lazy_step(task, unit) for unit, task in self.units]
        return dd.from_delayed(tasks, meta, self.frame.divisions, verify_meta=False)


def _side(shelf: Shelf, recipe: Recipe, side: int, rows: Any, unit: int) -> Any:
    return rows[sides_of(_values(shelf, recipe, rows, unit).outcomes) == side]


def _per_row(shelf: Shelf, recipe: Recipe, convert: Any, rows: Any, unit: int) -> Any:
    return _series(rows, convert(_values(shelf, recipe, rows, unit)))


def _values(shelf: Shelf, recipe: Recipe, rows: Any, unit: int) -> RowValues:
    if not len(rows) and not shelf.path("unit", unit).exists():
        return _NO_ROWS
    stamp, outcomes, groups, folds = shelf.get("unit", unit)
    check_same_rows(recipe, rows, stamp)
    return RowValues(outcomes, lambda: groups, folds)


def _series(rows: Any, values: Any) -> Any:
    import pandas as pd

    return pd.Series(values, rows.index)
