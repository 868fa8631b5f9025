"""Finds test rows, or test files, whose content also stands in development."""

from __future__ import annotations

import hashlib
from collections.abc import Collection, Iterator, Sequence

import numpy as np

from astrosplit.columns.dataset import Dataset, Notes, stacked
from astrosplit.columns.key_text import key_text
from astrosplit.columns.names import is_row_number, plain
from astrosplit.columns.numbers import as_numbers
from astrosplit.io.arrow import matching
from astrosplit.io.headers import FitsFile, HeaderTable
from astrosplit.io.stored import damaged, streamed
from astrosplit.io.table import BLOCK_BYTES, Column, Field, Table
from astrosplit.kernels.arrays import Array
from astrosplit.kernels.groupwise import codes_per_group
from astrosplit.kernels.md5 import md5_positions
from astrosplit.kernels.mixing import mixed
from astrosplit.kernels.sorting import factorize
from astrosplit.kernels.text import Text
from astrosplit.kernels.threads import in_parallel
from astrosplit.rules.sides import TEST, TRAIN, VALIDATION


def torn_groups(sides: Array, groups: Array, count: int) -> Array:
    """A mask of the groups with both test and development rows, and last a False for no group."""
    seen = codes_per_group(sides, groups, count)
    return np.append((seen & 1 << TEST > 0) & (seen & (1 << TRAIN | 1 << VALIDATION) > 0), False)


def comparable_fields(table: Table) -> dict[str, Field]:
    return {plain(field.name): field for field in table.fields if table.is_scalar(field.name)}


def common_columns(
    tables: Sequence[Collection[str]], ignored: Collection[str], notes: Notes
) -> list[str]:
    """The plain names that all tables have, apart from row numbers."""
    skipped = {*filter(is_row_number, tables[0]), *map(plain, ignored)}
    names = [name for name in tables[0] if name not in skipped and all(name in t for t in tables)]
    if not names:
        notes.not_checked.append("Identical rows: the inputs have no column in common.")
    return names


def identical_rows(data: Dataset, sides: Array, suspects: Array, ignored: Collection[str]) -> Array:
    """The test rows among `suspects` that equal a development row in every common column.

    Each column in turn, the most varied first, drops the suspects that no longer have a match.
    """
    tables = [comparable_fields(part.table) for part in data]
    if not (names := common_columns(tables, ignored, data.notes)):
        return np.zeros(0, np.int64)
    rows, groups = suspects, np.zeros(len(suspects), np.int32)
    if len(rows):
        for part, fields in zip(data, tables, strict=True):
            part.load([fields[name] for name in names])
        some = rows[:: max(1, len(rows) // 20_000)]
        names.sort(
            key=lambda n: -len(np.unique(_fingerprints(_cells(data, some, [t[n] for t in tables]))))
        )
    for name in names:
        if not len(rows):
            break
        cells = _cells(data, rows, [fields[name] for fields in tables])
        groups, distinct = factorize(mixed(_fingerprints(cells), groups.astype(np.int64)))
        kept = torn_groups(sides[rows], groups, len(distinct))[groups]
        rows, groups = rows[kept], groups[kept]
    return rows[sides[rows] == TEST]


def identical_pixels(table: HeaderTable, sides: Array) -> Array:
    """The test files whose first image, or else table, holds the data of a development file."""
    digests = np.array(in_parallel(_data_digest, table.files), np.uint64)
    groups, distinct = factorize(digests, digests == 0)
    return np.flatnonzero(torn_groups(sides, groups, len(distinct))[groups] & (sides == TEST))


def _cells(data: Dataset, rows: Array, fields: list[Field]) -> list[Column]:
    found = []
    for part, field in zip(data, fields, strict=True):
        first, last = np.searchsorted(rows, [part.rows.start, part.rows.stop])
        found.append(part.column(field)[rows[first:last] - part.rows.start])
    return found


def _fingerprints(columns: list[Column]) -> Array:
    coarse = any(map(is_single_precision, columns))
    return stacked([fingerprints(column, coarse) for column in columns])


def is_single_precision(column: Column) -> bool:
    return not isinstance(column.values, Text) and column.values.dtype == np.float32


def fingerprints(column: Column, coarse: bool) -> Array:
    """Equal for equal values, whichever format held them. `coarse` rounds numbers to float32."""
    kind = "U" if isinstance(column.values, Text) else column.values.dtype.kind
    if kind in "bM":
        return md5_positions(key_text(column).text)
    values, unreadable = as_numbers(column)
    as_text = (np.abs(values) >= 2**53) & (kind != "f")
    if kind == "U" and as_text.any():
        assert isinstance(column.values, Text)
        as_text &= ~matching(column.values, "[.e]")
    rows = np.flatnonzero(as_text if unreadable is None else as_text | unreadable)
    with np.errstate(over="ignore"):
        values = values.astype(np.float32 if coarse else np.float64).astype(np.float64) + 0
    prints = np.where(np.isnan(values), np.nan, values).view(np.uint64)
    prints[rows] = md5_positions(key_text(column[rows]).text)
    return prints


def _data_digest(file: FitsFile) -> int:
    """0 if there are no data, or only one repeated value."""
    filled = [hdu for hdu in file.hdus if hdu.data_bytes]
    if not filled:
        return 0
    hdu = min(filled, key=lambda hdu: hdu.is_table)
    digest, varies = hashlib.sha256(), False
    for block in _data_blocks(file, hdu.index):
        digest.update(block)
        varies = varies or block[8:] != block[:-8]
    return int.from_bytes(digest.digest()[:8]) if varies else 0


def _data_blocks(file: FitsFile, index: int) -> Iterator[bytes]:
    hdu = file.hdus[index]
    if hdu.header.get("ZIMAGE"):
        from astropy.io import fits

        try:
            pixels = fits.getdata(file.path, index, do_not_scale_image_data=True)
        except Exception as error:  # each tile codec has exceptions of its own
            raise damaged(file.path, error) from error
        yield pixels.astype(pixels.dtype.newbyteorder(">")).tobytes()
        return
    with streamed(file.path) as stream:
        stream.seek(hdu.data_start)
        for start in range(0, hdu.data_bytes, BLOCK_BYTES):
            yield stream.read(min(BLOCK_BYTES, hdu.data_bytes - start))
