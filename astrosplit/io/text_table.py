"""A table with a line of text for each row: separated, or in columns of fixed width."""

from __future__ import annotations

import codecs
import csv
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from astrosplit._core.errors import FileError
from astrosplit._core.progress import Advance
from astrosplit.io.arrow import trimmed
from astrosplit.io.conversion import astropy_reading
from astrosplit.io.records import MAX_RECORD_BYTES, Block, append_records, count_records
from astrosplit.io.stored import ReloadedTable, StoredFile
from astrosplit.io.table import BLOCK_BYTES, Column, Field, Window, joined_windows
from astrosplit.kernels.arrays import Array
from astrosplit.kernels.csv_records import scan_fixed_width, scan_records
from astrosplit.kernels.groupwise import histogram
from astrosplit.kernels.text import Text, concatenate, gather_spans, offsets_of
from astrosplit.kernels.threads import blocks, in_parallel

HEAD_BYTES = 2**20  # the header must lie within these
BLANKS = " \t"  # as a separator, any run of them
_BLOCKS_AT_ONCE = 64
# A line goes on past a break inside quotes, unless it is a comment.
_LINE = re.compile(
    rb'(#[^\r\n]*|(?:[^\r\n"]++|(?<![^\s,;|])"(?:[^"]|"")*+"(?![^\s,;|])|")++)(?:\r\n?|\n|\Z)'
)
_LINE_END = re.compile(rb"\r\n|\r|\n")


@dataclass(frozen=True)
class Layout:
    fields: list[Field]
    start: int  # of the first row
    separators: str = ","
    decimal: str = "."
    extents: Sequence[tuple[int, int]] = ()  # the characters of each column, if they are fixed
    nulls: Mapping[str, str] = field(default_factory=dict)  # the text of a column's missing cells
    keywords: Mapping[str, Any] = field(default_factory=dict)
    stated: tuple[int, str] | None = None  # the number of rows, and what states it


class Line(NamedTuple):
    text: str
    start: int
    end: int

    def cells(self, separator: str) -> list[str]:
        text = self.text.removeprefix("#")[: csv.field_size_limit()]
        if separator == BLANKS:
            text = text.replace("\t", " ").strip()
        parsed = csv.reader([text], delimiter=separator[0], skipinitialspace=separator != " ")
        return [cell.strip() for cell in next(parsed, [])]


def read_head(file: StoredFile) -> bytes:
    head = file.read(0, HEAD_BYTES).tobytes()
    binary = b"\0" in head[:16] or head.startswith(b"PK\3\4")
    if binary or head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise FileError(
            f"{file.path} is not FITS, Parquet, HDF5 or UTF-8 text: it starts with {head[:8]!r}.",
            "Save it as one of these. A spreadsheet exports it as .xlsx or as CSV UTF-8.",
        )
    return head


def lines_of(head: bytes) -> Iterator[Line]:
    """Those that hold anything."""
    start = len(codecs.BOM_UTF8) * head.startswith(codecs.BOM_UTF8)
    for match in _LINE.finditer(head[start:]):
        if (text := _LINE_END.sub(b" ", match[1]).decode(errors="replace")).strip():
            yield Line(text, start + match.start(), start + match.end())


def header_and_row(head: bytes, marks: str) -> tuple[list[Line], Line | None]:
    """The first lines that start with one of these marks, and the line after them."""
    header: list[Line] = []
    for line in lines_of(head):
        if line.text.lstrip()[0] not in marks:
            return header, line
        header.append(line)
    return header, None


class _Scan(NamedTuple):
    block: Block
    texts: list[Text]
    misfit: int
    short: tuple[int, ...]


