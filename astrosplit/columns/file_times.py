"""The time of a FITS file: its whole span in UTC, over all HDUs."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from astrosplit._core.errors import DataError
from astrosplit.columns.clock import (
    CLOCKS,
    JD_OF_MJD_0,
    MJD_OF_1970,
    SECOND,
    days_in,
    header_clock,
    scale_in,
    show_date,
)
from astrosplit.columns.dates import header_date
from astrosplit.columns.header_keywords import HeaderKeywords
from astrosplit.columns.header_values import as_number, as_sexagesimal
from astrosplit.io.headers import Cards

HOUR = 1 / 24
_MINUTE = HOUR / 60
_SAME_INSTANT = 10 * _MINUTE  # a barycentric time, or another scale
_SLACK = 25 * _MINUTE  # rounding and overheads, but no time zone
_LAST_MJD = 124_593  # the year 2200
_UNIVERSAL = re.compile(r"(?<![a-z])(ut|gmt|tai\b|universal)", re.IGNORECASE)
_LOCAL = re.compile(r"\b(loc|local|civil|LT)\b", re.IGNORECASE)
_MIDDLE = re.compile(r"mid(?!n)|median|\bavg\b", re.IGNORECASE)
_TIME_UNIT = re.compile(r"[\[(](d|h|min|ms|s)[\])]|\b(day|hour|minute|second)s\b", re.IGNORECASE)
_NUMBERING = re.compile(r"\b(number|id)\b", re.IGNORECASE)


class Span(NamedTuple):
    """MJD in UTC, and the keywords that gave each end."""

    start: float
    end: float
    start_origin: str
    end_origin: str = ""
    zone: float | None = None  # the days by which the header's local time is ahead of UTC
    date_only: bool = False


class TimeContradictionError(Exception):
    """What the header says, and the keywords among which the user may choose."""

    def __init__(self, cause: str, *keywords: str) -> None:
        super().__init__(cause)
        self.keywords = keywords

    def refusal(self, where: str, rows: Sequence[int] = ()) -> DataError:
        return DataError(
            f"The time of {where} is in doubt: {self}.",
            *((f"To take {name} as it is", f"--time {name}") for name in self.keywords),
            rows=rows,
        )


class _Moment(NamedTuple):
    """What one keyword says, or a date with its hour."""

    keywords: tuple[str, ...]
    mjd: float
    is_date: bool
    date_only: bool
    words: str  # its names and comments
    zone: float | None = None
    has_century: bool = True

    @property
    def origin(self) -> str:
        return " + ".join(self.keywords)

    @property
    def is_universal(self) -> bool:
        return not self.is_date or self.zone is not None or bool(_UNIVERSAL.search(self.words))

    @property
    def is_local(self) -> bool:
        return self.is_date and bool(_LOCAL.search(self.words)) and not self.is_universal

    @property
    def is_middle(self) -> bool:
        return bool(_MIDDLE.search(self.words))


def read_span(hdus: Sequence[Cards], file: Cards, keywords: HeaderKeywords) -> Span | None:
    """`file` has the cards of all `hdus`. Raises TimeContradictionError."""
    lists = keywords.time
    days = [
        day
        for _, listed in file.stated(lists["days"])
        for word in str(listed).split()
        if 0 < (day := as_number(word) or 0) < _LAST_MJD
    ]
    spread = max(days) - min(days) if days else 0.0
    readers = [_Reader(cards, hdus[0], file, lists) for cards in hdus]
    primary, *others = (reader.span(spread) for reader in readers)
    spans = list(filter(None, [primary, *others]))
    if not spans:
        return None
    spans = [span for span in spans if not span.date_only] or spans
    first = min(spans, key=lambda span: span.start)
    # The total exposure of a coadd does not say when it ended, if its parts do.
    summed = (
        spans[0] is primary
        and spans[0].end_origin in lists["duration"]
        and any(
            own.start + _MINUTE < spans[0].start < max(other.end for other in spans[1:])
            for own in spans[1:]
            if own.end_origin in lists["end"]
        )
    )
    last = max(spans[summed:], key=lambda span: span.end)
    if len(hdus) > 1 and not any(span.end_origin for span in spans):  # it may be in another HDU
        end, origin = _Reader(file, hdus[0], file, lists).end(last.start, last.zone)
        last = last._replace(end=end, end_origin=origin)
    if last.end - first.start < spread - 0.6:  # one time stands for exposures of several nights
        listed = next(file.stated(lists["days"]))[0]
        return Span(min(first.start, *days), max(last.end, max(days) + 1), listed, listed)
    return first._replace(end=last.end, end_origin=last.end_origin) if last != first else first


class _Reader(NamedTuple):
    """Of one HDU."""

    cards: Cards
    primary: Cards
    file: Cards
    lists: dict[str, list[str]]

    def span(self, spread: float) -> Span | None:
        moments = list(self._moments(self.lists["start"], self.lists["start_hour"]))
        if not moments:
            return None
        main = moments[0]
        start, origin, zone = main.mjd, main.origin, main.zone
        if len(moments) > 1 or main.is_local:
            main, start, origin, zone = self._compared(moments, spread)
        if start == main.mjd and main.is_middle:
            start -= self._duration()[0] / 2
        end, end_origin = self.end(start, zone)
        return Span(start, end, origin, end_origin, zone, main.date_only)

    def end(self, start: float, zone: float | None) -> tuple[float, str]:
        """The start itself, with no origin, if nothing gives an end."""
        for moment in self._moments(self.lists["end"], self.lists["end_hour"]):
            if moment.date_only:
                if moment.mjd > start + self._duration()[0]:
                    return moment.mjd + 1 - SECOND, moment.origin
                continue
            readings = [] if moment.is_local else [moment.mjd]
            readings += [moment.mjd - zone] if zone and not moment.is_universal else []
            if later := [mjd for mjd in readings if mjd >= start]:
                return min(later), moment.origin
        duration, keyword = self._duration()
        for name, hour in self._hours(self.cards, self.lists["end_hour"]):
            # An hour gives no date, so it cannot end a span of a day or more.
            if duration - _SLACK < (length := (hour - start) % 1) < duration + 0.5:
                return start + length, name
        return start + duration, keyword

    def _compared(
        self, moments: list[_Moment], spread: float
    ) -> tuple[_Moment, float, str, float | None]:
        """The moment to trust; and the start, its origin and the zone that all of them give."""
        moments.sort(key=lambda own: (own.is_local, own.date_only))
        main = moments[0]
        if main.is_local or (main.date_only and moments[-1].is_local and not moments[-1].date_only):
            local = next(own for own in moments if own.is_local)
            if not local.date_only:
                cause = f"{local.origin} is a local time, and nothing gives its zone"
                raise TimeContradictionError(cause, local.keywords[0])
        if main.is_date and not main.date_only:
            main = next((own for own in moments if own.is_universal and not own.date_only), main)
        start, origin, zone = main.mjd, main.origin, main.zone
        for other in moments:
            # Numbers often mark other instants of a long span. Short years are often wrong.
            if other is main or not (other.is_date or other.date_only) or not other.has_century:
                continue
            ahead, zone = other.mjd - main.mjd, zone if other.zone is None else other.zone
            if other.date_only and -1.6 < ahead < 1:
                continue
            if abs(ahead) < _SAME_INSTANT:
                if not main.is_date and round(start, 3) == start:  # an MJD that was rounded
                    start, origin = other.mjd, other.origin
                continue
            length = self._length(other, main) + spread
            if not other.is_local and abs(ahead) < length + _SLACK + 1.6 * other.date_only:
                if ahead < 0 and not other.date_only:
                    start, origin = other.mjd, other.origin
            elif (found := _zone(other, main, length)) is not None:
                zone = found
                if main.is_middle:
                    start, origin = other.mjd - zone, f"{other.origin} (local, by {main.origin})"
            elif not (other.is_local or other.is_middle or _is_a_day_off(other, main)):
                raise TimeContradictionError(
                    f"{main.origin} gives {show_date(main.mjd)}, "
                    f"but {other.origin} gives {show_date(other.mjd)}",
                    main.keywords[0],
                    other.keywords[0],
                )
        return main, start, origin, zone

    def _length(self, date: _Moment, main: _Moment) -> float:
        """From whichever of the two is written in the same way as the end."""
        for end in self._moments(self.lists["end"], self.lists["end_hour"]):
            alike = end.is_date and end.is_local == date.is_local and not date.date_only
            for start in [date] * alike + [main] * (not end.is_local):
                if end.mjd > start.mjd:
                    return end.mjd - start.mjd
        return self._duration()[0]

    def _duration(self) -> tuple[float, str]:
        for keyword, value in self.cards.stated(self.lists["duration"]):
            amount, comment = as_number(value), self.cards.comment(keyword)
            said = _TIME_UNIT.search(comment)
            if amount is not None and (said or not _NUMBERING.search(comment)):
                days = amount * ((said and days_in(said[1] or said[2])) or SECOND)
                if 0 <= days < _LAST_MJD:
                    return days, keyword
        return 0.0, ""

    def _moments(self, keywords: list[str], hours: list[str]) -> Iterator[_Moment]:
        """Those with a possible value."""
        for keyword, value in self.cards.stated(keywords):
            number, words = as_number(value), f"{keyword} {self.cards.comment(keyword)}"
            if number is None or (1.8e7 < number < 2.2e7 and "DATE" in keyword):
                moment = self._date(keyword, value, words, hours)
            else:
                moment = self._number(keyword, number, words)
            # A clock that was never set shows the first day of MJD or of Unix time.
            if moment and 1 <= moment.mjd < _LAST_MJD and int(moment.mjd) != MJD_OF_1970:
                yield moment

    def _number(self, keyword: str, number: float, words: str) -> _Moment | None:
        scale, mjd = self._scale(), number
        if keyword in ("TSTART", "TSTOP"):
            lookup = self.cards.get if header_clock(self.cards.get, None) else self.file.get
            clock = header_clock(lookup, None)
            if clock is None or not (number or self.cards.get("TSTOP")):
                return None
            scale = scale or scale_in(str(lookup("TIMESYS"))) or clock.scale
            mjd = replace(clock, scale="utc").to_mjd(number)  # type: ignore[arg-type, assignment]
        elif keyword.startswith("TAI"):
            scale, mjd = "tai", number * SECOND
        elif 2_300_000 < number < 2_600_000:
            mjd = number - JD_OF_MJD_0
        elif 3e8 < number < 4e9:
            scale, mjd = None, MJD_OF_1970 + number * SECOND
        elif "MJD" not in keyword and (
            re.search("JD|^UT", keyword)
            or ("DATE" in keyword and (number % 1 == 0 or number < 1e4))
        ):
            return None  # a JD that has lost an offset, an hour, a year or a short date
        date_only = mjd == number and mjd % 1 == 0
        return _Moment(
            (keyword,), mjd if date_only else _in_utc(mjd, scale), False, date_only, words
        )

    def _date(self, keyword: str, value: Any, words: str, hours: list[str]) -> _Moment | None:
        if (date := header_date(str(value))) is None:
            return None
        mjd, keywords = date.mjd, [keyword]
        date_only = date.zone is None and mjd % 1 == 0
        if date_only:
            found = list(self._hours(self.cards, hours))
            if not found and self.cards is self.primary:
                found = list(self._hours(self.file, hours))
            said = {name: f"{name} {self.file.comment(name)}" for name, _ in found}
            found.sort(key=lambda pair: not _UNIVERSAL.search(said[pair[0]]))
            for name, hour in found[:1]:
                mjd, date_only, words = mjd + hour, False, said[name]
                keywords.append(name)
        if not date_only and date.zone is None:
            mjd = _in_utc(mjd, self._scale())
        return _Moment(tuple(keywords), mjd, True, date_only, words, date.zone, date.has_century)

    @staticmethod
    def _hours(cards: Cards, keywords: list[str]) -> Iterator[tuple[str, float]]:
        """Each time of day, in days."""
        for keyword, value in cards.stated(keywords):
            text = re.sub(r"^(\d\d)(\d\d)(\d\d)", r"\1:\2:\3", value) if type(value) is str else ""
            hours = as_sexagesimal(text.removesuffix("Z").removesuffix("UTC").removesuffix("UT"))
            if hours is None and (hours := as_number(value)) is not None:
                said = _TIME_UNIT.search(cards.comment(keyword))
                seconds = hours > 24 or (said and days_in(said[1] or said[2]) == SECOND)
                hours /= 3600 if seconds else 1
            if hours is not None and 0 <= hours <= 24:
                yield keyword, hours * HOUR

    def _scale(self) -> str | None:
        system = self.cards.get("TIMESYS") or self.primary.get("TIMESYS")
        return scale_in(system.upper()) if isinstance(system, str) else None


def _zone(local: _Moment, main: _Moment, length: float) -> float | None:
    """The days by which a date is ahead of UTC, if a time zone explains that."""
    if local.date_only or local.is_universal or not main.is_universal:
        return None
    # The middle of a span is only known roughly, and so most zones are tried first.
    within = length / 2 if main.is_middle else 0.0
    ahead = local.mjd + within - main.mjd
    for step in (HOUR, HOUR / 4):
        zone = round(ahead / step) * step
        # Half a day is more often an MJD that was made by taking 2,400,000 from a JD.
        possible = abs(zone) < 14.1 * HOUR and (local.is_local or abs(abs(zone) - 0.5) > _MINUTE)
        if possible and abs(ahead - zone) < within + 3 * _MINUTE:
            return zone
    return None


def _is_a_day_off(date: _Moment, main: _Moment) -> bool:
    """A date that is apart from its hour may be that of the evening, or of the exposure's end."""
    apart = len(date.keywords) > 1 or len(main.keywords) > 1
    return apart and not main.is_date and abs(abs(date.mjd - main.mjd) - 1) < _SLACK


def _in_utc(mjd: float, scale: str | None) -> float:
    if scale in (None, "utc") or not 0 < mjd < _LAST_MJD:
        return mjd
    return mjd - _ahead_of_utc(int(mjd), scale)


@lru_cache(maxsize=65_536)
def _ahead_of_utc(day: int, scale: str) -> float:
    return day - float(replace(CLOCKS["mjd"], scale=scale).to_mjd(np.array([float(day)]))[0])
