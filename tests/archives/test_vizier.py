import astropy.units as u
import pytest
from astropy.config import set_temp_cache
from astropy.table import Table

import astrosplit as asp
from tests.archives.simulated import IDS, STAR_FIELDS, STARS, document, reply, status, table_xml

GAIA = "I/355/gaiadr3"


def test_more_than_fifty_rows_and_no_cache(server, tmp_path):
    with set_temp_cache(tmp_path):
        for _ in range(2):
            assert asp.fetch_vizier("I/355", server=server.url)["Source"].tolist() == IDS
    assert len(server.requests) == 4
    assert not list(tmp_path.rglob("*.pickle"))


def test_the_request(server, ask):
    cone = ["--ra", "10:00:00", "--dec", "-02:30:00", "--radius", "30arcmin"]
    where = ["--where", "Gmag <= 15", "--where", "Plx=5..10"]
    run = ask("vizier", GAIA, *cone, *where, "--columns", "Source, x", out="a.ecsv")
    expected = {"-source": GAIA, "-out.max": "unlimited", "-out": "Source,x", "-c.rd": "0.5"}
    expected |= {"-c": "150.00000000-2.50000000", "Gmag": "<= 15", "Plx": "5..10"}
    assert server.requests[-1].lines.items() >= expected.items()
    assert Table.read(run.out).meta["QUERY"].split(r"\n") == server.requests[
        -1
    ].body.decode().split("\n")


def test_a_cone_of_quantities(server):
    asp.fetch_vizier(GAIA, ra=1 * u.hourangle, dec=0, radius=36 * u.arcsec, server=server.url)
    lines = server.requests[-1].lines
    assert (lines["-c"], float(lines["-c.rd"])) == ("15.00000000+0.00000000", pytest.approx(0.01))


def test_a_column_in_angle_brackets(server, ask):
    means = table_xml([[1]], {"<V>": STAR_FIELDS["Plx"]}, GAIA)
    server.faults["votable"] = [reply(document(means))] * 2
    assert "_V_" in ask("vizier", GAIA, "--where", "<V><9", out="a.tbl").out.read_text()
    assert server.requests[-1].lines["<V>"] == "<9"


def test_one_of_several_tables_is_chosen_before_the_download(server, ask):
    assert ask("vizier", "J/ApJ/706/83").refused("2 tables: ysos, table1", "--table ysos")
    assert [request.lines["-out.max"] for request in server.requests] == ["1"]
    assert ask("vizier", "J/ApJ/706/83", "--table", "table1").status == 0
    assert server.requests[-1].lines["-source"] == "J/ApJ/706/83/table1"


def test_a_table_in_pieces(server):
    pieces = table_xml(STARS[:7], name=GAIA), table_xml(STARS[7:], name=GAIA)
    server.faults["votable"] = [None, reply(document(*pieces))]
    assert asp.fetch_vizier(GAIA, server=server.url)["Source"].tolist() == IDS


@pytest.mark.filterwarnings("ignore:It is strongly recommended")
def test_a_stored_reply_that_only_states_its_limit(server, ask, data):
    cut = (data / "formats/vizier_kang2010.xml").read_bytes()
    whole = cut.replace(b'"-out.max" value="50"', b'"-out.max" value="unlimited"')
    server.faults["votable"] = [reply(cut)] * 3 + [reply(whole)]
    assert ask("vizier", "J/ApJ/706/83/ysos").refused("limit of 50 rows")
    saved = Table.read(ask("vizier", "J/ApJ/706/83/ysos").out)
    assert len(saved) == whole.split(b"</TABLE>")[0].count(b"<TR>")
    assert saved["AV"].unit == "mag"
    server.faults["votable"] = [reply(whole)] * 2
    ipac = Table.read(ask("vizier", "J/ApJ/706/83/ysos", out="a.tbl").out, format="ascii.ipac")
    assert (len(ipac), len(ipac.columns)) == (len(saved), len(saved.columns))


@pytest.mark.parametrize(
    ("rows", "notice", "phrase"),
    [
        (STARS, status("OVERFLOW"), "limit of 60 rows"),
        (STARS, '<INFO name="Warning" value="truncated result (maxtup=60)"/>', "limit of 60 rows"),
        (STARS, '<INFO name="Error" value="Request interrupted"/>', "Request interrupted"),
        (STARS, '<INFO name="-out.max" value="60"/>', "limit of 60 rows"),
        ([], "", "found no rows"),
    ],
)
def test_unsound_results(server, ask, rows, notice, phrase):
    server.faults["votable"] = [None, reply(document(table_xml(rows, name=GAIA), notice))]
    assert ask("vizier", GAIA).refused(phrase)


def test_an_unknown_or_substituted_catalogue(ask):
    assert ask("vizier", "I/999").refused("Catalog not found: I/999")
    assert ask("vizier", "I/35").refused("has no table I/35", GAIA)


@pytest.mark.parametrize(
    ("words", "phrase"),
    [
        (["I/355\n-out.max=5"], "not the designation"),
        (["I/355,II/246"], "not the designation"),
        ([GAIA, "--where", "Gmag<5\n-out.max=5"], "cannot be sent"),
        ([GAIA, "--where", "Gmag<5&-out.max=5"], "cannot be sent"),
        ([GAIA, "--where", "Gmag=<<====list"], "cannot be sent"),
        ([GAIA, "--where", "Gmag="], "cannot be sent"),
        ([GAIA, "--where", "-out.max=5"], "no column '-out.max'"),
        ([GAIA, "--where", "gmag<5"], "Did you mean 'Gmag'?"),
        ([GAIA, "--where", "Gmag"], "not a column and its constraint"),
        ([GAIA, "--where", "Gmag<5", "--where", "Gmag>1"], "two constraints"),
        ([GAIA, "--columns", "x\n-out.max=5"], "no column"),
        ([GAIA, "--ra", 1, "--dec", 2], "needs all of"),
        ([GAIA, "--ra", 1, "--dec", 2, "--radius", 5], "has no unit"),
        ([GAIA, "--ra", 1, "--dec", 2, "--radius", "0deg"], "between 0 and 180"),
        ([GAIA, "--ra", 1, "--dec", 91, "--radius", "1deg"], "not a position"),
        ([GAIA, "--ra", "M31", "--dec", "", "--radius", "1deg"], "not a position"),
    ],
)
def test_bad_requests_are_not_sent(server, ask, words, phrase):
    assert ask("vizier", *words).refused(phrase)
    assert all(request.lines["-out.max"] == "1" for request in server.requests)
