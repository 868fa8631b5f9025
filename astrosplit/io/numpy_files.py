"""NumPy's `.npy` and `.npz`. Equally long arrays are the columns of a table."""

from __future__ import annotations

import math
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tokenize import TokenError
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.lib import format as npy

from astrosplit._core.errors import AstrosplitError, FileError, MissingColumnError
from astrosplit._core.progress import Advance
from astrosplit._core.resources import require_memory
from astrosplit.io.sequences import to_column
from astrosplit.io.stored import Companion, ReloadedTable, StoredFile, limit_unpacking
from astrosplit.io.table import BLOCK_BYTES, Column, Field, Window, even_windows
from astrosplit.kernels.arrays import Array
from astrosplit.kernels.threads import blocks, in_parallel


class _Header(NamedTuple):
    shape: tuple[int, ...]
    is_fortran: bool
    dtype: np.dtype[Any]
    start: int  # of the values

    @property
    def row_bytes(self) -> int:
        return self.dtype.itemsize * math.prod(self.shape[1:])


def tables(file: StoredFile, wanted: str | None) -> list[NumpyTable]:
    """One for each length, the most usual first. None if it is another kind of zip file."""
    with _reading(file), file.plain_path.open("rb") as stream:
        if not (zipped := stream.peek(2).startswith(b"PK")):
            headers = {file.path.name.removesuffix(file.suffix): _header(file, stream, file.size)}
        else:
            archive = zipfile.ZipFile(stream)
            members = archive.infolist()
            if not all(own.filename.endswith(".npy") for own in members):
                return []
            limit_unpacking(file.path, sum(own.file_size for own in members), file.size)
            headers = {
                own.filename[:-4]: _header(file, archive.open(own), own.file_size)
                for own in members
            }
    if not (lengths := Counter(own.shape[0] for own in headers.values() if own.shape)):
        raise MissingColumnError(f"{file.path} holds no rows.", "Check the export that made it.")
    return [NumpyTable(file, headers, rows, zipped) for rows, _ in lengths.most_common()]


def _header(file: StoredFile, stream: IO[bytes], size: int) -> _Header:
    read = (
        npy.read_array_header_1_0 if npy.read_magic(stream)[0] == 1 else npy.read_array_header_2_0
    )
    header = _Header(*read(stream), stream.tell())
    if header.dtype.hasobject:
        raise FileError(
            f"{file.path} holds Python objects. Reading them needs pickle, which can run any code.",
            "Save arrays of numbers or of fixed-width text, or a Parquet table.",
        )
    if (stated := math.prod(header.shape) * header.dtype.itemsize) != size - header.start:
        raise ValueError(f"it states {stated:,} bytes of values, and has {size - header.start:,}")
    return header


