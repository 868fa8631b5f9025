import astropy.units as u
import erfa
import numpy as np
import pytest
from astropy.coordinates import Angle
from astropy.table import Table
from astropy.time import Time
from hypothesis import given
from hypothesis import strategies as st

from tests.columns.headers import nights
from tests.oracles import image, same_partition

EVENING = 58106  # 2017-12-19
ARIZONA = -110.88
THREE_NIGHTS = np.repeat([0, 1, 2], 4)


def observe(folder, longitude, describe, hours=(19.5, 21.5, 25.0, 28.5)):
    """Three nights at these local hours. `describe` takes the MJD and the sidereal degrees."""
    for night in range(3):
        for i, hour in enumerate(hours):
            mjd = EVENING + night + hour / 24 - longitude / 360
            sidereal = (np.degrees(erfa.gmst82(2400000.5, mjd)) + longitude) % 360
            image(folder / f"{night}{i}.fits", **{"MJD-OBS": mjd} | describe(mjd, sidereal))
    return folder


def evenings(count=4):
    return [Time(EVENING + n, format="mjd").iso[:10] for n in range(3) for _ in range(count)]


def hms(degrees):
    return str(Angle(degrees * u.deg).to_string(u.hourangle, sep=":", precision=0))


def pointed(sidereal, **more):
    """At 30 deg west of the zenith of a site on the equator."""
    return {"RA": (sidereal - 30) % 360, "DEC": 0.0, "SITELAT": 0.0} | more


EVIDENCE = {
    "the Sun": lambda mjd, sidereal, site: {},
    "sidereal time": lambda mjd, sidereal, site: {"LST": hms(sidereal)},
    "sidereal seconds": lambda mjd, sidereal, site: {"ST": sidereal * 240},
    "hour angle": lambda mjd, sidereal, site: pointed(sidereal, HA="+02:00:00"),
    "altitude": lambda mjd, sidereal, site: pointed(sidereal, OBJCTALT=" 60.0"),
    "airmass": lambda mjd, sidereal, site: pointed(sidereal, AIRMASS=1.155),
    "another keyword": lambda mjd, sidereal, site: {"OBSGEO-L": site},
    "local time": lambda mjd, sidereal, site: {
        "DATE-LOC": Time(mjd + round(site / 15) / 24, format="mjd").isot
    },
}


@given(
    st.floats(45, 135),
    st.sampled_from([1, -1]),
    st.sampled_from([1, -1]),
    st.sampled_from(sorted(EVIDENCE)),
    st.sampled_from(["LONGITUD", "SITELONG", "OBS-LONG"]),
)
def test_the_nights_are_the_sites_whichever_sign_is_written(
    tmp_path_factory, size, side, sign, evidence, keyword
):
    site = size * side

    def describe(mjd, sidereal):
        return {keyword: sign * site} | EVIDENCE[evidence](mjd, sidereal, site)

    assert nights(observe(tmp_path_factory.mktemp("site"), site, describe)) == evenings()


@pytest.mark.parametrize("evidence", sorted(set(EVIDENCE) - {"the Sun"}))
@pytest.mark.parametrize("written", [ARIZONA, -ARIZONA])
def test_what_was_measured_beats_the_sun_and_a_comment(tmp_path, evidence, written):
    def describe(mjd, sidereal):
        return {"LONGITUD": (written, "degrees east")} | EVIDENCE[evidence](mjd, sidereal, ARIZONA)

    assert nights(observe(tmp_path, ARIZONA, describe, (13, 14, 15))) == evenings(3)


@pytest.mark.parametrize(
    "card",
    [
        ("110:52.8", "Longitude (degrees W)"),
        (110.88, "west longitude of observatory"),
        (-110.88, "degrees west"),
        (-110.88, "negative is west"),
        ("-110 52 48", "[deg +E WGS84]"),
        (249.12, "E"),
        ("110d52m48s W", ""),
    ],
)
def test_spellings_of_a_longitude(tmp_path, card):
    observe(tmp_path, ARIZONA, lambda *_: {"SITELONG": card, "IMAGETYP": "Bias"})
    assert nights(tmp_path) == evenings()


def test_afternoon_calibrations_and_radio_data_leave_the_sign_alone(tmp_path):
    observe(
        tmp_path / "a",
        ARIZONA,
        lambda *_: {"SITELONG": ARIZONA, "IMAGETYP": "Dark Frame"},
        (13, 14, 15),
    )
    assert nights(tmp_path / "a") == evenings(3)
    observe(tmp_path / "b", ARIZONA, lambda *_: {"SITELONG": ARIZONA}, np.arange(13, 36, 2.5))
    assert nights(tmp_path / "b") == evenings(10)


@pytest.mark.parametrize(
    "describe",
    [
        lambda mjd, sidereal: {"LONGITUD": (-ARIZONA, "east positive")},
        lambda mjd, sidereal: {"LONGITUD": (100.0, "east positive"), "LST": hms(sidereal - 40)},
    ],
)
def test_a_doubt_refuses_only_the_runs_that_need_nights(tmp_path, split, describe):
    def with_target(mjd, sidereal):
        return describe(mjd, sidereal) | {"OBJECT": f"{mjd}"}

    folder = observe(tmp_path / "in", ARIZONA, with_target)
    for rule in (["--period=night", "--balance"], ["--separate=night"], ["--test-from=2017-12-21"]):
        assert split(folder, *rule).refused("LONGITUD", "--longitude -1")
        run = split(folder, *rule, f"--longitude={ARIZONA}")
        assert run.assignments.groupby(THREE_NIGHTS).split.nunique().tolist() == [1, 1, 1]
    assert split(folder, "--id=OBJECT", "--balance", html=True).status == 0
    assert split(folder, "--test-from=2017-12-21T20:00:00").status == 0


def test_a_cut_at_a_date_is_at_the_true_noon_and_the_summary_says_why(tmp_path, split):
    folder = observe(
        tmp_path / "in", ARIZONA, lambda mjd, st: {"LONGITUD": -ARIZONA, "ST": hms(st)}
    )
    assert same_partition(
        split(folder, "--test-from=2017-12-21").assignments.split, THREE_NIGHTS == 2
    )
    run = split(folder, "--period=night", "--balance")
    assert "LONGITUD (west positive, by ST)" in run.report["columns"]["time"][0]


@pytest.mark.parametrize(
    "site", [{"SITELONG": "00 00 00", "SITELAT": "00 00 00"}, {"OBS-LONG": 70.8}]
)
def test_a_longitude_that_says_nothing_gives_no_nights(tmp_path, split, site):
    folder = observe(tmp_path / "in", ARIZONA, lambda *_: site | {"OBSTYPE": "zero"})
    assert split(folder, "--period=night").refused("--longitude")


def test_the_header_of_a_table(tmp_path, split):
    mjd = EVENING + THREE_NIGHTS + np.tile([19.5, 21.5, 25, 28.5], 3) / 24 - ARIZONA / 360
    for name, card in (("east", ARIZONA), ("west", (110.88, "deg W")), ("unsaid", 110.88)):
        Table({"mjd": mjd}, meta={"LONGITUD": card}).write(path := tmp_path / f"{name}.fits")
        run = split(path, "--period=night", "--balance")
        if name == "unsaid":
            assert run.refused("--longitude -110.88")
            assert split(path, "--test-from=58108.0").status == 0
        else:
            assert same_partition(run.assignments.group, THREE_NIGHTS)
