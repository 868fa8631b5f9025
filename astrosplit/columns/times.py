"""Times, or any ordered values, in their column's own terms and as dates."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from astrosplit._core.errors import ColumnError, DataError, RequestError
from astrosplit.columns.clock import (
    CLOCKS,
    FIRST_MJD,
    LAST_MJD,
    SCALES,
    Clock,
    find_clock,
    show_date,
    stated_clock,
    stated_scale,
)
from astrosplit.columns.dataset import Dataset, Part
from astrosplit.columns.dates import PLACEHOLDER_TIMES, mjd_of_datetimes, parse_dates
from astrosplit.columns.file_positions import PositionReader
from astrosplit.columns.file_times import TimeContradictionError, read_span
from astrosplit.columns.header_keywords import built_in_keywords
from astrosplit.columns.hours import add_hours, date_and_hours, holds_hours
from astrosplit.columns.names import plain
from astrosplit.columns.numbers import as_numbers, known_numbers
from astrosplit.columns.observations import Observations
from astrosplit.columns.sites import Witness, check_sun, sign_in_headers, stated_longitude
from astrosplit.columns.time_names import is_header_time, time_candidates
from astrosplit.io.arrow import matching
from astrosplit.io.headers import cards_of
from astrosplit.io.table import Column, Field
from astrosplit.kernels.arrays import Array
from astrosplit.kernels.canonical import integer_text
from astrosplit.kernels.groupwise import extremes
from astrosplit.kernels.text import Text
from astrosplit.kernels.threads import blocks, in_parallel

_CALENDAR = Clock("dates", 0.0)
_DATE_NAMES = ("night", "nite", "dayobs", "date", "dateobs", "obsdate")
_SUN_SAMPLE = 1000
_FORMATS = f"{', '.join(CLOCKS)}, iso, yyyymmdd, an offset such as 'jd-2450000', or '%d/%m/%Y'"


@dataclass(frozen=True)
class TimeOptions:
    """What the user said about the times, if anything."""

    format: str | None = None
    scale: str | None = None
    longitude: float | None = None

    def __post_init__(self) -> None:
        if self.format and not (self.is_calendar or stated_clock(self.format)):
            raise RequestError(f"There is no time format {self.format!r}.", f"Use {_FORMATS}.")
        if self.scale and self.scale.lower() not in SCALES:
            raise RequestError(
                f"There is no time scale {self.scale!r}.", f"Use one of {', '.join(SCALES)}."
            )

    @property
    def is_calendar(self) -> bool:
        return "%" in (self.format or "") or str(self.format).lower() in ("iso", "isot", "yyyymmdd")


@dataclass(frozen=True)
class Times:
    """One part's values, NaN where missing. Calendar dates are held as MJD."""

    part: Part
    field: Field
    values: Array
    clock: Clock
    longitude: float | None
    whole_dates: bool = False  # dates with no time of day: each names a night
    origin: str = ""  # the keywords or further columns that it was read from
    longitude_origin: str = ""
    longitude_doubt: DataError | None = None  # raised only if local noon is needed

    @cached_property
    def span(self) -> tuple[float, float]:
        return extremes(self.values)

    @property
    def is_blank(self) -> bool:
        """If so, nothing need be known of its clock."""
        return bool(np.isnan(self.span[0]))

    @property
    def has_nights(self) -> bool:
        """Whether to cut between nights. The files of a single night can only be cut inside it."""
        if self.longitude_origin and self.part.table.whole_files and self.clock.origin is not None:
            first, last = extremes(self.count_periods(1))
            return first != last
        return self.longitude is not None or self.whole_dates

    @property
    def noon(self) -> float:
        """The days from a date's midnight in UTC to the start of that date here."""
        if self.longitude_doubt and not self.whole_dates:
            raise self.longitude_doubt
        return 0.0 if self.longitude is None or self.whole_dates else 0.5 - self.longitude / 360

    def mjd(self, purpose: str) -> Array:
        self.require_origin(purpose)
        return self.values if self.is_blank else self.clock.to_mjd(self.values)

    def count_periods(self, days: float) -> Array:
        """The whole periods of so many days between the start of MJD 0 here and each row."""
        mjd, index = self.mjd("A period"), np.empty(len(self.values))
        in_parallel(lambda b: np.floor((mjd[b] - self.noon) / days, out=index[b]), blocks(len(mjd)))
        return index

    def require_origin(self, purpose: str) -> None:
        if self.clock.origin is None and not self.is_blank:
            raise ColumnError(
                f"{purpose} needs dates, and {self.part.table.name} does not say what "
                f"{self.field.name!r} counts from. It runs from {self.show_span()}.",
                ("Say what it is", "--time-format mjd"),
                f"The formats are {_FORMATS}.",
            )

    def show(self, value: float) -> str:
        """A value, with its date if that is known."""
        if self.clock.origin is None:
            return f"{value:.12g}"
        date = show_date(float(self.clock.to_mjd(np.array([value]))[0]))
        return date if self.clock.name == _CALENDAR.name else f"{value:.12g} ({date})"

    def show_span(self) -> str:
        return " to ".join(map(self.show, self.span))