class NumpyTable(ReloadedTable):
    """An array of records gives its fields. Any other is one column, under its own name."""

    holds_arrays = True

    def __init__(
        self, file: StoredFile, headers: Mapping[str, _Header], rows: int, zipped: bool
    ) -> None:
        self.format, self.suffix = ("npz", ".npz") if zipped else ("npy", ".npy")
        super().__init__(file)
        self.headers, self.rows, self.zipped = headers, rows, zipped
        self.members = [name for name, own in headers.items() if own.shape[:1] == (rows,)]
        self._columns = {
            field or name: (name, field)
            for name in self.members
            for field in headers[name].dtype.names or [None]
        }
        self.fields = list(map(Field, self._columns))

    def array_shapes(self) -> dict[str, tuple[int, ...]]:
        return {name: shape for name in self._columns if (shape := self.cell_shape(name))}

    def cell_shape(self, name: str) -> tuple[int, ...]:
        member, field = self._columns[name]
        header = self.headers[member]
        return header.shape[1:] + (header.dtype[field].shape if field else ())

    def is_scalar(self, name: str) -> bool:
        return name not in self._columns or self.cell_shape(name) in ((), (1,))

    def read_cells(self, names: Sequence[str], advance: Advance) -> dict[str, Column]:
        columns = {}
        for name in names:
            cells = [own.flatten() for own in self.cell_blocks(name) if self.is_scalar(name)]
            if (column := to_column(np.concatenate(cells)) if cells else None) is None:
                raise self.not_scalar(name, f"its cells have the shape {self.cell_shape(name)}")
            columns[name] = column
        advance(self.size)
        return columns

    def cell_blocks(self, name: str) -> Iterator[Any]:
        member, field = self._columns[name]
        return (own[field] if field else own for _, own in self._blocks(member))

    def windows(self, most_rows: int) -> list[Window]:
        return even_windows(self.rows, most_rows)

    def companions(self) -> list[Companion]:
        others = (name for name in self.headers if name not in self.members)
        return [Companion("array", (name,), 0, None) for name in others]

    def copy_rows(self, sides: Array, paths: Mapping[int, Path], advance: Advance) -> None:
        in_parallel(lambda side: self._copy_side(sides == side, paths[side]), paths)
        advance(self.rows)

    def take(self, mask: Array) -> Any:
        with self.file.unchanged():
            return self.load(self.file.plain_path) if mask.all() else super().take(mask)

    def load(self, path: Path) -> Any:
        if not self.zipped:
            return np.load(path)
        with np.load(path) as arrays:
            return dict(arrays)

    def as_astropy(self) -> Any:
        from astropy.table import Table

        return Table({name: np.concatenate([*self.cell_blocks(name)]) for name in self._columns})

    def _copy_side(self, mask: Array, path: Path) -> None:
        if not self.zipped:
            with path.open("wb") as stream:
                return self._copy_array(self.members[0], mask, stream)
        with zipfile.ZipFile(self.file.plain_path) as source, zipfile.ZipFile(path, "w") as target:
            for name, member in zip(self.headers, source.infolist(), strict=False):
                entry = zipfile.ZipInfo(member.filename)
                entry.compress_type = member.compress_type
                with target.open(entry, "w", force_zip64=True) as copy, _reading(self.file):
                    if name in self.members:
                        self._copy_array(name, mask, copy)
                    else:
                        copy.write(source.read(member))
        return None

    def _copy_array(self, name: str, mask: Array, stream: IO[bytes]) -> None:
        header = self.headers[name]
        shape = (int(np.count_nonzero(mask)), *header.shape[1:])
        described = {"descr": npy.dtype_to_descr(header.dtype), "fortran_order": False}
        npy.write_array_header_2_0(stream, described | {"shape": shape})
        for block, rows in self._blocks(name):
            stream.write(rows.take(np.flatnonzero(mask[block]), axis=0).ravel().view("u1").data)

    def _blocks(self, name: str) -> Iterator[tuple[slice, Array]]:
        """An `.npy` is mapped anew for each: only what is used is read, and it does not pile up."""
        shape, is_fortran, dtype, start = header = self.headers[name]
        order: Any = "F" if is_fortran else "C"
        size = max(1, 4 * BLOCK_BYTES // max(1, header.row_bytes))
        with _reading(self.file), ExitStack() as stack:
            if self.zipped:
                archive = stack.enter_context(zipfile.ZipFile(self.file.plain_path))
                stream = archive.open(f"{name}.npy")
                stream.seek(start + self.first_row * header.row_bytes * (not is_fortran))
                if is_fortran:  # so no row is whole before the end
                    require_memory(shape[0] * header.row_bytes, self.name, "Save it in C order.")
                    whole = np.frombuffer(stream.read(), dtype).reshape(shape, order=order)
            for block in blocks(self.rows, size):
                if not self.zipped:
                    whole = np.memmap(self.file.plain_path, dtype, "r", start, shape, order)
                if self.zipped and not is_fortran:
                    rows = block.stop - block.start
                    values = stream.read(rows * header.row_bytes)
                    yield block, np.frombuffer(values, dtype).reshape(rows, *shape[1:])
                else:
                    yield block, np.asarray(whole[self.first_row :][block])


@contextmanager
def _reading(file: StoredFile) -> Iterator[None]:
    try:
        yield
    except AstrosplitError:
        raise
    except (
        ValueError,
        EOFError,
        RuntimeError,
        TokenError,
        zipfile.BadZipFile,
        zlib.error,
    ) as error:
        raise file.damaged(error) from error
