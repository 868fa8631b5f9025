"""Finds a dataset's dependencies, recognised or named, and reads who uses them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Protocol

import numpy as np

from astrosplit._core.errors import AstrosplitError
from astrosplit.calibration.inspection import Inspection
from astrosplit.calibration.keywords import Calibration, Cells, Vocabulary, load_vocabulary
from astrosplit.calibration.lineage import Lineage, product_names, read_lineage
from astrosplit.calibration.usage import Usage, Values
from astrosplit.columns.clock import show_date
from astrosplit.columns.dataset import Dataset, Part, stacked
from astrosplit.columns.key_text import key_text
from astrosplit.columns.keys import read_keys
from astrosplit.columns.names import find_composite, require_composite
from astrosplit.columns.numbers import as_numbers
from astrosplit.columns.time_names import header_longitude, night_field, time_field
from astrosplit.columns.times import read_times
from astrosplit.io.headers import HeaderTable
from astrosplit.io.table import FILENAME, Column, Field, Table
from astrosplit.kernels.arrays import Array
from astrosplit.kernels.groupwise import first_row_per_group
from astrosplit.kernels.md5 import md5_positions
from astrosplit.kernels.sorting import factorize, factorize_whole_floats

NIGHT = "night"


class KnownDependencies(Protocol):
    @property
    def vocabulary(self) -> Vocabulary: ...
    @property
    def lineage(self) -> Lineage: ...
    @property
    def recognised(self) -> Iterable[str]: ...
    def rows_in_lineage(self) -> bool: ...
    def usage(self, name: str) -> Usage: ...


class Dependencies:
    """Everything is read on first use."""

    def __init__(self, data: Dataset, inspection: Inspection) -> None:
        self.data, self.inspection = data.aside(), inspection
        self._usages: dict[str, Usage] = {}

    @cached_property
    def vocabulary(self) -> Vocabulary:
        return load_vocabulary(self.inspection.calibrations)

    @cached_property
    def lineage(self) -> Lineage:
        return read_lineage(self.data, self.inspection.lineage, self.vocabulary)

    @cached_property
    def recognised(self) -> dict[str, Calibration]:
        """By lower-case name."""
        found = {name: next(iter(own.values())) for name, own in self._readers.items()}
        stated = [night_field(part.table) for part in self.data]
        if all(stated):
            name = "|".join(dict.fromkeys(field.name for field in stated if field))
            found[name.lower()] = Calibration(name, NIGHT, keywords=(name,))
        elif self._nights is not None:
            found[NIGHT] = Calibration(NIGHT, NIGHT)
        return found

    def is_plain_column(self, name: str) -> bool:
        """Whether its values need no reading as calibrations, and have no ancestors."""
        if not any(find_composite(part.table, name) for part in self.data):
            return False
        return not ((name.lower() in self._readers or self.lineage) and self.usage(name).related)

    def rows_in_lineage(self) -> bool:
        return any(self.lineage.matches(name) for own in self._observations.names for name in own)

    def usage(self, name: str) -> Usage:
        """Of a recognised dependency, else of any column or composite."""
        if (key := name.lower()) not in self._usages:
            calibration = self.recognised.get(key) or Calibration(name, "other", keywords=(name,))
            if calibration.extract:
                values = self._extracted(self._readers[key])
            elif calibration.keywords:
                values = self._as_stored(calibration.name)
            else:
                assert self._nights is not None
                values = self._nights
            self._usages[key] = Usage(calibration, values, self.lineage, lambda: self._observations)
        return self._usages[key]

    @cached_property
    def _readers(self) -> dict[str, dict[int, Calibration]]:
        """For each name, how each part is read: numbered cards move from file to file."""
        readers: dict[str, dict[int, Calibration]] = {}
        for part in self.data:
            for calibration in self.vocabulary.recognise(part.table, _labels_in(part)):
                if _holds_names(part, calibration):
                    readers.setdefault(calibration.name.lower(), {})[id(part)] = calibration
        return readers

    @cached_property
    def _observations(self) -> Values:
        name = self.inspection.obs_id
        if name or any(f.name.lower() == FILENAME for p in self.data for f in p.table.fields):
            return self._as_stored(name or FILENAME)
        parts = self.data.parts
        codes = np.repeat(np.arange(len(parts), dtype=np.int32), list(map(len, parts)))
        files = [(name,) for name in product_names([p.table.filename or "" for p in parts])]
        return Values(codes, len(parts), lambda: files, str)

    @cached_property
    def _nights(self) -> Values | None:
        options, days = self.inspection.time_options, []
        for part in self.data:
            if options.longitude is None and header_longitude(part.table.keyword) is None:
                return None
            try:
                field = time_field(part.table, self.inspection.time)
                days.append(read_times(self.data, part, field, options).count_periods(1))
            except AstrosplitError:
                return None
        codes, distinct = factorize_whole_floats(stacked(days))
        dates = [(show_date(day),) for day in distinct]
        return Values(codes, len(dates), lambda: dates, lambda code: dates[code][0])

    def _as_stored(self, name: str) -> Values:
        keys = read_keys(self.data, name, None, "dependency")
        codes, distinct = keys.numbered

        def list_names() -> list[tuple[str, ...]]:
            firsts = keys.first_rows
            names = product_names(keys.text(np.sort(firsts)).tolist())
            return [(names[i],) for i in firsts.argsort().argsort()]

        return Values(
            codes,
            len(distinct),
            list_names,
            lambda c: keys.label(int((codes == c).argmax())),
            distinct,
        )

    def _extracted(self, readers: dict[int, Calibration]) -> Values:
        numbers: dict[tuple[str, ...], int] = {}
        codes = []
        for part in self.data:
            if (calibration := readers.get(id(part))) is None:
                codes.append(np.full(len(part), -1, np.int32))
                continue
            assert calibration.extract is not None
            own, distinct = _distinct_rows(part, calibration.keywords)
            found = [
                numbers.setdefault(tuple(calibration.extract(c)), len(numbers)) for c in distinct
            ]
            codes.append(np.array(found, np.int32)[own])
        flat = iter(product_names([value for values in numbers for value in values]))
        names = [tuple(sorted({next(flat) for _ in values})) for values in numbers]
        final = {own: code for code, own in enumerate(sorted(set(names) - {()}))}
        shown = {own: ", ".join(values[:3]) for own, values in zip(names, numbers, strict=True)}
        merged, listed = np.array([final.get(own, -1) for own in names], np.int32), list(final)
        return Values(
            merged[stacked(codes)], len(final), lambda: listed, lambda c: shown[listed[c]]
        )


def dependency_fields(table: Table, name: str, inspection: Inspection) -> list[Field]:
    """The columns behind a dependency that the user named. Raises if the table has none."""
    if fields := find_composite(table, name):
        return fields
    if name.lower() == NIGHT and (inspection.longitude, header_longitude(table.keyword)) != (
        None,
        None,
    ):
        return [time_field(table, inspection.time)]
    labels = _labels_in(Part(table, slice(0, table.rows), {}))
    for calibration in load_vocabulary(inspection.calibrations).recognise(table, labels):
        if calibration.name.lower() == name.lower():
            return list(map(Field, calibration.keywords))
    return require_composite(table, name)


def report_fields(table: Table, inspection: Inspection) -> list[Field]:
    """The columns that the report will probably read."""
    recognised = load_vocabulary(inspection.calibrations).recognise(table, lambda keyword: set())
    names = [keyword for calibration in recognised for keyword in calibration.keywords]
    fields = [Field(name) for name in names]
    with suppress(AstrosplitError):
        for name in filter(
            None, [*inspection.shared, *inspection.cover, inspection.classes, inspection.obs_id]
        ):
            fields += find_composite(table, name) or []
        fields += filter(None, [night_field(table), time_field(table, inspection.time)])
    return [field for field in fields if table.is_scalar(field.name)]


def _labels_in(part: Part) -> Callable[[str], set[str]]:
    return lambda keyword: {
        v for cells in _distinct_rows(part, [keyword])[1] for v in cells(keyword)
    }


def _holds_names(part: Part, calibration: Calibration) -> bool:
    """A column of measurements, such as a numeric FRINGE, names no file."""
    if not all(map(part.table.is_scalar, calibration.keywords)):
        return False
    own = (
        Field(calibration.name)
        if any(f.name == calibration.name for f in part.table.fields)
        else None
    )
    if own is None or calibration.kind == "pipeline version" or calibration.extract is None:
        return True
    values, unreadable = as_numbers(part.column(own)[:1000])
    return unreadable is not None or not (values % 1 > 0).any()


def _distinct_rows(part: Part, keywords: Sequence[str]) -> tuple[Array, list[Cells]]:
    """Each row's code, and for each code a way to look up these keywords."""
    table = part.table
    if isinstance(table, HeaderTable):
        return np.arange(len(part)), [file.get_all for file in table.files]
    names = {field.name for field in table.fields}
    part.load([Field(keyword) for keyword in keywords])
    columns = {keyword: part.column(Field(keyword)) for keyword in keywords if keyword in names}
    codes, count = np.zeros(table.rows, np.int32), 1
    for column in columns.values():
        mixed = md5_positions(key_text(column).text) + codes.astype(np.uint64)
        codes, distinct = factorize(mixed)
        count = len(distinct)

    def cells_of(row: int) -> Cells:
        def cells(keyword: str) -> tuple[str, ...]:
            value = _cell(columns[keyword], row) if keyword in columns else table.keyword(keyword)
            return () if value is None else (str(value),)

        return cells

    return codes, list(map(cells_of, first_row_per_group(codes, count)))


def _cell(column: Column, row: int) -> str | None:
    cell = None if column.null is not None and column.null[row] else column.cell(row)
    return None if cell is None or cell.lower() == "nan" else cell
