import astropy.units as u
import numpy as np
import pandas as pd
import pytest
from astropy.coordinates import SkyCoord, angular_separation, position_angle
from astropy.table import Table
from astropy.time import Time
from hypothesis import given
from hypothesis import strategies as st

import astrosplit as asp
from astrosplit.kernels.sky_links import sky_groups
from astrosplit.kernels.sky_tracks import Tracks, join_along_tracks
from tests.oracles import ARCSEC, components, labels, same_partition, scatter, separations, threads

pytestmark = pytest.mark.filterwarnings("ignore::astrosplit.AstrosplitWarning")

NEAR = asp.Sources(radius="1arcsec")
STARS = 30


def distances_to_tracks(ra, dec, east, north, epoch, span):
    """Degrees from each row's track to each row, by Napier's rules for right triangles."""
    lon, lat = np.radians(ra), np.radians(dec)
    away = angular_separation(lon[:, None], lat[:, None], lon, lat)
    turn = (
        position_angle(lon[:, None], lat[:, None], lon, lat).rad - np.arctan2(east, north)[:, None]
    )
    across = np.arcsin(np.sin(away) * np.sin(turn))
    along = np.arctan2(np.sin(away) * np.cos(turn), np.cos(away))
    ends = [np.arctan(np.radians(np.hypot(east, north)) * (year - epoch))[:, None] for year in span]
    return np.degrees(angular_separation(along, across, along.clip(*ends), 0))


@given(
    st.sampled_from([(150, 30), (0, 0), (359.9999, -60), (10, 89.999), (0, -90)]),
    st.sampled_from([0.01, 1, 30]),
    st.sampled_from([0.02, 0.3, 5]),
    st.integers(0, 10**6),
)
def test_groups_are_those_of_brute_force(centre, arcsec, speed, seed):
    rng, radius = np.random.default_rng(seed), arcsec * ARCSEC
    ra, dec = scatter(rng, *centre, 12 * radius, 80)
    east, north = rng.normal(0, speed * radius, (2, 80))
    epoch, moving = rng.uniform(1995, 2015, 80), rng.random(80) < 0.3
    linked = separations(ra, dec) <= radius
    linked |= moving[:, None] & (
        distances_to_tracks(ra, dec, east, north, epoch, (1990, 2020)) <= radius
    )
    with threads(2):
        groups, _ = still = sky_groups(ra, dec, radius)
        tracks = Tracks(*(own[moving] for own in (groups, ra, dec, east, north, epoch)))
        merged, _ = join_along_tracks(ra, dec, still, tracks, (1990, 2020), radius)
    assert same_partition(merged[groups], components(linked))


def test_a_track_that_meets_more_groups_than_there_is_room_for():
    dec = np.arange(70_000) * 0.002 * ARCSEC
    still = sky_groups(dec * 0, dec, 0.001 * ARCSEC)
    track = Tracks(*(np.array([x]) for x in (still[0][0], 0.0, 0.0, 0.0, 10 * ARCSEC, 2000.0)))
    assert join_along_tracks(dec * 0, dec, still, track, (2000, 2020), 0.001 * ARCSEC)[1] == 1


@pytest.fixture(scope="module")
def stars():
    """Fast stars in 2016, and where astropy puts them in 2000."""
    rng = np.random.default_rng(1)
    motion = rng.choice([-1, 1], (2, STARS)) * rng.uniform(200, 5000, (2, STARS)) * u.mas / u.yr
    now = SkyCoord(
        rng.uniform(0, 360, STARS) * u.deg,
        rng.uniform(-85, 85, STARS) * u.deg,
        distance=10 * u.pc,
        pm_ra_cosdec=motion[0],
        pm_dec=motion[1],
        obstime=Time("J2016"),
    )
    then = now.apply_space_motion(Time("J2000"))
    gaia = {"ra": now.ra.deg, "dec": now.dec.deg, "pmra": motion[0].value, "pmdec": motion[1].value}
    return (
        now,
        pd.DataFrame(gaia).assign(ref_epoch=2016.0),
        pd.DataFrame({"ra": then.ra.deg, "dec": then.dec.deg}),
    )


