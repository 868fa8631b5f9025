"""Turns any library's array, or a list, into a column."""

from __future__ import annotations

import datetime
from typing import Any

import numpy as np
import pyarrow as pa

from astrosplit.io.arrow import from_arrow
from astrosplit.io.table import Column, is_instance
from astrosplit.kernels.arrays import Array
from astrosplit.kernels.text import Text


def to_column(values: Any) -> Column | None:
    """Any one-dimensional sequence as a column; None if a cell is not one plain value."""
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return from_arrow(values)
    if is_instance(values, "polars", "Series"):
        return from_arrow(values.to_arrow())
    if is_instance(values, "astropy.time", "Time"):
        return to_column(values.mjd)
    if hasattr(values, "isna") and not isinstance(values.dtype, np.dtype):  # pandas' own types
        kind = getattr(values.dtype, "categories", values).dtype
        no_arrow_type = kind == np.object_ or kind.name.lower().startswith(
            ("interval", "period", "sparse")
        )
        return to_column(np.asarray(values, object) if no_arrow_type else pa.array(values))
    if isinstance(values, list | tuple | range):
        # Left to itself, numpy would round large integers that stand beside a float.
        values = np.fromiter(values, object, len(values))
    null = np.asarray(values.mask) if isinstance(getattr(values, "mask", 0), np.ndarray) else None
    array = np.asarray(getattr(values, "unmasked", values))
    if array.ndim != 1 or array.dtype.kind in "Vcm":
        return None
    if array.dtype.kind in "OT":
        return _from_objects(array.astype(object), null)
    array = array.astype(array.dtype.newbyteorder("="), copy=False)
    if array.dtype.kind == "U":
        points = np.ascontiguousarray(array).view(np.uint32)
        if points.max(initial=0) > 127:
            return _from_objects(array.astype(object), null)
        array = points.astype(np.uint8).view(f"S{array.itemsize // 4}")
    return Column(Text.of_fixed_width(array) if array.dtype.kind == "S" else array, null)


def _from_objects(cells: Array, null: Array | None) -> Column | None:
    import pandas as pd

    kind = pd.api.types.infer_dtype(cells, skipna=True)
    if kind in ("string", "bytes", "integer", "floating", "boolean", "datetime", "date"):
        try:
            return from_arrow(pa.array(cells, mask=null, from_pandas=True))
        except (pa.ArrowException, OverflowError, UnicodeError):
            pass  # such as integers past 64 bits: each cell's text will do
    if any(
        isinstance(cell, list | tuple | dict | set) or getattr(cell, "ndim", 0) for cell in cells
    ):
        return None
    absent = pd.isna(cells) | np.fromiter((c is np.ma.masked for c in cells), bool, len(cells))
    return Column(Text.of(map(_cell_text, cells)), absent if null is None else absent | null)


def _cell_text(cell: Any) -> str | bytes:
    if isinstance(cell, bytes):
        return cell
    if isinstance(cell, float | np.floating):
        # A float that may have been rounded keeps its exponent, which gives it away.
        if abs(float(cell)) >= 2.0 ** (np.finfo(type(cell)).nmant + 1):
            return np.format_float_scientific(cell, trim="0")
        return np.format_float_positional(cell)
    return cell.isoformat() if isinstance(cell, datetime.date) else str(cell)
