"""Where each column lies in a FITS table's rows, and what its bytes mean."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from astrosplit.io.fits_header import Hdu
from astrosplit.io.table import Column, Field
from astrosplit.kernels.arrays import Array
from astrosplit.kernels.text import Text

_NUMBERS = {"B": "u1", "I": ">i2", "J": ">i4", "K": ">i8", "E": ">f4", "D": ">f8"}
_BITS = {"X": 1, "L": 8, "A": 8, "C": 64, "M": 128, "P": 64, "Q": 128}
_BITS |= {code: 8 * np.dtype(dtype).itemsize for code, dtype in _NUMBERS.items()}
_ELEMENTS = _NUMBERS | {"L": "S1", "C": ">f4", "M": ">f8"}  # a complex number counts as two
_BINARY_FORM = re.compile(rf"(\d*)([{''.join(_BITS)}])(.?).*")
_ASCII_FORM = re.compile(r"([AIFED])(\d+).*")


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
