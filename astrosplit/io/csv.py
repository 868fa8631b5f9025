"""CSV and white-space tables, whose separator, header line and decimal mark must be found."""

from __future__ import annotations

import io
import re
from collections import Counter
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path
from typing import Any

from astrosplit._core.errors import FileError, RequestError
from astrosplit.io.arrow import values_of
from astrosplit.io.column_notes import noted, notes_of
from astrosplit.io.conversion import typed, typed_table
from astrosplit.io.saving import one_value_a_cell, warn_of_loss
from astrosplit.io.stored import StoredFile
from astrosplit.io.table import Field
from astrosplit.io.text_table import BLANKS, Layout, Line, TextTable, lines_of, read_head

LINES_JUDGED = 60
_SEPARATORS = "\t;|,"  # a tie goes to the first: commas also occur in numbers and prose
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?|[+-]?\d+[ :]\d+[ :][\d.]+", re.I)
_UNIT = re.compile(
    r"[\[(].*[\])]|units?|deg(rees?)?|rad(ians?)?"
    r"|(arcsec|mas)(/yr)?|km/s|mag|days?|yr|[dsK]|[mun]?Jy",
    re.I,
)
_FRACTION = re.compile(r"[+-]?\d+([.,])\d+(e[+-]?\d+)?", re.I)
TOTALS = re.compile(rb'(?i)"?(grand )?totals?:?"? *[,;|\t]')
_NAME_WITH_UNIT = re.compile(r".+?\s*[\[(](.+)[\])]")

# What would change a position or a time if it were lost.
_SYSTEM_KEYWORD = re.compile(r"EQUINOX|TIME(SYS|UNIT|ZERO)|[MB]?JDREF[IF]?")
_UNUSUAL_UNIT = re.compile(r"(?i)jd|^(rad|h|hourangle|arcsec ?/ ?yr)$")


def tables(file: StoredFile, wanted: str | None) -> list[CsvTable]:
    return [CsvTable(file)]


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

    def __init__(self, file: StoredFile, names: Sequence[str] = ()) -> None:
        layout, self.is_nameless = find_layout(file, read_head(file), names)
        super().__init__(file, layout)
        self.is_strict = layout.separators == BLANKS

    def with_names(self, names: Sequence[str]) -> CsvTable:
        return CsvTable(self.file, names)

    def check_last_row(self, start: int, row: int) -> None:
        if TOTALS.match(self.file.read(start, 20).tobytes()):
            raise self.refuse(start, row, "holds totals, not an observation", "Delete that line.")

    def load(self, path: Path) -> Any:
        import pandas as pd
        import pyarrow as pa

        separator, decimal = self.layout.separators, self.layout.decimal
        with path.open("rb") as stream:
            stream.seek(self.layout.start)
            # Under a first row of full width, pandas takes rows that are shorter or longer.
            text = (separator[0].join("0" * len(self.fields)) + "\n").encode() + stream.read()
        frame = pd.read_csv(
            io.BytesIO(text),
            sep=r"\s+" if separator == BLANKS else separator,
            decimal=decimal,
            usecols=range(len(self.fields)),
            index_col=False,
            skipinitialspace=separator != " ",
            keep_default_na=False,
            na_values=["", "nan", "NaN"],
            dtype_backend="numpy_nullable",  # keeps 64-bit ids exact beside a blank
            low_memory=False,
        )
        for name, cells in frame.select_dtypes("string").items():  # numbers beside `null` or `~`
            if (own := typed(values_of(pa.array(cells.fillna(""))), decimal)).type == pa.float64():
                frame[name] = pd.array(own.to_numpy(zero_copy_only=False))
            elif pa.types.is_integer(own.type):
                frame[name] = pd.array(own.to_pylist())
        return frame.set_axis([field.name for field in self.fields], axis="columns")

    def as_astropy(self) -> Any:
        columns = self.read([field.name for field in self.fields], lambda size: None)
        return typed_table(self, columns, self.layout.decimal)


