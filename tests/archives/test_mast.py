import json

import pytest

import astrosplit as asp
from tests.archives.simulated import IDS, LOG, log_page, reply

HST = ["--where", "obs_collection=HST"]


def test_every_page_of_a_slow_query(server):
    server.faults["invoke"] = [log_page(1, [], status="EXECUTING")] * 2
    log = asp.fetch_mast(where={"obs_collection": "HST"}, server=server.url)
    assert [request.mashup["page"] for request in server.sent("invoke")] == [1, 1, 1, 2, 3]
    assert log["obsid"].tolist() == IDS[:25]
    assert log["calib_level"].tolist() == [row["calib_level"] for row in LOG]
    assert (log["t_min"].unit, log["s_ra"].meta["ucd"]) == ("d", "pos.eq.ra")


def test_criteria_in_a_cone(server):
    where = {"instrument_name": ['A"&B', "WFC3*"], "t_min": "59000..6e4", "calib_level": [2, 3]}
    log = asp.fetch_mast(where=where, ra=10, dec=-5, radius="30arcmin", server=server.url)
    sent = server.requests[-1].mashup
    assert sent["service"] == "Mast.Caom.Filtered.Position"
    assert sent["params"]["position"] == "10.0, -5.0, 0.5"
    assert sent["params"]["filters"] == [
        {"paramName": "instrument_name", "values": ['A"&B'], "freeText": "WFC3%"},
        {"paramName": "t_min", "values": [{"min": 59000, "max": 60000}]},
        {"paramName": "calib_level", "values": ["2", "3"]},
    ]
    assert json.loads(log.meta["QUERY"])["params"] == sent["params"]


def test_a_cone_alone_and_some_columns(server):
    log = asp.fetch_mast(ra=10, dec=-5, radius="1deg", columns="t_min,obsid", server=server.url)
    sent = server.requests[-1].mashup
    assert (sent["service"], sent["params"]) == (
        "Mast.Caom.Cone",
        {"ra": 10, "dec": -5, "radius": 1},
    )
    assert log.colnames == ["t_min", "obsid"]


@pytest.mark.parametrize(
    ("pages", "phrase"),
    [
        ([None, log_page(2, LOG[10:15])], "sent 20 rows"),
        ([None, log_page(2, paging=None)], "announced 25"),
        ([None, log_page(1), log_page(3)], "may be incomplete"),
        ([None, log_page(2, total=26)], "announced 25 or 26"),
        ([None, log_page(2, status="ERROR", msg="Out of memory")], "Out of memory"),
        ([None, log_page(2, status="ABORTED")], "ABORTED"),
        ([None, reply(b"{}")], "reported an error"),
        ([None, reply(b'{"status": "COMPLETE", "data": [{"obs')], "unusable"),
        ([log_page(1, [], total=0)], "found no rows"),
        ([log_page(1, [], status="EXECUTING")] * 10_000, "within 0.5 s"),
    ],
)
def test_unsound_pages(server, ask, pages, phrase):
    server.faults["invoke"] = list(pages)
    assert ask("mast", *HST, "--timeout", 0.5 if len(pages) > 9 else 60).refused(phrase)


@pytest.mark.parametrize(
    ("words", "phrase"),
    [
        ([], "Nothing says which"),
        (["--where", "instrument=ACS"], "Did you mean 'instrument_name'?"),
        ([*HST, "--where", "t_min=59000"], "t_min=LOW..HIGH"),
        (["--where", "t_min=1,2"], "t_min=LOW..HIGH"),
        (["--where", "t_min=2..1"], "t_min=LOW..HIGH"),
        (["--where", "calib_level=1..3"], "calib_level=A,B"),
        (["--where", "instrument_name=A*,B*"], "several wildcards"),
    ],
)
def test_criteria_that_astroquery_would_drop_or_misread(server, ask, words, phrase):
    assert ask("mast", *words).refused(phrase)
    assert not server.sent("invoke")