def read_times(data: Dataset, part: Part, field: Field, options: TimeOptions) -> Times:
    key = (part.rows.start, len(part), field, options)
    return data.once(key, lambda: _read_times(data, part, field, options))


def _read_times(data: Dataset, part: Part, field: Field, options: TimeOptions) -> Times:
    table = part.table
    date, hours = date_and_hours(table, field) or (field, [])
    if date != field and not holds_hours(part, field):
        date, hours = field, []
    if is_header_time(field) and not (options.format or options.scale):
        times = _time_of_header(part, field)
    elif _holds_dates(part.column(date), date, options):
        values, whole = _read_dates(data, part, date, options)
        values, used = add_hours(data, part, values, hours) if hours else (values, [])
        whole = whole and not used
        scale = options.scale or (None if whole else stated_scale(table, field))
        clock = replace(_CALENDAR, scale=(scale or "utc").lower())
        origin = " + ".join([date.name, *used]) if used else ""
        times = Times(part, field, values, clock, None, whole, origin)
    else:
        times = _read_counts(data, part, field, options)
    if isinstance(table, Observations):
        times = replace(times, origin=table.origins.get(field.name, times.origin))
    return _at_site(times, options.longitude)


def _time_of_header(part: Part, field: Field) -> Times:
    cards = cards_of(part.table)
    try:
        span = read_span([cards], cards, built_in_keywords())
    except TimeContradictionError as error:
        raise error.refusal(part.table.name) from None
    assert span is not None
    origin = span.start_origin * (span.start_origin != field.name)
    return Times(part, field, np.full(len(part), span.start), CLOCKS["mjd"], None, False, origin)


