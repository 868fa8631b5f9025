"""Writes assignments.parquet, with a row for each input row, and an audit's leaks.parquet."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from astrosplit._core.errors import FileError
from astrosplit.io.arrow import to_arrow
from astrosplit.kernels.arrays import Array
from astrosplit.kernels.text import Text
from astrosplit.kernels.threads import blocks
from astrosplit.output.folder import OutputFolder
from astrosplit.parallel.tables import Columns, taken
from astrosplit.rules.sides import CODES, NO_KEY, SIDES, sides_of

ASSIGNMENTS_NAME, LEAKS_NAME = "assignments.parquet", "leaks.parquet"
CONFLICTS_NAME = "conflicts.parquet"
_FORMAT = {"astrosplit.format": "1"}
_GROUP_ROWS = 2**20
_LEAK_COLUMNS = ["file", "row", "kind", "match_file", "match_row", "separation_arcsec"]


def write_assignments(
    path: Path, names: Sequence[str], starts: Array, partitions: Iterable[tuple[Array, Array, Any]]
) -> None:
    """`starts` has the first row of each file. A partition has outcomes, groups, and any folds.

    Rows beyond those files are left out.
    """
    files = _text(names)

    def batches() -> Iterator[Any]:
        first = 0
        for outcomes, groups, folds in partitions:
            for block in blocks(min(len(outcomes), starts[-1] - first), _GROUP_ROWS):
                lengths = np.diff(starts.clip(first + block.start, first + block.stop))
                rows = np.arange(first + block.start, first + block.stop)
                rows -= np.repeat(starts[:-1], lengths)
                own = outcomes[block].view(np.int8)
                columns = {
                    "file": _named(
                        np.repeat(np.arange(len(names), dtype=np.int32), lengths), files
                    ),
                    "row": to_arrow(rows),
                    "split": _named(sides_of(outcomes[block]).view(np.int8), _text(SIDES)),
                    "reason": _named(own, _text(CODES), own < NO_KEY),
                    "group": to_arrow(groups[block]),
                }
                if folds is not None:
                    columns["fold"] = to_arrow(folds[block], folds[block] < 0)
                yield pa.RecordBatch.from_arrays(list(columns.values()), list(columns))
            first += len(outcomes)

    _write(
        batches(),
        path,
        use_dictionary=["file", "split", "reason", "fold"],
        column_encoding={"row": "DELTA_BINARY_PACKED"},
        compression="none",
        write_statistics=False,
        write_batch_size=16_384,
    )


def read_assignments(path: Path) -> tuple[Array, Array]:
    """Each row's code and group."""
    import pyarrow.compute as pc

    table = _read(path, ["split", "reason", "group"])
    codes = pc.index_in(pc.coalesce(table["reason"], table["split"]), pa.array(CODES))
    return codes.to_numpy().astype(np.uint8), table["group"].to_numpy().astype(np.int64)


def write_conflicts(
    path: Path, names: Sequence[str], on_sides: Sequence[str], starts: Array, rows: Columns
) -> None:
    """Rows of earlier batches: where each came from, and where it lies in the folder."""
    rows = taken(rows, rows["row"].argsort())
    files = starts.searchsorted(np.asarray(rows["row"]), side="right") - 1
    columns = {
        "file": _named(files, _text(names)),
        "row": to_arrow(rows["row"] - starts[files]),
        "split": _named(rows["side"].view(np.int8), _text(SIDES)),
        "group": to_arrow(rows["group"]),
        "assignment": to_arrow(rows["row"]),
        "side_file": _named(files, _text(on_sides)),
        "side_row": to_arrow(rows["place"]),
    }
    _write(iter([pa.RecordBatch.from_arrays([*columns.values()], [*columns])]), path)


def read_conflicts(folder: Path) -> dict[str, list[Any]]:
    """Those of all batches."""
    if not any(name.startswith(CONFLICTS_NAME) for name in OutputFolder(folder).our_files()):
        return defaultdict(list)
    return dict(_read(folder / CONFLICTS_NAME).to_pydict())


def write_leaks(
    path: Path,
    names: Sequence[str],
    starts: Array,
    leaks: Iterable[tuple[str, Array, Array, Array]],
) -> None:
    """Each kind of leak has its test rows, their matches or -1, and the arcseconds between them."""
    files = _text(names)

    def places(rows: Array) -> list[Any]:
        file = np.searchsorted(starts, rows.clip(0), side="right") - 1
        return [_named(file, files, rows < 0), to_arrow(rows - starts[file], rows < 0)]

    def batches() -> Iterator[Any]:
        none = np.zeros(0, np.int64)
        for kind, rows, matches, arcsec in chain(leaks, [("", none, none, none * 1.0)]):
            for own in blocks(len(rows), _GROUP_ROWS) or [slice(0)]:
                columns = [*places(rows[own]), _named(rows[own] * 0, _text([kind]))]
                columns += [*places(matches[own]), to_arrow(arcsec[own], np.isnan(arcsec[own]))]
                yield pa.RecordBatch.from_arrays(columns, _LEAK_COLUMNS)

    _write(batches(), path)


def _read(path: Path, columns: list[str] | None = None) -> Any:
    try:
        return pq.read_table(path.absolute(), columns=columns)
    except (OSError, ValueError) as error:
        raise FileError(f"{path} is missing or damaged.", "Restore it from a backup.") from error


def _write(batches: Iterator[Any], path: Path, **options: Any) -> None:
    first = next(batches)
    # Without the Arrow schema, readers see plain strings, not categories with unused levels.
    with pq.ParquetWriter(path, first.schema, store_schema=False, **options) as writer:
        writer.add_key_value_metadata(_FORMAT)
        for batch in chain([first], batches):
            writer.write_batch(batch)


def _text(names: Iterable[str]) -> Any:
    return to_arrow(Text.of(name.encode(errors="replace") for name in names))


def _named(codes: Array, names: Any, null: Array | None = None) -> Any:
    return pa.DictionaryArray.from_arrays(to_arrow(codes, null), names, safe=False)
