"""Finds a dataset's dependencies, recognised or named, and reads who uses them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, cached_property, partial

import numpy as np

from astrosplit._core.errors import AstrosplitError
from astrosplit.calibration.keywords import (
    Calibration,
    Cells,
    Vocabulary,
    cells_of_file,
    load_vocabulary,
)
from astrosplit.calibration.lineage import Lineage, product_hashes, product_names, read_lineage
from astrosplit.calibration.report_options import ReportOptions
from astrosplit.calibration.usage import Usage, Values
from astrosplit.columns.clock import show_date
from astrosplit.columns.dataset import Dataset, Part, stacked
from astrosplit.columns.key_text import key_text
from astrosplit.columns.keys import read_keys
from astrosplit.columns.names import find_composite, plain, require_composite
from astrosplit.columns.numbers import as_numbers
from astrosplit.columns.time_names import header_longitude, night_field, time_field
from astrosplit.columns.times import read_times
from astrosplit.io.headers import HeaderTable
from astrosplit.io.table import FILENAME, Column, Field, Table
from astrosplit.kernels.arrays import Array
from astrosplit.kernels.groupwise import first_row_per_group
from astrosplit.kernels.md5 import md5_hashes
from astrosplit.kernels.sorting import factorize, factorize_whole_floats
from astrosplit.kernels.text import Text

NIGHT = "night"
_NIGHT_NAMES = {NIGHT, "nite", "dayobs"}


class Dependencies:
    """Everything is read on first use."""

    def __init__(self, data: Dataset, options: ReportOptions) -> None:
        self.data, self.options = data, options
        self._usages: dict[str, Usage] = {}
        self._observed = cache(partial(_observations, data, options.obs_id))

    @classmethod
    def of(cls, data: Dataset, options: ReportOptions) -> Dependencies:
        lineage = tuple(own if isinstance(own, str) else id(own) for own in options.lineage)
        key = replace(options, lineage=(), shared=(), cover=(), classes=None), lineage
        return data.once(key, lambda: cls(data.detached(), options))

    @cached_property
    def vocabulary(self) -> Vocabulary:
        return load_vocabulary(self.options.calibrations)

    @cached_property
    def lineage(self) -> Lineage:
        return read_lineage(self.data, self.options.lineage, self.vocabulary)

    @cached_property
    def recognised(self) -> dict[str, Calibration]:
        """By lower-case name."""
        found = {name: next(iter(own.values())) for name, own in self._readers.items()}
        if stated := [own.name for part in self.data if (own := night_field(part.table))]:
            name = "|".join(dict.fromkeys(stated))
            found[NIGHT] = Calibration(name, NIGHT, keywords=(name,))
        elif self._nights is not None:
            found[NIGHT] = Calibration(NIGHT, NIGHT)
        return found

    @cached_property
    def lookalikes(self) -> set[str]:
        """Keywords that are not recognised, and may name calibrations."""
        known = [own for readers in self._readers.values() for own in readers.values()]
        known = [*{own.keywords: own for own in known}.values()]
        return {k for part in self.data for k in self.vocabulary.lookalikes(part.table, known)}

    def rows_in_lineage(self) -> bool:
        return any(self.lineage.matches(name) for own in self._observed().names for name in own)

    def usage(self, name: str) -> Usage:
        """Of a recognised dependency, else of any column or composite."""
        if (key := dependency_key(name)) not in self._usages:
            calibration = self.recognised.get(key) or Calibration(name, "other", keywords=(name,))
            if calibration.extract:
                values = self._extracted(self._readers[key])
            elif calibration.keywords:
                values = _as_stored(self.data, calibration.name)
            else:
                assert self._nights is not None
                values = self._nights
            self._usages[key] = Usage(calibration, values, self.lineage, self._observed)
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
    def _nights(self) -> Values | None:
        options, days = self.options.time_options, []
        for part in self.data:
            if options.longitude is None and header_longitude(part.table.keyword) is None:
                return None
            try:
                field = time_field(part.table, self.options.time)
                days.append(read_times(self.data, part, field, options).count_periods(1))
            except AstrosplitError:
                return None
        codes, distinct = factorize_whole_floats(stacked(days))
        dates = [(show_date(day),) for day in distinct]
        return Values(codes, len(dates), lambda: dates, lambda row: dates[codes[row]][0])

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
        of_rows = merged[stacked(codes)]
        return Values(of_rows, len(final), lambda: listed, lambda row: shown[listed[of_rows[row]]])


def dependency_key(name: str) -> str:
    """The name under which a dependency is known in every partition and release."""
    return NIGHT if all(plain(own) in _NIGHT_NAMES for own in name.split("|")) else name.lower()


def _observations(data: Dataset, column: str | None) -> Values:
    if column or any(f.name.lower() == FILENAME for part in data for f in part.table.fields):
        return _as_stored(data, column or FILENAME)
    codes = np.repeat(np.arange(len(data.parts), dtype=np.int32), np.diff(data.starts))
    files = [(name,) for name in product_names([p.table.filename or "" for p in data.parts])]
    return Values(codes, len(files), lambda: files, str)


def _as_stored(data: Dataset, name: str) -> Values:
    keys = read_keys(data, name, None, "dependency")
    codes, count = keys.labeling

    def text() -> Text:
        names = keys.names
        return names["text"][codes[names["row"]].argsort()]

    def list_names() -> list[tuple[str, ...]]:
        return [*zip(product_names(text().tolist()))]

    return Values(codes, count, list_names, keys.label, lambda: product_hashes(text()))


def dependency_fields(table: Table, name: str, options: ReportOptions) -> list[Field]:
    """The columns behind a dependency that the user named. Raises if the table has none."""
    if fields := find_composite(table, name):
        return fields
    if name.lower() == NIGHT and (options.longitude, header_longitude(table.keyword)) != (
        None,
        None,
    ):
        return [time_field(table, options.time)]
    labels = _labels_in(Part(table, slice(0, table.rows), {}))
    for calibration in load_vocabulary(options.calibrations).recognise(table, labels):
        if calibration.name.lower() == name.lower():
            return list(map(Field, calibration.keywords))
    return require_composite(table, name)


def report_fields(table: Table, options: ReportOptions) -> list[Field]:
    """The columns that the report will probably read."""
    recognised = load_vocabulary(options.calibrations).recognise(table, lambda keyword: set())
    names = [keyword for calibration in recognised for keyword in calibration.keywords]
    fields = [Field(name) for name in names]
    with suppress(AstrosplitError):
        for name in filter(
            None, [*options.shared, *options.cover, options.classes, options.obs_id]
        ):
            fields += find_composite(table, name) or []
        fields += filter(None, [night_field(table), time_field(table, options.time)])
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
        return np.arange(len(part)), list(map(cells_of_file, table.files))
    names = {field.name for field in table.fields}
    part.load([Field(keyword) for keyword in keywords])
    columns = {keyword: part.column(Field(keyword)) for keyword in keywords if keyword in names}
    codes, count = np.zeros(table.rows, np.int32), 1
    for column in columns.values():
        mixed = md5_hashes(key_text(column).text) + codes.astype(np.uint64)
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
