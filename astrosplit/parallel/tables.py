"""The plain tables that stages pass to each other: dicts of arrays."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa

from astrosplit.io.arrow import to_arrow, values_of
from astrosplit.kernels.arrays import Array
from astrosplit.kernels.groupwise import look_up
from astrosplit.kernels.text import Text, concatenate

Columns = dict[str, Any]  # arrays and Texts of one length
Tables = dict[str, Columns]


def length(columns: Columns) -> int:
    return len(next(iter(columns.values()), ()))


def taken(columns: Columns, rows: Array | slice) -> Columns:
    """The rows at these numbers, under this mask, or in this slice."""
    if isinstance(rows, slice):
        return {name: values[rows] for name, values in columns.items()}
    numbers = np.flatnonzero(rows) if rows.dtype == bool else rows
    return {
        name: values[numbers]
        if isinstance(values, Text) or values.ndim > 1
        else look_up(values, numbers)
        for name, values in columns.items()
    }


def only(columns: Columns, *names: str) -> Columns:
    """Those of the named columns that are there."""
    return {name: columns[name] for name in names if name in columns}


def stacked_columns(pieces: Sequence[Columns]) -> Columns:
    """The rows of all pieces. Where a piece lacks a column, it gets zeros or empty text."""
    if len(pieces) == 1:
        return dict(pieces[0])
    stacked = {}
    for name, like in {k: v for piece in pieces for k, v in piece.items()}.items():
        parts = [own[name] if name in own else _zeros(like, length(own)) for own in pieces]
        stacked[name] = concatenate(parts) if isinstance(like, Text) else np.concatenate(parts)
    return stacked


def stacked_tables(pieces: Sequence[Tables]) -> Tables:
    names = dict.fromkeys(name for piece in pieces for name in piece)
    return {name: stacked_columns([own[name] for own in pieces if name in own]) for name in names}


def write_tables(stream: IO[bytes], tables: Tables) -> None:
    """As an Arrow IPC file. Its one row has a list for each column, so that tables of any length
    share the file."""
    lists = {}
    for table, columns in tables.items():
        for column, values in columns.items():
            cells = to_arrow(values.ravel() if column == "corners" else values)
            ends = to_arrow(np.array([0, len(cells)]))
            lists[f"{column} {table}"] = pa.LargeListArray.from_arrays(ends, cells)
    batch = pa.RecordBatch.from_arrays(list(lists.values()), list(lists))
    with pa.ipc.new_file(stream, batch.schema) as writer:
        writer.write_batch(batch)


def map_tables(path: Path) -> Tables:
    """Those that `write_tables` wrote. A row is read from the file only when it is used."""
    with pa.memory_map(str(path)) as source:
        batch = pa.ipc.open_file(source).get_batch(0)
    tables: Tables = {}
    for label, cells in zip(batch.schema.names, batch.columns, strict=True):
        (column, _, table), values = label.partition(" "), values_of(cells.values)
        values = values.reshape(-1, 4, 3) if column == "corners" else values
        tables.setdefault(table, {})[column] = values
    return tables


def _zeros(like: Any, rows: int) -> Any:
    if isinstance(like, Text):
        return Text(like.data[:0], np.zeros(rows + 1, np.int64))
    return np.zeros(rows, like.dtype)