def _at_site(times: Times, given: float | None) -> Times:
    """With the longitude that the user gave, else with the header's."""
    table, keywords = times.part.table, built_in_keywords()
    if given is not None:
        return replace(times, longitude=given)
    if isinstance(table, Observations):
        origin, doubt = table.longitude_origin, table.longitude_doubt
        return replace(
            times, longitude=table.longitude, longitude_origin=origin, longitude_doubt=doubt
        )
    cards, witnesses = cards_of(table), []
    if (stated := stated_longitude(cards, keywords)) is None:
        return times
    with suppress(TimeContradictionError):
        if (span := read_span([cards], cards, keywords)) and not span.date_only:
            places = PositionReader(keywords).stated(cards, keywords.position["target"])
            witnesses.append(Witness(cards, span, next(places, None)))
    if not (sign := sign_in_headers(stated, witnesses, keywords)).factor:
        return times
    doubt = None
    if times.clock.origin is not None and not sign.proven:
        some = times.values[:: len(times.values) // _SUN_SAMPLE + 1]
        mjd = replace(times.clock, scale="utc").to_mjd(some)
        doubt = check_sun(stated, sign, mjd[mjd % 1 > 0], table.name)
    origin, degrees = sign.describe(stated.keyword), sign.factor * stated.degrees
    return replace(times, longitude=degrees, longitude_origin=origin, longitude_doubt=doubt)


def _read_counts(data: Dataset, part: Part, field: Field, options: TimeOptions) -> Times:
    column = part.column(field)
    values = _read_numbers(data, part, field)
    stated = stated_clock(options.format or "")
    table = part.table
    clock = stated or find_clock(table, field, extremes(values)[1], options.scale)
    times = Times(
        part, field, values, replace(clock, scale=(options.scale or clock.scale).lower()), None
    )
    if clock.origin is None:
        # Where a JD column has only placeholders, no magnitude shows what it is.
        low = times.span[1] < 0 and field in time_candidates(table, None)
        if low and (np.isin(values, PLACEHOLDER_TIMES) | np.isnan(values)).all():
            return replace(times, values=np.full(len(values), np.nan))
        return times
    if times.span[0] < 0:
        # A clock with a recent origin can well show -1 or -9.
        marks = PLACEHOLDER_TIMES[(PLACEHOLDER_TIMES <= -99) | (clock.name in ("MJD", "JD"))]
        times = replace(times, values=np.where(np.isin(values, marks), np.nan, values))
    first, last = (replace(clock, scale="utc").from_mjd(mjd) for mjd in (FIRST_MJD, LAST_MJD))
    if times.span[0] < first or times.span[1] > last:
        bad = (times.values < first) | (times.values > last)
        raise part.refuse(
            field,
            bad,
            f"a time outside the years 1 to 9999 (read as {clock.name})",
            ("If the format is another", "--time-format FORMAT"),
            ("If the value means 'unknown'", f"--missing {column.cell(bad.argmax())}"),
        )
    return times


def read_nights(data: Dataset, part: Part, field: Field) -> Times | None:
    """A column or keyword of nights, if it holds dates: some only count nights."""
    if not _holds_dates(part.column(field), field, TimeOptions()):
        return None
    try:
        nights = read_times(data, part, field, TimeOptions())
    except DataError:
        return None
    return nights if nights.whole_dates else None


def note_times(data: Dataset, parts: Sequence[Times]) -> None:
    """Record which column was read, how, and which dates that gave."""
    for times in (own for own in parts if not own.is_blank):
        words, ends = times.field.name, np.array(times.span)
        if times.clock.origin is not None:
            noon = (
                f", from noon at longitude {times.longitude:g}"
                if times.longitude is not None
                else ""
            )
            if times.longitude_origin not in times.origin:
                noon += f" by {times.longitude_origin}"
            words, ends = f"{words} ({times.clock.description}{noon})", times.clock.to_mjd(ends)
            words += f" from {times.origin}" * bool(times.origin)
            data.notes.spans(times.field.name, *ends)
        data.notes.used("time" if times.clock.origin is not None else "order", words)


def _holds_dates(column: Column, field: Field, options: TimeOptions) -> bool:
    values = column.values
    if options.is_calendar or (not isinstance(values, Text) and values.dtype.kind == "M"):
        return True
    present = ~values.empty if isinstance(values, Text) else np.ones(len(values), bool)
    first = int(present.argmax() if column.null is None else (present & ~column.null).argmax())
    sample, unreadable = as_numbers(column[first : first + 1000])
    sample = np.where(np.isin(sample, PLACEHOLDER_TIMES), np.nan, sample)
    if np.isnan(sample).all():
        if unreadable is None and isinstance(values, Text) and plain(field.name) in _DATE_NAMES:
            unreadable = as_numbers(column).unreadable  # dates may follow a run of placeholders
        return unreadable is not None and not _has_thousands_marks(column[first : first + 1000])
    named = plain(field.name) in _DATE_NAMES and not options.format
    return named and 1e7 < extremes(sample)[0] <= extremes(sample)[1] < 3e7  # as 20240131


def _has_thousands_marks(column: Column) -> bool:
    pattern = r"^\s*[+-]?\d{1,3}([^\w:/-]+\d{3})+([.,]\d*)?\s*$"
    return isinstance(column.values, Text) and bool(matching(column.values, pattern).any())


def _read_dates(
    data: Dataset, part: Part, field: Field, options: TimeOptions
) -> tuple[Array, bool]:
    """MJD, and whether no cell has a time of day."""
    column = part.column(field)
    cells, null = column.values, column.null
    if not isinstance(cells, Text) and cells.dtype.kind == "M":
        mjd = mjd_of_datetimes(cells)
        mjd = mjd if null is None else np.where(null, np.nan, mjd)
    else:
        if not isinstance(cells, Text):
            numbers = _read_numbers(data, part, field)
            cells, null = integer_text(np.nan_to_num(numbers).astype(np.int64)), np.isnan(numbers)
        for word in data.missing:
            cells = cells.blanked(cells.equals(word.encode()))
        pattern = options.format if "%" in (options.format or "") else None
        mjd, unreadable = parse_dates(cells if null is None else cells.blanked(null), pattern)
        if unreadable.any():
            unreadable &= ~np.isin(as_numbers(Column(cells)).values, PLACEHOLDER_TIMES)
            unreadable &= ~matching(cells, r"^\s*0000-?00-?00")
        if unreadable.any():
            raise part.refuse(
                field,
                unreadable,
                "text that is no date, or whose day and month could be swapped,",
                "Write dates as 2024-01-31T23:59:00,",
                ("or give their pattern", "--time-format %d/%m/%Y"),
            )
    timed = (bool((part_of % 1 > 0).any()) for part_of in (mjd[:100], mjd))
    return mjd, not any(timed) and not (isinstance(cells, Text) and matching(cells, ":").any())


def _read_numbers(data: Dataset, part: Part, field: Field) -> Array:
    column = part.column(field)
    values, unreadable = known_numbers(column, data.missing)
    if unreadable is not None:
        raise part.refuse(
            field,
            unreadable,
            "text that is no number",
            "Write numbers in plain digits, with no mark between thousands.",
            ("If it means 'unknown'", f"--missing {column.cell(unreadable.argmax())}"),
        )
    if isinstance(column.values, Text) and ord(",") in column.values[:1000].content:
        grouped = matching(column.values, r"^\s*[+-]?[1-9]\d?\d?,\d{3}\s*$")
        if (grouped == matching(column.values, ",")).all():
            raise part.refuse(
                field,
                grouped,
                "a comma that could mark thousands or decimals",
                "Write numbers with a decimal point and no other mark.",
            )
    return values
