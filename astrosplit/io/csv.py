"""CSV and white-space tables, whose separator, header line and decimal mark must be found."""

from __future__ import annotations

import re
from collections import Counter
from pathlib import Path
from typing import Any

from astrosplit._core.errors import FileError
from astrosplit.io.column_notes import noted, notes_of
from astrosplit.io.conversion import typed_table
from astrosplit.io.saving import one_value_a_cell, warn_of_loss
from astrosplit.io.stored import StoredFile
from astrosplit.io.table import Field
from astrosplit.io.text_table import BLANKS, Layout, Line, TextTable, lines_of, read_head

_LINES_JUDGED = 60
_SEPARATORS = "\t;|,"  # a tie goes to the first: commas also occur in numbers and prose
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?|[+-]?\d+[ :]\d+[ :][\d.]+", re.I)
_UNIT = re.compile(
    r"[\[(].*[\])]|units?|deg(rees?)?|rad(ians?)?"
    r"|(arcsec|mas)(/yr)?|km/s|mag|days?|yr|[dsK]|[mun]?Jy",
    re.I,
)
_FRACTION = re.compile(r"[+-]?\d+([.,])\d+(e[+-]?\d+)?", re.I)
_TOTALS = re.compile(rb'(?i)"?(grand )?totals?:?"? *[,;|\t]')
_NAME_WITH_UNIT = re.compile(r".+?\s*[\[(](.+)[\])]")

# What would change a position or a time if it were lost.
_SYSTEM_KEYWORD = re.compile(r"EQUINOX|TIME(SYS|UNIT|ZERO)|[MB]?JDREF[IF]?")
_UNUSUAL_UNIT = re.compile(r"(?i)jd|^(rad|h|hourangle|arcsec ?/ ?yr)$")


def tables(file: StoredFile, wanted: str | None) -> list[CsvTable]:
    return [CsvTable(file, _find_layout(file, read_head(file)))]


def save(table: Any, path: Path) -> None:
    table = one_value_a_cell(table)
    table.write(path, format="ascii.csv", overwrite=True)
    facts = [f"{k} is {v}" for k, v in table.meta.items() if _SYSTEM_KEYWORD.fullmatch(str(k))]
    for name, column in table.columns.items():
        field = noted(Field(name, str(column.unit or "")), notes_of(column))
        is_usual = re.fullmatch(r"|icrs.*|fk5( J?2000\.?0*)?", field.frame)
        facts += [f"{name} is in the frame {field.frame}"] * (not is_usual)
        is_dated = field.epoch and "ref_epoch" not in table.colnames
        facts += [f"{name} is at the epoch {field.epoch}"] * bool(is_dated)
        facts += [f"{name} is in {field.unit}"] * bool(_UNUSUAL_UNIT.search(field.unit))
    warn_of_loss(path, facts)


class CsvTable(TextTable):
    format, suffix = "csv", ".csv"

    def __init__(self, file: StoredFile, layout: Layout) -> None:
        super().__init__(file, layout)
        self.is_strict = layout.separators == BLANKS

    def check_last_row(self, start: int, row: int) -> None:
        if _TOTALS.match(self.file.read(start, 20).tobytes()):
            raise self.refuse(start, row, "holds totals, not an observation", "Delete that line.")

    def load(self, path: Path) -> Any:
        import pandas as pd

        with path.open("rb") as stream:
            stream.seek(self.layout.start)
            return pd.read_csv(
                stream,
                sep=r"\s+" if self.layout.separators == BLANKS else self.layout.separators.decode(),
                decimal=self.layout.decimal,
                names=range(len(self.fields)),
                usecols=range(len(self.fields)),
                skipinitialspace=True,
                keep_default_na=False,
                na_values=["", "nan", "NaN"],
                dtype_backend="numpy_nullable",  # keeps 64-bit ids exact beside a blank
                low_memory=False,
            ).set_axis([field.name for field in self.fields], axis="columns")

    def as_astropy(self) -> Any:
        columns = self.read([field.name for field in self.fields], lambda size: None)
        return typed_table(self, columns, self.layout.decimal)