def groups(tables, *rules, **options):
    return len(set(asp.split(tables, asp.Sources(radius="1arcsec", **options), *rules).groups))


def test_one_star_at_two_epochs_is_one_group():
    table = {"ra": [10, 10, 50], "dec": [0, 0.00222222, 0], "ref_epoch": [2000, 2016, 2016]}
    result = asp.split(table | {"pmra": [0, 0, 0], "pmdec": [500, 500, 0]}, NEAR, balance=True)
    assert same_partition(result.groups, [0, 0, 1])


def test_the_other_epoch_may_be_a_column_a_time_or_given(stars):
    _, gaia, old = stars
    assert groups([gaia, old.assign(ref_epoch="J2000.0")]) == STARS
    assert groups([gaia, old.assign(mjd=51544.5)]) == STARS
    assert groups([gaia, old.assign(date="2000-01-01")]) == STARS
    assert groups([gaia, old.assign(mjd_g=51544.5, mjd_r=51544.6)]) == STARS
    assert groups([gaia, old.assign(plate=2000)], epoch="plate") == STARS
    assert groups([gaia, old], epoch=Time("J2000")) == STARS
    assert groups([gaia.drop(columns="ref_epoch"), old.assign(jd=2451545)], epoch=2016) == STARS
    assert groups([gaia, old.assign(mjd=51544.5)], motion=False) == 2 * STARS


def test_what_has_no_epoch_is_said(stars):
    _, gaia, old = stars
    with pytest.warns(asp.AstrosplitWarning, match="--epoch"):
        assert groups([gaia, old]) == 2 * STARS
    mean = gaia.rename(columns={"ref_epoch": "EpRA"})
    report = asp.split([mean, old.assign(mjd=51544.5)], NEAR).report
    assert report.groups == 2 * STARS
    assert any("--epoch" in line for line in report.not_checked)


@pytest.mark.parametrize(
    ("unit", "mas"),
    [
        ("arcsec/yr", 1000),
        ("mas.yr**-1", 1),
        ("mas yr-1", 1),
        ("rad / yr", 206264806.247),
        ("uas/a", 1e-3),
        ("10mas/yr", 10),
        ("arcsec/d", 365250),
    ],
)
def test_units_of_motion(stars, tmp_path, unit, mas):
    _, gaia, old = stars
    scaled = gaia.assign(pmra=gaia.pmra / mas, pmdec=gaia.pmdec / mas)
    scaled.rename(columns={n: f"{n} ({unit})" for n in ("pmra", "pmdec")}).to_csv(
        tmp_path / "a.csv"
    )
    assert groups([tmp_path / "a.csv", old.assign(ref_epoch=2000)]) == STARS


def test_seconds_of_time_a_year(stars):
    _, gaia, old = stars
    table = Table.from_pandas(gaia)
    table["pmra"] = gaia.pmra / 15_000 / np.cos(np.radians(gaia.dec))
    table["pmra"].unit = "s/yr"
    assert groups([table, old.assign(ref_epoch=2000)]) == STARS


@pytest.mark.parametrize("saved", [False, True])
def test_a_skycoord_brings_its_motion_and_epoch(stars, tmp_path, saved):
    now, _, old = stars
    Table({"sky": now}).write(tmp_path / "a.ecsv")
    table = tmp_path / "a.ecsv" if saved else Table({"sky": now})
    assert groups([table, old.assign(ref_epoch=2000)]) == STARS


@pytest.mark.parametrize("gaia_first", [False, True])
def test_tracks_and_times_are_remembered(stars, tmp_path, gaia_first):
    _, gaia, old = stars
    tables = [gaia, old.assign(mjd=51544.5)][:: 1 if gaia_first else -1]
    first = asp.split(tables[0], NEAR, test=0.5)
    first.write(tmp_path / "1", html=False)
    between = asp.split(
        {"ra": np.arange(20.0), "dec": np.ones(20)}, previous=tmp_path / "1", all_new=True
    )
    between.write(tmp_path / "2", html=False)
    assert labels(asp.split(tables[1], previous=tmp_path / "2")) == labels(first)
    assert list(asp.load(tmp_path / "2").assign(tables[1][:3])) == labels(first)[:3]
    assert not asp.diff(tmp_path / "1", tmp_path / "2").changed


