"""The bytes of a FITS table's rows: what they mean, and how they are dealt out to the sides."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from astrosplit._core.progress import Advance
from astrosplit.io.fits_header import Hdu, Header, padded
from astrosplit.io.stored import StoredFile, write_at
from astrosplit.io.table import BLOCK_BYTES, Column, Field
from astrosplit.kernels.arrays import Array
from astrosplit.kernels.text import Text, gather_spans, offsets_of
from astrosplit.kernels.threads import blocks, in_parallel

_NUMBERS = {"B": "u1", "I": ">i2", "J": ">i4", "K": ">i8", "E": ">f4", "D": ">f8"}
_BITS = {"X": 1, "L": 8, "A": 8, "C": 64, "M": 128, "P": 64, "Q": 128}
_BITS |= {code: 8 * np.dtype(dtype).itemsize for code, dtype in _NUMBERS.items()}
_ELEMENTS = _NUMBERS | {"L": "S1", "C": ">f4", "M": ">f8"}  # a complex number counts as two
_BINARY_FORM = re.compile(rf"(\d*)([{''.join(_BITS)}])(.?).*")
_ASCII_FORM = re.compile(r"([AIFED])(\d+).*")
_ALL_ONES = 2**32 - 1
_PUNCTUATION = set(b":;<=>?@[\\]^_`")


@dataclass(frozen=True)
class FitsColumn:
    field: Field
    form: str
    offset: int
    width: int
    stored: str | None  # the numpy type of one cell; None if a cell is not one value
    heap_bits: int = 0  # of one element, if the cell points into the heap
    null: Any = None
    scale: Any = 1
    zero: Any = 0
    code: str = "A"  # the TFORM letter of one element
    letters: int = 0  # in each string, if TDIM makes a cell several

    def cells(self, rows: Array) -> Array:
        """A view of this column in a (rows, bytes) array."""
        return rows[:, self.offset : self.offset + self.width].view(str(self.stored))[:, 0]

    def descriptors(self, rows: Array) -> Array:
        """A view of the (count, heap offset) pairs of a variable-length column."""
        return rows[:, self.offset : self.offset + self.width].view(f">u{self.width // 2}")

    def elements(self, cells: Text, counts: Array) -> tuple[Column, Array]:
        """The values in the bytes of cells with so many elements, and where each cell's start."""
        if self.code == "X":
            unused = np.repeat(8 * cells.offsets[:-1] + counts, 8 * np.diff(cells.offsets))
            bits = np.unpackbits(cells.data)
            return Column(bits, np.arange(len(bits)) >= unused), 8 * cells.offsets
        if self.code == "A" and not self.letters:
            return Column(cells.ended_at_nul()), np.arange(len(cells) + 1)
        kind = np.dtype(_ELEMENTS.get(self.code, f"S{self.letters}"))
        values = cells.data.view(kind).astype(kind.newbyteorder("="))
        return self.decode(values), cells.offsets // kind.itemsize

    def decode(self, cells: Array) -> Column:
        """The values of cells that are already in native byte order."""
        if self.code == "L":
            return Column(cells == b"T", cells == b"")
        if cells.dtype.kind == "c":
            return Column(cells.real - 2400000.5 + cells.imag)
        if cells.dtype.kind == "S":
            return self._decode_text(cells)
        null = cells == self.null if cells.dtype.kind != "f" and type(self.null) is int else None
        if self.scale == 1 and self.zero == 0:
            return Column(cells, null)
        if self.scale == 1 and cells.dtype.kind != "f" and self.zero == int(self.zero):
            # Unsigned and offset integers stay exact.
            if cells.itemsize == 8 and self.zero == 2**63:
                return Column(cells.view(np.uint64) ^ np.uint64(2**63), null)
            if abs(self.zero) < 2**62:
                return Column(cells.astype(np.int64) + int(self.zero), null)
        return Column(cells.astype(np.float64) * self.scale + self.zero, null)

    def _decode_text(self, cells: Array) -> Column:
        text = Text.of_fixed_width(cells).ended_at_nul()
        if self.form[0] in "FED":  # Fortran may write the exponent with a D
            text = Text(np.where(text.data == ord("D"), ord("E"), text.data), text.offsets)
        if not isinstance(self.null, str):
            return Column(text)
        return Column(text, np.char.strip(cells) == self.null.strip().encode())


