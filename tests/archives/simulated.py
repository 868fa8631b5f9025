"""A loopback server that simulates SIMBAD, VizieR, MAST and a TAP service, and their faults."""

import email
import io
import json
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import parse_qsl, urlsplit
from xml.sax.saxutils import escape

from astropy.table import Table

IDS = [5853498713190525697 + 2 * n for n in range(60)]  # odd, so no float holds one
STARS = [(star, 10 + n, n - 30, "" if n == 3 else n / 4, f"s{n}") for n, star in enumerate(IDS)]
STAR_FIELDS = {
    "Source": 'datatype="long" ucd="meta.id;meta.main"',
    "x": 'datatype="double" unit="deg" ucd="pos.eq.ra;meta.main"',
    "y": 'datatype="double" unit="deg" ucd="pos.eq.dec;meta.main"',
    "Plx": 'datatype="double" unit="mas"',
    "Gmag": 'datatype="char" arraysize="*"',
}
OBJECTS = {
    "m31": ["M  31"],
    "ngc224": ["M  31"],
    "m1": ["M   1"],
    "crab": ["M   1"],
    "barnard'sstar": ["NAME Barnard's star"],
    "tic261136679": ["* pi. Men"],
    "pimen": ["* pi. Men"],
    "twins": ["HD 1", "HD 2"],
}
LOG_COLUMNS = {
    "obsid": ("long", {"vot.datatype": "long"}),
    "obs_collection": ("string", {"vot.datatype": "char", "separator": ";"}),
    "instrument_name": ("string", {"vot.datatype": "char", "vot.ucd": "instr"}),
    "calib_level": ("int", {"vot.datatype": "int"}),
    "s_ra": ("float", {"vot.datatype": "double", "vot.unit": "deg", "vot.ucd": "pos.eq.ra"}),
    "s_dec": ("float", {"vot.datatype": "double", "vot.unit": "deg", "vot.ucd": "pos.eq.dec"}),
    "t_min": ("float", {"vot.datatype": "double", "vot.unit": "d", "vot.ucd": "time.start"}),
}
LOG = [
    dict(zip(LOG_COLUMNS, (star, "HST", f"CAM{n % 3}", n or None, n, -n, 59000 + n), strict=True))
    for n, star in enumerate(IDS[:25])
]


def table_xml(rows=STARS, fields=STAR_FIELDS, name="result"):
    head = "".join(f'<FIELD name="{escape(name)}" {about}/>' for name, about in fields.items())
    cells = ("".join(f"<TD>{escape(str(cell))}</TD>" for cell in row) for row in rows)
    body = "".join(f"<TR>{row}</TR>" for row in cells)
    return f'<TABLE name="{name}">{head}<DATA><TABLEDATA>{body}</TABLEDATA></DATA></TABLE>'


def status(value, words=""):
    return f'<INFO name="QUERY_STATUS" value="{value}">{escape(words)}</INFO>'


def document(*parts, after=""):
    return (
        '<?xml version="1.0" encoding="UTF-8"?>'
        '<VOTABLE version="1.3" xmlns="http://www.ivoa.net/xml/VOTable/v1.3">'
        f'<RESOURCE type="results">{"".join(parts)}</RESOURCE>{after}</VOTABLE>'
    ).encode()


def reply(body=b"", code=200, headers=None):
    """A responder, like each method of `Archives`: it takes the handler and the request."""

    def respond(handler, request):
        handler.send_response(code)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            if value is not None:
                handler.send_header(name, str(value))
        handler.end_headers()
        handler.wfile.write(body)

    return respond


def slowly(at_once, dripped=b""):
    """Sends some raw bytes, then the others one by one, and never finishes."""

    def respond(handler, request):
        handler.wfile.write(at_once)
        for byte in dripped:
            if not handler.server.released.wait(0.02):
                handler.wfile.write(bytes([byte]))
        handler.server.released.wait(10)

    return respond


class Request(NamedTuple):
    method: str
    path: str
    headers: dict
    body: bytes
    time: float

    @property
    def form(self):
        kind = self.headers.get("Content-Type", "")
        if not kind.startswith("multipart"):
            return dict(parse_qsl(self.body.decode()))
        message = email.message_from_bytes(f"Content-Type: {kind}\r\n\r\n".encode() + self.body)
        return {
            part.get_param("name", header="content-disposition"): part.get_payload(
                None, True
            ).decode()
            for part in message.get_payload()
        }

    @property
    def lines(self):
        return dict(line.partition("=")[::2] for line in self.body.decode().split("\n"))

    @property
    def mashup(self):
        return json.loads(self.form["request"])

    @property
    def upload(self):
        return Table.read(io.BytesIO(self.form["script_infos"].encode()), format="votable")


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        path = urlsplit(self.path).path
        request = Request(self.command, path, dict(self.headers), body, time.monotonic())
        self.server.requests.append(request)
        with suppress(ConnectionError):
            self.server.responder(request)(self, request)

    do_POST = do_DELETE = do_GET

    def log_message(self, *_):
        pass


