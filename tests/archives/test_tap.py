import pytest

import astrosplit as asp
from tests.archives.simulated import IDS, STARS, document, reply, status, table_xml

QUERY = "SELECT * FROM stars WHERE name = 'Barnard''s & \N{GREEK SMALL LETTER ALPHA}+1'"


@pytest.mark.parametrize("async_job", [False, True])
def test_all_rows_come_despite_the_default_limit(server, async_job):
    table = asp.fetch_tap(f"{server.url}/tap/", QUERY, async_job=async_job)
    assert table["Source"].tolist() == IDS
    (request,) = server.sent("async" if async_job else "sync")
    assert (request.form["QUERY"], request.form["MAXREC"]) == (QUERY, "1000")
    assert (server.requests[-1].method == "DELETE") == async_job


@pytest.mark.parametrize("absent", [reply(code=404), reply(b"<html>")])
def test_a_service_without_capabilities(server, absent):
    server.faults["capabilities"] = [absent]
    assert len(asp.fetch_tap(server.url, QUERY)) == len(STARS)


@pytest.mark.parametrize("flags", [[], ["--async"], ["--maxrec", 2**40]])
@pytest.mark.parametrize("stated", [False, True])
def test_the_row_limit_fits_a_server_that_adds_one_in_32_bits(server, ask, stated, flags):
    server.hard_limit, server.faults["capabilities"] = 2**31 - 1, [reply(code=404)] * (not stated)
    assert f"Saved {len(STARS)} rows" in ask("tap", QUERY, *flags).stdout


def test_a_limit_that_the_service_does_not_state_is_noticed(server, ask):
    server.hard_limit, server.faults["capabilities"] = 50, [reply(code=404)]
    assert ask("tap", QUERY).refused("limit of 50 rows")


@pytest.mark.parametrize("flags", [[], ["--async"], ["--maxrec", 50]])
def test_an_overflow_is_an_error(server, ask, flags):
    server.hard_limit = 50
    assert ask("tap", QUERY, *flags).refused("limit of 50 rows", "in parts")


@pytest.mark.parametrize(
    ("body", "phrase"),
    [
        (document(status("OK"), table_xml(), after=status("OVERFLOW")), "limit of 60 rows"),
        (document(table_xml().replace("</DATA>", status("OVERFLOW") + "</DATA>")), "limit of 60"),
        (document(table_xml().replace("</TABLE>", status("OVERFLOW") + "</TABLE>")), "limit of 60"),
        (document(status("OK"), table_xml(STARS * 2)), "limit of 120 rows"),
        (document(status("OK"), table_xml(), after=status("ERROR", "Disk full")), "Disk full"),
        (document(status("OK"), table_xml([])), "found no rows"),
        (document(status("OK")), "found no rows"),
        (document(table_xml([[2**63 + 5]], {"id": 'datatype="long"'})), "out of range"),
        (document('<TABLE><DATA><BINARY><STREAM href="rows"/></BINARY></DATA></TABLE>'), "another"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unsound_results(server, ask, body, phrase):
    server.hard_limit, server.faults["sync"] = 120, [reply(body)]
    assert ask("tap", QUERY).refused(phrase)


def test_text_beyond_its_stated_width_is_kept(server, ask):
    narrow = table_xml([["NGC 224"]], {"name": 'datatype="char" arraysize="3"'})
    server.faults["sync"] = [reply(document(narrow))]
    assert "NGC 224" in ask("tap", QUERY, out="a.csv").out.read_text()


@pytest.mark.parametrize(
    ("phase", "timeout", "phrase"),
    [("ERROR", "1min", "ended as ERROR: No such table"), ("EXECUTING", 0.7, "within 0.7 s")],
)
def test_a_job_that_fails_or_never_ends_is_deleted(server, ask, phase, timeout, phrase):
    server.phases = ["PENDING", phase]
    assert ask("tap", QUERY, "--async-job", "--timeout", timeout).refused(phrase)
    assert server.requests[-1].method == "DELETE"


def test_a_blank_query(server, ask):
    assert ask("tap", " ").refused("no query")
    assert not server.requests
