"""A file that states its length is held to it, and one that claims too much is refused at once."""

import bz2
import gzip
import shlex
import shutil
import tempfile

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from astropy.io import fits
from astropy.table import Table

import astrosplit as asp
from astrosplit.io import stored
from astrosplit.io.inputs import open_tables
from tests.samples import catalogue, saved

pytestmark = pytest.mark.filterwarnings("ignore")

SUMMARY = "File Summary:\n FileName Lrecl Records\nReadMe 80 . This\ntable.dat 62 {} Stars\n"


def edited(path, old, new):
    content = path.read_bytes()
    assert old in content
    path.write_bytes(content.replace(old, new, 1))
    return path


def ipac(folder, rows, spelling="RowsRetrieved = {}"):
    return edited(saved("ipac", folder), b"|", f"\\{spelling.format(rows)}\n|".encode())


def cds(folder, rows):
    path = saved("cds", folder)
    edited(folder / "ReadMe", b"Byte-by", SUMMARY.format(rows).encode() + b"Byte-by")
    return path


def votable(kind):
    return lambda folder, rows: edited(
        saved(kind, folder), b"<TABLE", b'<TABLE utype="a>b" nrows="%d"' % rows
    )


def fits_table(kind):
    card = b"NAXIS2  = %20d"
    return lambda folder, rows: edited(saved(kind, folder), card % 90, card % rows)


# Each saves the 90 rows of the catalogue, in a file that states a given number.
STATING = {
    "ipac": ipac,
    "ipac as IRSA misspells it": lambda folder, rows: ipac(folder, rows, "RowsRetreived= '{}'"),
    "cds": cds,
    "votable": votable("votable"),
    "votable binary2": votable("votable binary2"),
    "fits": fits_table("fits"),
    "fits ascii": fits_table("fits ascii"),
}


@pytest.mark.parametrize("make", STATING.values(), ids=STATING)
@pytest.mark.parametrize("stated", [1, 89, 197])
def test_a_wrong_length_is_refused_whole_and_in_windows(make, stated, tmp_path, split):
    path = make(tmp_path, stated)
    counts = ["truncated"] if path.suffix == ".fits" else [f"states {stated} row", "holds 90"]
    assert split(path, "--id", "name").refused(*counts)
    with pytest.raises(asp.FileError, match="truncated"):
        open_tables(path, None)[0].windows(10)


@pytest.mark.parametrize("make", STATING.values(), ids=STATING)
@pytest.mark.parametrize("format", [None, "ipac", "votable", "fits"])
def test_a_true_length_passes_and_each_side_states_its_own(make, format, tmp_path):
    result = asp.split(make(tmp_path, 90), asp.Sources("name"))
    result.write(tmp_path / "out", format=format, html=False)
    (side,) = (tmp_path / "out").glob("train.*")
    (table,) = open_tables(side.rename(tmp_path / side.name), None)
    assert len(table.read(["name"], print)["name"]) == list(result.labels).count("train") < 90


def test_a_side_of_a_table_that_came_from_ipac_states_its_own_length(tmp_path):
    table = Table.read(ipac(tmp_path, 90), format="ascii.ipac")
    asp.split(table, asp.Sources("name")).write(tmp_path / "out", format="ipac", html=False)
    side = Table.read(tmp_path / "out/test.tbl", format="ascii.ipac")
    assert side.meta["keywords"]["RowsRetrieved"]["value"] == len(side)


def test_a_stored_side_with_its_inputs_count_loads_until_it_is_changed(tmp_path):
    """As 0.2.0 wrote the sides of a table in memory that came from IPAC."""
    asp.split(ipac(tmp_path, 90), asp.Sources("name")).write(out := tmp_path / "out", html=False)
    rows = len(asp.load(out).train)
    edited(out / "train.tbl", b"= %d" % rows, b"= 90")
    (table,) = open_tables(out / "train.tbl", None)
    assert len(table.read(["name"], print)["name"]) == rows
    (out / "train.tbl").write_text("".join((out / "train.tbl").open().readlines()[:-1]))
    with pytest.raises(asp.FileError, match="states 90 rows"):
        open_tables(out / "train.tbl", None)[0].read(["name"], print)


