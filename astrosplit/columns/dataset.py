"""Several tables as one run of rows."""

from __future__ import annotations

import copy
import hashlib
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from astrosplit._core.errors import AstrosplitError, DataError, NoRowsError, Remedy, counted
from astrosplit._core.progress import task
from astrosplit.columns.observations import HeaderOptions
from astrosplit.columns.table_choice import NO_OPTIONS, Extend, Needs, choose_tables, unextended
from astrosplit.io.astropy_header import read_columns
from astrosplit.io.table import Column, Field, Table
from astrosplit.kernels.arrays import MAX_ROWS, Array
from astrosplit.kernels.groupwise import extremes
from astrosplit.kernels.text import offsets_of
from astrosplit.parallel.scratch import ScratchDir

Result = TypeVar("Result")


class TooManyRowsError(DataError):
    """Whoever can work in partitions takes this as the signal to."""

    def __init__(self, count: int, most: int) -> None:
        super().__init__(
            f"There are about {count:,} rows, and this works on at most {most:,} at once.",
            "Give it the rows in parts. A split or an audit takes any number.",
        )
        self.count = count


@dataclass
class Notes:
    """What the report should say about how the data were read."""

    columns: dict[str, list[str]] = field(default_factory=dict)
    dates: dict[str, tuple[float, float]] = field(default_factory=dict)  # each column's, as MJD
    findings: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    not_checked: list[str] = field(default_factory=list)
    absent: dict[Hashable, AstrosplitError] = field(default_factory=dict)  # see `Dataset.lacks`

    def used(self, role: str, columns: str) -> None:
        if columns not in self.columns.setdefault(role, []):
            self.columns[role].append(columns)

    def spans(self, name: str, *dates: float) -> None:
        self.dates[name] = extremes(np.array([*self.dates.get(name, ()), *dates]))

    def add(self, other: Notes) -> None:
        for role, used in other.columns.items():
            for columns in used:
                self.used(role, columns)
        for name, dates in other.dates.items():
            self.spans(name, *dates)
        for kind in ("findings", "warnings", "not_checked"):
            getattr(self, kind)[:] = dict.fromkeys(getattr(self, kind) + getattr(other, kind))

    def warn(self, warning: str) -> None:
        if warning not in self.warnings:
            self.warnings.append(warning)


@dataclass
class Part:
    """One table, the columns read from it, and its place among all rows."""

    table: Table
    rows: slice
    columns: dict[str, Column]
    first_row: int = 0  # of its partition, among all rows

    def __len__(self) -> int:
        return int(self.rows.stop - self.rows.start)

    def column(self, field: Field) -> Column:
        self.load([field])
        if field.name not in self.columns:
            self.columns[field.name] = self.table.keyword_column(field.name, np.arange(len(self)))
        return self.columns[field.name]

    def cells(self, field: Field, rows: Array) -> Column:
        """Some rows of a column, without spelling a keyword out for all."""
        if field.name in self.columns or _own(self.table, [field]):
            return self.column(field)[rows]
        return self.table.keyword_column(field.name, rows)

    def is_constant(self, fields: Sequence[Field]) -> bool:
        return not (self.table.whole_files or _own(self.table, fields))

    def load(self, fields: Sequence[Field]) -> None:
        """Read, in one pass, those of the table's columns that are not yet in memory."""
        if names := _own(self.table, [f for f in fields if f.name not in self.columns]):
            self.columns |= read_columns(self.table, names, lambda size: None)

    def refuse(self, field: Field, bad: Array, fault: str, *remedies: Remedy) -> DataError:
        """The error for the cells under the mask `bad`, which quotes the first."""
        rows = np.flatnonzero(bad)
        file, row = self.table.place(int(rows[0]))
        return DataError(
            f"{field.name!r} has {fault} in {counted(len(rows), 'row')}, first "
            f"{self.column(field).cell(rows[0])!r} in row {row} (counting from 0) of {file}.",
            *remedies,
            rows=rows + self.rows.start + self.first_row,
        )


