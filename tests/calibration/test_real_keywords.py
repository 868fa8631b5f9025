"""Real headers of many missions, whose calibrations are known."""

import pytest

import astrosplit as asp

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture(autouse=True)
def _among_the_headers(data, monkeypatch):
    monkeypatch.chdir(data / "headers")


def dependencies(train, *test):
    report = asp.audit(train=train, test=list(test), per_file=True)
    return {own.name: own for own in report.dependencies}


@pytest.mark.parametrize(
    ("sides", "pipeline", "statuses"),
    [
        ("../images/lco/cpt* ../images/lco/elp*", "LCO BANZAI", {"universal": "WCCATTYP"}),
        (
            "chandra/acisf08478* chandra/acisf07999*",
            "Chandra",
            {"universal": "GAINFILE CTIFILE TGAINFIL CALDBVER ASCDSVER", "unknown": "MASKFILE"},
        ),
        (
            "sdss_spectra/*7338-56660* sdss_spectra/*6717-56397*",
            "SDSS",
            {"universal": "RUN2D VERSFLAT", "unknown": "FLATFILE"},
        ),
        ("sdss_spectra/*51602-0013* sdss_spectra/*51602-0107*", "SDSS", {"universal": "VERS2D"}),
        (
            "kitt_peak/k4m_160311* kitt_peak/k4m_160313*",
            "IRAF",
            {"universal": "ILLUMCOR", "separate": "ZEROCOR FLATCOR"},
        ),
        ("kitt_peak/k4m_160311* kitt_peak/k4m_160313*", "NOIRLab", {"universal": "STARFLAT"}),
        ("ukidss spitzer", "CASU", {"unknown": "DARKCOR FLATCOR SKYSUB"}),
        ("ukidss spitzer", "Spitzer", {"unknown": "PIPEVERS CREATOR1"}),
        ("xmm_swift/P* xmm_swift/MN* xmm_swift/t*", "XMM-Newton", {"unknown": "SASVERS CREATOR"}),
        ("xmm_swift/P* xmm_swift/MN* xmm_swift/t*", "HEASoft", {"unknown": "PROCVER SOFTVER"}),
        (
            "lamost/spec-57287* lamost/spec-58397*",
            "LAMOST",
            {"universal": "VERSPIPE", "separate": "DATA_V"},
        ),
        ("cutouts_wise/*w1* cutouts_wise/*w2*", "WISE", {"universal": "WRELEASE"}),
        ("cutouts_panstarrs/*ib* cutouts_panstarrs/*rb*", None, {"universal": "FPA.INSTRUMENT"}),
        ("cutouts_panstarrs/*ib* cutouts_panstarrs/*rb*", "Pan-STARRS", {"universal": "HISTORY"}),
        ("galex/AIS_5_* galex/AIS_491*", "GALEX", {"universal": "ABSCAL"}),
        ("pypeit/*27* pypeit/*28*", "PypeIt", {"universal": "VERSPYP"}),
        ("pypeit/*27* pypeit/*28*", None, {"universal": "PYP_SPEC"}),
        ("ccdproc/center* ccdproc/cutout*", "ccdproc", {"unknown": "SUBBIAS SUBDARK FLATCOR"}),
    ],
)
def test_statuses(sides, pipeline, statuses):
    found = dependencies(*sides.split())
    for status, names in statuses.items():
        for name in names.split():
            assert (name, found[name].status, found[name].pipeline) == (name, status, pipeline)


@pytest.mark.parametrize(
    ("files", "name", "value"),
    [
        ("../images/lco/cpt*", "WCCATTYP", "UCAC3@CDS"),
        ("sdss_spectra/*7338-56660*", "RUN2D", "v5_13_2"),
        ("sdss_spectra/*7338-56660*", "VERSFLAT", "v1_32"),
        ("kitt_peak/k4m_160311*", "ILLUMCOR", "starflat160907-3.fits"),
        ("ukidss", "DARKCOR", "dark_20071011_10_CDS_1.fit"),
        ("ukidss", "FLATCOR", "pK_flat_aug2007.fit"),
        ("ukidss", "SKYSUB", "sky_20071011_1794_K.fit"),
        ("xmm_swift/P*", "SASVERS", "xmmsas_20121219_1645-12.0.1"),
        ("xmm_swift/MN*", "CREATOR", "xmmsas_20110223_1801-11.0.0"),
        ("lamost/spec-57287*", "VERSPIPE", "v2.9.7"),
        ("cutouts_panstarrs/*iband*", "HISTORY", "ipp-pv3-20140717"),
        ("galex/AIS_5_*", "ABSCAL", "cal05.00"),
    ],
)
def test_values(files, name, value):
    assert dependencies(files, files)[name].example.startswith(
        f"test and development both use {value}"
    )


def test_what_is_no_dependency():
    assert "WCSRFCAT" not in dependencies("../images/lco/cpt*", "../images/lco/elp*")
    found = dependencies("xmm_swift/P*", "xmm_swift/MN*", "xmm_swift/t*")
    assert "CALDBVER" not in found
    assert (found["RESPFILE"].kind, found["RESPFILE"].status) == ("response", "unknown")
    assert not {"APOGEE", "Kepler and TESS"} & {own.pipeline for own in found.values()}


def test_the_tables_that_all_of_cos_shares(split):
    run = split("../images/hst_cos", "--id", "filename", "--trust-id", "--test", "0.5")
    for name, files in {"XWLKFILE": 7, "YWLKFILE": 7, "PHATAB": 11, "BRFTAB": 11}.items():
        own = run.dependencies[name]
        assert (own["status"], run.report["rows"] - own["rows_without_value"]) == (
            "universal",
            files,
        )
