import warnings

import numpy as np
import pytest
from astropy.coordinates import FK4, FK5, SkyCoord
from astropy.io import fits
from astropy.table import Table
from astropy.wcs import WCS
from hypothesis import given
from hypothesis import strategies as st

import astrosplit as asp
from tests.columns.headers import extension, positions
from tests.oracles import image, same_partition

STAR = SkyCoord(150.25, -0.5, unit="deg")
B1950, OF_DATE = STAR.transform_to(FK4()), STAR.transform_to(FK5(equinox="J2014.7"))
AT_STAR = {"RA": 150.25, "DEC": -0.5}


def plane(x=5.5, y=5.5, **more):
    """A WCS of 1 arcsec a pixel, with the star at this pixel."""
    axes = {"CTYPE1": "RA---TAN", "CTYPE2": "DEC--TAN", "CRVAL1": 150.25, "CRVAL2": -0.5}
    return axes | {"CRPIX1": x, "CRPIX2": y, "CDELT1": -1 / 3600, "CDELT2": 1 / 3600} | more


def astropys_centre(path):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        header = fits.getheader(path)
        centre = [(header[f"NAXIS{i}"] - 1) / 2 for i in (1, 2)]
        return WCS(header).pixel_to_world(*centre).icrs


@given(
    st.integers(0, 2**32),
    st.sampled_from(["TAN", "TAN-SIP", "TPV", "SIN", "ZEA", "STG"]),
    st.sampled_from(["CD", "PC", "PC00", "CROTA"]),
    st.sampled_from(["plain", "plain", "B1950", "J1975", "galactic", "swapped", "pole"]),
)
def test_the_centre_of_a_cutout_equals_astropys(tmp_path_factory, seed, projection, matrix, kind):
    rng = np.random.default_rng(seed)
    matrix = "CD" if projection == "TPV" else matrix  # wcslib leaves CDELT out of the polynomial
    axes = {"galactic": ("GLON-", "GLAT-"), "swapped": ("DEC--", "RA---")}.get(
        kind, ("RA---", "DEC--")
    )
    header = {f"CTYPE{i + 1}": axis + projection for i, axis in enumerate(axes)}
    header |= {
        "CRVAL1": rng.uniform(0, 89),
        "CRVAL2": 90.0 if kind == "pole" else rng.uniform(-89, 89),
    }
    header |= dict(zip(("CRPIX1", "CRPIX2"), rng.uniform(-9000, 9000, 2), strict=True))
    header |= {"B1950": {"EQUINOX": 1950.0}, "J1975": {"RADESYS": "FK5", "EQUINOX": 1975.0}}.get(
        kind, {}
    )
    terms = np.array([[1, 0.3], [-0.4, 1]]) + rng.uniform(-0.2, 0.2, (2, 2))
    style = {"CD": "CD{}_{}", "PC": "PC{}_{}", "PC00": "PC00{}00{}"}.get(matrix)
    for (i, j), term in np.ndenumerate(terms * (1e-4 if matrix == "CD" else 1)) if style else ():
        header[style.format(i + 1, j + 1)] = term
    header |= {} if matrix == "CD" else {"CDELT1": -1e-4, "CDELT2": 2e-4}
    header |= {} if style else {"CROTA2": rng.uniform(0, 360)}
    if projection == "TAN-SIP":
        header |= {"A_ORDER": 3, "B_ORDER": 3}
        for p, q in ((2, 0), (1, 1), (0, 3), (2, 1)):
            header |= {f"{a}_{p}_{q}": rng.normal() * 10 / 9000 ** (p + q) for a in "AB"}
    if projection == "TPV":
        header |= {f"PV{i}_{n}": (n == 1) + rng.normal(0, 1e-3) for i in (1, 2) for n in range(40)}
    pixels = np.zeros(rng.integers(1, 30, 2), "u1")
    path = image(tmp_path_factory.mktemp("cutout") / "a.fits", pixels, **header)
    assert positions(path).separation(astropys_centre(path)).arcsec < 0.05


SHOWING_THE_STAR = {
    "a fibre": {"RA": 151.0, "DEC": 0.1, "PLUG_RA": 150.25, "PLUG_DEC": -0.5},
    "blanks": {"RA": " 10:01:00.0", "DEC": " -00 30 00"},
    "letters": {"OBJCTRA": "10h01m00s", "OBJCTDEC": "-0d30m00s"},
    "sexagesimal degrees": {"RA": "150:15:00", "DEC": "-00:30:00"},
    "hours, by the comment": {"TELRA": (150.25 / 15, "[h] telescope"), "TELDEC": -0.5},
    "hours, by another pair": {
        "RA": 150.25 / 15,
        "DEC": -0.5,
        "OBJCTRA": "10 01 02",
        "OBJCTDEC": "-00 30 00",
    },
    "radians": {"RA": (STAR.ra.rad, "radians"), "DEC": STAR.dec.rad},
    "B1950": {"RA": B1950.ra.deg, "DEC": B1950.dec.deg, "EQUINOX": 1950.0},
    "B1950 as EPOCH": {"RA": B1950.ra.deg, "DEC": B1950.dec.deg, "EPOCH": "B1950"},
    "FK4 alone": {"RA": B1950.ra.deg, "DEC": B1950.dec.deg, "RADECSYS": "FK4"},
    "of date": {"RA": OF_DATE.ra.deg, "DEC": OF_DATE.dec.deg, "EQUINOX": 2014.7},
    "its own equinox": {
        "OBJRA": OF_DATE.ra.deg,
        "OBJDEC": OF_DATE.dec.deg,
        "OBJEPOCH": 2014.7,
        "EQUINOX": 2000,
    },
    "J2000 by the comment": {"RA": (150.25, "(J2000)"), "DEC": -0.5, "EQUINOX": 1950.0},
    "the epoch of a plate": AT_STAR | {"EPOCH": (1976.2, "Epoch of plate")},
    "an equinox of zero": AT_STAR | {"EQUINOX": 0.0},
    "placeholders first": AT_STAR
    | {"RA_TARG": 0.0, "DEC_TARG": 0.0, "RA_OBJ": -999, "DEC_OBJ": -999},
    "a target off the centre": AT_STAR | plane(1, 10),
    "a target just outside": {"RA": 150.25, "DEC": -0.5 + 5.2 / 3600} | plane(),
    "a target at the antipode": {"RA": 330.25, "DEC": 0.5} | plane(),
    "the centre of the tile": {"RA_CENT": 150.2505, "DEC_CENT": -0.5} | plane(),
    "a B1950 target inside": {"RA": (B1950.ra.deg, "B1950"), "DEC": B1950.dec.deg} | plane(2, 2),
    "an empty WCS": AT_STAR | plane(CRVAL1=0.0, CRVAL2=0.0),
    "a broken WCS": AT_STAR | plane(500, CDELT2="INDEF"),
    "a WCS with no scale": {k: v for k, v in plane(500).items() if "CDELT" not in k},
}


