"""A table in a FITS file."""

from __future__ import annotations

import copy
import math
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from astrosplit._core.errors import MissingColumnError, counted
from astrosplit._core.progress import Advance
from astrosplit.io.astropy_header import Header, described, parse_header
from astrosplit.io.column_notes import add_notes
from astrosplit.io.conversion import astropy_reading, typed_table
from astrosplit.io.fits_header import CARD, Hdu, keyword_name, read_hdus
from astrosplit.io.fits_rows import (
    FitsColumn,
    append_split,
    cell_bytes,
    describe_columns,
    read_rows,
    row_blocks,
)
from astrosplit.io.records import append_whole
from astrosplit.io.saving import widened
from astrosplit.io.stored import Companion, ReloadedTable, StoredFile, chosen_tables
from astrosplit.io.table import BLOCK_BYTES, Column, Runs, Window, even_windows
from astrosplit.kernels.arrays import Array
from astrosplit.kernels.threads import in_parallel


def tables(file: StoredFile, wanted: str | None) -> list[FitsTable]:
    """The file's tables, or only the one that is `wanted` by name or number."""
    with file.plain_path.open("rb") as stream:
        hdus = read_hdus(stream, file.path)
    found = [hdu for hdu in hdus if hdu.is_table]
    if not found:
        raise MissingColumnError(
            f"{file.path} holds no table.", ("Make each file one row", "--per-file")
        )
    chosen = chosen_tables(file, [(hdu.names, hdu) for hdu in found], wanted)
    return [FitsTable(file, hdus, hdu) for hdu in chosen]