class TextTable(ReloadedTable):
    """A format gives the `Layout`. astropy loads its sides, under the format's name."""

    is_strict = True  # as `scan_records` takes it
    is_fenced = False  # fixed columns have a blank between them

    def __init__(self, file: StoredFile, layout: Layout) -> None:
        super().__init__(file)
        self.layout, self.fields, self.meta = layout, layout.fields, layout.keywords
        ending = file.read(max(0, layout.start - 2), min(2, layout.start)).tobytes()
        self._line_end = (_LINE_END.findall(ending) or [b"\n"])[-1]
        self._blocks: list[Block] = []
        self._span = layout.start, file.size

    def side_header(self, rows: int) -> bytes:
        """What stands above the rows of a side that has so many."""
        return self.file.read(0, self.layout.start).tobytes()

    def check_last_row(self, start: int, row: int) -> None:
        """Raise a FileError if the row that starts at this byte should not end the file."""

    @property
    def estimated_rows(self) -> int:
        sample = self.file.read(self.layout.start, 2**16)
        lines = max(np.count_nonzero(sample == ord(end)) for end in "\r\n")
        return int((self._span[1] - self._span[0]) * lines // max(1, len(sample)))

    def windows(self, most_rows: int) -> list[Window]:
        found = (scan.block for scans in self._scans([]) for scan in scans)
        return joined_windows((Window(0, len(b.spans), b.start, b.end) for b in found), most_rows)

    def restrict(self, window: Window) -> None:
        super().restrict(window)
        self._span = window.start, window.stop

    def read_cells(self, names: Sequence[str], advance: Advance) -> dict[str, Column]:
        layout, scans = self.layout, [scan for own in self._scans(names, advance) for scan in own]
        # Small arrays that outlive the cells between them would keep that memory from the system.
        spans = [scan.block.spans for scan in scans]
        spans = np.split(np.concatenate(spans), offsets_of([*map(len, spans)])[1:]) if spans else []
        self._blocks = [s.block._replace(spans=own) for s, own in zip(scans, spans, strict=False)]
        self.rows = count_records(self._blocks)

        def column(k: int) -> Column:
            text, null = concatenate([s.texts[k] for s in scans]), layout.nulls.get(names[k])
            return Column(text, None if null is None else _is_null(text, null))

        return dict(zip(names, in_parallel(column, range(len(names))), strict=True))

    def copy_rows(self, sides: Array, paths: Mapping[int, Path], advance: Advance) -> None:
        counts, done = histogram(sides, 256), 0
        for side, path in paths.items():
            path.write_bytes(self.side_header(int(counts[side])))
        found = ([scan.block for scan in scans] for scans in self._scans([]))
        for stretches in [self._blocks] if self._blocks else found:
            own = sides[done : (done := done + count_records(stretches))]
            append_records(
                stretches, lambda b: self._read_lines(b.start, b.end), own, paths, advance
            )

    def load(self, path: Path) -> Any:
        return astropy_reading(path, format=f"ascii.{self.format}")

    def text_blocks(self, name: str) -> Iterator[Text]:
        return (scan.texts[0] for scans in self._scans([name]) for scan in scans)

    def _scans(
        self, names: Sequence[str], advance: Advance = lambda size: None
    ) -> Iterator[list[_Scan]]:
        """The blocks in order, some at a time, with the named columns' cells."""
        layout, (start, end) = self.layout, self._span
        slots = np.array([names.index(f.name) if f.name in names else -1 for f in layout.fields])
        marks = map(self._next_line, range(start + BLOCK_BYTES, end, BLOCK_BYTES))
        spans = list(pairwise(sorted({start, *(min(mark, end) for mark in marks), end})))
        rows, last, short = 0, None, []

        def scan(span: tuple[int, int]) -> _Scan:
            advance(span[1] - span[0])
            return self._scan(*span, slots)

        # Each block is taken to start with a record. Where a quoted line break makes that
        # wrong, the block before it stops short, and it is scanned again from there.
        for some in blocks(len(spans), _BLOCKS_AT_ONCE):
            scans = in_parallel(scan, spans[some])
            for i, (_, stop) in enumerate(spans[some]):
                if scans[i].block.start != start:
                    scans[i] = self._scan(start, stop, slots)
                block, _, misfit, own = scans[i]
                short += [block.start + int(block.spans[row, 0]) for row in own]
                start, rows = block.end, rows + len(block.spans)
                last = block if len(block.spans) else last
                if misfit:
                    fault = f"has {misfit} fields, and the header has {len(slots)}"
                    raise self.refuse(
                        start,
                        rows,
                        "has a value that reaches out of its column" if layout.extents else fault,
                        "Mend that line. If it is the last, the file may be truncated.",
                    )
                if stop - start > MAX_RECORD_BYTES or start < stop == end:
                    raise self.refuse(start, rows, "opens a quote that is not closed", "Close it.")
            yield scans
        is_whole = self._span == (layout.start, self.file.size)
        if len(short) == 1 and is_whole:  # a writer that leaves off empty cells does so often
            line = f"line {self._count_lines(0, short[0]) + 1:,}"
            self.file.refuse_length(f"only {line} has fewer than {len(slots)} fields", "that line")
        if layout.stated and is_whole:
            stated, by = layout.stated
            # Blank lines and comments are no rows, but may have been counted.
            if stated != rows and stated != self._count_lines(layout.start, end):
                self.file.check_length(stated, rows, by)
        if last is not None and end == self.file.size:
            self.check_last_row(last.start + int(last.spans[-1, 0]), rows - 1)

    def _scan(self, start: int, stop: int, slots: Array) -> _Scan:
        data, layout = self._read_lines(start, stop), self.layout
        if layout.extents:
            records = scan_fixed_width(data, layout.extents, slots, fenced=self.is_fenced)
        else:
            records = scan_records(data, layout.separators.encode(), slots, strict=self.is_strict)
        texts = [gather_spans(data, *spans) for spans in records.fields.swapaxes(0, 1)]
        block = Block(start, min(start + records.end, stop), records.spans.copy())
        texts = list(map(trimmed if layout.extents else _unescaped, texts))
        return _Scan(block, texts, records.misfit, records.short)

    def _read_lines(self, start: int, stop: int) -> Array:
        """The bytes, with the header's line ending added if the file's last line lacks one."""
        data = self.file.read(start, stop - start)
        if len(data) and data[-1] not in b"\r\n":
            return np.append(data, np.frombuffer(self._line_end, np.uint8))
        return data

    def _next_line(self, start: int) -> int:
        for length in (2**12, 2**18, MAX_RECORD_BYTES):
            text = self.file.read(start, length).tobytes()
            if (found := _LINE_END.search(text)) and found.end() < len(text):
                return start + found.end()
            if start + length >= self.file.size:
                return self.file.size
        raise self.refuse(start, 0, f"is longer than {MAX_RECORD_BYTES:,} bytes", "Use Parquet.")

    def _count_lines(self, start: int, stop: int) -> int:
        breaks = {ord("\n"): 0, ord("\r"): 0}
        for block in blocks(stop - start, BLOCK_BYTES):
            data = self.file.read(start + block.start, block.stop - block.start)
            breaks = {byte: n + int((data == byte).sum()) for byte, n in breaks.items()}
        return max(breaks.values())

    def refuse(self, start: int, row: int, fault: str, remedy: str) -> FileError:
        text = _LINE_END.split(self.file.read(start, 60).tobytes())[0].decode(errors="replace")
        return FileError(
            f"Line {self._count_lines(0, start) + 1:,} of {self.name} {fault}: {text!r}.",
            remedy,
            rows=[self.first_row + row],
        )


def _is_null(text: Text, null: str) -> Array:
    """A dash stands for any run of dashes, as CDS writes them."""
    spellings = ["-" * n for n in range(1, 9)] if set(null) == {"-"} else [null]
    return np.any([text.equals(spelling.encode()) for spelling in spellings], axis=0)


def _unescaped(text: Text) -> Text:
    """With each doubled quote made single."""
    return text.rewritten(b'"', lambda cell: cell.replace('""', '"'))
