"""Fingerprints of cells that hold arrays, which do not depend on how the arrays are stored.

Every value becomes a float: a number stands for itself, a missing value is NaN, and anything
else is a float made of its hash.
"""

from __future__ import annotations

import sys
from collections.abc import Iterator, Mapping
from types import NoneType
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from astrosplit.io.arrow import from_arrow, is_nested, trimmed, values_of
from astrosplit.io.sequences import to_column
from astrosplit.io.table import BLOCK_BYTES, Column, Runs, is_instance
from astrosplit.kernels.array_prints import run_prints
from astrosplit.kernels.arrays import Array
from astrosplit.kernels.mixing import mixed
from astrosplit.kernels.text import Text, offsets_of
from astrosplit.kernels.threads import blocks


def cell_prints(cells: Any) -> Array:
    """`cells` are a Column, Runs, or an array of numpy or Arrow."""
    values, offsets = _flat(cells)
    return run_prints(values, np.arange(len(values) + 1) if offsets is None else offsets)


def in_blocks(cells: Any) -> Iterator[Any]:
    """Any column in memory, some megabytes at a time, as `cell_prints` takes it."""
    if is_instance(cells, "polars", "Series"):
        cells = cells.to_arrow()
    elif is_instance(cells, "astropy.time", "Time"):
        cells = cells.mjd
    elif isinstance(cells, list | tuple | range):
        cells = np.fromiter(cells, object, len(cells))
    elif hasattr(cells, "isna"):  # pandas
        in_arrow = is_instance(cells.dtype, "pandas", "ArrowDtype")
        cells = pa.array(cells) if in_arrow else np.asarray(cells)
    size = cells.nbytes
    if isinstance(cells, np.ndarray) and cells.dtype == object:
        size += sum(getattr(cell, "nbytes", 0) or sys.getsizeof(cell) for cell in cells.flat)
    for block in blocks(len(cells), max(1, BLOCK_BYTES * len(cells) // max(1, size))):
        yield cells[block]


def _flat(cells: Any) -> tuple[Array, Array | None]:
    """All values in order, and where those of each cell start, unless each cell has one."""
    if isinstance(cells, pa.Array | pa.ChunkedArray):
        cells = _arrow_cells(cells)
    elif isinstance(cells, np.ndarray):
        cells = _numpy_cells(cells)
    if isinstance(cells, Runs):
        values, offsets = _flat(cells.values)
        return values, cells.offsets if offsets is None else offsets[cells.offsets]
    return _floats(cells), None


def _arrow_cells(cells: Any) -> Column | Runs:
    cells, types = cells.combine_chunks() if hasattr(cells, "chunks") else cells, pa.types
    kind = cells.type
    if isinstance(kind, pa.BaseExtensionType):
        return _arrow_cells(cells.storage)
    if types.is_map(kind):
        return _arrow_cells(cells.cast(pa.list_(pa.struct([kind.key_field, kind.item_field]))))
    if types.is_struct(kind):
        return _records(
            dict(zip((own.name for own in kind), cells.flatten(), strict=True)), len(cells)
        )
    if is_nested(kind):
        lengths = values_of(pc.list_value_length(cells).fill_null(0))
        return Runs(cells.flatten(), offsets_of(lengths))
    if types.is_boolean(kind) or types.is_decimal(kind):
        cells = cells.cast(pa.float64())
    column = from_arrow(cells.cast(pa.int64()) if types.is_duration(kind) else cells)
    assert column is not None
    return column


def _numpy_cells(cells: Any) -> Column | Runs:
    rows = len(cells)
    if cells.ndim > 1:
        return Runs(cells.reshape(-1), np.arange(rows + 1) * (cells.size // max(1, rows)))
    if cells.dtype.names:
        return _records({name: cells[name] for name in cells.dtype.names}, rows)
    if cells.dtype.kind == "c":
        return _numpy_cells(np.ma.column_stack([cells.real, cells.imag]))
    if cells.dtype.kind in "mV":
        cells = cells.astype(np.int64) if cells.dtype.kind == "m" else cells.astype("S")
    if cells.dtype != object:
        return to_column(cells) or Column(np.zeros(0))
    absent = np.ma.getmaskarray(cells)
    parts = [_cell_values(None if no else cell) for cell, no in zip(cells, absent, strict=True)]
    return Runs(Column(np.concatenate([[], *parts])), offsets_of(list(map(len, parts))))


def _cell_values(cell: Any) -> Array:
    """The values of one Python object."""
    if isinstance(cell, Mapping):
        fields = {str(name): np.fromiter([value], object) for name, value in cell.items()}
        return _floats(_records(fields, 1))
    if isinstance(cell, list | tuple):
        kinds = {*map(type, cell)}
        if kinds <= {float, bool, NoneType} or (
            kinds <= {float, int} and all(abs(value) <= 2**53 for value in cell)
        ):
            return np.array(cell, float)
        cell = np.fromiter(cell, object, len(cell))
    if isinstance(cell, int | float | complex | np.number | np.bool_ | np.ndarray):
        array = np.asanyarray(cell).reshape(-1)
        if type(array) is np.ndarray and array.dtype.kind in "iuf":
            return _floats(Column(array))
        if array.dtype != object or isinstance(cell, np.ndarray):
            return _flat(array)[0]
    column = to_column([cell]) or Column(Text.of([repr(cell)]))
    return _floats(column)


def _records(fields: Mapping[str, Any], rows: int) -> Column:
    """A record counts as one value. The order of its fields does not matter."""
    total = np.zeros(rows, np.uint64)
    for name, cells in fields.items():
        prints, label = cell_prints(cells), cell_prints(Column(Text.of([name])))
        total += np.where(prints == 0, prints, mixed(prints ^ label))
    return Column(_as_floats(total))


def _floats(column: Column) -> Array:
    values = column.values
    if isinstance(values, Text):
        text = trimmed(values)
        floats = _as_floats(run_prints(text.content, text.offsets - text.offsets[0]))
    elif values.dtype.kind == "M":
        floats = _floats(Column(values.astype("M8[ns]").view(np.int64), np.isnat(values)))
    else:
        with np.errstate(invalid="ignore"):
            floats = values.astype(np.float64)
            if values.dtype.kind in "iu" and values.itemsize == 8:
                rounded = np.flatnonzero(
                    (floats.astype(values.dtype) != values) | (floats == 2**64)
                )
                if len(rounded):
                    floats[rounded] = _as_floats(mixed(values[rounded].astype(np.uint64)))
    return floats if column.null is None else np.where(column.null, np.nan, floats)


def _as_floats(hashes: Array) -> Array:
    """Finite numbers, and NaN for the hash of nothing."""
    return np.where(hashes == 0, np.nan, (hashes >> np.uint64(2)).view(np.float64))
