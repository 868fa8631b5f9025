"""Which file each side's rows go to."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from astrosplit.errors import FileError, RequestError, listing
from astrosplit.formats.headers import HeaderTable
from astrosplit.formats.saving import FORMATS, format_named, save_table
from astrosplit.formats.stored import full_suffix
from astrosplit.formats.table import RowTable
from astrosplit.kernels.arrays import Array
from astrosplit.kernels.groupwise import histogram
from astrosplit.progress import Advance
from astrosplit.rules.sides import SIDES
from astrosplit.splitting import Assignment

Writer = Callable[[Array, Mapping[int, Path], Advance], None]


@dataclass(frozen=True)
class WriteOptions:
    """See `Split.write`."""

    labels_only: bool = False
    aligned: Sequence[str] | None = None
    copy: bool = False
    html: bool = True
    replace: bool = False
    format: str | None = None

    def __post_init__(self) -> None:
        if isinstance(self.aligned, str):
            object.__setattr__(self, "aligned", self.aligned.split(","))
        if self.format is not None:
            object.__setattr__(self, "format", format_named(self.format))


class SideFiles:
    """The names of the sides' files, the jobs that write them, and what the report must add."""

    def __init__(self, assignment: Assignment, options: WriteOptions) -> None:
        self.names: list[str] = []
        self.findings: list[str] = []
        self._options = options
        self._tables: list[tuple[Writer, Array, dict[int, str]]] = []
        self._whole: HeaderTable | None = None
        self._copied: dict[str, None] = {}
        first = assignment.data.parts[0].table
        if not options.labels_only:
            if isinstance(first, HeaderTable):
                self._add_whole_files(first, assignment)
            else:
                self._add_tables(assignment)

    @property
    def not_checked(self) -> list[str]:
        copied = self._copied
        return [f"What is in {listing(copied)}, copied whole to every side."] if copied else []

    def jobs(self, folder: Path, advance: Advance) -> list[Callable[[], object]]:
        if self._whole is not None:
            targets = [f"{folder}/{name}" for name in self.names]
            return [partial(self._whole.place_files, targets, self._options.copy, advance)]
        return [
            partial(write, sides, {side: folder / name for side, name in files.items()}, advance)
            for write, sides, files in self._tables
        ]

    def _add_whole_files(self, table: HeaderTable, assignment: Assignment) -> None:
        if self._options.format not in (None, "fits"):
            raise RequestError("Whole files cannot be converted.", "Leave out --format.")
        names = distinct_names(assignment.data.items)
        self._whole = table
        self.names = [f"{SIDES[s]}/{name}" for s, name in zip(assignment.sides, names, strict=True)]
        if not self._options.copy:
            self.findings.append("The sides hold symbolic links to the inputs; --copy copies.")

    def _add_tables(self, assignment: Assignment) -> None:
        parts, format = assignment.data.parts, self._options.format
        tables = [part.table for part in parts if isinstance(part.table, RowTable)]
        suffixes = [t.suffix if format in (None, t.format) else FORMATS[format][0] for t in tables]
        endings = suffixes
        if len(parts) > 1:
            endings = [
                f"/{n}" for n in _with_suffixes(distinct_names(assignment.data.items), suffixes)
            ]
        for part, table, ending in zip(parts, tables, endings, strict=True):
            if len(part):
                sides = assignment.sides[part.rows]
                present = np.flatnonzero(histogram(sides, len(SIDES))).tolist()
                files = {side: SIDES[side] + ending for side in present}
                self._tables.append((self._writer(table), sides, files))
                self.names += files.values()

    def _writer(self, table: RowTable) -> Writer:
        format, aligned = self._options.format, self._options.aligned
        if format is None or format == table.format:
            self._copied |= dict.fromkeys(table.align(aligned))
            return table.write
        if any(name.lower() != "none" for name in aligned or ()):
            raise RequestError("A converted side holds one table.", "Give --aligned or --format.")
        if others := table.align([]):
            self.findings.append(f"The converted sides leave out {listing(others)}.")
        return partial(_write_converted, table, format)


def _write_converted(
    table: RowTable, format: str, sides: Array, paths: Mapping[int, Path], advance: Advance
) -> None:
    rows = table.as_astropy()
    if len(rows) != len(sides):
        raise FileError(
            f"astropy reads {len(rows):,} rows in {table.name}, which has {len(sides):,}.",
            "Leave out --format: the rows are then copied as they are.",
        )
    for side, path in paths.items():
        save_table(rows[sides == side], path, format)
    advance(len(sides))


def distinct_names(items: Sequence[object]) -> list[str]:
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


def _with_suffixes(names: Sequence[str], suffixes: Sequence[str]) -> list[str]:
    """Each name with its new suffix: in place of the old, or after it if two would be the same."""
    pairs = list(zip(names, suffixes, strict=True))
    short = [name.removesuffix(full_suffix(Path(name))) + suffix for name, suffix in pairs]
    uses = Counter(map(str.lower, short))
    return [
        new if uses[new.lower()] == 1 or new == name else name + suffix
        for new, (name, suffix) in zip(short, pairs, strict=True)
    ]