@pytest.mark.parametrize("keywords", SHOWING_THE_STAR.values(), ids=SHOWING_THE_STAR)
def test_every_way_to_show_one_star(tmp_path, keywords):
    assert positions(image(tmp_path / "a.fits", **keywords)).separation(STAR).arcsec < 0.05


def test_a_small_ra_stays_in_degrees(tmp_path):
    keywords = {
        "RA": (10.5, "hh:mm:ss as degrees"),
        "DEC": 41.0,
        "OBJCTRA": "00 42 00",
        "OBJCTDEC": "41 00 00",
    }
    assert positions(image(tmp_path / "a.fits", **keywords)).ra.deg == 10.5


def test_a_mosaic_keeps_a_target_between_its_chips_and_else_has_their_middle(tmp_path):
    def save(name, **keywords):
        chips = [extension(np.ones((10, 10)), **plane(x)) for x in (13.5, -2.5)]
        return image(tmp_path / name, np.zeros(0), chips, **keywords)

    between = SkyCoord(150.25, -0.5 + 3 / 3600, unit="deg")
    assert (
        positions(save("a.fits", RA=150.25, DEC=between.dec.deg)).separation(between).arcsec < 1e-6
    )
    assert positions(save("b.fits", RA=10.0, DEC=10.0)).separation(STAR).arcsec < 1e-6


def test_the_aperture_of_a_light_curve_does_not_move_it(tmp_path):
    parts = [fits.table_to_hdu(Table({"flux": [1.0]})), extension(np.ones((3, 3)), **plane(900))]
    path = image(tmp_path / "a.fits", np.zeros(0), parts, RA_OBJ=150.25, DEC_OBJ=-0.5)
    assert positions(path).separation(STAR).arcsec < 1e-6


def test_the_users_frame_unit_and_keywords_go_before_the_headers(tmp_path):
    old = {"RA": B1950.ra.deg, "DEC": B1950.dec.deg, "EQUINOX": 1950.0}
    path = image(tmp_path / "a.fits", MYRA=B1950.ra.hour, MYDEC=B1950.dec.deg, **old)
    for options in (
        {"frame": "fk4 B1950"},
        {"ra": "ra", "dec": "dec"},
        {"ra": "MYRA", "dec": "MYDEC", "unit": "h"},
    ):
        assert positions(path, **options).separation(STAR).arcsec < 0.05
    assert positions(path, frame="icrs").ra.deg == pytest.approx(B1950.ra.deg)


def test_an_impossible_position_is_refused_and_a_placeholder_is_missing(tmp_path):
    image(tmp_path / "a.fits", RA=-999.0, DEC=-999.0)
    image(tmp_path / "b.fits", **AT_STAR)
    assert np.isnan(positions(tmp_path).dec.deg).tolist() == [True, False]
    image(tmp_path / "c.fits", RA=20.0, DEC=150.0)
    with pytest.raises(asp.DataError, match=r"c\.fits give an impossible"):
        positions(tmp_path)


def test_keywords_of_the_users_own(tmp_path, split, csv):
    for i in range(8):
        own = {"FIBRA": 10.0 + i // 2, "FIBDEC": 5.0, "SHUTTER": 60000.2 + i // 4, "WHERE": -70.7}
        image(tmp_path / f"in/{i}.fits", RA=11.0, DEC=5.0, **own)
    text = "[position]\ntarget = ['fibra', 'fibdec']\n[time]\nstart = 'SHUTTER'\n"
    text += "[site]\nlongitude = ['WHERE']"
    flags = tmp_path / "in", "--balance", "--test", "0.5", "--calibrations"
    for rule, size, words in (
        ("--radius=1arcsec", 2, "FIBRA, FIBDEC"),
        ("--period=night", 4, "WHERE"),
    ):
        run = split(*flags, csv(text, "own.toml"), rule)
        assert same_partition(run.assignments.group, np.arange(8) // size)
        assert words in str(run.report["columns"])
    for bad in (
        "[time]\nbegin = ['X']",
        "[position]\ntarget = ['X']",
        "time = 3",
        "[site]\nlatitude = 3",
    ):
        assert split(*flags, csv(bad, "bad.toml"), "--radius=1arcsec").refused("bad.toml")
