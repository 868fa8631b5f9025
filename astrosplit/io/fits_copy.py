"""Deals the rows of a FITS HDU out to the sides' files, as bytes."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from astrosplit._core.progress import Advance
from astrosplit.io.fits_checksum import has_checksum, with_checksums, word_sum
from astrosplit.io.fits_columns import FitsColumn
from astrosplit.io.fits_header import Hdu, padded
from astrosplit.io.stored import StoredFile, write_at
from astrosplit.io.table import BLOCK_BYTES
from astrosplit.kernels.arrays import Array
from astrosplit.kernels.text import Text, gather_spans, offsets_of
from astrosplit.kernels.threads import blocks, in_parallel


def row_blocks(hdu: Hdu, rows: int) -> list[slice]:
    return blocks(rows, max(1, BLOCK_BYTES // max(1, hdu.row_bytes)))


def read_rows(file: StoredFile, hdu: Hdu, block: slice, first_row: int = 0) -> Array:
    """A (rows, bytes) array."""
    rows = block.stop - block.start
    data = file.read(
        hdu.data_start + (first_row + block.start) * hdu.row_bytes, rows * hdu.row_bytes
    )
    return data.reshape(rows, hdu.row_bytes)


def cell_bytes(
    file: StoredFile, hdu: Hdu, column: FitsColumn, rows: Array
) -> Iterator[tuple[Text, Array]]:
    """The bytes of a column's cells in these rows, some at a time, and their element counts."""
    if not column.heap_bits:
        data = rows[:, column.offset : column.offset + column.width].ravel()
        repeat = int(column.form.partition(column.code)[0] or 1) if column.code == "X" else 0
        yield Text(data, np.arange(len(rows) + 1) * column.width), np.full(len(rows), repeat)
        return
    starts, stops = _cell_spans(file, hdu, column, rows)
    first = int(starts.min(where=stops > starts, initial=stops.max()))
    if len(rows) > 1 and max(stops.max() - first, (stops - starts).sum()) > BLOCK_BYTES:
        for half in np.array_split(rows, 2):
            yield from cell_bytes(file, hdu, column, half)
        return
    data = file.read(hdu.data_start + _heap_start(hdu) + first, int(stops.max()) - first)
    counts = column.descriptors(rows)[:, 0].astype(np.int64)
    yield gather_spans(data, (starts - first).clip(0), (stops - first).clip(0)), counts


def append_split(
    file: StoredFile,
    hdu: Hdu,
    columns: Sequence[FitsColumn],
    sides: Array,
    paths: Mapping[int, Path],
    advance: Advance,
) -> None:
    """Append each side's rows of `hdu`. Only the sizes and checksums in its header change."""
    parts = row_blocks(hdu, hdu.rows)
    variable = [column for column in columns if column.heap_bits]
    spans = _heap_spans(file, hdu, variable)
    outputs = [
        _Output(
            side,
            path,
            hdu,
            path.stat().st_size + len(hdu.header.raw),
            offsets_of([int(np.count_nonzero(sides[part] == side)) for part in parts]),
            _Heap.covering(spans[:, sides == side] if variable else spans),
        )
        for side, path in paths.items()
    ]

    def copy_block(i: int) -> list[int]:
        rows, sums = read_rows(file, hdu, parts[i]), []
        for output in outputs:
            own = rows.take(np.flatnonzero(sides[parts[i]] == output.side), axis=0)
            for column in variable:
                output.heap.repoint(column.descriptors(own))
            sums.append(output.put(int(output.rows_before[i]) * hdu.row_bytes, own.ravel()))
        advance(len(rows))
        return sums

    block_sums = in_parallel(copy_block, range(len(parts)))
    for k, output in enumerate(outputs):
        output.finish(file, sum(sums[k] for sums in block_sums))


