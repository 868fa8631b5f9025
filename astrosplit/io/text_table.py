"""A table with a line of text for each row: separated, or in columns of fixed width."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from astrosplit._core.errors import FileError
from astrosplit._core.progress import Advance
from astrosplit.io.arrow import trimmed
from astrosplit.io.astropy_header import described
from astrosplit.io.conversion import astropy_reading, typed_table
from astrosplit.io.records import MAX_RECORD_BYTES, Block, append_records, count_records
from astrosplit.io.stored import ReloadedTable, StoredFile
from astrosplit.io.table import BLOCK_BYTES, Column, Window, joined_windows
from astrosplit.io.text_headers import declared_layout
from astrosplit.io.text_layout import find_layout, read_head
from astrosplit.kernels.arrays import Array
from astrosplit.kernels.csv_records import scan_fixed_width, scan_records
from astrosplit.kernels.groupwise import histogram
from astrosplit.kernels.text import Text, concatenate, gather_spans
from astrosplit.kernels.threads import blocks, in_parallel

_BLOCKS_AT_ONCE = 64
_TOTALS = re.compile(rb'(?i)"?(grand )?totals?:?"? *[,;|\t]')
_LINE_END = re.compile(rb"\r\n|\r|\n")


class _Scan(NamedTuple):
    block: Block
    texts: list[Text]
    misfit: int


class TextTable(ReloadedTable):
    def __init__(self, file: StoredFile) -> None:
        head = read_head(file)
        self.layout = layout = declared_layout(file, head) or find_layout(file, head)
        super().__init__(file, layout.suffix)
        self.format = layout.format
        self.fields = described(layout.fields, layout.astropy_header)
        self.meta = layout.keywords
        self._line_end = (_LINE_END.findall(head[: layout.start][-2:]) or [b"\n"])[-1]
        declared = (layout.astropy_header or {}).get("datatype", [])
        self._subtypes = {own["name"]: str(own.get("subtype", "")) for own in declared}
        self._blocks: list[Block] = []
        self._span = layout.start, file.size
        if layout.header is not None:  # it came from another file, so the sides are another format
            self.suffix = layout.suffix + file.compression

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
        self._blocks = [scan.block for scan in scans]
        self.rows = count_records(self._blocks)

        def column(k: int) -> Column:
            text, null = concatenate([s.texts[k] for s in scans]), layout.nulls.get(names[k])
            return Column(text, None if null is None else _is_null(text, null))

        return dict(zip(names, in_parallel(column, range(len(names))), strict=True))

    def is_scalar(self, name: str) -> bool:
        return "[" not in self._subtypes.get(name, "")

    def cell_blocks(self, name: str) -> Iterator[Any]:
        if self.is_scalar(name):
            yield from super().cell_blocks(name)
            return
        is_single = self._subtypes[name].startswith("float32")
        number = (lambda word: float(np.float32(word))) if is_single else float
        for scan in (scan for scans in self._scans([name]) for scan in scans):
            try:
                cells = [json.loads(c or "[]", parse_float=number) for c in scan.texts[0].tolist()]
            except (ValueError, RecursionError) as error:
                raise self.file.damaged(f"a cell of {name!r} is no array") from error
            yield np.fromiter(cells, object, len(cells))

    def copy_rows(self, sides: Array, paths: Mapping[int, Path], advance: Advance) -> None:
        header = self.layout.header or self.file.read(0, self.layout.start).tobytes()
        counts, done = histogram(sides, 256), 0
        for side, path in paths.items():
            path.write_bytes(self.layout.recounted(header, int(counts[side])))
        found = ([scan.block for scan in scans] for scans in self._scans([]))
        for stretches in [self._blocks] if self._blocks else found:
            own = sides[done : (done := done + count_records(stretches))]
            append_records(
                stretches, lambda b: self._read_lines(b.start, b.end), own, paths, advance
            )

    def load(self, path: Path) -> Any:
        if self.layout.format != "csv":
            return astropy_reading(path, format=f"ascii.{self.layout.format}")
        import pandas as pd

        with path.open("rb") as stream:
            stream.seek(self.layout.start)
            return pd.read_csv(
                stream,
                sep=r"\s+" if self.layout.is_spaced else self.layout.separators.decode(),
                decimal=self.layout.decimal,
                names=range(len(self.fields)),
                usecols=range(len(self.fields)),
                skipinitialspace=True,
                keep_default_na=False,
                na_values=["", "nan", "NaN"],
                dtype_backend="numpy_nullable",  # keeps 64-bit ids exact beside a blank
                low_memory=False,
            ).set_axis([field.name for field in self.fields], axis="columns")

    def as_astropy(self) -> Any:
        if self.layout.format != "csv":
            return super().as_astropy()
        columns = self.read([field.name for field in self.fields], lambda size: None)
        return typed_table(self, columns, self.layout.decimal)

    def _scans(
        self, names: Sequence[str], advance: Advance = lambda size: None
    ) -> Iterator[list[_Scan]]:
        """The blocks in order, some at a time, with the named columns' cells."""
        layout, (start, end) = self.layout, self._span
        slots = np.array([names.index(f.name) if f.name in names else -1 for f in layout.fields])
        marks = map(self._next_line, range(start + BLOCK_BYTES, end, BLOCK_BYTES))
        spans = list(pairwise(sorted({start, *(min(mark, end) for mark in marks), end})))
        rows, last = 0, None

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
                block, _, misfit = scans[i]
                start, rows = block.end, rows + len(block.spans)
                last = block if len(block.spans) else last
                if misfit:
                    fault = f"has {misfit} fields, and the header has {len(slots)}"
                    raise self._refuse(
                        start,
                        rows,
                        "has a value that reaches out of its column" if layout.extents else fault,
                        "Mend that line. If it is the last, the file may be truncated.",
                    )
                if stop - start > MAX_RECORD_BYTES or start < stop == end:
                    raise self._refuse(start, rows, "opens a quote that is not closed", "Close it.")
            yield scans
        if last is not None and end == self.file.size:
            self._refuse_totals(last, rows - 1)

    def _scan(self, start: int, stop: int, slots: Array) -> _Scan:
        data, layout = self._read_lines(start, stop), self.layout
        if layout.extents:
            records = scan_fixed_width(data, layout.extents, slots, fenced=layout.format == "ipac")
        else:
            strict = layout.format != "csv" or layout.is_spaced
            records = scan_records(data, layout.separators, slots, strict=strict)
        texts = [gather_spans(data, *spans) for spans in records.fields.swapaxes(0, 1)]
        block = Block(start, min(start + records.end, stop), records.spans.copy())
        return _Scan(
            block, list(map(trimmed if layout.extents else _unescaped, texts)), records.misfit
        )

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
        raise self._refuse(start, 0, f"is longer than {MAX_RECORD_BYTES:,} bytes", "Use Parquet.")

    def _refuse_totals(self, last: Block, row: int) -> None:
        start = last.start + int(last.spans[-1, 0])
        if self.format == "csv" and _TOTALS.match(self.file.read(start, 20).tobytes()):
            raise self._refuse(start, row, "holds totals, not an observation", "Delete that line.")

    def _refuse(self, start: int, row: int, fault: str, remedy: str) -> FileError:
        breaks = {ord("\n"): 0, ord("\r"): 0}
        for block in blocks(start, BLOCK_BYTES):
            data = self.file.read(block.start, block.stop - block.start)
            breaks = {byte: n + int((data == byte).sum()) for byte, n in breaks.items()}
        text = _LINE_END.split(self.file.read(start, 60).tobytes())[0].decode(errors="replace")
        return FileError(
            f"Line {max(breaks.values()) + 1:,} of {self.name} {fault}: {text!r}.",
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