class Archives(ThreadingHTTPServer):
    """Answers soundly, except that `faults[last word of a path]` lists the next responders."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests, self.faults, self.released = [], {}, threading.Event()
        self.default_limit, self.hard_limit = 10, 1000
        self.phases, self.job_query = ["PENDING", "QUEUED", "COMPLETED"], None
        self.tables = ["I/355/gaiadr3", "J/ApJ/706/83/ysos", "J/ApJ/706/83/table1"]

    def sent(self, word):
        return [request for request in self.requests if request.path.endswith(f"/{word}")]

    def responder(self, request):
        word = request.path.rpartition("/")[2]
        fault = self.faults[word].pop(0) if self.faults.get(word) else None
        sound = getattr(self, f"on_{word}", None)
        return fault or (sound(request) if sound else reply(b"<h1>Not Found</h1>", 404))

    def on_capabilities(self, request):
        return reply(
            '<v:capabilities xmlns:v="http://www.ivoa.net/xml/VOSICapabilities/v1.0" '
            'xmlns:tr="http://www.ivoa.net/xml/TAPRegExt/v1.0" '
            'xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance">'
            '<capability standardID="ivo://ivoa.net/std/TAP" xsi:type="tr:TableAccess">'
            f'<outputLimit><default unit="row">{self.default_limit}</default>'
            f'<hard unit="row">{self.hard_limit}</hard></outputLimit>'
            "</capability></v:capabilities>".encode()
        )

    def on_sync(self, request):
        rows, fields = STARS, STAR_FIELDS
        if request.path == "/simbad/sim-tap/sync":
            fields = {"main_id": STAR_FIELDS["Gmag"], "object_number_id": 'datatype="long"'}
            rows = [
                (main_id, number)
                for name, number in request.upload[::-1].iterrows()
                for main_id in OBJECTS.get(name.replace(" ", "").lower(), [""])
            ]
        limit = min(int(request.form.get("MAXREC", self.default_limit)), self.hard_limit)
        if limit + 1 >= 2**31:  # as OpenCADC's servers, which ask their database for one row more
            return reply(b"PSQLException: LIMIT must not be negative", 400)
        overflow = status("OVERFLOW") * (len(rows) > limit)
        return reply(document(status("OK"), table_xml(rows[:limit], fields), overflow))

    def on_async(self, request):
        self.job_query = request
        return self.on_phase(request)

    def on_phase(self, request):
        return reply(code=303, headers={"Location": f"{self.url}/tap/async/job"})

    def on_job(self, request):
        phase = self.phases.pop(0) if len(self.phases) > 1 else self.phases[0]
        ending = {
            "COMPLETED": f'<results><result id="result" xlink:href="{self.url}/rows"/></results>',
            "ERROR": '<errorSummary type="fatal"><message>No such table</message></errorSummary>',
        }
        return reply(
            '<job xmlns="http://www.ivoa.net/xml/UWS/v1.0" '
            'xmlns:xlink="http://www.w3.org/1999/xlink">'
            f"<jobId>job</jobId><phase>{phase}</phase>{ending.get(phase, '')}</job>".encode()
        )

    def on_rows(self, request):
        return self.on_sync(self.job_query)

    def on_votable(self, request):
        source, most = request.lines["-source"], request.lines["-out.max"]
        rows = STARS if most == "unlimited" else STARS[: int(most)]
        tables = [table_xml(rows, name=name) for name in self.tables if name.startswith(source)]
        if not tables:
            return reply(document(f'<INFO name="Error" value="Catalog not found: {source}"/>'))
        return reply(document(*tables, status("OVERFLOW") * (rows != STARS)))

    def on_columnsconfig(self, request):
        return reply(json.dumps({name: own[1] for name, own in LOG_COLUMNS.items()}).encode())

    def on_invoke(self, request):
        return log_page(request.mashup["page"])


def log_page(number, rows=None, total=25, **changes):
    rows = LOG[10 * number - 10 : 10 * number] if rows is None else rows
    page = {
        "status": "COMPLETE",
        "fields": [{"name": name, "type": own[0]} for name, own in LOG_COLUMNS.items()],
        "data": rows,
        "paging": {"page": number, "pagesFiltered": -(-total // 10), "rowsFiltered": total},
    }
    return reply(json.dumps(page | changes).encode())
