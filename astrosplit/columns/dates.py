"""Calendar dates and datetimes as MJD."""

from __future__ import annotations

from typing import Any

import numpy as np

from astrosplit.columns.clock import MJD_OF_1970, SECOND
from astrosplit.columns.numbers import is_blank
from astrosplit.io.arrow import to_arrow, trimmed, values_of
from astrosplit.kernels.arrays import Array
from astrosplit.kernels.text import Text
from astrosplit.kernels.threads import blocks, in_parallel

_YEAR_FIRST = r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d{8}(T|$))"
_WORD = "[A-Za-z]{3,9}"
_MONTH_NAME = (
    rf"(\d\d?[- ]{_WORD}\.?,?[- ]\d{{4}}|{_WORD}\.? \d\d?,? \d{{4}}|\d{{4}}[- ]{_WORD}[- ]\d\d?)"
)
_DAY_FIRST = r"(\d\d?)\.(\d\d?)\.(\d{4})"  # no country writes month.day.year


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

    instants = pd.to_datetime(cells, format=pattern, errors="coerce", utc=True)
    return mjd_of_datetimes(instants.dt.tz_localize(None).to_numpy())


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
    for old, new in [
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
