import datetime
import socket
from unittest import mock

import astropy.units as u
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from astropy.table import Column, Table
from astropy.time import Time
from hypothesis import given
from hypothesis import strategies as st

import astrosplit as asp
from astrosplit.columns.dataset import Dataset
from astrosplit.columns.time_names import time_field
from astrosplit.columns.times import TimeOptions, read_times

TIMES = Time(["2016-12-30T05:06:07.5", "2017-01-02T00:00:00", "2020-02-29T23:59:59"])


def read(table, name=None, missing=(), **options):
    data = Dataset(
        table if isinstance(table, list) else [table], lambda t: [time_field(t, name)], missing
    )
    part = data.parts[0]
    with mock.patch.object(socket, "socket", side_effect=AssertionError("no download, ever")):
        return read_times(data, part, time_field(part.table, name), TimeOptions(**options)).mjd(
            "It"
        )


def with_unit(values, unit, **meta):
    return Table([Column(values, "TIME", unit=u.UnrecognizedUnit(unit))], meta=meta)


SWIFT = {"MJDREFI": 51910, "MJDREFF": 7.4287037e-4, "TIMESYS": "TT"}
SPELLINGS = {
    "MJD": ({"MJD-OBS": TIMES.mjd}, {}),
    "JD by magnitude": ({"time": TIMES.jd}, {}),
    "JD in a column called mjd": ({"mjd": TIMES.jd}, {}),
    "scale in the name": ({"midpointMjdTai": TIMES.tai.mjd}, {}),
    "BJD": ({"bjd": TIMES.tdb.jd}, {}),
    "offset in the name": (
        {"HJD-2450000": TIMES.jd - 2450000, "x": [1] * 3},
        {"name": "HJD-2450000"},
    ),
    "BTJD by name": ({"btjd": TIMES.tdb.jd - 2457000}, {}),
    "BKJD by unit": (with_unit(TIMES.tdb.jd - 2454833, "BJD - 2454833"), {}),
    "BTJD by header": (with_unit(TIMES.tdb.jd - 2457000, "d", BJDREFI=2457000, TIMESYS="TDB"), {}),
    "mission seconds": (
        with_unit((TIMES.tt.mjd - 51910.00074287037) * 86400 - 5, "s", TIMEZERO=5.0, **SWIFT),
        {},
    ),
    "Gaia by option": ({"time": TIMES.tcb.jd - 2455197.5}, {"format": "gaia"}),
    "scale by option": ({"mjd": TIMES.tt.mjd}, {"scale": "TT"}),
    "Unix": ({"time": TIMES.unix}, {"format": "unix"}),
    "ISO": ({"date_obs": TIMES.isot}, {}),
    "ISO with spaces and Z": ({"date": [f" {t}Z " for t in TIMES.iso]}, {}),
    "ISO in TAI": (Table({"date": TIMES.tai.isot}, meta={"TIMESYS": "TAI"}), {}),
    "mixed zones": (
        {"date": ["2016-12-30T07:06:07.5+02:00", "2017-01-01T24:00:00", "2020/02/29 23:59:59 UTC"]},
        {},
    ),
    "words and dots": (
        {"date": ["30 Dec 2016 05:06:07.5", "02.01.2017", "Feb 29, 2020 23:59:59"]},
        {},
    ),
    "a pattern": (
        {"date": TIMES.strftime("%d/%m/%Y %H:%M:%S.%f")},
        {"format": "%d/%m/%Y %H:%M:%S.%f"},
    ),
    "datetime64": ({"time": TIMES.datetime64}, {}),
    "datetimes": ({"time": list(TIMES.datetime)}, {}),
    "pandas with a zone": (
        pd.DataFrame({"time": pd.to_datetime(TIMES.datetime64, utc=True).tz_convert("Asia/Tokyo")}),
        {},
    ),
    "Arrow": (pa.table({"time": TIMES.datetime64}), {}),
    "Time": (Table({"time": TIMES.tcb}), {}),
}


@pytest.mark.parametrize(("table", "options"), SPELLINGS.values(), ids=SPELLINGS)
def test_every_spelling_gives_astropys_instants(table, options):
    np.testing.assert_allclose(read(table, **options), TIMES.mjd, rtol=0, atol=0.005 / 86400)


def test_a_time_column_that_astropy_saved_in_fits(tmp_path):
    Table({"time": TIMES.tai}).write(tmp_path / "t.fits")
    np.testing.assert_allclose(read(tmp_path / "t.fits"), TIMES.mjd, rtol=0, atol=1e-9)


@given(
    st.lists(st.datetimes(datetime.datetime(1700, 1, 1), datetime.datetime(2250, 1, 1)), min_size=1)
)
def test_iso_text_equals_the_calendar(instants):
    days = [(t - datetime.datetime(1858, 11, 17)) / datetime.timedelta(1) for t in instants]
    np.testing.assert_allclose(
        read({"date": [t.isoformat() for t in instants]}), days, rtol=0, atol=1e-10
    )


def test_a_leap_second_stays_in_its_day_and_blanks_are_missing():
    mjd = read({"date": ["2016-12-31T23:59:60.5", "", "NaT", None, "?"]}, missing=["?"])
    assert 57753.9999 < mjd[0] < 57754
    assert np.isnan(mjd[1:]).all()
    assert np.isnan(read({"mjd": [-999, 60000, -9999]})).tolist() == [True, False, True]


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ({"time": [1400.0, 1500.0]}, "does not say what 'time' counts from"),
        ({"time": [58000.0, 59000.0]}, "does not say"),
        ({"hjd": [8296.9, 8300.1]}, "does not say"),
        ({"jd": [2459000.5, 0.0]}, "outside the years"),
        ({"mjd": [1.0, np.inf]}, "outside the years"),
        ({"mjd": ["58,296", "58,300"]}, "thousands"),
        ({"mjd": ["58,296.5"]}, "between thousands"),
        ({"mjd": ["58\u00a0296,5"]}, "between thousands"),
        ({"mjd": ["58296", "soon"]}, "no number"),
        ({"date": ["01/04/1999"]}, "day and month"),
        ({"date": ["2023-02-30"]}, "no date"),
        ({"mjd_g": [1], "mjd_r": [1]}, "any of mjd_g, mjd_r"),
        ({"ref_epoch": [2016.0]}, "usual name for a time"),
    ],
)
def test_nothing_is_guessed(table, cause):
    with pytest.raises(asp.AstrosplitError, match=cause):
        read(table)


@pytest.mark.parametrize("mark", [-1, -9, -99.9, -777, -999.99, -8888, -9999, -99999])
def test_a_placeholder_is_missing_whatever_stands_beside_it(mark):
    for name, time in (("mjd", 60000.5), ("jd", 2460001.0), ("date", "2023-02-25T12:00")):
        for cells in ([time, mark], [mark] * 1001 + [time], [mark]):
            column = list(map(str, cells)) if name == "date" else np.array(cells, np.float32)
            expected = [np.nan if cell == mark else 60000.5 for cell in cells]
            np.testing.assert_array_equal(read({name: column}), expected)


def test_other_negative_times_are_times():
    assert read({"mjd": [-778.0, -9.5, 0.0]}).tolist() == [-778, -9.5, 0]
    assert not np.isnan(read({"btjd": [-9.0, -1.0]})).any()


def test_a_date_with_a_decimal_day():
    found = read(
        {"date": ["1983 10 08.40478", "2016-02-02.1500246", "2016 02 03", "2016-02-03T06:00"]}
    )
    np.testing.assert_allclose(
        found, [45615.40478, 57420.1500246, 57421, 57421.25], rtol=0, atol=1e-9
    )
