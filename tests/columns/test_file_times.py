import astropy.units as u
import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table
from astropy.time import Time
from hypothesis import given
from hypothesis import strategies as st

import astrosplit as asp
from astrosplit.columns.header_keywords import built_in_keywords
from astrosplit.columns.observations import HeaderOptions, Observations
from astrosplit.io.headers import FitsFile
from tests.columns.headers import extension, spans
from tests.oracles import image

START, END = Time("2020-01-02T23:30:15"), Time("2020-01-03T00:30:15")
MIDDLE, HOUR = START + 30 * u.min, {"EXPTIME": 3600}
DAY = {"DATE-OBS": "2020-01-02"}
CHANDRA = {"MJDREF": 50814.0, "TIMESYS": "TT", "EXPTIME": 3.2}


def local(time, hours):
    return (time + hours * u.h).isot


def seconds(time, since):
    return (time.mjd - since) * 86400


ONE_HOUR = {
    "an hour apart": DAY | {"UT-TIME": "23:30:15", "UT-END": "00:30:15"},
    "decimal hours": DAY | HOUR | {"UTSTART": 23 + 30.25 / 60},
    "seconds of the day": DAY | HOUR | {"UTC": 84615.0},
    "hhmmss": {"UTDATE": 20200102, "UT": "233015"} | HOUR,
    "a date at midnight": {"DATE-OBS": "2020-01-02T00:00:00", "TIME-OBS": "23:30:15"} | HOUR,
    "UT beside a local hour": DAY | HOUR | {"TIME-OBS": "16:30:15", "UT": "23:30:15"},
    "a whole MJD": DAY | HOUR | {"UT": "23:30:15", "MJD-OBS": 58850.0},
    "an impossible MJD": DAY | HOUR | {"UT": "23:30:15", "MJD-OBS": 2965661.58},
    "placeholders": HOUR
    | {
        "EXPSTART": -999.0,
        "MJD-OBS": 0.0,
        "DATE-BEG": "1970-01-01T00:00:07",
        "DATE-OBS": START.isot,
    },
    "a rounded MJD": HOUR | {"MJD-OBS": round(START.mjd, 3), "DATE-OBS": START.isot},
    "a JD as the MJD": HOUR | {"MJD-OBS": START.jd},
    "Unix time": {"EXPSTART": START.unix, "EXPEND": END.unix},
    "a zone": {"DATE-OBS": "2020-01-02T16:30:15-0700", "DATE-END": "2020-01-02T17:30:15-07:00"},
    "a short year": HOUR | {"OBSDATIM": "200102T233015Z"},
    "a month's name": HOUR | {"DATE-OBS": "02-Jan-2020", "UT": "23:30:15"},
    "the middle": HOUR | {"MJD-OBS": (MIDDLE.mjd, "at mid-exposure")},
    "the middle, unsaid": HOUR | {"MJD-OBS": MIDDLE.mjd, "DATE-OBS": START.isot},
    "minutes": {"DATE-OBS": START.isot, "EXPOSURE": (60, "Exposure time minutes")},
    "a date of the evening": HOUR
    | {"MJD-OBS": START.mjd, "DATE-OBS": "2020-01-01", "UT": "23:30:15"},
    "a local date beside an MJD": {
        "MJD-OBS": START.mjd,
        "DATE-OBS": local(START, 5.5),
        "DATE-END": local(END, 5.5),
    },
    "local ends round a middle": {
        "DATE-OBS": (MIDDLE.isot, "median UTC"),
        "DATE-BEG": (local(START, 8), "start local time"),
        "DATE-END": (local(END, 8), "end local time"),
    },
    "a local date as well": HOUR | {"DATE-OBS": START.isot, "DATE-LOC": local(START, -7)},
    "mission time": CHANDRA | {"MJD_OBS": START.tt.mjd, "TSTOP": seconds(END.tt, 50814)},
    "TAI": {"TAI-BEG": seconds(START.tai, 0), "TAI-END": seconds(END.tai, 0), "MJD": 58851},
    "an end before the start": HOUR | {"MJD-OBS": START.mjd, "EXPEND": 50000.5},
}


@pytest.mark.parametrize("keywords", ONE_HOUR.values(), ids=ONE_HOUR)
def test_every_way_to_write_one_hour(tmp_path, keywords):
    found = np.ravel(spans(image(tmp_path / "a.fits", **keywords)))
    np.testing.assert_allclose(found, [START.mjd, END.mjd], rtol=0, atol=0.01 / 86400)


@given(
    st.lists(
        st.tuples(st.floats(50000.01, 60000), st.integers(0, 9000), st.integers(0, 2)),
        min_size=1,
        max_size=5,
    )
)
def test_a_file_lasts_from_its_first_exposure_to_its_last(tmp_path_factory, exposures):
    starts = Time([int(mjd) + 0.1234567 for mjd, _, _ in exposures], format="mjd")
    ends, hdus = starts + [length for _, length, _ in exposures] * u.s, []
    for start, end, (_, length, style) in zip(starts, ends, exposures, strict=True):
        keywords = [
            {"DATE-OBS": start.isot, "EXPTIME": length},
            {"MJD-BEG": start.tai.mjd, "MJD-END": end.tai.mjd, "TIMESYS": "TAI"},
            {"TAI-BEG": seconds(start.tai, 0), "TAI-END": seconds(end.tai, 0)},
        ]
        hdus.append(extension(**keywords[style]))
    found = np.ravel(
        spans(image(tmp_path_factory.mktemp("span") / "a.fits", None, hdus, MJD=55000))
    )
    np.testing.assert_allclose(found, [starts.min().mjd, ends.max().mjd], rtol=0, atol=1.1 / 86400)


