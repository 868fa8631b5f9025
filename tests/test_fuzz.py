"""Damaged files and mistyped options give a result or a refusal: quickly, and in little memory."""

import os
import resource
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import example, given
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
    for trial in range(TRIALS):
        path.write_bytes(damage(content, rng))
        out, finished = tmp_path / str(trial), False
        with capped():
            result = asp.split(path, asp.Sources("id", "1arcsec"), balance=True)
            finished = result.write(out, html=False).rows == len(result.labels)
        assert out.exists() == finished


TYPED = st.text("0123456789.e+-:hdms°'\" <>=zarcyinf/", max_size=14) | st.text(max_size=5)


@given(TYPED)
@example("1e999d")
@example("1e-999arcsec")
@example("1deg**99999999")
@example("1" + "(" * 90)
@example("z>=1e999")
@example("1" * 100_000)
def test_mistyped_options(text):
    table = {
        "ra": np.arange(30.0),
        "dec": np.zeros(30),
        "z": np.arange(30.0),
        "mjd": 6e4 + np.arange(30),
    }
    for rule in [
        lambda: asp.Sources(radius=text),
        lambda: asp.Sources(radius="1arcsec", epoch=text),
        lambda: asp.Sources(radius="1arcsec", frame=f"fk5 {text}"),
        lambda: asp.Sources(radius="1arcsec", angle_unit=text),
        lambda: asp.Periods(text),
        lambda: asp.Periods("month", longitude=text),
        lambda: asp.Cut("mjd", 60020, gap=text),
        lambda: asp.Cut("mjd", text),
        lambda: asp.Cut.regime(text),
        lambda: asp.Cut.regime(f"z>={text}"),
    ]:
        with capped():
            assert len(asp.split(table, rule()).labels) == 30


@given(st.lists(TYPED, min_size=2, max_size=2))
def test_mistyped_cells(cells):
    for name in ("ra", "dec", "date", "pmra", "ref_epoch"):
        table = {
            "ra": ["1", "2"],
            "dec": ["3", "4"],
            "pmra": [1, 2],
            "pmdec": [1, 2],
            "ref_epoch": [2000, 2016],
        }
        with capped():
            result = asp.split(table | {name: cells}, asp.Sources(radius="1arcsec"), balance=True)
            assert result.report.rows == 2
