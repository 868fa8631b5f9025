import json
from datetime import UTC, datetime

import pandas as pd
import pytest
from astropy.io import fits, votable
from astropy.table import Table

import astrosplit as asp
from tests.archives.simulated import IDS, document, reply, table_xml
from tests.io.test_column_notes import VOTABLES, means_the_same

QUERY = (
    "SELECT * -- \N{GREEK SMALL LETTER ALPHA} Cen\nFROM stars WHERE "
    + "name <> 'a''b' OR " * 9
    + "x"
)


def unescaped(text):
    return text.encode().decode("unicode_escape")


@pytest.mark.parametrize("suffix", ["fits", "vot", "ecsv", "parquet", "h5", "tbl"])
def test_ids_units_and_the_query_are_kept(server, ask, suffix):
    out = ask("tap", QUERY, out=f"stars.{suffix}").out
    table = Table.read(out, **{"format": "ascii.ipac"} if suffix == "tbl" else {})
    meta = dict(table.meta)
    if suffix == "vot":
        meta = {info.name: info.value for info in votable.parse(out).iter_info()}
    if suffix == "tbl":
        meta = {name: own["value"] for name, own in meta["keywords"].items()}
        meta["QUERY"] = unescaped(meta["QUERY"])  # astropy's writer doubles backslashes
    assert table["Source"].tolist() == IDS
    assert table["Plx"].unit == "mas"
    assert (meta["SERVER"], unescaped(meta["QUERY"])) == (f"{server.url}/tap", QUERY)
    assert abs(datetime.fromisoformat(meta["FETCHED"]) - datetime.now(UTC)).total_seconds() < 60
    if suffix == "fits":
        assert fits.getval(out, "TUCD2", 1) == "pos.eq.ra;meta.main"
    elif suffix != "tbl":
        assert table["x"].meta["ucd"] == "pos.eq.ra;meta.main"


def test_a_quote_before_a_slash_survives_in_fits(ask):
    query = "SELECT * FROM stars WHERE name = 'a' /* b */"
    assert unescaped(fits.getval(ask("tap", query).out, "QUERY", 1)) == query


@pytest.mark.parametrize("suffix", ["fits", "parquet", "vot", "ecsv", "h5"])
def test_split_finds_the_saved_positions_by_their_ucds(ask, split, suffix):
    run = split(ask("tap", QUERY, out=f"stars.{suffix}").out, "--radius", "1arcsec")
    assert sum(side["groups"] for side in run.report["sides"].values()) == len(IDS)


@pytest.mark.parametrize("suffix", ["fits", "vot", "ecsv", "parquet", "h5", "tbl"])
@pytest.mark.parametrize("kind", VOTABLES)
def test_the_frame_epoch_and_time_scale_are_kept(server, tmp_path, kind, suffix):
    server.faults["sync"], out = [reply(VOTABLES[kind])], tmp_path / f"stars.{suffix}"
    table = asp.fetch_tap(server.url, QUERY, out=out)
    assert means_the_same([out], kind)
    assert means_the_same([table], kind)


def test_csv_has_the_frame_beside_it_and_says_that_it_lacks_it(server, ask, caplog):
    server.faults["sync"] = [reply(VOTABLES["fk4"])]
    notes = ask("tap", QUERY, out="stars.csv").out.with_name("stars.csv.json")
    assert json.loads(notes.read_text())["columns"]["x"]["coosys"] == "fk4 B1950"
    assert "stars.csv cannot record that x is in the frame fk4 B1950" in caplog.text


def test_csv_has_its_metadata_beside_it(ask):
    run = ask("tap", QUERY, out="stars.csv")
    notes = json.loads(run.out.with_name("stars.csv.json").read_text())
    assert pd.read_csv(run.out)["Source"].tolist() == IDS
    assert (notes["QUERY"], notes["columns"]["Plx"]) == (QUERY, {"unit": "mas"})
    assert "stars.csv.json" in run.stdout


def test_a_file_is_replaced_only_on_request_and_only_by_a_whole_one(server, ask, tmp_path):
    out = tmp_path / "saved/table.fits"
    out.write_text("mine")
    ask("tap", QUERY).refused("exists", "--overwrite")
    assert not server.requests
    server.faults["sync"] = [reply(code=404)]
    ask("tap", QUERY, "--overwrite").refused("HTTP 404")
    assert out.read_text() == "mine"
    assert len(Table.read(ask("tap", QUERY, "--overwrite").out)) == len(IDS)


def test_a_file_that_appears_during_the_fetch_is_kept(server, ask, tmp_path):
    out = tmp_path / "late.fits"

    def meanwhile(handler, request):
        out.write_text("mine")
        server.on_sync(request)(handler, request)

    server.faults["sync"] = [meanwhile]
    ask("tap", QUERY, out=out).refused("exists")
    assert out.read_text() == "mine"
    assert {path.name for path in tmp_path.iterdir()} == {"late.fits", "saved"}


def test_a_table_that_the_format_cannot_hold_leaves_nothing(server, ask):
    broken_line = table_xml([["a\nb"]], {"note": 'datatype="char" arraysize="*"'})
    server.faults["sync"] = [reply(document(broken_line))]
    assert ask("tap", QUERY, out="notes.tbl").refused("cannot be written as ipac")


@pytest.mark.parametrize(("out", "phrase"), [("a.xyz", "which format"), ("no/a.fits", "no folder")])
def test_a_bad_name_is_refused_before_asking(server, ask, out, phrase):
    assert ask("tap", QUERY, out=out).refused(phrase)
    assert not server.requests
