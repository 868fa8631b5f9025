"""A table in a VOTable. The document is copied as bytes, with each side's rows in that table."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from astrosplit._core.errors import ColumnError
from astrosplit._core.progress import Advance
from astrosplit.io.conversion import astropy_reading
from astrosplit.io.records import append_bytes, append_whole
from astrosplit.io.stored import Companion, ReloadedTable, StoredFile, chosen_tables
from astrosplit.io.table import Column
from astrosplit.io.votable_outline import Outline, read_outlines
from astrosplit.io.votable_rows import holds_one_value, rows_of
from astrosplit.kernels.arrays import Array

_ROW_COUNT = re.compile(rb"""\A([^>]*?\snrows\s*=\s*["'])\d+""")


def votable_tables(file: StoredFile, wanted: str | None) -> list[VoTable]:
    """Those that have rows come first: VizieR also lists every table that had no match."""
    outlines = [outline for outline in read_outlines(file) if outline.columns]
    ordered = sorted(outlines, key=lambda outline: outline.start == outline.stop)
    chosen = chosen_tables(file, [(outline.names, outline) for outline in ordered], wanted)
    return [VoTable(file, outlines, outline) for outline in chosen]


class VoTable(ReloadedTable):
    format = "votable"

    def __init__(self, file: StoredFile, outlines: list[Outline], outline: Outline) -> None:
        super().__init__(file, ".vot")
        self.outlines, self.outline = outlines, outline
        self.fields, self.meta = outline.fields, outline.parameters
        self._rows, self._scanned = rows_of(file, outline), False

    @property
    def estimated_rows(self) -> int:
        return (self.outline.stop - self.outline.start) // (12 * len(self.fields))

    def read_cells(self, names: Sequence[str], advance: Advance) -> dict[str, Column]:
        for name in names:
            if not self.is_scalar(name):
                raise self.not_scalar(name, "it holds arrays or bits")
            if sum(field.name == name for field in self.fields) > 1:
                raise ColumnError(f"Two columns of {self.name} are {name!r}.", "Rename one.")
        slots = np.array([names.index(f.name) if f.name in names else -1 for f in self.fields])
        columns = dict(zip(names, self._rows.read(slots), strict=True))
        self.rows, self._scanned = self._rows.count, True
        advance(self.file.size)
        return columns

    def is_scalar(self, name: str) -> bool:
        described = zip(self.fields, self.outline.columns, strict=True)
        return all(holds_one_value(column) for field, column in described if field.name == name)

    def cell_blocks(self, name: str) -> Iterator[Any]:
        names = [field.name for field in self.fields]
        return self._rows.cell_blocks(np.where(np.arange(len(names)) == names.index(name), 0, -1))

    def companions(self) -> list[Companion]:
        found = []
        for outline in self.outlines:
            if outline is not self.outline and outline.stop > outline.start:
                rows = rows_of(self.file, outline)
                rows.read(np.full(len(outline.columns), -1))
                found += [Companion("table", outline.names, rows.count, rows)] * bool(rows.count)
        return found

    def copy_rows(self, sides: Array, paths: Mapping[int, Path], advance: Advance) -> None:
        if not self._scanned:
            self.read([], lambda size: None)
        at = 0
        for rows in sorted([self._rows, *self.aligned], key=lambda own: own.outline.start):
            outline = rows.outline
            append_whole(self.file, at, outline.tag_start, paths)
            head = self.file.read(outline.tag_start, outline.start - outline.tag_start).tobytes()
            for side, path in paths.items():
                count = rb"\g<1>%d" % np.count_nonzero(sides == side)
                append_bytes(path, _ROW_COUNT.sub(count, head))
            rows.append(sides, paths, advance if rows is self._rows else lambda rows: None)
            at = outline.stop
        append_whole(self.file, at, self.file.size, paths)

    def load(self, path: Path) -> Any:
        options = {"table_id": self.outline.index, "use_names_over_ids": True}
        return astropy_reading(path, format="votable", **options)
