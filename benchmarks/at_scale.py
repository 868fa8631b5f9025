"""Splits in partitions: on two Dask workers of 2 GiB each, and streamed by one process."""

import json
import logging
import tempfile
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import workloads
from harness import ASTROSPLIT, PEERS, in_child, print_row, time_commands

FILE_ROWS = 1_000_000


def save_survey(rng, folder, rows):
    """Every file covers the whole sky, and the five rows of a source lie in any five places."""
    folder.mkdir()
    ra, dec = workloads.all_sky(rng, rows // 5)
    sources = rng.permutation(np.arange(rows, dtype=np.int32) // 5)
    for i, start in enumerate(range(0, rows, FILE_ROWS)):
        own = sources[start : start + FILE_ROWS]
        x, y, order = workloads.observe(rng, ra[own], dec[own], 1)
        columns = {"source_id": own[order].astype(np.int64) * 2**32, "ra": x, "dec": y}
        columns |= {"mjd": rng.uniform(58000, 61000, len(own)), "flux": rng.random(len(own), "f4")}
        pq.write_table(pa.table(columns), folder / f"{i:04}.parquet", use_dictionary=False)


@contextmanager
def cluster():
    """Its address, and a way to ask for the highest memory that a worker has reached, in MiB."""
    from distributed import Client, LocalCluster

    options = {"threads_per_worker": 1, "memory_limit": "2GiB", "silence_logs": logging.ERROR}
    with (
        LocalCluster(2, host="127.0.0.1", dashboard_address="127.0.0.1:0", **options) as local,
        Client(local) as client,
    ):
        started = client.run(_process)

        def peak():
            now = client.run(_process)
            assert now.keys() == started.keys(), "a worker was restarted"
            return max(now.values())

        yield local.scheduler_address, peak


def _process():
    status = Path("/proc/self/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) / 1024


def on_cluster(path, out, *flags):
    with cluster() as (address, peak):
        words = [*ASTROSPLIT, "split", path, *flags, "--scheduler", address, "--no-html", "-o", out]
        timing = time_commands([words], out)
        report = json.loads((out / "report.json").read_text())
        return timing._replace(peak_mib=max(peak(), timing.peak_mib), answer=report["digest"])


def dask_scaling(rng, scale):
    with tempfile.TemporaryDirectory() as folder:
        out, timings, sizes = Path(folder, "out"), [], (int(1e7 * scale), int(1e8 * scale))
        for rows in sizes:
            in_child(save_survey, rng, path := Path(folder, str(rows)), rows)
            timings.append(on_cluster(path, out, "--radius", "1arcsec"))
        words = [*ASTROSPLIT, "split", Path(folder, str(sizes[0])), "--radius", "1arcsec"]
        time_commands([[*words, "--no-html", "--out", out]], out)
        assert json.loads((out / "report.json").read_text())["digest"] == timings[0].answer
        peers = {f"the same on {sizes[0]:,} rows": timings[0]}
        print_row(f"Dask, by sky, {sizes[1]:,} rows", timings[1], peers, 1 / 12)

        flags = "--id", "source_id", "--no-html", "--out", out
        ours = time_commands([[*ASTROSPLIT, "split", path, *flags]], out)
        ways = "duckdb_by_id", "duckdb_in_one_pass"
        peer = min(time_commands([[*PEERS, way, path / "*.parquet", out]], out) for way in ways)
        print_row(f"Streamed, by id, {sizes[1]:,} rows", ours, {"DuckDB": peer}, 2)


def lsdb_match(rng, scale):
    def save_hats(path):
        import lsdb

        save_survey(rng, flat := path.with_name("flat"), rows)
        options = {"partition_rows": FILE_ROWS, "margin_threshold": 5, "catalog_name": "survey"}
        lsdb.from_dataframe(pq.read_table(flat).to_pandas(), **options).write_catalog(path)

    with tempfile.TemporaryDirectory() as folder:
        path, out, rows = Path(folder, "hats"), Path(folder, "out"), int(1e7 * scale)
        in_child(save_hats, path)
        ours = on_cluster(path, out, "--radius", "1arcsec")
        with cluster() as (address, peak):
            peer = time_commands([[*PEERS, "lsdb_self_match", path, address]], out)
            peer = peer._replace(peak_mib=max(peak(), peer.peak_mib))
        print_row(f"Dask, HATS by sky, {rows:,} rows", ours, {"LSDB self-match": peer}, 4)
