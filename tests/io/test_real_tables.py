"""Exports of archives and surveys, with answers that were worked out by pandas and astropy."""

import json

import numpy as np
import pandas as pd
import pytest
from astropy.time import Time

import astrosplit as asp

pytestmark = pytest.mark.filterwarnings("ignore")

SKY = "--radius", "1arcsec"
OGLE = "--names", "hjd,mag,err", "--period", "year", "--time-format", "jd-2450000"


@pytest.fixture
def formats(data):
    return data / "tables/formats"


@pytest.mark.parametrize(
    ("name", "flags", "rows", "columns", "groups"),
    [
        ("swift_grb_table.txt", ["--id", "GRB"], 60, 20, 60),
        ("snana_short_rows.FITRES", ["--id", "CID"], 60, 61, 60),
        ("snana_short_rows.FITRES", ["--id", "FIELD"], 60, 61, 12),
        ("frbcat_quoted_line_breaks.csv", ["--id", "frb_name"], 46, 85, 35),
        ("simbad_one_coordinate_column.tsv", SKY, 100, 14, 100),
        ("simbad_one_coordinate_column.tsv", ["--id", "identifier"], 100, 14, 100),
        ("simbad_script_RA_d.txt", [*SKY, "--balance"], 6, 3, 6),
        ("simbad_RA_d.xml", [*SKY, "--balance", "--ra", "RA_d", "--dec", "DEC_d"], 6, 3, 6),
        ("gaia_tap.json", ["--id", "source_id"], 50, 153, 50),
        ("gaia_tap.json", [*SKY, "--balance"], 50, 153, 50),
        ("gaia_tap.json", ["--radius", "5arcsec", "--balance"], 50, 153, 46),
        ("panstarrs_mast.json", ["--id", "objID"], 35, 6, 35),
        ("open_cv_catalog.csv", SKY, 400, 6, 346),
        ("messier.xlsx", ["--id", "Numer Messiera"], 110, 7, 110),
    ],
)
def test_sources(formats, split, name, flags, rows, columns, groups):
    run = split(formats / name, *flags)
    assert (run.report["rows"], run.report["groups"]) == (rows, groups)
    stored = asp.load(run.out)
    assert len(stored.train) + len(stored.test) == rows
    assert len(stored.train.columns) == len(stored.test.columns) == columns


@pytest.mark.parametrize(
    ("name", "flags", "rows", "periods", "first"),
    [
        (
            "ztf_forced_photometry.txt",
            ["--period", "night", "--longitude", "-116.86", "--balance"],
            13,
            7,
            58204.205081,
        ),
        (
            "mpc_observations.json",
            ["--time", "observation_date", "--period", "year"],
            141,
            24,
            45615.40478,
        ),
        (
            "asassn_light_curve.csv",
            ["--time", "UT Date", "--period", "month"],
            300,
            30,
            57420.1500246,
        ),
        ("OGLE-LMC-CEP-0227.dat", [*OGLE, "--balance"], 367, 8, 52166.33748),
    ],
)
def test_times(formats, split, name, flags, rows, periods, first):
    run = split(formats / name, *flags)
    assert (run.report["rows"], run.report["groups"]) == (rows, periods)
    assert Time(first, format="mjd").isot[:16] in json.dumps(run.report["coverage"])
    stored = asp.load(run.out)
    assert len(stored.train) + len(stored.test) == rows


def test_a_file_with_no_header_is_refused_with_the_flag(formats, split):
    assert split(formats / "OGLE-LMC-CEP-0227.dat", *OGLE[2:]).refused("no header", "--names")


def whole(path, column):
    result = asp.split(path, asp.Sources(column, trust_id=True), balance=True)
    return pd.concat([result.train, result.test])


def test_cells(formats):
    ztf = whole(formats / "ztf_forced_photometry.txt", "index")
    assert "57,61" in set(ztf.procstatus)
    assert (ztf.forcediffimflux.isna().sum(), ztf.forcediffimflux.dtype.kind) == (3, "f")
    simbad = whole(formats / "simbad_one_coordinate_column.tsv", "identifier").set_index("#")
    assert simbad.loc[1, "Mag V"] == 10.6
    assert pd.isna(simbad.loc[2, "Mag V"])
    rows = json.loads((formats / "gaia_tap.json").read_text())["data"]
    assert sorted(whole(formats / "gaia_tap.json", "source_id").source_id) == sorted(
        row[2] for row in rows
    )
    swift = pd.read_csv(formats / "swift_grb_table.txt", sep="\t").set_index("GRB")
    own = whole(formats / "swift_grb_table.txt", "GRB").set_index("GRB").loc[swift.index]
    assert np.array_equal(own.Comments.isna(), swift.Comments.isna())


def test_the_sides_of_a_workbook_open_in_pandas(formats, split):
    run = split(formats / "messier.xlsx", "--id", "Numer Messiera")
    expected = pd.read_excel(formats / "messier.xlsx")[run.assignments.split == "test"]
    pd.testing.assert_frame_equal(
        pd.read_excel(run.out / "test.xlsx"), expected.reset_index(drop=True)
    )