def test_an_audit_sees_a_star_that_moved(stars):
    _, gaia, old = stars
    assert asp.audit(train=gaia, test=old.assign(mjd=51544.5)).leaks.test_rows == STARS
    assert asp.audit(train=gaia, test=old, epoch=2000, motion=False).leaks.test_rows == 0


def test_impossible_motions_and_epochs(stars):
    _, gaia, _ = stars
    assert groups(gaia.assign(pmra=-99999, ref_epoch=[0, *[2016] * 29])) == STARS
    for change, cause in [
        ({"pmra": 1e6}, "over 20 arcsec"),
        ({"ref_epoch": 16}, "no year"),
        ({"pmdec": "fast"}, "no number"),
    ]:
        with pytest.raises(asp.DataError, match=f"(?s){cause}.*--no-motion"):
            groups(gaia.assign(**change))
    with pytest.raises(asp.RequestError, match="not a year"):
        groups(gaia, epoch=57388)
    with pytest.raises(asp.ColumnError, match="no column 'year'"):
        groups(gaia, epoch="year")


def test_a_recipe_from_before_motions_repeats_its_split(stars, csv, split):
    _, gaia, old = stars
    path = csv(pd.concat([gaia, old.assign(ref_epoch=2000)]).to_csv(index=False))
    still = split(path, "--radius", "1arcsec", "--no-motion")
    recipe = csv('format = 1\n[[rules]]\nkind = "sources"\nradius = "1arcsec"\n', "recipe.toml")
    assert still.report["groups"] == 2 * STARS
    for given_recipe in (recipe, still.out):
        assert split(path, "--recipe", given_recipe).report["digest"] == still.report["digest"]


@pytest.mark.parametrize(
    "names", ["gaia_pmra gaia_pmdec", "pmra_mas_yr pmdec_mas_yr", "c.pmra c.pm_dec"]
)
def test_other_names_of_motions(stars, names):
    _, gaia, old = stars
    renamed = gaia.rename(columns=dict(zip(("pmra", "pmdec"), names.split(), strict=True)))
    assert (
        groups([renamed.assign(gaia_pmra_error=1.0).iloc[:, ::-1], old.assign(ref_epoch=2000)])
        == STARS
    )


@pytest.mark.parametrize("suffix", ["ecsv", "fits"])
@pytest.mark.parametrize("format", ["mjd", "isot", "jyear"])
def test_a_galactic_skycoord_with_a_time_for_each_row(stars, tmp_path, suffix, format):
    now, _, old = stars
    obstime = Time([57388.5] * STARS, format="mjd")
    obstime.format = format
    Table({"c": SkyCoord(now.galactic.frame, obstime=obstime)}).write(tmp_path / f"a.{suffix}")
    assert groups([tmp_path / f"a.{suffix}", old.assign(ref_epoch=2000)]) == STARS


def test_rows_without_an_epoch_among_rows_with_one_are_said(stars):
    _, gaia, old = stars
    with pytest.warns(asp.AstrosplitWarning, match="30 rows of the table"):
        groups(pd.concat([gaia, old]))
    report = asp.split([gaia.assign(ref_epoch=np.nan), old.assign(mjd=51544.5)], NEAR).report
    assert any("have no epoch" in line for line in report.not_checked)


def test_all_nines_in_both_components_is_no_motion():
    table = {"ra": [10, 10 - 9.999 * 16 * ARCSEC, 50], "dec": [0, -9.999 * 16 * ARCSEC, 0]}
    table |= {"ref_epoch": [2000, 2016, 2016], "pmra": [-9999, 0, 0], "pmdec": [-9999, 0, 0]}
    assert len(set(asp.split(table, NEAR, balance=True).groups)) == 3


def test_an_epoch_in_mjd(stars):
    _, gaia, old = stars
    assert groups([gaia.assign(ref_epoch=57388.5), old.assign(ref_epoch=2000)]) == STARS
