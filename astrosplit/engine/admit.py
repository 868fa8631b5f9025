"""Which inputs may be appended to a folder: those that it lacks, if they fit what it holds."""

from __future__ import annotations

import hashlib
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from astrosplit._core.errors import ColumnError, DataError, RequestError, listing
from astrosplit.auditing.identical import fingerprints
from astrosplit.columns.angles import degrees_in
from astrosplit.columns.dataset import Dataset
from astrosplit.columns.names import plain
from astrosplit.engine.assignment import Assignment
from astrosplit.engine.scan import Scan
from astrosplit.io.inputs import is_lazy
from astrosplit.io.table import Table
from astrosplit.kernels.arrays import Array
from astrosplit.kernels.mixing import mixed
from astrosplit.kernels.spelling import NUMBER_STYLE
from astrosplit.kernels.threads import blocks

_CELLS_AT_ONCE = 2**25


class Input(NamedTuple):
    name: str
    rows: int
    mark: int  # of its rows, in any order and format
    on_sides: str | None = None  # its name there


def new_inputs(scan: Scan, earlier: Sequence[Input]) -> dict[int, Input]:
    """By their numbers. One that repeats an earlier input and then goes on is refused."""
    if scan.followers or scan.listed or scan.reader.recipe.folds or any(map(is_lazy, scan.items)):
        raise RequestError(
            "Companions, listed files, folds and Dask frames cannot be appended.",
            ("Make each batch a release", "--previous DIR --out NEW"),
        )
    known, found = {(own.rows, own.mark) for own in earlier}, {}
    for number, name in enumerate(scan.rows.files):
        sums = np.cumsum(
            file_print(scan.items[number])
            if scan.rows.whole_files
            else row_prints(scan.table_of(number))
        )
        if len(sums) and (content := (len(sums), int(sums[-1]))) not in known:
            known.add(content)
            found[number] = Input(name, *content)
            for own in earlier if isinstance(scan.items[number], Path) else ():
                if own.name == name and 0 < own.rows < len(sums) and sums[own.rows - 1] == own.mark:
                    raise DataError(
                        f"The first {own.rows:,} rows of {name} were appended before.",
                        "Give only the rows that are new.",
                    )
    return found


def file_print(path: Path) -> Array:
    with path.open("rb") as stream:
        return np.frombuffer(hashlib.file_digest(stream, "sha256").digest()[:8], np.uint64)


def row_prints(table: Table) -> Array:
    prints = np.zeros(table.rows, np.uint64)
    for block in blocks(len(table.fields), _CELLS_AT_ONCE // (table.rows + 1) + 1):
        names = [field.name for field in table.fields[block]]
        cells = table.read([*filter(table.is_scalar, names)], lambda size: None)
        for name in names:
            own = fingerprints(cells[name], False) if name in cells else table.array_prints(name)
            prints += mixed(own ^ np.uint64(zlib.crc32(plain(name).encode())))
    return mixed(prints)


def describe_columns(made: Assignment, first: Mapping[str, Any], all_new: bool) -> dict[str, Any]:
    """The units of all columns, those that the rules read, and which ids are numbers.

    A batch that differs from the `first` in one of these is refused.
    """
    recipe, rule = made.recipe, made.recipe.sources

    def describe(data: Dataset) -> list[tuple[str, dict[str, Any]]]:
        ids = made.sources.groups.linker.ids(data) if made.sources else ()  # type: ignore[attr-defined]
        numbers = {own.name: own.styles == {NUMBER_STYLE} for own in ids if own.styles}
        return [
            (
                part.table.name,
                {
                    "units": {plain(f.name): f.unit for f in part.table.fields if f.unit},
                    "needed": [*dict.fromkeys(f.name for f in recipe.needs(part.table))],
                    "numbers": numbers,
                },
            )
            for part in data
        ]

    tables = [own for some in made.rows.aside().map("Checking", describe) for own in some]
    is_strange = made.sources and not (all_new or made.sources.counts.known)
    for name, own in tables if first else ():
        if len(own["needed"]) < len(first["needed"]) and not (rule and rule.partial_id):
            absent = [c for c in first["needed"] if plain(c) not in map(plain, own["needed"])]
            raise ColumnError(
                f"{name} has no {listing(absent)}, by which the earlier rows were split.",
                "Give it the columns that they have,",
                ("or go on without them", "--partial-id"),
            )
        for column, unit in own["units"].items():
            if not _are_equal(unit, old := first["units"].get(column, unit)):
                raise ColumnError(
                    f"{column!r} is in {unit} in {name}, and in {old} in the earlier rows.",
                    "Convert it, so that each side holds one unit.",
                )
        for column, is_number in own["numbers"].items() if is_strange else ():
            if is_number != first["numbers"].get(column, is_number):
                raise DataError(
                    f"The {column} of {name} are {'' if is_number else 'not '}plain numbers, "
                    "unlike those of the earlier rows, and none of its sources is known.",
                    ("Link old and new ids", "--aliases FILE"),
                    ("or confirm that all are new", "--all-new"),
                )
    return dict(first) or min((own for _, own in tables), key=lambda own: len(own["needed"]))


def _are_equal(unit: str, other: str) -> bool:
    if plain(unit) == plain(other) and unit[:1] == other[:1]:
        return True
    if degrees := degrees_in(unit):
        return degrees == degrees_in(other)
    from astropy.units import Unit

    return bool(Unit(unit, parse_strict="silent") == Unit(other, parse_strict="silent"))
