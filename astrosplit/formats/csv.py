"""A table of separated text. Records are copied as bytes, so no cell is ever reformatted."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from astrosplit.errors import FileError
from astrosplit.formats.csv_layout import find_layout
from astrosplit.formats.stored import StoredFile, StoredTable, write_at
from astrosplit.formats.table import BLOCK_BYTES, Column
from astrosplit.kernels.arrays import Array
from astrosplit.kernels.csv_records import scan_records
from astrosplit.kernels.text import Text, concatenate, gather_spans, offsets_of
from astrosplit.kernels.threads import blocks, in_parallel
from astrosplit.progress import Advance

MAX_RECORD_BYTES = 2**25

_TOTALS = re.compile(rb'(?i)"?(grand )?totals?:?"? *[,;|\t]')
_LINE_END = re.compile(rb"\r\n|\r|\n")


@dataclass(frozen=True)
class _Block:
    start: int
    end: int
    spans: Array  # of its records, from `start`


@dataclass(frozen=True)
class _Scan:
    block: _Block
    texts: list[Text]
    misfit: int


class CsvTable(StoredTable):
    def __init__(self, file: StoredFile) -> None:
        super().__init__(file, ".csv")
        self.layout = find_layout(file)
        self.fields = self.layout.fields
        self._blocks: list[_Block] = []

    def read(self, names: Sequence[str], advance: Advance) -> dict[str, Column]:
        slots = np.array([names.index(f.name) if f.name in names else -1 for f in self.fields])
        marks = range(self.layout.start + BLOCK_BYTES, self.file.size, BLOCK_BYTES)
        cuts = sorted({self.layout.start, *map(self._next_line, marks), self.file.size})

        def scan(span: tuple[int, int]) -> _Scan:
            advance(span[1] - span[0])
            return self._scan(*span, slots)

        # Each block is taken to start with a record. Where a quoted line break makes that
        # wrong, the block before it stops short, and it is scanned again from there.
        scans, self._blocks, start = in_parallel(scan, pairwise(cuts)), [], self.layout.start
        for i, stop in enumerate(cuts[1:]):
            if scans[i].block.start != start:
                scans[i] = self._scan(start, stop, slots)
            self._blocks.append(scans[i].block)
            start = scans[i].block.end
            if scans[i].misfit:
                raise self._refuse(
                    start,
                    f"has {scans[i].misfit} fields, and the header has {len(slots)}",
                    "Mend that line. If it is the last, the file may be truncated.",
                )
            if stop - start > MAX_RECORD_BYTES or start < stop == self.file.size:
                raise self._refuse(start, "opens a quote that is not closed", "Close the quote.")
        self._refuse_totals()
        self.rows = sum(len(block.spans) for block in self._blocks)
        texts = in_parallel(lambda k: concatenate([s.texts[k] for s in scans]), range(len(names)))
        return dict(zip(names, map(Column, texts), strict=True))

    def copy_rows(self, sides: Array, paths: Mapping[int, Path], advance: Advance) -> None:
        preamble = self.file.read(0, self.layout.start).tobytes()
        firsts = offsets_of([len(block.spans) for block in self._blocks])

        def own_spans(i: int, side: int) -> Array:
            return self._blocks[i].spans.compress(sides[firsts[i] : firsts[i + 1]] == side, axis=0)

        indices, places = range(len(self._blocks)), {}
        for side, path in paths.items():
            path.write_bytes(preamble)
            sizes = [int(np.diff(own_spans(i, side)).sum()) for i in indices]
            places[side] = len(preamble) + offsets_of(sizes)

        def copy_block(i: int) -> None:
            block = self._blocks[i]
            data = self._read_lines(block.start, block.end)
            for side, path in paths.items():
                spans = own_spans(i, side)
                write_at(path, places[side][i], gather_spans(data, *spans.T).data.data)
            advance(len(block.spans))

        in_parallel(copy_block, indices)

    def load(self, path: Path) -> Any:
        import pandas as pd

        with path.open("rb") as stream:
            stream.seek(self.layout.start)
            return pd.read_csv(
                stream,
                sep=self.layout.separator,
                names=range(len(self.fields)),
                usecols=range(len(self.fields)),
                skipinitialspace=True,
                keep_default_na=False,
                na_values=["", "nan", "NaN"],
                dtype_backend="numpy_nullable",  # keeps 64-bit ids exact beside a blank
                low_memory=False,
            ).set_axis([field.name for field in self.fields], axis="columns")

    def _scan(self, start: int, stop: int, slots: Array) -> _Scan:
        data = self._read_lines(start, stop)
        records = scan_records(data, ord(self.layout.separator), slots)
        texts = [_unescaped(gather_spans(data, *spans)) for spans in records.fields.swapaxes(0, 1)]
        block = _Block(start, min(start + records.end, stop), records.spans.copy())
        return _Scan(block, texts, records.misfit)

    def _read_lines(self, start: int, stop: int) -> Array:
        """The bytes, with the header's line ending added if the file's last line lacks one."""
        data = self.file.read(start, stop - start)
        if len(data) and data[-1] not in b"\r\n":
            tail = self.file.read(max(0, self.layout.start - 2), 2).tobytes()
            return np.append(data, np.frombuffer(_LINE_END.findall(tail)[-1], np.uint8))
        return data

    def _next_line(self, start: int) -> int:
        for length in (2**12, 2**18, MAX_RECORD_BYTES):
            text = self.file.read(start, length).tobytes()
            if (found := _LINE_END.search(text)) and found.end() < len(text):
                return start + found.end()
            if start + length >= self.file.size:
                return self.file.size
        raise self._refuse(start, f"is longer than {MAX_RECORD_BYTES:,} bytes", "Use Parquet.")

    def _refuse_totals(self) -> None:
        for last in [block for block in self._blocks if len(block.spans)][-1:]:
            start = last.start + int(last.spans[-1, 0])
            if _TOTALS.match(self.file.read(start, 20).tobytes()):
                raise self._refuse(start, "holds totals, not an observation", "Delete that line.")

    def _refuse(self, start: int, fault: str, remedy: str) -> FileError:
        breaks = {ord("\n"): 0, ord("\r"): 0}
        for block in blocks(start, BLOCK_BYTES):
            data = self.file.read(block.start, block.stop - block.start)
            breaks = {byte: n + int((data == byte).sum()) for byte, n in breaks.items()}
        text = _LINE_END.split(self.file.read(start, 60).tobytes())[0].decode(errors="replace")
        return FileError(
            f"Line {max(breaks.values()) + 1:,} of {self.name} {fault}: {text!r}.",
            remedy,
            rows=[sum(len(block.spans) for block in self._blocks)],
        )


def _unescaped(text: Text) -> Text:
    """With each doubled quote made single."""
    quotes = np.flatnonzero(text.data == ord('"'))
    if not len(quotes):
        return text
    rows = np.unique(np.searchsorted(text.offsets, quotes, side="right") - 1)
    return text.replaced(rows, Text.of(cell.replace('""', '"') for cell in text[rows].tolist()))
