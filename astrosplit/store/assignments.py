"""Writes assignments.parquet, with a row for each input row, and an audit's leaks.parquet."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from astrosplit.columns.dataset import Dataset
from astrosplit.formats.arrow import to_arrow
from astrosplit.kernels.arrays import Array
from astrosplit.kernels.text import Text
from astrosplit.kernels.threads import blocks
from astrosplit.rules.sides import CODES, NO_KEY, SIDES
from astrosplit.splitting import Assignment

ASSIGNMENTS_NAME, LEAKS_NAME = "assignments.parquet", "leaks.parquet"
_FORMAT = {"astrosplit.format": "1"}
_GROUP_ROWS = 2**20


def write_assignments(assignment: Assignment, folds: Array | None, path: Path) -> None:
    data = assignment.data
    names, starts = data.files()

    def batch(block: slice) -> Any:
        edges = starts.clip(block.start, block.stop)
        lengths = np.diff(edges)
        rows = np.arange(block.start, block.stop) - np.repeat(starts[:-1], lengths)
        outcomes = assignment.outcomes[block].view(np.int8)
        columns = {
            "file": _named(np.repeat(np.arange(len(names), dtype=np.int32), lengths), names),
            "row": to_arrow(rows),
            "split": _named(assignment.sides[block].view(np.int8), SIDES),
            "reason": _named(outcomes, CODES, outcomes < NO_KEY),
            "group": to_arrow(assignment.groups[block]),
        }
        if folds is not None:
            columns["fold"] = to_arrow(folds[block], folds[block] < 0)
        return pa.RecordBatch.from_arrays(list(columns.values()), list(columns))

    # Without the Arrow schema, readers see plain strings, not categories with unused levels.
    with pq.ParquetWriter(
        path,
        batch(slice(0, 0)).schema,
        use_dictionary=["file", "split", "reason", "fold"],
        column_encoding={"row": "DELTA_BINARY_PACKED"},
        compression="none",
        write_statistics=False,
        write_batch_size=16_384,
        store_schema=False,
    ) as writer:
        writer.add_key_value_metadata(_FORMAT)
        for block in blocks(data.rows, _GROUP_ROWS):
            writer.write_batch(batch(block))


def write_leaks(data: Dataset, offending: Mapping[str, Array], path: Path) -> None:
    """One row for each offending test row and kind of leak."""
    files, starts = data.files()
    rows = np.concatenate(list(offending.values()))
    file = np.searchsorted(starts, rows, side="right") - 1
    kinds = np.repeat(np.arange(len(offending)), list(map(len, offending.values())))
    columns = [_named(file, files), to_arrow(rows - starts[file]), _named(kinds, list(offending))]
    table = pa.Table.from_arrays(columns, ["file", "row", "kind"])
    with pq.ParquetWriter(path, table.schema, store_schema=False) as writer:
        writer.add_key_value_metadata(_FORMAT)
        writer.write_table(table)


def _named(codes: Array, names: Sequence[str], null: Array | None = None) -> Any:
    return pa.DictionaryArray.from_arrays(
        to_arrow(codes, null),
        to_arrow(Text.of(name.encode(errors="replace") for name in names)),
        safe=False,
    )
