"""The rows of one table in a VOTable, as text or as a binary stream."""

from __future__ import annotations

import binascii
import math
from collections.abc import Mapping
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from astrosplit._core.errors import FileError
from astrosplit._core.progress import Advance
from astrosplit._core.resources import require_memory
from astrosplit.io.arrow import matching, trimmed
from astrosplit.io.records import (
    MAX_RECORD_BYTES,
    Block,
    append_bytes,
    append_records,
    append_whole,
    count_records,
)
from astrosplit.io.stored import StoredFile
from astrosplit.io.table import BLOCK_BYTES, Column
from astrosplit.io.votable_outline import Attributes, Outline
from astrosplit.kernels.arrays import Array
from astrosplit.kernels.text import Text, concatenate, gather_spans
from astrosplit.kernels.votable_rows import scan_binary, scan_tabledata

_NUMBERS = {"unsignedByte": "u1", "short": ">i2", "int": ">i4", "long": ">i8"}
_NUMBERS |= {"float": ">f4", "double": ">f8"}
_BITS = {"boolean": 8, "bit": 1, "char": 8, "unicodeChar": 16, "floatComplex": 64}
_BITS |= {"doubleComplex": 128} | {name: 8 * np.dtype(t).itemsize for name, t in _NUMBERS.items()}
_BASE64_LINE = 76


def holds_one_value(column: Attributes) -> bool:
    kind, size = column.get("datatype", "char"), column.get("arraysize", "1")
    return "x" not in size if "har" in kind else size == "1" and kind in (*_NUMBERS, "boolean")


def rows_of(file: StoredFile, outline: Outline) -> TextRows | BinaryRows:
    if outline.encoding in ("", "TABLEDATA"):
        return TextRows(file, outline)
    inline = outline.stream.get("encoding") == "base64" and "href" not in outline.stream
    if not (inline and outline.encoding in ("BINARY", "BINARY2")):
        raise FileError(
            f"The rows of {file.path} are embedded FITS, or lie in another file.",
            "Save it as TABLEDATA or BINARY2, or give the FITS file itself.",
        )
    return BinaryRows(file, outline)


class TextRows:
    def __init__(self, file: StoredFile, outline: Outline) -> None:
        self.file, self.outline, self.count = file, outline, 0
        self._blocks: list[Block] = []

    def read(self, slots: Array) -> list[Column]:
        """The columns that have a slot, in its order. It also sets `count`."""
        start, stop, length = self.outline.start, self.outline.stop, BLOCK_BYTES
        self._blocks, pieces = [], []
        while start < stop:
            data = self.file.read(start, min(length, stop - start))
            rows = scan_tabledata(data, slots)
            self._blocks.append(Block(start, start + rows.end, rows.spans.copy()))
            pieces.append([gather_spans(data, *spans) for spans in rows.fields.swapaxes(0, 1)])
            last = start + len(data) == stop
            unfinished = b"TD" in data[rows.end :].tobytes() if last else length > MAX_RECORD_BYTES
            if rows.misfit or unfinished:
                raise self.file.damaged(
                    f"row {count_records(self._blocks):,} (counting from 0) is not "
                    f"{len(slots)} closed cells in at most {MAX_RECORD_BYTES:,} bytes"
                )
            if last:
                break
            start, length = start + rows.end, BLOCK_BYTES if rows.end else 2 * length
        self.count = count_records(self._blocks)
        return [
            self._column(column, concatenate([own[k] for own in pieces]))
            for k, column in enumerate(_wanted(self.outline, slots))
        ]

    def append(self, sides: Array, paths: Mapping[int, Path], advance: Advance) -> None:
        append_records(
            self._blocks, lambda b: self.file.read(b.start, b.end - b.start), sides, paths, advance
        )
        if self._blocks:
            append_whole(self.file, self._blocks[-1].end, self.outline.stop, paths)

    def _column(self, column: Attributes, cells: Text) -> Column:
        try:
            text = cells.rewritten(
                b"&<", lambda c: ElementTree.fromstring(f"<a>{c}</a>").text or ""
            )
        except ElementTree.ParseError as error:
            raise self.file.damaged(f"a cell is not sound XML ({error.msg})") from error
        if column.get("datatype") == "boolean":
            return _booleans(text)
        return Column(
            text, trimmed(text).equals(column["null"].encode()) if "null" in column else None
        )


