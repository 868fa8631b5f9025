import gzip
import socket
import time
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime
from itertools import pairwise

import pytest

import astrosplit as asp
from astrosplit.archives import connection
from tests.archives.simulated import IDS, document, reply, slowly, status, table_xml

WHOLE = document(table_xml())
HEAD = b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % len(WHOLE)
CUT_SHORT = reply(WHOLE[:900], headers={"Content-Length": len(WHOLE)})
QUERY = "SELECT * FROM stars"


@pytest.fixture(params=["tap", "vizier", "mast", "resolve"])
def client(request, csv):
    """A sound command, and the last word of the path that gives its rows."""
    return {
        "tap": (["tap", QUERY], "sync"),
        "vizier": (["vizier", "I/355/gaiadr3"], "votable"),
        "mast": (["mast", "--where", "obs_collection=HST"], "invoke"),
        "resolve": (["resolve", csv({"name": ["M31"]}), "--id", "name"], "sync"),
    }[request.param]


def pauses(requests):
    return [later.time - earlier.time for earlier, later in pairwise(requests)]


def test_every_client_outlasts_passing_faults(server, ask, client):
    words, path = client
    server.faults[path] = [reply(code=503), CUT_SHORT, lambda handler, request: None]
    assert ask(*words).status == 0
    assert len({request.body for request in server.sent(path)[:4]}) == 1


def test_every_client_gives_up(server, ask, client):
    words, path = client
    server.faults[path] = [reply(b"<p>Down &amp; out</p>", 502)] * 9
    assert ask(*words, "--retries", 2).refused("After 3 attempts", "HTTP 502: Down & out.")
    assert len(server.sent(path)) == 3


def test_every_client_times_out(server, ask, client):
    words, path = client
    server.faults[path] = [slowly(HEAD, WHOLE)]
    assert ask(*words, "--timeout", 0.3).refused("within 0.3 s", "--timeout 60")


@pytest.mark.parametrize("body", [b"", b"<html><body>Please log in</body></html>", b"[1]"])
def test_every_client_refuses_what_is_no_table(server, ask, client, body):
    words, path = client
    server.faults[path] = [reply(body)]
    assert ask(*words).refused("The reply of", server.url.removeprefix("http://"))


@pytest.mark.parametrize(
    ("path", "stall"),
    [
        ("capabilities", slowly(b"")),
        ("sync", slowly(b"")),
        ("sync", slowly(b"", HEAD)),
        ("sync", slowly(HEAD + WHOLE[:900])),
        ("sync", slowly(HEAD, WHOLE)),
    ],
    ids=["at first", "silent", "dripping header", "midway", "dripping body"],
)
def test_the_timeout_covers_the_whole_reply(server, path, stall):
    fetch_tap, server.faults[path], start = asp.fetch_tap, [stall], time.monotonic()
    with pytest.raises(asp.ArchiveError, match=r"within 0\.2 s"):
        fetch_tap(server.url, QUERY, timeout=0.2)
    assert 0.2 <= time.monotonic() - start < 3


@pytest.mark.parametrize(
    "cut",
    [
        CUT_SHORT,
        reply(WHOLE[: WHOLE.index(b"</TR>") + 5], headers={"Content-Length": None}),
        reply(WHOLE.removesuffix(b"</RESOURCE></VOTABLE>")),
        reply(
            b"9999\r\n" + WHOLE, headers={"Content-Length": None, "Transfer-Encoding": "chunked"}
        ),
        reply(gzip.compress(WHOLE)[:-200], headers={"Content-Encoding": "gzip"}),
    ],
    ids=["length", "after a row", "before the status", "chunked", "gzip"],
)
def test_a_truncated_body_is_never_a_short_table(server, ask, cut):
    server.faults["sync"] = [cut]
    run = ask("tap", QUERY, "--retries", 0)
    assert run.refused()
    assert "no whole reply" in run.stderr or "breaks off" in run.stderr


def test_compression_and_redirects_with_cookies(server):
    server.faults["sync"] = [reply(code=303, headers={"Location": "/rows", "Set-Cookie": "a=b"})]
    server.faults["rows"] = [reply(gzip.compress(WHOLE), headers={"Content-Encoding": "gzip"})]
    assert asp.fetch_tap(server.url, QUERY)["Source"].tolist() == IDS
    assert server.sent("rows")[0].headers["Cookie"] == "a=b"


def test_pauses_double_and_obey_retry_after(server, monkeypatch):
    monkeypatch.setattr(connection, "BACKOFF_S", 0.05)
    busy = [reply(code=503, headers={"Retry-After": "soon"})] * 3
    server.faults["sync"] = [*busy, reply(code=429, headers={"Retry-After": 1})]
    asp.fetch_tap(server.url, QUERY, retries=4)
    waited = pauses(server.sent("sync"))
    assert all(own >= least for own, least in zip(waited, [0, 0.1, 0.2, 1], strict=True))


@pytest.mark.parametrize("as_date", [False, True])
def test_a_pause_beyond_the_timeout_fails_at_once(server, ask, as_date):
    later = format_datetime(datetime.now(UTC) + timedelta(seconds=3650), usegmt=True)
    server.faults["sync"] = [reply(code=429, headers={"Retry-After": later if as_date else 3600})]
    assert ask("tap", QUERY).refused("HTTP 429", "asks for a pause of 36")
    assert len(server.sent("sync")) == 1


@pytest.mark.parametrize("code", [200, 400, 500])
def test_a_refused_query_is_quoted_and_not_repeated(server, ask, code):
    server.faults["sync"] = [reply(document(status("ERROR", "Unknown column 'g' <here>")), code)]
    assert ask("tap", QUERY).refused("Unknown column 'g' <here>")
    assert len(server.sent("sync")) == 1


def test_five_requests_a_second_across_calls(paced_server):
    fetch_tap, start = asp.fetch_tap, time.monotonic()
    for _ in range(2):
        fetch_tap(paced_server.url, QUERY)
    times = [request.time - start for request in paced_server.requests]
    assert all(own >= due for own, due in zip(times, [0, 0.2, 0.4, 0.6], strict=True))


def test_a_closed_port(brisk):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        with pytest.raises(asp.ArchiveError, match=r"After 4 attempts.*refused"):
            asp.fetch_tap(f"http://127.0.0.1:{unheard.getsockname()[1]}", QUERY)


def test_a_password_is_sent_and_not_recorded(server):
    table = asp.fetch_tap(server.url.replace("//", "//me:secret@"), QUERY)
    assert server.requests[-1].headers["Authorization"] == "Basic bWU6c2VjcmV0"
    assert table.meta["SERVER"] == server.url


@pytest.mark.parametrize(
    "bad", [{"timeout": 0}, {"timeout": "nan"}, {"timeout": "1e99"}, {"retries": -1}, {"maxrec": 0}]
)
def test_bad_settings(server, bad):
    with pytest.raises(asp.RequestError, match=next(iter(bad))):
        asp.fetch_tap(server.url, QUERY, **bad)
    assert not server.requests


def test_bad_addresses(server):
    for url in ["", server.url.replace("http", "ftp"), f"{server.url}/?a=b", f"{server.url}/a\nb"]:
        with pytest.raises(asp.RequestError, match="not the address"):
            asp.fetch_tap(url, QUERY)
    assert not server.requests
