"""Calendar dates and datetimes as MJD."""

from __future__ import annotations

import re

import numpy as np

from astrosplit.columns.clock import MJD_OF_1970, SECOND
from astrosplit.columns.numbers import is_blank
from astrosplit.formats.arrow import to_arrow, trimmed, values_of
from astrosplit.kernels.arrays import Array
from astrosplit.kernels.text import Text
from astrosplit.kernels.threads import blocks, in_parallel

_YEAR_FIRST = re.compile(r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d{8}(T|$)")
_MONTH_NAME = re.compile(
    r"(\d\d?[- ][a-z]{3,9}\.?,?[- ]\d{4}|[a-z]{3,9}\.? \d\d?,? \d{4}|\d{4}[- ][a-z]{3,9}[- ]\d\d?)",
    re.IGNORECASE,
)
_DAY_FIRST = re.compile(r"(\d\d?)\.(\d\d?)\.(\d{4})")  # no country writes month.day.year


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


def _other_spellings(text: Text, pattern: str | None) -> Array:
    import pandas as pd

    codes, distinct = pd.factorize(to_arrow(text).to_pandas())
    cells = pd.Series(distinct, dtype=str)
    if pattern is not None:
        instants = pd.to_datetime(cells, format=pattern, errors="coerce", utc=True)
        return mjd_of_datetimes(instants.dt.tz_localize(None).to_numpy())[codes]

    # pandas knows neither a leap second, which stays in its day, nor the hour 24.
    leap, midnight = r"(\d\d:\d\d):60(?:\.\d*)?", r"([T ])24(:00(?::00(?:\.0*)?)?)"
    late = np.where(cells.str.count(leap), 0.999 * SECOND, cells.str.count(midnight))
    for old, new in [
        (leap, r"\1:59"),
        (midnight, r"\g<1>00\2"),
        (r" ?UTC?$", ""),
        (f"^{_DAY_FIRST.pattern}", r"\3-\2-\1"),
    ]:
        cells = cells.str.replace(re.compile(old), new, regex=True)
    mjd = np.full(len(cells), np.nan)
    for spelling, style in ((_YEAR_FIRST, "ISO8601"), (_MONTH_NAME, "mixed")):
        own = np.array([spelling.match(cell) is not None for cell in cells], bool)
        instants = pd.to_datetime(cells[own], format=style, errors="coerce", utc=True)
        mjd[own] = mjd_of_datetimes(instants.dt.tz_localize(None).to_numpy())
    return (mjd + late)[codes]
