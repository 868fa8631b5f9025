"""Several tables as one run of rows."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from astrosplit.columns.names import constant_value
from astrosplit.errors import DataError, MissingColumnError, Remedy, counted
from astrosplit.formats.in_memory import to_column
from astrosplit.formats.inputs import expand, open_tables
from astrosplit.formats.table import Column, Field, Table
from astrosplit.kernels.arrays import MAX_ROWS, Array
from astrosplit.kernels.text import Text, offsets_of
from astrosplit.progress import task

# The columns to read from a table. Raises MissingColumnError if the table will not do.
Needs = Callable[[Table], Sequence[Field]]


@dataclass
class Notes:
    """What the report should say about how the data were read."""

    columns: dict[str, list[str]] = field(default_factory=dict)
    findings: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    not_checked: list[str] = field(default_factory=list)

    def used(self, role: str, columns: str) -> None:
        if columns not in self.columns.setdefault(role, []):
            self.columns[role].append(columns)

    def warn(self, warning: str) -> None:
        if warning not in self.warnings:
            self.warnings.append(warning)


@dataclass
class Part:
    """One table, the columns read from it, and its place among all rows."""

    table: Table
    rows: slice
    columns: dict[str, Column]

    def __len__(self) -> int:
        return int(self.rows.stop - self.rows.start)

    def column(self, field: Field) -> Column:
        if field.name in self.columns:
            return self.columns[field.name]
        value = constant_value(self.table, field.name)
        cell = Column(Text.of([value])) if isinstance(value, str) else to_column([value])
        assert cell is not None
        return cell[np.zeros(len(self), np.intp)]

    def refuse(self, field: Field, bad: Array, fault: str, *remedies: Remedy) -> DataError:
        """The error for the cells under the mask `bad`, which quotes the first."""
        rows = np.flatnonzero(bad)
        return DataError(
            f"{field.name!r} has {fault} in {counted(len(rows), 'row')} of {self.table.name}, "
            f"first {self.column(field).cell(rows[0])!r} in row {rows[0]} (counting from 0).",
            *remedies,
            rows=rows + self.rows.start,
        )


class Dataset:
    """Opens every input and reads the needed columns, in one pass over each."""

    def __init__(
        self, source: Any, needs: Needs, missing: Sequence[str] = (), hdu: str | None = None
    ) -> None:
        items = expand(source)
        self.paths = [item for item in items if isinstance(item, Path)]
        self.missing = missing
        self.notes = Notes()
        with task("Reading", sum(path.stat().st_size for path in self.paths) or None) as advance:
            tables, columns = [], []
            for item in items:
                table, fields = _first_suitable(open_tables(item, hdu), needs)
                _check_size(table.rows)
                own = {field.name for field in table.fields}
                names = list(dict.fromkeys(field.name for field in fields if field.name in own))
                columns.append(table.read(names, advance))
                tables.append(table)
        self.starts = offsets_of([table.rows for table in tables])
        self.rows = int(self.starts[-1])
        _check_size(self.rows)
        spans = map(slice, self.starts.tolist(), self.starts[1:].tolist())
        self.parts = list(map(Part, tables, spans, columns))
        if self.rows == 0:
            where = tables[0].name if len(tables) == 1 else "any input"
            raise DataError(f"There are no rows in {where}.", "Check the query or the export.")

    def __iter__(self) -> Iterator[Part]:
        """The parts that have rows."""
        return (part for part in self.parts if len(part))

    def locate(self, row: int) -> tuple[Part, int]:
        part = self.parts[np.searchsorted(self.starts, row, side="right") - 1]
        return part, int(row - part.rows.start)

    def release(self) -> None:
        """Free the columns, once the sides are decided."""
        for part in self.parts:
            part.columns.clear()


def stacked(arrays: Sequence[Array]) -> Array:
    """One array for all rows from one for each part, with no copy if there is one part."""
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)


def _check_size(rows: int) -> None:
    if rows > MAX_ROWS:
        raise DataError(
            f"There are {rows:,} rows, and one run takes at most {MAX_ROWS:,}.",
            "A split by id gives the same sides when the files are split one at a time.",
        )


def _first_suitable(tables: Sequence[Table], needs: Needs) -> tuple[Table, Sequence[Field]]:
    """The first table that has the needed columns; else the complaint about the widest."""
    for table in tables:
        try:
            return table, needs(table)
        except MissingColumnError:
            continue
    widest = max(tables, key=lambda table: len(table.fields))
    return widest, needs(widest)
