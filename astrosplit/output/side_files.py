"""Which file each side's rows go to."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from astrosplit._core.errors import FileError, RequestError, listing
from astrosplit._core.progress import Advance
from astrosplit._core.resources import require_memory
from astrosplit.io.partitions import Partitioning
from astrosplit.io.saving import FORMATS, format_named, rows_to_convert, save_table
from astrosplit.io.stored import full_suffix
from astrosplit.io.table import RowTable
from astrosplit.kernels.arrays import Array
from astrosplit.kernels.groupwise import histogram
from astrosplit.rules.sides import SIDES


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


class SideInput(NamedTuple):
    """What the sides' files need to know of one input."""

    format: str
    suffix: str
    sides: list[int]  # that it has rows on
    others: Sequence[str] = ()  # the parts of its file that are not split

    @classmethod
    def of(cls, table: RowTable, sides: Array, options: WriteOptions) -> SideInput:
        present = np.flatnonzero(histogram(sides, len(SIDES))).tolist()
        converted = options.format not in (None, table.format)
        if converted and any(name.lower() != "none" for name in options.aligned or ()):
            raise RequestError("A converted side holds one table.", "Give --aligned or --format.")
        others = table.align([] if converted else options.aligned) if present else []
        return cls(table.format, table.suffix, present, others)


class SideFiles:
    """The names of the sides' files, and what the report must add about them."""

    def __init__(
        self, items: Sequence[Any], inputs: Sequence[SideInput], options: WriteOptions, whole: bool
    ) -> None:
        """`whole` says that each input is one row, and goes to its side as it is."""
        if whole and inputs and options.format not in (None, "fits"):
            raise RequestError("Whole files cannot be converted.", "Leave out --format.")
        self.options, self._inputs = options, inputs
        self._layout = None if whole or not inputs else Partitioning.of(items)
        names = self._layout.names if self._layout else distinct_names(items)
        if inputs and not whole:
            suffixes = [
                FORMATS[f][0] if (f := self._conversion(own)) else own.suffix for own in inputs
            ]
            names = (
                suffixes
                if len(inputs) == 1 and not self._layout
                else _with_suffixes(names, suffixes)
            )
        lone = "" if len(inputs) == 1 and not (whole or self._layout) else "/"
        self.of_inputs = [
            {side: f"{SIDES[side]}{lone}{name}" for side in own.sides}
            for own, name in zip(inputs, names, strict=False)
        ]
        self.names = [name for own in self.of_inputs for name in own.values()]
        self._catalogues: dict[str, list[str]] = {}
        if self._layout and self._layout.records and not any(map(self._conversion, inputs)):
            for side, _, name in (name.partition("/") for name in self.names):
                self._catalogues.setdefault(side, []).append(name)
            self.names += [f"{side}/{n}" for side in self._catalogues for n in self._layout.records]

        copied, dropped = (
            dict.fromkeys(
                o for own in inputs if bool(self._conversion(own)) == c for o in own.others
            )
            for c in (False, True)
        )
        self.not_checked = [f"What is in {listing(copied)}, copied whole to every side."] * bool(
            copied
        )
        self.findings = [f"The converted sides leave out {listing(dropped)}."] * bool(dropped)
        if whole and inputs and not options.copy:
            self.findings.append("The sides hold symbolic links to the inputs; --copy copies.")

    def finish(self, folder: Path) -> None:
        """Once the rows are written, make each side of a HATS catalogue one too."""
        for side, names in self._catalogues.items():
            assert self._layout is not None
            self._layout.write_records(folder / side, names)

    def _conversion(self, given: SideInput) -> str | None:
        return None if self.options.format == given.format else self.options.format


def write_sides(
    table: RowTable,
    sides: Array,
    folder: Path,
    names: Mapping[int, str],
    options: WriteOptions,
    advance: Advance,
) -> None:
    paths = {side: folder / name for side, name in names.items()}
    if options.format is None or options.format == table.format:
        return table.write(sides, paths, advance)
    require_memory(4 * table.size, f"Converting {table.name}", "Leave out --format.")
    rows = rows_to_convert(table)
    if len(rows) != len(sides):
        raise FileError(
            f"astropy reads {len(rows):,} rows in {table.name}, which has {len(sides):,}.",
            "Leave out --format: the rows are then copied as they are.",
        )
    for side, path in paths.items():
        save_table(rows[sides == side], path, options.format)
    return advance(len(sides))


def distinct_names(items: Sequence[object]) -> list[str]:
    """Each input's file name, with its folders if two share a name."""
    digits = len(str(len(items) - 1))
    names = [
        x.name if isinstance(x, Path) else f"table-{i:0{digits}}.parquet"
        for i, x in enumerate(items)
    ]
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