class BinaryRows:
    def __init__(self, file: StoredFile, outline: Outline) -> None:
        self.file, self.outline, self.count = file, outline, 0
        self._flag_bytes = -(-len(outline.columns) // 8) * (outline.encoding == "BINARY2")

    def read(self, slots: Array) -> list[Column]:
        # Writers differ on what the count before a matrix counts: its numbers, or its lines.
        for by_line in (False, True):
            try:
                sizes = np.array([_size(column, by_line) for column in self.outline.columns])
            except (KeyError, ValueError) as error:
                raise self.file.damaged(f"a FIELD has the type or size {error}") from error
            rows = scan_binary(self._stream, self._flag_bytes, sizes, slots)
            if rows.end == len(self._stream):
                break
        else:
            raise self.file.damaged(f"its binary stream ends within row {len(rows.spans):,}")
        self._spans, self.count, columns = rows.spans, len(rows.spans), []
        for k, column in enumerate(_wanted(self.outline, slots)):
            read = _decoded(column, gather_spans(self._stream, *rows.fields[:, k]))
            if self._flag_bytes:
                byte, bit = divmod(int((slots == k).argmax()), 8)
                null = self._stream[rows.spans[:, 0] + byte] & (128 >> bit) > 0
                read = Column(read.values, null if read.null is None else null | read.null)
            columns.append(read)
        return columns

    def append(self, sides: Array, paths: Mapping[int, Path], advance: Advance) -> None:
        for side, path in paths.items():
            own = gather_spans(self._stream, *self._spans[sides == side].T).data
            letters = np.frombuffer(binascii.b2a_base64(own.data), np.uint8)
            whole = (len(letters) - 1) // _BASE64_LINE * _BASE64_LINE
            lines = np.insert(letters[:whole].reshape(-1, _BASE64_LINE), 0, ord("\n"), axis=1)
            append_bytes(path, lines.tobytes() + b"\n" + letters[whole:].tobytes())
        advance(self.count)

    @cached_property
    def _stream(self) -> Array:
        size = self.outline.stop - self.outline.start
        require_memory(4 * size, f"Decoding {self.file.path}", "Fetch it in smaller files.")
        letters = self.file.read(self.outline.start, size)
        try:
            # Padding ends a piece, and some writers encode each row as one.
            pieces = letters.tobytes().replace(b"==", b"=").split(b"=")
            return np.frombuffer(b"".join(binascii.a2b_base64(p + b"==") for p in pieces), np.uint8)
        except binascii.Error as error:
            raise self.file.damaged("its binary stream is not base64") from error


def _wanted(outline: Outline, slots: Array) -> list[Attributes]:
    return [outline.columns[int((slots == k).argmax())] for k in range(slots.max() + 1)]


def _size(column: Attributes, by_line: bool) -> int:
    """As `scan_binary` takes it."""
    bits, (*line, last) = _BITS[column["datatype"]], column.get("arraysize", "1").split("x")
    lengths = [int(length) for length in ([*line] if last.endswith("*") else [*line, last])]
    if not 0 <= min(lengths, default=0) <= math.prod(lengths) <= MAX_RECORD_BYTES:
        raise ValueError(column["arraysize"])
    if last.endswith("*"):
        return -bits * (math.prod(lengths) if by_line else 1)
    return -(-bits * math.prod(lengths) // 8)


def _decoded(column: Attributes, cells: Text) -> Column:
    kind, null = column["datatype"], column.get("null", "")
    if kind in _NUMBERS:
        values = cells.data.view(_NUMBERS[kind]).astype(_NUMBERS[kind].lstrip(">"))
        return Column(values, values == int(null) if null.removeprefix("-").isdecimal() else None)
    if kind == "unicodeChar":
        raw, ends = cells.data.tobytes(), cells.offsets.tolist()
        cells = Text.of(
            raw[start:stop].decode("utf-16-be", "replace") for start, stop in pairwise(ends)
        )
    if kind == "boolean":
        return _booleans(cells)
    text = cells.ended_at_nul()
    return Column(text, trimmed(text).equals(null.encode()) if null else None)


def _booleans(text: Text) -> Column:
    return Column(matching(text, r"^\s*[t1]"), ~matching(text, r"^\s*[tf01]"))
