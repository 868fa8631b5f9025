"""Answers for public survey files, worked out with scipy, astropy and hashlib."""

import astropy.units as u
import numpy as np
import pandas as pd
import pytest
from astropy.coordinates import SkyCoord

import astrosplit as asp
from tests.oracles import same_partition, side

STRIPE_82 = "labelled/s82_rrlyrae_epochs.parquet"
TESS = "labelled/tess_astronet_tces.csv"


@pytest.mark.parametrize(
    ("pattern", "flags", "rows", "groups"),
    [
        ("detections/matchedCatalogTract_0_r.fits.gz", "--radius 1arcsec", 5891, 3886),
        ("detections/matchedCatalogTract_0_i.fits.gz", "--radius 1arcsec", 4689, 3059),
        ("detections/ztf_fink_alerts_flat.parquet", "--id objectId", 3129, 155),
        ("crossmatch/cygnus_*.dat", "--radius 1arcsec --ra RAJ2000 --dec DEJ2000", 2344, 1673),
        ("crossmatch/gaia_dr3_globular_core.csv", "--radius 0.5arcsec", 2000, 1999),
        ("crossmatch/gaia_dr3_globular_core.csv", "--radius 1arcsec", 2000, 1852),
        ("crossmatch/gaia_dr3_globular_core.csv", "--radius 3arcsec --balance", 2000, 218),
        ("crossmatch/high_proper_motion.csv", "--id hip --trust-id", 104, 52),
        ("labelled/ztf_wd_panel.csv", "--id source_id", None, 19),
        (STRIPE_82, "--id id", 28449, 483),
        (STRIPE_82, "--radius 1arcsec", 28449, 483),
    ],
)
def test_known_groups(data, split, pattern, flags, rows, groups):
    run = split(data / pattern, *flags.split())
    assert run.report["groups"] == run.assignments.group.nunique() == groups
    assert rows in (None, run.report["rows"])
    assert run.assignments.groupby("group").split.nunique().max() == 1
    assert run.report["leaks"]["test_rows"] == 0


def test_ztf_stars_are_files_and_not_oids(data, split):
    files = sorted((data / "detections/ztf_white_dwarfs").glob("*.csv"))
    run = split(*files, "--radius", "1arcsec")
    assert (run.report["rows"], run.report["groups"]) == (35106, 19)
    assert same_partition(run.assignments.group, run.assignments.file)
    written = list(run.out.glob("*/*.csv"))
    assert len(written) == 19
    assert all(path.read_bytes() == (files[0].parent / path.name).read_bytes() for path in written)
    assert split(*files, "--id", "oid").refused("74 of 74 ids", "--radius 1arcsec", "--trust-id")


def test_rows_with_no_position(data, split):
    alerts = split(data / "detections/ztf_fink_alerts_flat.parquet", "--radius", "1arcsec")
    assert alerts.report["excluded"] == {"no-key": 1886}
    bright = split(data / "formats/vizier_bsc5_semicolon.tsv", "--radius", "1arcsec")
    assert (bright.report["rows"], bright.report["excluded"]) == (9110, {"no-key": 14})


def test_a_spreadsheet_rounded_the_ids_but_not_the_positions(data, split):
    path = next((data / "formats").glob("Skyserver_SQL2_*.csv"))
    assert split(path, "--id", "objid").refused("rounded ids")
    assert split(path, "--radius", "1arcsec").report["rows"] == len(pd.read_csv(path))


def test_tess_by_id_and_with_a_buffer(data, split):
    table = pd.read_csv(data / TESS)
    plain = split(data / TESS, "--id", "tic_id")
    assert (plain.report["sides"]["test"]["rows"], plain.report["sides"]["test"]["groups"]) == (
        3236,
        2933,
    )
    sky, reach = SkyCoord(table.RA, table.Dec, unit="deg"), 63 * u.arcsec
    test = np.array([side(str(i)) == "test" for i in table.tic_id])
    close = sky.match_to_catalog_sky(sky[test])[1] <= 1 * u.arcsec
    twin = table.tic_id.isin(table.tic_id[close & ~test])
    assert twin.any()
    assert list(plain.assignments.split) == list(
        np.select([test, twin], ["test", "excluded"], "train")
    )
    assert (sky[test].match_to_catalog_sky(sky[~test])[1] <= reach).sum() == 279
    near = sky.match_to_catalog_sky(sky[test])[1] <= reach
    buffered = split(data / TESS, "--id", "tic_id", "--buffer", "63arcsec").assignments
    assert list(buffered.split) == list(np.select([test, near], ["test", "excluded"], "train"))
    assert set(buffered.reason.dropna()) == {"buffer", "twin"}


def test_stripe_82_nights_are_whole(data, split):
    mjd = pd.read_parquet(data / STRIPE_82).mjd_r
    run = split(data / STRIPE_82, "--period", "night", "--time", "mjd_r", "--longitude", -105.82)
    nights = np.floor(mjd - 105.82 / 360 - 0.5)
    assert run.report["groups"] == nights.nunique() == 195
    assert run.assignments.split.groupby(nights).nunique().max() == 1


def test_stripe_82_future_and_new_stars_in_the_future(data, split):
    table, cut = pd.read_parquet(data / STRIPE_82), ("--time", "mjd_r", "--test-from", 54055)
    assert split(data / STRIPE_82, *cut).report["sides"]["test"]["rows"] == 6020
    run = split(data / STRIPE_82, "--id", "id", *cut)
    new, late = table.id.map(lambda i: side(str(i))) == "test", table.mjd_r >= 54055
    assert list(run.assignments.split) == list(
        np.select([new & late, ~new & ~late], ["test", "train"], "excluded")
    )
    assert run.report["excluded"] == {"crossed": (new != late).sum()}
    assert sorted(cell["rows"] for cell in run.report["grid"]) == sorted(
        pd.crosstab(new, late).stack()
    )


@pytest.mark.parametrize("salt", range(5))
def test_stripe_82_stratified(data, salt):
    table = pd.read_parquet(data / STRIPE_82)
    result = asp.split(table, asp.Sources("id"), stratify="type", validation=0.1, salt=salt)
    shares = pd.crosstab(table.type, np.asarray(result.labels), normalize="index")
    assert (abs(shares[["train", "validation", "test"]] - [0.7, 0.1, 0.2]) < 0.01).all(axis=None)


def test_kepler_states_its_offset_and_scale(data, split):
    path = data / "images/kepler/kplr011442793-2010009091648_llc.fits"
    run = split(path, "--test-from", "2010-01-05")
    assert run.report["columns"]["time"] == ["TIME (JD - 2454833, TDB)"]
    assert split(path, "--test-from", 55200).refused("(2160-02-19", "(2009-12-19")
