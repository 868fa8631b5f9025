"""What a column's numbers mean as dates: their origin, their unit and their time scale."""

from __future__ import annotations

import re
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from astrosplit._core.errors import ColumnError, RequestError
from astrosplit.columns.angles import split_amount
from astrosplit.columns.names import plain
from astrosplit.io.table import Field, Table
from astrosplit.kernels.arrays import Array

JD_OF_MJD_0 = 2_400_000.5
MJD_OF_1970 = 40_587
SECOND = 1 / 86_400
FIRST_MJD, LAST_MJD = -678_575, 2_973_483  # the years 1 to 9999
SCALES = ("utc", "tai", "tt", "tdb", "tcb", "tcg")

_SCALE_NAMES = {s: s for s in SCALES} | {"ut": "utc", "ut1": "utc", "gmt": "utc", "tdt": "tt"}
_SECONDS_IN = {
    spelling: seconds
    for spellings, seconds in [
        ("ms", 0.001),
        ("s sec second", 1),
        ("min minute", 60),
        ("h hr hour", 3600),
        ("d day night", 86_400),
        ("w wk week", 7 * 86_400),
        ("a y yr year", 31_557_600),  # Julian
    ]
    for spelling in spellings.split()
}
_OFFSET = re.compile(r"(mjd|jd)[a-z_ ()]*?[-_ ]+(\d{5,}(?:\.\d*)?)")
_MJD_NAMES = {"tmin", "tmax", "expstart", "expmid", "expend", "epochmean"}
_HEADER_TIMES = {"time", "tstart", "tstop", "start", "stop", "tmid"}


@dataclass(frozen=True)
class Clock:
    """A value `x` is the MJD `origin + x * step` in `scale`. Either may be unknown."""

    name: str
    origin: float | None = None
    step: float | None = 1.0
    scale: str = "utc"

    @property
    def description(self) -> str:
        return self.name if self.origin is None else f"{self.name}, {self.scale.upper()}"

    def to_mjd(self, values: Array) -> Array:
        """In UTC."""
        assert self.origin is not None and self.step is not None  # noqa: PT018
        mjd = values if (self.origin, self.step) == (0, 1) else self.origin + values * self.step
        return mjd if self.scale == "utc" else mjd - _days_ahead_of_utc(mjd, self.scale)

    def from_mjd(self, mjd: Any) -> Any:
        """From one MJD in UTC, or an array."""
        assert self.origin is not None and self.step is not None  # noqa: PT018
        if self.scale != "utc":
            mjd = mjd + _days_ahead_of_utc(np.ravel(mjd), self.scale).reshape(np.shape(mjd))
        return (mjd - self.origin) / self.step


CLOCKS = {
    "mjd": Clock("MJD", 0.0),
    "jd": Clock("JD", -JD_OF_MJD_0),
    "bkjd": Clock("BKJD", 2_454_833 - JD_OF_MJD_0, scale="tdb"),
    "btjd": Clock("BTJD", 2_457_000 - JD_OF_MJD_0, scale="tdb"),
    "gaia": Clock("BJD - 2455197.5", 2_455_197.5 - JD_OF_MJD_0, scale="tcb"),
    "unix": Clock("Unix time", MJD_OF_1970, SECOND),
    "jyear": Clock("Julian year", 51_544.5 - 2000 * 365.25, 365.25, "tt"),
}


def stated_clock(text: str) -> Clock | None:
    """The clock of a format or unit such as `btjd`, `BJD - 2454833` or `MJD tai`."""
    lowered = text.lower()
    if offset := _OFFSET.search(lowered):
        origin = float(offset[2]) - (JD_OF_MJD_0 if offset[1] == "jd" else 0)
        return Clock(f"{offset[1].upper()} - {offset[2]}", origin, scale=scale_in(text) or "utc")
    for word in re.findall(r"[a-z]+", lowered):
        if clock := CLOCKS.get({"bjd": "jd", "hjd": "jd", "tbjd": "btjd"}.get(word, word)):
            return replace(clock, scale=scale_in(text) or clock.scale)
    return None


