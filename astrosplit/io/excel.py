"""A sheet of an Excel workbook. Its sides hold the values of the cells, without their styles."""

from __future__ import annotations

import csv
import io
import warnings
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import openpyxl
from openpyxl.cell import WriteOnlyCell

from astrosplit._core.errors import FileError
from astrosplit._core.progress import Advance
from astrosplit.io.conversion import typed_table
from astrosplit.io.csv import LINES_JUDGED, TOTALS, find_layout
from astrosplit.io.sequences import to_column
from astrosplit.io.stored import Companion, StoredFile, StoredTable, chosen_tables, limit_unpacking
from astrosplit.io.table import Column
from astrosplit.kernels.arrays import Array
from astrosplit.kernels.text import Text

MOST_CELLS = 50_000_000
Rows = list[tuple[Any, ...]]


def tables(file: StoredFile, wanted: str | None) -> list[Sheet]:
    try:
        with zipfile.ZipFile(file.plain_path) as archive:
            if "xl/workbook.xml" not in archive.namelist():
                return []
            limit_unpacking(file.path, sum(own.file_size for own in archive.infolist()), file.size)
        book = _read_book(file)
    except (FileError, MemoryError):
        raise
    except Exception as error:  # of the archive, of its XML or of a value
        raise file.damaged(error) from error
    named = [((title, str(i)), title) for i, title in enumerate(book) if book[title]]
    return [Sheet(file, book, title) for title in chosen_tables(file, named, wanted)]


class Sheet(StoredTable):
    format, suffix = "xlsx", ".xlsx"

    def __init__(
        self, file: StoredFile, book: dict[str, Rows], title: str, names: Sequence[str] = ()
    ) -> None:
        super().__init__(file)
        self.book, self.title, rows = book, title, book[title]
        # The header is found as in a text table.
        width, text = max(map(len, rows)), io.StringIO()
        csv.writer(text, delimiter="\t").writerows(
            [" ".join(str(_cell(row, i, "")).split()) for i in range(width)]
            for row in rows[:LINES_JUDGED]
        )
        head = text.getvalue().encode()
        layout, self.is_nameless = find_layout(file, head, names, "\t")
        self.fields, self._above = layout.fields, head.count(b"\n", 0, layout.start)
        self.rows = len(rows) - self._above
        if self.rows and TOTALS.match(f"{rows[-1][0]},".encode()):
            raise FileError(f"The last row of {self.name} holds totals.", "Delete that row.")

    def with_names(self, names: Sequence[str]) -> Sheet:
        return Sheet(self.file, self.book, self.title, names)

    def read_cells(self, names: Sequence[str], advance: Advance) -> dict[str, Column]:
        advance(self.file.size)
        places = {field.name: i for i, field in enumerate(self.fields)}
        return {name: to_column(self._cells(places[name])) for name in names}  # type: ignore[misc]

    def companions(self) -> list[Companion]:
        others = [Sheet(self.file, self.book, title) for title in self.book if self.book[title]]
        return [Companion("sheet", (s.title,), s.rows, s) for s in others if s.title != self.title]

    def copy_rows(self, sides: Array, paths: Mapping[int, Path], advance: Advance) -> None:
        above = {sheet.title: sheet._above for sheet in (self, *self.aligned)}
        for side, path in paths.items():
            book = openpyxl.Workbook(write_only=True)
            for title, rows in self.book.items():
                sheet, first = book.create_sheet(title), above.get(title, len(rows))
                for i, row in enumerate(rows):
                    if i < first or sides[i - first] == side:
                        sheet.append([_exact(sheet, value) for value in row])
            book.save(path)
        advance(self.rows)

    def take(self, mask: Array) -> Any:
        import pandas as pd

        self.check_unchanged()
        columns = [pd.Series(self._cells(i), dtype=object) for i in range(len(self.fields))]
        frame = pd.concat(columns, axis="columns", keys=[field.name for field in self.fields])
        return frame.convert_dtypes()[mask].reset_index(drop=True)

    def as_astropy(self) -> Any:
        self.check_unchanged()
        columns = {
            field.name: Column(Text.of("" if c is None else str(c) for c in self._cells(i)))
            for i, field in enumerate(self.fields)
        }
        return typed_table(self, columns, ".")

    def _cells(self, column: int) -> list[Any]:
        return [_cell(row, column) for row in self.book[self.title][self._above :]]


def _read_book(file: StoredFile) -> dict[str, Rows]:
    """The rows that hold anything. A formula gives the value that was saved with it."""
    book, cells = dict[str, Rows](), 0
    with (
        file.plain_path.open("rb") as stream,
        warnings.catch_warnings(action="ignore"),
    ):  # of styles and extensions that are not needed
        for sheet in openpyxl.load_workbook(stream, read_only=True, data_only=True).worksheets:
            sheet.reset_dimensions()  # some writers state them wrongly
            rows = book[sheet.title] = []
            for row in sheet.iter_rows(values_only=True):
                if (cells := cells + max(1, len(row))) > MOST_CELLS:
                    raise FileError(
                        f"{file.path} has over {MOST_CELLS:,} cells, the limit.", "Save it as CSV."
                    )
                if filled := [i for i, cell in enumerate(row) if cell not in (None, "")]:
                    rows.append(row[: filled[-1] + 1])
    return book


def _cell(row: tuple[Any, ...], column: int, absent: Any = None) -> Any:
    return absent if column >= len(row) or row[column] is None else row[column]


def _exact(sheet: Any, value: Any) -> Any:
    """openpyxl would round a number to 16 digits, and take text such as `=A1` for a formula."""
    if type(value) not in (str, int, float):
        return value
    cell = WriteOnlyCell(sheet, str(value))
    cell.data_type = "s" if isinstance(value, str) else "n"
    return cell
