import datetime

import astropy.units as u
import numpy as np
import pytest
from astropy.coordinates import EarthLocation
from astropy.table import Table
from hypothesis import given
from hypothesis import strategies as st

import astrosplit as asp
from tests.oracles import labels, same_partition, side

KEYS = {
    "night": lambda day: f"night:{day}",
    "week": lambda day: f"week:{day - datetime.timedelta(day.weekday())}",
    "month": lambda day: f"month:{day:%Y-%m}",
    "year": lambda day: f"year:{day.year}",
    "30d": lambda day: f"2592000s:{(day - datetime.date(1858, 11, 17)).days // 30}",
}


@given(st.integers(0, 2**32), st.floats(-180, 180), st.sampled_from(list(KEYS)))
def test_a_period_is_keyed_by_the_date_of_its_local_noon(seed, longitude, length):
    mjd = np.random.default_rng(seed).uniform(-5000, 62000, 400)
    start = datetime.datetime(1858, 11, 17)
    evenings = [(start + datetime.timedelta(t, hours=longitude / 15 - 12)).date() for t in mjd]
    keys = list(map(KEYS[length], evenings))
    result = asp.split({"mjd": [*mjd, np.nan]}, asp.Periods(length, longitude=longitude))
    assert labels(result) == [*map(side, keys), "excluded"]
    assert same_partition(result.groups[:-1], keys)


@pytest.mark.parametrize(
    "longitude", [20.81, "20.81E", -339.19 * u.deg, EarthLocation(20.81 * u.deg, -32 * u.deg), 0]
)
def test_midnight_does_not_cut_a_night(longitude):
    table = {"mjd": [60000.95, 60001.05, 60001.95, 60002.05]}
    result = asp.split(table, asp.Periods("night", longitude=longitude), balance=True)
    assert same_partition(result.groups, list("aabb"))


@pytest.mark.parametrize(
    "table",
    [
        Table({"mjd": [60000.4, 60000.6, 60001.4, 60001.6]}, meta={"LONGITUD": 149.07}),
        {"mjd": [60000.4, 60000.6, 60001.4, 60001.6], "night": [20230225] * 2 + [20230226] * 2},
        {"date": ["2023-02-25"] * 2 + ["2023-02-26"] * 2},
    ],
)
def test_a_stated_site_or_night_needs_no_longitude(table):
    result = asp.split(table, asp.Periods("night"), test=0.5, balance=True)
    given = asp.Periods("night", longitude=149.07)
    assert same_partition(result.groups, list("aabb"))
    assert labels(result) == labels(asp.split(table, given, test=0.5, balance=True))


def test_equal_lengths_are_one_rule_and_months_need_no_longitude():
    table = {"mjd": np.arange(59000, 62000, 0.37)}
    found = [labels(asp.split(table, asp.Periods(n))) for n in ("2d", "48 hours", 2880 * u.min)]
    assert found[0] == found[1] == found[2]
    edges = {
        "date": ["2023-01-31T23:59:59", "2023-02-01T00:00:00", "2023-02-28T12:00:00", "2023-01-01"]
    }
    assert same_partition(
        asp.split(edges, asp.Periods("months"), balance=True).groups, list("abba")
    )
