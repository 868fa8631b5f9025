"""What must hold in every format. astropy, pandas and h5py write the inputs and read the sides."""

import gzip
import re

import numpy as np
import pyarrow.parquet as pq
import pytest
from astropy.table import Table

import astrosplit as asp
from astrosplit.io.saving import FORMATS
from tests.oracles import labels, side
from tests.samples import KINDS, catalogue, column, saved

pytestmark = pytest.mark.filterwarnings("ignore")

TABLE = catalogue()
BY_ID = np.array(["excluded" if i is np.ma.masked else side(str(i)) for i in TABLE["id"]])


def read_back(path, format):
    options = {"format": {"ipac": "ascii.ipac", "csv": "ascii.csv"}.get(format)}
    return Table.read(path, **options)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("block", [97, 2**22])
def test_each_side_holds_its_rows_in_the_format_that_came_in(
    kind, block, tmp_path, split, monkeypatch
):
    path = saved(kind, tmp_path)
    for module in ("text_table", "votable_rows", "json", "hdf5"):
        monkeypatch.setattr(f"astrosplit.io.{module}.BLOCK_BYTES", block)
    run = split(path, "--id", "id")
    assert list(run.assignments.split) == list(BY_ID)
    for name in ("train", "test", "excluded"):
        rows = KINDS[kind][2](run.out / (name + (".mrt" if kind == "cds" else path.suffix)))
        for own in ("name", "ra", "dec", "mag"):
            assert column(rows, own) == column(TABLE[name == BY_ID], own)


@pytest.mark.parametrize("kind", KINDS)
def test_text_and_positions_give_the_sides_of_the_table_in_memory(kind, tmp_path):
    path = saved(kind, tmp_path)
    for rule in (asp.Sources("name"), asp.Sources(radius="1arcsec")):
        result, expected = asp.split(path, rule), asp.split(TABLE, rule)
        assert labels(result) == labels(expected)
    assert len(result.test) == len(expected.test)
    result.write(tmp_path / "out", html=False)
    assert len(asp.load(tmp_path / "out").train) == len(expected.train)


@pytest.mark.parametrize("kind", ["votable", "ecsv", "ipac", "hdf5", "json lines"])
def test_compressed_files_come_out_compressed(kind, tmp_path, split, csv):
    path = saved(kind, tmp_path)
    packed = csv(gzip.compress(path.read_bytes()), path.name + ".gz")
    plain, run = split(path, "--id", "id"), split(packed, "--id", "id")
    unpacked = gzip.decompress((run.out / f"test{path.suffix}.gz").read_bytes())
    assert unpacked == (plain.out / f"test{path.suffix}").read_bytes()


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize(
    "kind", ["fits", "votable", "ecsv", "ipac", "hdf5", "csv", "cds", "json", "nested parquet"]
)
def test_conversion_keeps_values_masks_and_units(kind, format, tmp_path, split):
    run = split(saved(kind, tmp_path), "--id", "name", "--test", 0.5, "--format", format.upper())
    if (kind, format) == ("nested parquet", "ipac"):
        again = split(run.out / "test.tbl", "--radius", "1arcsec", "--test", 0.5)
        assert "candidate.ra, candidate.dec" in again.stdout
        return
    sides, suffix = run.assignments.split, FORMATS[format][0]
    for name in ("train", "test"):
        path, expected = run.out / (name + suffix), TABLE[(sides == name).to_numpy()]
        if format == "parquet":
            rows = pq.read_table(path).flatten()
            assert rows["id"].to_pylist() == expected["id"].tolist()
            continue
        rows = read_back(path, format)
        assert rows["id"].tolist() == expected["id"].tolist()
        assert all(column(rows, own) == column(expected, own) for own in ("name", "ra", "mag"))
        if format != "csv" and kind not in ("csv", "json", "nested parquet"):
            assert rows["ra"].unit == "deg"


def test_conversion_of_text_turns_no_id_into_a_number(csv, split):
    text = "id;padded;huge;code;flux\n" + "".join(
        f"{i};00{i};{2**64 + i};{i}e3;{i},25\n" for i in range(20)
    )
    rows = Table.read(split(csv(text), "--id", "id", "--format", "ecsv").out / "test.ecsv")
    i = int(rows["id"][0])
    assert list(rows[0]) == [i, f"00{i}", str(2**64 + i), f"{i}e3", i + 0.25]


def test_fits_keeps_a_real_999999_and_a_masked_flag(tmp_path):
    table = Table({"id": range(30), "n": [999999] * 30, "flag": [True] * 30}, masked=True)
    table["n"].mask[::2] = table["flag"].mask[::3] = True
    table["n"].meta["ucd"] = "meta.number"
    result = asp.split(table, asp.Sources("id"))
    result.write(tmp_path / "out", format="fits", html=False)
    rows = asp.load(tmp_path / "out").train
    assert rows["n"].tolist() == result.train["n"].tolist()
    assert rows["flag"].tolist() == result.train["flag"].tolist()
    assert rows["n"].meta["ucd"] == "meta.number"


def test_inputs_of_several_formats_are_one_graph_and_keep_distinct_names(tmp_path, split):
    paths = [saved(kind, tmp_path) for kind in ("fits", "votable", "ipac", "hdf5", "json lines")]
    run = split(tmp_path, "--id", "name", "--radius", "1arcsec", "--format", "ecsv")
    assert (run.report["rows"], run.report["groups"]) == (450, 30)
    assert {p.name for p in (run.out / "test").iterdir()} == {f"{p.name}.ecsv" for p in paths}


def test_what_a_format_cannot_hold_is_refused(tmp_path, split):
    Table({"id": range(30), "spectrum": np.ones((30, 4))}).write(tmp_path / "a.fits")
    assert split(tmp_path / "a.fits", "--id", "id", "--format", "ipac").refused("as ipac", "ecsv")
    assert split(tmp_path / "a.fits", "--id", "id", "--format", "xlsx").refused("votable, ecsv")


@pytest.mark.parametrize("kind", [k for k in KINDS if re.match("fits|vot|hdf|.*parq|json$", k)])
def test_a_truncated_download_is_refused(kind, tmp_path, split):
    path = saved(kind, tmp_path)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    assert split(path, "--id", "id").refused("truncated")


@pytest.mark.parametrize("format", FORMATS)
def test_conversion_keeps_every_kind_of_integer(tmp_path, format):
    kinds = ["i1", "u1", "i2", "u2", "u4", "i8"]
    table = Table({"id": range(20)} | {k: np.full(20, np.iinfo(k).max, k) for k in kinds})
    asp.split(table, asp.Sources("id")).write(tmp_path / "out", format=format, html=False)
    rows = read_back(tmp_path / "out" / f"test{FORMATS[format][0]}", format)
    assert [int(rows[kind][0]) for kind in kinds] == [np.iinfo(kind).max for kind in kinds]
