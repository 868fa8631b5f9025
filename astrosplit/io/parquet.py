"""A Parquet file."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from astrosplit._core.progress import Advance
from astrosplit._core.resources import is_shortage
from astrosplit.io.arrow import (
    arrow_array,
    arrow_fields,
    flattened,
    is_nested,
    leaves,
    read_arrow,
    to_arrow,
)
from astrosplit.io.conversion import from_arrow_table
from astrosplit.io.partitions import folder_keys, hats_root, read_properties
from astrosplit.io.saving import plain_keywords
from astrosplit.io.stored import ReloadedTable, StoredFile
from astrosplit.io.table import BLOCK_BYTES, Column, Window, joined_windows
from astrosplit.kernels.arrays import Array
from astrosplit.kernels.threads import blocks, in_parallel

_MOST_GROUP_ROWS = 2**20
_GROUP_BYTES = 16 * BLOCK_BYTES
_FEW_COLUMNS = 32
_READER_BYTES = 2**22  # of one column: its pages and its dictionary
_CODECS = {"UNCOMPRESSED": "NONE", "LZ4_RAW": "LZ4"}


def tables(file: StoredFile, wanted: str | None) -> list[ParquetTable]:
    return [ParquetTable(file)]


class ParquetTable(ReloadedTable):
    format, suffix = "parquet", ".parquet"

    def __init__(self, file: StoredFile) -> None:
        super().__init__(file)
        with self._reading(), pq.ParquetFile(file.plain_path) as source:
            self.metadata, self.schema = source.metadata, source.schema_arrow
        self.rows = self.metadata.num_rows
        self.fields = arrow_fields(self.schema, file.path)
        self._groups = range(self.metadata.num_row_groups)
        if root := hats_root(file.path):
            properties = read_properties(root)
            main = {properties.get(f"hats_col_{x}"): f"pos.eq.{x};meta.main" for x in ("ra", "dec")}
            self.fields = [
                field._replace(ucd=main.get(field.name, field.ucd)) for field in self.fields
            ]
        else:
            self.meta = {key.upper(): value for key, value in folder_keys(file.path).items()}
            with suppress(ValueError, TypeError, RecursionError):  # unless `save` wrote them
                self.meta = {
                    **json.loads((self.schema.metadata or {}).get(b"keywords", "{}")),
                    **self.meta,
                }
        self._nested = {f.name for f in leaves(self.schema) if is_nested(f.type)}

    def read_cells(self, names: Sequence[str], advance: Advance) -> dict[str, Column]:
        with self._reading(), self._open() as source:
            table = source.read_row_groups(
                self._groups, list(names), use_threads=self.size > BLOCK_BYTES
            )
        self._check_length(len(table))
        advance(self.file.size)
        return read_arrow(self, table, names)

    def windows(self, most_rows: int) -> list[Window]:
        groups = (Window(0, self.metadata.row_group(i).num_rows, i, i + 1) for i in self._groups)
        windows = joined_windows(groups, most_rows)
        self._check_length(sum(window.rows for window in windows))
        return windows

    def restrict(self, window: Window) -> None:
        super().restrict(window)
        self._groups = range(window.start, window.stop)

    def is_scalar(self, name: str) -> bool:
        return name not in self._nested

    def cell_blocks(self, name: str) -> Iterator[Any]:
        with self._reading(), self._open(buffer_size=BLOCK_BYTES) as source:
            for i in self._groups:
                group = self.metadata.row_group(i)
                chunks = map(group.column, range(group.num_columns))
                own = (c for c in chunks if f"{c.path_in_schema}.".startswith(f"{name}."))
                size = sum(max(8 * c.num_values, c.total_uncompressed_size) for c in own)
                rows = max(1, BLOCK_BYTES * group.num_rows // max(1, size))
                for batch in source.iter_batches(rows, [i], [name], use_threads=False):
                    yield flattened(pa.table(batch))[name]

    def as_astropy(self) -> Any:
        with self.file.unchanged(), self._reading(), self._open() as source:
            return from_arrow_table(source.read(), self)

    def copy_rows(self, sides: Array, paths: Mapping[int, Path], advance: Advance) -> None:
        with ExitStack() as stack:
            with self._reading():
                options = self._writer_options()
            writers = {
                side: stack.enter_context(pq.ParquetWriter(path, self.schema, **options))
                for side, path in paths.items()
            }
            dealt, parallel = self._dealt(sides, [*paths], advance), self.size > BLOCK_BYTES
            pieces = next(dealt, None)

            def write_or_read_on(side: int | None) -> Any:
                if side is None:
                    return next(dealt, None)
                assert pieces is not None
                return writers[side].write(own) if len(own := pieces.pop(side)) else None

            while pieces is not None:
                pieces = in_parallel(write_or_read_on, [*pieces, None], worthwhile=parallel)[-1]

    def load(self, path: Path) -> Any:
        import pandas as pd

        # Nullable types keep 64-bit ids exact beside a null.
        return pd.read_parquet(path, dtype_backend="numpy_nullable")

    def _check_length(self, found: int) -> None:
        if found != self.rows:
            raise self.file.damaged(f"it states {self.rows:,} rows, and holds {found:,}")

    def _open(self, buffer_size: int = 0) -> Any:
        # Before 19, Arrow's buffered reader fails on sound files (apache/arrow GH-43949).
        size = buffer_size if pa.cpp_version_info.major >= 19 else 0
        path = self.file.plain_path
        return pq.ParquetFile(path, metadata=self.metadata, pre_buffer=False, buffer_size=size)

    def _dealt(self, sides: Array, wanted: list[int], advance: Advance) -> Iterator[dict[int, Any]]:
        """The rows of each side, some at a time."""
        groups = [self.metadata.row_group(i) for i in range(self.metadata.num_row_groups)]
        names, start = self.schema.names, 0

        def deal(rows: Any) -> dict[int, Any]:
            own = sides[start : start + len(rows)]
            return {side: rows.filter(to_arrow(own == side)) for side in wanted}

        def read_columns(group: int, columns: slice) -> dict[int, Any]:
            with self._open() as source:
                return deal(source.read_row_group(group, names[columns], use_threads=False))

        def read_group(group: int) -> dict[int, Any]:
            slices = in_parallel(partial(read_columns, group), blocks(len(names), _FEW_COLUMNS))
            columns = {side: [c for own in slices for c in own[side].columns] for side in wanted}
            return {side: pa.table(own, schema=self.schema) for side, own in columns.items()}

        with self._reading(), self._open(buffer_size=2**16) as source:
            if self._is_wide(groups):
                for number, group in enumerate(groups):
                    yield read_group(number)
                    yield {}  # so that the next is read only once that is written
                    start += group.num_rows
                    advance(group.num_rows)
            else:
                row_bytes = max(1, sum(own.total_byte_size for own in groups) // max(1, self.rows))
                size = max(1, min(_MOST_GROUP_ROWS, _GROUP_BYTES // row_bytes))
                for batch in source.iter_batches(size, use_threads=False):
                    yield deal(batch)
                    start += len(batch)
                    advance(len(batch))
        self._check_length(start)

    def _is_wide(self, groups: Sequence[Any]) -> bool:
        """Whether a whole row group takes less room than an open reader for each of its columns."""
        columns = self.metadata.num_columns
        largest = max((own.total_byte_size for own in groups), default=0)
        return (
            _GROUP_BYTES < largest < columns * _READER_BYTES
            and all(own.num_rows <= _MOST_GROUP_ROWS for own in groups)
            and [own.name for own in self.fields] == [*dict.fromkeys(self.schema.names)]
            and len(self.fields) == columns > _FEW_COLUMNS
        )

    def _writer_options(self) -> dict[str, Any]:
        """The input's codecs, and dictionaries only where they paid there: they are slow."""
        if not self.metadata.num_row_groups:
            return {}
        group = self.metadata.row_group(0)
        chunks = [group.column(i) for i in range(group.num_columns)]
        return {
            "compression": {
                c.path_in_schema: _CODECS.get(c.compression, c.compression) for c in chunks
            },
            "use_dictionary": [
                c.path_in_schema
                for c in chunks
                if c.has_dictionary_page and c.total_uncompressed_size < 3 * c.num_values
            ],
            "use_deprecated_int96_timestamps": any(c.physical_type == "INT96" for c in chunks),
        }

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
            if is_shortage(error):
                raise MemoryError(error) from error
            raise self.file.damaged(error) from error


def save(table: Any, path: Path) -> None:
    """With true nulls for Arrow's readers, and the header from which astropy restores units."""
    from astropy.table import represent_mixins_as_columns
    from astropy.table.meta import get_yaml_from_table

    table, arrays, fields = represent_mixins_as_columns(table), [], []
    notes = {"table_meta_yaml": "\n".join(get_yaml_from_table(table))}
    for name, column in table.columns.items():
        arrays.append(arrow_array(column))
        if column.dtype.kind in "SU":
            if column.dtype.kind == "S" and column.ndim == 1:
                arrays[-1] = arrays[-1].cast(pa.string())
            notes[f"table::len::{name}"] = str(column.itemsize // column.dtype.alignment)
        own = {"unit": column.unit, "ucd": column.meta.get("ucd")}
        own["description"] = column.description
        described = {key: str(value) for key, value in own.items() if value}
        fields.append(pa.field(name, arrays[-1].type, metadata=described))
    notes["keywords"] = json.dumps(plain_keywords(table))
    pq.write_table(pa.table(arrays, schema=pa.schema(fields, notes)), path)
