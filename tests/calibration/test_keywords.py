"""Simulated headers, written after each pipeline's conventions."""

import pytest
from astropy.io import fits
from astropy.table import Table

import astrosplit as asp
from tests.oracles import image

FIRST_IS_TEST = asp.Holdout("filename", "0.fits")


def statuses(report):
    return {d.name: (d.kind, d.status) for d in report.dependencies if d.name != "filename"}


def of_two_images(folder, test, train, **options):
    for i, keywords in enumerate((test, train)):
        image(folder / f"{i}.fits", **keywords)
    return statuses(asp.split(folder, FIRST_IS_TEST, **options).report)


def eso(number, md5, name="MBIA.fits"):
    cards = {"CATG": "MASTER_BIAS_BLUE", "NAME": name, "DATAMD5": md5}
    return {f"H_ESO_PRO_REC1_CAL{number}_{key}": value for key, value in cards.items()}


def mosaic(*flats):
    return {"extensions": [fits.ImageHDU(header=fits.Header({"FLATFIL": flat})) for flat in flats]}


CASES = {
    "prefixes and suffixes": (
        {"BIASFILE": "jref$a_bia.fits"},
        {"BIASFILE": "A_BIA"},
        {"BIASFILE": ("bias", "universal")},
    ),
    "N/A": ({"DARKFILE": "N/A", "ASN_TAB": "x.fits"}, {"DARKFILE": "N/A", "ASN_TAB": "x.fits"}, {}),
    "an omitted step": (
        {"FLSHFILE": "f.fits", "FLSHCORR": "OMIT"},
        {"FLSHFILE": "f.fits", "FLSHCORR": "COMPLETE"},
        {"FLSHFILE": ("dark", "unknown")},
    ),
    "HST's astrometry": (
        {"WCSNAME": "IDC_a-FIT_REL_GAIADR2"},
        {"WCSNAME": "IDC_b-GAIADR2"},
        {"WCSNAME": ("astrometric catalogue", "universal")},
    ),
    "JWST": (
        {"R_NEW": "crds://a.asdf", "R_MAG": 3},
        {"R_NEW": "crds://b.asdf", "R_MAG": 3},
        {"R_NEW": ("other", "separate")},
    ),
    "LCO": (
        {"L1IDFLAT": "f", "L1STATFL": 0},
        {"L1IDFLAT": "f.fits", "L1STATFL": 1},
        {"L1IDFLAT": ("flat", "unknown")},
    ),
    "DECam's extensions": (
        mosaic("a_01.fits", "a_02.fits"),
        mosaic("b_01.fits", "a_02.fits"),
        {"FLATFIL": ("flat", "shared")},
    ),
    "a timestamp": ({"FLATIM": "2020-01-01T10:00:00"}, {"FLATIM": "2020-01-01T10:00:00"}, {}),
    "IRAF's prose": (
        {"FLATCOR": "Nov 29 14:54 Flat field image is FlatV with scale=1.2"},
        {"FLATCOR": "Nov 30  9:01 Flat field image is FlatV.fits with scale=3."},
        {"FLATCOR": ("flat", "universal")},
    ),
    "ESO's digest beats its name": (
        eso(1, "aa"),
        eso(2, "bb"),
        {"MASTER_BIAS_BLUE": ("bias", "separate")},
    ),
    "ESO with no digest": (
        eso(1, "Not computed"),
        eso(3, "Not computed"),
        {"MASTER_BIAS_BLUE": ("bias", "universal")},
    ),
    "Rubin": (
        {"H_LSST_CALIB_UUID_DARK": "1-2", "H_LSST_CALIB_UUID_CCDEXPOSURE": "9"},
        {"H_LSST_CALIB_UUID_DARK": "1-3", "H_LSST_CALIB_UUID_CCDEXPOSURE": "9"},
        {"LSST CALIB UUID DARK": ("dark", "separate")},
    ),
    "DESI's numbers vary": (
        {
            "DEPNAM03": "CCD_CALIB_BIAS",
            "DEPVER03": "SPCALIB/b.fits",
            "DEPNAM04": "numpy",
            "DEPVER04": "2",
        },
        {
            "DEPNAM04": "CCD_CALIB_BIAS",
            "DEPVER04": "SPCALIB/b.fits",
            "DEPNAM03": "CCD_CALIB_DARK",
            "DEPVER03": "None",
        },
        {"CCD_CALIB_BIAS": ("bias", "universal")},
    ),
    "APOGEE": (
        {"WAVEFILE": "w1.fits"},
        {"WAVEFILE": "w2.fits"},
        {"WAVEFILE": ("wavelength", "separate")},
    ),
    "IRAF's short prose": (
        {"ZEROCOR": "Oct 19 17:47 Zero is z1[ccd3]"},
        {"ZEROCOR": "Oct 20 10:01 Zero is z1[ccd3]"},
        {"ZEROCOR": ("bias", "universal")},
    ),
    "a file for each observation": (
        {"TELESCOP": "CHANDRA", "MASKFILE": "a_msk1.fits", "GAINFILE": "g1.fits"},
        {"TELESCOP": "CHANDRA", "MASKFILE": "b_msk1.fits", "GAINFILE": "g2.fits"},
        {"MASKFILE": ("mask", "unknown"), "GAINFILE": ("gain", "separate")},
    ),
    "the same keyword from HST": (
        {"TELESCOP": "HST", "MASKFILE": "a_msk.fits", "CREATOR": "x", "HISTORY": "x"},
        {"TELESCOP": "HST", "MASKFILE": "b_msk.fits", "CREATOR": "x", "HISTORY": "x"},
        {"MASKFILE": ("mask", "separate")},
    ),
    "and from an unknown telescope": (
        {"TELESCOP": "ours", "MASKFILE": "a.fits", "RESPFILE": "r.fits"},
        {"TELESCOP": "ours", "MASKFILE": "b.fits", "RESPFILE": "r.fits"},
        {"MASKFILE": ("mask", "unknown"), "RESPFILE": ("other", "universal")},
    ),
    "a step that names no file": (
        {"FLATCOR": "ccd=<CCDData>, flat=<CCDData>"},
        {"FLATCOR": "ccd=<CCDData>, flat=<CCDData>"},
        {"FLATCOR": ("flat", "unknown")},
    ),
    "a version in the history": (
        {"H_FPA.TELESCOPE": "PS1", "HISTORY": "psLib version: tags/ipp-1/psLib@3"},
        {"H_FPA.TELESCOPE": "PS1", "HISTORY": "ppStack version: tags/ipp-1/ppStack@4"},
        {"HISTORY": ("pipeline version", "universal")},
    ),
    "a proxy": (
        {"SECTOR": 1, "CAMERA": 2, "CCD": 3},
        {"SECTOR": 1, "CAMERA": 2, "CCD": 4},
        {"SECTOR+CAMERA+CCD": ("flat", "separate")},
    ),
}


