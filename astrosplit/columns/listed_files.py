"""The files that a column of a table lists, and their places on a side."""

from __future__ import annotations

import os
import re
import stat
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from astrosplit._core.errors import FileError, counted
from astrosplit.columns.dataset import Dataset
from astrosplit.columns.names import find_field, require_field
from astrosplit.io.file_rows import FIELD_IN_BRACES, FileTable
from astrosplit.io.table import Field, Table
from astrosplit.kernels.arrays import Array
from astrosplit.kernels.mixing import mixed

_OF_PATHS = re.compile("path|file|image|img", re.IGNORECASE)


def path_fields(table: Table, files: str) -> list[Field]:
    """`files` is a column, a pattern such as `images/{id}.jpg`, or several with commas between."""
    names = (name for own in files.split(",") for name in FIELD_IN_BRACES.findall(own) or [own])
    return [require_field(table, name) for name in names]


def unused_paths(path: Path, table: Table) -> str | None:
    """A column of a small table that lists files, to judge by its name and its first cell."""
    names = [own.name for own in table.fields if _OF_PATHS.search(own.name)]
    for name in filter(table.is_scalar, names[:3] if table.size < 2**26 else ()):
        column = table.read([name], lambda size: None)[name]
        listed = path.parent / column.cell(0) if table.rows else path
        if listed != path and os.path.isfile(listed):
            return name
    return None


def read_paths(data: Dataset, files: str) -> list[tuple[str, ...]]:
    """Each row's paths as they are written. One that the row lacks is empty."""
    return list(zip(*(_paths(data, own) for own in files.split(",")), strict=True))


def _paths(data: Dataset, files: str) -> list[str]:
    texts, found = FIELD_IN_BRACES.split(files)[::2] if "{" in files else ["", ""], []
    for part in data:
        if not all(
            find_field(part.table, own) for own in FIELD_IN_BRACES.findall(files) or [files]
        ):
            found += [""] * len(part)  # a companion
            continue
        columns = [part.column(field) for field in path_fields(part.table, files)]
        for row in range(len(part)):
            cells = ["" if c.null is not None and c.null[row] else c.cell(row) for c in columns]
            known = all(cell and cell not in data.missing for cell in cells)
            found.append("".join(map(str.__add__, texts, [*cells, ""])) if known else "")
    return found


@dataclass(frozen=True)
class ListedFiles:
    table: FileTable  # each file once
    of_rows: Array  # the numbers of each row's files, or -1
    identities: Array  # of the files: equal for two names of one
    cells: Sequence[tuple[str, ...]]

    @classmethod
    def of(
        cls, cells: Sequence[tuple[str, ...]], tables: Sequence[object], starts: Array
    ) -> ListedFiles:
        """Paths count from their table's folder, or for a table in memory from the working one."""
        numbers: dict[str, int] = {}
        of_rows = np.full((starts[-1], max(map(len, cells[:1]), default=1)), -1)
        for table, start, stop in zip(tables, starts, starts[1:], strict=False):
            folder = os.path.dirname(os.path.abspath(table)) if isinstance(table, Path) else ""
            given = (
                (row, k, own) for row in range(start, stop) for k, own in enumerate(cells[row])
            )
            for row, k, cell in (own for own in given if own[2]):
                above, name = os.path.split(os.path.join(folder, cell))
                # The system follows a link before it goes up.
                above = os.path.realpath(above) if ".." in above else os.path.abspath(above)
                of_rows[row, k] = numbers.setdefault(os.path.join(above, name), len(numbers))
        identities = np.array([*map(_identity, numbers)], np.uint64).reshape(-1, 3)
        missing = np.isin(of_rows, np.flatnonzero(identities[:, 0] == 0))
        if len(rows := np.flatnonzero(missing.any(axis=1))):
            k = missing[rows[0]].argmax()
            number = np.searchsorted(starts, rows[0], "right") - 1
            table = tables[number] if isinstance(tables[number], Path) else "the table"
            raise FileError(
                f"A listed file is missing in {counted(len(rows), 'row')}, first "
                f"{cells[rows[0]][k]!r} in row {rows[0] - starts[number]} (counting from 0) of "
                f"{table}: there is no file {[*numbers][of_rows[rows[0], k]]}.",
                "Fetch the files, or leave out their rows. Paths count from the table's folder.",
                ("If a folder or a suffix must be added", "--files 'images/{COLUMN}.png'"),
                rows=rows,
            )
        files = FileTable(list(map(Path, numbers)))
        return cls(files, of_rows, mixed(identities[:, 1], identities[:, 2]), cells)

    @property
    def entries(self) -> tuple[Array, Array]:
        """For each cell that lists a file: its row, and the number of that file."""
        return (self.of_rows >= 0).nonzero()[0], self.of_rows[self.of_rows >= 0]

    def paths(self, rows: Array | slice) -> list[Any]:
        """For each row its file or None; a tuple of them if rows list several."""
        paths = [*self.table.paths, None]
        found = [[paths[own] for own in column] for column in self.of_rows[rows].T.tolist()]
        return found[0] if len(found) == 1 else list(zip(*found, strict=True))

    def places(self, root: str) -> list[str]:
        """Where each file goes below a side: as it lies below `root`, or else in `outside/`."""
        paths, roots = list(map(str, self.table.paths)), (root, os.path.realpath(root))
        inside = [os.path.join(own, "") for own in roots]
        places = [next((p[len(r) :] for r in inside if p.startswith(r)), "") for p in paths]
        if others := [os.path.dirname(p) for p, own in zip(paths, places, strict=True) if not own]:
            folder, used = "outside", {own.partition("/")[0].lower() for own in places}
            while folder in used:
                folder += "_"
            common = os.path.dirname(os.path.commonpath(others))  # a lone class keeps its name
            places = [
                own or f"{folder}/{os.path.relpath(path, common)}"
                for path, own in zip(paths, places, strict=True)
            ]
        return places


def _identity(path: str) -> tuple[int, int, int]:
    """Whether it is a file, its device and its inode."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return 0, 0, 0
    return stat.S_ISREG(status.st_mode), status.st_dev, status.st_ino
