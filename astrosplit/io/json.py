"""JSON records: an array of objects, an object on each line, or the `data` of one object."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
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
from astrosplit.io.table import BLOCK_BYTES, Column, Field
from astrosplit.kernels.arrays import Array
from astrosplit.kernels.json_objects import MOST_DEPTH, find_objects

_AS_RECORDS = "Save one object for each row, as pandas does with orient='records'."
_PUNCTUATION = re.compile(r"[\s,:]*")
_LONG_INTEGER = re.compile(rb":\s*-?\d{19,}\s*[,}]")


def tables(file: StoredFile, wanted: str | None) -> list[JsonTable]:
    return [JsonTable(file)]


class JsonTable(StoredTable):
    format, suffix = "json", ".json"

    def __init__(self, file: StoredFile) -> None:
        super().__init__(file)
        require_memory(3 * file.size, f"Parsing {file.path}", "Cut it into smaller files.")
        lines = file.read(0, file.size)
        self._spans, stray = find_objects(lines)
        longest, described = int(np.diff(self._spans).max(initial=0)), list[Field]()
        if stray >= 0 or (longest > MAX_RECORD_BYTES and len(self._spans) > 1):
            raise FileError(
                f"{file.path} is truncated at byte {max(stray, 0):,}, or is not JSON records of at "
                f"most {MAX_RECORD_BYTES:,} bytes and {MOST_DEPTH} levels.",
                _AS_RECORDS,
            )
        try:
            if len(self._spans) == 1:
                self._records, described = self._open_object(lines.tobytes())
            else:
                self._records = _parsed(lines, self._spans, longest)
            self._records.validate(full=True)
            self._flat, known = flattened(self._records), {own.name: own for own in described}
            self.fields = [known.get(own.name, own) for own in arrow_fields(self._flat.schema)]
        except FileError:
            raise
        except (pa.ArrowException, ValueError, TypeError, OverflowError) as error:
            raise FileError(
                f"{self.name} cannot be read as JSON records: {str(error).rstrip('.')}.",
                "Write valid JSON in UTF-8, and give each field one type: ids as strings.",
            ) from error
        self.rows = len(self._spans)

    def read_cells(self, names: Sequence[str], advance: Advance) -> dict[str, Column]:
        advance(self.file.size)
        return read_arrow(self, self._flat, names)

    def is_scalar(self, name: str) -> bool:
        return not any(is_nested(f.type) for f in self._flat.schema if f.name == name)

    def cell_blocks(self, name: str) -> Iterator[Any]:
        return iter(self._flat[name].chunks)

    def copy_rows(self, sides: Array, paths: Mapping[int, Path], advance: Advance) -> None:
        """A record is copied with the comma or line break after it; a side's last loses that."""
        if not self.rows:
            return append_whole(self.file, 0, self.file.size, paths)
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

    def _open_object(self, text: bytes) -> tuple[Any, list[Field]]:
        """Archives put the rows under `data`, and the names and units in a list beside it."""
        require_memory(12 * len(text), f"Parsing {self.name}", "Fetch it in smaller files.")
        whole = json.loads(text)
        if not any(isinstance(value, list | dict) for value in whole.values()):
            return _table_of([whole]), []
        rows: list[Any] = whole.pop("data") if isinstance(whole.get("data"), list) else [None]
        lists = [own for own in whole.values() if isinstance(own, list) and own]
        fields = next(filter(None, map(_as_fields, lists)), [])
        if all(isinstance(row, list) and len(row) == len(fields) for row in rows):
            rows = [{f.name: cell for f, cell in zip(fields, row, strict=True)} for row in rows]
        # A further list as long as the rows would reach every side whole.
        is_indexed = any(len(own) == len(rows) and _as_fields(own) != fields for own in lists)
        if is_indexed or not all(isinstance(row, dict) for row in rows):
            raise FileError(f"{self.name} is one nested JSON object, not records.", _AS_RECORDS)
        letters = text.decode("latin-1")  # one for each byte
        members = _items(letters, int(self._spans[0, 0]))
        keys = [json.loads(letters[start:stop]) for start, stop in members[::2]]
        self._spans = np.array(
            _items(letters, dict(zip(keys, members[1::2], strict=True))["data"][0])
        )
        return _table_of(rows) if rows else pa.table({own.name: [] for own in fields}), fields


def _items(text: str, start: int) -> list[tuple[int, int]]:
    """Where each value lies in the array that opens here; in an object, each key and value."""
    found, stop, decode = [], start + 1, json.JSONDecoder().raw_decode
    while (gap := _PUNCTUATION.match(text, stop)) and text[gap.end()] not in "]}":
        stop = decode(text, gap.end())[1]
        found.append((gap.end(), stop))
    return found


def _as_fields(listed: list[Any]) -> list[Field]:
    """From names, or from objects that have one. Empty for any other list."""
    columns = [own if isinstance(own, dict) else {"name": own} for own in listed]
    if not all(isinstance(own.get("name"), str) for own in columns):
        return []
    return [Field(c["name"], str(c.get("unit") or ""), str(c.get("ucd") or "")) for c in columns]


def _parsed(lines: Array, spans: Array, longest: int) -> Any:
    """By Arrow, unless there are integers beyond int64, which it rounds or refuses."""
    options = pyarrow.json.ReadOptions(block_size=max(BLOCK_BYTES, 2 * longest))
    with suppress(pa.ArrowInvalid):
        records = pyarrow.json.read_json(pa.BufferReader(pa.py_buffer(lines)), options)
        floats = [own for own in flattened(records).columns if own.type == pa.float64()]
        is_huge = any((np.abs(values_of(own)) >= 2**63).any() for own in floats)
        if not (is_huge and _LONG_INTEGER.search(lines.data)):
            return records
    return _table_of([json.loads(lines[start:stop].tobytes()) for start, stop in spans])


def _table_of(rows: list[dict[str, Any]]) -> Any:
    return pa.Table.from_struct_array(_exact_array(rows)) if any(rows) else pa.table({})


def _exact_array(cells: list[Any]) -> Any:
    """Integers become int64, else uint64, else text. Numbers beside text are text."""
    kinds = {*map(type, cells)} - {type(None)}
    if kinds == {dict} and any(cells):
        names = [*dict.fromkeys(name for cell in cells if cell for name in cell)]
        fields = [_exact_array([(cell or {}).get(name) for cell in cells]) for name in names]
        return pa.StructArray.from_arrays(fields, names, mask=pa.array([c is None for c in cells]))
    for kind in (pa.int64(), pa.uint64()) if kinds == {int} else ():
        with suppress(OverflowError):
            return pa.array(cells, kind)
    if (int in kinds and kinds <= {int, float, str}) or kinds == {float, str}:
        convert = float if kinds == {int, float} else str
        cells = [None if cell is None else convert(cell) for cell in cells]
    return pa.array(cells)
