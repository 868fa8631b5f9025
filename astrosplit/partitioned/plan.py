"""Cuts the inputs into partitions: large files into windows, and small ones joined."""

from __future__ import annotations

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from astrosplit._core.errors import DataError
from astrosplit._core.resources import ROW_BYTES, require_memory
from astrosplit.calibration.dependencies import report_fields
from astrosplit.columns.dataset import Dataset
from astrosplit.columns.hours import partners_of_time
from astrosplit.columns.motions import epoch_fields
from astrosplit.columns.positions import PositionColumns
from astrosplit.columns.table_choice import first_suitable
from astrosplit.columns.time_names import time_candidates
from astrosplit.io.in_memory import wrap_table
from astrosplit.io.inputs import is_lazy, open_tables
from astrosplit.io.stored import StoredFile, changed, unreadable
from astrosplit.io.table import FILENAME, RowTable, Window
from astrosplit.kernels.arrays import Array
from astrosplit.kernels.text import offsets_of
from astrosplit.kernels.threads import blocks
from astrosplit.output.memory_file import BYTES_A_PLACE
from astrosplit.partitioned.shelf import Shelf
from astrosplit.partitioned.workers import Workers
from astrosplit.rules.recipe import Recipe

PARTITION_ROWS = 1_000_000
_FILES_AT_ONCE = 64


class Unit(NamedTuple):
    """A file, a table in memory or a partition of a Dask frame. Each gives its sides a file."""

    given: int  # which of the inputs it is, or is part of
    path: Path | None
    stamp: Any = None  # by which a change is noticed
    first_row: int = 0  # within that input


class Piece(NamedTuple):
    unit: int
    window: Window


