"""JSON records: an array of objects, or an object on each line. Arrow parses them."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.json

from astrosplit._core.errors import FileError
from astrosplit._core.progress import Advance
from astrosplit._core.resources import require_memory
from astrosplit.io.arrow import arrow_fields, flattened, is_nested, read_arrow, values_of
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
        try:
            records = _exact_records(lines, longest)
            records.validate(full=True)
            list(arrow_fields(records.schema))
        except (pa.ArrowException, UnicodeDecodeError) as error:
            raise FileError(
                f"{self.name} cannot be read as JSON records: {str(error).rstrip('.')}.",
                "Write valid JSON in UTF-8, and give each field one type: ids as strings.",
            ) from error
        return records


def _exact_records(lines: Array, longest: int) -> Any:
    """Left to itself, Arrow rounds or refuses the integers beyond int64."""

    def read(text: Any, schema: Any = None) -> Any:
        return pyarrow.json.read_json(
            pa.BufferReader(pa.py_buffer(text)),
            pyarrow.json.ReadOptions(block_size=max(BLOCK_BYTES, 2 * longest)),
            pyarrow.json.ParseOptions(explicit_schema=schema),
        )

    try:
        records = read(lines)
        schema = pa.schema(_unsigned_fields(records, lines))
        return records if schema == records.schema else read(lines, schema)
    except pa.ArrowInvalid:
        return read(_long_integers_as_text(lines.tobytes()))


def _unsigned_fields(records: Any, lines: Array) -> Iterator[Any]:
    """The fields, with uint64 for floats that are huge and are all written as integers."""
    for field, cells in zip(records.schema, records.columns, strict=True):
        if pa.types.is_struct(field.type) and field.type.num_fields:
            inner = _unsigned_fields(pa.Table.from_struct_array(cells), lines)
            field = field.with_type(pa.struct(inner))
        elif (
            field.type == pa.float64()
            and any((np.abs(values_of(chunk)) >= 2**63).any() for chunk in cells.chunks)
            and not _has_fractions(lines.data, field.name.encode())
        ):
            field = field.with_type(pa.uint64())
        yield field


def _long_integers_as_text(text: bytes) -> bytes:
    """Each field that has one becomes text, or floats if it has fractions too."""
    found = re.findall(rb'"([^"\\]*)"\s*:\s*(-?\d{19,100})\s*[,}]', text)
    for name in {name for name, digits in found if not -(2**63) <= int(digits) < 2**63}:
        integers = rb'("%s"\s*:\s*)(-?\d+)(?=\s*[,}])' % re.escape(name)
        text = re.sub(integers, rb"\1\2.0" if _has_fractions(text, name) else rb'\1"\2"', text)
    return text


def _has_fractions(text: Any, name: bytes) -> bool:
    return bool(re.search(rb'"%s"\s*:\s*-?(\d+[.eE]|Inf|NaN)' % re.escape(name), text))
