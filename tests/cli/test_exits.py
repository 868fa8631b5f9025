"""Status 1 means a leak, and nothing else. These run the command as a process of its own."""

import gzip
import os
import signal
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="signals and ulimit differ")

# The command, with `fault` run as a side is about to be written.
SCRIPT = """
import ctypes, os, signal, sys, time
from astrosplit.cli import main
from astrosplit.io.csv import CsvTable

def copy_rows(self, sides, paths, advance):
    {fault}

CsvTable.copy_rows = copy_rows
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGHUP, signal.SIG_DFL)
main()
"""


@pytest.fixture
def run(tmp_path, csv):
    csv(gzip.compress(("id\n" + "".join(f"{i}\n" for i in range(50))).encode()), "a.csv.gz")
    (tmp_path / "tmp").mkdir()

    def run(*words, fault=None, kib="unlimited", stdout=subprocess.PIPE):
        start = ["-c", SCRIPT.format(fault=fault)] if fault else ["-m", "astrosplit"]
        words = words or ("split", "a.csv.gz", "--id", "id", "--out", "out", "--no-html")
        return subprocess.run(
            ["sh", "-c", f'ulimit -v {kib}; exec "$@"', "sh", sys.executable, *start, *words],
            cwd=tmp_path,
            env=os.environ | {"TMPDIR": str(tmp_path / "tmp"), "ASTROSPLIT_THREADS": "2"},
            stdout=stdout,
            stderr=subprocess.PIPE,
            text=True,
            timeout=300,
        )

    return run


def left(folder):
    return sorted(path.name for path in folder.rglob("*"))


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP"])
def test_a_signal_stops_a_writing_thread_and_leaves_nothing(name, run, tmp_path):
    twice = f"os.kill(os.getpid(), signal.{name}); time.sleep(0.1); " * 2
    done = run(fault=f"{twice}[(advance(0), time.sleep(0.01)) for _ in iter(int, 1)]")
    assert done.returncode == 128 + signal.Signals[name]
    assert "Traceback" not in done.stderr
    assert left(tmp_path) == ["a.csv.gz", "tmp"]


@pytest.mark.parametrize(
    ("fault", "status", "phrase"),
    [
        ("raise KeyError('a\\x1b[2J')", 3, "in copy_rows"),
        ("raise EOFError('early')", 3, "EOFError: early"),
        ("sys.exit('gave up')", 3, "gave up"),
        ("sys.exit(1)", 3, "unexpectedly"),
        ("import no_such_library", 2, "no_such_library"),
        ('raise RuntimeError("can\'t start new thread")', 2, "short of memory or threads"),
        ("raise self.file.damaged('odd') from MemoryError()", 2, "short of memory"),
    ],
)
def test_a_crash_is_no_leak(fault, status, phrase, run, tmp_path):
    done = run(fault=fault)
    assert (done.returncode, "\x1b" in done.stderr) == (status, False)
    assert phrase in done.stderr
    assert left(tmp_path) == ["a.csv.gz", "tmp"]


def test_under_ulimit_a_librarys_own_exit_is_no_leak_and_a_leak_still_is(run):
    assert run(fault="ctypes.CDLL(None).exit(1)", kib=2**26).returncode == 2
    sides = "--train", "a.csv.gz", "--test", "a.csv.gz"
    assert run("audit", *sides, "--id", "id", kib=2**26).returncode == 1


@pytest.mark.parametrize(("word", "status"), [("--help", 0), ("--version", 0), ("--what", 2)])
def test_help_and_usage(word, status, run):
    done = run(word)
    assert done.returncode == status
    assert "astrosplit" in (done.stderr if status else done.stdout)


def test_a_closed_pipe_is_no_leak(run, tmp_path):
    reading, writing = os.pipe()
    os.close(reading)
    assert run(stdout=writing).returncode == 141
    os.close(writing)
    assert (tmp_path / "out/train.csv.gz").exists()


@pytest.mark.parametrize("mib", [50, 80, 150])
def test_too_little_room_to_start(mib, run, tmp_path):
    done = run(kib=1024 * mib)
    assert done.returncode == 2
    assert "memory" in done.stderr.lower()
    assert left(tmp_path) == ["a.csv.gz", "tmp"]


def test_the_budget_allows_for_what_the_process_maps():
    script = """
import mmap, resource
from astrosplit._core.resources import usable_memory
resource.setrlimit(resource.RLIMIT_AS, (2**32, 2**32))
before, taken = usable_memory(), mmap.mmap(-1, 2**28)
print((before - usable_memory()) / 2**28)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True)
    assert float(done.stdout) == pytest.approx(0.75, abs=0.05)


def test_a_split_by_sky_runs_under_a_modest_ulimit(run, tmp_path):
    ra, dec = np.random.default_rng(0).uniform(0, 80, (2, 200_000))
    pq.write_table(pa.table({"ra": ra, "dec": dec}), tmp_path / "a.parquet")
    done = run("split", "a.parquet", "--radius", "1arcsec", "--out", "out", kib=1_300_000)
    assert done.returncode == 0, done.stderr
    assert pq.read_metadata(tmp_path / "out/assignments.parquet").num_rows == len(ra)
