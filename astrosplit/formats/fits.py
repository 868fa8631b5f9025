"""A table in a FITS file."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from astrosplit.errors import MissingColumnError, RequestError, listing
from astrosplit.formats.fits_columns import FitsColumn, describe_columns
from astrosplit.formats.fits_copy import append_split, append_whole, read_rows, row_blocks
from astrosplit.formats.fits_header import Hdu, keyword_name, read_hdus
from astrosplit.formats.stored import StoredFile, StoredTable
from astrosplit.formats.table import Column
from astrosplit.kernels.arrays import Array
from astrosplit.kernels.threads import in_parallel
from astrosplit.progress import Advance


def fits_tables(file: StoredFile, wanted: str | None) -> list[FitsTable]:
    """The file's tables, or only the one that is `wanted` by name or number."""
    with file.plain_path.open("rb") as stream:
        hdus = read_hdus(stream, file.path)
    tables = [hdu for hdu in hdus if hdu.is_table]
    if not tables:
        raise MissingColumnError(
            f"{file.path} holds no table.", ("Make each file one row", "--per-file")
        )
    chosen = [hdu for hdu in tables if wanted is None or hdu.is_called(wanted)]
    if not chosen:
        raise RequestError(
            f"{file.path} has no table {wanted!r}; it has {listing(h.name for h in tables)}.",
            ("Name one of them", f"--hdu {tables[0].name}"),
        )
    return [FitsTable(file, hdus, hdu) for hdu in chosen]


class FitsTable(StoredTable):
    def __init__(self, file: StoredFile, hdus: list[Hdu], hdu: Hdu) -> None:
        super().__init__(file, ".fits")
        self.hdus, self.hdu, self.rows = hdus, hdu, hdu.rows
        self.columns = self._columns_of(hdu)
        self.fields = [column.field for column in self.columns]
        self._aligned: list[Hdu] = []

    def keyword(self, name: str) -> Any:
        name = keyword_name(name)
        return self.hdu.header.get(name, self.hdus[0].header.get(name))

    @property
    def keywords(self) -> set[str]:
        return {*self.hdu.header.keywords, *self.hdus[0].header.keywords}

    def read(self, names: Sequence[str], advance: Advance) -> dict[str, Column]:
        wanted = [(c, self._allocate(c)) for c in self.columns if c.field.name in names]

        def read_block(block: slice) -> None:
            rows = read_rows(self.file, self.hdu, block)
            for column, cells in wanted:
                cells[block] = column.cells(rows)
            advance(rows.size)

        in_parallel(read_block, row_blocks(self.hdu) if wanted else [])
        return {column.field.name: column.decode(cells) for column, cells in wanted}

    def is_scalar(self, name: str) -> bool:
        return all(column.stored for column in self.columns if column.field.name == name)

    def align(self, aligned: Sequence[str] | None) -> list[str]:
        others = [hdu for hdu in self.hdus if hdu is not self.hdu and hdu.data_bytes]
        as_long = [hdu for hdu in others if _length(hdu) == self.rows]
        if aligned is None and as_long:
            names = ",".join(hdu.name for hdu in as_long)
            raise RequestError(
                f"HDU {names} of {self.name} is as long as the table ({self.rows:,} rows). "
                "Copied whole, it could carry test data into train.",
                ("Split it with the table, row for row", f"--aligned {names}"),
                ("or copy it whole to every side", "--aligned none"),
            )
        names_given = [name for name in aligned or [] if name.lower() != "none"]
        self._aligned = [hdu for hdu in as_long if any(map(hdu.is_called, names_given))]
        for name in names_given:
            found = [hdu for hdu in self._aligned if hdu.is_called(name)]
            if not found or any(hdu.header.get("ZIMAGE") for hdu in found):
                raise RequestError(
                    f"{self.name} has no other uncompressed HDU {name!r} of {self.rows:,} rows.",
                    f"Those of that length are: {listing(h.name for h in as_long) or 'none'}.",
                )
        return [f"HDU {hdu.name}" for hdu in others if hdu not in self._aligned]

    def copy_rows(self, sides: Array, paths: Mapping[int, Path], advance: Advance) -> None:
        for path in paths.values():
            path.touch()
        for hdu in self.hdus:
            if hdu is self.hdu:
                append_split(self.file, hdu, self.columns, sides, paths, advance)
            elif hdu in self._aligned:
                append_split(self.file, hdu, self._columns_of(hdu), sides, paths, lambda rows: None)
            else:
                append_whole(self.file, hdu.start, hdu.end, paths)
        append_whole(self.file, self.hdus[-1].end, self.file.size, paths)  # special records

    def load(self, path: Path) -> Any:
        from astropy.table import Table
        from astropy.units import UnitsWarning

        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UnitsWarning)
            return Table.read(path, format="fits", hdu=self.hdu.index)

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
