"""JSON records: an array of objects, or an object on each line. Arrow parses them."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.json

from astrosplit._core.errors import FileError
from astrosplit._core.progress import Advance
from astrosplit._core.resources import require_memory
from astrosplit.io.arrow import arrow_fields, flattened, is_nested, read_arrow
from astrosplit.io.conversion import from_arrow_table
from astrosplit.io.records import MAX_RECORD_BYTES, Block, append_records, append_whole
from astrosplit.io.stored import StoredFile, StoredTable
from astrosplit.io.table import BLOCK_BYTES, Column
from astrosplit.kernels.arrays import Array
from astrosplit.kernels.json_objects import MOST_DEPTH, find_objects

_AS_RECORDS = "Save one object for each row, as pandas does with orient='records'."


def tables(file: StoredFile, wanted: str | None) -> list[JsonTable]:
    return [JsonTable(file)]


class JsonTable(StoredTable):
    format, suffix = "json", ".json"

    def __init__(self, file: StoredFile) -> None:
        super().__init__(file)
        require_memory(3 * file.size, f"Parsing {file.path}", "Cut it into smaller files.")
        lines = file.read(0, file.size)
        self._spans, stray = find_objects(lines)
        longest = int(np.diff(self._spans).max(initial=0))
        if stray >= 0 or longest > MAX_RECORD_BYTES:
            raise FileError(
                f"{file.path} is truncated at byte {max(stray, 0):,}, or is not JSON records of at "
                f"most {MAX_RECORD_BYTES:,} bytes and {MOST_DEPTH} levels.",
                _AS_RECORDS,
            )
        self.rows = len(self._spans)
        self._records = self._parse(lines, longest) if self.rows else pa.table({})
        self._flat = flattened(self._records)
        if self.rows == 1 and any(pa.types.is_nested(kind) for kind in self._records.schema.types):
            raise FileError(f"{file.path} is one nested JSON object, not records.", _AS_RECORDS)
        self.fields = arrow_fields(self._flat.schema)

    def read_cells(self, names: Sequence[str], advance: Advance) -> dict[str, Column]:
        advance(self.file.size)
        return read_arrow(self, self._flat, names)

    def is_scalar(self, name: str) -> bool:
        return not any(is_nested(f.type) for f in self._flat.schema if f.name == name)

    def cell_blocks(self, name: str) -> Iterator[Any]:
        return iter(self._flat[name].chunks)

    def copy_rows(self, sides: Array, paths: Mapping[int, Path], advance: Advance) -> None:
        """A record is copied with the comma or line break after it; a side's last loses that."""
        starts, stops = self._spans.T
        reach = np.column_stack([starts, np.append(starts[1:], stops[-1])])
        firsts = np.flatnonzero(np.diff(starts // BLOCK_BYTES)) + 1
        stretches = [
            Block(own[0, 0], own[-1, 1], own - own[0, 0]) for own in np.split(reach, firsts)
        ]
        for path in paths.values():
            path.write_bytes(self.file.read(0, starts[0]).tobytes())
        append_records(
            stretches, lambda b: self.file.read(b.start, b.end - b.start), sides, paths, advance
        )
        for side, path in paths.items():
            for last in np.flatnonzero(sides == side)[-1:]:
                os.truncate(path, path.stat().st_size - (reach[last, 1] - stops[last]))
        append_whole(self.file, stops[-1], self.file.size, paths)

    def take(self, mask: Array) -> Any:
        import pandas as pd

        self.check_unchanged()
        return self._records.filter(mask).to_pandas(types_mapper=pd.ArrowDtype)

    def as_astropy(self) -> Any:
        self.check_unchanged()
        return from_arrow_table(self._flat, self)

    def _parse(self, lines: Array, longest: int) -> Any:
        options = pyarrow.json.ReadOptions(block_size=max(BLOCK_BYTES, 2 * longest))
        try:
            records = pyarrow.json.read_json(pa.BufferReader(pa.py_buffer(lines)), options)
            records.validate(full=True)
            list(arrow_fields(records.schema))
        except (pa.ArrowException, UnicodeDecodeError) as error:
            raise FileError(
                f"{self.name} cannot be read as JSON records: {str(error).rstrip('.')}.",
                "Write valid JSON in UTF-8, and give each field one type: ids as strings.",
            ) from error
        return records
