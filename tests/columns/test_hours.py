import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from astropy.table import Table
from astropy.time import Time

import astrosplit as asp
from tests.columns.test_times import read
from tests.oracles import same_partition

# Ten nights in Chile, each from before midnight UTC to after it.
NIGHTS = np.repeat(np.arange(10), 4)
TIMES = Time(60000 + NIGHTS + np.tile([23, 23.5, 25, 32.25], 10) / 24, format="mjd")
DATES, HOURS = ([text[part] for text in TIMES.isot] for part in (slice(10), slice(11, None)))
LOGS = {
    "TIME-OBS": {"DATE-OBS": DATES, "TIME-OBS": HOURS},
    "UT": {"Date": DATES, "ut": HOURS},
    "UTC": {"date": DATES, "UTC": [f"{hour[:5]}Z" for hour in HOURS]},
    "time": {"obs_date": DATES, "time": HOURS},
    "decimal hours": {"UT date": DATES, "UT": TIMES.mjd % 1 * 24},
    "numbered days": {"dateobs": [int(d.replace("-", "")) for d in DATES], "UTSTART": HOURS},
    "a local hour too": {"DATE-OBS": DATES, "TIME-OBS": ["12:00:00"] * 40, "UT": HOURS},
    "whole dates too": {"DATE-OBS": [*TIMES.isot[:9], *DATES[9:]], "UT": HOURS},
    "a whole date as the hour": {"date": DATES, "utc": TIMES.isot},
}


@pytest.mark.parametrize("log", LOGS.values(), ids=LOGS)
@pytest.mark.parametrize("suffix", ["csv", "fits", "parquet"])
def test_a_date_is_read_with_its_hour(tmp_path, log, suffix):
    path = tmp_path / f"log.{suffix}"
    pd.DataFrame(log).to_parquet(path) if suffix == "parquet" else Table(log).write(path)
    np.testing.assert_allclose(read(path), TIMES.mjd, rtol=0, atol=1e-8)


def test_nights_stay_whole_also_in_partitions(csv, split):
    run = split(csv(LOGS["UT"]), "--period=night", "--longitude=-70.7", "--test=0.4")
    assert same_partition(run.assignments.group, NIGHTS)
    assert "Date + ut" in run.report["columns"]["time"][0]
    frame = dd.from_pandas(pd.DataFrame(LOGS["UT"]), npartitions=3)
    result = asp.split(frame, asp.Periods("night", longitude=-70.7), test=0.4)
    assert (
        result.test.compute().index.tolist()
        == np.flatnonzero(run.assignments.split == "test").tolist()
    )
    assert split(csv(LOGS["UT"]), "--period=night").refused("--longitude")


@pytest.mark.parametrize("name", [None, "DATE-OBS"])
def test_the_date_and_hour_in_a_tables_header(tmp_path, name):
    meta = {"DATE-OBS": DATES[0], "TIME-OBS": HOURS[0], "DATE": "2030-01-01"}
    Table({"x": [1, 2]}, meta=meta).write(tmp_path / "a.fits")
    for table in (tmp_path / "a.fits", Table({"x": [1, 2]}, meta=meta)):
        np.testing.assert_allclose(read(table, name), TIMES.mjd[0], rtol=0, atol=1e-8)


def test_a_missing_hour_is_a_missing_time_and_a_wrong_one_is_refused():
    assert np.isnan(read({"date": DATES[:3], "UT": ["23:00", "", "-999"]})).tolist() == [
        False,
        True,
        True,
    ]
    with pytest.raises(asp.DataError, match="no time of day"):
        read({"date": DATES[:2], "UT": ["23:00", "late"]})


@pytest.mark.parametrize(
    ("table", "name"),
    [
        ({"night": DATES, "UT": HOURS}, "night"),
        ({"date": DATES, "time": [30.0] * 40}, "date"),
        ({"date": DATES, "UT": [""] * 40}, None),
        (Table({"date": DATES}, meta={"TIME-OBS": "03:00:00"}), None),
    ],
)
def test_what_is_no_hour_of_that_date(table, name):
    assert (read(table, name) == np.floor(TIMES.mjd)).all()
