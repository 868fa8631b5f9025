"""Real headers whose positions and times are known."""

import numpy as np
import pytest
from astropy.coordinates import SkyCoord
from astropy.time import Time
from click.testing import CliRunner

from astrosplit.cli import app
from tests.columns.headers import nights, positions, spans
from tests.oracles import same_partition


@pytest.fixture(autouse=True)
def _among_the_headers(data, monkeypatch):
    monkeypatch.chdir(data / "headers")


def sides(run):
    counts = run.assignments.split.value_counts()
    return tuple(int(counts.get(side, 0)) for side in ("train", "test", "excluded"))


def test_spectra_are_at_their_fibres(split, audit):
    run = split("sdss_spectra", "--radius", "1arcsec", "--balance")
    assert sorted(run.assignments.group.value_counts()) == [1, 1, 1, 78]
    assert "PLUG_RA, PLUG_DEC" in run.stdout

    def pair(train, test):
        return audit(
            f"--train=sdss_spectra/*{train}*", f"--test=sdss_spectra/*{test}*", "--per-file"
        )

    assert pair("7338-56660", "6717-56397").status == 1
    apart = pair("51602-0013", "51602-0107")
    assert apart.status == 0
    assert apart.report["neighbours"]["least_arcsec"] / 3600 == pytest.approx(0.536, abs=0.001)


def test_cutouts_are_at_their_centres(split, audit):
    run = split("cutouts_des", "--radius", "2arcsec", "--test", "0.5", "--balance")
    assert same_partition(run.assignments.group, list("abbb"))
    assert "the WCS at the centre" in run.stdout
    assert split("kitt_peak", "--radius", "5arcsec", "--test", "0.5").refused()
    stamps = audit(
        "--train=ccdproc/center*", "--test=ccdproc/cutout*", "--per-file", "--radius=5arcsec"
    )
    assert stamps.status == 0
    assert stamps.report["neighbours"]["least_arcsec"] == pytest.approx(461, abs=1)


@pytest.mark.parametrize(
    ("files", "expected", "arcsec"),
    [
        ("cutouts_des/[Fc]*", [(326.1052, -40.9001)], 1),
        ("cutouts_panstarrs", [(334.01991, -7.89823)], 0.1),
        ("cutouts_wise", [(14.17787, -9.93596)], 0.1),
        ("ukidss", [(83.63307, 22.01451)], 0.1),
        ("spitzer", [(275.83520, -12.96550)], 0.1),
        ("kitt_peak", [(217.456, 34.880)], 2.5),
        ("keck_b1950", [(15.79715, 13.27108)], 0.1),
        ("date_only", [(357.74000, -0.86678), (331.03333, -0.92528)], 0.1),
        ("galex", [(197.81036, -23.00615), (291.35285, 54.21922)], 0.1),
        ("tesscut/tess*", [(107.27, -70.0)], 0.1),  # the WCS of its aperture is degrees off
    ],
)
def test_positions(files, expected, arcsec):
    known = SkyCoord(*np.transpose(expected), unit="deg")
    assert positions(files).separation(known).arcsec.max() < arcsec


def test_coverage_and_explain_use_those_positions(split, audit):
    cover = ["--cover=pointing_ra", "--cover=pointing_dec"]
    run = audit("--train=ukidss", "--test=spitzer", "--per-file", *cover)
    ranges = {own["name"]: own["ranges"] for own in run.report["coverage"]}
    found = [ranges[name][side][0] for side in ("train", "test") for name in sorted(ranges)[:2]]
    assert found == pytest.approx([22.01451, 83.63307, -12.96550, 275.83520], abs=2e-5)

    out = split("keck_b1950", "chandra", "--radius=5arcsec", "--test=0.5", "--balance").out
    for place, status in (("15.79715 13.27108", 0), ("15.13917 13.00278", 2)):
        told = CliRunner().invoke(app, ["explain", str(out), place])
        assert told.exit_code == status


@pytest.mark.parametrize(
    ("folder", "expected"),
    [
        ("microobservatory", ["2017-12-19"]),
        ("maxim_dl", ["2013-03-10", "2013-10-15", "2018-08-22"]),
        ("kitt_peak", ["2016-02-02", "2016-03-10", "2016-03-12", "2016-04-05", "2016-07-03"]),
        ("pypeit", ["2015-05-19"]),
    ],
)
def test_nights(split, folder, expected):
    assert sorted(set(nights(folder))) == expected
    run = split(folder, "--period", "night", "--test", "0.5", "--balance")
    assert run.refused() if len(expected) == 1 else run.report["groups"] == len(expected)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("lamost --test-from 2018-05-30T00:00:00", (2, 7, 0)),
        ("date_only chandra --test-from 2012-07-12T06:00:00", (2, 2, 0)),
        ("chandra xmm_swift --test-from 2006-11-24T13:00:00", (1, 3, 1)),
        (
            "xmm_swift sdss_spectra/spec-0266-51602-0013.fits.gz --test-from 2001-07-09T10:00:00",
            (1, 2, 1),
        ),
        ("tesscut chandra --test-from 2018-08-15", (2, 1, 1)),
        ("sdss_spectra --per-file --test-from 2014-01-03", (5, 75, 1)),
    ],
)
def test_cuts(split, arguments, expected):
    assert sides(split(*arguments.split())) == expected


def test_the_future_of_two_exposures_of_one_night(split):
    assert sides(split("pypeit", "--future", "--test", "0.5")) == (1, 1, 0)


@pytest.mark.parametrize(
    ("files", "start", "end"),
    [
        ("lamost/med-58268*", "2018-05-29T17:36:49", None),
        ("date_only/UM184*", "2012-07-12T08:33:49", "2012-07-12T09:23:49"),
        ("date_only/a828*", "2013-07-13T00:57:33", None),
        ("keck_b1950", "2000-08-04T13:24:30", None),
        ("chandra/*08478*", "2006-11-24T10:17:47", "2006-11-24T15:41:58"),
        ("xmm_swift/P*", "2001-07-09T05:51:39", "2001-07-09T14:05:15"),
        ("tesscut/tess*", "2018-07-25T19:29:43", "2018-08-22T15:59:42"),
        ("sdss_spectra/*7338-56660*", "2014-01-02T12:15:37", "2014-01-03T12:45:47"),
        ("pypeit/*27*", "2015-05-20T04:57:34", None),
        ("pypeit/*28*", "2015-05-20T05:18:01", None),
        ("cutouts_wise/*w1*", "2010-06-28T00:53:42", "2010-12-27T06:39:08"),
        ("galex/AIS_5_*", "2006-09-13T11:42:28", None),
        ("galex/AIS_491*", "2006-04-27T14:54:55", None),
    ],
)
def test_spans(files, start, end):
    for found, expected in zip(spans(files), (start, end), strict=True):
        assert expected is None or np.abs(found - Time(expected).mjd).max() < 1 / 86400


def test_no_real_header_is_in_doubt(data):
    for folder in filter(
        lambda path: path.is_dir(), [*data.glob("headers/*"), *data.glob("images/*")]
    ):
        if folder.name not in ("spitzer", "odd_headers"):
            starts, ends = spans(folder)
            assert ((starts > 49_000) & (starts <= ends) & (ends < 61_000)).all(), folder
        if folder.name != "odd_headers":
            assert np.isfinite(positions(folder).dec).all(), folder


def test_the_separators_of_light_curves_have_no_time(data, split):
    run = split(data / "tables/datasets/snana_des/*PHOT*", "--future")
    assert sides(run)[2] == 100
    assert run.report["coverage"][0]["shown"]["train"].startswith("2013-08-30")
