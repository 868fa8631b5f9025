"""Tables that are already in memory. Their libraries are recognised without being imported."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Container, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from isal.isal_zlib import crc32

from astrosplit._core.errors import ColumnError, DataError, OutputError, RequestError
from astrosplit._core.progress import Advance
from astrosplit.io.arrow import arrow_array, arrow_fields, flattened, to_arrow
from astrosplit.io.column_notes import noted, notes_of
from astrosplit.io.conversion import from_arrow_table
from astrosplit.io.inputs import is_lazy
from astrosplit.io.sequences import to_column
from astrosplit.io.table import BLOCK_BYTES, Column, Field, RowTable, is_instance
from astrosplit.kernels.arrays import Array
from astrosplit.kernels.text import Text
from astrosplit.kernels.threads import blocks


def wrap_table(table: Any) -> InMemory:
    if is_instance(table, "astropy.table", "Table"):
        return _AstropyTable(table)
    if is_instance(table, "pandas", "DataFrame"):
        return _PandasFrame(table)
    if is_instance(table, "polars", "DataFrame"):
        return _PolarsFrame(table)
    if is_instance(table, "polars", "LazyFrame"):
        return _PolarsQuery(table.collect())
    if is_instance(table, "datasets.arrow_dataset", "Dataset"):
        return _HuggingFaceDataset(table)
    if is_instance(table, "datasets.dataset_dict", "DatasetDict"):
        raise RequestError("A DatasetDict holds several tables.", "Give one, or a list of them.")
    if isinstance(table, pa.Table | pa.RecordBatch):
        return _ArrowTable(table)
    if isinstance(table, np.ndarray) and table.dtype.names and table.ndim == 1:
        return _StructuredArray(table)
    if isinstance(table, np.ndarray) and table.ndim > 1:
        return BareArray({"array": table})
    if isinstance(table, Mapping):
        return _ArrayDict(table)
    if is_lazy(table):
        raise RequestError(
            "This needs all rows in one process: only split and audit take a Dask frame.",
            "Compute the columns that it needs, or those of one patch of sky.",
        )
    raise RequestError(
        f"A {type(table).__name__} is not a table.",
        "Give a path, an astropy Table, a pandas, Arrow, Polars or Dask frame, an LSDB catalogue, "
        "a Hugging Face Dataset, a structured array or a dict of arrays.",
    )


class InMemory(RowTable):
    """Its sides are written as Parquet, which holds every type exactly.

    The table stays the caller's, who may go on editing it. The columns that were read must not
    change, since the sides are those of the rows as they then stood.
    """

    name = "the table"
    format, suffix = "parquet", ".parquet"

    def __init__(self, table: Any) -> None:
        self.table = table
        self.rows = self._length = self.length()
        self.fields = self.describe()
        self._marks: dict[str, Any] = {}  # of the columns that were read

    @abstractmethod
    def describe(self) -> list[Field]: ...

    def length(self) -> int:
        return len(self.table)

    def cells(self, name: str) -> Any:
        return self.table[name]

    def select(self, mask: Array) -> Any:
        return self.table[mask]

    def as_arrow(self, rows: Any) -> Any:
        return pa.table({f.name: arrow_array(rows[f.name]) for f in self.fields})

    def as_astropy(self) -> Any:
        self.check_unchanged()
        # Columns may have been added since.
        return from_arrow_table(self.as_arrow(self.table), wrap_table(self.table))

    def check_unchanged(self) -> None:
        if (rows := self.length()) != self._length:
            raise _changed(f"it had {self._length:,} rows, and now has {rows:,}")
        for name, mark in self._marks.items():
            try:
                is_same = _mark(self._present(name)) == mark
            except (TypeError, ValueError):  # a new cell, such as pandas' NA, cannot be compared
                is_same = False
            if not is_same:
                raise _changed(f"its column {name!r} was sorted, edited or removed")

    def save(self, rows: Any, path: Path) -> None:
        import pyarrow.parquet as pq

        pq.write_table(self.as_arrow(rows), path)

    def take(self, mask: Array) -> Any:
        self.check_unchanged()
        return self.select(mask)

    def is_scalar(self, name: str) -> bool:
        own = any(field.name == name for field in self.fields)
        return not own or to_column(self._present(name)[:10]) is not None

    def read(self, names: Sequence[str], advance: Advance) -> dict[str, Column]:
        self.check_unchanged()
        columns = {}
        for name in names:
            if (column := to_column(cells := self._present(name))) is None:
                raise self.not_scalar(name, f"it is a {type(cells).__name__}")
            columns[name] = column
            if name not in self._marks:
                self._marks[name] = _mark(cells, column)
        return columns

    def cell_blocks(self, name: str) -> Iterator[Any]:
        from astrosplit.io.array_cells import in_blocks

        return in_blocks(self._present(name))

    def array_shapes(self) -> dict[str, tuple[int, ...]]:
        if not isinstance(self, _AstropyTable | _StructuredArray | _ArrayDict):
            return {}
        shapes = {own.name: getattr(self.cells(own.name), "shape", ())[1:] for own in self.fields}
        return {name: shape for name, shape in shapes.items() if shape}

    def write(self, sides: Array, paths: Mapping[int, Path], advance: Advance) -> None:
        self.check_unchanged()
        for side, path in paths.items():
            try:
                self.save(self.select(sides == side), path)
            except (TypeError, ValueError, NotImplementedError, OverflowError) as error:
                raise OutputError(
                    f"The table cannot be written as Parquet: {error}.",
                    "Give each column one type, or write with labels_only=True and save "
                    "result.train and result.test yourself.",
                ) from error
        advance(self.rows)

    def _present(self, name: str) -> Any:
        try:
            return self.cells(name)
        except Exception as error:  # each library has its own for a missing column
            if any(field.name == name for field in wrap_table(self.table).fields):
                raise
            raise _changed(f"its column {name!r} was removed or renamed") from error


def _changed(how: str) -> DataError:
    return DataError(
        f"The table changed after it was read: {how}.",
        "Split it again, or split a copy. Sides that you have already taken are not affected.",
    )


def _mark(cells: Any, column: Column | None = None) -> Any:
    """Something small or cheap that changes with a column's values or their order."""
    if isinstance(cells, list | tuple):
        return list(cells)  # lists compare by identity first, which is far quicker than hashing
    if isinstance(getattr(cells, "dtype", None), np.dtype):
        values, mask = np.asarray(getattr(cells, "unmasked", cells)), getattr(cells, "mask", None)
        null = _checksum(mask) if isinstance(mask, np.ndarray) and mask.any() else None
        return null, values.tolist() if values.dtype.hasobject else _checksum(values)
    if (column := to_column(cells) if column is None else column) is None:
        return None
    own = column.values
    parts = [own.content, own.offsets] if isinstance(own, Text) else [own]
    return [_checksum(part) for part in [*parts, column.null] if part is not None]


