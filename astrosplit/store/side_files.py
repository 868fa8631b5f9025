"""Which file each side's rows go to."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from astrosplit.errors import listing
from astrosplit.formats.headers import HeaderTable
from astrosplit.formats.table import RowTable
from astrosplit.kernels.arrays import Array
from astrosplit.kernels.groupwise import histogram
from astrosplit.progress import Advance
from astrosplit.rules.sides import SIDES
from astrosplit.splitting import Assignment


@dataclass(frozen=True)
class WriteOptions:
    """See `Split.write`."""

    labels_only: bool = False
    aligned: Sequence[str] | None = None
    copy: bool = False
    html: bool = True
    replace: bool = False


class SideFiles:
    """The names of the sides' files, the jobs that write them, and what the report must add."""

    def __init__(self, assignment: Assignment, options: WriteOptions) -> None:
        data = assignment.data
        self.names: list[str] = []
        self.findings: list[str] = []
        self._tables: list[tuple[RowTable, Array, dict[int, str]]] = []
        self._whole: HeaderTable | None = None
        self._copy = options.copy
        own_names = _distinct_names(data.items)
        copied: dict[str, None] = {}
        for i, part in enumerate([] if options.labels_only else data.parts):
            table, sides = part.table, assignment.sides[part.rows]
            if isinstance(table, HeaderTable):
                self._whole = table
                self.names = [
                    f"{SIDES[s]}/{name}" for s, name in zip(sides, own_names, strict=True)
                ]
                if not options.copy:
                    self.findings.append(
                        "The sides hold symbolic links to the inputs; --copy copies."
                    )
            elif isinstance(table, RowTable) and len(part):
                copied |= dict.fromkeys(table.align(options.aligned))
                ending = table.suffix if len(data.parts) == 1 else f"/{own_names[i]}"
                present = np.flatnonzero(histogram(sides, len(SIDES))).tolist()
                self._tables.append(
                    (table, sides, {side: SIDES[side] + ending for side in present})
                )
                self.names += self._tables[-1][2].values()
        self.not_checked = [f"What is in {listing(copied)}, copied whole to every side."] * bool(
            copied
        )

    def jobs(self, folder: Path, advance: Advance) -> list[Callable[[], object]]:
        if self._whole is not None:
            targets = [f"{folder}/{name}" for name in self.names]
            return [partial(self._whole.place_files, targets, self._copy, advance)]
        return [
            partial(
                table.write, sides, {side: folder / name for side, name in files.items()}, advance
            )
            for table, sides, files in self._tables
        ]


def _distinct_names(items: Sequence[object]) -> list[str]:
    """Each input's file name, with its folders if two share a name."""
    names = [x.name if isinstance(x, Path) else f"table-{i}.parquet" for i, x in enumerate(items)]
    if len({name.lower() for name in names}) == len(names):
        return names
    paths = {i: os.path.abspath(item) for i, item in enumerate(items) if isinstance(item, Path)}
    root = os.path.commonpath([os.path.dirname(path) for path in paths.values()])
    return [
        Path(paths[i]).relative_to(root).as_posix() if i in paths else f"in-memory/{name}"
        for i, name in enumerate(names)
    ]