class Dataset:
    """Opens every input and reads the needed columns, in one pass over each."""

    def __init__(
        self,
        items: list[Any],
        needs: Needs,
        missing: Sequence[str] = (),
        hdu: str | None = None,
        per_file: bool | None = None,
        extras: Needs = lambda table: (),
        most_rows: int | None = MAX_ROWS,
        headers: HeaderOptions = NO_OPTIONS,
        extend: Extend = unextended,
    ) -> None:
        """`items` are Paths and tables. `extras` are read along with the needs, to save a pass.

        Without `most_rows`, the tables know their rows already, and no column is read yet.
        """
        self.items = items
        self.paths = [item for item in items if isinstance(item, Path)]
        self.missing = missing
        self.first_row = 0  # of a partition, among all rows
        self.keys: dict[Hashable, Any] = {}  # what `read_keys` has hashed
        self.continues = False  # an earlier split, some of whose ids and values it may lack
        self.partial = False  # whether there are other partitions
        self.time_columns: Sequence[tuple[str | None, Any]] = ()  # each with its TimeOptions
        self.notes = Notes()
        self._memory: dict[Hashable, Any] = {}
        self._scratch: ScratchDir | None = None
        tables = choose_tables(items, needs, hdu, per_file, headers, extend)
        columns: list[dict[str, Column]] = [{} for _ in tables]
        if most_rows is not None:
            expected = sum(table.estimated_rows for table in tables if not table.whole_files)
            if expected > max(most_rows, 0):
                raise TooManyRowsError(expected, most_rows)
            with task("Reading", sum(table.size for table in tables) or None) as advance:
                columns = [
                    read_columns(own, _own(own, [*needs(own), *extras(own)]), advance)
                    for own in tables
                ]
        self.starts = offsets_of([table.rows for table in tables])
        self.rows = int(self.starts[-1])
        if self.rows > MAX_ROWS:
            raise TooManyRowsError(self.rows, MAX_ROWS)
        spans = map(slice, self.starts.tolist(), self.starts[1:].tolist())
        self.parts = list(map(Part, tables, spans, columns))
        if self.rows == 0:
            where = tables[0].name if len(tables) == 1 else "any input"
            raise NoRowsError(f"There are no rows in {where}.", "Check the query or the export.")

    def __iter__(self) -> Iterator[Part]:
        """The parts that have rows."""
        return (part for part in self.parts if len(part))

    def as_partition(self, first_row: int, scratch: ScratchDir | None) -> None:
        """Mark it as one of several, which may have columns and values that it lacks."""
        self.partial, self._scratch = True, scratch
        for own in (self, *self.parts):
            own.first_row = first_row  # type: ignore[attr-defined]

    def load(self, needs: Needs) -> None:
        """Read these columns of each table in one pass."""
        for part in self:
            part.load(needs(part.table))

    def locate(self, row: int) -> tuple[Part, int]:
        part = self.parts[np.searchsorted(self.starts, row, side="right") - 1]
        return part, int(row - part.rows.start)

    def place(self, row: int) -> tuple[str, int]:
        """The file that a row is in, and its number there."""
        part, own = self.locate(row)
        return part.table.place(own)

    def files(self) -> tuple[list[str], Array]:
        """The inputs' names, and where the rows of each start, with the total last."""
        if self.parts[0].table.whole_files:
            return list(map(str, self.paths)), np.arange(self.rows + 1)
        return [part.table.name for part in self.parts], self.starts

    def lacks(
        self, what: Hashable, error: AstrosplitError, *, unless_continuing: bool = True
    ) -> None:
        """What the user named is not here. A partition notes that, as others may have it."""
        if not (self.continues and unless_continuing):
            if not self.partial:
                raise error
            self.notes.absent[what] = error

    def once(self, key: Hashable, work: Callable[[], Result]) -> Result:
        """The result of `work`, kept for whoever next asks with this key."""
        if key not in self._memory:
            self._memory[key] = work()
        return self._memory[key]

    def stored(self, key: Hashable, work: Callable[[], Result]) -> Result:
        """A partition is opened anew for each stage. It keeps this result in a working file."""
        if self._scratch is None:
            return work()
        name = hashlib.sha256(repr((self.first_row, key)).encode()).hexdigest()
        if self._scratch.file(name).exists():
            return self._scratch.get(name)
        self._scratch.put(name, result := work())
        return result

    def aside(self) -> Dataset:
        """The same data, for a trial whose notes the report should not get."""
        twin = copy.copy(self)
        twin.notes = Notes()
        return twin

    def detached(self) -> Dataset:
        """The same without what `once` keeps, for such a result to hold without making a cycle."""
        twin = self.aside()
        twin._memory = {}
        return twin

    def release(self, but: Needs | None = None) -> None:
        """Free the columns, and all that was kept of them. They are read again if needed.

        With `but`, those columns stay, and so do the hashes.
        """
        self._memory.clear()
        if but is None:
            self.keys.clear()
        for part in self.parts:
            kept = _own(part.table, but(part.table)) if but else ()
            part.columns = {name: own for name, own in part.columns.items() if name in kept}


def stacked(arrays: Sequence[Array]) -> Array:
    """One array for all rows from one for each part, with no copy if there is one part."""
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)


def _own(table: Table, fields: Sequence[Field]) -> list[str]:
    """The names that are columns of the table, and not keywords."""
    own = table.fields_by(str)
    return list(dict.fromkeys(field.name for field in fields if field.name in own))
