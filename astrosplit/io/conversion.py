"""Any table as an astropy Table, from which `--format` writes."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from astrosplit._core.errors import ColumnError
from astrosplit.io.arrow import flattened, is_blank, matching, swapped, to_arrow, trimmed
from astrosplit.io.table import Column, Table
from astrosplit.kernels.text import Text

_WHOLE = r"^(0|-?[1-9]\d*)$"
_NUMBER = r"^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|nan|inf)$"
_LOOKS_LIKE_AN_ID = r"^[+-]?(0\d+|\d{16,}|\d+e\d+)$"  # a float would lose part of it


def astropy_reading(path: Path, /, **options: Any) -> Any:
    """Raises ValueError if astropy cannot read the file."""
    from astropy.table import Table
    from astropy.utils.exceptions import AstropyWarning

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", AstropyWarning)  # of units and names that it does not know
        try:
            return Table.read(str(path), **options)
        except (OSError, MemoryError):
            raise
        except Exception as error:  # each reader has exceptions of its own
            raise ValueError(" ".join(str(error).split())[:300].rstrip(".")) from error


def typed_table(table: Table, columns: Mapping[str, Column], decimal: str) -> Any:
    """From columns of text. One becomes numbers only if every cell survives that."""
    if len(columns) < len(table.fields):
        raise ColumnError(f"Two columns of {table.name} have one name.", "Rename one.")
    arrays = []
    for column in columns.values():
        assert isinstance(column.values, Text)
        text = column.values if column.null is None else column.values.blanked(column.null)
        arrays.append(typed(text, decimal))
    return from_arrow_table(pa.table(arrays, list(columns)), table)


def from_arrow_table(rows: Any, table: Table) -> Any:
    """With the units and UCDs of `table`. The fields of a struct become columns."""
    from astropy.table import Column, MaskedColumn, Table

    rows, fields, columns = flattened(rows), {field.name: field for field in table.fields}, []
    for name, array in zip(rows.column_names, rows.columns, strict=True):
        field, null = fields[name], array.is_null().to_numpy()
        notes = {"name": name or "index", "unit": field.unit or None}
        own = {**notes, "meta": {"ucd": field.ucd} if field.ucd else None}
        with warnings.catch_warnings(action="ignore"):
            values = _as_numpy(array)
            columns.append(
                MaskedColumn(values, mask=null, **own) if null.any() else Column(values, **own)
            )
    return Table(columns, meta=dict(table.meta), copy=False)


def typed(text: Text, decimal: str) -> Any:
    """An Arrow array. Among numbers, words such as `null` are missing."""
    text = trimmed(text)
    digits = swapped(text, decimal, ".")
    blank, kinds = is_blank(text), []
    blank = text.empty if blank.all() else blank
    if (matching(text, _WHOLE) | blank).all():
        kinds = [pa.int64(), pa.uint64()]
    elif (matching(digits, _NUMBER) | blank).all():
        kinds = [] if matching(text, _LOOKS_LIKE_AN_ID).any() else [pa.float64()]
    for kind in kinds:
        try:
            return to_arrow(digits, blank).cast(kind)
        except pa.ArrowInvalid:  # beyond 64 bits
            continue
    cells = to_arrow(text, text.empty)
    cells.validate(full=True)
    return cells


def _as_numpy(array: Any) -> Any:
    """Null cells get some value of the column's type."""
    kind, types = array.type, pa.types
    if types.is_dictionary(kind):
        return _as_numpy(array.cast(kind.value_type))
    if types.is_integer(kind) or types.is_floating(kind) or types.is_boolean(kind):
        return array.fill_null(pa.scalar(0).cast(kind)).to_numpy()
    if types.is_fixed_size_list(kind) and not array.null_count:
        inner = _as_numpy(pa.chunked_array([array.combine_chunks().flatten()]))
        return inner.reshape(len(array), kind.list_size, *inner.shape[1:])
    if types.is_nested(kind) or "binary" in str(kind):
        return np.fromiter(array.to_pylist(), object, len(array))
    text = array.cast(pa.large_string()).fill_null("").to_numpy().astype(str)
    return np.char.replace(text, " ", "T", 1) if types.is_timestamp(kind) else text
