"""The rows of one table in a VOTable, as text or as a binary stream."""

from __future__ import annotations

import binascii
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import pyarrow as pa

from astrosplit._core.errors import FileError
from astrosplit._core.progress import Advance
from astrosplit._core.resources import require_memory
from astrosplit.io.arrow import matching, to_arrow, trimmed, values_of
from astrosplit.io.records import (
    MAX_RECORD_BYTES,
    Block,
    append_bytes,
    append_records,
    append_whole,
    count_records,
)
from astrosplit.io.stored import StoredFile
from astrosplit.io.table import BLOCK_BYTES, Column, Field, Runs
from astrosplit.kernels.arrays import Array
from astrosplit.kernels.text import Text, concatenate, gather_spans, offsets_of
from astrosplit.kernels.threads import blocks
from astrosplit.kernels.votable_rows import scan_binary, scan_tabledata

Attributes = dict[str, str]

_NUMBERS = {"unsignedByte": "u1", "short": ">i2", "int": ">i4", "long": ">i8"}
_NUMBERS |= {"float": ">f4", "double": ">f8"}
_BITS = {"boolean": 8, "bit": 1, "char": 8, "unicodeChar": 16, "floatComplex": 64}
_BITS |= {"doubleComplex": 128} | {name: 8 * np.dtype(t).itemsize for name, t in _NUMBERS.items()}
_ELEMENTS = _NUMBERS | {"floatComplex": ">f4", "doubleComplex": ">f8"}  # a complex counts as two
_BASE64_LINE = 76


@dataclass
class Outline:
    """A table's fields, and where its rows lie."""

    index: int
    attributes: Attributes
    tag_start: int
    columns: list[Attributes] = field(default_factory=list)
    parameters: Attributes = field(default_factory=dict)
    encoding: str = ""  # TABLEDATA, BINARY, BINARY2 or FITS; empty if it has no rows
    stream: Attributes = field(default_factory=dict)
    start: int = 0  # of the rows, inside their element
    stop: int = 0
    fields: list[Field] = field(default_factory=list)

    @property
    def names(self) -> tuple[str, ...]:
        given = (self.attributes.get("name"), self.attributes.get("ID"), str(self.index))
        return tuple(filter(None, given))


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
        pieces = list(self._scan(slots))
        return [
            self._column(column, concatenate([own[k] for own in pieces]))
            for k, column in enumerate(_wanted(self.outline, slots))
        ]

    def cell_blocks(self, slots: Array) -> Iterator[Any]:
        (column,) = _wanted(self.outline, slots)
        for (cells,) in self._scan(slots):
            if "har" in column.get("datatype", "char"):
                yield self._column(column, cells)
            else:
                yield _parsed_arrays(column, cells)

    def _scan(self, slots: Array) -> Iterator[list[Text]]:
        """The cells of each block in turn."""
        start, stop, length = self.outline.start, self.outline.stop, BLOCK_BYTES
        found: list[Block] = []
        while start < stop:
            data = self.file.read(start, min(length, stop - start))
            rows = scan_tabledata(data, slots)
            found.append(Block(start, start + rows.end, rows.spans.copy()))
            last = start + len(data) == stop
            unfinished = b"TD" in data[rows.end :].tobytes() if last else length > MAX_RECORD_BYTES
            if rows.misfit or unfinished:
                raise self.file.damaged(
                    f"row {count_records(found):,} (counting from 0) is not "
                    f"{len(slots)} closed cells in at most {MAX_RECORD_BYTES:,} bytes"
                )
            yield [gather_spans(data, *spans) for spans in rows.fields.swapaxes(0, 1)]
            if last:
                break
            start, length = start + rows.end, BLOCK_BYTES if rows.end else 2 * length
        self._blocks, self.count = found, count_records(found)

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
        columns = []
        for k, spans in enumerate(self._scan(slots).swapaxes(0, 1)):
            read = _decoded(_wanted(self.outline, slots)[k], gather_spans(self._stream, *spans))
            if (null := self._flagged(int((slots == k).argmax()))) is not None:
                read = Column(read.values, null if read.null is None else null | read.null)
            columns.append(read)
        return columns

    def cell_blocks(self, slots: Array) -> Iterator[Any]:
        (column,), (starts, stops) = _wanted(self.outline, slots), self._scan(slots)[:, 0]
        if (null := self._flagged(int(slots.argmax()))) is not None:
            stops = np.where(null, starts, stops)
        for block in blocks(
            self.count, max(1, BLOCK_BYTES * self.count // (len(self._stream) + 1))
        ):
            yield _binary_arrays(column, gather_spans(self._stream, starts[block], stops[block]))

    def _flagged(self, column: int) -> Array | None:
        """The rows in which BINARY2 marks this column as null."""
        if not self._flag_bytes:
            return None
        return self._stream[self._spans[:, 0] + column // 8] & (128 >> column % 8) > 0

    def _scan(self, slots: Array) -> Array:
        """Where the cells lie, as [start or stop, slot, row]."""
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
        self._spans, self.count = rows.spans, len(rows.spans)
        return rows.fields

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
    if kind in _ELEMENTS:
        values = cells.data.view(_ELEMENTS[kind]).astype(_ELEMENTS[kind].lstrip(">"))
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


def _binary_arrays(column: Attributes, cells: Text) -> Column | Runs:
    kind, size = column["datatype"], column.get("arraysize", "1")
    if "har" in kind:
        return _decoded(column, cells)
    if kind == "bit":
        bits = np.unpackbits(cells.data)
        used = len(bits) if "*" in size else math.prod(map(int, size.split("x")))
        unused = np.repeat(8 * cells.offsets[:-1] + used, 8 * np.diff(cells.offsets))
        return Runs(Column(bits, np.arange(len(bits)) >= unused), 8 * cells.offsets)
    width = np.dtype(_ELEMENTS.get(kind, "S1")).itemsize
    each = Text(cells.data, np.arange(0, len(cells.data) + 1, width))
    return Runs(_decoded(column, each), cells.offsets // width)


def _parsed_arrays(column: Attributes, cells: Text) -> Column | Runs:
    import pyarrow.compute as pc

    kind, text = column["datatype"], to_arrow(trimmed(cells))
    if kind == "bit":  # they may stand with no space between
        text = pc.ascii_rtrim_whitespace(pc.replace_substring_regex(text, r"(\S)", r"\1 "))
    words = pc.ascii_split_whitespace(text)
    offsets, each = offsets_of(values_of(pc.list_value_length(words))), values_of(words.flatten())
    if kind in ("boolean", "bit"):
        return Runs(_booleans(each), offsets)
    null = each.empty | each.equals(column.get("null", "").encode())
    try:
        numbers = pa.from_numpy_dtype(np.dtype(_ELEMENTS[kind].lstrip(">")))
        return Runs(pc.utf8_ltrim(to_arrow(each, null), "+").cast(numbers), offsets)
    except (KeyError, pa.ArrowInvalid):  # what is no number can still be compared as text
        return Runs(Column(each), offsets)


def _booleans(text: Text) -> Column:
    return Column(matching(text, r"^\s*[t1]"), ~matching(text, r"^\s*[tf01]"))
