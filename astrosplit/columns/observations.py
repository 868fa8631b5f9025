"""Works out each FITS file's pointing, time, night, site and instrument from its headers."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from astrosplit.columns.clock import CLOCKS, JD_OF_MJD_0, SCALES, header_clock, show_date
from astrosplit.columns.dates import parse_dates
from astrosplit.columns.time_names import NIGHT_KEYWORDS, header_longitude
from astrosplit.io.headers import FitsFile, HeaderTable, text_column
from astrosplit.io.table import Column, Field
from astrosplit.kernels.arrays import Array
from astrosplit.kernels.text import Text

START, END = "start_mjd", "end_mjd"

# The target comes before the telescope, whose pointing is the boresight in SDSS.
_POINTINGS = [
    ("SRCRA", "SRCDEC"),
    ("RA_TARG", "DEC_TARG"),
    ("TARG_RA", "TARG_DEC"),
    ("RA_OBJ", "DEC_OBJ"),
    ("CENTRA", "CENTDEC"),
    ("TILERA", "TILEDEC"),
    ("RA", "DEC"),
    ("OBJCTRA", "OBJCTDEC"),
    ("CRVAL1", "CRVAL2"),
]
_TEXTS = {
    "instrument": ("INSTRUME",),
    "site": ("SITEID", "OBSERVAT", "TELESCOP"),
    "target": ("ESO OBS TARG NAME", "TARGPROP", "TARGNAME", "OBJECT"),
}
_START_MJDS = ("EXPSTART", "MJD-OBS", "MJD_OBS", "MJD-BEG", "OBSMJD")
_OLD_DATE = re.compile(r"^(\d\d)/(\d\d)/(\d\d)(?!\d)")  # FITS before 1999: day, month, 19xx


def observation_table(files: list[FitsFile]) -> HeaderTable:
    columns: dict[Field, Column] = {}
    ra, dec = zip(*map(_pointing, files), strict=True)
    if any(value is not None for value in ra):
        columns[Field("pointing_ra", "deg", "pos.eq.ra;meta.main")] = text_column(ra)
        columns[Field("pointing_dec", "deg", "pos.eq.dec;meta.main")] = text_column(dec)
    starts, ends = _times(files)
    if (timed := ~np.isnan(starts)).any():
        columns[Field(START, "MJD utc", "time.start;meta.main")] = Column(starts)
        columns[Field(END, "MJD utc", "time.end")] = Column(np.fmax(starts, ends))
        nights = list(map(_night, files, starts))
        if all(night or not known for night, known in zip(nights, timed, strict=True)):
            columns[Field("night")] = text_column(nights)
    for name, keywords in _TEXTS.items():
        values = [file.get(*keywords) for file in files]
        if any(values):
            columns[Field(name)] = text_column([None if v == "ANY" else v for v in values])
    return HeaderTable(files, columns)


def has_pointing(file: FitsFile) -> bool:
    return _pointing(file)[0] is not None


def is_celestial(header: Any) -> bool:
    return str(header.get("CTYPE1")).startswith("RA--") and "CRVAL2" in header


def _pointing(file: FitsFile) -> tuple[Any, Any]:
    sky = next((hdu.header for hdu in file.hdus if is_celestial(hdu.header)), None)
    for keywords in _POINTINGS[-1:] if sky and file.get("CAMCOL") else _POINTINGS:
        headers: Any = (sky or {}) if keywords[0] == "CRVAL1" else file
        ra = headers.get(keywords[0])
        if ra is not None and _is_angle(ra) and _is_angle(dec := headers.get(keywords[1])):
            return ra, dec
    return None, None


def _is_angle(value: Any) -> bool:
    return type(value) in (int, float) or bool(re.fullmatch(r"[-+]?\d[\d:. ]*", str(value)))


def _number(file: FitsFile, *keywords: str) -> float:
    for keyword in keywords:
        try:
            return float(file.get(keyword))
        except (TypeError, ValueError):
            continue
    return np.nan


def _times(files: Sequence[FitsFile]) -> tuple[Array, Array]:
    """Start and end as MJD in UTC; NaN where unknown."""
    times, scales = np.array(list(map(_stated_times, files))), []
    dated = np.flatnonzero(np.isnan(times[:, 0]))
    if len(dated):
        times[dated, 0] = parse_dates(Text.of(_date_text(files[i]) for i in dated.tolist()))[0]
    for i, file in enumerate(files):
        scales.append(str(file.get("TIMESYS")).lower())
        if np.isnan(times[i, 1]):
            times[i, 1] = times[i, 0] + _number(file, "EXPTIME") / 86_400
    for scale in set(scales) & set(SCALES):
        own, clock = np.array(scales) == scale, replace(CLOCKS["mjd"], scale=scale)
        times[own] = clock.to_mjd(times[own].ravel()).reshape(-1, 2)
    return times[:, 0].copy(), times[:, 1].copy()


def _stated_times(file: FitsFile) -> tuple[float, float]:
    if (start := _number(file, *_START_MJDS)) > 0:
        return start, _number(file, "EXPEND", "MJD-END")
    if file.get("TSTART") is not None and (clock := header_clock(file.get, None)):
        span = np.array([_number(file, "TSTART"), _number(file, "TSTOP")])
        return tuple(replace(clock, scale="utc").to_mjd(span))
    jd = _number(file, "OBSJD", "JD")
    return jd - JD_OF_MJD_0 if jd > 2_300_000 else _number(file, "TAI") / 86_400, np.nan


def _date_text(file: FitsFile) -> str:
    date = _OLD_DATE.sub(r"19\3-\2-\1", str(file.get("DATE-BEG", "DATE-OBS") or ""))
    clock = file.get("TIME-OBS", "UT", "UTSTART")
    return f"{date}T{clock}" if date and ":" not in date and ":" in str(clock) else date


def _night(file: FitsFile, start: float) -> str | None:
    """The date of the evening: as the header states it, else from the site's longitude."""
    stated = re.fullmatch(r"(\d{4})-?(\d\d)-?(\d\d)", str(file.get(*NIGHT_KEYWORDS)))
    if stated:
        return "-".join(stated.groups())
    longitude = None if np.isnan(start) else header_longitude(file.get)
    return None if longitude is None else show_date(np.floor(start + longitude / 360 - 0.5))
