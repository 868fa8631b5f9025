"""A date in one column or keyword, and its time of day in another."""

from __future__ import annotations

from functools import cache

import numpy as np

from astrosplit.columns.clock import days_in
from astrosplit.columns.dataset import Dataset, Part
from astrosplit.columns.dates import PLACEHOLDER_TIMES, parse_dates
from astrosplit.columns.header_keywords import built_in_keywords
from astrosplit.columns.names import plain
from astrosplit.columns.numbers import known_numbers
from astrosplit.io.arrow import matching, trimmed
from astrosplit.io.table import Field, Table
from astrosplit.kernels.arrays import Array
from astrosplit.kernels.sexagesimal import DECIMAL, parse_sexagesimal
from astrosplit.kernels.text import Text

_CLOCK_TIME = r"^\s*\d\d?[: h]+\d\d([: m]+\d\d([.,]\d*)?s?)?\s*$"


def date_and_hours(table: Table, field: Field) -> tuple[Field, list[Field]] | None:
    """The date and the hours that may go together, if `field` is one of them by its name.

    Columns go with columns, and keywords with keywords.
    """
    dates, hours = _names()
    name = plain(field.name)
    if name not in dates and name not in hours:
        return None
    is_column = field.name in table.fields_by(str)
    if name == "date" and not is_column:
        return None

    def named(names: dict[str, str]) -> list[Field]:
        if is_column:
            return [own for name in names for own in table.fields_by(plain).get(name, ())]
        return [Field(name) for name in names.values() if name and table.has_keyword(name)]

    date = [field] if name in dates else named(dates)
    others = named(hours) if name in dates else [field]
    others = [own for own in others if table.is_scalar(own.name)]
    return (date[0], others) if date and others else None


def partners_of_time(table: Table, field: Field) -> list[Field]:
    """The columns that may be read with this one."""
    found = date_and_hours(table, field)
    return [found[0], *found[1]] if found else []


def holds_hours(part: Part, field: Field) -> bool:
    """Whether it has times of day, such as 23:59:00."""
    cells = part.column(field).values
    return isinstance(cells, Text) and bool(matching(cells[:1000], _CLOCK_TIME).any())


def add_hours(data: Dataset, part: Part, mjd: Array, hours: list[Field]) -> tuple[Array, list[str]]:
    """Each date at midnight takes the first hour that its row has, and is missing without one.

    Also gives the names of the columns that had any.
    """
    waiting, used = mjd % 1 == 0, []
    joined = np.where(waiting, np.nan, mjd)
    for field in hours:
        if not waiting.any():
            break
        own = _joined(data, part, field, mjd, waiting)
        if (found := waiting & ~np.isnan(own)).any():
            joined[found], waiting = own[found], waiting & ~found
            used.append(field.name)
    return joined if used else mjd, used


@cache
def _names() -> tuple[dict[str, str], dict[str, str]]:
    """The keywords of dates, and of hours, by their plain names. An hour in UT goes first."""
    lists = built_in_keywords().time
    dates = [keyword for keyword in lists["start"] if "DATE" in keyword and "LOC" not in keyword]
    hours = sorted(lists["start_hour"], key=lambda keyword: "UT" not in keyword)
    hours += ["UTC-TIME", "TIME-UTC", "TIME"]
    dates += ["UTC-DATE", "DATE-UTC"]
    by_name = [{plain(own): own for own in listed if "_" not in own} for listed in (dates, hours)]
    by_name[0] |= {"dateobs": "DATE-OBS", "date": ""}  # the keyword DATE is when a file was written
    return by_name[0], by_name[1]


def _joined(data: Dataset, part: Part, field: Field, mjd: Array, wanted: Array) -> Array:
    column = part.column(field)
    cells = column.values
    if not isinstance(cells, Text) and cells.dtype.kind not in "fiu":
        return np.full(len(mjd), np.nan)
    numbers, textual = known_numbers(column, data.missing)
    hours = numbers * 24 * (days_in(field.unit) or 1 / 24)
    # A number under the name `time` may be anything, such as the length of the exposure.
    unknown = np.isin(numbers, PLACEHOLDER_TIMES) | (plain(field.name) in ("time", "obstime"))
    hours, instants = np.where(unknown, np.nan, hours), np.full(len(mjd), np.nan)
    unreadable = np.zeros(len(mjd), bool)
    if textual is not None:
        assert isinstance(cells, Text)
        text = trimmed(cells[textual]).rewritten(b"ZU", lambda cell: cell.rstrip("ZUTC "))
        read, styles = parse_sexagesimal(text)
        hours[textual] = np.where(styles > DECIMAL, read, np.nan)
        if (others := textual & np.isnan(hours)).any():  # such as a whole date with its hour
            instants[others], unreadable[others] = parse_dates(cells[others])
    if (bad := wanted & (unreadable | (hours < 0) | (hours > 24.001))).any():
        raise part.refuse(
            field,
            bad,
            "a value that is no time of day",
            "Write it as 23:59:00 or in decimal hours, or rename a column that is something else.",
            ("If the value means 'unknown'", f"--missing {column.cell(bad.argmax())}"),
        )
    return np.where(np.isnan(instants), mjd + hours / 24, instants)
