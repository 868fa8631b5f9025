import json
from unittest import mock

import dask.dataframe as dd
import numpy as np
import pytest
from astropy import units as u
from astropy.coordinates import SkyCoord
from click.testing import CliRunner
from matplotlib.image import imread

import astrosplit as asp
from astrosplit.cli import app
from astrosplit.columns import positions
from tests.oracles import ARCSEC, components, scatter, separations


def radii(*arguments):
    return CliRunner().invoke(app, ["radii", *map(str, arguments)], catch_exceptions=False)


def groups(scan):
    return [step.groups for step in scan.steps]


def ranges(scan):
    return [(first.radius_arcsec, last.radius_arcsec) for first, last in scan.plateaus]


def on_a_line(offsets_arcsec, spacing_arcsec, count=50):
    """The same pattern of rows, `count` times along the equator."""
    ra = np.add.outer(np.arange(count) * spacing_arcsec, offsets_arcsec).ravel() * ARCSEC
    return {"ra": ra, "dec": np.zeros(len(ra))}


@pytest.mark.parametrize("centre", [(0, 0), (200, -40), (17, 90)])
def test_every_step_agrees_with_brute_force(centre):
    ra, dec = scatter(np.random.default_rng(3), *centre, 15 * ARCSEC, 400)
    scan = asp.radii({"ra": [*ra, np.nan], "dec": [*dec, np.nan]})
    assert (scan.rows, scan.rows_without_position, len(scan.steps)) == (401, 1, 13)
    assert "401 rows, of which 1 without a position" in repr(scan)
    apart = separations(ra, dec)
    for step in scan.steps:
        sizes = np.bincount(components(apart <= step.radius_arcsec * ARCSEC))
        expected = len(sizes), sizes.max() / 400, (sizes == 1).sum() / 400
        assert (step.groups, step.largest_share, step.single_share) == expected


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        (on_a_line([0, 0.4], 12), [(0.5, 10)]),
        (on_a_line([0, 0.01, 1.2, 1.21], 100), [(0.05, 1), (1.5, 60)]),  # double stars
        (on_a_line([0, 50], 4000), [(60, 1800)]),  # radio positions
        (on_a_line([0, 0.9], 3.4), []),  # level from 1 to 2 only
        (on_a_line([0], 100), []),  # nothing links
        (on_a_line([0], 0.01), []),  # everything does
    ],
)
def test_a_plateau_is_named_only_if_there_is_one(table, expected):
    scan = asp.radii(table)
    assert ranges(scan) == expected
    assert repr(scan).count("Plateau from") == len(expected)
    assert ("No plateau" in repr(scan)) == (not expected)


@pytest.mark.parametrize(
    "given", ["1arcmin, 1arcsec,60arcsec", [60, 1] * u.arcsec, ["1arcmin", 1000 * u.mas]]
)
def test_radii_are_sorted_and_counted_once(given):
    scan = asp.radii(on_a_line([0, 30], 600), given)
    assert [(step.radius_arcsec, step.groups) for step in scan.steps] == [(1, 100), (60, 50)]


def test_frames_and_motions_are_those_of_a_split():
    later = SkyCoord(40 * u.deg, 10 * u.deg + 16 * u.arcsec).galactic
    tables = [
        {"ra": [40.0], "dec": [10.0], "pmra": [0.0], "pmdec": [1000.0], "ref_epoch": [2000.0]},
        {"glon": [later.l.deg], "glat": [later.b.deg], "mjd": [57388.5]},
    ]
    assert groups(asp.radii(tables, 1 * u.arcsec)) == [1]
    assert groups(asp.radii(tables, "1arcsec,20arcsec", motion=False)) == [2, 1]
    del tables[1]["mjd"]
    with pytest.warns(asp.AstrosplitWarning, match="No epoch or time"):
        assert groups(asp.radii(tables, "1arcsec")) == [2]


def test_positions_are_read_once():
    with mock.patch.object(positions, "_read_pair", wraps=positions._read_pair) as reading:
        asp.radii(on_a_line([0, 1], 10))
    assert reading.call_count == 1


def test_the_command_prints_and_draws(csv, tmp_path):
    line = on_a_line([0, 0.4], 12)
    table, picture = csv({"x": line["ra"], "y": line["dec"]}), tmp_path / "radii.png"
    flags = ["--ra", "x", "--dec", "y", "--radius", "0.1arcsec,1arcsec", "--radius", "3arcsec"]
    assert "Plateau from 1 arcsec to 3 arcsec: 50 groups." in radii(table, *flags).stdout
    found = json.loads(radii(table, *flags, "--json", "--plot", picture).stdout)
    assert [step["groups"] for step in found["steps"]] == [100, 50, 50]
    assert found["plateaus"] == [{"from_arcsec": 1, "to_arcsec": 3}]
    assert imread(picture).std() > 0


@pytest.mark.parametrize(
    ("content", "flags", "phrase"),
    [
        ("ra,dec\n1,2\n", ["--radius", "1,2arcsec"], "has no unit"),
        ("ra,dec\n1,2\n", ["--radius", "0arcsec"], "not between"),
        ("ra,dec\n1,2\n", ["--radius", ","], "No radius"),
        ("ra,dec\n1,2\n", ["--plot", "table.csv"], ".png"),
        ("ra,dec\n1,2\n", ["--plot", "absent/radii.png"], "no folder"),
        ("ra,dec\n1,2\n", ["--plot", "folder.png"], "cannot be written"),
        ("ra,dec\n-999,-999\n", [], "No row has a position"),
        ("a,b\n1,2\n", [], "--ra"),
    ],
)
def test_bad_requests_are_refused(content, flags, phrase, csv, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "folder.png").mkdir()
    result = radii(table := csv(content), *flags)
    assert (result.exit_code, result.stdout, table.read_text()) == (2, "", content)
    assert phrase in result.stderr


def test_what_does_not_fit_in_one_process_is_refused(csv, monkeypatch):
    table = csv(on_a_line([0], 10))
    with pytest.raises(asp.RequestError, match="Compute the columns"):
        asp.radii(dd.read_csv(table))
    monkeypatch.setenv("ASTROSPLIT_MEMORY", "1kB")
    with pytest.raises(asp.DataError, match="at most 10 at once"):
        asp.radii(table)


def test_real_files_give_their_known_counts(data):
    dwarfs = asp.radii(data / "detections/ztf_white_dwarfs")
    assert [(first.groups, last.groups) for first, last in dwarfs.plateaus] == [(19, 19)]
    hsc = asp.radii(data / "detections/matchedCatalogTract_0_r.fits.gz", "1arcsec")
    assert groups(hsc) == [3886]
    core = asp.radii(data / "crossmatch/gaia_dr3_globular_core.csv")
    counts = {step.radius_arcsec: step.groups for step in core.steps}
    assert (counts[0.5], counts[1], counts[3], core.plateaus) == (1999, 1852, 218, [])
