"""Damaged files and mistyped options give a result or a refusal: quickly, and in little memory."""

import os
import resource
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import astrosplit as asp
from tests.samples import KINDS, catalogue, saved

pytestmark = pytest.mark.filterwarnings("ignore")

TRIALS = int(os.environ.get("ASTROSPLIT_EXAMPLES", 30))
SNIPPETS = [
    b"\0",
    b"\n",
    b'"',
    b"-1",
    b"9" * 12,
    b"\xff\xff\xff\x7f",
    b"<TD>",
    b"</TR>",
    b"|",
    b"{",
    b"#",
    b"=",
    b"*",
    b" ",
]


@contextmanager
def capped(spare_bytes=2**31, cpu_seconds=20):
    """Processor time, since a busy machine stretches the clock. It allows for compiling."""
    statm, limits = Path("/proc/self/statm"), resource.getrlimit(resource.RLIMIT_DATA)
    if statm.exists():
        used = int(statm.read_text().split()[5]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_DATA, (used + spare_bytes, limits[1]))
    start = time.process_time()
    try:
        with suppress(asp.AstrosplitError):
            yield
    finally:
        resource.setrlimit(resource.RLIMIT_DATA, limits)
    assert time.process_time() - start < cpu_seconds


def damage(content, rng):
    content = bytearray(content)
    for _ in range(rng.integers(1, 4)):
        filled = np.flatnonzero(np.frombuffer(bytes(content) + b"x", np.uint8) > 32)
        at, snippet = rng.choice(filled), SNIPPETS[rng.integers(len(SNIPPETS))]
        start, length = at, rng.integers(1, 30)
        stop, new = [
            (at + len(snippet), snippet),
            (at + 1, rng.bytes(1)),
            (at, snippet),
            (at + length, b""),
            (len(content), b""),
        ][rng.choice(5, p=[0.4, 0.35, 0.1, 0.1, 0.05])]
        content[start:stop] = new
    return bytes(content)


@pytest.mark.parametrize("kind", KINDS)
def test_damaged_files(kind, tmp_path):
    path = saved(kind, tmp_path, catalogue(8))
    content, rng = path.read_bytes(), np.random.default_rng(0)
    assert len(asp.split(path, asp.Sources("id", "1arcsec"), balance=True).labels) == 24
    for trial in range(TRIALS):
        path.write_bytes(damage(content, rng))
        out, finished = tmp_path / str(trial), False
        with capped():
            result = asp.split(path, asp.Sources("id", "1arcsec"), balance=True)
            finished = result.write(out, html=False).rows == len(result.labels)
        assert out.exists() == finished


TYPED = st.text("0123456789.e+-:hdms°'\" <>=zarcyinf/", max_size=14) | st.text(max_size=5)


NUMBER = np.arange(30)
TABLE = {"ra": NUMBER / 5, "dec": 1.0 + 0 * NUMBER, "z": 1.0 * NUMBER, "mjd": 6e4 + 20 * NUMBER}
# Each way to type an option, with a sound text for it.
OPTIONS = [
    (lambda text: asp.Sources(radius=text), "2 arcsec"),
    (lambda text: asp.Sources(radius="1arcsec", epoch=text), "2016.5"),
    (lambda text: asp.Sources(radius="1arcsec", frame=f"fk5 {text}"), "J1975"),
    (lambda text: asp.Sources(radius="1arcsec", angle_unit=text), "deg"),
    (asp.Periods, "30d"),
    (lambda text: asp.Periods("month", longitude=text), "70.7W"),
    (lambda text: asp.Cut("mjd", 60400, gap=text), "30d"),
    (lambda text: asp.Cut("mjd", text), "2024-01-01"),
    (asp.Cut.regime, "z<=5"),
    (lambda text: asp.Cut.regime(f"z>={text}"), "2e1"),
]
# Two rows, and for each column two other sound cells.
STARS = {
    "ra": ["1", "2"],
    "dec": ["3", "4"],
    "pmra": [1, 2],
    "pmdec": [1, 2],
    "ref_epoch": [2000] * 2,
}
CELLS = {
    "ra": ["01:02:03", "04:05:06"],
    "dec": ["-3.5", "+4e0"],
    "date": ["2020-01-01", "2021-01-01"],
    "pmra": ["-1.5", "2e1"],
    "ref_epoch": ["J2000", "2016.0"],
}
EXTREMES = ["1e999d", "1e-999arcsec", "1deg**99999999", "1" + "(" * 90, "z>=1e999", "1" * 100_000]


@pytest.mark.parametrize(("rule", "sound"), OPTIONS, ids=[sound for _, sound in OPTIONS])
def test_mistyped_options(rule, sound):
    def rows(text):
        """None after a refusal."""
        with capped():
            return len(asp.split(TABLE, rule(text)).labels)

    def splits_all_or_refuses(text):
        assert rows(text) in (30, None)

    assert (rows(sound), rows(f"{sound}?x")) == (30, None)
    for text in EXTREMES:
        splits_all_or_refuses(text)
    given(TYPED)(splits_all_or_refuses)()


@pytest.mark.parametrize("name", CELLS)
def test_mistyped_cells(name):
    def rows(cells):
        with capped():
            table = STARS | {name: cells}
            return asp.split(table, asp.Sources(radius="1arcsec"), balance=True).report.rows

    # No rule reads the date, so no text there is a reason to refuse.
    (first, second), mistyped = CELLS[name], 2 if name == "date" else None

    @given(st.lists(TYPED, min_size=2, max_size=2))
    def splits_all_or_refuses(cells):
        assert rows(cells) in (2, mistyped)

    assert (rows([first, second]), rows([first, f"{second}?x"])) == (2, mistyped)
    splits_all_or_refuses()
