"""Finds a text table's separator, its header line, and where its rows start."""

from __future__ import annotations

import codecs
import csv
import re
from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

from astrosplit.errors import FileError
from astrosplit.formats.stored import StoredFile
from astrosplit.formats.table import Field

HEAD_BYTES = 2**20  # the header must start within these
_LINES_JUDGED = 60
_SEPARATORS = "\t;|,"  # a tie goes to the first: commas also occur in numbers and prose
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?|[+-]?\d+[ :]\d+[ :][\d.]+", re.I)
_UNIT = re.compile(r"[\[(].*[\])]|units?|deg(rees?)?|rad(ians?)?|arcsec|mas|mag|d|days?", re.I)
_NAME_WITH_UNIT = re.compile(r".+?\s*[\[(](.+)[\])]")


@dataclass(frozen=True)
class Layout:
    separator: str
    fields: list[Field]
    start: int  # of the first row; all before it is copied to every side


class _Line(NamedTuple):
    text: str
    end: int

    def cells(self, separator: str) -> list[str]:
        text = self.text.removeprefix("#")[: csv.field_size_limit()]
        parsed = csv.reader([text], delimiter=separator, skipinitialspace=True)
        return [cell.strip() for cell in next(parsed, [])]


def find_layout(file: StoredFile) -> Layout:
    lines = _head_lines(file)
    if lines and lines[0].text.startswith("# %ECSV"):
        raise _other_format(file, lines[0].text)  # as CSV, it would lose its units
    judged = [line for line in lines if not line.text.startswith("#")][:_LINES_JUDGED]
    if not judged:
        raise FileError(f"{file.path} holds no table.", "Check the export that made it.")
    separator = max(_SEPARATORS, key=lambda s: _agreement(judged, s))
    agreeing, width = _agreement(judged, separator)
    if not agreeing:
        separator, width = ",", 1

    # Titles and notes above the header do not fill the table's width with names, though
    # the header may lack a separator that ends each row.
    named = [line for line in judged if _filled(line.cells(separator))]
    ending = all(line.text.rstrip().endswith(separator) for line in judged[-2:])
    widths = (width, width - 1) if ending else (width,)
    fitting = (line for line in named if _width(line.cells(separator), width) in widths)
    header = next(fitting, judged[0])
    at = lines.index(header)
    if _holds_numbers(header.cells(separator)):
        # numpy and VizieR put the names in a comment.
        at -= 1
        if at < 0 or len(lines[at].cells(separator)) != width:
            raise FileError(
                f"{file.path} has no header line: it starts with {header.text[:60]!r}.",
                "Add a line of column names above the rows.",
            )
    names = lines[at].cells(separator)
    names = names[: _width(names, width)]

    below = [line.cells(separator) for line in lines[at + 1 : at + 3]]
    units, skipped = _units(below)
    fields = [
        Field(name, units[i].strip("[]()") if i < len(units) else _unit_in(name))
        for i, name in enumerate(names)
    ]
    return Layout(separator, fields, lines[at + skipped].end)


def _head_lines(file: StoredFile) -> list[_Line]:
    """The first lines that hold anything."""
    head = file.read(0, HEAD_BYTES).tobytes()
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or b"\0" in head[:16]:
        raise FileError(
            f"{file.path} is not FITS, Parquet or UTF-8 text.", "Save it as one of these."
        )
    if head.lstrip()[:1] in (b"<", b"{", b"\\") or head.startswith((b"PK\3\4", b"\x89HDF")):
        raise _other_format(file, head[:20].decode(errors="replace"))
    lines, rows = [], 0
    for match in re.finditer(rb"([^\r\n]+)(\r\n|\r|\n|\Z)", head):
        text = match[1].decode("utf-8-sig", errors="replace")
        if text.strip(" " + _SEPARATORS):
            lines.append(_Line(text, match.end()))
            rows += not text.startswith("#")
        if rows > _LINES_JUDGED:
            break
    return lines


def _other_format(file: StoredFile, start: str) -> FileError:
    return FileError(
        f"{file.path} is not FITS, Parquet or CSV: it starts with {start!r}.",
        "Convert it to one of these, or read it with astropy and give the table to asp.split.",
    )


def _agreement(lines: list[_Line], separator: str) -> tuple[int, int]:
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
    ruled = [all(set(cell) == {"-"} for cell in cells) and len(cells) > 1 for cells in below]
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