def _checksum(values: Array) -> int:
    total = 0
    for block in blocks(len(values), max(1, BLOCK_BYTES // 16 // max(1, values.itemsize))):
        total = crc32(np.ascontiguousarray(values[block]).view(np.uint8), total)
    return total


class _AstropyTable(InMemory):
    def describe(self) -> list[Field]:
        self.meta = self.table.meta
        return [
            field
            for name, column in self.table.columns.items()
            for field in _fields_of(name, column, notes_of(column))
        ]

    def cells(self, name: str) -> Any:
        return _cells_of(self.table, name, self.table.columns)

    def as_astropy(self) -> Any:
        self.check_unchanged()
        return self.table

    def save(self, rows: Any, path: Path) -> None:
        rows.write(path, format="parquet")


class _PandasFrame(InMemory):
    def describe(self) -> list[Field]:
        levels = [n for n in self.table.index.names if n is not None and n not in self.table]
        self._labels = {str(label): label for label in [*self.table.columns, *levels]}
        return [Field(str(label)) for label in [*self.table.columns, *levels]]

    def cells(self, name: str) -> Any:
        label = self._labels[name]
        return (
            self.table[label] if label in self.table else self.table.index.get_level_values(label)
        )

    def select(self, mask: Array) -> Any:
        return _in_native_order(self.table)[mask]

    def as_arrow(self, rows: Any) -> Any:
        return pa.Table.from_pandas(_in_native_order(rows))


class _PolarsFrame(InMemory):
    def describe(self) -> list[Field]:
        return [Field(name) for name in self.table.columns]

    def select(self, mask: Array) -> Any:
        return self.table.filter(mask)

    def as_arrow(self, rows: Any) -> Any:
        return rows.to_arrow()


class _PolarsQuery(_PolarsFrame):
    def take(self, mask: Array) -> Any:
        return super().take(mask).lazy()


class _HuggingFaceDataset(InMemory):
    """Its Arrow form has the rows in the order of any shuffle, and decodes no picture."""

    def describe(self) -> list[Field]:
        return arrow_fields(self.table.data.schema)

    def cells(self, name: str) -> Any:
        column = name if name in self.table.column_names else name.partition(".")[0]
        return flattened(self.as_arrow(self.table.select_columns(column)))[name]

    def select(self, mask: Array) -> Any:
        return self.table.select(np.flatnonzero(mask), keep_in_memory=True)

    def as_arrow(self, rows: Any) -> Any:
        return rows.with_format("arrow")[:]


class _ArrowTable(InMemory):
    def describe(self) -> list[Field]:
        self._flat = flattened(pa.table(self.table))
        return arrow_fields(self.table.schema)

    def cells(self, name: str) -> Any:
        return self._flat[name]

    def select(self, mask: Array) -> Any:
        return self.table.filter(to_arrow(mask))

    def as_arrow(self, rows: Any) -> Any:
        return pa.table(rows)


class _StructuredArray(InMemory):
    def describe(self) -> list[Field]:
        described = getattr(self.table, "columns", None)  # a FITS_rec knows its units
        names = self.table.dtype.names
        return [Field(name, (described[name].unit or "") if described else "") for name in names]


class _ArrayDict(InMemory):
    def length(self) -> int:
        lengths = {n: len(v) if hasattr(v, "__len__") else None for n, v in self.table.items()}
        if len(set(lengths.values())) != 1 or None in lengths.values():
            raise ColumnError(
                f"The dict's columns do not have one length: {lengths}.",
                "Give every column one value a row.",
            )
        return len(next(iter(self.table.values())))

    def describe(self) -> list[Field]:
        self._labels = {str(label): label for label in self.table}
        return [f for name, values in self.table.items() for f in _fields_of(str(name), values)]

    def cells(self, name: str) -> Any:
        if name in self._labels:
            return self.table[self._labels[name]]
        return _cells_of(self.table, name, self._labels)

    def select(self, mask: Array) -> Any:
        return {name: _select(values, mask) for name, values in self.table.items()}

    def as_arrow(self, rows: Any) -> Any:
        side = _ArrayDict(rows)
        arrays = [arrow_array(side.cells(field.name)) for field in side.fields]
        fields = [
            pa.field(field.name, array.type, metadata={"unit": field.unit} if field.unit else None)
            for field, array in zip(side.fields, arrays, strict=True)
        ]
        return pa.table(arrays, schema=pa.schema(fields))


class BareArray(_ArrayDict):
    """One array, with a row along its first axis."""

    name, format, suffix, holds_arrays = "the array", "npy", ".npy", True

    def select(self, mask: Array) -> Any:
        return self.table["array"][mask]

    def save(self, rows: Any, path: Path) -> None:
        np.save(path, rows, allow_pickle=False)


def _in_native_order(frame: Any) -> Any:
    """pandas holds big-endian columns, as FITS gives them, but neither it nor Arrow copies them."""
    frame = frame.copy(deep=False)
    for i, kind in enumerate(frame.dtypes):
        if not getattr(kind, "isnative", True):
            frame.isetitem(i, frame.iloc[:, i].astype(kind.newbyteorder("=")))
    if not getattr(frame.index.dtype, "isnative", True):
        frame.index = frame.index.astype(frame.index.dtype.newbyteorder("="))
    return frame


def _fields_of(name: str, values: Any, notes: Any = None) -> list[Field]:
    """A SkyCoord gives its ICRS position and any motion, named as astropy saves them."""
    if not is_instance(values, "astropy.coordinates", "SkyCoord"):
        return [noted(Field(name, _unit_of(values)), notes or {})]
    time = getattr(values, "obstime", None)
    epoch = float(time.jyear) if time is not None and time.isscalar else None
    fields = [Field(f"{name}.{x}", "deg", f"pos.eq.{x}", "icrs", epoch) for x in ("ra", "dec")]
    if "s" in values.data.differentials:
        fields += [Field(f"{name}.{axis}", "mas/yr") for axis in ("pm_ra_cosdec", "pm_dec")]
    return fields + [Field(f"{name}.obstime", _unit_of(time))] * (time is not None and not epoch)


def _cells_of(table: Any, name: str, own: Container[str]) -> Any:
    if name in own:
        return table[name]
    column, _, part = name.rpartition(".")
    if part == "obstime":
        return table[column].obstime
    sky = table[column].icrs.frame
    sky.set_representation_cls("spherical", "sphericalcoslat")
    return getattr(sky, part).to("mas/yr" if part.startswith("pm") else "deg")


def _unit_of(values: Any) -> str:
    if is_instance(values, "astropy.time", "Time"):
        return f"MJD {values.scale}"
    return str(getattr(values, "unit", None) or "") if isinstance(values, np.ndarray) else ""


def _select(values: Any, mask: Array) -> Any:
    if isinstance(values, list | tuple | range):
        return [value for value, kept in zip(values, mask, strict=True) if kept]
    if isinstance(values, pa.Array | pa.ChunkedArray) or is_instance(values, "polars", "Series"):
        return values.filter(mask)
    return values[mask]