@dataclass(frozen=True)
class Plan:
    """Where the rows are. It goes to every worker."""

    shelf: Shelf
    recipe: Recipe
    folder: Path  # from which paths count: workers may have started elsewhere
    also: str | None  # a further column that every table must have
    units: Sequence[Unit] = ()
    partitions: Sequence[Sequence[Piece]] = ()
    continues: bool = False  # an earlier split
    shard_rows: int = PARTITION_ROWS

    def __len__(self) -> int:
        return len(self.partitions)

    @cached_property
    def starts(self) -> Array:
        """Where each partition's rows start, and last the total."""
        return offsets_of([sum(piece.window.rows for piece in own) for own in self.partitions])

    @cached_property
    def unit_starts(self) -> Array:
        rows = np.zeros(len(self.units), np.int64)
        for unit, window in (piece for own in self.partitions for piece in own):
            rows[unit] += window.rows
        return offsets_of(rows)

    @property
    def rows(self) -> int:
        return int(self.starts[-1])

    @property
    def shards(self) -> int:
        """Among how many the rows are dealt out, so that each gets about a partition's worth."""
        return -(-self.rows // self.shard_rows)

    def shards_for(self, memory_bytes: int) -> int:
        """The further shards that so large a memory takes."""
        return memory_bytes // (BYTES_A_PLACE * self.shard_rows)

    def table(self, unit: int) -> RowTable:
        """The whole of a unit. Of a table in memory, only the columns that were put aside."""
        path, stamp = self.units[unit][1:3]
        if path is None:
            return wrap_table(self.shelf.get("table", unit))
        try:
            file = StoredFile(self.folder / path, self.shelf.path("unpacked", unit))
        except OSError as error:
            raise unreadable(path, error) from error
        if stamp not in (None, file.stamp):
            raise changed(path)
        needs = partial(self.recipe.needs, also=self.also)
        table = first_suitable(open_tables(file, self.recipe.hdu), needs)
        assert isinstance(table, RowTable)
        table.name = str(path)
        return table

    def read(self, partition: int, *, eager: bool = False) -> Dataset:
        """A partition may lack a column or a value that others have."""
        tables = []
        for unit, window in self.partitions[partition]:
            tables.append(self.table(unit))
            tables[-1].restrict(
                window._replace(first_row=window.first_row + self.units[unit].first_row)
            )
        data = self.recipe.read(tables, self.also, eager=eager)
        data.continues, data.absent, data.first_row = (
            self.continues,
            {},
            int(self.starts[partition]),
        )
        return data


def list_units(items: Sequence[Any]) -> tuple[list[Unit], list[Any]]:
    """The units, and what each holds: None for a file, else a table or a Dask task."""
    units: list[Unit] = []
    contents: list[Any] = []
    for i, item in enumerate(items):
        path = item if isinstance(item, Path) else None
        own = item.to_delayed() if is_lazy(item) else [None if path else item]
        units += [Unit(i, path)] * len(own)
        contents += own
    return units, contents


def make_plan(workers: Workers, plan: Plan, contents: Sequence[Any]) -> Plan:
    """Count every unit's rows. `plan` has the units, and as yet no partitions."""
    found: dict[int, tuple[Any, list[Window]]] = {}
    files = [i for i, unit in enumerate(plan.units) if unit.path]
    some = [files[block] for block in blocks(len(files), min(_FILES_AT_ONCE, len(files) // 16 + 1))]
    for own in workers.map(
        "Counting", partial(_count_files, plan, some, PARTITION_ROWS), len(some)
    ):
        found |= own
    for i in (i for i, own in enumerate(contents) if not (own is None or is_task(own))):
        found[i] = _put_aside(plan, i, contents[i])
    lazy = [i for i, own in enumerate(contents) if is_task(own)]
    counted = workers.map("Reading", partial(_put_aside, plan), lazy, [contents[i] for i in lazy])
    found |= dict(zip(lazy, counted, strict=True))

    units: list[Unit] = []
    partitions: list[list[Piece]] = []
    room, before = 0, dict.fromkeys((unit.given for unit in plan.units), 0)
    for i, unit in enumerate(plan.units):
        stamp, windows = found[i]
        units.append(unit._replace(stamp=stamp, first_row=before[unit.given]))
        for window in (window for window in windows if window.rows):
            work = f"A piece of {unit.path or 'the table'} that cannot be read in parts"
            require_memory(window.rows * ROW_BYTES, work, "Save it in smaller files or row groups.")
            if window.rows > room:
                partitions.append([])
                room = PARTITION_ROWS
            partitions[-1].append(Piece(i, window))
            room -= window.rows
            before[unit.given] += window.rows
    if not partitions:
        raise DataError("There are no rows in any input.", "Check the query or the export.")
    return replace(plan, units=units, partitions=partitions, shard_rows=PARTITION_ROWS)


def is_task(content: Any) -> bool:
    return hasattr(type(content), "__dask_graph__")


def fingerprint(recipe: Recipe, frame: Any) -> int:
    """Of the columns that decide the sides of a pandas frame, in the order of its rows."""
    import pandas as pd

    table, mark = wrap_table(frame), len(frame)
    for field in recipe.needs(table):
        hashes = pd.util.hash_pandas_object(pd.Series(table.cells(field.name)), index=False)
        mark = zlib.crc32(hashes.to_numpy().data, mark)
    return mark


def _count_files(
    plan: Plan, batches: list[list[int]], most_rows: int, batch: int
) -> dict[int, tuple[Any, list[Window]]]:
    tables: dict[int, Any] = {unit: plan.table(unit) for unit in batches[batch]}
    return {unit: (own.file.stamp, own.windows(most_rows)) for unit, own in tables.items()}


def _put_aside(plan: Plan, unit: int, content: Any) -> tuple[Any, list[Window]]:
    """Later steps read this copy, so a lazy partition is computed once for them all."""
    table, stamp = wrap_table(content), None
    needed = plan.recipe.needs(table, plan.also)
    if hasattr(content, "iloc"):
        stamp = fingerprint(plan.recipe, content)
        if plan.recipe.test is not None:  # a split, which unlike an audit reads few columns
            inspection = plan.recipe.inspection
            needed += [*report_fields(table, inspection), *PositionColumns().fields(table)]
            needed += time_candidates(table, inspection.time)
            needed += [own for field in needed for own in partners_of_time(table, field)]
            needed += epoch_fields(table, getattr(plan.recipe.sources, "epoch", None))
            names = {FILENAME, *(field.name + end for field in needed for end in ("", ".mask"))}
            content = content.loc[:, [str(label) in names for label in content.columns]]
    plan.shelf.put("table", unit, content)
    return stamp, [Window(0, table.rows)]
