"""A table with further columns, which are not in its file."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any

from astrosplit._core.progress import Advance
from astrosplit.io.file_rows import FileTable
from astrosplit.io.table import Column, Field, Table, Window
from astrosplit.kernels.arrays import Array

# Each column is worked out from the table, once that knows its rows.
Added = Mapping[Field, Callable[[Table], Column]]


def with_columns(table: Table, added: Added, *, blank: bool = False) -> Table:
    """`blank` says that they are empty, and stand for what other rows of each id have."""
    if not isinstance(table, FileTable):
        return Extended(table, added, blank)
    for field, make in added.items():
        table.add(field, make(table))
    return table


class Extended(Table):
    """Its rows are written and taken as they are stored."""

    def __init__(self, table: Table, added: Added, blank: bool) -> None:
        self.inner, self._added = table, {field.name: make for field, make in added.items()}
        self.fields = [*(own for own in table.fields if own.name not in self._added), *added]
        self.name, self.filename, self.is_nameless = table.name, table.filename, table.is_nameless
        self.meta, self.size, self.rows = table.meta, table.size, table.rows
        self.holds_arrays = table.holds_arrays
        self.stored: Table = table.stored if isinstance(table, Extended) else table
        self.follows_id: bool = blank or getattr(table, "follows_id", False)

    def read(self, names: Sequence[str], advance: Advance) -> dict[str, Column]:
        own = [name for name in names if name not in self._added]
        columns = self.inner.read(own, advance) if own or not self.rows else {}
        self.rows = self.inner.rows
        return columns | {name: self._added[name](self.inner) for name in {*names} - {*own}}

    def take(self, mask: Array) -> Any:
        return self.inner.take(mask)

    def check_unchanged(self) -> None:
        self.inner.check_unchanged()

    def cell_blocks(self, name: str) -> Iterator[Any]:
        return super().cell_blocks(name) if name in self._added else self.inner.cell_blocks(name)

    def array_shapes(self) -> dict[str, tuple[int, ...]]:
        return {k: own for k, own in self.inner.array_shapes().items() if k not in self._added}

    def is_scalar(self, name: str) -> bool:
        return name in self._added or self.inner.is_scalar(name)

    @property
    def estimated_rows(self) -> int:
        return self.inner.estimated_rows

    def restrict(self, window: Window) -> None:
        super().restrict(window)
        self.inner.restrict(window)

    def keyword(self, name: str) -> Any:
        return self.inner.keyword(name)

    @property
    def keywords(self) -> Collection[str]:
        return self.inner.keywords


def as_stored(table: Table) -> Any:
    return table.stored if isinstance(table, Extended) else table