def scale_in(text: str) -> str | None:
    """The time scale that a name such as `midpointMjdTai` states. A BJD is TDB."""
    words = [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", text)]
    stated = next((_SCALE_NAMES[word] for word in words if word in _SCALE_NAMES), None)
    return stated or ("tdb" if "bjd" in words else None)


def find_clock(table: Table, field: Field, typical: float, scale: str | None) -> Clock:
    """From what the file states. Of magnitudes, only a JD's is proof."""
    name, step = plain(field.name), days_in(field.unit)
    clock = stated_clock(field.unit)
    if clock is None and name in _HEADER_TIMES:
        clock = header_clock(table.keyword, step)
    if clock is None and "jd" in field.name.lower():
        clock = stated_clock(field.name)
    if clock is None and ("mjd" in name or name in _MJD_NAMES):
        clock = CLOCKS["mjd"]
    if 2_300_000 < typical < 2_600_000 and step in (None, 1) and (not clock or clock.step == 1):
        clock = replace(CLOCKS["jd"], scale=clock.scale if clock else "utc")
    elif clock is None or clock.origin == -JD_OF_MJD_0:  # a "JD" with some offset taken off
        return Clock("of unknown origin", None, 1.0 if "jd" in name else step)
    scale = scale or scale_in(field.unit) or stated_scale(table, field)
    return replace(clock, scale=scale or clock.scale)


def stated_scale(table: Table, field: Field) -> str | None:
    """The scale in a column's TIMESYS, else in its name, else in the header."""
    if declared := _SCALE_NAMES.get(f"{field.timesys} ".split(" ")[1].lower()):
        return declared
    system = str(table.keyword("TIMESYS") or "").strip().lower().partition(" ")[0]
    named = scale_in(re.sub("(?i)bjd", "", field.name))
    if system and not named and system not in _SCALE_NAMES:
        raise ColumnError(
            f"{table.name} has the time scale {system.upper()}, which cannot be converted.",
            ("Name the nearest of " + ", ".join(SCALES), "--time-scale utc"),
        )
    return named or _SCALE_NAMES.get(system) or scale_in(field.name)


def days_in(unit: str) -> float | None:
    name = unit.strip().lower()
    seconds = _SECONDS_IN.get(name) or _SECONDS_IN.get(name.removesuffix("s"))
    return seconds and seconds / 86_400


def parse_duration(text: str, option: str) -> float:
    """Days, from text such as `30d`."""
    amount = split_amount(text)
    step = days_in(amount[1]) if amount else None
    if amount is None or step is None or not 0 <= float(amount[0]) < 1e15:
        raise RequestError(
            f"The {option} {text!r} is not a length of time.",
            ("Give a number with s, min, h, d, wk or yr", f"--{option} 30d"),
        )
    return float(amount[0]) * round(step * 86_400, 3) / 86_400


def show_date(mjd: float, unit: str = "s") -> str:
    """ISO text; with seconds, only the date if it is midnight."""
    if not FIRST_MJD <= mjd <= LAST_MJD:
        return f"MJD {mjd:g}"
    ticks = round((mjd - MJD_OF_1970) * (86_400 if unit == "s" else 86_400e6))
    text = str(np.datetime64(ticks, unit))  # type: ignore[call-overload]
    return text.removesuffix("T00:00:00") if unit == "s" else text.removesuffix(".000000")


def header_clock(lookup: Callable[[str], Any], step: float | None) -> Clock | None:
    """From a reference time in the header, whose keywords `lookup` gives."""

    def number(keyword: str) -> float | None:
        value = lookup(keyword)
        return value if isinstance(value, int | float) else None

    for stem, shift in (("MJDREF", 0.0), ("BJDREF", JD_OF_MJD_0), ("JDREF", JD_OF_MJD_0)):
        whole = number(stem + "I")
        if whole is not None or number(stem) is not None:
            reference = (number(stem) if whole is None else whole) or 0.0
            fraction = 0.0 if whole is None else number(stem + "F") or 0.0
            header_step = days_in(str(lookup("TIMEUNIT") or "")) or step or SECOND
            origin = reference - shift + fraction + (number("TIMEZERO") or 0.0) * header_step
            name = f"since {stem.removesuffix('REF')} {reference + fraction}"
            return Clock(name, origin, step or header_step, "tdb" if stem == "BJDREF" else "utc")
    return None


def _days_ahead_of_utc(mjd: Array, scale: str) -> Array:
    """Worked out once for each day, from ERFA's own leap seconds: nothing is downloaded."""
    import erfa

    known = np.isfinite(mjd)
    if not known.any():
        return np.zeros(len(mjd))
    days = np.where(known, mjd, mjd[known.argmax()]).clip(15_020, 124_593).astype(np.int32)
    midnights = JD_OF_MJD_0 + np.arange(days.min(), days.max() + 1.0)  # between 1900 and 2200
    with warnings.catch_warnings(action="ignore"):  # years with no leap-second table
        other = erfa.utctai(midnights, 0.0)
    if scale != "tai":
        other = erfa.taitt(*other)
    if scale in ("tdb", "tcb"):
        other = erfa.tttdb(*other, erfa.dtdb(*other, 0.0, 0.0, 0.0, 0.0))  # at the Earth's centre
    if scale in ("tcb", "tcg"):
        other = erfa.tdbtcb(*other) if scale == "tcb" else erfa.tttcg(*other)
    return ((other[0] - midnights) + other[1])[days - days.min()]