def test_a_real_ipac_table_that_broke_off(data, csv, split):
    lines = (data / "formats/irsa_wise.tbl").read_text().splitlines(keepends=True)
    assert split(csv("".join(lines), "a.tbl"), "--radius", "1arcsec").report["rows"] == 197
    cut = csv("".join(lines[: 128 - 197]), "b.tbl")
    assert split(cut, "--radius", "1arcsec").refused("197", "128")


def test_an_ipac_table_that_ends_within_its_last_row(tmp_path, split, csv):
    content = saved("ipac", tmp_path).read_bytes()
    assert split(csv(content.rstrip(), "whole.tbl"), "--id", "name").report["rows"] == 90
    assert split(csv(content[:-20], "cut.tbl"), "--id", "name").refused("is truncated")


def test_blank_lines_count_as_records_of_a_readme(tmp_path, split):
    path = cds(tmp_path, 91)
    path.write_text(path.read_text() + "\n")
    assert split(path, "--id", "name").report["rows"] == 90


def test_a_votable_may_leave_its_length_open_but_not_end_in_an_error(tmp_path, split):
    path = votable("votable")(tmp_path, 0)
    edited(path, b"</TABLE>", b'</TABLE><INFO name="QUERY_STATUS" value="OVERFLOW"/>')
    assert split(path, "--id", "name").report["rows"] == 90
    assert split(edited(path, b"OVERFLOW", b"ERROR"), "--id", "name").refused("failed query")


@pytest.mark.parametrize("stated", [0, 89])
def test_hidden_fits_rows_before_another_hdu(stated, tmp_path, split):
    path = saved("fits", tmp_path)
    fits.append(path, np.ones(3))
    edited(path, b"NAXIS2  = %20d" % 90, b"NAXIS2  = %20d" % stated)
    assert split(path, "--id", "name").refused(f"NAXIS2 states {stated} rows, and more data")


@pytest.mark.parametrize("after", [b"\n", bytes(2880), b"a special record".ljust(2880)])
def test_what_may_follow_a_fits_table(after, tmp_path, split):
    path = saved("fits", tmp_path)
    path.write_bytes(path.read_bytes() + after)
    assert split(path, "--id", "name").report["rows"] == 90


@pytest.fixture
def hats(tmp_path, csv):
    for pixel in (4, 5, 6):
        path = tmp_path / f"sky/dataset/Norder=1/Dir=0/Npix={pixel}.parquet"
        path.parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(pa.table({"id": np.arange(20) + 20 * pixel}), path)
    csv("dataproduct_type=object\nhats_nrows=60\n", "sky/hats.properties")
    csv("Norder,Npix\n1,4\n1,5\n1,6\n", "sky/partition_info.csv")
    return path


def test_a_catalogue_that_lacks_a_partition(hats, tmp_path, split):
    whole = split(tmp_path / "sky", "--id", "id")
    again = split(whole.out / "train", "--id", "id", "--salt", "x")
    assert (whole.report["rows"], again.report["rows"]) == (
        60,
        whole.report["sides"]["train"]["rows"],
    )
    hats.unlink()
    run = split(tmp_path / "sky", "--id", "id")
    assert run.refused("lacks 1 of the 3 partitions", "Npix=6")
    assert split(shlex.split(run.stderr.splitlines()[-1])[-1], "--id", "id").report["rows"] == 40
    (tmp_path / "sky/partition_info.csv").unlink()
    assert split(tmp_path / "sky", "--id", "id").refused("states 60 rows", "holds 40")


def test_a_catalogue_with_a_short_partition(hats, tmp_path, split):
    pq.write_table(pq.read_table(hats, partitioning=None)[:5], hats)
    assert split(tmp_path / "sky", "--id", "id").refused("states 60 rows", "holds 45")


def test_a_real_collection_that_lacks_a_partition(data, tmp_path, split):
    folder = shutil.copytree(data / "formats/hats_small_sky_source", tmp_path / "sky")
    lost = next(folder.glob("*source/dataset/*/*/Npix=45.parquet"))
    lost.parent.chmod(0o700)
    lost.unlink()
    assert split(folder, "--id", "object_id").refused("Npix=45")