class FitsTable(ReloadedTable):
    format, suffix = "fits", ".fits"

    def __init__(self, file: StoredFile, hdus: list[Hdu], hdu: Hdu) -> None:
        super().__init__(file)
        self.hdus, self.hdu, self.rows = hdus, hdu, hdu.rows
        self.columns = self._columns_of(hdu)
        self.fields = described([column.field for column in self.columns], self._astropy_header())

    def keyword(self, name: str) -> Any:
        name = keyword_name(name)
        return self.hdu.header.get(name, self.hdus[0].header.get(name))

    @property
    def keywords(self) -> set[str]:
        return {*self.hdu.header.keywords, *self.hdus[0].header.keywords}

    def read_cells(self, names: Sequence[str], advance: Advance) -> dict[str, Column]:
        self._check_length()
        wanted = [(c, self._allocate(c)) for c in self.columns if c.field.name in names]

        def read_block(block: slice) -> None:
            rows = read_rows(self.file, self.hdu, block, self.first_row)
            for column, cells in wanted:
                cells[block] = column.cells(rows)
            advance(rows.size)

        in_parallel(read_block, row_blocks(self.hdu, self.rows) if wanted else [])
        return {column.field.name: column.decode(cells) for column, cells in wanted}

    def windows(self, most_rows: int) -> list[Window]:
        self._check_length()
        return even_windows(self.rows, most_rows)

    def is_scalar(self, name: str) -> bool:
        return all(column.stored for column in self.columns if column.field.name == name)

    def cell_blocks(self, name: str) -> Iterator[Any]:
        column = next((own for own in self.columns if own.field.name == name), None)
        if column is None or (column.stored and not column.letters):
            yield from super().cell_blocks(name)
            return
        for block in row_blocks(self.hdu, self.rows):
            rows = read_rows(self.file, self.hdu, block, self.first_row)
            for cells, counts in cell_bytes(self.file, self.hdu, column, rows):
                yield Runs(*column.elements(cells, counts))

    def array_shapes(self) -> dict[str, tuple[int, ...]]:
        shapes = {}
        for n, column in enumerate(self.columns, start=1):
            if column.stored is None and column.code in "BIJKED" and not column.heap_bits:
                sides = re.findall(r"\d+", str(self.hdu.header.get(f"TDIM{n}")))
                shape = tuple(map(int, sides[::-1]))
                if f"{math.prod(shape)}{column.code}" == column.form:
                    shapes[column.field.name] = shape
        return shapes

    def with_numbers(self, columns: Mapping[str, Array], scratch: Path) -> FitsTable:
        """The same, byte for byte, but for these columns. `scratch` takes a copy of the file."""
        table = copy.copy(self)
        table.file = copy.copy(self.file)
        table.file.plain_path = Path(shutil.copyfile(self.file.plain_path, scratch))
        rows = np.memmap(
            scratch, np.uint8, "r+", self.hdu.data_start, (self.rows, self.hdu.row_bytes)
        )
        for column in (own for own in self.columns if own.field.name in columns):
            column.cells(rows)[:] = (columns[column.field.name] - column.zero) // column.scale
        return table

    def companions(self) -> list[Companion]:
        return [
            Companion("HDU", hdu.names, _length(hdu), None if hdu.header.get("ZIMAGE") else hdu)
            for hdu in self.hdus
            if hdu is not self.hdu and hdu.data_bytes
        ]

    def copy_rows(self, sides: Array, paths: Mapping[int, Path], advance: Advance) -> None:
        for path in paths.values():
            path.touch()
        for hdu in self.hdus:
            if hdu is self.hdu:
                append_split(self.file, hdu, self.columns, sides, paths, advance)
            elif hdu in self.aligned:
                append_split(self.file, hdu, self._columns_of(hdu), sides, paths, lambda rows: None)
            else:
                append_whole(self.file, hdu.start, hdu.end, paths)
        append_whole(self.file, self.hdus[-1].end, self.file.size, paths)  # special records

    def take(self, mask: Array) -> Any:
        if self.hdu.is_ascii and any(own.form[0] == "I" and own.null for own in self.columns):
            # astropy cannot load an ASCII table whose integers have a TNULL.
            columns = self.read([own.field.name for own in self.columns], lambda size: None)
            return typed_table(self, columns, ".")[mask]
        return super().take(mask)

    def load(self, path: Path) -> Any:
        table = astropy_reading(path, format="fits", hdu=self.hdu.index)
        add_notes(table, self.fields)
        return table

    def _check_length(self) -> None:
        """Only padding may follow the data. Further rows would be lost, or reach every side."""
        hdu = self.hdu
        start = hdu.data_start + hdu.data_bytes
        room = (self.file.size if hdu is self.hdus[-1] else hdu.end) - start
        after = self.file.read(start, min(room, BLOCK_BYTES, max(hdu.end - start, hdu.row_bytes)))
        if hdu.rows and not hdu.row_bytes:
            self.file.check_length(hdu.rows, 0, "its NAXIS2")
        if room >= hdu.row_bytes > 0 and after.tobytes().strip(b"\0 \r\n\x1a"):
            cause = f"its NAXIS2 states {counted(hdu.rows, 'row')}, and more data follow them"
            self.file.refuse_length(cause, "its NAXIS2")

    def _astropy_header(self) -> Header | None:
        """astropy keeps it in comments, where a backslash continues a line."""
        raw = self.hdu.header.raw
        start, stop = (
            raw.find(b"--%s-ASTROPY-SERIALIZED-COLUMNS--" % w) for w in (b"BEGIN", b"END")
        )
        if not 0 < start < stop:
            return None
        cards = [
            raw[at : at + 71].decode(errors="replace") for at in range(start + CARD, stop, CARD)
        ]
        text = "".join(card[:70] if card[70:] == "\\" else card.rstrip() + "\n" for card in cards)
        return parse_header(text.split("\n"), self.file.path)

    def _columns_of(self, hdu: Hdu) -> list[FitsColumn]:
        try:
            return describe_columns(hdu) if hdu.is_table else []
        except ValueError as error:
            raise self.file.damaged(f"in the header of HDU {hdu.index}, {error}") from error

    def _allocate(self, column: FitsColumn) -> Array:
        if column.stored is None:
            raise self.not_scalar(column.field.name, f"its TFORM is {column.form}")
        return np.empty(self.rows, np.dtype(column.stored).newbyteorder("="))


def _length(hdu: Hdu) -> int:
    """The slowest axis, also of a tile-compressed image."""
    header = hdu.header
    return header.get(f"ZNAXIS{header.get('ZNAXIS')}", 0) if header.get("ZIMAGE") else hdu.rows


def save(table: Any, path: Path) -> None:
    from astropy.io import fits
    from astropy.table import MaskedColumn

    table = widened(table, {"int8": "int16", "float16": "float32"})  # int8 would become a flag
    for name, column in list(table.columns.items()):
        if isinstance(column, MaskedColumn) and column.dtype.kind in "iub":
            column = column.copy()
            limits = np.iinfo(column.dtype) if column.dtype.kind == "i" else None
            unused: Any = (
                np.setdiff1d([limits.min, limits.max], column.compressed()) if limits else []
            )
            if len(unused):
                column.fill_value = unused[0]
            else:  # no TNULL can stand for a masked cell
                column.info.serialize_method["fits"] = "data_mask"
            table.replace_column(name, column, copy=False)
    table.write(path, format="fits", overwrite=True)
    ucds = {name: (own.info.meta or {}).get("ucd") for name, own in table.columns.items()}
    if any(ucds.values()):
        with fits.open(path, "update") as hdus:
            for n, name in enumerate(hdus[1].columns.names, start=1):
                if ucds.get(name):
                    hdus[1].header[f"TUCD{n}"] = ucds[name]
