import astropy.units as u
import numpy as np
import pandas as pd
import pytest
from astropy.table import Table

import astrosplit as asp
from tests.oracles import ARCSEC, components, same_partition, scatter, separations


def galaxies(seed, count=120, dec=30):
    rng = np.random.default_rng(seed)
    ra, dec = scatter(rng, 0, dec, 0.05, count)
    size = np.where(rng.random(count) < 0.1, np.nan, rng.lognormal(1.5, 1, count))
    return pd.DataFrame({"id": np.arange(count) + 1000 * seed, "ra": ra, "dec": dec, "size": size})


def touching(table, arcseconds=0):
    size = table["size"].fillna(0).to_numpy()
    apart = separations(table.ra.to_numpy(), table.dec.to_numpy())
    return components(apart <= (size + size[:, None] + arcseconds) * ARCSEC)


BY_SIZE = ["--extent", "size", "--extent-unit", "arcsec"]


@pytest.mark.parametrize(("radius", "dec"), [(0, 30), (10, 90)])
def test_groups_are_those_of_brute_force(split, audit, csv, partition_rows, radius, dec):
    table = galaxies(1, dec=dec)
    links = [*BY_SIZE, *["--radius", f"{radius}arcsec"] * bool(radius)]
    run = split(csv(table.to_dict("list")), *links)
    assert same_partition(run.assignments.group, touching(table, radius))
    assert 30 < run.assignments.group.nunique() < 110
    sides = csv(table.assign(side=run.assignments.split).to_dict("list"), "sides.csv")
    assert audit(sides, "--split-column", "side", *links).status == 0
    assert audit(sides, "--split-column", "side", "--extent", "1arcmin").status == 1


def test_every_way_to_give_the_size_agrees():
    table = galaxies(2)
    halves = Table.from_pandas(table.assign(size=table["size"] / 120).fillna(-99))
    with_unit = Table.from_pandas(table, units={"size": u.arcsec})
    for given, settings in [
        (halves, {"extent": "size", "extent_unit": 2 * u.arcmin}),
        (with_unit, {"extent": "SIZE"}),
        (table.rename(columns={"size": "size_arcsec"}), {"extent": ["r", "size_arcsec"]}),
    ]:
        assert same_partition(asp.split(given, asp.Sources(**settings)).groups, touching(table))
    equal = asp.split(table, asp.Sources(extent=10 * u.arcsec))
    assert same_partition(equal.groups, asp.split(table, asp.Sources(radius="20arcsec")).groups)


def test_a_later_release_honours_remembered_discs(split, csv, partition_rows):
    old, new = galaxies(3, 60), galaxies(4, 60)
    first = split(csv(old.to_dict("list")), *BY_SIZE)
    before = first.assignments.split
    after = split(csv(new.to_dict("list"), "new.csv"), out=first.out).assignments.split
    both = pd.DataFrame({"side": [*before, *after], "group": touching(pd.concat([old, new]))})
    inherited = (
        both[:60].groupby("group").side.agg(lambda s: s.iloc[0] if s.nunique() == 1 else "excluded")
    )
    met = both[60:][both.group[60:].isin(inherited.index)]
    assert len(met) > 5
    assert met.side.tolist() == inherited[met.group].tolist()


@pytest.mark.parametrize(
    ("cell", "flags", "cause"),
    [
        (1, ["--extent", "size"], "--extent-unit"),
        (1, ["--extent", "sise"], "no column 'sise'"),
        (1, ["--extent", "3"], "has no unit"),
        (1, ["--extent", "-3arcsec"], "between 0 and 180deg"),
        (1, ["--extent", "size", "--extent-unit", "0arcsec"], "between 0 and 180deg"),
        (1, ["--radius", "1arcsec", "--extent-unit", "arcsec"], "--extent COLUMN"),
        (-2, BY_SIZE, "--missing -2"),
        ("inf", BY_SIZE, "no angle"),
        ("large", BY_SIZE, "no angle"),
    ],
)
def test_what_is_no_extent_is_refused(split, csv, cell, flags, cause):
    table = galaxies(5).to_dict("list")
    table["size"][3] = cell
    assert split(csv(table), *flags).refused(cause)


def test_chandra_error_circles(split, data):
    files = [
        data / "tables/identities/chandra_errors" / f"{n}.csv" for n in ("xray", "counterparts")
    ]
    both = pd.concat(
        [pd.read_csv(f).rename(columns={"PU": "size", "e_Pos": "size"}) for f in files]
    )
    run = split(*files, "--extent", "PU|e_Pos", "--extent-unit", "arcsec", "--radius", "1arcsec")
    assert same_partition(run.assignments.group, touching(both, 1))
    lacking = split(*files, "--extent", "PU", "--extent-unit", "arcsec")
    assert "counterparts.csv has no PU" in lacking.stderr + lacking.stdout