def describe_columns(hdu: Hdu) -> list[FitsColumn]:
    """Raises ValueError if the header does not describe its rows."""
    header, columns, offset = hdu.header, [], 0
    for n in range(1, header.count("TFIELDS") + 1):
        form = str(header.get(f"TFORM{n}")).strip().upper()
        match = (_ASCII_FORM if hdu.is_ascii else _BINARY_FORM).fullmatch(form)
        if match is None or f"TFORM{n}" not in header:
            raise ValueError(f"TFORM{n} is {header.get(f'TFORM{n}')!r}")
        scale, zero = header.get(f"TSCAL{n}", 1), header.get(f"TZERO{n}", 0)
        if not all(isinstance(x, int | float) and abs(x) < 1e300 for x in (scale, zero)):
            raise ValueError(f"TSCAL{n} or TZERO{n} is not a number")
        heap_bits, code, letters = 0, "A", 0
        if hdu.is_ascii:
            offset, width = header.count(f"TBCOL{n}") - 1, int(match[2])
            stored = f"S{width}" if width and (scale, zero) == (1, 0) else None
        else:
            repeat, code = int(match[1] or 1), match[2]
            width = -(-repeat * _BITS[code] // 8)
            stored = _NUMBERS.get(code) if repeat == 1 else None
            if (code == "A" and repeat > 0) or (code == "L" and repeat == 1):
                stored = f"S{width}"
                shape = re.match(r"\( *([1-9]\d*) *,", str(header.get(f"TDIM{n}")))
                letters = int(shape[1]) if shape and width % int(shape[1]) == 0 else 0
            elif code in "PQ" and repeat:
                if repeat > 1 or match[3] not in _BITS:
                    raise ValueError(f"TFORM{n} is {form!r}")
                heap_bits, code = _BITS[match[3]], match[3]
        if offset < 0 or offset + width > hdu.row_bytes:
            raise ValueError(f"column {n} lies outside the {hdu.row_bytes} bytes of a row")
        field = Field(
            str(header.get(f"TTYPE{n}", f"col{n}")).strip(),
            str(header.get(f"TUNIT{n}", "")).strip(),
            str(header.get(f"TUCD{n}") or header.get(f"TBUCD{n}", "")),
        )
        if form == "2D" and (time_scale := header.get(f"TCTYP{n}")) and "JDREF" in header:
            # astropy's Time: a JD in two parts, read here as one cell.
            stored, field = ">c16", field._replace(unit=f"MJD {time_scale}")
        meaning = header.get(f"TNULL{n}"), scale, zero, code, letters
        columns.append(FitsColumn(field, form, offset, width, stored, heap_bits, *meaning))
        offset += width
    return columns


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
        return _word_sum(data, at) if _has_checksum(self.hdu.header) else 0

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
        header = _with_checksums(header.with_value("THEAP", table_bytes), data_sum)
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


def _has_checksum(header: Header) -> bool:
    return "CHECKSUM" in header or "DATASUM" in header


def _word_sum(data: Array, at: int) -> int:
    """What bytes that start `at` bytes into the data add to its sum of 32-bit words."""
    lead = -at % 4
    if len(data) <= lead:
        return int.from_bytes(data.tobytes()) << 8 * (lead - len(data))
    tail = len(data) - (len(data) - lead) % 4
    ends = int.from_bytes(data[:lead].tobytes()) + int.from_bytes(
        data[tail:].tobytes().ljust(4, b"\0")
    )
    return ends + int(data[lead:tail].view(">u4").sum(dtype=np.uint64))


def _with_checksums(header: Header, data_sum: int) -> Header:
    """With DATASUM and CHECKSUM, if it has them, brought up to date (FITS 4.0, appendix J)."""
    header = header.with_value("DATASUM", str(_fold(data_sum))).with_value("CHECKSUM", "0" * 16)
    total = _fold(data_sum + _word_sum(np.frombuffer(header.raw, np.uint8), 0))
    return header.with_value("CHECKSUM", _as_letters(_ALL_ONES - total))


def _fold(total: int) -> int:
    """Carry the overflow around, as ones' complement addition does."""
    return (total - 1) % _ALL_ONES + 1 if total else 0


def _as_letters(value: int) -> str:
    """Sixteen letters and digits that add `value` to the sum, in place of sixteen zeros."""
    letters = bytearray(16)
    for i, byte in enumerate(value.to_bytes(4)):
        quarter = ord("0") + byte // 4
        for word, (up, down) in enumerate([(quarter + byte % 4, quarter), (quarter, quarter)]):
            while up in _PUNCTUATION or down in _PUNCTUATION:
                up, down = up + 1, down - 1
            letters[8 * word + i], letters[8 * word + 4 + i] = up, down
    return (letters[-1:] + letters[:-1]).decode()  # the value starts one byte before a word does
