"""Calendar dates and datetimes as MJD."""

from __future__ import annotations

import re
from datetime import datetime, timedelta
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from astrosplit.columns.clock import MJD_OF_1970, SECOND
from astrosplit.io.arrow import is_blank, to_arrow, trimmed, values_of
from astrosplit.kernels.arrays import Array
from astrosplit.kernels.text import Text
from astrosplit.kernels.threads import blocks, in_parallel

_YEAR_FIRST = r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d{8}(T|$))"
_WORD = "[A-Za-z]{3,9}"
_MONTH_NAME = (
    rf"(\d\d?[- ]{_WORD}\.?,?[- ]\d{{4}}|{_WORD}\.? \d\d?,? \d{{4}}|\d{{4}}[- ]{_WORD}[- ]\d\d?)"
)
_DAY_FIRST = r"(\d\d?)\.(\d\d?)\.(\d{4})"  # no country writes month.day.year
_DECIMAL_DAY = r"^(\d{4})[-/ ](\d\d?)[-/ ] ?(\d\d?)(\.\d*)?$"
_ZONE = r"[T :]\d\d[\d:.]*\s*(?:Z|[+-]\d[\d:]*)$"
_OLD_FITS_DATE = re.compile(r"(\d\d)/(\d\d)/(\d\d)(?!\d)")  # before 1999: day, month, year
_SHORT_ISO = re.compile(r"\d{6}T\d{6}")
_RUN_TOGETHER = re.compile(r"^(\d\d?)([A-Za-z]{3})(\d{4})$")
_MJD_0, _DAY = datetime(1858, 11, 17), timedelta(1)

# What catalogues write for no time: -1, a row of one digit such as -777, or of nines such as -99.9.
_REPEATED = [-float(str(digit) * count) for digit in range(1, 10) for count in range(3, 9)]
_NINES = [-float(f"{'9' * whole}.{'9' * rest}") for whole in range(1, 7) for rest in range(5)]
PLACEHOLDER_TIMES = np.unique([-1.0, *_REPEATED, *_NINES, *np.array(_NINES, np.float32).tolist()])


class HeaderDate(NamedTuple):
    mjd: float  # in UTC if it has a zone
    zone: float | None  # in days ahead of UTC
    has_century: bool


@lru_cache(maxsize=4096)
def header_date(text: str) -> HeaderDate | None:
    """One keyword's value: what `parse_dates` reads, or a date with a year of two digits."""
    text, has_century = text.strip(), True
    if old := _OLD_FITS_DATE.match(text):
        text, has_century = f"{old[3]}-{old[2]}-{old[1]}{text[8:]}", False
    if old or _SHORT_ISO.match(text):
        text = ("20" if text < "40" else "19") + text
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        if not re.search(r"(?<!\d)(18|19|20|21)\d\d\D|\D(18|19|20|21)\d\d(?!\d)", text):
            return None
        mjd = float(parse_dates(Text.of([_RUN_TOGETHER.sub(r"\1 \2 \3", text)]))[0][0])
        return None if np.isnan(mjd) else HeaderDate(mjd, None, has_century)
    mjd, offset = (moment.replace(tzinfo=None) - _MJD_0) / _DAY, moment.utcoffset()
    zone = None if offset is None else offset / _DAY
    return HeaderDate(mjd - (zone or 0), zone, has_century)


def mjd_of_datetimes(values: Array) -> Array:
    """Equal instants give equal numbers, whatever their resolution. NaT gives NaN."""
    mjd = np.empty(len(values))

    def convert(block: slice) -> None:
        ticks = values[block].astype("datetime64[us]", copy=False).view(np.int64)
        np.divide(ticks, 86_400e6, out=mjd[block])
        mjd[block] += MJD_OF_1970
        mjd[block][np.isnat(values[block])] = np.nan

    in_parallel(convert, blocks(len(values)))
    return mjd


def parse_dates(text: Text, pattern: str | None = None) -> tuple[Array, Array]:
    """MJD in the text's own scale, NaN if missing; and a mask of the cells that are unreadable.

    Without a strptime `pattern`, only spellings that leave no doubt of day and month are read.
    """
    mjd, unreadable = np.empty(len(text)), np.zeros(len(text), bool)

    def parse(block: slice) -> None:
        own = trimmed(text[block])
        if pattern is None and (instants := _strict_iso(own)) is not None:
            mjd[block] = np.where(own.empty, np.nan, mjd_of_datetimes(instants))
        else:
            blank = is_blank(own)
            mjd[block] = _other_spellings(own.blanked(blank), pattern)
            unreadable[block] = np.isnan(mjd[block]) & ~blank

    in_parallel(parse, blocks(len(text)))
    return mjd, unreadable


def _strict_iso(text: Text) -> Array | None:
    import pyarrow as pa

    for kind in (pa.timestamp(unit, zone) for zone in (None, "UTC") for unit in ("us", "ns")):
        try:
            to_arrow(text[:8], text[:8].empty).cast(kind)  # failing on a whole block is slow
            return values_of(to_arrow(text, text.empty).cast(kind))
        except ValueError:
            continue
    return None


def _by_pattern(cells: Any, pattern: str) -> Array:
    import pandas as pd

    # Before version 3, pandas gives a time that has no zone the zone of the cell above.
    mjd, zoned = np.empty(len(cells)), cells.str.contains(_ZONE).to_numpy(bool)
    for rows in (zoned, ~zoned):
        instants = pd.to_datetime(cells[rows], format=pattern, errors="coerce", utc=True)
        mjd[rows] = mjd_of_datetimes(instants.dt.tz_localize(None).to_numpy())
    return mjd


def _other_spellings(text: Text, pattern: str | None) -> Array:
    import pandas as pd
    from pandas.tseries.api import guess_datetime_format

    codes, distinct = pd.factorize(to_arrow(text).to_pandas())
    cells = pd.Series(distinct, dtype=str)
    if pattern is not None:
        return _by_pattern(cells, pattern)[codes]

    # pandas knows neither a leap second, which stays in its day, nor the hour 24.
    leap, midnight = r"(\d\d:\d\d):60(?:\.\d*)?", r"([T ])24(:00(?::00(?:\.0*)?)?)"
    late = np.where(cells.str.count(leap), 0.999 * SECOND, cells.str.count(midnight))
    if cells.str.match(_DECIMAL_DAY).any():
        late = late + ("0" + cells.str.extract(_DECIMAL_DAY)[3].fillna("")).astype(float).to_numpy()
    for old, new in [
        (_DECIMAL_DAY, r"\1-\2-\3"),
        (leap, r"\1:59"),
        (midnight, r"T00\2"),
        (r" ?UTC?$", ""),
        (f"^{_DAY_FIRST}", r"\3-\2-\1"),
    ]:
        cells = cells.str.replace(old, new, regex=True)
    mjd = np.full(len(cells), np.nan)
    year_first, named = (cells.str.match(own).to_numpy() for own in (_YEAR_FIRST, _MONTH_NAME))
    if year_first.any():
        mjd[year_first] = _by_pattern(cells[year_first], "ISO8601")
    # Reading each cell in its own way is slow, so the way of the first unread is tried on all.
    # One guess is too few: `May` does not tell whether the other months are cut short.
    for last_try in (False, False, False, True):
        if (unread := named & np.isnan(mjd)).any():
            style = None if last_try else guess_datetime_format(cells[unread].iloc[0])
            mjd[unread] = _by_pattern(cells[unread], style or "mixed")
    return (mjd + late)[codes]