def test_a_coadd_spans_the_days_that_it_lists(tmp_path):
    path = image(tmp_path / "a.fits", TAI=52762.04 * 86400, EXPTIME=3600, MJDLIST="52759 52762")
    assert np.ravel(spans(path)).tolist() == [52759, 52763]


@pytest.mark.parametrize(
    ("keywords", "words", "flag"),
    [
        (
            {"MJD-OBS": START.mjd + 3.2, "DATE-OBS": START.isot},
            "but DATE-OBS gives 2020-01-02T23:30:15",
            "DATE-OBS",
        ),
        ({"MJD-OBS": START.mjd + 0.5, "DATE-OBS": START.isot}, "MJD-OBS gives", "DATE-OBS"),
        ({"MJD-OBS": START.mjd, "DATE-OBS": "2019-01-02"}, "DATE-OBS gives 2019-01-02", "MJD-OBS"),
        ({"DATE-BEG": local(START, 8), "DATE-OBS": START.isot}, "DATE-BEG gives", "DATE-OBS"),
        ({"DATE-OBS": (START.isot, "local time")}, "is a local time", "DATE-OBS"),
    ],
)
def test_a_contradiction_refuses_only_the_runs_that_use_the_time(
    tmp_path, split, audit, keywords, words, flag
):
    site = {"DEC": 5.0, "LONGITUD": -70.7}
    for i in range(6):
        time = Time(59000.2 + i, format="mjd")
        image(
            tmp_path / f"in/{i}.fits",
            RA=10.0 + i,
            **site,
            **{"MJD-OBS": time.mjd, "DATE-OBS": time.isot},
        )
    odd = image(tmp_path / "in/odd.fits", RA=30.0, **site, **keywords)
    for rule in (["--future"], ["--period=night", "--balance"]):
        assert split(odd.parent, *rule).refused("odd.fits", words, f"--time {flag}")
        assert "excluded" not in set(split(odd.parent, *rule, "--time", flag).assignments.split)
    run = split(odd.parent, "--radius=1arcsec", "--balance", html=True)
    assert any(words in line for line in run.report["not_checked"])
    assert audit("--train", odd, "--test", odd.with_name("0.fits")).status == 0


def test_the_summary_names_the_keywords(tmp_path, split):
    image(tmp_path / "in/a.fits", **DAY, UT="23:30:15", EXPTIME=5)
    image(tmp_path / "in/b.fits", MJD=60000.25, MJDEND=60000.5)
    (words,) = split(tmp_path / "in", "--future", "--test=0.5").report["columns"]["time"]
    assert words.endswith("from DATE-OBS + UT or MJD, to end_mjd from EXPTIME or MJDEND")


def test_catalogues_that_only_a_date_orders_stay_whole(tmp_path):
    for i in range(4):
        meta = {"DATE-OBS": f"2020-01-0{i + 1}", "UT": "03:00:00"}
        Table({"ra": [1.0, 2.0], "dec": [3.0, 4.0]}, meta=meta).write(tmp_path / f"{i}.fits")
    assert asp.split(tmp_path, asp.Cut(test_from="2020-01-04T02:00")).test == [tmp_path / "3.fits"]


JUNK = [
    True,
    0,
    -999,
    1e300,
    2**70,
    12.5,
    58000.5,
    20200102,
    "",
    "INDEF",
    "NaN",
    "99/99/99",
    "1:2:3",
]
JUNK += ["2020-01-02", "2020-13-45T25:00", "0001-01-01T00:00:00+14:00", "RA---TAN", "1 2 3 4", "TT"]
KNOWN = {
    k for section in built_in_keywords() for own in section.values() for k in own if type(k) is str
}
KNOWN |= {
    "RA",
    "DEC",
    "MJDREF",
    "TIMESYS",
    "OBSGEO-X",
    "CRPIX1",
    "CD1_1",
    "CRVAL2",
    "PV1_1",
    "A_ORDER",
}


@given(
    st.dictionaries(
        st.sampled_from(sorted(k for k in KNOWN if len(k) < 9)), st.sampled_from(JUNK), min_size=20
    )
)
def test_any_values_give_a_reading_or_a_refusal(tmp_path_factory, junk):
    wcs = {"CTYPE1": "RA---TAN", "CTYPE2": "DEC--TAN", "CRPIX1": 1, "CD1_1": 1e-4, "CD2_2": 1e-4}
    sound = wcs | {"CRVAL1": 3.0, "CRVAL2": 4.0, "DATE-OBS": START.isot, "LONGITUD": -70.7}
    path = image(tmp_path_factory.mktemp("junk") / "a.fits", **sound | junk)
    table = Observations([FitsFile(path)], HeaderOptions())
    names = [field.name for field in table.fields if table.is_scalar(field.name)]
    found = {name: own.values for name, own in table.read(names, None).items()}
    assert "start_mjd" not in found or found["start_mjd"][0] <= found["end_mjd"][0]
    assert "pointing_dec" not in found or not abs(found["pointing_dec"][0]) > 90


def test_a_header_does_not_date_rows_that_have_better_times(tmp_path):
    meta = {"DATE-OBS": "2020-01-02T03:00:00"}
    tables = Table({"gain": [1.0]}, meta=meta), Table({"mjd": [58850.2, 58851.2]}, meta=meta)
    path = image(tmp_path / "a.fits", None, list(map(fits.table_to_hdu, tables)))
    assert len(asp.split(path, asp.Cut(test_from=58851)).labels) == 2
    survey = Table({"x": [1, 2]}, meta=meta | {"DATE-END": "2024-01-01T00:00:00"})
    with pytest.raises(asp.ColumnError, match="usual name for a time"):
        asp.split(survey, asp.Cut(test_from="2022-01-01"))
