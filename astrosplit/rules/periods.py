"""The rule that holds out whole nights, weeks, months, years or spans of any length."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, ClassVar

import numpy as np

from astrosplit._core.errors import ColumnError, RequestError, counted
from astrosplit.columns.angles import amount_text
from astrosplit.columns.clock import MJD_OF_1970, SECOND, parse_duration, show_date
from astrosplit.columns.dataset import Dataset, Part, stacked
from astrosplit.columns.keys import salt_prefix
from astrosplit.columns.names import find_field, require_field
from astrosplit.columns.observations import END, START
from astrosplit.columns.time_names import night_field, parse_longitude, time_field
from astrosplit.columns.times import TimeOptions, Times, note_times, read_nights, read_times
from astrosplit.io.table import Field, Table
from astrosplit.kernels.arrays import Array
from astrosplit.kernels.canonical import integer_text
from astrosplit.kernels.groupwise import look_up
from astrosplit.kernels.md5 import md5_positions
from astrosplit.kernels.sorting import factorize_range, factorize_whole_floats
from astrosplit.kernels.text import Text, join
from astrosplit.rules.grouping import Grouping

_CALENDAR = {"night": "D", "week": "D", "month": "M", "year": "Y"}
_A_MONDAY = 5  # MJD


@dataclass(frozen=True)
class Periods:
    """Hold out whole periods, chosen by their hash.

    Parameters
    ----------
    length
        `"night"`, `"week"`, `"month"`, `"year"`, or a duration such as `"30d"`.
    time
        The time column, where UCDs and usual names do not settle it.
    longitude
        The observatory's, in degrees east. With it, periods start at local noon.
    time_format, time_scale
        What the column holds, where the table does not say.

    Examples
    --------
    >>> Periods("night", time="mjd", longitude=-105.82).description
    'nights of mjd'
    """

    length: Any
    time: str | None = None
    _: KW_ONLY
    longitude: Any = None
    time_format: str | None = None
    time_scale: str | None = None

    kind: ClassVar[str] = "periods"

    def __post_init__(self) -> None:
        length = amount_text(self.length).lower()
        length = {"day": "1d", "days": "1d"}.get(length, length)
        object.__setattr__(self, "length", length[:-1] if length[:-1] in _CALENDAR else length)
        if self.longitude is not None:
            object.__setattr__(self, "longitude", parse_longitude(self.longitude))
        if self.length not in _CALENDAR and length[:1].isalpha():
            raise RequestError(
                f"There is no period {self.length!r}.",
                ("Give night, week, month, year or a length", "--period 30d"),
            )
        if self._days < SECOND:
            raise RequestError(f"A period of {self.length} is too short.", "Give 1s or more.")
        TimeOptions(self.time_format, self.time_scale)

    @property
    def description(self) -> str:
        return f"{self.noun}s" + (f" of {self.time}" if self.time else "")

    @property
    def key_prefix(self) -> str:
        return self.length if self.length in _CALENDAR else f"{round(self._days / SECOND, 3):.15g}s"

    @property
    def noun(self) -> str:
        return self.length if self.length in _CALENDAR else f"{self.length} period"

    @property
    def _days(self) -> float:
        return 1.0 if self.length in _CALENDAR else parse_duration(self.length, "period")

    def needs(self, table: Table) -> list[Field]:
        """A night that the table states serves where no longitude is given."""
        time, night = time_field(table, self.time), night_field(table)
        return [time, night] if night and self.longitude is None and self._days >= 1 else [time]

    def group(self, data: Dataset, salt: str | None) -> Grouping:
        times = [self._read(data, part) for part in data]
        note_times(data, times)
        index = stacked([own.count_periods(self._days) for own in times])
        ends = self._ends_of_files(data, times[0], index)
        labels, distinct = factorize_whole_floats(index if ends is None else np.append(index, ends))
        if self.length in _CALENDAR:
            days = distinct - (distinct - _A_MONDAY) % 7 if self.length == "week" else distinct
            dates = (days - MJD_OF_1970).astype("M8[D]").astype(f"M8[{_CALENDAR[self.length]}]")
            dates, merged = np.unique(dates, return_inverse=True)
            if len(dates) < len(distinct):
                labels = look_up(np.append(merged, -1).astype(np.int32), labels)
            names = Text.of(np.datetime_as_string(dates).tolist())
        else:
            names = integer_text(distinct)

        if ends is not None:
            labels, last = labels[: data.rows], labels[data.rows :]
            if spanning := np.count_nonzero(labels != last):
                data.notes.warn(
                    f"No one {self.noun} holds {counted(spanning, 'file')}, left with no key. "
                    "--per-row splits the rows inside."
                )
            labels, kept = factorize_range(np.where(labels == last, labels, -1), len(names))
            names, distinct = names[kept], distinct if self.length in _CALENDAR else distinct[kept]

        def describe(row: int) -> str:
            if self.length in _CALENDAR:
                return f"the {self.length} of {names.item(labels[row])}"
            return f"the {self.noun} from {show_date(distinct[labels[row]] * self._days)}"

        texts = join(Text.of([self.key_prefix])[np.zeros(len(names), np.intp)], names, ord(":"))
        positions = md5_positions(texts, salt_prefix(salt))
        return Grouping((labels, positions), self.noun, describe, texts)

    def _ends_of_files(self, data: Dataset, times: Times, index: Array) -> Array | None:
        """Where rows are whole files, the count of periods at the end of each."""
        part = times.part
        if not (part.table.whole_files and self.time is None and find_field(part.table, END)):
            return None
        options = TimeOptions(longitude=self.longitude)
        start, end = (
            read_times(data, part, require_field(part.table, n), options) for n in (START, END)
        )
        if times.whole_dates:
            end = replace(times, values=times.values + np.floor(end.values - start.values))
        return np.fmax(index, end.count_periods(self._days))

    def _read(self, data: Dataset, part: Part) -> Times:
        time, *nights = self.needs(part.table)
        for night in nights:
            stated = read_nights(data, part, night)
            if stated is not None:
                return stated
        options = TimeOptions(self.time_format, self.time_scale, self.longitude)
        times = read_times(data, part, time, options)
        times.require_origin("A period")
        if (
            self.length == "night"
            and times.longitude is None
            and not (times.whole_dates or times.is_blank)
        ):
            raise ColumnError(
                "A night runs from local noon to noon, and nothing gives the observatory's "
                f"longitude. {time.name!r} in {part.table.name} runs from {times.show_span()}.",
                ("Give it in degrees east", "--longitude DEGREES"),
                ("or name a column of nights", "--separate COLUMN"),
            )
        return times