@pytest.mark.parametrize(("test", "train", "expected"), CASES.values(), ids=CASES)
def test_headers(tmp_path, test, train, expected):
    assert of_two_images(tmp_path, test, train) == expected


def test_each_header_is_credited_to_its_own_pipeline(tmp_path):
    for i, (telescope, keyword) in enumerate(
        [("JWST", "CAL_VER"), ("TESS", "PROCVER"), ("SWIFT", "PROCVER"), ("ours", "PIPEVER")]
    ):
        image(tmp_path / f"{i}.fits", TELESCOP=telescope, **{keyword: "1.2"})
    found = {d.name: d.pipeline for d in asp.split(tmp_path, FIRST_IS_TEST).report.dependencies}
    assert (found["CAL_VER"], found["PIPEVER"]) == ("JWST", None)
    assert found["PROCVER"] == "Kepler and TESS and HEASoft"


def test_a_foreign_keyword_counts_if_files_share_it_or_the_user_names_it(tmp_path):
    for i, flat in enumerate("abb"):
        image(tmp_path / f"{i}.fits", TELESCOP="ours", FLATFILE=flat, DARKFILE=f"d{i}")
    found = statuses(asp.split(tmp_path, FIRST_IS_TEST).report)
    assert found == {"FLATFILE": ("flat", "separate"), "DARKFILE": ("dark", "unknown")}
    named = asp.split(tmp_path, FIRST_IS_TEST, shared="DARKFILE").report
    assert statuses(named)["DARKFILE"] == ("dark", "separate")


def test_unknown_keywords_that_look_like_calibrations_are_listed(tmp_path):
    others = {"BIASSEC": "[1:9,1:9]", "DARKTIME": 30.0, "FLATCORR": "COMPLETE", "OBJECT": "flat"}
    for i in range(2):
        image(tmp_path / f"{i}.fits", MYFLAT="f.fits", LINFILE="l", DARKFILE="d", **others)
    for shared, listed in (((), "LINFILE, MYFLAT"), ("myflat", "LINFILE")):
        report = asp.split(tmp_path, FIRST_IS_TEST, shared=shared).report
        assert f"Unknown keywords that look like calibrations: {listed}." in report.not_checked


def test_columns_of_a_log_and_a_catalogues_header():
    log = {"n": [1, 2, 3], "darkfile": ["iref$d.fits", "d", "e"], "biasfile": ["N/A"] * 3}
    table = Table(
        log | {"fringe": [0.1, 0.1, 0.2], "r_mag": ["a.fits"] * 3}, meta={"PIPEVER": "1.2"}
    )
    assert statuses(asp.split(table, asp.Holdout("n", 1)).report) == {
        "darkfile": ("dark", "shared"),
        "PIPEVER": ("pipeline version", "universal"),
        "n": ("other", "separate"),
    }


def test_users_extend_the_keywords(tmp_path, csv):
    own = csv('[[pipelines]]\n[pipelines.keywords]\ntemplate = ["refimg"]', "own.toml")
    found = of_two_images(tmp_path / "in", {"REFIMG": "r"}, {"REFIMG": "r"}, calibrations=own)
    assert found == {"REFIMG": ("template", "universal")}
    for text in (
        "[[pipelines]]\nkeyword = 1",
        "pipelines = 3",
        "[[pipelines]]\nwritten_by = {TELESCOP = '('}",
        "[[pipelines]]\npatterns = {A = '('}",
    ):
        with pytest.raises(asp.RequestError, match="cannot be read"):
            asp.split(tmp_path / "in", FIRST_IS_TEST, calibrations=csv(text, "bad.toml")).write(
                tmp_path / "out"
            )
