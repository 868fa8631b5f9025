"""Every public file gives its rows back, or a message that names the cause."""

import numpy as np
import pandas as pd
import pytest
from astropy.coordinates import SkyCoord
from astropy.table import Table, vstack

import astrosplit as asp
from tests.oracles import ARCSEC, components, same_partition, separations

pytestmark = pytest.mark.filterwarnings("ignore")

FINE = "--cell-order", 20, "--balance"


def test_fast_stars_pair_up_by_their_motions(data, split):
    path = data / "crossmatch/high_proper_motion.csv"
    stars, groups = pd.read_csv(path).hip, split(path, "--radius", "1arcsec").assignments.group
    assert (groups.groupby(stars).nunique() == 1).sum() >= 48
    assert split(path, "--radius", "1arcsec", "--no-motion").report["groups"] == 104


@pytest.mark.parametrize(
    ("name", "options", "ra", "dec"),
    [
        ("formats/gaia_dr3_archive.ecsv", {}, "ra", "dec"),
        ("formats/irsa_wise.tbl", {"format": "ipac"}, "ra", "dec"),
        (
            "formats/sextractor_ascii.cat",
            {"format": "ascii.sextractor"},
            "ALPHA_J2000",
            "DELTA_J2000",
        ),
        ("formats/lco_sextractor_ldac.fits", {"hdu": 2}, "ALPHA_J2000", "DELTA_J2000"),
        ("formats/vizier_kang2010.xml", {}, "_Glon", "_Glat"),
        ("logs/ehst_cone_search.vot", {}, "RA", "DEC"),
        ("logs/obscore-image.xml", {}, "s_ra", "s_dec"),
        ("logs/irsa_ptf_images.txt", {"format": "ipac"}, "crval1", "crval2"),
    ],
)
def test_groups_and_rows_are_those_that_astropy_reads(data, split, name, options, ra, dec):
    table, run = (
        Table.read(data / name, **options),
        split(data / name, "--radius", "1arcsec", *FINE),
    )
    linked = separations(np.array(table[ra]), np.array(table[dec])) <= ARCSEC
    assert same_partition(run.assignments.group, components(linked))
    for side in ("train", "test"):
        rows = Table.read(run.out / (side + (data / name).suffix), **options)
        expected = table[(run.assignments.split == side).to_numpy()]
        assert rows.pformat(max_lines=-1, max_width=-1) == expected.pformat(
            max_lines=-1, max_width=-1
        )


def test_coordinates_over_seven_columns(data, split):
    path = data / "formats/cds_readme/table1.dat"
    table = Table.read(path, format="ascii.cds", readme=str(path.with_name("ReadMe")))
    spelt = ["{} {} {} {}{} {} {}".format(*row) for row in table[table.colnames[2:9]]]
    sky = SkyCoord(spelt, unit=("hourangle", "deg"))
    both = asp.split([path, {"sky": sky}], asp.Sources(radius="1mas"))
    assert same_partition(both.groups, [*range(15)] * 2)
    out = split(path, "--id", "Cluster", "--balance").out
    sides = vstack([Table.read(out / f"{s}.mrt", format="ascii.mrt") for s in ("train", "test")])
    assert sorted(sides["SName"]) == sorted(table["SName"])
    assert sides["Icmag"].mask.sum() == table["Icmag"].mask.sum() > 0


def test_a_machine_readable_table_keeps_its_notes(data, split):
    path = data / "formats/taurus_spitzer.mrt"
    run, table = split(path, "--id", "SST"), Table.read(path, format="ascii.mrt")
    test = Table.read(run.out / "test.mrt", format="ascii.mrt")
    assert list(test["SST"]) == list(table["SST"][(run.assignments.split == "test").to_numpy()])
    assert test.meta == table.meta


def test_hubble_log_by_instrument(data, split):
    run = split(data / "logs/ehst_cone_search.vot", "--instrument", "INSTRUMENT_NAME")
    assert (run.report["rows"], run.report["groups"]) == (317, 17)


def test_one_gaia_star_in_three_formats(data):
    paths = sorted(data.glob("formats/gaia_dr3_archive.*"))
    ids = [
        int(i)
        for path in paths
        for i in next(c for c in Table.read(path).itercols() if c.name.lower() == "source_id")
    ]
    result = asp.split(paths, asp.Sources("source_id"), balance=True)
    assert same_partition(result.groups, ids)


def test_nested_alerts(data, split):
    path = data / "formats/ztf_alerts_nested.parquet"
    run = split(path, "--id", "objectId", "--radius", "1arcsec")
    assert run.report["columns"]["position"] == ["candidate.ra, candidate.dec (deg, assumed)"]
    assert (
        split(path, "--id", "objectId", "--time", "jd").report["coverage"][0]["name"]
        == "candidate.jd"
    )
    tested = pd.read_parquet(path).candid[run.assignments.split == "test"]
    assert list(pd.read_parquet(run.out / "test.parquet").candid) == list(tested)


def test_every_file_gives_a_split_or_a_cause(data, split):
    causes = "usual name for RA and Dec", "holds no table", "the data hold 1 source", "holds none"
    causes += ("as long as the table", "has no rows", "no rows in")
    alike = ("ztf_white_dwarfs", "hst_cos", "eso_uves")
    own_tests = {data / "headers", data / "tables"}
    paths = [p for p in sorted(data.rglob("*")) if p.is_file() and not own_tests & {*p.parents}]
    paths = list({p.parent if p.parent.name in alike else p: p for p in paths}.values())
    for path in paths:
        run = split(path, "--radius", "1arcsec", *FINE)
        assert run.status == 0 or any(cause in run.stderr for cause in causes), run.stderr
    assert len(paths) > 70
