"""Writes or takes the rows of each side, a unit at a time."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from astrosplit._core.errors import DataError
from astrosplit.io.in_memory import wrap_table
from astrosplit.io.table import RowTable
from astrosplit.kernels.arrays import Array
from astrosplit.output.side_files import SideInput, WriteOptions, write_sides
from astrosplit.partitioned.plan import Plan, fingerprint
from astrosplit.rules.recipe import Recipe


def unit_sides(plan: Plan, sides: Path, unit: int) -> Array:
    """From the file that has a byte for every row. Only what is used comes into memory."""
    return np.memmap(sides, np.uint8, "r")[slice(*plan.unit_starts[unit : unit + 2])].view(
        np.ndarray
    )


def whole_table(plan: Plan, unit: int, content: Any) -> RowTable:
    if content is not None:
        check_same_rows(plan.recipe, content, plan.units[unit].stamp)
    table = plan.table(unit) if content is None else wrap_table(content)
    table.rows = int(np.diff(plan.unit_starts[unit : unit + 2])[0])
    return table


def check_same_rows(recipe: Recipe, frame: Any, stamp: int | None) -> None:
    if stamp is not None and fingerprint(recipe, frame) != stamp:
        raise DataError(
            "The frame gave other rows, or another order, when it was computed again, "
            "so its rows can no longer be matched with their sides.",
            "Shuffles and samples can do that. Save it as Parquet or persist it, then split that.",
        )


def describe_units(
    plan: Plan, sides: Path, options: WriteOptions, batches: Sequence[Sequence[int]], batch: int
) -> list[SideInput]:
    """A table in memory is described by the columns that were put aside."""
    tables = ((unit, whole_table(plan, unit, None)) for unit in batches[batch])
    return [SideInput.of(table, unit_sides(plan, sides, unit), options) for unit, table in tables]


def write_units(
    plan: Plan,
    sides: Path,
    folder: Path,
    names: Sequence[Mapping[int, str]],
    options: WriteOptions,
    batches: Sequence[Sequence[int]],
    batch: int,
    content: Any = None,
) -> None:
    for unit in (unit for unit in batches[batch] if names[unit]):
        for name in names[unit].values():
            (folder / name).unlink(missing_ok=True)  # what a worker left when it died
        table, own = whole_table(plan, unit, content), unit_sides(plan, sides, unit)
        SideInput.of(table, own, options)
        write_sides(table, own, folder, names[unit], options, lambda rows: None)