def test_a_parquet_folder_that_lacks_a_file_of_its_metadata(tmp_path, split):
    footers, table = [], pa.table({"id": range(60), "band": list("gri") * 20})
    pq.write_to_dataset(table, tmp_path / "in", ["band"], metadata_collector=footers)
    pq.write_metadata(table.drop(["band"]).schema, tmp_path / "in/_metadata", footers)
    assert split(tmp_path / "in", "--id", "id").report["rows"] == 60
    shutil.rmtree(tmp_path / "in/band=r")
    assert split(tmp_path / "in", "--id", "id").refused("_metadata lists band=r/")


@pytest.mark.parametrize("rows", [1000, 10**12])
@pytest.mark.parametrize("kind", ["i8", [("id", "i8")]])
@pytest.mark.parametrize("chunks", [None, (100,)])
def test_hdf5_rows_that_were_never_written(rows, kind, chunks, tmp_path, split):
    with h5py.File(tmp_path / "a.h5", "w") as root:
        dataset = root.create_dataset("id", (rows,), kind, chunks=chunks)
        if chunks:
            dataset[:100] = np.arange(100).astype(kind)
    assert split(tmp_path / "a.h5", "--id", "id").refused(f"states {rows:,} rows")


def test_an_hdf5_column_may_be_left_at_its_fill_value_unless_it_is_vast(tmp_path, split):
    with h5py.File(tmp_path / "a.h5", "w") as root:
        root["id"] = np.arange(50)
        root.create_dataset("flag", (50,), "i1", fillvalue=7)
    with h5py.File(split(tmp_path / "a.h5", "--id", "id").out / "test.h5") as side:
        assert set(side["flag"][:]) == {7}
    with h5py.File(tmp_path / "a.h5", "a") as root:
        root.create_dataset("cube", (50, 10**8), "f4", chunks=(1, 1000))
    for flags in ([], ["--no-pixels"], ["--labels-only"]):
        assert split(tmp_path / "a.h5", "--id", "id", *flags).refused("/cube", "never written")
    assert split(tmp_path / "a.h5", "--id", "id", "--labels-only", "--no-pixels").status == 0


@pytest.mark.parametrize("pack", [gzip.compress, bz2.compress])
def test_unpacking_stops_at_its_limit_and_leaves_nothing(pack, csv, split, tmp_path, monkeypatch):
    monkeypatch.setattr(stored, "UNPACKED_BYTES", 1000)
    monkeypatch.setattr(tempfile, "tempdir", str(scratch := tmp_path / "scratch"))
    scratch.mkdir()
    bomb = csv(pack(b"id\n") + pack(b"1\n" * 2**21) * 2000, "bomb.csv.gz")
    assert split(bomb, "--id", "id").refused("200 times its size", "unpack it yourself")
    assert not list(scratch.iterdir())
    sound = csv(pack(saved("csv", tmp_path, catalogue(500)).read_bytes()), "sound.csv.gz")
    assert split(sound, "--id", "name").report["rows"] == 1500


def test_a_packed_image_that_claims_a_terabyte(csv, split):
    cards = {"SIMPLE": True, "BITPIX": 8, "NAXIS": 1, "NAXIS1": 10**12}
    content = (
        bz2.compress(fits.Header(cards).tostring().encode()) + bz2.compress(bytes(2**22)) * 9999
    )
    paths = [csv(content, f"{name}.fits.bz2") for name in "ab"]
    assert split(*paths, "--id", "OBJECT").refused("over 1 GiB")


@pytest.mark.parametrize("depth", [50, 300_000])
def test_the_depth_of_xml(depth, tmp_path, split):
    path = saved("votable", tmp_path)
    edited(path, b"<TABLE", b"<RESOURCE>" * depth + b"<TABLE")
    run = split(edited(path, b"</TABLE>", b"</TABLE>" + b"</RESOURCE>" * depth), "--id", "name")
    assert run.report["rows"] == 90 if depth == 50 else run.refused("100 levels")
