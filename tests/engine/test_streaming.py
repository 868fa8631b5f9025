"""Without Dask."""

import gzip
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from astropy.table import Table

import astrosplit as asp
from tests.oracles import labels
from tests.partitioning import partitions_of
from tests.samples import KINDS, saved

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("packed", [False, True])
def test_one_file_in_windows_gives_the_same_bytes(kind, packed, tmp_path, split, monkeypatch):
    path = saved(kind, tmp_path)
    if packed:
        (path := path.with_name(f"{path.name}.gz")).write_bytes(
            gzip.compress(path.with_suffix("").read_bytes())
        )
    expected = split(path, "--id", "id")
    monkeypatch.setattr("astrosplit.io.text_table.BLOCK_BYTES", 200)
    monkeypatch.setattr("astrosplit.io.text_table._BLOCKS_AT_ONCE", 3)
    with partitions_of(20):
        found = split(path, "--id", "id")
    assert (found.out / "memory").is_dir()
    assert found.assignments.drop(columns="group").equals(
        expected.assignments.drop(columns="group")
    )
    for side in expected.out.glob("t*"):
        unpack = gzip.decompress if side.suffix == ".gz" else bytes
        assert unpack((found.out / side.name).read_bytes()) == unpack(side.read_bytes())
    assert not list(tmp_path.glob(".astrosplit-*"))


def test_a_quoted_line_break_at_the_edge_of_a_window(csv, monkeypatch):
    path = csv("id,note\n" + "".join(f'{i},"a\n{i},b\n"\n' for i in range(70)))
    expected = asp.split(path, asp.Sources("id"))
    monkeypatch.setattr("astrosplit.io.text_table.BLOCK_BYTES", 17)
    with partitions_of(6):
        found = asp.split(path, asp.Sources("id"))
    assert labels(found) == labels(expected)
    assert found.test.equals(expected.test)


def test_an_error_names_the_row_in_the_whole_file(tmp_path, split):
    Table({"ra": np.arange(100.0), "dec": np.where(np.arange(100) == 77, 95, 0)}).write(
        tmp_path / "a.fits"
    )
    with partitions_of(10):
        assert split(tmp_path / "a.fits", "--radius", "1arcsec").refused("in row 77")


@pytest.fixture
def ids(tmp_path):
    def save(rows):
        table = pa.table({"id": np.arange(rows) // 3 * 7, "flat": np.arange(rows) % 5})
        pq.write_table(table, tmp_path / f"{rows}.parquet", row_group_size=50_000)
        return tmp_path / f"{rows}.parquet"

    return save


def test_a_row_group_that_does_not_fit_is_refused(ids, split, monkeypatch):
    flags = ids(400_000), "--id", "id", "--by-digits"
    monkeypatch.setattr("astrosplit._core.resources._STREAMING_BYTES", 10**6)
    assert split(*flags).report["rows"] == 400_000
    monkeypatch.setenv("ASTROSPLIT_MEMORY", "20MB")
    assert split(*flags).refused("cannot be read in parts", "ASTROSPLIT_MEMORY")
    monkeypatch.setenv("ASTROSPLIT_MEMORY", "plenty")
    assert split(*flags).refused("such as 8GB")


@pytest.mark.skipif(sys.platform != "linux", reason="it reads the peak from /proc")
def test_memory_does_not_grow_with_the_rows(ids, tmp_path):
    script = """
import re, sys, astrosplit as asp
from astrosplit.io import parquet
from tests.partitioning import partition_size
parquet._MOST_GROUP_ROWS = 200_000
partition_size(200_000).start()
asp.split(sys.argv[1], asp.Sources("id")).write(sys.argv[1] + ".out", html=False)
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""

    def peak_mib(rows, memory):
        words, environment = (
            [sys.executable, "-c", script, ids(rows)],
            os.environ | {"ASTROSPLIT_MEMORY": memory},
        )
        root = Path(__file__).parents[2]
        return int(subprocess.check_output(words, env=environment, cwd=root)) / 1024

    small, large, whole = (
        peak_mib(10**6, "40MB"),
        peak_mib(8 * 10**6, "40MB"),
        peak_mib(8 * 10**6 + 1, "4GB"),
    )
    assert large - small < (whole - small) / 3
