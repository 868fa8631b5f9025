"""Misreadings that would put a star on two sides are settled or refused. Sound data pass."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import astrosplit as asp
from tests.oracles import ARCSEC, outcomes, same_partition, side
from tests.partitioning import partitions_of

pytestmark = pytest.mark.filterwarnings("ignore::astrosplit.AstrosplitWarning")


@pytest.fixture(params=[None, 70], ids=["in memory", "in partitions"])
def partition_rows(request):
    with partitions_of(request.param):
        yield


def stars(count, seed=0, ra=(0, 360), dec=(-60, 60)):
    rng = np.random.default_rng(seed)
    place = {"ra": rng.uniform(*ra, count), "dec": rng.uniform(*dec, count)}
    return pd.DataFrame({"id": np.arange(count) + 1000, **place})


@pytest.fixture
def saved(csv):
    return lambda table, name="table.csv": csv(table.to_csv(index=False), name)


def test_the_less_held_out_twin_is_excluded(split, saved, partition_rows):
    table = stars(400)
    again = table[:8].assign(id=np.arange(8) + 5003)
    run = split(saved(pd.concat([table, again])), "--id", "id")
    wanted = [side(str(own)) for own in [*table.id, *again.id]]
    parted = [i for i in range(8) if wanted[i] != wanted[400 + i]]
    for i in parted:
        wanted[i if wanted[i] == "train" else 400 + i] = "twin"
    assert parted
    assert run.assignments.reason.astype(object).fillna(run.assignments.split).tolist() == wanted


def test_a_later_twin_is_excluded_even_if_it_hashes_to_test(split, saved, partition_rows):
    table = stars(400)
    trained = table[[side(str(own)) == "train" for own in table.id]][:1]
    newcomer = trained.assign(id=next(n for n in range(5000, 6000) if side(str(n)) == "test"))
    first = split(saved(table), "--id", "id")
    before = first.assignments.split.tolist()
    after = split(saved(pd.concat([table, newcomer]), "next.csv"), out=first.out).assignments
    assert after.split.tolist() == [*before, "excluded"]
    assert after.reason.iloc[-1] == "twin"


@pytest.mark.parametrize(
    ("spellings", "sources"),
    [
        (["TIC {}", "TIC_{}", "tic-{}", "{}"], 1),
        (["KIC {}", "KIC 00{}"], 1),
        (["HD {}", "HIP {}"], 2),
        (["J{}+56", "J{}-56"], 2),
        (["{}-1", "{}_1"], 1),
        (["{}.1", "{}1"], 2),
        (["1-1{}", "11-{}"], 2),
    ],
)
def test_spellings_of_an_id(split, csv, partition_rows, spellings, sources):
    ids = [own.format(number) for own in spellings for number in range(2510, 2540)]
    groups = split(csv({"id": ids, "mag": 1}), "--id", "id").assignments.group
    assert same_partition(groups, np.arange(len(ids)) % (30 * sources))


@pytest.mark.parametrize("unit", ["hours", "rad"])
def test_a_unit_that_nothing_states(split, saved, partition_rows, unit):
    table = stars(60).drop(columns="id")
    other = table.assign(ra=table.ra / 15) if unit == "hours" else np.radians(table)
    files, link = [saved(table), saved(other, "other.csv")], ["--radius", "1arcsec"]
    assert split(*files, *link).refused(f"other.csv={unit}")
    groups = split(*files, *link, "--angle-unit", f"other.csv={unit}").assignments.group
    assert same_partition(groups, np.arange(120) % 60)
    first = split(files[0], *link)
    later = split(files[1], "--all-new", "--previous", first.out)
    assert later.refused(unit)


@given(st.integers(0, 999), st.sampled_from([0.01, 0.3, 1.5, 6]), st.sampled_from([0, 0.5, 5]))
def test_a_small_field_at_a_low_ra_is_sound(seed, width, west):
    first, second = (stars(150, seed + n, (west, west + width), (0, width / 4)) for n in (0, 1))
    tables = [first, pd.concat([first[: seed % 3 * 20], second])]
    result = asp.split(tables, asp.Sources(radius="1arcsec", cell_order=20), balance=True)
    assert set(outcomes(result)) == {"train", "test"}


def test_a_position_of_zero_welds_no_stars(split, saved, partition_rows):
    table = stars(90)
    table.loc[:29, ["ra", "dec"]] = 0
    run = split(saved(table), "--id", "id", "--radius", "1arcsec")
    assert run.assignments.group.nunique() == 90


@pytest.mark.parametrize("unknown", [-9, -9999, -777, 0, "N/A "])
def test_a_placeholder_id_welds_no_stars(split, saved, partition_rows, unknown):
    table = stars(90).assign(host=[unknown] * 30 + [*np.arange(60) // 2 + 70])
    run = split(saved(table), "--id", "id", "--id", "host")
    assert run.assignments.group.nunique() == 60


def test_an_id_column_that_one_file_lacks(split, saved, partition_rows):
    table = stars(90)
    poorer = table.assign(dec=table.dec + 3 * ARCSEC).rename(columns={"id": "star_id"})
    files, link = [saved(table), saved(poorer, "poorer.csv")], ["--radius", "1arcsec"]
    assert split(*files, "--id", "id", *link).refused("poorer.csv", "id|star_id")
    assert split(*files, "--id", "id|star_id", *link).assignments.group.nunique() == 90
    assert split(*files, "--id", "id", "--partial-id", *link).assignments.group.nunique() == 180


def test_a_release_that_was_renumbered(split, saved, partition_rows):
    table = stars(300)
    first = split(saved(table), "--id", "id")
    renumbered = table.assign(id=np.where(table.index == 0, table.id, table.id + 9000))
    later = split(saved(renumbered, "next.csv"), "--previous", first.out)
    assert later.refused("--aliases")


def test_motions_need_an_epoch_if_a_star_could_leave_the_radius(split, saved, partition_rows):
    then = stars(40).assign(pmra=0, pmdec=1000.0, mjd=51544.5)
    now = then.assign(dec=then.dec + 20 * ARCSEC, mjd=51544.5 + 20 * 365.25, pmdec=np.nan)
    file, link = saved(pd.concat([then, now])), ["--radius", "1arcsec"]
    assert split(file, *link).refused("--epoch", "--no-motion")
    assert split(file, *link, "--epoch", "2000").assignments.group.nunique() == 40
    assert split(file, *link, "--no-motion").assignments.group.nunique() == 80
    assert split(file, "--radius", "30arcsec").assignments.group.nunique() == 40


def test_one_side_is_not_split_again_by_the_same_hash(split, saved):
    first = split(saved(stars(2000)), "--id", "id")
    again = [first.out / "train.csv", "--id", "id", "--test", "0.25"]
    assert split(*again).refused("--validation")
    assert 0.2 < (split(*again, "--salt", "2").assignments.split == "test").mean() < 0.3


def test_json_ids_beyond_the_signed_range(csv):
    ids = [2**63 + number for number in range(40)]
    file = csv(json.dumps([{"id": own} for own in ids]), "table.json")
    assert outcomes(asp.split(file, asp.Sources("id"))) == [side(str(own)) for own in ids]


def test_two_names_of_one_supernova_are_not_on_two_sides(split, audit, data):
    file = data / "tables/identities/Pantheon+SH0ES.dat"
    run, table = split(file, "--id", "CID"), pd.read_csv(file, sep=" ")
    sides = table.assign(side=run.assignments.split).query("side != 'excluded'")
    sides = sides.groupby("CID").side.first()
    for names in [
        ["2005df", "2005df_ANU"],
        ["2016coj", "SN2016coj"],
        ["2017cfd", "AT2017cfd"],
        ["2016fbk", "AT2016fbk"],
        ["2005ir", "7876"],
    ]:
        assert sides.reindex(names).nunique() == 1
    written = ["--train", run.out / "train.dat", "--test", run.out / "test.dat"]
    assert audit(*written).status == audit(*written, "--id", "CID").status == 0
    assert split(file, "--id", "CID", "--radius", "1arcsec").assignments.group.nunique() == 1533


@pytest.mark.parametrize(
    ("files", "flags", "groups", "excluded"),
    [
        ("identities/exoplanet*", "--radius 1arcsec", 155, 16),
        ("identities/sdss_sn*", "--id SNID --id HOSTGAL_OBJID", 1917, 0),
        ("datasets/crts/*", "--id TransientID|ID", 110, 0),
    ],
)
def test_real_placeholders_and_spellings(split, data, files, flags, groups, excluded):
    rows = split(*sorted(data.glob(f"tables/{files}")), *flags.split()).assignments
    assert rows[rows.split != "excluded"].group.nunique() == groups
    assert (rows.split == "excluded").sum() == excluded


def test_real_positions_in_hours(audit, data):
    sides = ["--train", data / "formats/vizier_bsc5_semicolon.tsv", "--radius", "10arcsec"]
    sides += ["--test", data / "tables/identities/hyg_ra_in_hours.csv"]
    assert audit(*sides).refused("hyg_ra_in_hours.csv=hours")
    run = audit(*sides, "--angle-unit", "hyg_ra_in_hours.csv=hours")
    assert (run.status, run.report["leaks"]["test_rows"]) == (1, 986)


def test_a_published_split_that_leaks(audit, data):
    folder = data / "tables/datasets/deepshadows"
    run = audit(*(f"--{s}={folder / s}.csv.gz" for s in ("train", "validation", "test")))
    leaks = run.report["leaks"]
    assert (run.status, leaks["test_rows"], leaks["validation_rows"]) == (1, 182, 179)