def find_layout(
    file: StoredFile, head: bytes, given: Sequence[str], separator: str | None = None
) -> tuple[Layout, bool]:
    """And whether nothing names the columns. `given` are names for a table with no header."""
    lines: list[Line] = []
    judged: list[Line] = []
    for line in (line for line in lines_of(head) if line.text.strip(" " + _SEPARATORS)):
        lines.append(line)
        judged += [] if line.text.startswith("#") else [line]
        if len(judged) == LINES_JUDGED:
            break
    if not judged:
        raise FileError(f"{file.path} holds no table.", "Check the export that made it.")
    separator = separator or _find_separator(lines[: lines.index(judged[0])], judged, len(given))
    at, width = _first_of_table(judged, separator)
    below = [line.cells(separator) for line in judged[at : at + 2]]
    top = lines.index(judged[at])
    while at and len(judged[at - 1].cells(separator)) == width:
        at -= 1  # these lines are almost empty: titles if a header follows, and else rows
    at = lines.index(judged[at])
    comments = [*takewhile(lambda line: line.text[0] == "#", reversed(lines[:at]))][::-1]
    first, second = (_numeric(cells) for cells in [*below, below[0]][:2])
    names = below[0][: _width(below[0], width)]
    is_row, units = _holds_numbers(below[0]), list[str]()
    if given and [name.lower() for name in names] != [name.lower() for name in given]:
        is_row = any(first) or not any(second)
        if is_row and len(given) != len(names):
            raise RequestError(
                f"There are {len(given)} names for the {len(names)} columns of {file.path}.",
                "Give --names one name for each column.",
            )
    commented = None if given and is_row else _names_in(comments, separator, width)
    if commented and (is_row or _is_rule(below[0]) or (any(first) and first == second)):
        names, is_row, at = commented.cells(separator), False, at - 1  # as numpy writes it
        later = (line.cells(separator) for line in comments[comments.index(commented) + 1 :])
        units = next(filter(_are_units, later), [])
    elif not is_row:
        at = top
    if is_row:
        names = list(given) or [f"col{i + 1}" for i in range(len(names))]
    else:
        under, skipped = _units([line.cells(separator) for line in lines[at + 1 : at + 3]])
        units, at = units or under, at + skipped
    fields = [
        Field(name, units[i].strip("[]()-") if i < len(units) else _unit_in(name))
        for i, name in enumerate(n.removesuffix(",") if separator == BLANKS else n for n in names)
    ]
    rows = lines[at + (not is_row) :] if separator != "," else []
    marks = {
        m[1] for line in rows for cell in line.cells(separator) if (m := _FRACTION.fullmatch(cell))
    }
    start, decimal = lines[at].start if is_row else lines[at].end, "," if marks == {","} else "."
    return Layout(fields, start, separator, decimal), is_row and not given


def _find_separator(comments: list[Line], judged: list[Line], named: int) -> str:
    agreeing, rival = max(((_agreement(judged, s), s) for s in _SEPARATORS), key=lambda own: own[0])
    if agreeing[0] < len(judged) and _has_single_blanks(judged):
        return " "
    if _is_spaced(comments, judged, rival, named):
        return BLANKS
    return rival if agreeing[0] else ","


def _first_of_table(judged: list[Line], separator: str) -> tuple[int, int]:
    """Which line is the first below any titles and notes, and the usual number of cells."""
    rows = [line.cells(separator) for line in judged]
    width = len(rows[-1]) if separator == BLANKS else _agreement(judged, separator)[1]
    # The header may lack a separator that ends each row.
    ending = all(line.text.rstrip().endswith(separator) for line in judged[-2:])
    for at, cells in enumerate(rows):
        # Rows may leave off their empty last cells. A name that a comma has cut is another case.
        is_wider = (
            width < len(cells) < 2 * width
            and separator != BLANKS
            and not any(_numeric(cells))
            and all(cell.count("(") == cell.count(")") for cell in cells)
            and (any(_numeric([*rows, []][at + 1])) or len(cells) in map(len, rows[at + 1 :]))
        )
        if _filled(cells) and (is_wider or _width(cells, width) in (width, width - ending)):
            return at, width
    return 0, width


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


def _is_rule(cells: list[str]) -> bool:
    return set("".join(cells)) == {"-"} and len(cells) > 1


def _has_single_blanks(judged: list[Line]) -> bool:
    """As pandas writes them: one after each cell, even after an empty one."""
    names, *rows = (line.cells(" ") for line in judged)
    is_header = all(names) and not any(_numeric(names))
    return is_header and {*map(len, rows)} == {len(names)} and not all(map(all, rows))


def _is_spaced(comments: list[Line], judged: list[Line], rival: str, named: int) -> bool:
    """Whether runs of blanks explain the lines better than `rival` does."""
    if (width := len(last := judged[-1].cells(BLANKS))) < 2:
        return False
    rows = [line for line in judged if len(line.cells(BLANKS)) == width]
    header = list(filter(None, [_names_in(comments, BLANKS, width)]))
    fitting = [*header, *rows]
    measured = all(_numeric(last)) or any(map(_FRACTION.fullmatch, last))
    is_even = rows == judged[-len(rows) :] or (measured and len(rows) > 0.9 * len(judged))
    if len(fitting) + (named == width) < 2 or not is_even:
        return False
    cells = [cell for line in fitting[1:] or fitting for cell in line.cells(BLANKS)]
    rivalled = _agreement([*(header or comments[-1:]), *judged], rival)[0] >= len(fitting)
    if rivalled or any(cell.endswith(rival) for cell in cells):
        return False
    # `id` above `Gaia DR3 1000` is one column, and so is `star name` above `M 31`.
    aligned = any(re.search(r"\S(  |\t)", line.text) for line in fitting)
    plain_names = not any(_numeric(fitting[0].cells(BLANKS))) and width > 2
    return measured or aligned or plain_names or named == width


def _agreement(lines: list[Line], separator: str) -> tuple[int, int]:
    """How many lines the separator cuts into its usual number of cells, and that number."""
    widths = Counter(len(line.cells(separator)) for line in lines if separator in line.text)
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
    ruled = list(map(_is_rule, below))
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
