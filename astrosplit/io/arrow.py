"""Moves columns to and from Arrow through their buffers: no copy, and no import of pandas."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from astrosplit.io.astropy_header import described, parse_header
from astrosplit.io.table import Column, Field, Table, is_instance
from astrosplit.kernels.arrays import Array
from astrosplit.kernels.text import Text, concatenate

_OFFSETS = {pa.string(): "i4", pa.binary(): "i4", pa.large_string(): "i8", pa.large_binary(): "i8"}


def from_arrow(array: Any) -> Column | None:
    """A column from an Arrow array; None if it does not hold one plain value a row."""
    types = pa.types
    if types.is_dictionary(array.type):
        array = array.cast(array.type.value_type)
    kind = array.type
    if is_nested(kind):
        return None
    if types.is_timestamp(kind):
        dtype = np.dtype(f"datetime64[{kind.unit}]")
    elif types.is_date(kind):
        array, dtype = array.cast(pa.timestamp("ms")), np.dtype("datetime64[ms]")
    elif types.is_integer(kind) or types.is_floating(kind):
        letter = "f" if types.is_floating(kind) else "i" if types.is_signed_integer(kind) else "u"
        dtype = np.dtype(f"{letter}{kind.byte_width}")
    else:
        dtype = None
        if kind not in _OFFSETS:
            array = array.cast(pa.large_binary() if "binary" in str(kind) else pa.large_string())
    # numpy joins chunks faster than Arrow does, because it asks for large pages.
    chunks = [_view(chunk, dtype) for chunk in getattr(array, "chunks", [array]) if len(chunk)]
    if len(chunks) == 1:
        return chunks[0]
    values: list[Any] = [chunk.values for chunk in chunks]
    nulls = (np.zeros(len(c), bool) if c.null is None else c.null for c in chunks)
    return Column(
        concatenate(values) if dtype is None else np.concatenate([np.zeros(0, dtype), *values]),
        np.concatenate(list(nulls)) if array.null_count else None,
    )


def is_nested(kind: Any) -> bool:
    """Whether a cell of this type holds several values, as a list or a tensor does."""
    return bool(pa.types.is_nested(getattr(kind, "storage_type", kind)))


def leaves(schema: Any) -> list[Any]:
    """The schema's fields, with those inside a struct named as `candidate.ra`."""
    return [
        leaf
        for field in schema
        for leaf in (leaves(field.flatten()) if pa.types.is_struct(field.type) else [field])
    ]


def flattened(rows: Any) -> Any:
    """An Arrow table whose columns are its `leaves`."""
    while any(map(pa.types.is_struct, rows.schema.types)):
        rows = rows.flatten()
    return rows


def arrow_fields(schema: Any, where: Any = "the table") -> list[Field]:
    """With the units and UCDs of field metadata, or of the header that astropy stores."""
    fields = []
    for field in leaves(schema):
        notes = {key: text.decode(errors="replace") for key, text in (field.metadata or {}).items()}
        unit = notes.get(b"unit") or notes.get(b"units", "")
        fields.append(Field(field.name, unit, notes.get(b"ucd", "")))
    header = (schema.metadata or {}).get(b"table_meta_yaml", b"").decode(errors="replace")
    return described(fields, parse_header(header.split("\n"), where) if header else None)


def read_arrow(table: Table, rows: Any, names: Sequence[str]) -> dict[str, Column]:
    """The named columns of `rows`, which `table` holds."""
    rows, columns = flattened(rows), {}
    for name in names:
        if (column := from_arrow(rows[name])) is None:
            raise table.not_scalar(name, rows[name].type)
        columns[name] = column
    return columns


def _view(array: Any, dtype: np.dtype[Any] | None) -> Column:
    """One chunk, of text if there is no `dtype`."""
    own = slice(array.offset, array.offset + len(array))
    buffers = [b"" if buffer is None else buffer for buffer in array.buffers()]
    null = None
    if array.null_count:
        null = np.unpackbits(np.frombuffer(buffers[0], np.uint8), bitorder="little")[own] == 0
    if dtype is not None:
        return Column(np.frombuffer(buffers[1], dtype, own.stop)[own], null)
    offsets = np.frombuffer(buffers[1], _OFFSETS[array.type], own.stop + 1)[own.start :]
    return Column(Text(np.frombuffer(buffers[2], np.uint8), offsets), null)


def to_arrow(values: Array | Text, null: Array | None = None) -> Any:
    """An Arrow array of numbers or text."""
    valid = None if null is None else pa.py_buffer(np.packbits(~null, bitorder="little"))
    if isinstance(values, Text):
        kind, buffers = pa.large_string(), [values.offsets, values.data]
    elif values.dtype == bool:
        kind, buffers = pa.bool_(), [np.packbits(values, bitorder="little")]
    else:
        kind, buffers = pa.from_numpy_dtype(values.dtype), [np.ascontiguousarray(values)]
    return pa.Array.from_buffers(kind, len(values), [valid, *map(pa.py_buffer, buffers)])


def arrow_array(values: Any) -> Any:
    """Any sequence, with its mask as nulls and its further axes as lists."""
    if is_instance(values, "astropy.time", "Time"):
        values = values.mjd
    if not isinstance(values, np.ndarray):
        return values if isinstance(values, pa.ChunkedArray) else pa.array(values)
    null = np.ravel(mask) if np.ndim(mask := getattr(values, "mask", 0)) else None
    flat = np.asarray(values).astype(values.dtype.newbyteorder("=")).ravel()
    array = pa.array(flat, mask=null)
    for length in reversed(values.shape[1:]):
        array = pa.FixedSizeListArray.from_arrays(array, length)
    return array


def cast(values: Array | Text, kind: str, null: Array | None = None) -> Any:
    """Numbers as their shortest text, or text as numbers. Raises ValueError if one will not go."""
    return values_of(to_arrow(values, null).cast(kind))


def values_of(array: Any) -> Any:
    """The values of a flat Arrow array. Those of null cells are arbitrary."""
    column = from_arrow(array)
    assert column is not None
    return column.values


def matching(text: Text, pattern: str) -> Array:
    """Which strings a regular expression finds, in any letter case."""
    import pyarrow.compute as pc

    found = pc.match_substring_regex(
        to_arrow(text).view(pa.large_binary()), pattern, ignore_case=True
    )
    return values_of(found.cast(pa.uint8())).view(bool)


def swapped(text: Text, old: str, new: str) -> Text:
    import pyarrow.compute as pc

    if old == new or not text.holds(old.encode()[:1]):
        return text
    return values_of(pc.replace_substring(to_arrow(text).view(pa.large_binary()), old, new))


def replaced(text: Text, *changes: tuple[str, str]) -> Text:
    """With each regular expression replaced in turn."""
    import pyarrow.compute as pc

    cells = to_arrow(text).view(pa.large_binary())
    for pattern, replacement in changes:
        cells = pc.replace_substring_regex(cells, pattern, replacement)
    return values_of(cells)


def is_blank(text: Text, missing: Sequence[str] = ()) -> Array:
    """Which of these trimmed strings stand for no value."""
    blank = matching(text, r"^(|--?|~|\.\.\.|nan|nat|na|#?n/a|<na>|null|none)$")
    for word in missing:
        blank = blank | text.equals(word.strip().encode())
    return blank


def trimmed(text: Text) -> Text:
    import pyarrow.compute as pc

    return values_of(pc.ascii_trim(to_arrow(text), " \t\r\n\0"))


def is_utf8(text: Text) -> bool:
    try:
        to_arrow(text).validate(full=True)
    except ValueError:
        return False
    return True