@dataclass(frozen=True)
class _Heap:
    """The stretches of the input's heap that a side's rows use. Shared arrays stay shared."""

    starts: Array
    offsets: Array  # of the stretches in the new heap

    @classmethod
    def covering(cls, spans: Array) -> _Heap:
        starts, stops = spans[:, spans[1] > spans[0]]
        order = starts.argsort()
        starts, reach = starts[order], np.maximum.accumulate(stops[order])
        opens = np.ones(len(starts), bool)
        opens[1:] = starts[1:] > reach[:-1]
        return cls(starts[opens], offsets_of(reach[np.roll(opens, -1)] - starts[opens]))

    def repoint(self, descriptors: Array) -> None:
        used = descriptors[:, 0] > 0
        old = descriptors[used, 1].astype(np.int64)
        stretch = np.searchsorted(self.starts, old, side="right") - 1
        descriptors[:, 1] = 0
        descriptors[used, 1] = old - self.starts[stretch] + self.offsets[stretch]

    def pieces_within(self, block: slice) -> tuple[Array, Array]:
        """The starts and stops, counted from the block's start, of what is kept of it."""
        first = max(0, int(np.searchsorted(self.starts, block.start, side="right")) - 1)
        last = max(first, int(np.searchsorted(self.starts, block.stop)))
        starts = self.starts[first:last] - block.start
        stops = starts + np.diff(self.offsets[first : last + 1])
        return starts.clip(0, None), stops.clip(0, block.stop - block.start)


@dataclass(frozen=True)
class _Output:
    """One side's copy of an HDU."""

    side: int
    path: Path
    hdu: Hdu
    data_start: int
    rows_before: Array  # each block, and last the total
    heap: _Heap

    def put(self, at: int, data: Array) -> int:
        """Write part of the data. Returns what it adds to DATASUM."""
        write_at(self.path, self.data_start + at, data.data)
        return word_sum(data, at) if has_checksum(self.hdu.header) else 0

    def finish(self, file: StoredFile, data_sum: int) -> None:
        """Write the heap, the padding and the header."""
        hdu, rows = self.hdu, int(self.rows_before[-1])
        at = table_bytes = rows * hdu.row_bytes
        heap_start = _heap_start(hdu)
        for block in blocks(hdu.data_bytes - heap_start, BLOCK_BYTES):
            starts, stops = self.heap.pieces_within(block)
            if len(starts):
                data = file.read(hdu.data_start + heap_start + block.start, BLOCK_BYTES)
                kept = gather_spans(data, starts, stops).data
                data_sum, at = data_sum + self.put(at, kept), at + len(kept)
        data_sum += self.put(at, np.full(padded(at) - at, 32 if hdu.is_ascii else 0, np.uint8))

        header = hdu.header.with_value(f"NAXIS{len(hdu.axes)}", rows)
        if hdu.header.get("PCOUNT"):
            header = header.with_value("PCOUNT", at - table_bytes)
        header = with_checksums(header.with_value("THEAP", table_bytes), data_sum)
        write_at(self.path, self.data_start - len(header.raw), header.raw)


def _heap_start(hdu: Hdu) -> int:
    stated = hdu.header.get("THEAP")
    return max(stated if type(stated) is int else 0, hdu.rows * hdu.row_bytes)


def _heap_spans(file: StoredFile, hdu: Hdu, variable: Sequence[FitsColumn]) -> Array:
    """The bytes of the heap that each cell uses, as [start or stop, row, column]."""
    spans = np.zeros((2, hdu.rows if variable else 0, len(variable)), np.int64)
    for block in row_blocks(hdu, hdu.rows) if variable else []:
        rows = read_rows(file, hdu, block)
        for k, column in enumerate(variable):
            spans[:, block, k] = _cell_spans(file, hdu, column, rows)
    return spans


def _cell_spans(file: StoredFile, hdu: Hdu, column: FitsColumn, rows: Array) -> Array:
    counts, starts = column.descriptors(rows).astype(np.float64).T  # cannot overflow
    starts = np.where(counts > 0, starts, 0)
    stops = starts + np.ceil(counts * column.heap_bits / 8)
    if stops.max() > max(hdu.data_bytes - _heap_start(hdu), 0):
        raise file.damaged(f"column {column.field.name!r} points outside its heap")
    return np.array([starts, stops], np.int64)
