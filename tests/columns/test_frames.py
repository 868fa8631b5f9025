"""Positions in other frames, in parts and in SkyCoords give the groups of plain RA and Dec."""

import astropy.units as u
import numpy as np
import pytest
from astropy.coordinates import FK5, SkyCoord
from astropy.table import Table

import astrosplit as asp
from tests.oracles import same_partition

pytestmark = pytest.mark.filterwarnings("ignore")

rng = np.random.default_rng(0)
SKY = SkyCoord(rng.uniform(0, 360, 40), [-0.5, 0.5, -0.001, *rng.uniform(-89, 89, 37)], unit="deg")
PLAIN = {"ra": SKY.ra.deg, "dec": SKY.dec.deg}


def pairs_up(other, radius="0.1arcsec", **options):
    result = asp.split([PLAIN, other], asp.Sources(radius=radius, **options))
    return same_partition(result.groups, [*range(40)] * 2)


def degrees(frame, names):
    sphere = SKY.transform_to(frame).spherical
    return dict(zip(names.split(), (sphere.lon.deg, sphere.lat.deg), strict=True))


@pytest.mark.parametrize(
    ("frame", "names"),
    [
        ("galactic", "l b"),
        ("galactic", "GLON GLAT"),
        ("galactic", "gal_lon gal_lat"),
        ("galactic", "LII BII"),
        ("fk4", "RAB1950 DEB1950"),
        ("fk4", "ra_1950 dec_1950"),
        ("icrs", "crval1 crval2"),
    ],
)
def test_names_give_the_frame(frame, names):
    assert pairs_up(degrees(frame, names))


def test_a_galactic_longitude_in_sexagesimal_is_in_degrees():
    axes = {"glon": SKY.galactic.l, "glat": SKY.galactic.b}
    assert pairs_up({name: angle.to_string(sep=":") for name, angle in axes.items()})


def test_a_header_gives_an_old_equinox():
    assert pairs_up(Table(degrees("fk4", "ra dec"), meta={"EQUINOX": 1950.0}))
    assert pairs_up(Table(degrees("icrs", "RAJ2000 DEJ2000"), meta={"EQUINOX": 1950.0}))


@pytest.mark.parametrize(
    ("frame", "name"),
    [
        ("galactic", "Galactic"),
        ("barycentricmeanecliptic", "ecliptic"),
        (FK5(equinox="J1975"), "fk5 1975"),
    ],
)
def test_a_frame_that_is_given(frame, name):
    rule = asp.Sources(radius="1arcsec", ra="x", dec="y", frame=name)
    expected = asp.split(PLAIN, asp.Sources(radius="1arcsec")).labels
    assert list(asp.split(degrees(frame, "x y"), rule).labels) == list(expected)


def test_galactic_columns_are_a_last_resort():
    coarse = {name: values.round(1) for name, values in degrees("galactic", "glon glat").items()}
    assert pairs_up(coarse | PLAIN)
    with pytest.raises(asp.ColumnError, match="my_ra, my_dec; glon, glat"):
        pairs_up(coarse | degrees("icrs", "my_ra my_dec"))
    with pytest.raises(asp.ColumnError, match="usual name"):
        pairs_up({"L": [1.0], "B": [12.0]})
    with pytest.raises(asp.RequestError, match="altaz"):
        asp.Sources(radius="1arcsec", frame="altaz")


@pytest.mark.parametrize("frame", ["icrs", "galactic", "fk4", FK5(equinox="J1975")], ids=str)
@pytest.mark.parametrize("name", [None, "a.ecsv", "a.fits", "a.h5", "a.parquet"])
def test_a_skycoord_column_in_memory_or_saved(tmp_path, frame, name):
    table = Table({"x": range(40), "where": SKY.transform_to(frame)})
    if name:
        table.write(
            tmp_path / name, **({"path": "t", "serialize_meta": True} if "h5" in name else {})
        )
    assert pairs_up(tmp_path / name if name else table)


def test_a_skycoord_comes_back_and_is_written(tmp_path):
    result = asp.split({"sky": SKY, "x": np.arange(40)}, asp.Sources(radius=1 * u.arcsec))
    assert (result.test["sky"].ra == SKY.ra[result.test["x"]]).all()
    result.write(tmp_path / "out", html=False)
    assert list(asp.load(tmp_path / "out").test["sky.ra"]) == list(result.test["sky"].ra.deg)


def parts():
    sign, d, m, s = SKY.dec.signed_dms
    return dict(zip(["RAh", "RAm", "RAs"], SKY.ra.hms, strict=True)), sign, d, {"DEm": m, "DEs": s}


@pytest.mark.parametrize(
    "spelt",
    [
        lambda sign, d: {"DE-": np.where(sign < 0, "-", "+"), "DEd": d.astype(int)},
        lambda sign, d: {"DE-": np.where(sign < 0, "-", ""), "DEd": d},
        lambda sign, d: {"dec_sign": sign, "DEd": d},
        lambda sign, d: {"DEd": [f"{own:+03.0f}" for own in np.copysign(d, sign)]},
        lambda sign, d: {"DEd": np.copysign(d, sign)},
    ],
)
def test_parts_keep_the_sign_of_minus_zero(spelt):
    ra, sign, d, rest = parts()
    assert pairs_up(ra | spelt(sign, d) | rest)


def test_parts_may_be_named_and_a_lost_sign_is_refused():
    ra, sign, d, rest = parts()
    named = dict(zip("abcdefg", [*ra.values(), sign, d, *rest.values()], strict=True))
    rule = asp.Sources(radius="1arcsec", ra="a+b+c", dec="d+e+f+g")
    assert list(asp.split(named, rule).labels) == list(
        asp.split(PLAIN, asp.Sources(radius="1arcsec")).labels
    )
    with pytest.raises(asp.DataError, match="may have been -00"):
        pairs_up(ra | {"DEd": (sign * d).astype(int)} | rest)
    with pytest.raises(asp.DataError, match="no number from 0 to 60"):
        pairs_up(ra | {"DEd": d} | rest | {"DEm": d + 60})


@pytest.mark.parametrize("name", ["DE_", "DE.", "DE", "sign"])
def test_other_names_of_the_sign(name):
    ra, sign, d, rest = parts()
    assert pairs_up(ra | {name: np.where(sign < 0, "-", "+"), "DEd": d} | rest)


def test_an_equinox_in_brackets_or_in_a_lone_coosys(tmp_path):
    old = degrees("fk4", "ra dec")
    assert pairs_up({"RA (B1950)": old["ra"], "Dec (B1950)": old["dec"]})
    Table(old).write(path := tmp_path / "a.vot", format="votable")
    path.write_text(
        path.read_text().replace(
            "<TABLE>", '<COOSYS ID="c" system="eq_FK4" equinox="B1950"/><TABLE>'
        )
    )
    assert pairs_up(path)


def test_a_frame_goes_with_the_columns_that_are_named(tmp_path):
    assert pairs_up(degrees("galactic", "x y"), ra="x", dec="y", frame="galactic")
    Table({"sky": SKY.barycentricmeanecliptic}).write(tmp_path / "a.ecsv")
    assert pairs_up(tmp_path / "a.ecsv", ra="sky.lon", dec="sky.lat")


def test_l_and_b_do_not_check_ids():
    assert (
        len(
            asp.split(
                {"id": range(30), "l": [500.0] * 30, "b": [1.0] * 30}, asp.Sources("id")
            ).labels
        )
        == 30
    )