def _find_layout(file: StoredFile, head: bytes) -> Layout:
    lines: list[Line] = []
    judged: list[Line] = []
    for line in (line for line in lines_of(head) if line.text.strip(" " + _SEPARATORS)):
        lines.append(line)
        judged += [] if line.text.startswith("#") else [line]
        if len(judged) == _LINES_JUDGED:
            break
    if not judged:
        raise FileError(f"{file.path} holds no table.", "Check the export that made it.")
    comments = lines[: lines.index(judged[0])]
    (agreeing, width), separator = max(
        ((_agreement(judged, s), s) for s in _SEPARATORS), key=lambda own: own[0]
    )
    if spaced := _spaced_width(comments, judged, separator):
        separator, width = " ", spaced
    elif not agreeing:
        separator, width = ",", 1

    # Titles and notes above the header do not fill the table's width with names, though
    # the header may lack a separator that ends each row.
    named = (line for line in judged if _filled(line.cells(separator)))
    ending = all(line.text.rstrip().endswith(separator) for line in judged[-2:])
    widths = (width, width - 1) if ending else (width,)
    fitting = (line for line in named if _width(line.cells(separator), width) in widths)
    header = next(fitting, judged[0])
    at, commented = lines.index(header), _names_in(comments, separator, width)
    first, second = (_numeric(own.cells(separator)) for own in [*lines[at : at + 2], header][:2])
    if commented and ((any(first) and first == second) or _holds_numbers(header.cells(separator))):
        header, at = commented, len(comments) - 1  # as numpy, STILTS and VizieR write it
    elif _holds_numbers(header.cells(separator)):
        raise FileError(
            f"{file.path} has no header line: it starts with {header.text[:60]!r}.",
            "Add a line of column names above the rows.",
        )
    names = header.cells(separator)
    names = names[: _width(names, width)]

    units, skipped = _units([line.cells(separator) for line in lines[at + 1 : at + 3]])
    for line in comments[comments.index(header) + 1 :] if header in comments else ():
        units = line.cells(separator) if _are_units(line.cells(separator)) else units
    fields = [
        Field(name, units[i].strip("[]()-") if i < len(units) else _unit_in(name))
        for i, name in enumerate(names)
    ]
    rows = lines[at + skipped + 1 :] if separator != "," else []
    marks = {
        m[1] for line in rows for cell in line.cells(separator) if (m := _FRACTION.fullmatch(cell))
    }
    return Layout(
        fields,
        lines[at + skipped].end,
        BLANKS if separator == " " else separator.encode(),
        "," if marks == {","} else ".",
    )


def _names_in(comments: list[Line], separator: str, width: int) -> Line | None:
    """The last comment above the rows that could name so many columns."""
    for line in reversed(comments[-4:]):
        cells = line.cells(separator)
        if len(cells) == width and "".join(cells).strip("-=") and not _are_units(cells):
            return line
    return None


def _are_units(cells: list[str]) -> bool:
    filled = [cell for cell in cells if cell.strip("-")]
    return bool(filled) and all(map(_UNIT.fullmatch, filled))


def _numeric(cells: list[str]) -> list[bool]:
    return [_NUMBER.fullmatch(cell) is not None for cell in cells]


def _spaced_width(comments: list[Line], judged: list[Line], rival: str) -> int:
    """The number of columns, if runs of blanks explain the lines better than `rival`; else 0."""
    if (width := len(last := judged[-1].cells(" "))) < 2:
        return 0
    rows = [line for line in judged if len(line.cells(" ")) == width]
    header = list(filter(None, [_names_in(comments, " ", width)]))
    fitting = [*header, *rows]
    if len(fitting) < 2 or rows != judged[-len(rows) :]:
        return 0
    cells = [cell for line in fitting for cell in line.cells(" ")]
    rivalled = _agreement([*(header or comments[-1:]), *judged], rival)[0] >= len(fitting)
    if rivalled or any(cell.endswith(rival) for cell in cells):
        return 0
    # `id` above `Gaia DR3 1000` is one column, and so is `star name` above `M 31`.
    measured = all(_numeric(last)) or any(map(_FRACTION.fullmatch, last))
    aligned = any(re.search(r"\S(  |\t)", line.text) for line in fitting)
    plain_names = not any(_numeric(fitting[0].cells(" "))) and width > 2
    return width if measured or aligned or plain_names else 0


def _agreement(lines: list[Line], separator: str) -> tuple[int, int]:
    """How many lines the separator cuts into its usual number of cells, and that number."""
    widths = Counter(
        len(line.cells(separator)) if '"' in line.text else line.text.count(separator) + 1
        for line in lines
        if separator in line.text
    )
    return max(((n, width) for width, n in widths.items() if width > 1), default=(0, 1))


def _width(cells: list[str], usual: int) -> int:
    """Empty cells beyond the usual width do not count."""
    return len(cells) if any(cells[usual:]) else min(len(cells), usual)


def _filled(cells: list[str]) -> bool:
    return 2 * sum(map(bool, cells)) > len(cells) or (len(cells) == 2 and not cells[0])


def _holds_numbers(cells: list[str]) -> bool:
    """Whether these are data. Names may be numbers, such as wavelengths, but not the first."""
    filled = [cell for cell in cells if cell]
    return bool(filled) and (
        all(map(_NUMBER.fullmatch, filled[:2])) or all(map(_NUMBER.fullmatch, filled[1:] or [""]))
    )


def _units(below: list[list[str]]) -> tuple[list[str], int]:
    """The units under the header, and how many lines of units and dashes there are."""
    ruled = [set("".join(cells)) == {"-"} and len(cells) > 1 for cells in below]
    if ruled[:1] == [True]:
        return [], 1
    if ruled == [False, True]:
        return below[0], 2
    if len(below) == 2 and not any(map(_NUMBER.fullmatch, below[0])):
        pairs = zip(*below, strict=False)
        if any(_UNIT.fullmatch(unit) and _NUMBER.fullmatch(value) for unit, value in pairs):
            return below[0], 1
    return [], 0


def _unit_in(name: str) -> str:
    """The `deg` of `RA (deg)`."""
    match = _NAME_WITH_UNIT.fullmatch(name)
    return match[1] if match and _UNIT.fullmatch(match[1]) else ""
